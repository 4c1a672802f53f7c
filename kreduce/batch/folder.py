"""Locks a batch's output folder, and writes its reports and each bug's smallest case."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from kreduce import system
from kreduce.batch.junit import junit
from kreduce.batch.records import CASES, LEDGER
from kreduce.batch.summary import BUGS, Summary
from kreduce.case.data_files import data_file_names
from kreduce.errors import InputError, writing_to
from kreduce.report.rendering import printable, render
from kreduce.storage.attachments import LIST, Attachments
from kreduce.storage.documents import document_in
from kreduce.storage.file_names import COMPILED, KERNEL, LAUNCH
from kreduce.storage.ownership import damaged_or_not_ours, holds, may_hold_table
from kreduce.storage.staging import Staging
from kreduce.storage.switching import FileSwitch

JUNIT = "junit.xml"
JSON = "summary.json"
MARKDOWN = "summary.md"
HTML = "index.html"
_REPORTS = JUNIT, JSON, MARKDOWN, HTML
_REPORT_LIST = ".summaries.json"


class BatchFolder:
    """A batch's output folder, in which no file of the user's is ever overwritten."""

    def __init__(self, path: Path, warn: Callable[[str], None] = lambda text: None) -> None:
        self._path = path
        self._warn = warn
        self._staging = Staging(path)
        self._reports = Attachments(path, self._staging.write, _REPORT_LIST)

    @classmethod
    @contextmanager
    def opened(
        cls, path: Path, inputs: Path, fresh: bool, warn: Callable[[str], None]
    ) -> Iterator["BatchFolder"]:
        """Makes and locks the folder. With `fresh`, it empties the ledger."""
        with writing_to(path):
            if inputs.resolve().is_relative_to(path.resolve()):
                raise InputError(f"{path}: the inputs lie in this folder; use another -o")
            path.mkdir(parents=True, exist_ok=True)
            lock = system.lock_folder(path.resolve())
        if lock is None:
            raise InputError(f"{path}: another kreduce is using it; wait, or use another -o")
        try:
            folder = cls(path, warn)
            with writing_to(path):
                folder._claim(fresh)
            yield folder
        finally:
            os.close(lock)

    def _claim(self, fresh: bool) -> None:
        """Refuses a folder in which a file of the user's has one of a batch's names."""
        ledger = self._path / LEDGER
        has_a_summary = document_in(self._path / JSON).keys() >= {"format", "groups", "inputs"}
        is_listed = self._reports.has_a_list
        if not (is_listed or has_a_summary or may_hold_table(ledger, "records")):
            raise damaged_or_not_ours(ledger)
        if not (is_listed or ledger.exists()):
            for name in (*_REPORTS, BUGS, CASES, _REPORT_LIST):
                if os.path.lexists(file := self._path / name):
                    raise InputError(f"{file}: no batch wrote it; move it, or use another -o")
        FileSwitch(self._path, self._staging).settle()
        if has_a_summary and not is_listed:  # release 0.1.0 kept no list of its reports
            files = filter(Path.is_file, (self._path / name for name in _REPORTS))
            self._reports.add({file.name: file.read_bytes() for file in files})
            self._staging.clear()
        if fresh:
            ledger.write_bytes(b"")

    def write_reports(self, summary: Summary) -> None:
        pages = {MARKDOWN: "batch.md", HTML: "batch.html"}
        values = {
            "s": summary,
            "groups": summary.groups,
            "fixed": summary.fixed,
            "unseen": summary.unseen,
        }
        files = {name: printable(render(page, **values)).encode() for name, page in pages.items()}
        files |= {JUNIT: junit(summary), JSON: summary.as_json().encode()}
        with writing_to(self._path), system.uninterrupted():
            if changed := self._reports.foreign(files):
                target = self._reports.set_aside(changed)
                self._warn(f"what you have changed is now in {target}: {', '.join(changed)}")
            self._reports.add(files)
            if summary.is_taken_in:
                self._copy_bugs(summary)
            self._staging.clear()

    def _copy_bugs(self, summary: Summary) -> None:
        """Copies each bug's smallest case to bugs/, and removes the copies of former bugs."""
        present = {
            group.id: self._path / group.smallest.folder
            for group in summary.groups
            if summary.file_of(group.smallest, KERNEL)
        }
        for folder in list(self._path.glob(f"{BUGS}/*")):
            if folder.name not in present and not folder.is_symlink():
                self._update_copy(folder, {})
        for name, case in present.items():
            files = {
                file.relative_to(case).as_posix(): file.read_bytes()
                for file in filter(Path.is_file, [*case.iterdir(), *case.glob(f"{COMPILED}/*")])
                if not file.name.startswith((".", "found"))
            }
            self._update_copy(self._path / BUGS / name, files)

    def _update_copy(self, folder: Path, files: Mapping[str, bytes]) -> None:
        """Makes a bug's folder hold `files`, but leaves every file that the user has changed."""

        def write(name: str, data: bytes) -> None:
            self._staging.write(f"{BUGS}/{folder.name}/{name}", data)

        copies = Attachments(folder, write, owner=folder.name)
        needed = data_file_names(folder / LAUNCH) if copies.foreign([LAUNCH]) else set()
        copies.remove(copies.unchanged(set(copies.names) - files.keys() - needed))
        the_users = copies.foreign(files)
        new = {
            name: data
            for name, data in files.items()
            if name not in the_users and not holds(folder, name, data)
        }
        if new:
            copies.add(new)
        elif copies.has_a_list and not copies.names:
            (folder / LIST).unlink()
            with suppress(OSError):  # it holds a file of the user's
                folder.rmdir()
