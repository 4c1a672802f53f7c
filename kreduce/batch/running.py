"""Runs a whole batch: checks all inputs, reduces those that fail, explains and reports the bugs."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from kreduce import system
from kreduce.batch import dedup_keys, discovery, intake, triage
from kreduce.batch.baseline import Baseline
from kreduce.batch.folder import BatchFolder
from kreduce.batch.local import LocalBatchExecutor
from kreduce.batch.records import InputRecord, InputStatus, Ledger, Stage
from kreduce.batch.summary import Summary
from kreduce.batch.tasks import BatchExecutor, BatchListener, Step, Task
from kreduce.errors import DeviceLostError, InputError, UserError, writing_to
from kreduce.inputs.settings import Settings
from kreduce.storage.staging import replace_file

CASE_SECONDS = 600
SEARCH_SECONDS = 15
_LEAST_SECONDS = 10
_LEAST_SHARE_SECONDS = 120  # for a reduction to be worth its start
_REPORT_INTERVAL_SECONDS = 30  # since a job may be killed without warning


@dataclass(frozen=True)
class BatchPlan:
    """The flags that concern the batch as a whole. Budgets are in seconds."""

    output: Path
    budget: float | None = None
    case_budget: float = CASE_SECONDS
    search_budget: float = SEARCH_SECONDS
    check_only: bool = False
    experiments: bool = True
    fresh: bool = False
    baseline: Path | None = None
    update_baseline: bool = False
    scheduler: str | None = None


def default_output(folder: Path) -> Path:
    """Names the output after the folder's whole name, since `v1.1` and `v1.2` are two batches."""
    named = folder if folder.name not in ("", "..") else folder.resolve()
    return named.parent / f"{named.name or 'kernel'}.reduced"


def run(settings: Settings, plan: BatchPlan, listener: BatchListener) -> Summary:
    """Runs a batch on the folder `settings.source`.

    It writes the reports even if it is cut short.
    """
    started = time.monotonic()
    settings.validate()
    names = discovery.find_inputs(settings.source, plan.output)
    baseline = _baseline(plan)
    with (
        BatchFolder.opened(plan.output, settings.source, plan.fresh, listener.warn) as folder,
        closing(Ledger(plan.output)) as ledger,
        ExitStack() as stack,
        closing(_executor_for(settings, plan, listener, ledger, stack)) as executor,
    ):
        records = {name: InputRecord(name) for name in names}
        summary = Summary(records, baseline, plan.output, started=started)
        batch = _Batch(plan, executor, ledger, listener, folder, summary)
        try:
            batch.take_in(settings)
            batch.work()
        except KeyboardInterrupt:
            summary.was_interrupted = True
        except (UserError, DeviceLostError) as error:
            summary.error = str(error)  # so that no older report passes for this command's
            with suppress(UserError):
                batch.report()
            raise
        with system.uninterrupted():
            summary.has_ended = True
            if plan.baseline and plan.update_baseline and not summary.was_interrupted:
                summary.baseline = baseline.updated(summary.groups, records)
                summary.forgotten = baseline.fixed(summary.groups, records)
                with writing_to(plan.baseline, "--baseline"):
                    replace_file(plan.baseline, summary.baseline.as_json().encode())
            batch.report()
    return summary


def _baseline(plan: BatchPlan) -> Baseline:
    if plan.baseline is None:
        if plan.update_baseline:
            raise InputError("--update-baseline: name its file with --baseline FILE")
        return Baseline()
    if plan.update_baseline and not plan.baseline.exists():
        if not plan.baseline.parent.is_dir():
            raise InputError(f"{plan.baseline.parent}: no such folder; make it, for --baseline")
        return Baseline()
    return Baseline.load(plan.baseline)


def _executor_for(
    settings: Settings, plan: BatchPlan, listener: BatchListener, ledger: Ledger, stack: ExitStack
) -> BatchExecutor:
    if plan.scheduler is None:
        scratch = stack.enter_context(system.scratch_folder())
        return LocalBatchExecutor(settings, scratch, listener, ledger.put)
    try:
        from kreduce.batch.cluster import ClusterBatchExecutor
    except ModuleNotFoundError:
        raise InputError("--scheduler: it needs Dask; pip install 'kreduce[cluster]'") from None
    return ClusterBatchExecutor(
        plan.scheduler, settings, listener, time.monotonic() + (plan.budget or math.inf)
    )


