"""Writes a case, its result and its reports to the output folder.

Whenever the process dies, kernel.cl and kernel.toml there belong together. The folder may hold the
user's files too, and ownership.py tells them from kreduce's. A file that the user has changed is
never replaced, but moved to a `previous-N` folder.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kreduce import system
from kreduce.case.case import Case
from kreduce.case.data_files import data_file_names
from kreduce.case.writer import WrittenLaunch, write_launch
from kreduce.errors import InputError, writing_to
from kreduce.storage.attachments import LIST, Attachments, data_beside, new_previous
from kreduce.storage.documents import serialized
from kreduce.storage.file_names import (
    ANONYMIZED,
    ANONYMIZED_ARCHIVE,
    ARCHIVE,
    DATA_FILE,
    FOUND_LAUNCH,
    KERNEL,
    LAUNCH,
    RESULT,
    STATE,
)
from kreduce.storage.ownership import Ownership, fits_into, holds
from kreduce.storage.saved_state import (
    ResumeState,
    holds_case,
    holds_foreign_result,
    holds_our_result,
    pair_digest,
    pair_in,
    state_in,
)
from kreduce.storage.staging import Staging
from kreduce.storage.switching import FileSwitch
from kreduce.syntax.files import encoded
from kreduce.syntax.naming import numbered


class OutputFolder:
    """One command's output folder, which `opened` or `opened_as_it_is` locks for it."""

    def __init__(self, path: Path, inputs: list[Path], own_name: str | None) -> None:
        self.path = path
        # A script gets a copy of kernel.cl under the source's own name.
        self._copy = own_name if own_name and own_name not in (KERNEL, LAUNCH) else ""
        self._case_names = list(filter(None, (self._copy, KERNEL, LAUNCH)))  # They change together.
        self._staging = Staging(path)
        self._switch = FileSwitch(path, self._staging)
        self._attachments = Attachments(path, self._staging.write)
        self._ownership = Ownership(path, self._attachments, inputs, self._copy)
        self._fingerprint = ""
        self._on_set_aside: Callable[[Path], None] = lambda path: None
        self._is_taken_over = False  # Until it is, an earlier result stays untouched.
        self.can_resume = False

    @classmethod
    @contextmanager
    def opened_as_it_is(
        cls, path: Path, on_set_aside: Callable[[Path], None]
    ) -> Iterator["OutputFolder"]:
        """Opens the folder in order to add files beside a case that stays as it is."""
        folder = cls(path, [], None)
        with folder._locked():
            folder.begin("", True, on_set_aside)
            yield folder

    @classmethod
    @contextmanager
    def opened(
        cls,
        path: Path,
        inputs: list[Path],
        own_name: str | None = None,
        reports: Iterable[str] = (),
    ) -> Iterator["OutputFolder"]:
        """Opens the folder in order to write a case. `reports` may be added beside the case."""
        folder = cls(path, inputs, own_name)
        with folder._locked():
            with folder._writing():
                folder._ownership.claim(folder._case_names, reports)
            yield folder

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Makes and locks the folder, and finishes any write that a kill cut short."""
        with self._writing():
            is_new = not self.path.exists()
            self.path.mkdir(parents=True, exist_ok=True)
            lock = system.lock_folder(self.path.resolve())
        if lock is None:
            raise InputError(f"{self.path}: another kreduce is using it; wait, or use another -o")
        try:
            with self._writing():
                self._ownership.refuse_foreign_records()
                self._switch.settle()
                if (self.path / STATE).exists():
                    self._switch.settle_old_layout((KERNEL, LAUNCH))
            try:
                yield
            finally:
                self._leave(is_new)
        finally:
            os.close(lock)

    def _leave(self, is_new: bool) -> None:
        """Removes the temporary files, and also a new folder that has got no result."""
        with self._writing():
            self._switch.settle()
            left = list(self.path.iterdir())
            if is_new and {file.name for file in left} <= {STATE, LIST}:
                for file in left:
                    file.unlink()
                self.path.rmdir()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Holds back interrupts, and turns an OSError into a StorageError."""
        with writing_to(self.path), system.uninterrupted():
            yield

    def begin(self, fingerprint: str, fresh: bool, on_set_aside: Callable[[Path], None]) -> None:
        """Tells the folder which job this is. An earlier result of the same job can be resumed."""
        self._fingerprint = fingerprint
        self._on_set_aside = on_set_aside
        with self._writing():
            is_unedited = self._ownership.is_case_unedited()
            self.can_resume = is_unedited and not fresh and not self.holds_another_job

    @property
    def has_case(self) -> bool:
        return holds_case(self.path)

    @property
    def holds_an_earlier_result(self) -> bool:
        return self.has_case and not self._is_taken_over

    @property
    def holds_another_job(self) -> bool:
        state = state_in(self.path)
        return self.has_case and not (state and state.fingerprint == self._fingerprint)

    def saved_marks(self) -> list[tuple[int, int]]:
        """Returns the origins of the saved kernel's text, as `Source.runs` gives them."""
        return pair_in(self.path).marks

    def _take_over(self) -> None:
        """Prepares for this command's first write. A case that is not resumed is set aside."""
        if not self._is_taken_over:
            if not self.can_resume:
                self.set_aside()
            self._is_taken_over = True
            self._remove_result()

    def _remove_result(self) -> None:
        if holds_foreign_result(self.path):
            self.set_result_aside()
        (self.path / RESULT).unlink(missing_ok=True)

    def write_result(self, text: str) -> None:
        """Writes result.json as the result of this command's own case."""
        with self._writing():
            self._take_over()
            self.write(RESULT, text.encode())

    def write(self, name: str, data: bytes) -> None:
        """Replaces result.json atomically. Other files go through `attach`."""
        assert name == RESULT
        with self._writing():
            if holds_foreign_result(self.path):
                self.set_result_aside()
            self._staging.write(name, data)

    def set_result_aside(self) -> None:
        with self._writing():
            self._move_aside([RESULT])

    def set_aside(self) -> None:
        """Moves an earlier result to a folder of its own, so that nothing is lost."""
        with self._writing():
            self._switch.settle()
            if case := self._present_case_names():
                self._ownership.give_up_shared_data()
                target = new_previous(self.path)
                # The case is copied before any of it is removed, so a kill never splits it.
                for name in (*data_beside(self.path / LAUNCH), *case):
                    self._staging.write(f"{target.name}/{name}", (self.path / name).read_bytes())
                for name in case:
                    (self.path / name).unlink()
                result = [RESULT] if holds_our_result(self.path) else []
                self._attachments.remove([*result, *self._reports()], to=target)
                self._on_set_aside(target)
            self._write_blank_state()

    def _present_case_names(self) -> list[str]:
        return [name for name in self._case_names if (self.path / name).is_file()]

    def _write_blank_state(self) -> None:
        self._staging.write(STATE, serialized(ResumeState(fingerprint=self._fingerprint)))

    def _reports(self) -> list[str]:
        """Returns the attached files that belong to the result. The found launch does not."""
        return [name for name in self._attachments.names if name != FOUND_LAUNCH]

    def attach(self, files: Mapping[str, bytes]) -> None:
        """Adds files beside the case. A user's file of the same name is set aside."""
        with self._writing():
            new = {
                name: data
                for name, data in files.items()
                if not (DATA_FILE.fullmatch(name) and holds(self.path, name, data))
            }
            if new:
                folders = {name.partition("/")[0] for name in new if "/" in name}
                in_the_way = [each for each in folders if (self.path / each).is_file()]
                self._move_aside([*in_the_way, *self._attachments.foreign(new)])
                self._attachments.add(new)

    def detach(self, is_outdated: Callable[[str], bool]) -> None:
        """Removes outdated files from beside the case, except for the data that it needs."""
        with self._writing():
            self._ownership.give_up_shared_data()
            needed = data_file_names(self.path / LAUNCH)
            names = [name for name in self._reports() if is_outdated(name) and name not in needed]
            self._move_aside(self._attachments.foreign(names))
            self._attachments.remove(self._attachments.unchanged(names))

    def withdraw_vendors_files(self) -> None:
        """Removes what was written for a vendor earlier, so that it is not sent by mistake."""
        names = ANONYMIZED, ARCHIVE, ANONYMIZED_ARCHIVE
        self.detach(lambda name: name.partition("/")[0] in names)

    def set_attachment_aside(self, name: str) -> None:
        with self._writing():
            if name in self._attachments.names:
                self._move_aside([name])

    def _move_aside(self, names: list[str]) -> None:
        if names:
            self._on_set_aside(self._attachments.set_aside(names))

    def _set_an_edited_case_aside(self) -> None:
        """Sets aside a case that the user has edited or written while kreduce was running."""
        if self._present_case_names() and not self._ownership.is_case_unedited():
            self.set_aside()

    def withdraw(self) -> None:
        """Removes a case that turned out not to fail. An earlier command's case is set aside."""
        with self._writing():
            self.can_resume = False
            self._take_over()
            self._set_an_edited_case_aside()
            self._switch.settle()
            for name in self._case_names:
                (self.path / name).unlink(missing_ok=True)
            self._remove_result()
            self._remove_unused_data()
            self._write_blank_state()

    def _remove_unused_data(self, used: Iterable[str] = ()) -> None:
        if unused := self._ownership.data_files().difference(used):
            self._ownership.give_up_shared_data()
            self._attachments.remove(self._attachments.unchanged(unused))

    def save(self, case: Case, failure: Mapping[str, str | float], label: str = "") -> None:
        """Replaces the saved case atomically. `label` heads both of its files as a comment."""
        with self._writing():
            self._take_over()
            self._set_an_edited_case_aside()
            launch = self._launch_that_fits(case, failure, "data")
            kernel = encoded((label and f"// {label}\n") + case.source.text)
            files = dict.fromkeys(self._case_names, kernel)
            files[LAUNCH] = ((label and f"# {label}\n") + launch.text).encode()
            self.attach(launch.data_files)
            digest = pair_digest(kernel, files[LAUNCH])
            before = pair_in(self.path)
            state = ResumeState(digest, case.source.runs, self._fingerprint, before, self._copy)
            self._staging.write(STATE, serialized(state))
            self._switch.to(files, data_beside(self.path / LAUNCH).union(launch.data_files))
            self._remove_unused_data(launch.data_files)

    def _launch_that_fits(
        self, case: Case, failure: Mapping[str, str | float], prefix: str
    ) -> WrittenLaunch:
        """Renders the launch, with names for its data files that no different file has taken."""
        launches = (write_launch(case, failure, each) for each in numbered(prefix, ""))
        return next(each for each in launches if fits_into(self.path, each.data_files))

    def save_found_launch(self, case: Case) -> Path:
        """Saves the launch that a search found for the user's source, and returns its path.

        Its data files are not listed as attachments, so they are never removed.
        """
        with self._writing():
            self._take_over()
            launch = self._launch_that_fits(case, {}, "found")
            for name, data in launch.data_files.items():
                if not (self.path / name).exists():
                    self._staging.write(name, data)
            text = launch.text.encode()
            if not holds(self.path, FOUND_LAUNCH, text):
                self.attach({FOUND_LAUNCH: text})
        return self.path / FOUND_LAUNCH


def case_files(case: Case, failure: Mapping[str, str | float]) -> dict[str, bytes]:
    """Returns the contents of the case's kernel, launch and data files, by their names."""
    launch = write_launch(case, failure)
    return {KERNEL: encoded(case.source.text), LAUNCH: launch.text.encode(), **launch.data_files}
