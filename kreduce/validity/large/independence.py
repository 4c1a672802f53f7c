"""Says how far a launch's work-groups can be run without each other."""

import re
from dataclasses import replace

from kreduce.case.case import Case
from kreduce.syntax import grammar
from kreduce.syntax.dependencies import dependencies_of
from kreduce.validity.atomics import local_atomics
from kreduce.validity.static import output_is_up_to_the_driver, reads_the_group_shape

# What a kernel does with these does not stay in its buffers.
_OTHER_STATE = re.compile(r"printf|enqueue_kernel|\w*_pipe\w*")
_NEEDS_ITS_GROUP = re.compile(r"barrier|reqd_work_group_size")


def can_run_in_windows(case: Case) -> bool:
    """Whether windows that run in turn, on the same buffers, do what the whole launch does."""
    program = case.program
    has_state = any(
        each.kind == "variable" and each.space == "global" for each in program.symbols
    ) or any(_OTHER_STATE.fullmatch(word) for _, word in _reachable_words(case))
    return bool(case.entries) and not (has_state or output_is_up_to_the_driver(case))


def are_groups_independent(case: Case) -> bool:
    """Whether any window does alone what it does in the whole launch, if that is valid."""
    launch = case.launch
    if not launch or launch.steps or launch.repeat > 1 or not can_run_in_windows(case):
        return False
    local = {call.start for call in local_atomics(case)}
    words = _reachable_words(case)
    return not any(grammar.atomic_operation(word) and at not in local for at, word in words)


def with_free_work_items(case: Case) -> Case:
    """Drops the local size if the kernel cannot tell, so that a window can have any size."""
    words = (token.text for token in case.program.tokens)
    is_bound = reads_the_group_shape(case.program) or any(map(_NEEDS_ITS_GROUP.fullmatch, words))
    if is_bound or not (case.launch and case.launch.is_uniform):
        return case
    return replace(case, launch=replace(case.launch, local_size=None))


def _reachable_words(case: Case) -> list[tuple[int, str]]:
    """Lists the tokens of the functions that the case may run, each with its offset."""
    program = case.program
    unneeded = set(dependencies_of(program).unneeded([each.symbol for each in case.entries]))
    functions = (each for each in program.functions.values() if each.symbol not in unneeded)
    return [(t.start, t.text) for each in functions for t in program.tokens_in(each.span)]
