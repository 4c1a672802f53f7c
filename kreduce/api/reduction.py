"""A whole reduction: from the user's files to the output folder."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from kreduce import system
from kreduce.api.resume import begun, device_in_use, saved_case
from kreduce.api.session import Rig, rigged
from kreduce.case.case import Case, Form
from kreduce.errors import DeviceLostError, InputError, OutOfTimeError
from kreduce.examination.original import Behaviour, Examination, examine
from kreduce.inputs import saved_command
from kreduce.inputs.files import Inputs
from kreduce.inputs.protection import protected
from kreduce.inputs.settings import Settings
from kreduce.oracle.device_tester import DeviceBench
from kreduce.oracle.failures import Failure, Kind
from kreduce.oracle.fault_tester import FaultBench
from kreduce.oracle.flakiness import Rate
from kreduce.oracle.measuring import measured_anew
from kreduce.oracle.tester import Bench, Order, Verdict
from kreduce.progress import ProgressTracker
from kreduce.reducer.problem import Trials, Witness
from kreduce.reducer.rounds import search
from kreduce.reducer.schedule import DATA, Pass, all_but
from kreduce.report import bundle, conclusions, wording
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.files import report_files
from kreduce.report.reporter import Original, Reporter, ReportOptions
from kreduce.report.result import CommandResult, ResultStatus
from kreduce.report.saved_report import SavedCommand, SavedReport
from kreduce.report.verification import Verifier
from kreduce.storage.file_names import FOUND_LAUNCH, RESULT
from kreduce.storage.folder import OutputFolder
from kreduce.storage.saved_state import result_in
from kreduce.validity.oclgrind.validator import OclgrindGuard
from kreduce.validity.validator import Approval


def default_output(source: Path) -> Path:
    named = source if source.name not in ("", "..") else source.resolve()
    return named.with_suffix(".reduced") if named.name else Path("kernel.reduced")


def reduce(
    settings: Settings,
    output: Path | None,
    options: ReportOptions,
    progress: ProgressTracker,
    persists: bool = True,
    is_waited_out: bool = False,
) -> CommandResult:
    """`persists` says whether an original that passes is launched again, in case it is flaky."""
    inputs = Inputs.read(settings)
    settings = inputs.settings
    fresh = options.fresh
    if settings.script and options.is_for_a_vendor:
        raise InputError("--anonymize and --zip need a device's oracle; drop them, or --script")
    passes = all_but(settings.skip)
    path = output or default_output(settings.source)
    result = CommandResult(
        path, "script" if settings.script else settings.oracle or "auto", progress
    )
    # A script's own name for the file, so that it can be run in the output folder.
    result.own_name = settings.source.name if settings.script else None
    with ExitStack() as stack:
        reports = () if settings.script or settings.predicate else report_files(options)
        folder = stack.enter_context(
            OutputFolder.opened(path, inputs.paths, result.own_name, reports)
        )
        try:
            scratch = stack.enter_context(system.scratch_folder())
            awaited = None if fresh else device_in_use(folder, settings)
            rig = stack.enter_context(rigged(inputs, scratch, progress, awaited=awaited))
            result.device = rig.bench.runner.device if isinstance(rig.bench, DeviceBench) else None
            progress.tokens = progress.tokens_before = rig.cases[0].tokens
            stack.enter_context(begun(folder, rig, fresh, lambda: result.is_settled))
            is_waited_out &= bool(inputs.launch_file)  # a search may find another launch
            rig = replace(rig, is_persistent=persists, is_waited_out=is_waited_out)
            verifier = Verifier(scratch)
            witness = _repro_as_witness(rig, options, verifier)
            reduced = _Reduction(rig, folder, result, passes, witness).run()
            # A predicate, like a script, cannot be put into a vendor's test case.
            reduced = None if settings.predicate else reduced
            if reduced and result.case and result.failure and isinstance(rig.bench, DeviceBench):
                experimenter = Experimenter(rig, rig.bench, result.case, result.failure)
                (original, others) = reduced
                whole = Original(inputs, original, True)
                Reporter(experimenter, folder, result, whole, scratch, verifier).report(
                    options, others
                )
        except OutOfTimeError:
            result.status = ResultStatus.STOPPED if result.answer else result.status
            what = "the hang was waited out" if result.case else "a failure was confirmed"
            result.summary = result.summary or f"The budget ran out before {what}."
        except KeyboardInterrupt:
            result.summary = result.summary or "Interrupted."
            result.interrupted = True
        except DeviceLostError as error:
            result.status = ResultStatus.DEVICE_LOST
            again = "without --fresh" if fresh else "again"
            result.summary = f"The device is lost: {error}. Run the same command {again} to resume."
        if result.failure is None and folder.holds_an_earlier_result:
            result.summary += f" The earlier case in {path} is untouched."
            if result.status == ResultStatus.DEVICE_LOST:
                if result_in(path).get("signature"):
                    folder.set_result_aside()
                folder.write(RESULT, result.as_json().encode())
        else:
            if options.is_for_a_vendor and not result.shared:
                bundle.withdraw(folder)
            folder.write_result(result.as_json())
    return result


def _repro_as_witness(rig: Rig, options: ReportOptions, verifier: Verifier) -> Witness:
    def witness(case: Case, failure: Failure) -> bool | None:
        is_reported = failure.kind != Kind.FAULT and not rig.inputs.settings.predicate
        if is_reported and options.experiments and isinstance(rig.bench, DeviceBench):
            return verifier.reproduces(Experimenter(rig, rig.bench, case, failure))
        return None

    return witness


class _Reduction:
    def __init__(
        self,
        rig: Rig,
        folder: OutputFolder,
        result: CommandResult,
        passes: Sequence[Pass],
        witness: Witness,
    ) -> None:
        self.witness = witness
        self.rig = rig
        self.passes = passes
        self.bench: Bench = rig.bench
        self.folder = folder
        self.result = result
        self.progress = result.progress
        self.is_resuming = folder.can_resume
        self._first_sight = Rate()  # of the preprocessed original

    def run(self) -> tuple[Case, dict[str, Case]] | None:
        """If the failure is the driver's: the original, and the cases of other failures."""
        found = examine(self.rig, self._before_the_long_run)
        self.result.kernel_faults = list(found.faults)
        if found.state == Behaviour.INVALID:
            self._reduce_own_fault(found)
        elif (
            found.failure and found.state == Behaviour.FAILS and (case := self._failing_form(found))
        ):
            if not self.is_resuming:
                self._save(case, found.failure, self._first_sight)
            self._measure(case, found)
            trials = self._reduce(case, found.failure)
            waited = trials.confirmed_seconds
            if not (cause := conclusions.conclude(self.result, self.rig, waited, found.failure)):
                return case, trials.others
            self.folder.save(self.result.case or case, {}, wording.fault_label(str(cause)))
        else:
            self._clear_folder()
            conclusions.give_up(self.result, self.rig, found)
        return None

    def _note_the_job(self, original: Case) -> None:
        """For `kreduce report`, which may come after a kill."""
        settings = self.rig.inputs.settings
        if original.launch and not (self.rig.cases[0].launch or self.bench.oracle.only_builds):
            settings = replace(settings, launch=self.folder.path / FOUND_LAUNCH)
        answer = SavedReport.load(self.folder.path)
        answer.job = SavedCommand(
            settings=saved_command.stored_form(settings),
            original=saved_command.source_digest(original),
            keeps_macros=original.form == Form.MACROS,
            tokens=original.tokens,
        )
        self.folder.attach(answer.as_file())

    def _before_the_long_run(self, case: Case, approval: Approval) -> None:
        """That run may take the machine down, so what is known is written first."""
        if case.launch and self.rig.cases[0].launch is None and not self.bench.oracle.only_builds:
            path = self.folder.save_found_launch(self.rig.inputs.with_flags(case))
            self.progress.listener.warn(f"a launch of {case.kernel} has failed; it is in {path}")
        oracle = self.rig.inputs.settings.new_oracle()
        if case.launch and oracle.wants(Kind.HANG):
            self.progress.begin("running the original")
            order = Order(case, approval, self.bench.patience.checkpoint, effort=self.rig.effort)
            run = self.bench.observe(order)
            if run.failure and run.failure.kind == Kind.HANG and oracle.accepts(run.failure):
                self._first_sight = Rate(1, run.launches)
                if not self.is_resuming:
                    self._save(case, run.failure, self._first_sight)

    def _failing_form(self, found: Examination) -> Case | None:
        """The case preprocessed, or else with its macros, whichever keeps the failure."""
        if found.failure and found.failure.kind != Kind.HANG:
            self.bench.patience.saw_end_after(found.seconds)
        if found.case.form == Form.TEXT or self._first_sight.failures:
            return found.case  # it has just been seen to fail
        self.progress.begin("running the preprocessed original")
        if self._fails(found.case):
            return found.case
        case = self.rig.inputs.with_macros(found.case, self.rig.prober)
        if not self._fails(case):
            return None
        self.progress.listener.warn("preprocessing loses the failure, so the macros are kept")
        self.progress.tokens = self.progress.tokens_before = case.tokens
        return case

    def _fails(self, case: Case) -> bool:
        outcome = self.bench.test(case, self.bench.patience.checkpoint, self.rig.effort)
        self._first_sight = Rate(1, outcome.launches)
        return outcome.verdict == Verdict.SAME_FAILURE

    def _measure(self, case: Case, found: Examination) -> None:
        bench = self.bench
        rate = self._first_sight + Rate(1, found.launches)
        if rate.is_flaky or bench.are_failures_cheap:
            rate = measured_anew(bench, case, rate)
        bench.odds.original = bench.odds.current = rate
        if rate.is_flaky:
            self.progress.listener.warn(
                f"the failure is flaky, so each candidate gets {bench.odds.tries} tries; "
                f"launches that failed: {rate}"
            )

    def _reduce_own_fault(self, found: Examination) -> None:
        result = self.result
        fault = found.faults[0]
        guard = self.bench.guard
        result.status = ResultStatus.KERNEL_FAULT
        result.summary = wording.own_fault(found.faults)
        self.progress.listener.warn(f"this is not the driver's bug but the kernel's own: {fault}")
        assert isinstance(guard, OclgrindGuard)
        self.bench = bench = FaultBench(self.bench, guard, found.case, fault)
        self.passes = [each for each in self.passes if each not in DATA]
        best = self._reduce(found.case, bench.failure).best
        result.is_restricted |= any(edit for each in DATA for edit in each.edits(best))

    def _reduce(self, original: Case, failure: Failure) -> Trials:
        settings = self.rig.inputs.settings
        result = self.result
        original = protected(original, settings)
        result.passes = [each.name for each in self.passes]
        result.is_restricted = bool(original.kept or settings.skip)
        earlier = self._earlier_case(original, failure)
        if isinstance(self.bench, DeviceBench):
            self._note_the_job(original)
        trials = Trials(
            self.bench,
            original,
            failure,
            self._save,
            settings.jobs,
            earlier,
            self.folder.set_aside,
            self.witness,
        )
        before = self.progress.costs
        with closing(trials):
            ending = search(trials, self.bench, self.passes)
        result.search = {
            name: round(now - before[name], 2) for name, now in self.progress.costs.items()
        }
        result.is_finished = ending.is_finished
        result.interrupted = ending.was_interrupted
        return trials

    def _earlier_case(self, original: Case, failure: Failure) -> Case | None:
        """Without one, the original is saved."""
        earlier = saved_case(self.folder, original) if self.is_resuming else None
        if earlier and earlier.rank < original.rank:
            self.result.case = earlier
            self.result.failure = failure
            self.result.rate = self.bench.odds.original
            self.result.checks = self.bench.guard.promises(earlier)
            self.progress.listener.warn(
                f"resuming from {earlier.tokens:,} tokens; --fresh starts anew"
            )
            return earlier
        if self.is_resuming and not (earlier and earlier.digest == original.digest):
            self.folder.set_aside()
        self._save(original, failure, self.bench.odds.original)
        return None

    def _save(self, case: Case, failure: Failure, rate: Rate) -> None:
        is_own_fault = failure.kind == Kind.FAULT
        table = {} if is_own_fault else self.rig.inputs.settings.as_failure_table(failure.kind)
        with system.uninterrupted():
            if self.result.case and self.result.case.digest != case.digest:
                bundle.withdraw(self.folder)
            self.folder.save(
                case, table, wording.fault_label(failure.detail) if is_own_fault else ""
            )
            self.result.case = case
            self.result.failure = failure
            self.result.rate = rate if rate.launches else None
            self.result.checks = self.bench.guard.promises(case)
        self.progress.listener.saved()

    def _clear_folder(self) -> None:
        if self.is_resuming:
            self.folder.set_aside()
        self.folder.withdraw()
        self.result.case = None
        self.result.failure = None
        self.result.checks = []
