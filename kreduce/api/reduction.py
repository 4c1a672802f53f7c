"""A whole reduction: from the user's files to the output folder."""

import hashlib
from contextlib import ExitStack, suppress
from pathlib import Path

from kreduce.case.case import Case
from kreduce.device import catalog, system
from kreduce.errors import DeviceLostError, OutOfTimeError
from kreduce.oracle.checks import PROMISES, WITHOUT_A_RUN
from kreduce.oracle.failures import Failure, Kind
from kreduce.oracle.guard import Approval
from kreduce.prepare.inputs import Inputs
from kreduce.prepare.original import Examination, State, examine
from kreduce.prepare.resume import saved_case
from kreduce.prepare.rig import rigged
from kreduce.prepare.settings import Settings
from kreduce.report import wording
from kreduce.report.result import Result, Status
from kreduce.search.engine import shrink
from kreduce.trials.bench import Bench, Verdict
from kreduce.trials.folder import OutputFolder
from kreduce.trials.progress import Progress
from kreduce.trials.trials import Trials

# A result that fails its confirmation this often is flaky, and more searching will not cure that.
_MAX_ROUNDS = 4
# A fresh worker, its known-good kernel, the reference and the build of a confirmation.
_CONFIRMATION_SECONDS = 4
_STATUS_OF = {
    State.FAILS_OTHERWISE: Status.NOT_REPRODUCED,
    State.PASSES: Status.NOT_REPRODUCED,
    State.SLOW: Status.SLOW,
    State.INVALID: Status.KERNEL_FAULT,
}


def reduce(settings: Settings, output: Path | None, fresh: bool, progress: Progress) -> Result:
    inputs = Inputs.read(settings)
    settings = inputs.settings
    path = output or settings.source.with_suffix(".reduced")
    result = Result(path, settings.oracle or "auto", progress)
    with ExitStack() as stack:
        folder = stack.enter_context(OutputFolder.opened(path, inputs.paths))
        try:
            scratch = stack.enter_context(system.scratch_folder())
            devices = catalog.find_devices(scratch, settings.icd)
            result.device = device = catalog.choose_device(devices, settings.device)
            bench, case = stack.enter_context(rigged(inputs, devices, device, scratch, progress))
            progress.tokens = progress.tokens_before = case.tokens
            job = case.digest, settings.oracle, settings.match, settings.tolerance, str(device)
            folder.begin(hashlib.sha256(repr(job).encode()).hexdigest(), fresh)
            _Reduction(inputs, bench, folder, result).run(case)
        except OutOfTimeError:
            result.summary = "The budget ran out before the failure was confirmed."
        except KeyboardInterrupt:
            result.summary, result.interrupted = "Interrupted.", True
        except DeviceLostError as error:
            result.status = Status.DEVICE_LOST
            result.summary = f"The device is lost: {error}. Run the same command again to resume."
        folder.write_result(result.as_json())
    return result


