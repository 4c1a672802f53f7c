"""Says whether one recorded launch has given the right output."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from kreduce.capture.case_writer import SEQUENCE
from kreduce.capture.draft import Draft
from kreduce.capture.launch_cases import LaunchCase, LaunchCases
from kreduce.errors import DriverError, InputError
from kreduce.examination.results import Behaviour, Examination
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.oracle.device_tester import DeviceTester
from kreduce.report import wording
from kreduce.validity.checks import Fault
from kreduce.validity.dependence import is_minor
from kreduce.validity.large.comparison import Comparison
from kreduce.validity.outputs import differences, unexcused_differences
from kreduce.validity.static import output_is_up_to_the_driver

# Once one kernel's launches have been examined for so long, its further ones only get compared.
_SECONDS_FOR_EACH_KERNEL = 60
_TEMPORARY_FOLDER = re.compile(r"\S*/case-\d+/")


class Outcome(StrEnum):
    """What `--list` says of a launch."""

    WRONG = "wrong"
    # Its output differs and its kernel has a fault. Only a reduction shows if the two are apart.
    WRONG_OR_INVALID = "wrong or invalid"
    INVALID = "invalid"  # its output differs, which a fault that is often harmless explains
    UNDECIDED = "undecided"
    DIFFERS = "differs"  # as an earlier launch of its kernel does, and so it was not examined
    PASSES = "passes"
    NOT_COMPARED = "not compared"
    FAILED = "failed"  # it has hung, crashed or ended in an error


@dataclass(frozen=True)
class LaunchVerdict:
    """The outcome of one launch, with its grounds."""

    outcome: Outcome
    text: str = ""  # what is wrong, or why nothing was compared
    reference: str = ""
    share: float = 1  # of its work-items, that were compared
    passed_over: int = 0  # values that differ, and were not looked at


@dataclass
class LaunchChecker:
    """Compares each output with a quick reference's, and examines those that differ."""

    cases: LaunchCases
    _examined_seconds: Counter[object] = field(default_factory=Counter)
    # The kernels that have shown legal differences. To look at those in each launch takes long.
    _inexact: set[object] = field(default_factory=set)

    def verdict(
        self, draft: Draft, with_earlier: Callable[[], Draft], most_seconds: float | None
    ) -> LaunchVerdict:
        """`with_earlier` adds the launches before it. `most_seconds` limits Oclgrind."""
        try:
            verdict = self._verdict(draft, with_earlier, most_seconds)
        except (InputError, DriverError) as error:
            why = str(error).removeprefix(f"{draft.launches[-1].origin}: ")
            verdict = LaunchVerdict(Outcome.NOT_COMPARED, why)
        return replace(verdict, text=_TEMPORARY_FOLDER.sub("", verdict.text))

    def _verdict(
        self, draft: Draft, with_earlier: Callable[[], Draft], most_seconds: float | None
    ) -> LaunchVerdict:
        launch = self.cases.of(draft)
        session = launch.session
        assert session.references and session.prober and launch.lean.launch
        references = replace(session.references, most_seconds=most_seconds)
        lean = launch.lean
        if output_is_up_to_the_driver(lean):
            lean = replace(lean, launch=session.prober.with_local_sizes(launch.lean.launch))
        if (output := launch.output) is None:
            if isinstance(replay := references.on_the_device(lean), Fault):
                return LaunchVerdict(Outcome.NOT_COMPARED, f"its replay fails: {replay}")
            output = replay.expected or {}
        kernel = draft.launches[-1].units, lean.kernel
        comparison = references.compare(lean, output, is_lax=kernel in self._inexact)
        if comparison.has_legal_differences and comparison.share == 1:
            self._inexact.add(kernel)
        if not comparison.reference:
            why = f"no reference can run it: {comparison.obstacle}"
            return LaunchVerdict(Outcome.NOT_COMPARED, why)
        name = comparison.reference.title
        if not references.is_independent(comparison.reference):
            name = "the driver's own unoptimised build"
        verdict = LaunchVerdict(Outcome.PASSES, "", name, comparison.share, comparison.passed_over)
        if not comparison.differences:
            return verdict
        if self._examined_seconds[kernel] > _SECONDS_FOR_EACH_KERNEL:
            return replace(verdict, outcome=Outcome.DIFFERS, text=str(comparison.differences[0]))
        began = session.progress.seconds
        outcome, text = self._examined(replace(launch, output=output), comparison, with_earlier)
        self._examined_seconds[kernel] += int(session.progress.seconds - began) + 1
        return replace(verdict, outcome=outcome, text=text)

    def _examined(
        self, launch: LaunchCase, comparison: Comparison, with_earlier: Callable[[], Draft]
    ) -> tuple[Outcome, str]:
        """Only a replay is evidence, since the program may disturb its own buffers."""
        session = launch.session
        examiner = replace(session.examiner(), cases=[launch.case])
        found = None
        if comparison.window and not output_is_up_to_the_driver(launch.lean):
            detail = str(comparison.differences[0])
            failure = Failure(Kind.WRONG, Phase.READ, detail=detail, window=comparison.window)
            found = examiner.examine_window(launch.lean, failure)
        found = found or examiner.examine()
        if found.behaviour == Behaviour.PASSES and _is_wrong_only_in_the_program(launch, found):
            if output_is_up_to_the_driver(launch.lean):
                return (
                    Outcome.NOT_COMPARED,
                    "its output depends on the driver's choice of local size",
                )
            found = replace(examiner, retries_a_pass=True).examine()
            if found.behaviour == Behaviour.PASSES:
                session = self.cases.session_for(with_earlier(), SEQUENCE)
                found = session.examiner().examine()
            if found.behaviour == Behaviour.PASSES:
                return Outcome.UNDECIDED, (
                    "Its output in the program differs from the reference's, but that of a replay "
                    "does not. The program may change a buffer while the kernel runs: add a "
                    "clFinish after the launch, and capture again."
                )
        return _outcome_of(found), wording.describe(found, session.settings)


def _is_wrong_only_in_the_program(launch: LaunchCase, replay: Examination) -> bool:
    case = replay.case
    approval = replay.approval
    if not (case.launch and launch.output and approval.expected):
        return False
    tolerance = launch.session.settings.float_tolerance
    seen = replay.observation
    if seen and not differences(case.launch, launch.output, seen.buffers, tolerance):
        return False
    terms = case.launch, approval.reviewed(launch.output).output, approval.expected, tolerance
    return bool(unexcused_differences(*terms, approval.alternatives))


def _outcome_of(found: Examination) -> Outcome:
    is_wrong = bool(found.failure and found.failure.kind == Kind.WRONG and found.can_be_reduced)
    match found.behaviour:
        case Behaviour.FAILS if is_wrong:
            return Outcome.WRONG
        case Behaviour.INVALID if is_wrong and not _may_be_harmless(found):
            return Outcome.WRONG_OR_INVALID
        case Behaviour.INVALID:
            return Outcome.INVALID
        case Behaviour.PASSES:
            return Outcome.PASSES
    return Outcome.UNDECIDED


def _may_be_harmless(found: Examination) -> bool:
    """Whether the kernel's faults explain the difference, and are of kinds that working code has.

    Such code stores any one of several good values, or counts on a GPU's work-items to run in step.
    """
    validator = found.tester.validator
    is_on_a_cpu = isinstance(found.tester, DeviceTester) and found.tester.device.isolates_failures
    return bool(validator.suspects) and all(
        is_minor(each)
        or (each.check == "race" and (each.text.startswith("Write-write") or not is_on_a_cpu))
        for each in found.own_faults
    )
