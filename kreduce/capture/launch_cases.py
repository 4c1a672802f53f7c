"""Makes a case of each recorded launch, and reads each program's source only once."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from pathlib import Path

from kreduce.api.session import Session
from kreduce.capture import importing
from kreduce.capture.case_folder import CaseFolder
from kreduce.capture.case_writer import launch_alone
from kreduce.capture.draft import Draft, DraftLaunch, DraftUnit
from kreduce.case.case import Case
from kreduce.errors import InputError
from kreduce.execution.budget import Budget
from kreduce.execution.executor import Executor
from kreduce.inputs.files import Inputs, choose_kernels
from kreduce.inputs.probes import Prober
from kreduce.inputs.settings import Settings
from kreduce.progress import ProgressTracker
from kreduce.reducer.candidate import tidied
from kreduce.reducer.pass_list import CLEAN_UP
from kreduce.syntax import nodes as n
from kreduce.syntax.source import Source
from kreduce.validity.memory.stored_types import with_stored_types

_KEPT_PROGRAMS = 64


@dataclass(frozen=True)
class LaunchCase:
    """A recorded launch as a case, with all that it takes to test it."""

    session: Session
    case: Case
    lean: Case  # without the code that its kernel does not use, which every build would pay for
    output: dict[str, bytes] | None  # the program's own, if the layer could read it


@dataclass
class _Program:
    session: Session
    kernels: dict[str, tuple[n.Function, Source]]  # each with its lean source


class LaunchCases:
    """All its cases share one executor, whose workers stay warm."""

    def __init__(
        self,
        settings: Settings,
        scratch: Path,
        executor: Executor,
        progress: ProgressTracker,
        budget: Budget,
    ) -> None:
        self._settings = settings
        self._folders = (CaseFolder(scratch / f"case-{number}") for number in count())
        self._parts = executor, progress, budget
        self._new_prober = lru_cache(_KEPT_PROGRAMS)(Prober)
        self._programs: dict[tuple[tuple[DraftUnit, ...], object], _Program | InputError] = {}

    def of(self, draft: Draft) -> LaunchCase:
        """Takes the draft's last launch. Raises InputError if that cannot be a case."""
        last = draft.launches[-1]
        program = self._program(draft)
        session = program.session
        if last.kernel not in program.kernels:
            program.kernels[last.kernel] = _kernel_of(session, last)
        function, lean_source = program.kernels[last.kernel]
        launch = launch_alone(function, last)
        whole = replace(session.cases[0], kernel=last.kernel, launch=launch)
        lean = with_stored_types(replace(whole, source=lean_source))
        output = {
            each.name: last.outputs.get(index, each.data)
            for index, each in enumerate(launch.arguments)
            if each.is_stored
        }
        case = replace(whole, launch=lean.launch)
        return LaunchCase(session, case, lean, output if last.outputs else None)

    def session_for(self, draft: Draft, launch_file: str | None = None) -> Session:
        """Writes a draft to a temporary folder, and reads it as a user's command would."""
        folder = next(self._folders)
        settings = importing.write(draft, self._settings, folder)
        if launch_file and (folder.path / launch_file).exists():
            settings = replace(settings, launch=folder.path / launch_file)
        try:
            return Session(Inputs.read(settings), *self._parts, None, self._new_prober)
        finally:  # The session has read the data, which may be large.
            for path in folder.path.rglob("*.bin"):
                path.unlink()

    def _program(self, draft: Draft) -> _Program:
        last = draft.launches[-1]
        key = last.units, draft.failure.get("device")
        if not (program := self._programs.pop(key, None)):
            build = replace(last, global_size=None, arguments=(), outputs={})
            try:
                program = _Program(self.session_for(replace(draft, launches=(build,))), {})
            except InputError as error:
                program = error
        self._programs[key] = program  # so the first key is the one that has been unused longest
        if len(self._programs) > _KEPT_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        if isinstance(program, InputError):
            raise InputError(str(program))
        return program


def _kernel_of(session: Session, launch: DraftLaunch) -> tuple[n.Function, Source]:
    built = session.cases[0]
    (function,) = choose_kernels(built.program, launch.kernel, launch.origin, None)
    if len(function.parameters) != len(launch.arguments):
        raise InputError(
            f"{launch.kernel} has {len(function.parameters)} parameters as kreduce reads it, but "
            f"got {len(launch.arguments)} arguments; check the macros in its signature"
        )
    assert session.prober
    session.prober.measure_structs(built.program, function)
    return function, tidied(replace(built, kernel=launch.kernel), CLEAN_UP[:1]).source
