"""Puts what an examination or a reduction has found into sentences."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kreduce.case.case import Case
from kreduce.examination.launch_search import Tried
from kreduce.examination.results import Behaviour, Examination
from kreduce.execution.failures import Failure, Kind
from kreduce.inputs.settings import Settings
from kreduce.oracle.tester import Tester
from kreduce.validity.checks import ALLOWABLE, PROMISES, SAMPLED, Fault
from kreduce.validity.validator import Validator

_SHOWN_FAULTS = 3
COMPARE_MORE = "To compare it all, raise --budget, or name another vendor's CPU driver with --also."


def fails(failure: Failure, tester: Tester) -> str:
    if failure.kind == Kind.SCRIPT:
        return "The script accepts this file."
    if failure.kind == Kind.BINARY:
        return f"The program as compiled for {tester} holds {failure.detail}."
    return f"The kernel fails on {tester} with {failure}"


def describe(found: Examination, settings: Settings) -> str:
    """Says in a few sentences what the examined case does."""
    if found.failure and found.whole:  # its places are those in the user's own buffers
        found = replace(found, failure=found.whole.failure)
    return "\n".join([_behaviour(found, settings), *found.notes])


def _behaviour(found: Examination, settings: Settings) -> str:
    tester = found.tester
    reasons = found.evidence.reasons if found.evidence else ()
    if found.behaviour == Behaviour.INVALID:
        return _invalid(found)
    if found.behaviour == Behaviour.UNDECIDED:
        return undecided(found.failure, tester, reasons)
    if found.failure and found.behaviour == Behaviour.FAILS:
        return "\n".join([fails(found.failure, tester), *reasons])
    if settings.script:
        return _script_refusal(found, settings.source.name)
    if found.tried:
        return "\n".join(_fruitless_search(found.tried, tester, settings.source))
    if found.failure:
        limit = "failure.build_timeout" if found.failure.is_a_slow_compile else "--timeout"
        hint = f"\nIf it is only slow, raise {limit}." * (found.failure.kind == Kind.HANG)
        return (
            f"The kernel fails on {tester}, but not as --oracle and --match ask: "
            f"it shows {found.failure}{hint}"
        )
    if found.behaviour == Behaviour.SLOW:
        return f"The kernel is slow, not hung: it ends after {found.seconds:.1f} s on {tester}."
    if reasons:
        return "\n".join([f"The kernel passes on {tester}.", *reasons])
    how = _comparison(found)
    if tester.signature.reads_binaries:
        return f"Nothing matches --match in the program as compiled for {tester}."
    if found.launches > 1:
        how += f" ({found.launches:,} launches; for a rarer failure, raise --tries)"
    return "\n".join([f"The kernel passes on {tester}{how}.", *_limits_of_the_comparison(found)])


def _comparison(found: Examination) -> str:
    """Says what the output of a case that passes was compared with."""
    source = found.tester.validator.expected_from
    if not (found.is_compared and source):
        is_expected = found.tester.signature.wants(Kind.WRONG) and found.case.launch
        return ", but its output was not compared with any other" if is_expected else ""
    if found.is_compared_with_itself:
        return ", but its output was compared only with its own driver's unoptimised build"
    if found.approval.share < 1:
        return f", but only {percent(found.approval.share)} of its output was compared"
    if count := _passed_over(found):
        rest = f"but for {count:,} values"
        return f", and its output agrees with the reference's ({source.title}) {rest}"
    if found.tester.validator.is_sampled:
        return f", and all of its output agrees with the reference's ({source.title})"
    return ", and its output agrees with the reference's"


def percent(share: float) -> str:
    """Rounds down, so that only the whole is 100%."""
    return "under 1%" if 0 < share < 0.01 else f"{int(100 * share)}%"


def _limits_of_the_comparison(found: Examination) -> Iterator[str]:
    if found.is_compared and found.approval.share < 1:
        yield f"Oclgrind had no time for the rest. {COMPARE_MORE}"
    if _passed_over(found):
        yield "Those were not looked at, since differences as large turned out to be allowed."


def _passed_over(found: Examination) -> int:
    seen = found.observation
    return found.approval.reviewed(seen.buffers).passed_over if found.is_compared and seen else 0


def _invalid(found: Examination) -> str:
    lines = [_listed("The kernel is invalid.", found.own_faults)]
    if found.failure:
        lines.append(f"It also fails on {found.tester} with {found.failure}")
    if found.can_be_reduced:
        lines.append("A reduction finds out whether that failure needs the kernel's fault.")
    elif not (found.observation and found.case.launch):  # it was not launched
        lines += _offers(found.own_faults)
    return "\n".join(lines)


def going_on(found: Examination) -> str:
    """Says why a reduction begins although the driver is not yet shown to be at fault."""
    if found.own_faults:
        return f"the kernel is invalid ({found.own_faults[0]}); looking for a valid one that fails"
    return "the failure is not yet shown to be the driver's; a smaller case may settle that"


def undecided(failure: Failure | None, tester: Tester, reasons: Iterable[str]) -> str:
    head = f"It is undecided whether the kernel is valid, and is run rightly on {tester}."
    if failure:
        head = f"It is undecided whose fault this is: on {tester} the kernel shows {failure}"
    return "\n".join([head, *reasons])


def verdict(found: Examination, settings: Settings) -> str:
    """Describes the examined case, and adds every finding and every check that was not made."""
    notes = []
    if found.behaviour != Behaviour.INVALID:
        notes += [f"The reference also says: {fault}" for fault in found.faults]
    unmade = found.tester.validator.unmade(found.case)
    for why in dict.fromkeys(unmade.values()):
        checks = [check for check in unmade if unmade[check] == why]
        what = "whether it is valid" if "bounds" in checks else ", ".join(checks)
        notes.append(f"Not checked: {what} ({why})")
    held = found.tester.validator.promises(found.case)
    if sampled := [check.removesuffix(SAMPLED) for check in held if check.endswith(SAMPLED)]:
        what = "whether it is valid" if "bounds" in sampled else ", ".join(sampled)
        notes.append(f"Checked only in the first and last work-group: {what}")
    return "\n".join([describe(found, settings), *notes])


def _script_refusal(found: Examination, file_name: str) -> str:
    seen = found.observation
    assert seen
    why = "its output does not match --match" if found.failure else seen.code or seen.ending
    said = "".join(f"\n  {line}" for line in f"{seen.stdout}{seen.stderr}".splitlines()[-10:])
    return (
        f"The script does not accept the original ({why}). It runs in a folder that holds only "
        f"{file_name}, and must exit with 0 while the failure is there.{said}"
    )


def _fruitless_search(tried: Tried, tester: Tester, source: Path) -> Iterator[str]:
    yield (
        f"No launch was found that fails on {tester}. In {tried.seconds:.0f} s, "
        f"{tried.guesses} launches of {', '.join(tried.kernels)} were tried, over work sizes, "
        f"scalars and data (zeros, ramps, random and edge values, the source's constants); "
        f"{tried.valid} were valid and ran."
    )
    if not tried.valid:
        yield "None was valid, so the fault may well be the kernel's own."
    for failure in tried.other_failures.values():
        yield f"One failed, but not as --oracle and --match ask: it showed {failure}"
    for fault, times in tried.faults.most_common(_SHOWN_FAULTS):
        offer = f" (if harmless: --allow {fault.check})" if fault.check in ALLOWABLE[:2] else ""
        yield f"  {times} were invalid on the reference: {fault}{offer}"
    command = shlex.join(["kreduce", "init", str(source)])
    yield (
        f"Supply the failing launch's sizes, scalars and data ({command}), "
        f"or a longer {tried.flag}."
    )


def own_fault(faults: Sequence[Fault]) -> str:
    """Says that the failure needs these faults of the kernel."""
    head = _listed("This is the kernel's own fault, not the driver's.", faults)
    return "\n".join([head, *_offers(faults)])


def _listed(head: str, faults: Sequence[Fault]) -> str:
    return "\n  ".join([f"{head} The reference says:", *dict.fromkeys(map(str, faults))])


def _offers(faults: Sequence[Fault]) -> list[str]:
    return [
        f"If that is harmless, go on to the device's failure with --allow {check}"
        for check in ALLOWABLE
        if any(fault.check == check for fault in faults)
    ]


def faults_of_the_original(own: Sequence[Fault], left: Sequence[Fault]) -> Iterator[str]:
    """Names the faults that make the original invalid, and that the result has lost."""
    if lost := [each for each in own if all(each.origin != kept.origin for kept in left)]:
        yield _listed("Your kernel also has a fault, which this failure does not need.", lost)


def allowances(
    checks: Iterable[str], before: Sequence[Fault], after: Sequence[Fault]
) -> Iterator[str]:
    """Says for each check given to --allow whether the result still has that fault."""
    for check in sorted(checks):
        if left := [fault for fault in after if fault.check == check]:
            yield f"The result still has what --allow {check} let through: {left[0]}"
        elif any(fault.check == check for fault in before):
            yield f"The result no longer has what --allow {check} let through."


def unchecked(
    validator: Validator, case: Case, held: list[str], offered: Iterable[str]
) -> list[str]:
    """Says which of the offered checks do not hold for the result, and why."""
    found = *validator.suspects, *validator.inherited
    reasons = validator.unmade(case) | {f.check: f"the original has it too: {f}" for f in found}
    missing = [check for check in offered if check not in held and check + SAMPLED not in held]
    lines = [f"{PROMISES[check]} ({reasons[check]})" for check in missing if check in reasons]
    if rest := [check for check in missing if check not in reasons]:
        lines.append(f"{', '.join(rest)} (these need Oclgrind as the reference)")
    if any(check.endswith(SAMPLED) for check in held):
        lines.append("validity outside the first and last work-group (the launch is too big)")
    return lines


def label(found: Examination) -> str:
    """Says in one word, for a table, what the examined case does."""
    if found.failure and found.behaviour not in (Behaviour.INVALID, Behaviour.UNDECIDED):
        return "slow-compile" if found.failure.is_a_slow_compile else str(found.failure.kind)
    return found.behaviour.name.lower()
