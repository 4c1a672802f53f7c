"""Reads the user's source and launch file, and makes cases of them."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from kreduce.case.case import Case, Form
from kreduce.case.reader import LaunchFile
from kreduce.case.recipes import Recipe, Recipes
from kreduce.errors import InputError, suggest
from kreduce.execution.catalog import Driver
from kreduce.execution.requests import Request
from kreduce.inputs import clsmith
from kreduce.inputs.pairing import launch_file_beside
from kreduce.inputs.probes import Prober
from kreduce.inputs.settings import Settings
from kreduce.syntax import lookalikes
from kreduce.syntax import nodes as n
from kreduce.syntax.assembly import lines_of, verbatim
from kreduce.syntax.external_cpp import preprocess_with
from kreduce.syntax.files import read_text, read_verbatim
from kreduce.syntax.formatter import format_source
from kreduce.syntax.grammar import KERNEL_WORDS
from kreduce.syntax.linking import joined
from kreduce.syntax.preprocessor import MacroProbe, Unit, included_files, preprocess
from kreduce.syntax.program import Program, parsed
from kreduce.syntax.source import Source
from kreduce.syntax.unexpanded import expand, with_includes_inlined
from kreduce.validity.memory.stored_types import with_stored_types

_DEFINE = re.compile(r"[A-Za-z_]\w*(\([\w, .]*\))?(=.*)?")


@dataclass(frozen=True)
class Inputs:
    """The inputs are the user's source, launch file and settings, before any preprocessing."""

    settings: Settings  # with the launch file's defaults
    launch_file: LaunchFile | None
    unit: Unit
    options: tuple[str, ...]  # for the compiler, without -D and -I
    text: str
    # This is empty unless there are other sources than `unit`: linked ones, or those of steps.
    programs: tuple[Recipes, ...] = ()

    @classmethod
    def read(cls, settings: Settings, use_launch_file: bool = True) -> "Inputs":
        """Reads and checks all that needs no device, so that most bad input is refused at once."""
        text = read_text(settings.source)
        if settings.source.suffix.lower() == ".toml":
            raise InputError(f"{settings.source}: this is a launch file; give the kernel's source")
        path = settings.launch or launch_file_beside(settings.source)
        if settings.script and not settings.launch and settings.source.suffix.lower() != ".cl":
            path = None  # A file of that name beside other code is not a launch file.
        launch_file = LaunchFile.load(path) if path and use_launch_file else None
        # A script that runs CLSmith's launcher needs the text as it is, with its comment.
        if use_launch_file and not (launch_file or settings.script):
            table = clsmith.launch_table(settings.source, text)
            launch_file = LaunchFile(table) if table else None
        for folder in settings.include_dirs:
            if not folder.is_dir():
                raise InputError(f"-I {folder}: no such folder; check the path")
        if launch_file:
            settings = settings.with_defaults(launch_file.table.table("failure"))
        settings.validate()
        programs = launch_file.programs if launch_file else [(Recipe(None, (), (), ()),)]
        recipes = [recipe for each in programs for recipe in each]
        units = {unit_of(settings, recipe) for recipe in recipes}
        for define in (define for unit in units for define in unit.defines):
            if complaint := lookalikes.in_option(define):
                raise InputError(f"-D {lookalikes.shown(define)}: {complaint}")
            if not _DEFINE.fullmatch(define):
                raise InputError(f"-D {define!r}: not a macro definition; write NAME or NAME=VALUE")
        unit = unit_of(settings, recipes[0])
        several = tuple(programs) * (len(units) > 1)
        return cls(settings, launch_file, unit, recipes[0].options, text, several)

    @property
    def paths(self) -> list[Path]:
        return [self.unit.path, *([self.launch_file.table.path] if self.launch_file else [])]

    def origin_of(self, setting: str) -> str:
        """Names the launch file's entry that gave a setting, or else its flag, for a message."""
        failure = self.launch_file.table.table("failure") if self.launch_file else None
        if failure and failure.text(setting) == getattr(self.settings, setting):
            return f"{failure.path}: failure.{setting}"
        return f"--{setting}"

    @property
    def environment(self) -> tuple[tuple[str, str], ...]:
        return self.launch_file.environment if self.launch_file else ()

    @property
    def driver(self) -> Driver:
        return self.settings.driver(dict(self.environment))

    def program(self, prober: Prober | None) -> Program:
        return self._joined(prober)[0]

    def _joined(self, prober: Prober | None) -> tuple[Program, dict[Recipes, dict[str, str]]]:
        """Preprocesses all sources into one program, and returns it with the names that changed.

        Each program is linked first, so that a new name reaches all of its sources.
        """
        cpp = self.settings.cpp_words
        probe = _macros_of(prober)
        units = [[unit_of(self.settings, recipe) for recipe in each] for each in self.programs]
        linked = [
            joined([preprocess_with(cpp, u) if cpp else preprocess(u, probe) for u in each])[0]
            for each in units or [[self.unit]]
        ]
        source, renamed = joined(linked)
        program = parsed(_with_device_macros(source, prober))
        return program, dict(zip(self.programs, renamed, strict=False))

    def cases(self, prober: Prober) -> list[Case]:
        """Returns the launch file's case, or else one without a launch for each kernel."""
        program, renamed = self._joined(prober)
        file = self.launch_file
        if file:
            table = file.last_launch
            remedy = 'name one, as in kernel = "NAME"'
            where = f"{table.path}: {table.prefix}kernel"
            kernels = choose_kernels(program, table.text("kernel"), where, remedy)
            for kernel in program.kernels.values() if table is not file.table else kernels:
                prober.measure_structs(program, kernel)
        else:
            kernels = choose_kernels(program, None, self.unit.path, None)
        source = format_source(program)
        cases = []
        for kernel in kernels:
            launch = file.launch(program, kernel, renamed) if file else None
            case = Case(source, kernel.name, launch, self.options, environment=self.environment)
            case = replace(case, queries_binary=bool(file and file.queries_binary))
            cases.append(with_stored_types(case))
        return cases

    def files(self, prober: Prober | None) -> list[Path]:
        """Returns the source file, and all that it includes."""
        included = included_files(self.unit, _macros_of(prober)).values()
        return [self.unit.path, *map(Path, dict.fromkeys(included))]

    def as_text(self) -> Case:
        """Returns the source as it is, as a case in any language for a script."""
        path = self.unit.path
        source = verbatim(lines_of(read_verbatim(path), str(path)), path)
        return Case(source, "", None, form=Form.TEXT)

    def with_macros(self, case: Case, prober: Prober | None) -> Case:
        """Returns the case before preprocessing, with its includes inlined into one file.

        A case of several sources stays as it is, since those are joined only after preprocessing.
        """
        if self.programs:
            return case
        flags, preamble = self._macro_flags()
        probe = _macros_of(prober)
        unit = Unit(self.unit.path, (), tuple(flag[2:] for flag in flags))
        source = with_includes_inlined(self.unit, probe, preamble)

        def expander(edited: Source) -> Source:
            return _with_device_macros(expand(edited, unit, probe), prober)

        options = (*self.options, *flags)
        return replace(case, source=source, options=options, form=Form.MACROS, expander=expander)

    def as_written(self, case: Case, prober: Prober | None) -> Request | None:
        """Returns the request that leaves preprocessing to the driver, as the application does."""
        if self.settings.script or self.programs:  # These get only the one file that kreduce makes.
            return None
        if self.driver.host:  # Another machine does not have the include files.
            whole = self.with_macros(case, prober)
            return Request(whole.source.text, case.kernel, case.launch, whole.options)
        flags, preamble = self._macro_flags()
        text = f"{preamble}#line 1\n{self.text}" if preamble else self.text
        folders = (self.unit.path.parent, *self.unit.include_dirs)
        return Request(text, case.kernel, case.launch, (*case.options, *flags), {}, folders)

    def _macro_flags(self) -> tuple[list[str], str]:
        """Returns the user's macros, some as -D flags and the rest as #define lines.

        Drivers differ on quotes and spaces in options, so macros with those go into the text.
        """
        pairs = list(zip(self.unit.defines, self.unit.define_lines(), strict=True))
        flags = [f"-D{define}" for define, _ in pairs if not re.search(r"""[\s"'\\]""", define)]
        return flags, "".join(f"#define {line}\n" for d, line in pairs if f"-D{d}" not in flags)

    def flags(self) -> list[str]:
        """Returns -I and -D, for a launch file of the original that may lie in any folder."""
        folders = (f"-I{folder.absolute()}" for folder in self.unit.include_dirs)
        return [*folders, *(f"-D{define}" for define in self.unit.defines)]

    def with_flags(self, case: Case) -> Case:
        return replace(case, options=(*case.options, *self.flags()))


