"""The output folder. Whenever the process dies, kernel.cl and kernel.toml there belong together.

The folder may hold the user's files too. kreduce removes or replaces a file only if one of its
records says that it wrote that file: .resume.json for the pair, and .attached.json for the rest.
A file that the user has changed since is moved to a `previous-N` folder instead.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from kreduce import system
from kreduce.case.case import Case
from kreduce.case.data_files import data_file_names
from kreduce.case.writer import WrittenLaunch, write_launch
from kreduce.errors import InputError, writing_to
from kreduce.storage import journal
from kreduce.storage.attachments import LIST, Attachments, data_beside, new_previous
from kreduce.storage.ownership import damaged_or_not_ours, fits_into, holds, may_hold_table, not_ours
from kreduce.storage.saved_state import RESULT as RESULT
from kreduce.storage.saved_state import STATE as STATE
from kreduce.storage.saved_state import Pair, ResumeState, holds_our_result
from kreduce.storage.saved_state import result_in as result_in
from kreduce.storage.staging import Staging
from kreduce.storage.switching import FileSwitch
from kreduce.syntax.files import encoded

KERNEL = "kernel.cl"
LAUNCH = "kernel.toml"
FOUND_LAUNCH = "found.toml"
DATA_FILE = re.compile(r"data\d*-[0-9a-f]{12}\.bin")  # a user's file may have such a name too


class OutputFolder:
    def __init__(self, path: Path, inputs: Iterable[Path], own_name: str | None) -> None:
        self.path = path
        self._inputs = list(inputs)
        # A script gets a copy of kernel.cl under the source's own name.
        self._copy = own_name if own_name and own_name not in (KERNEL, LAUNCH) else ""
        self._switched = list(filter(None, (self._copy, KERNEL, LAUNCH)))  # they change together
        self._staging = Staging(path)
        self._switch = FileSwitch(path, self._staging)
        self._attachments = Attachments(path, self._staging.write)
        self._fingerprint = ""
        self._on_set_aside: Callable[[Path], None] = lambda path: None
        self._is_this_runs = False  # until then, an earlier result stands untouched
        self.can_resume = False

    @classmethod
    @contextmanager
    def opened_as_it_is(
        cls, path: Path, on_set_aside: Callable[[Path], None]
    ) -> Iterator["OutputFolder"]:
        """For adding to a case that stays."""
        folder = cls(path, (), None)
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
        """For writing a case. `reports` are the files that the command may add beside it."""
        folder = cls(path, inputs, own_name)
        with folder._locked():
            with folder._writing():
                folder._refuse_to_overwrite_inputs()
                folder._refuse_the_users_files(reports)
                folder._give_up_shared_data()
            yield folder

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """A folder that is made here and gets no result is removed again."""
        with self._writing():
            is_new = not self.path.exists()
            self.path.mkdir(parents=True, exist_ok=True)
            lock = system.lock_folder(self.path.resolve())
        if lock is None:
            raise InputError(f"{self.path}: another kreduce is using it; wait, or use another -o")
        try:
            with self._writing():
                self._refuse_foreign_records()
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
        with self._writing():
            self._switch.settle()
            left = list(self.path.iterdir())
            if is_new and {file.name for file in left} <= {STATE, LIST}:
                for file in left:
                    file.unlink()
                self.path.rmdir()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with writing_to(self.path), system.uninterrupted():
            yield

    def _refuse_foreign_records(self) -> None:
        """One sound record shows that the folder is kreduce's, and the others merely damaged."""
        if ResumeState.load(self.path) or self._attachments.has_a_list:
            return
        for path in (self.path / STATE, self.path / LIST):
            if os.path.lexists(path):
                raise damaged_or_not_ours(path)
        if not may_hold_table(self.path / journal.FILE, "entries"):
            raise damaged_or_not_ours(self.path / journal.FILE)

    def _refuse_to_overwrite_inputs(self) -> None:
        names = {*self._switched, RESULT, FOUND_LAUNCH, *self._attachments.names}
        if len(self._inputs) > 1:  # it is given as the launch file, and so it is only read
            names.remove(FOUND_LAUNCH)
        for path in filter(Path.exists, (self.path / name for name in sorted(names))):
            if any(map(path.samefile, self._inputs)):
                raise InputError(f"{path}: the output would overwrite this input; use another -o")

    def _refuse_the_users_files(self, reports: Iterable[str]) -> None:
        """What a damaged record may have listed is not refused, but set aside when in the way."""
        state = ResumeState.load(self.path)
        has_state = (self.path / STATE).exists()
        ours = set(self._attachments.names)
        if has_state and (state is None or state.pair):
            ours |= {KERNEL, LAUNCH}
            if not state or state.copy == self._copy or self._is_the_copy_current():
                ours.add(self._copy)
        if has_state:
            ours.add(FOUND_LAUNCH)  # release 0.1.0 did not list it
        if has_state and not self._attachments.has_a_list:
            ours.update(reports)
        for name in (*self._switched, FOUND_LAUNCH, *reports):
            if name not in ours and os.path.lexists(self.path / name):
                raise not_ours(self.path / name)
        if self._has_a_foreign_result():
            raise damaged_or_not_ours(self.path / RESULT)

    def _is_the_copy_current(self) -> bool:
        if not (self._copy and self.has_case):
            return True
        return fits_into(self.path, {self._copy: (self.path / KERNEL).read_bytes()})

    def _has_a_foreign_result(self) -> bool:
        return os.path.lexists(self.path / RESULT) and not holds_our_result(self.path)

    def _give_up_shared_data(self) -> None:
        """Data is named by its content, so a launch file of the user's may name kreduce's too."""
        listed = set(filter(DATA_FILE.fullmatch, self._attachments.names))
        if not listed:
            return
        beside = (path for path in self.path.iterdir() if path.suffix.lower() == ".toml")
        launch_files = [*self._inputs[1:], *(path for path in beside if path.name != LAUNCH)]
        named = {
            os.path.realpath(file.parent / name)
            for file in launch_files
            for name in data_file_names(file)
            if "\0" not in name
        }
        self._attachments.forget(n for n in listed if os.path.realpath(self.path / n) in named)

    def begin(self, fingerprint: str, fresh: bool, on_set_aside: Callable[[Path], None]) -> None:
        """Says which job this is. An earlier result of the same job can be resumed."""
        self._fingerprint = fingerprint
        self._on_set_aside = on_set_aside
        with self._writing():
            is_untouched = bool(self._saved_pair().pair) and self._is_the_copy_current()
            self.can_resume = not fresh and not self.holds_another_job and is_untouched

    @property
    def has_case(self) -> bool:
        return (self.path / KERNEL).is_file() and (self.path / LAUNCH).is_file()

    @property
    def holds_an_earlier_result(self) -> bool:
        return self.has_case and not self._is_this_runs

    @property
    def holds_another_job(self) -> bool:
        state = ResumeState.load(self.path)
        return self.has_case and not (state and state.fingerprint == self._fingerprint)

    def _saved_pair(self) -> Pair:
        """What the state says of the pair on disk. It is blank if the user has edited that."""
        if self.has_case and (state := ResumeState.load(self.path)):
            digest = _digest({name: (self.path / name).read_bytes() for name in (KERNEL, LAUNCH)})
            for each in (state, state.before):
                if each.pair == digest:
                    return Pair(digest, each.marks)
        return Pair()

    def saved_marks(self) -> list[tuple[int, int]]:
        """The origins of the saved kernel's text, as `Source.runs` gives them."""
        return self._saved_pair().marks

    def _take_over(self) -> None:
        if not self._is_this_runs:
            if not self.can_resume:
                self.set_aside()
            self._is_this_runs = True
            self._remove_result()

    def _remove_result(self) -> None:
        if self._has_a_foreign_result():
            self.set_result_aside()
        (self.path / RESULT).unlink(missing_ok=True)

    def write_result(self, text: str) -> None:
        with self._writing():
            self._take_over()
            self.write(RESULT, text.encode())

    def write(self, name: str, data: bytes) -> None:
        """Replaces result.json at once. Other files go through `attach`."""
        assert name == RESULT
        with self._writing():
            if self._has_a_foreign_result():
                self.set_result_aside()
            self._staging.write(name, data)

    def set_result_aside(self) -> None:
        with self._writing():
            self._move_aside([RESULT])

    def set_aside(self) -> None:
        """Moves an earlier result to a folder of its own, so that nothing is lost."""
        with self._writing():
            self._switch.settle()
            if case := [name for name in self._switched if (self.path / name).is_file()]:
                self._give_up_shared_data()
                target = new_previous(self.path)
                # The case is copied before any of it is removed, so a kill never splits it.
                for name in (*data_beside(self.path / LAUNCH), *case):
                    self._staging.write(f"{target.name}/{name}", (self.path / name).read_bytes())
                for name in case:
                    (self.path / name).unlink()
                result = [RESULT] if holds_our_result(self.path) else []
                self._attachments.remove([*result, *self._reports()], to=target)
                self._on_set_aside(target)
            self._staging.write(STATE, ResumeState(fingerprint=self._fingerprint).as_bytes())

    def _reports(self) -> list[str]:
        """The listed files that belong to the result, which the launch of the input does not."""
        return [name for name in self._attachments.names if name != FOUND_LAUNCH]

    def attach(self, files: Mapping[str, bytes]) -> None:
        """Adds files beside the case. One of the user's by the same name is set aside."""
        with self._writing():
            new = {
                name: data
                for name, data in files.items()
                if not (DATA_FILE.fullmatch(name) and holds(self.path, name, data))
            }
            if new:
                self._move_aside(self._attachments.foreign(new))
                self._attachments.add(new)

    def detach(self, is_outdated: Callable[[str], bool]) -> None:
        """Removes files from beside the case, but for the data that it needs."""
        with self._writing():
            self._give_up_shared_data()
            needed = data_file_names(self.path / LAUNCH)
            names = [name for name in self._reports() if is_outdated(name) and name not in needed]
            changed = self._attachments.foreign(names)
            self._move_aside(changed)
            self._attachments.remove(name for name in names if name not in changed)

    def set_attachment_aside(self, name: str) -> None:
        with self._writing():
            self._move_aside([name] if name in self._attachments.names else [])

    def _move_aside(self, names: list[str]) -> None:
        if names:
            self._on_set_aside(self._attachments.set_aside(names))

    def _set_an_edited_case_aside(self) -> None:
        """The user may edit the case, or write one, while kreduce is at work in the folder."""
        is_there = any((self.path / name).is_file() for name in self._switched)
        if is_there and not (self._saved_pair().pair and self._is_the_copy_current()):
            self.set_aside()

    def withdraw(self) -> None:
        """Removes a case that turned out not to fail; an earlier run's is set aside."""
        with self._writing():
            self.can_resume = False
            self._take_over()
            self._set_an_edited_case_aside()
            self._switch.settle()
            for name in self._switched:
                (self.path / name).unlink(missing_ok=True)
            self._remove_result()
            self._remove_unused_data()
            self._staging.write(STATE, ResumeState(fingerprint=self._fingerprint).as_bytes())

    def _remove_unused_data(self, used: Iterable[str] = ()) -> None:
        unused = set(filter(DATA_FILE.fullmatch, self._attachments.names)).difference(used)
        if unused:
            self._give_up_shared_data()
            self._attachments.remove(self._attachments.unchanged(unused))

    def save(self, case: Case, failure: Mapping[str, str | float], label: str = "") -> None:
        """`label` heads both files as a comment."""
        with self._writing():
            self._take_over()
            self._set_an_edited_case_aside()
            launch = self._launch_that_fits(case, failure, "data")
            heads = (f"// {label}\n", f"# {label}\n") if label else ("", "")
            files = dict.fromkeys(self._switched, encoded(heads[0] + case.source.text))
            files[LAUNCH] = (heads[1] + launch.text).encode()
            self.attach(launch.data_files)
            before = self._saved_pair()
            state = ResumeState(
                _digest(files), case.source.runs, self._fingerprint, before, self._copy
            )
            self._staging.write(STATE, state.as_bytes())
            self._switch.to(files, data_beside(self.path / LAUNCH).union(launch.data_files))
            self._remove_unused_data(launch.data_files)

    def _launch_that_fits(
        self, case: Case, failure: Mapping[str, str | float], prefix: str
    ) -> WrittenLaunch:
        """Its data takes other names if a file with other contents has one of them."""
        prefixes = (f"{prefix}{number}" if number > 1 else prefix for number in count(1))
        launches = (write_launch(case, failure, each) for each in prefixes)
        return next(each for each in launches if fits_into(self.path, each.data_files))

    def save_found_launch(self, case: Case) -> Path:
        """The launch of the user's own source that a search has found. Its data files stay."""
        with self._writing():
            self._take_over()
            launch = self._launch_that_fits(case, {}, "found")
            for name, data in launch.data_files.items():
                if not (self.path / name).exists():
                    self._staging.write(name, data)
            if not holds(self.path, FOUND_LAUNCH, launch.text.encode()):
                self.attach({FOUND_LAUNCH: launch.text.encode()})
        return self.path / FOUND_LAUNCH


def case_files(case: Case, failure: Mapping[str, str | float]) -> dict[str, bytes]:
    launch = write_launch(case, failure)
    return {KERNEL: encoded(case.source.text), LAUNCH: launch.text.encode(), **launch.data_files}


def _digest(pair: Mapping[str, bytes]) -> str:
    return hashlib.sha256(pair[KERNEL] + b"\0" + pair[LAUNCH]).hexdigest()
