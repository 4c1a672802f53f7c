"""Makes a whole reduction, from the user's files to the output folder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from kreduce import system
from kreduce.api.conclusion import Concluder, noting_a_stop
from kreduce.api.resume import device_in_use, reduction_journal
from kreduce.api.session import Session, new_executor
from kreduce.case.case import Case, Form
from kreduce.errors import DeviceLostError, InputError
from kreduce.examination.original import Examiner
from kreduce.examination.results import Behaviour, Examination
from kreduce.examination.starting_point import starting_point
from kreduce.execution.budget import Budget
from kreduce.execution.executor import Resets
from kreduce.execution.failures import Failure, Kind
from kreduce.inputs import saved_command
from kreduce.inputs.files import Inputs
from kreduce.inputs.protection import protected
from kreduce.inputs.settings import Settings
from kreduce.oracle.fault_tester import FaultTester
from kreduce.oracle.long_waits import NotHungError, OriginalsWait, is_a_plain_hang
from kreduce.oracle.tester import Tester
from kreduce.progress import ProgressTracker
from kreduce.reducer.best_case import BestCase, EndCheck, Preparation
from kreduce.reducer.pass_list import DATA, Pass, all_but
from kreduce.reducer.problem import IsEnough
from kreduce.reducer.rounds import SearchEnd, search
from kreduce.reducer.store import SavedCase, Store, label
from kreduce.report import conclusions, others, wording
from kreduce.report.experiments.findings import searches
from kreduce.report.experiments.original import Original
from kreduce.report.experiments.workarounds import NoBaselineError, WorkaroundSearch
from kreduce.report.options import ReportOptions
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.report.saved_report import SavedCommand, SavedReport
from kreduce.report.verification import Verifier
from kreduce.storage.file_names import FOUND_LAUNCH, RESULT
from kreduce.storage.folder import OutputFolder
from kreduce.storage.journal import CHOICE, Journal
from kreduce.storage.saved_state import result_in

# The journal's entry on whether the search begins before the original's long wait has held.
_SEARCHES_EARLY = f"{CHOICE} to search early"

_Reduced = tuple[Examination, Original, BestCase]


def default_output(source: Path) -> Path:
    named = source if source.name not in ("", "..") else source.resolve()
    return named.with_suffix(".reduced") if named.name else Path("kernel.reduced")


def reduce(
    settings: Settings,
    output: Path | None,
    options: ReportOptions,
    progress: ProgressTracker,
    budget: Budget,
    retries_a_pass: bool = True,
    skips_long_wait: bool = False,
    is_enough: IsEnough = lambda case, failure: False,
    resets: Resets | None = None,
) -> CommandResult:
    """Reduces the user's case, and writes result.json unless the input is refused.

    `Examiner` describes `retries_a_pass` and `skips_long_wait`. With `is_enough` a batch ends the
    search at a known bug, and with `resets` it paces the device across its inputs.
    """
    inputs = Inputs.read(settings)
    settings = inputs.settings
    if settings.script and options.is_for_a_vendor:
        raise InputError("--anonymize and --zip need a device's oracle; drop them, or --script")
    passes = all_but(settings.skip)
    path = output or default_output(settings.source)
    oracle = "script" if settings.script else settings.oracle or "auto"
    result = CommandResult(path, oracle, progress)
    # A script's own name for the file, so that it can be run in the output folder.
    result.own_name = settings.source.name if settings.script else None
    reports = () if settings.script or settings.predicate else options.files
    with ExitStack() as stack:
        enter = stack.enter_context
        folder = enter(OutputFolder.opened(path, inputs.paths, result.own_name, reports))
        try:
            with noting_a_stop(result, "a failure was confirmed"):
                awaited = None if options.fresh else device_in_use(folder, settings)
                scratch = enter(system.scratch_folder())
                executor = new_executor(settings, scratch, progress, budget, awaited, resets)
                stack.callback(executor.close)
                session = Session(inputs, executor, progress, budget)
                result.device = session.device
                if session.device_tester:
                    executor.expect_failures(session.device_tester.target)
                progress.tokens_before = session.cases[0].tokens
                _show_the_original(session)
                journal = enter(
                    reduction_journal(folder, session, options.fresh, lambda: result.is_settled)
                )
                store = Store(folder, progress, settings.as_failure_table)
                examiner = replace(
                    session.examiner(journal),
                    store=store,
                    is_for_a_reduction=True,
                    retries_a_pass=retries_a_pass,
                    # Without a launch file, the search for a launch may find another one.
                    skips_long_wait=skips_long_wait and bool(inputs.launch_file),
                )
                parts = session, folder, result, options, Verifier(scratch)
                _Reduction(*parts, store, journal, is_enough).run(examiner, passes)
        except DeviceLostError as error:
            result.status = ResultStatus.DEVICE_LOST
            again = "without --fresh" if options.fresh else "again"
            result.summary = f"The device is lost: {error}. Run the same command {again} to resume."
        _write_result(folder, result, options)
    return result


def _show_the_original(session: Session) -> None:
    progress = session.progress
    progress.tokens = progress.tokens_before
    progress.sizes.clear()
    progress.listener.show_source(lambda: session.cases[0].source.text)


def _write_result(folder: OutputFolder, result: CommandResult, options: ReportOptions) -> None:
    if result.failure is None and folder.holds_an_earlier_result:
        result.summary += f" The earlier case in {folder.path} is untouched."
        if result.status == ResultStatus.DEVICE_LOST:
            if result_in(folder.path).get("signature"):
                folder.set_result_aside()
            folder.write(RESULT, result.as_json().encode())
    else:
        if options.is_for_a_vendor and not result.shared:
            folder.withdraw_vendors_files()
        folder.write_result(result.as_json())


@dataclass(frozen=True)
class _Reduction(Concluder):
    """The steps of one reduction, once all is set up."""

    store: Store
    journal: Journal
    is_enough: IsEnough

    def run(self, examiner: Examiner, passes: Sequence[Pass]) -> None:
        result = self.result
        try:
            reduced = self._reduce_once_or_twice(examiner, passes)
        finally:  # whatever has ended it, the result is the case that the folder holds
            if saved := self.store.last:
                result.case, result.failure, result.rate, result.checks = saved
        if not reduced:
            return
        found, original, best = reduced
        if doubt := self.conclude(
            best.tester, found, best.confirmed_seconds, original, best.others
        ):
            table = self.session.settings.as_failure_table(best.failure.kind)
            self.folder.detach(lambda name: not name.startswith((f"{others.FOLDER}/", ".")))
            self.folder.save(result.case or original.case, table, label(doubt))

    def _reduce_once_or_twice(self, examiner: Examiner, passes: Sequence[Pass]) -> _Reduced | None:
        """Searches during the original's long wait. If that does not hold, all begins again."""
        entry = self.journal.peek(_SEARCHES_EARLY)
        has_begun_early = bool(entry and entry["is_taken"])
        progress = self.session.progress
        try:
            found = replace(examiner, puts_off_long_wait=has_begun_early or not entry).examine()
            if has_begun_early and not is_a_plain_hang(found.failure):
                raise NotHungError  # The journal's verdicts are about a hang.
            if found.long_run and not entry:
                self.journal.record(_SEARCHES_EARLY, {"is_taken": True})
            return self._reduce(examiner, found, passes)
        except NotHungError:
            self.journal.start_anew(_SEARCHES_EARLY, {"is_taken": False})
        progress.warn("given more time, the original does not simply hang; examining it again")
        _show_the_original(self.session)
        return self._reduce(examiner, examiner.examine(), passes)

    def _reduce(
        self, examiner: Examiner, found: Examination, passes: Sequence[Pass]
    ) -> _Reduced | None:
        """Returns None if there is no failure of the driver to conclude on."""
        result = self.result
        result.kernel_faults = list(found.faults)
        failure = found.failure if found.can_be_reduced else None
        if failure and found.behaviour != Behaviour.FAILS:
            result.status = ResultStatus.UNDECIDED  # until the result has been weighed
            result.progress.warn(wording.going_on(found))
        for note in found.notes:
            result.progress.warn(note)
        with closing(OriginalsWait(result.progress, self.session.budget)) as wait:
            if found.long_run:
                wait.begin(found.tester, found.long_run)
            if failure and (start := starting_point(examiner, found, failure, self.store)):
                tester, case = start
                original = Original(self.session.inputs, case, (tester.validator, found.approval))
                if whole := found.whole:
                    examined = whole.tester.validator, whole.approval
                    original = Original(self.session.inputs, whole.case, examined)
                checks = self.end_checks(found, original)
                prepare = partial(self._rehearse_the_report, found, original)
                terms = self.journal, wait, checks, prepare, original.case
                best = self._search(tester, case, failure, passes, *terms)
                return replace(found, failure=wait.failure or failure), original, best
            if found.behaviour == Behaviour.INVALID:
                self._reduce_own_fault(found, passes, wait)
                return None
        self.store.clear()
        conclusions.give_up(result, found, self.session.settings)
        return None

    def _reduce_own_fault(
        self, found: Examination, passes: Sequence[Pass], wait: OriginalsWait
    ) -> None:
        result = self.result
        fault = found.own_faults[0]
        result.status = ResultStatus.KERNEL_FAULT
        result.summary = wording.describe(
            replace(found, can_be_reduced=False), self.session.settings
        )
        result.progress.warn(f"the kernel is invalid, so its own fault is reduced: {fault}")
        tester = FaultTester.of(found.tester, found.case, fault)
        passes = [each for each in passes if each not in DATA]
        best = self._search(tester, found.case, tester.failure, passes, Journal(), wait).case
        result.is_restricted |= any(edit for each in DATA for edit in each.edits(best))

    def _search(
        self,
        tester: Tester,
        original: Case,
        failure: Failure,
        passes: Sequence[Pass],
        journal: Journal,
        wait: OriginalsWait,
        end_checks: Sequence[EndCheck] = (),
        prepare: Preparation = lambda tester, case, failure: (),
        whole: Case | None = None,
    ) -> BestCase:
        """`original` is where the search starts, which may be a part of the user's `whole` case."""
        session = self.session
        result = self.result
        progress = session.progress
        original = protected(original, session.settings)
        self.store.resume(SavedCase.of(tester, original, failure, tester.flakiness.original))
        if self.store.earlier:  # A save may end the replay, so it must come at its usual place.
            wait.finish()
        given = replace(whole or original, kept=original.kept)
        wait.after(partial(self._note_the_command, given, tester, failure, passes))
        before = progress.costs
        with session.problem(
            tester, original, failure, self.store, journal, end_checks, self.is_enough
        ) as (problem, best):
            best.work_during_waits(wait, prepare)
            end = search(problem, best, passes, progress, session.budget)
        if end == SearchEnd.INTERRUPTED and not best.can_be_saved:
            progress.warn("the original may still be only slow, so no smaller case is saved yet")
            raise KeyboardInterrupt
        wait.finish()
        result.search = {name: round(now - before[name], 2) for name, now in progress.costs.items()}
        result.is_finished = end == SearchEnd.FINISHED
        result.interrupted = end == SearchEnd.INTERRUPTED
        return best

    def _rehearse_the_report(
        self, found: Examination, original: Original, tester: Tester, case: Case, failure: Failure
    ) -> Iterator[object]:
        """Runs the report's experiments, whose answers are kept, and writes nothing."""
        experimenter = self._for_an_end_check(found, tester, case, failure)
        if experimenter and not self.store.earlier:  # An earlier case may have its report.
            with suppress(NoBaselineError):
                search = WorkaroundSearch(experimenter, original, self.verifier.scratch)
                yield from chain(*search.searches())
            yield from chain(*searches(experimenter))

    def _note_the_command(
        self, original: Case, tester: Tester, failure: Failure, passes: Sequence[Pass]
    ) -> None:
        """Notes where the original came from, for `kreduce report`, which may come after a kill."""
        settings = self.session.settings
        self.result.passes = [each.name for each in passes]
        self.result.is_restricted = bool(original.kept or settings.skip)
        if not self.session.device or failure.kind == Kind.FAULT:
            return
        if original.launch and not (self.session.cases[0].launch or tester.signature.only_builds):
            settings = replace(settings, launch=self.folder.path / FOUND_LAUNCH)
        report = SavedReport.load(self.folder.path)
        report.job = SavedCommand(
            settings=saved_command.stored_form(settings),
            original=saved_command.source_digest(original),
            keeps_macros=original.form == Form.MACROS,
            tokens=original.tokens,
        )
        self.folder.attach(report.as_file())