def choose_kernels(
    program: Program, name: str | None, where: object, remedy: str | None
) -> list[n.Function]:
    """Returns the kernel of that name, or all kernels if no name is given.

    With a `remedy` to offer, several kernels are an error, which is reported at `where`.
    """
    kernels = program.kernels
    if name in kernels:
        return [kernels[name]]
    for unread in program.tree.items:
        words = {token.text for token in program.tokens_in(unread.span)}
        is_meant = name in words or not (name or kernels)
        if isinstance(unread, n.OpaqueStatement) and words & KERNEL_WORDS and is_meant:
            place = program.source.place(unread.start)
            raise InputError(f"{place}: this kernel has no end; balance its brackets")
    if not kernels:
        raise InputError(
            f"{program.source.place(len(program.source.text)).file}: no __kernel function in it; "
            "give the file that defines one, or for another language use --script"
        )
    if name is not None:
        raise InputError(f"{where}: the source has no kernel '{name}'; {suggest(name, kernels)}")
    if len(kernels) > 1 and remedy:
        raise InputError(f"{where}: there are several kernels ({', '.join(kernels)}); {remedy}")
    return list(kernels.values())


def unit_of(settings: Settings, recipe: Recipe) -> Unit:
    """Combines a recipe with the command's flags, whose macros come last so that they win."""
    folders = (*settings.include_dirs, *recipe.folders)
    defines = recipe.defines + settings.defines
    return Unit(recipe.path or settings.source, folders, defines)


def _with_device_macros(source: Source, prober: Prober | None) -> Source:
    return prober.with_macros_expanded(source) if prober else source


def _macros_of(prober: Prober | None) -> MacroProbe:
    return prober.macros if prober else lambda names: {}
