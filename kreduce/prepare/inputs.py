"""The user's files, read into a case."""

import re
from dataclasses import dataclass
from pathlib import Path

from kreduce.case.case import Case
from kreduce.case.reader import LaunchFile
from kreduce.device.runner import Request
from kreduce.errors import InputError, suggest
from kreduce.prepare.settings import Settings
from kreduce.syntax import nodes as n
from kreduce.syntax.files import read_text
from kreduce.syntax.preprocessor import MacroProbe, Unit, preprocess
from kreduce.syntax.program import Program

_DEFINE = re.compile(r"[A-Za-z_]\w*(\([\w, .]*\))?(=.*)?")


@dataclass(frozen=True)
class Inputs:
    settings: Settings  # with the launch file's defaults
    launch_file: LaunchFile | None
    unit: Unit
    options: tuple[str, ...]  # for the compiler, without -D and -I
    text: str

    @classmethod
    def read(cls, settings: Settings, use_launch_file: bool = True) -> "Inputs":
        """Does all that needs no device, so that most bad input is refused at once."""
        text = read_text(settings.source)
        if settings.source.suffix.lower() == ".toml":
            raise InputError(f"{settings.source}: this is a launch file; give the kernel's source")
        path = settings.launch or _launch_file_beside(settings.source)
        launch_file = LaunchFile.load(path) if path and use_launch_file else None
        for folder in settings.include_dirs:
            if not folder.is_dir():
                raise InputError(f"-I {folder}: no such folder; check the path")
        folders, defines, options = _sort_options(launch_file) if launch_file else ([], [], [])
        if launch_file:
            settings = settings.with_defaults(launch_file.table.table("failure"))
        settings.new_oracle()
        # Flags come last, so that they win.
        unit = Unit(
            settings.source, (*settings.include_dirs, *folders), (*defines, *settings.defines)
        )
        for define in unit.defines:
            if not _DEFINE.fullmatch(define):
                raise InputError(f"-D {define!r}: not a macro definition; write NAME or NAME=VALUE")
        return cls(settings, launch_file, unit, tuple(options), text)

    @property
    def paths(self) -> list[Path]:
        return [self.unit.path, *([self.launch_file.table.path] if self.launch_file else [])]

    def case(self, probe: MacroProbe) -> Case:
        program = Program(preprocess(self.unit, probe))
        name = self.launch_file.table.text("kernel") if self.launch_file else None
        where = f"{self.launch_file.table.path}: kernel" if self.launch_file else self.unit.path
        kernel = choose_kernel(program, name, where, 'put kernel = "NAME" in the launch file')
        launch = self.launch_file.launch(program, kernel) if self.launch_file else None
        return Case(program.source, kernel.name, launch, self.options).formatted()

    def as_written(self, case: Case) -> Request:
        """The case as the application builds it: the driver does the preprocessing."""
        # Drivers differ on quotes and spaces in options, so such macros go into the text.
        pairs = list(zip(self.unit.defines, self.unit.define_lines(), strict=True))
        flags = [f"-D{define}" for define, _ in pairs if not re.search(r"""[\s"'\\]""", define)]
        lines = [f"#define {line}\n" for define, line in pairs if f"-D{define}" not in flags]
        text = "".join([*lines, "#line 1\n" if lines else "", self.text])
        folders = (self.unit.path.parent, *self.unit.include_dirs)
        return Request(text, case.kernel, case.launch, (*case.options, *flags), {}, folders)


def choose_kernel(program: Program, name: str | None, where: object, remedy: str) -> n.Function:
    kernels = program.kernels
    if name in kernels or (name is None and len(kernels) == 1):
        return kernels[name or next(iter(kernels))]
    for unread in program.tree.items:
        words = {token.text for token in program.tokens_in(unread.span)}
        if isinstance(unread, n.OpaqueStatement) and "__kernel" in words and words >= {name or "("}:
            place = program.source.place(unread.start)
            raise InputError(f"{place}: cannot parse this kernel; check its brackets and types")
    if not kernels:
        file = program.source.place(len(program.source.text)).file
        raise InputError(f"{file}: no __kernel function in it; give the file that defines one")
    if name is None:
        raise InputError(f"{where}: there are several kernels ({', '.join(kernels)}); {remedy}")
    raise InputError(f"{where}: the source has no kernel '{name}'; {suggest(name, kernels)}")


def _launch_file_beside(source: Path) -> Path | None:
    paths = (source.with_suffix(suffix) for suffix in (".toml", ".TOML"))
    return next((path for path in paths if path.exists()), None)


def _sort_options(launch_file: LaunchFile) -> tuple[list[Path], list[str], list[str]]:
    """Include folders, macros, and the rest."""
    folders, defines, rest = [], [], []
    words = iter(launch_file.options)
    for word in words:
        if word.startswith("-I"):
            folders.append(launch_file.table.path.parent / (word[2:] or next(words, "")))
        elif word.startswith("-D"):
            defines.append(word[2:] or next(words, ""))
        else:
            rest.append(word)
    return folders, defines, rest
