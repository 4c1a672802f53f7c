"""A batch's output folder: its lock, its reports, and a copy of each bug's smallest case."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kreduce.batch.junit import junit
from kreduce.batch.records import CASES, LEDGER
from kreduce.batch.summary import BUGS, Summary
from kreduce.device import system
from kreduce.errors import InputError, writing_to
from kreduce.report.rendering import printable, render
from kreduce.trials.attachments import LIST, Attachments
from kreduce.trials.folder import KERNEL
from kreduce.trials.switching import replace_file

JUNIT, JSON, MARKDOWN, HTML = "junit.xml", "summary.json", "summary.md", "index.html"


class BatchFolder:
    def __init__(self, path: Path) -> None:
        self._path = path

    @classmethod
    @contextmanager
    def opened(cls, path: Path, inputs: Path, fresh: bool) -> Iterator["BatchFolder"]:
        with writing_to(path):
            if inputs.resolve().is_relative_to(path.resolve()):
                raise InputError(f"{path}: the inputs lie in this folder; use another -o")
            for file in (path / name for name in (JUNIT, JSON, MARKDOWN, HTML, BUGS, CASES)):
                if file.exists() and not (path / LEDGER).exists():
                    raise InputError(f"{file}: no batch wrote it; move it, or use another -o")
            path.mkdir(parents=True, exist_ok=True)
            lock = system.lock_folder(path.resolve())
        if lock is None:
            raise InputError(f"{path}: another kreduce is using it; wait, or use another -o")
        try:
            if fresh:
                with writing_to(path):
                    (path / LEDGER).write_bytes(b"")
            yield cls(path)
        finally:
            os.close(lock)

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
        with writing_to(self._path):
            for name, data in files.items():
                replace_file(self._path / name, data)
            if summary.is_taken_in:
                self._copy_bugs(summary)

    def _copy_bugs(self, summary: Summary) -> None:
        """Only a copy that nobody has changed is removed or replaced."""
        for folder in filter(Path.is_dir, self._path.glob(f"{BUGS}/*")):
            copies = _copies_in(folder)
            copies.remove(set(copies.names) - set(copies.foreign(copies.names)))
            if [each.name for each in folder.iterdir()] == [LIST]:
                shutil.rmtree(folder)
        for group in summary.groups:
            if summary.file_of(group.smallest, KERNEL):
                (target := self._path / BUGS / group.id).mkdir(parents=True, exist_ok=True)
                files = filter(Path.is_file, (self._path / group.smallest.folder).iterdir())
                _copies_in(target).add(
                    {
                        file.name: file.read_bytes()
                        for file in files
                        if not (
                            file.name.startswith((".", "found")) or (target / file.name).exists()
                        )
                    }
                )


def _copies_in(folder: Path) -> Attachments:
    def write(name: str, data: bytes) -> None:
        (folder / name).write_bytes(data)

    return Attachments(folder, write)