class _Reduction:
    def __init__(self, inputs: Inputs, bench: Bench, folder: OutputFolder, result: Result) -> None:
        self.inputs = inputs
        self.bench = bench
        self.folder = folder
        self.result = result
        self.progress = bench.progress

    def run(self, case: Case) -> None:
        earlier = saved_case(self.folder, case)
        self.result.case = earlier
        found = examine(self.bench, self.inputs, case, None if earlier else self._save_early_hang)
        self.result.kernel_faults = list(found.faults)
        if found.state != State.FAILS or not self._survives_preprocessing(found):
            return self._give_up(found, had_earlier=earlier is not None)
        assert found.failure
        trials = Trials(self.bench, found.case, found.failure, self._save)
        if earlier and earlier.rank < found.case.rank and trials.attempt(earlier, "resuming"):
            self.result.failure = found.failure
            self.progress.listener.warn(
                f"resuming from {earlier.tokens} tokens; --fresh starts anew"
            )
        else:
            if earlier and earlier.digest != found.case.digest:
                self.folder.set_aside()
            self._save(found.case, found.failure)
        self._search(trials)
        return self._conclude(trials, found.failure)

    def _save(self, case: Case, failure: Failure) -> None:
        with system.uninterrupted():
            self.folder.save(case, self.inputs.settings.as_failure_table(failure.kind))
            self.result.case, self.result.failure = case, failure
            self.result.checks = self.bench.guard.promises(case)

    def _save_early_hang(self, case: Case, approval: Approval) -> None:
        """The original's long run may take the machine down, so a checkpoint comes first."""
        oracle = self.inputs.settings.new_oracle()
        if case.launch and oracle.wants(Kind.HANG):
            self.progress.begin("running the original")
            failure, _ = self.bench.observe(case, approval, self.bench.patience.checkpoint)
            if failure and failure.kind == Kind.HANG and oracle.accepts(failure):
                self._save(case, failure)

    def _survives_preprocessing(self, found: Examination) -> bool:
        if found.failure and found.failure.kind != Kind.HANG:
            self.bench.patience.saw_end_after(found.seconds)
        if self.result.failure and self.result.failure == found.failure:
            return True  # the early checkpoint has shown it
        self.progress.begin("running the preprocessed original")
        return (
            self.bench.test(found.case, self.bench.patience.checkpoint).verdict
            == Verdict.SAME_FAILURE
        )

    def _give_up(self, found: Examination, had_earlier: bool) -> None:
        result = self.result
        if had_earlier:
            self.folder.set_aside()
        self.folder.withdraw()
        result.case, result.failure, result.checks = None, None, []
        result.status = _STATUS_OF.get(found.state, Status.NOT_REPRODUCED)
        result.summary = wording.describe(found, self.bench.runner.device)
        if found.state == State.FAILS:
            result.summary += (
                "\nIt did not fail so again after preprocessing: the failure is flaky, or it needs "
                "the macros or the layout of the text. kreduce cannot reduce either."
            )

    def _search(self, trials: Trials) -> None:
        patience, progress = self.bench.patience, self.progress
        is_hang = Kind.HANG in self.bench.oracle.pinned
        # The long wait is given up where it would take over half of what is left of the budget.
        can_wait = progress.remaining > 2 * (patience.long.running + _CONFIRMATION_SECONDS)
        final = patience.long if can_wait else patience.checkpoint
        try:
            for _ in range(_MAX_ROUNDS):
                progress.reserve = _CONFIRMATION_SECONDS + is_hang * final.running
                shrink(trials)
                progress.reserve = 0
                if trials.confirm(final):
                    self.result.minimal = True
                    return
            self.progress.listener.warn("the failure is flaky, so the search ends early")
            return
        except OutOfTimeError:
            self.progress.listener.warn("the budget is nearly spent")
        except KeyboardInterrupt:
            self.result.interrupted, final = True, patience.checkpoint
            self.progress.listener.warn("confirming the best case; Ctrl-C again keeps the last one")
        progress.reserve = 0
        with suppress(OutOfTimeError, KeyboardInterrupt):
            trials.confirm(final)

    def _conclude(self, trials: Trials, first: Failure) -> None:
        result, guard, device = self.result, self.bench.guard, self.bench.runner.device
        assert result.case and result.failure
        if not result.interrupted:
            with suppress(OutOfTimeError):
                guard.tighten(result.case)
        result.checks = guard.promises(result.case)
        offered = PROMISES if result.case.launch else WITHOUT_A_RUN
        result.unchecked = wording.unchecked(guard, result.checks, offered)
        result.status = Status.REDUCED if result.minimal else Status.STOPPED
        result.summary = f"This kernel fails on {device} with {result.failure}"
        if result.failure.kind != first.kind:
            result.summary += f"\nThe symptom changed on the way: the original shows {first}"
        if result.failure.kind == Kind.HANG:
            if trials.confirmed_seconds >= self.bench.patience.long.running:
                result.checks.append("long-wait")
            else:
                result.unchecked.append("that it is hung and not slow (there was no time to wait)")
        # Undefined behaviour that no edit could remove is the likely cause.
        causes = [fault for fault in guard.inherited if fault.check != "uniform-write"]
        if causes and result.minimal and result.failure.kind in (Kind.WRONG, Kind.HANG):
            result.status = Status.KERNEL_FAULT
            result.summary = f"{wording.own_fault(causes)}\n{result.summary}"
