"""Does tasks on this machine's device. Whatever goes wrong stays in the task's own record."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from kreduce.api import reduction
from kreduce.api.session import Session, new_executor
from kreduce.batch import outcomes
from kreduce.batch.records import InputStatus
from kreduce.batch.tasks import Step, Task
from kreduce.errors import (
    DeviceLostError,
    DriverError,
    InputError,
    OutOfTimeError,
    StorageError,
    UserError,
)
from kreduce.examination.results import Behaviour
from kreduce.execution import catalog, icd
from kreduce.execution.budget import Budget
from kreduce.execution.executor import Resets
from kreduce.execution.other_devices import choose_reference, evidence_terms
from kreduce.execution.remote import split_address
from kreduce.execution.requests import Target
from kreduce.inputs.files import Inputs
from kreduce.inputs.probes import Prober
from kreduce.inputs.settings import Settings
from kreduce.progress import Listener, ProgressTracker
from kreduce.report.options import ReportOptions
from kreduce.report.result import ResultStatus


class TaskRunner:
    """Checks and reduces inputs one at a time. Its workers stay warm from one check to the next."""

    def __init__(self, settings: Settings, scratch: Path) -> None:
        self._settings = settings
        self._progress = ProgressTracker()
        self._budget = Budget(self._progress)
        self._resets: Resets = defaultdict(list)
        self._executor = new_executor(
            settings, scratch, self._progress, self._budget, resets=self._resets
        )
        self._new_prober = lru_cache(maxsize=1)(Prober)  # a prober remembers the device's macros
        self._is_in_doubt = True  # whether the device works

    def close(self) -> None:
        self._executor.close()

    @property
    def driver_seconds(self) -> float:
        return self._executor.driver_seconds

    def devices(self) -> list[str]:
        """Returns the device under test, and then all that tells these drivers from others.

        It returns only once that device has run the known-good kernel.
        """
        host, name = split_address(self._settings.device)
        driver = self._settings.driver()
        offered = self._executor.devices(driver)
        device = catalog.choose_device(offered, name)
        choose_reference(self._executor, driver, self._settings.reference, device)
        self._executor.check_health(Target(device))
        self._is_in_doubt = False
        changed_at = None if host else icd.changed_at(self._settings.icd)
        others = evidence_terms(self._executor, driver, device)
        return [*map(str, (device, *offered, changed_at)), *others]

    def require_health(self) -> None:
        try:
            if self._is_in_doubt:
                self.devices()
        except (InputError, DriverError) as error:
            raise DeviceLostError(str(error)) from None

    def perform(self, task: Task, listener: Listener) -> None:
        """Does a task, and brings its record up to date.

        Raises StorageError, or DeviceLostError if the device was lost before this input ran.
        """
        progress = self._progress
        progress.listener = listener
        is_lost = False
        self.require_health()
        progress.restart()
        try:
            self._check(task) if task.step == Step.CHECK else self._reduce(task, listener)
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
        if is_lost and task.record.status == InputStatus.NOT_RUN:
            self.require_health()
            outcomes.give_up(task.record, task.record.text)  # or the batch would end green

    def _check(self, task: Task) -> None:
        """Takes a quick look in a warm worker, and a proper one at what does not pass that."""
        inputs = Inputs.read(task.settings)
        try:
            with self._budget.limited_to(math.inf if task.seconds is None else task.seconds):
                session = Session(
                    inputs, self._executor, self._progress, self._budget, None, self._new_prober
                )
                examiner = session.examiner(search_seconds=task.search_seconds)
                found = screened = replace(examiner, is_a_screening=True).examine()
                if screened.failure or screened.behaviour in (Behaviour.SLOW, Behaviour.UNDECIDED):
                    if screened.case.launch and not session.cases[0].launch:
                        examiner = replace(examiner, cases=[screened.as_given.case])
                    if not screened.tried:
                        # What has failed once may be flaky, so one pass does not clear it.
                        found = replace(examiner, retries_a_pass=bool(screened.failure)).examine()
                    rows = session.driver_rows(found) if found.failure else []
                    task.record.drivers = [each.entry for each in rows]
                    self.close()  # a stray write must not be put down to the next input
                elif screened.behaviour == Behaviour.INVALID and session.device_tester:
                    # It may have run there, and made such a write unseen.
                    self._executor.release(session.device_tester.target)
        finally:
            if inputs.environment or inputs.settings.device != self._settings.device:
                self.close()  # or workers would pile up
        outcomes.note_check(task.record, found, inputs.settings)
        if found.behaviour == Behaviour.PASSES and screened.failure:
            once = (
                f"It failed once, in a worker that had run other kernels, with {screened.failure}"
            )
            task.record.text += f"\n{once}"
            self._progress.warn(once)

    def _reduce(self, task: Task, listener: Listener) -> None:
        self.close()  # a reset would end its workers' contexts
        self._is_in_doubt = True
        progress = ProgressTracker(listener)
        history = outcomes.ReductionHistory(task.known)
        result = reduction.reduce(
            task.settings,
            task.folder,
            ReportOptions(experiments=task.step == Step.EXPLAIN, fresh=task.is_fresh),
            progress,
            Budget(progress, task.seconds),
            skips_long_wait=True,
            is_enough=history.add,
            resets=self._resets,
        )
        outcomes.note_result(task, result, history)
        task.record.has_lost_the_device |= result.status == ResultStatus.DEVICE_LOST
        if result.interrupted:
            raise KeyboardInterrupt
