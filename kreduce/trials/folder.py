"""The output folder. Whenever the process dies, kernel.cl and kernel.toml there belong together."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from kreduce.case.case import Case
from kreduce.case.writer import write_launch
from kreduce.device import system
from kreduce.errors import InputError, writing_to
from kreduce.syntax.files import encoded
from kreduce.trials.attachments import Attachments
from kreduce.trials.switching import DATA_FILES, Switch

KERNEL, LAUNCH, RESULT = "kernel.cl", "kernel.toml", "result.json"
FOUND_LAUNCH = "found.toml"
STATE, _STATE_FORMAT = ".resume.json", 1


class OutputFolder:
    def __init__(self, path: Path, own_name: str | None) -> None:
        self.path = path
        # The files that change together: the pair, and a copy of the source under `own_name`.
        self._switched = list(dict.fromkeys(filter(None, (KERNEL, LAUNCH, own_name))))
        self._switch = Switch(path, self._switched, system.HAS_SYMLINKS)
        self._fingerprint = ""
        self._on_set_aside: Callable[[Path], None] = lambda path: None
        self._is_this_runs = False  # until then, an earlier result stands untouched
        self.can_resume = False
        self._attachments = Attachments(path, self.write)

    @classmethod
    @contextmanager
    def opened_as_it_is(
        cls, path: Path, on_set_aside: Callable[[Path], None]
    ) -> Iterator["OutputFolder"]:
        """For adding to a case that stays."""
        with cls.opened(path, None) as folder:
            folder.begin("", True, on_set_aside)
            yield folder

    @classmethod
    @contextmanager
    def opened(
        cls, path: Path, inputs: list[Path] | None, own_name: str | None = None
    ) -> Iterator["OutputFolder"]:
        """Locks the folder. One that is made here and gets no result is removed again."""
        folder, is_new = cls(path, own_name), not path.exists()
        with folder._writing():
            if inputs is not None:
                folder._refuse_to_overwrite(inputs)
            path.mkdir(parents=True, exist_ok=True)
            if (lock := system.lock_folder(path.resolve())) is None:
                raise InputError(f"{path}: another kreduce is using it; wait, or use another -o")
        try:
            yield folder
        finally:
            try:
                folder._leave(is_new)
            finally:
                os.close(lock)

    def _leave(self, is_new: bool) -> None:
        with self._writing():
            self._switch.settle()
            if is_new and {file.name for file in self.path.iterdir()} <= {STATE}:
                (self.path / STATE).unlink(missing_ok=True)
                self.path.rmdir()

    def begin(self, fingerprint: str, fresh: bool, on_set_aside: Callable[[Path], None]) -> None:
        """Says which job this is. An earlier result of the same job can be resumed."""
        self._fingerprint, self._on_set_aside = fingerprint, on_set_aside
        with self._writing():
            self._switch.settle()
            self.can_resume = not fresh and self._is_resumable()

    def _take_over(self) -> None:
        if not self._is_this_runs:
            if not self.can_resume:
                self.set_aside()
            self._is_this_runs = True
            (self.path / RESULT).unlink(missing_ok=True)

    @property
    def holds_an_earlier_result(self) -> bool:
        return self.has_case and not self._is_this_runs

    def write_result(self, text: str) -> None:
        with self._writing():
            self._take_over()
            self.write(RESULT, text.encode())

    def set_result_aside(self) -> None:
        with self._writing():
            (self.path / RESULT).rename((target := self._new_previous()) / RESULT)
            self._on_set_aside(target)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with writing_to(self.path), system.uninterrupted():
            yield

    def _refuse_to_overwrite(self, inputs: list[Path]) -> None:
        ours = [self.path / name for name in (*self._switched, RESULT, FOUND_LAUNCH)]
        for path in (path for path in ours if path.exists()):
            is_only_read = path.name == FOUND_LAUNCH and len(inputs) > 1  # given as --launch
            if not is_only_read and any(path.samefile(given) for given in inputs):
                raise InputError(f"{path}: the output would overwrite this input; use another -o")
            if not (self.path / STATE).exists():
                raise InputError(f"{path}: kreduce did not write it; move it, or use another -o")

    @property
    def has_case(self) -> bool:
        return (self.path / KERNEL).exists() and (self.path / LAUNCH).exists()

    def _state(self) -> dict[str, object]:
        try:
            state = json.loads((self.path / STATE).read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError):
            return {}
        return state if isinstance(state, dict) and state.get("format") == _STATE_FORMAT else {}

    def _is_resumable(self) -> bool:
        return self._state().get("fingerprint") == self._fingerprint and bool(self._pair_entry())

    @property
    def holds_another_job(self) -> bool:
        return self.has_case and self._state().get("fingerprint") != self._fingerprint

    def _pair_entry(self) -> dict[str, object]:
        """What the state says of the pair on disk, which a kill may have left one step behind."""
        if not self.has_case:
            return {}
        state = self._state()
        digest = _digest({name: (self.path / name).read_bytes() for name in (KERNEL, LAUNCH)})
        entries = (each for each in (state, state.get("before")) if isinstance(each, dict))
        return next(
            ({"pair": digest, "marks": e.get("marks")} for e in entries if e.get("pair") == digest),
            {},
        )

    def saved_marks(self) -> list[tuple[int, int]]:
        """The origins of the saved kernel's text, as `Source.runs` gives them."""
        marks = self._pair_entry().get("marks")
        return marks if isinstance(marks, list) else []

    def set_aside(self) -> None:
        """Moves an earlier result to a folder of its own, so that nothing is lost."""
        with self._writing():
            self._switch.settle()
            if (self.path / KERNEL).exists() or (self.path / LAUNCH).exists():
                target = self._new_previous()
                for file in self._files():
                    file.rename(target / file.name)
                self._attachments.remove(self._attachments.names, to=target)
                self._on_set_aside(target)
            self._write_state({})

    def _new_previous(self) -> Path:
        names = (self.path / f"previous-{number}" for number in count(1))
        (target := next(path for path in names if not path.exists())).mkdir()
        return target

    def attach(self, files: Mapping[str, bytes]) -> None:
        """Adds files beside the case. One of the user's by the same name is set aside."""
        with self._writing():
            own = {path.name for path in self._files()}  # named by their content
            new = {name: data for name, data in files.items() if name not in own}
            self._spare_the_users(new)
            self._attachments.add(new)

    def detach(self, is_outdated: Callable[[str], bool]) -> None:
        with self._writing():
            self._spare_the_users(filter(is_outdated, self._attachments.names))
            self._attachments.remove(filter(is_outdated, self._attachments.names))

    def set_attachment_aside(self, name: str) -> None:
        with self._writing():
            self._move_aside([name] * (name in self._attachments.names))

    def _spare_the_users(self, names: Iterable[str]) -> None:
        self._move_aside(self._attachments.foreign(names))

    def _move_aside(self, names: list[str]) -> None:
        if names:
            self._attachments.remove(names, to=(target := self._new_previous()))
            self._on_set_aside(target)

    def withdraw(self) -> None:
        """Removes a case that turned out not to fail; an earlier run's is set aside."""
        with self._writing():
            self.can_resume = False
            self._take_over()
            self._switch.settle()
            for file in self._files():
                file.unlink()

    def _files(self) -> list[Path]:
        named = (self.path / name for name in (*self._switched, RESULT))
        return [*(path for path in named if path.exists()), *self.path.glob(DATA_FILES)]

    def save(self, case: Case, failure: Mapping[str, str | float], label: str = "") -> None:
        """`label` heads both files as a comment."""
        launch = write_launch(case, failure)
        heads = (f"// {label}\n", f"# {label}\n") if label else ("", "")
        files = dict.fromkeys(self._switched, encoded(heads[0] + case.source.text))
        files[LAUNCH] = (heads[1] + launch.text).encode()
        with self._writing():
            self._take_over()
            for name, data in launch.data_files.items():
                if not (self.path / name).exists():
                    self.write(name, data)
            entry = {"pair": _digest(files), "marks": case.source.runs}
            self._write_state(entry | {"before": self._pair_entry()})
            self._switch.to(files)
            for stale in self.path.glob(DATA_FILES):
                if stale.name not in launch.data_files:
                    stale.unlink()

    def save_found_launch(self, case: Case) -> Path:
        """The launch of the user's own source that a search has found."""
        launch = write_launch(case, {}, file_prefix="found")
        with self._writing():
            self._take_over()
        for name, data in (*launch.data_files.items(), (FOUND_LAUNCH, launch.text.encode())):
            self.write(name, data)
        return self.path / FOUND_LAUNCH

    def _write_state(self, entries: Mapping[str, object]) -> None:
        state = {"format": _STATE_FORMAT, "fingerprint": self._fingerprint, **entries}
        self.write(STATE, json.dumps(state).encode())

    def write(self, name: str, data: bytes) -> None:
        """Replaces a file at once."""
        with self._writing():
            self._switch.write(name, data)


def result_in(path: Path) -> dict[str, Any]:
    """Nothing if the reduction was killed."""
    with suppress(OSError, ValueError):
        document = json.loads((path / RESULT).read_text(encoding="utf-8"))
        return document if isinstance(document, dict) else {}
    return {}


def case_files(case: Case, failure: Mapping[str, str | float]) -> dict[str, bytes]:
    launch = write_launch(case, failure)
    return {KERNEL: encoded(case.source.text), LAUNCH: launch.text.encode(), **launch.data_files}


def _digest(pair: Mapping[str, bytes]) -> str:
    return hashlib.sha256(pair[KERNEL] + b"\0" + pair[LAUNCH]).hexdigest()