@dataclass
class _Batch:
    """Decides which task comes next and how much time it gets."""

    plan: BatchPlan
    executor: BatchExecutor
    ledger: Ledger
    listener: BatchListener
    folder: BatchFolder
    summary: Summary

    def __post_init__(self) -> None:
        self._records = self.summary.records
        self._inputs: dict[str, intake.BatchInput] = {}
        self._seconds_before: dict[str, float] = {}  # spent on each input by earlier commands
        self._turns = Counter[str]()  # the reductions begun for each input
        self._reported_at = -math.inf

    def take_in(self, settings: Settings) -> None:
        plan = self.plan
        devices = self.executor.devices()
        self.summary.device = devices[0]
        terms = intake.terms_of(settings, devices, plan.search_budget)
        self._inputs = intake.take_in([*self._records], settings, plan.output, terms, self.ledger)
        self._records.clear()
        self._records |= {name: each.record for name, each in self._inputs.items()}
        self._seconds_before = {name: each.seconds for name, each in self._records.items()}
        self.summary.is_taken_in = True
        self.summary.unused_launch_files = discovery.unused_launch_files(
            settings.source, plan.output, self._records
        )
        self.listener.plan(self._records)
        for record in self._records.values():
            if record.status == InputStatus.BROKEN:
                self.listener.ended(self._task(Step.CHECK, record))

    def work(self) -> None:
        self.report()
        self.executor.run(self._checks(), self._done)
        self.summary.check_seconds = self.summary.seconds
        if not self.plan.check_only:
            self.report()
            # A second round gives the time that is left to those that had only a share.
            for is_shared in (True, False):
                self.executor.run(self._reductions(is_shared), self._done)
            self.executor.run(self._explanations(), self._done)
        self.summary.is_out_of_time = self._remaining < _LEAST_SECONDS

    def report(self) -> None:
        self.summary.loss = self.executor.loss
        self.summary.driver_seconds = self.executor.driver_seconds
        self.folder.write_reports(self.summary)
        self._reported_at = time.monotonic()

    def _done(self, task: Task) -> None:
        with system.uninterrupted():
            self.ledger.put(task.record)
            self.listener.ended(task)
            is_due = time.monotonic() - self._reported_at > _REPORT_INTERVAL_SECONDS
            if is_due or task.step != Step.CHECK:
                self.report()

    @property
    def _remaining(self) -> float:
        return (self.plan.budget or math.inf) - self.summary.seconds

    def _allowance(self, record: InputRecord) -> float:
        """Returns the seconds that are left for an input, under both budgets."""
        spent = record.seconds - self._seconds_before[record.name]
        return min(self.plan.case_budget - spent, self._remaining)

    def _task(self, step: Step, record: InputRecord, seconds: float = math.inf) -> Task:
        each = self._inputs[record.name]
        plan = self.plan
        # A check's own limits bound it, and a verdict must not depend on --case-budget.
        seconds = min(seconds, self._remaining if step == Step.CHECK else self._allowance(record))
        others = (o for o in self._records.values() if o.is_reduced and o is not record)
        # An input that is in doubt is reduced to its end, since that decides its status.
        is_due = step != Step.CHECK and record.is_failing and not record.is_reduced
        self._turns[record.name] += step != Step.CHECK
        return Task(
            step,
            record,
            each.settings,
            each.files,
            plan.output / record.folder,
            None if seconds == math.inf else seconds,
            plan.search_budget,
            is_fresh=plan.fresh and self._turns[record.name] == 1,
            known={key: o.tokens for o in others for key in o.clues} if is_due else {},
        )

    def _checks(self) -> Iterator[Task]:
        for record in self._records.values():
            if record.is_waiting and self._remaining > 0:
                yield self._task(Step.CHECK, record)

    def _is_worth_a_start(self, record: InputRecord) -> bool:
        return self._allowance(record) >= min(_LEAST_SECONDS, self.plan.case_budget / 2)

    def _reductions(self, is_shared: bool) -> Iterator[Task]:
        """Yields a task for each failing input that is worth reducing, likely new bugs first.

        Those whose failure may not be the driver's come last. With `is_shared`, each gets only
        its share of the time that is left.
        """
        failing = (each for each in self._records.values() if each.is_failing)
        order = triage.likely_distinct_first(failing)
        known = {m.name for group in self.summary.groups if group.is_known for m in group.members}
        order.sort(key=lambda each: each[1].name in known)
        last_turn = 1 + max((turn for turn, _ in order), default=0)
        order += [(last_turn, each) for each in self._in_doubt()]
        order = [each for each in order if each[1].awaits_reduction]
        order.sort(key=lambda each: each[1].has_lost_the_device)
        begun: set[str] = set()
        for index, (turn, record) in enumerate(order):
            case_keys = set(filter(dedup_keys.is_of_a_whole_case, record.clues))
            if self._has_a_reduced_copy(record, case_keys):
                record.stage = Stage.DUPLICATE
                self.ledger.put(record)
            elif self._is_worth_a_start(record) and begun.isdisjoint(case_keys):
                begun |= case_keys
                peers = sum(later == turn for later, _ in order[index:])
                share = max(self._remaining * self.executor.slots / peers, _LEAST_SHARE_SECONDS)
                # The first of a signature is surely a bug of its own.
                step = Step.EXPLAIN if self.plan.experiments and not turn else Step.REDUCE
                yield self._task(step, record, share if is_shared else math.inf)

    def _in_doubt(self) -> list[InputRecord]:
        """Returns the inputs that fail but are undecided or invalid, the new and small first."""
        found = (each for each in self._records.values() if each.stage and not each.is_failing)
        return sorted(found, key=lambda each: (self.summary.baseline.has(each), each.tokens))

    def _has_a_reduced_copy(self, record: InputRecord, case_keys: set[str]) -> bool:
        return any(
            (other.is_reduced or other.stage == Stage.DUPLICATE) and case_keys & other.clues.keys()
            for other in self._records.values()
        )

    def _explanations(self) -> Iterator[Task]:
        """Yields a task for each bug whose smallest case has not had its experiments."""
        for group in self.summary.groups if self.plan.experiments else ():
            if group.smallest.stage == Stage.REDUCED and self._is_worth_a_start(group.smallest):
                yield self._task(Step.EXPLAIN, group.smallest)
