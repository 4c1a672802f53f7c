"""Opens an output folder's journal, so that a command goes on where the last one stopped.

A resumed search starts from the original again, and takes its verdicts from the journal. Where the
journal ends, `BestCase.end_replay` jumps to the saved case if that is further on.
"""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from kreduce import keys, system
from kreduce.api.session import Session
from kreduce.errors import StorageError, UserError
from kreduce.execution import icd
from kreduce.execution.executor import timing_in
from kreduce.execution.other_devices import evidence_terms
from kreduce.execution.protocol import Device
from kreduce.execution.runs import Run
from kreduce.inputs.protection import protected
from kreduce.inputs.settings import Settings
from kreduce.storage.folder import OutputFolder
from kreduce.storage.journal import CHOICE, FILE, RUN, TIMING, Journal

_LAST_ENDING = "last ending"  # when a command last ended by itself


@contextmanager
def reduction_journal(
    folder: OutputFolder, session: Session, fresh: bool, is_settled: Callable[[], bool]
) -> Iterator[Journal]:
    """Tells the folder which job this is, and opens that job's journal.

    `is_settled` is asked at the end whether nothing is left to resume.
    """
    settings = session.settings
    case = session.cases[0]
    device = session.device
    # Stored folders hold this digest, so a part may be added only where it is in use.
    extras = sorted(protected(case, settings).kept), case.environment, settings.disassemble
    fingerprint = keys.digest(case.digest, settings.judgement, str(device), *filter(None, extras))
    warn = session.progress.warn
    folder.begin(fingerprint, fresh, lambda to: warn(f"the earlier result is now in {to}"))
    if folder.holds_another_job and not fresh:
        warn("the input, an option or the driver has changed, so this starts from the original")
    if settings.predicate or not device:  # a predicate or a script may have been changed, unseen
        yield Journal()
        return
    if fresh:
        (folder.path / FILE).unlink(missing_ok=True)
    # The fingerprint says whether the saved case still counts. The journal's runs depend on more.
    changed_at = icd.changed_at(settings.icd)
    others = evidence_terms(session.executor, session.inputs.driver, device)
    job = keys.digest(fingerprint, settings.timeout, settings.reference, changed_at, *others)
    with closing(Journal(folder.path / FILE, job, system.boot_id())) as journal:
        if journal.went_down:
            warn("the machine went down while a kernel ran, so that kernel may have frozen it")
        _hand_over(journal, session, device, journal.noted_time(_LAST_ENDING))
        journal.note(_choice_of(settings), device.model)
        try:
            yield journal
        except UserError:
            # A refusal may come of a reference that was slow this once, and is not to be replayed.
            journal.forget(TIMING if folder.has_case else "")
            raise
        finally:
            with suppress(StorageError):  # a full disk has been reported already
                journal.note(_LAST_ENDING, str(time.time()))
                if is_settled():  # the same command then sees whether it still fails
                    for kind in (RUN, TIMING, CHOICE):
                        journal.forget(kind)
                    journal.note(_choice_of(settings), "")
                journal.remove_if_empty()


@contextmanager
def report_journal(folder: OutputFolder, session: Session, fresh: bool) -> Iterator[Journal]:
    """Opens the journal of `kreduce report`, whose runs are kept only until it has ended once."""
    assert session.device
    job = keys.digest("report", session.cases[0].digest, str(session.device))
    with closing(Journal(folder.path / FILE, job, system.boot_id())) as journal:
        if fresh:
            journal.forget()
        _hand_over(journal, session, session.device, time.time())
        try:
            yield journal
        except UserError:
            journal.forget(TIMING)  # as for a reduction
            raise
        journal.forget()
        journal.remove_if_empty()


def _hand_over(journal: Journal, session: Session, device: Device, last_ending: float) -> None:
    if damaged := journal.drop_damaged({RUN: Run.from_entry, TIMING: timing_in}):
        text = f"damaged records of earlier runs: {damaged:,}; those runs are made again"
        session.progress.warn(text)
    if device.isolates_failures and not journal.went_down:
        journal.sync_lazily()  # until the executor meets a run that may take the machine down
    session.executor.resume_from(journal, device, last_ending)


def device_in_use(folder: OutputFolder, settings: Settings) -> str | None:
    """Returns the model of device that an unfinished reduction with these flags ran on."""
    if not (path := folder.path / FILE).exists():
        return None
    with closing(Journal(path)) as journal:
        return journal.noted(_choice_of(settings)) or None


def _choice_of(settings: Settings) -> str:
    return shlex.join(["device", *settings.device_flags])
