"""What an earlier command left in the output folder, and whether this one can go on from it."""

import hashlib
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from kreduce import system
from kreduce.api.session import Rig
from kreduce.case.case import Case, Form
from kreduce.case.reader import LaunchFile
from kreduce.errors import InputError, StorageError, UserError
from kreduce.execution import icd
from kreduce.execution.runs import RUN
from kreduce.inputs.protection import protected
from kreduce.inputs.settings import Settings
from kreduce.oracle.device_tester import DeviceBench
from kreduce.storage import journal
from kreduce.storage.file_names import KERNEL, LAUNCH
from kreduce.storage.folder import OutputFolder
from kreduce.storage.journal import Journal
from kreduce.syntax.files import read_verbatim
from kreduce.syntax.source import Source

_LAST_ENDING = "last ending"  # when a command last ended by itself


@contextmanager
def begun(
    folder: OutputFolder, rig: Rig, fresh: bool, is_settled: Callable[[], bool]
) -> Iterator[None]:
    """Tells the folder which job this is, and gives the bench its journal."""
    settings = rig.inputs.settings
    bench = rig.bench
    case = rig.cases[0]
    device = bench.runner.device if isinstance(bench, DeviceBench) else None
    # Stored folders hold this digest, so a part may be added only where it is in use.
    extras = sorted(protected(case, settings).kept), case.environment, settings.disassemble
    fingerprint = _digest(case.digest, settings.judgement, str(device), *filter(None, extras))
    warn = bench.progress.listener.warn
    folder.begin(fingerprint, fresh, lambda to: warn(f"the earlier result is now in {to}"))
    if folder.holds_another_job and not fresh:
        warn("the input, an option or the driver has changed, so this starts anew")
    if settings.predicate or not isinstance(bench, DeviceBench):  # it may have been changed, unseen
        yield
        return
    path = folder.path / journal.FILE
    if fresh:
        path.unlink(missing_ok=True)
    job = _digest(fingerprint, settings.timeout, settings.reference, icd.changed_at(settings.icd))
    with closing(Journal(path, job, system.boot_id())) as record:
        if record.went_down:
            warn("the machine went down during a run, so that case is the suspect")
        bench.resume_from(record, record.noted_time(_LAST_ENDING))
        record.note(_choice_of(settings), bench.runner.device.model)
        try:
            yield
        except UserError:
            if not folder.has_case:  # the input was refused, so nothing is left behind
                record.forget()
            raise
        finally:
            with suppress(StorageError):  # a full disk has been reported already
                record.note(_LAST_ENDING, str(time.time()))
                if is_settled():  # the same command then sees whether it still fails
                    record.forget(RUN)
                    record.note(_choice_of(settings), "")
                record.remove_if_empty()


@contextmanager
def journalled(folder: OutputFolder, bench: DeviceBench, case: Case, fresh: bool) -> Iterator[None]:
    """For `kreduce report`: its runs are kept only until it has come to its end once."""
    path = folder.path / journal.FILE
    job = _digest("report", case.digest, str(bench.runner.device))
    with closing(Journal(path, job, system.boot_id())) as record:
        if fresh:
            record.forget()
        bench.resume_from(record, time.time())
        yield
        record.forget()
        record.remove_if_empty()


def device_in_use(folder: OutputFolder, settings: Settings) -> str | None:
    """The one that an unfinished reduction with these flags ran on."""
    if not (path := folder.path / journal.FILE).exists():
        return None
    with closing(Journal(path)) as record:
        return record.noted(_choice_of(settings)) or None


def _choice_of(settings: Settings) -> str:
    return shlex.join(["device", *settings.device_flags])


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def saved_case(folder: OutputFolder, original: Case) -> Case | None:
    if not folder.has_case:
        return None
    try:
        text = read_verbatim(folder.path / KERNEL)
        runs = folder.saved_marks()
        if text and not runs:  # the user has edited it
            return None
        source = Source.from_runs(
            text[len(text) - sum(n for _, n in runs) :], runs, original.source.places
        )
        file = LaunchFile.load(folder.path / LAUNCH)
        name = file.last_launch.text("kernel") or original.kernel
        case = replace(original, source=source, kernel=name)
        if (kernel := case.expanded.function) and case.form != Form.TEXT:
            options = tuple(option for option in original.options if option in file.options)
            case = replace(case, launch=file.launch(case.expanded.program, kernel), options=options)
    except (InputError, OSError, ValueError):  # its data files, say, were removed
        return None
    return case
