"""Lists the passes, in the order in which they are tried."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from kreduce.case.case import Case, Edit
from kreduce.case.facts import Facts
from kreduce.errors import InputError, suggest
from kreduce.passes import (
    aggregates,
    arguments,
    calls,
    declarations,
    expressions,
    fields,
    filler,
    flow,
    hoisting,
    initializers,
    inlining,
    isolation,
    lanes,
    loops,
    outputs,
    pictures,
    pointers,
    precomputing,
    sizes,
    statements,
    steps,
    text,
    tiles,
    values,
)


@dataclass(frozen=True)
class Pass:
    """A function that offers edits, with hints for how the search should try them."""

    # A function of the case, or of the case and `facts`.
    edits: Callable[..., Iterable[Edit]]
    # Every turn begins with all its edits at once, since they seldom lose a failure.
    always_whole: bool = False
    # Its edits that make a case larger are tried on a side copy, as they may open a way down.
    may_grow: bool = False
    # Its edits leave what the kernel computes as it is, so folding takes them on trust.
    keeps_meaning: bool = False
    # Only its first turn begins with all its edits at once; later ones go by the last that won.
    starts_whole: bool = False
    # Its edits output another value, so one that loses the failure shows nothing to be needed.
    moves_the_output: bool = False

    @property
    def name(self) -> str:
        return self.edits.__name__.replace("_", "-")

    def offer(self, case: Case, facts: Callable[[Case], Facts]) -> Iterable[Edit]:
        is_informed = "facts" in inspect.signature(self.edits).parameters
        return self.edits(case, facts(case)) if is_informed else self.edits(case)


def _tidying(edits: Callable[..., Iterable[Edit]]) -> Pass:
    return Pass(edits, always_whole=True, keeps_meaning=True)


# These delete only what nothing uses.
CLEAN_UP = (
    _tidying(declarations.delete_unused),
    _tidying(declarations.delete_unused_parameters),
)

# These come first for a text in any language, and need no parser.
OUTLINE = (
    _tidying(text.delete_comments),
    Pass(text.delete_top_level, starts_whole=True),
)

# A step that goes takes its kernel along, and makes every later run quicker.
STEPS = (
    Pass(steps.delete_last_steps),
    Pass(steps.delete_steps, starts_whole=True),
    Pass(steps.replace_steps_by_data),
    Pass(steps.merge_programs, always_whole=True),
)

# These change the data, which is what a kernel's own fault may be about.
DATA = (
    Pass(arguments.zero_arguments, always_whole=True),
    Pass(lanes.neutralize_lanes),
    Pass(arguments.simplify_data),
    Pass(arguments.shrink_counts),
    Pass(precomputing.precompute_arguments),
)

# Late, since a small launch can block edits to the source.
LAUNCH = (
    Pass(sizes.shrink_offset),
    Pass(sizes.delete_dimensions),
    Pass(tiles.shrink_tiles),
    Pass(pictures.shrink_pictures),
    Pass(sizes.shrink_work_sizes),
    Pass(sizes.keep_later_work_items),
    Pass(arguments.shorten_buffers),
    *DATA,
    Pass(steps.shrink_steps),
)

# These often win where other passes have shown that a token or a size is needed.
LATE_WINNERS = (Pass(values.replace_by_values), *LAUNCH)

# These come first where the reference is slow, since they make every later test quicker.
WORK = (
    CLEAN_UP[0],
    Pass(sizes.shrink_repeats),
    Pass(pictures.shrink_pictures),
    Pass(sizes.delete_work_groups),
    Pass(arguments.shrink_counts),
    Pass(sizes.shrink_work_sizes),
)

# These are tried on the lines of a fault that the original has, to take it away.
REMOVALS = (
    Pass(statements.delete_statements, starts_whole=True),
    Pass(expressions.replace_expressions),
)

# A pass is tried only when those before it can do no more: coarse cuts come before fine ones.
PASSES = (
    OUTLINE[0],
    *CLEAN_UP,
    Pass(declarations.keep_another_kernel),
    *STEPS,
    Pass(sizes.delete_options, always_whole=True),
    Pass(sizes.shrink_repeats),
    Pass(sizes.keep_one_work_item),
    Pass(sizes.delete_work_groups),
    Pass(arguments.shorten_large_buffers),
    OUTLINE[1],
    Pass(text.delete_chunks, starts_whole=True),
    Pass(text.delete_conditionals),
    Pass(statements.delete_unvisited, starts_whole=True),
    Pass(isolation.isolate_calls),
    Pass(filler.delete_call_runs),
    Pass(filler.delete_empty_statements, always_whole=True),
    Pass(statements.delete_statements, starts_whole=True),
    Pass(declarations.delete_functions),
    Pass(isolation.return_intermediates),
    Pass(fields.delete_unused_fields),
    Pass(initializers.zero_initializers, starts_whole=True),
    Pass(hoisting.halve_expressions),
    Pass(expressions.replace_large_expressions),
    Pass(declarations.delete_variables),
    Pass(statements.unwrap_branches),
    Pass(loops.unwrap_loops),
    _tidying(statements.unwrap_blocks),
    _tidying(expressions.unwrap_parentheses),
    _tidying(declarations.delete_annotations),
    _tidying(inlining.inline_typedefs),
    Pass(fields.delete_fields, always_whole=True),
    _tidying(aggregates.unwrap_structs),
    Pass(inlining.inline_formulas, keeps_meaning=True),
    Pass(inlining.inline_functions, may_grow=True, keeps_meaning=True),
    Pass(aggregates.split_variables, may_grow=True, keeps_meaning=True),
    Pass(outputs.store_intermediates, moves_the_output=True),
    Pass(lanes.narrow_vectors),
    Pass(expressions.replace_expressions),
    _tidying(flow.merge_declarations),
    Pass(inlining.inline_variables, keeps_meaning=True),
    Pass(flow.propagate_assignments, keeps_meaning=True),
    _tidying(expressions.simplify_operators),
    _tidying(values.fold_constants),
    Pass(values.replace_by_values),
    Pass(declarations.delete_parameters),
    Pass(flow.reuse_vectors),
    Pass(flow.merge_variables),
    Pass(fields.merge_fields),
    Pass(aggregates.unwrap_arrays),
    Pass(pointers.unwrap_pointers),
    Pass(loops.hoist_exits),
    Pass(loops.shorten_loops),
    Pass(calls.hoist_calls),
    Pass(calls.delete_results, always_whole=True),
    Pass(calls.simplify_builtins),
    Pass(lanes.join_lanes),
    Pass(initializers.delete_initializers),
    Pass(expressions.simplify_accesses),
    Pass(text.delete_list_items),
    Pass(text.delete_brackets),
    Pass(text.delete_lines),
    Pass(text.delete_words),
    Pass(text.delete_tokens),
    *LAUNCH,
    Pass(aggregates.shorten_arrays),
    Pass(values.round_constants),
    _tidying(text.delete_blanks),
    Pass(lanes.split_calls, may_grow=True),
    Pass(loops.peel_loops, may_grow=True),
)


def all_but(skipped: Iterable[str]) -> tuple[Pass, ...]:
    """Returns the passes that --skip leaves. Each entry is a name, or several with commas."""
    names = [each.name for each in PASSES]
    given = (name for entry in skipped for name in entry.split(","))
    unwanted = ["-".join(name.lower().replace("_", " ").split()) for name in given]
    for name in (name for name in unwanted if name not in names):
        raise InputError(f"--skip {name}: no such pass; {suggest(name, names)}")
    return tuple(each for each in PASSES if each.name not in unwanted)
