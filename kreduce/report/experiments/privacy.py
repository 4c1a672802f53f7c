"""Finds out, by runs on the device, how little of the user's machine and names a failure needs."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from msgspec import Struct

from kreduce import keys
from kreduce.case.case import Case
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.requests import Policy, Role, Target
from kreduce.report.experiments import names
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.private_parts import PrivatePart, private_parts, without
from kreduce.validity.checks import Fault

_WORD = re.compile(r"[^\W\d]\w*")


class SanitizedCase(Struct, frozen=True):
    """This case has been seen to fail without the private parts and names that it has lost."""

    experimenter: Experimenter  # It holds that case and its failure.
    kept: list[str] = []  # what the failure needs, for the screen
    removed: Sequence[PrivatePart] = ()
    names: Mapping[str, str] | None = None  # if it is anonymized, each new name by the old one


def stripped(experimenter: Experimenter) -> SanitizedCase:
    """Returns the case with only those private parts that the failure needs.

    A failing run may reset a GPU, so none is tried first, and then one more at a time. The part
    that brings the failure back is needed, those after it are not, and the search begins again
    among those before it. That takes at most one failing run more than there are needed parts.
    """
    parts = private_parts(experimenter.case)
    best = experimenter
    needed: list[PrivatePart] = []
    open_parts = parts.copy()
    while open_parts:
        for count in range(len(open_parts)):
            kept = [*needed, *open_parts[:count]]
            removed = [part for part in parts if part not in kept]
            if found := still_failing(experimenter, without(experimenter.case, removed), removed):
                best = found
                open_parts = open_parts[:count]
                break
        if open_parts:
            needed.insert(0, open_parts.pop())
    removed = [part for part in parts if part not in needed]
    return SanitizedCase(best, [part.label for part in needed], removed)


def anonymized(experimenter: Experimenter) -> SanitizedCase:
    """Removes the user's private parts, names and comments, as far as the case still fails so."""
    case = experimenter.case
    if parts := private_parts(case):  # Most often all can go, which takes one failing run.
        bare = without(case, parts)
        wanted = names.substitutes(bare)
        if found := still_failing(experimenter, names.renamed(bare, wanted), parts, wanted):
            return SanitizedCase(found, [], parts, wanted)
    return _renamed(stripped(experimenter))


def _renamed(named: SanitizedCase) -> SanitizedCase:
    """Changes all names at once, and halves each group of names that loses the failure."""
    experimenter = best = named.experimenter
    case = experimenter.case
    wanted = names.substitutes(case)
    done: dict[str, str] = {}
    pending = [list(wanted)]
    while pending:
        group = pending.pop()
        renames = done | {name: wanted[name] for name in group}
        if found := still_failing(experimenter, names.renamed(case, renames), renames=renames):
            best = found
            done = renames
        elif half := len(group) // 2:
            pending += [group[half:], group[:half]]
    kept = named.kept + [name for name in wanted if name not in done]
    if best is experimenter:  # No name could go, but the comments may.
        uncommented = names.renamed(case, {})
        if uncommented.code != case.code:
            best = still_failing(experimenter, uncommented) or experimenter
            kept += ["its comments"] * (best is experimenter)
    return SanitizedCase(best, kept, named.removed, done)


def still_failing(
    experimenter: Experimenter,
    case: Case,
    removed: Iterable[PrivatePart] = (),
    renames: Mapping[str, str] = {},
) -> Experimenter | None:
    """Returns an experimenter for a changed copy of the case, if that fails in the same way."""
    first = experimenter.case
    executor = experimenter.executor
    experimenter.progress.begin("leaving out what a vendor does not need")
    if isinstance(approval := experimenter.validate(case), Fault):
        return None
    tester = experimenter.tester
    tester = replace(tester, signature=replace(tester.signature, pinned={}))
    # Other variables or options may turn a hang into a slow run, so that needs the long wait.
    is_set_up_anew = (case.environment, case.options) != (first.environment, first.options)
    is_waited_out = is_set_up_anew and experimenter.failure.kind == Kind.HANG
    limits = tester.timeouts.long if is_waited_out else tester.timeouts.checkpoint
    policy = Policy(limits, tester.flakiness.for_a_confirmation, True, f"shared {case.environment}")
    with ExitStack() as stack:
        if case.environment != first.environment:
            # The user's shell may export a variable too, but the vendor's will not.
            variables = dict.fromkeys(dict(experimenter.inputs.environment))
            variables.update(case.environment)
            target = Target(tester.device, Role.TESTED, tuple(variables.items()))
            if executor.health_problem(target):
                # A lost device must not make a variable look needed.
                executor.check_health(tester.target)
                return None
            tester = replace(tester, target=target)
            stack.callback(executor.release, target)
        failure = tester.run(case, approval, policy).failure
    if failure and _is_like(failure, experimenter.failure, removed, renames):
        setting = f" shared {keys.digest(case.environment)}"
        return replace(experimenter, case=case, failure=failure, tester=tester, setting=setting)
    return None


def _is_like(
    failure: Failure, first: Failure, removed: Iterable[PrivatePart], renames: Mapping[str, str]
) -> bool:
    """Compares two failures, apart from the names and paths that a driver may quote in them."""
    back = {new: old for old, new in renames.items()}
    buffers = frozenset(back.get(name, name) for name in failure.buffers)
    failure = replace(failure.saying(names.in_words(failure.detail, back)), buffers=buffers)
    first = first.saying(first.detail)
    if not (texts := [part.text for part in removed]):
        return failure.is_like(first)
    # Through `saying`, their numbers take the form that they have in a message.
    quoted = set(_WORD.findall(first.saying(" ".join(texts)).message))

    def unquoted(each: Failure) -> Failure:
        words = (word for word in _WORD.findall(each.message) if word.strip("x"))
        return replace(each, message=" ".join(word for word in words if word not in quoted))

    return unquoted(failure).is_like(unquoted(first))
