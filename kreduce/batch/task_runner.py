"""Does tasks on this machine's device. Whatever goes wrong stays in the task's own record."""

from dataclasses import replace
from pathlib import Path

from kreduce.api import reduction
from kreduce.api.session import Rig, rig_on
from kreduce.batch import outcomes, records
from kreduce.batch.tasks import Step, Task
from kreduce.case.case import Case
from kreduce.errors import (
    DeviceLostError,
    DriverError,
    InputError,
    OutOfTimeError,
    StorageError,
    UserError,
)
from kreduce.examination.original import Behaviour, Examination, examine
from kreduce.execution import catalog, icd
from kreduce.execution.catalog import Driver
from kreduce.execution.remote import split_address
from kreduce.execution.runner_pool import Fleet
from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings
from kreduce.oracle.failures import Failure
from kreduce.progress import Listener, ProgressTracker
from kreduce.report.reporter import ReportOptions
from kreduce.report.result import ResultStatus


class _Relay(Listener):
    """The fleet outlives each task and its listener."""

    def __init__(self) -> None:
        self.to = Listener()
        self.trail = outcomes.ReductionHistory({})

    def warn(self, text: str) -> None:
        self.to.warn(text)

    def update(self, progress: ProgressTracker) -> None:
        self.to.update(progress)

    def saved(self) -> None:
        self.to.saved()

    def is_enough(self, case: Case, failure: Failure) -> bool:
        self.trail.add(case, failure)
        return bool(self.trail.shared)


class TaskRunner:
    def __init__(self, settings: Settings, scratch: Path) -> None:
        self._settings = settings
        self._relay = _Relay()
        self._fleet = Fleet(settings, scratch, ProgressTracker(self._relay))
        self._is_in_doubt = True  # whether the device is well

    def close(self) -> None:
        self._fleet.close()

    @property
    def driver_seconds(self) -> float:
        return self._fleet.driver_seconds

    def devices(self) -> list[str]:
        """The one under test, then all that tells this driver from another.

        Returns once that has run the known-good kernel.
        """
        host, name = split_address(self._settings.device)
        driver = Driver(self._settings.icd, host)
        offered = self._fleet.devices(driver)
        device = catalog.choose_device(offered, name)
        self._fleet.reference(driver, self._settings.reference, device)
        self._fleet.runner("tested", device, {}).check_health()
        self._is_in_doubt = False
        return [*map(str, (device, *offered, None if host else icd.changed_at(self._settings.icd)))]

    def require_health(self) -> None:
        try:
            if self._is_in_doubt:
                self.devices()
        except (InputError, DriverError) as error:
            raise DeviceLostError(str(error)) from None

    def perform(self, task: Task, listener: Listener) -> None:
        """Raises StorageError, or DeviceLostError if the device was lost before this input ran."""
        self._relay.to = listener
        self._relay.trail = outcomes.ReductionHistory(task.known)
        progress = self._fleet.progress
        is_lost = False
        self.require_health()
        progress.start_anew(task.seconds)
        try:
            self._check(task) if task.step == Step.CHECK else self._reduce(task)
        except OutOfTimeError:
            self._is_in_doubt = True
            outcomes.note_lack_of_time(task)
        except DeviceLostError as error:
            self._is_in_doubt = is_lost = True
            outcomes.note_loss(task.record, str(error), was_run=progress.device_runs > 0)
        except StorageError:  # it is not this input's doing, and would meet the next one too
            raise
        except UserError as error:
            outcomes.give_up(task.record, str(error))
        except Exception:
            self.close()
            outcomes.note_own_bug(task.record)
        finally:
            task.record.seconds += progress.seconds
            progress.budget = None
        if is_lost and task.record.status == records.InputStatus.NOT_RUN:
            self.require_health()
            outcomes.give_up(task.record, task.record.text)  # or the batch would end green

    def _check(self, task: Task) -> None:
        inputs = Inputs.read(task.settings)
        try:
            rig, screened = self._examined(inputs, task)
            found = screened
            if screened.failure or screened.state == Behaviour.SLOW:
                if not screened.tried:
                    rig, found = self._examined(inputs, task, screened)
                self.close()  # a stray write must not be put down to the next input
        finally:
            if inputs.environment or inputs.settings.device != self._settings.device:
                self.close()  # or workers would pile up
        outcomes.note_check(task.record, found, rig, screened)

    def _examined(
        self, inputs: Inputs, task: Task, screened: Examination | None = None
    ) -> tuple[Rig, Examination]:
        rig = rig_on(self._fleet, inputs)
        if screened and screened.case.launch and not rig.cases[0].launch:
            rig = replace(rig, cases=[screened.case])
        rig = replace(rig, is_a_screening=not screened, search_seconds=task.search_seconds)
        # What has failed once may be flaky, so one pass does not clear it.
        rig = replace(rig, is_persistent=bool(screened and screened.failure))
        return rig, examine(rig)

    def _reduce(self, task: Task) -> None:
        self.close()  # a reset would end its workers' contexts
        self._is_in_doubt = True
        options = ReportOptions(experiments=task.step == Step.EXPLAIN, fresh=task.is_fresh)
        progress = ProgressTracker(self._relay, task.seconds, resets=self._fleet.progress.resets)
        result = reduction.reduce(task.settings, task.folder, options, progress, is_waited_out=True)
        outcomes.note_result(task, result, self._relay.trail)
        task.record.has_lost_the_device |= result.status == ResultStatus.DEVICE_LOST
        if result.interrupted:
            raise KeyboardInterrupt
