"""This expands macros and includes with pcpp, and records each token's file and line."""

import io
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn

from pcpp import Preprocessor

from kreduce.errors import InputError
from kreduce.syntax import limits
from kreduce.syntax.assembly import assemble, too_large
from kreduce.syntax.files import read_text
from kreduce.syntax.macro_lexer import MacroLexer, MacroToken, macro_tokens
from kreduce.syntax.sizing import ExpansionSize, code_size
from kreduce.syntax.source import Place, Source

# A probe asks the compiler about names that a conditional uses and the source does not define, and
# about questions such as `__has_builtin(x)`. It returns the value of each that is defined. The flag
# says whether the value is needed, or only `defined`.
MacroProbe = Callable[[Mapping[str, bool]], Mapping[str, int]]

_FILE_DEFINITION = re.compile(r'__FILE__ "(.*)"', re.DOTALL)


@dataclass(frozen=True)
class Unit:
    """A unit is a source file with the include folders and macros that it is built with."""

    path: Path
    include_dirs: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()  # as after -D: NAME or NAME=VALUE

    def define_lines(self) -> list[str]:
        parts = (define.partition("=") for define in self.defines)
        return [f"{name} {value if equals else 1}" for name, equals, value in parts]

    def display(self, file: Path | str) -> str:
        """Spells a file's path as the user spelled the kernel's, either absolute or relative."""
        return os.path.normpath(file) if self.path.is_absolute() else os.path.relpath(file)


def file_macro(path: str) -> str:
    """Returns the value of `__FILE__`. It has no folder, so that a case is the same anywhere."""
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", Path(path).name))


def preprocess(unit: Unit, probe: MacroProbe = lambda names: {}, text: str | None = None) -> Source:
    """Preprocesses a unit. If `text` is given, it stands in for the content of the file."""
    return _preprocess_until_stable(unit, probe, read_text(unit.path) if text is None else text)[0]


def included_files(unit: Unit, probe: MacroProbe) -> dict[Place, str]:
    """Maps the place of each `#include` in enabled code to the file that it names."""
    return _preprocess_until_stable(unit, probe, read_text(unit.path))[1].includes


def _preprocess_until_stable(
    unit: Unit, probe: MacroProbe, text: str
) -> tuple[Source, "_Expander"]:
    """Preprocesses again and again, until the probe has no more macros to define."""
    limits.allow_deep_recursion()
    known: dict[tuple[str, bool], int | None] = {}
    while True:
        # An answer can enable code that asks about more names, so go round until none is new.
        expander = _Expander(unit, known)
        try:
            outcome: Source | InputError = expander.run(text)
        except InputError as error:
            outcome = error
        answers = probe(expander.unknown) if expander.unknown else {}
        for name, needs_value in expander.unknown.items():
            known[name, False] = known[name, needs_value] = answers.get(name)
        if not answers:
            if isinstance(outcome, InputError):
                raise outcome
            return outcome, expander


class _Expander(Preprocessor):  # type: ignore[misc]
    def __init__(self, unit: Unit, known: Mapping[tuple[str, bool], int | None]) -> None:
        super().__init__()
        self.lexer = MacroLexer()
        self.rewrite_paths: list[tuple[str, str]] = []
        self.path = [str(folder) for folder in (unit.path.parent, *unit.include_dirs)]
        self.unit = unit
        self.known = known
        self.unknown: dict[str, bool] = {}
        self.at = Place(str(unit.path), 1)
        self.includes: dict[Place, str] = {}
        self._is_in_condition = False
        self._least_size = 0
        self._expansion_depth = 0
        self._expanded_tokens = 0
        self.undef("__PCPP__")

    def run(self, text: str) -> Source:
        try:
            for line in self.unit.define_lines():
                self.define(line)
            self.parse(text, str(self.unit.path))
            return assemble(self._output(), self.unit.path)
        except RecursionError:
            self._refuse("macros are nested too deeply; expand some of them")
        except (IndexError, AssertionError):  # how pcpp meets a directive that is cut short
            self._refuse("malformed preprocessor directive; complete or remove it")

    def _output(self) -> Iterator[tuple[str, Place]]:
        """Yields each token with its place. A pragma, in either spelling, is one line."""
        tokens: Iterator[MacroToken] = iter(self.token, None)
        names: dict[str, str] = {}
        for token in tokens:
            if token.type == "CPP_WS":
                continue
            if token.source not in names:
                names[token.source] = self._display(token.source)
            value = token.value
            if value == "#":
                rest = "".join(t.value for t in takewhile(lambda t: t.value != "\n", tokens))
                value = "\n#{}\n".format(" ".join(rest.split()))
            elif value == "_Pragma":
                words = (t.value for t in tokens if t.type != "CPP_WS")
                _, string, _ = (next(words, "") for _ in range(3))
                value = "\n#pragma {}\n".format(string[1:-1].replace('\\"', '"'))
            yield value, Place(names[token.source], token.lineno)

    def _display(self, file: str) -> str:
        return self.unit.display(file) if file else self.at.file

    def _refuse(self, message: str) -> NoReturn:
        raise InputError(f"{self.at}: {message}") from None

    # The methods below override pcpp's.

    def define(self, tokens: str | list[MacroToken]) -> None:
        # pcpp gives this text at the start of each file.
        if isinstance(tokens, str) and (found := _FILE_DEFINITION.fullmatch(tokens)):
            tokens = f"__FILE__ {file_macro(found[1])}"
        super().define(tokens)

    def group_lines(self, text: str, file: str) -> Iterator[list[MacroToken]]:
        if len(text) > limits.MAX_SOURCE_BYTES < code_size(text):
            raise too_large(self._display(file))
        line: list[MacroToken] = []
        for token in macro_tokens(text + "\n", file):
            line.append(token)
            if token.value == "\n":
                yield line
                line = []
        if line:
            self.at = Place(self._display(file), line[-1].lineno)
            self._refuse("this comment never ends; close it with */")

    def expand_macros(self, tokens: list[MacroToken], expanding_from: Sequence[str] = ()) -> Any:
        if self._expansion_depth == 0 and not self._is_in_condition:
            self._refuse_too_much(tokens)
        elif self._expansion_depth == 1:
            self._expanded_tokens = 0
        self._expanded_tokens += len(tokens) + 1
        if self._expansion_depth and self._expanded_tokens > limits.MAX_MACRO_TOKENS:
            self.at = self.at._replace(line=self.linemacro)
            self._refuse(f"a macro expands to over {limits.MAX_MACRO_TOKENS:,} tokens; simplify it")
        self._expansion_depth += 1
        try:
            expanded = super().expand_macros(tokens, list(expanding_from))
        finally:
            self._expansion_depth -= 1
        is_whole_condition = self._is_in_condition and self._expansion_depth == 0
        return list(self._with_questions_answered(expanded)) if is_whole_condition else expanded

    def _refuse_too_much(self, tokens: list[MacroToken]) -> None:
        words = (token for token in tokens if token.type != "CPP_WS")
        for token, size in zip(words, ExpansionSize(self.macros).of(tokens), strict=True):
            self._least_size += size
            if self._least_size > limits.MAX_SOURCE_BYTES:
                raise too_large(Place(self._display(token.source), token.lineno))

    def evalexpr(self, tokens: list[MacroToken]) -> Any:
        self._is_in_condition = True
        try:
            return super().evalexpr(tokens)
        finally:
            self._is_in_condition = False

    def _with_questions_answered(self, condition: list[MacroToken]) -> Iterator[MacroToken]:
        """Evaluates `__has_builtin(x)` and its like, which pcpp takes to be false."""
        tokens = (token for token in condition if token.type != "CPP_WS")
        previous = ["", ""]
        for token in tokens:
            if token.value.startswith("__has_") and "defined" not in previous:
                operand = "".join(t.value for t in takewhile(lambda t: t.value != ")", tokens))[1:]
                if token.value == "__has_include":
                    answer = int(self._find(operand[1:-1]) is not None)
                else:
                    answer = self._ask(f"{token.value}({operand})", needs_value=True) or 0
                token = MacroToken("CPP_INTEGER", str(answer), token.lineno, token.source)
            previous = [previous[1], token.value]
            yield token

    def _find(self, name: str) -> Path | None:
        paths = (Path(folder, name) for folder in (*self.temp_path, *self.path))
        return next((path for path in paths if path.is_file()), None)

    def include(self, tokens: list[MacroToken], line: list[MacroToken]) -> Any:
        if found := self._find("".join(token.value for token in tokens).strip()[1:-1]):
            self.includes[self.at] = self._display(str(found))
        return super().include(tokens, line)

    def on_directive_handle(
        self, directive: MacroToken, operands: list[MacroToken], *_: object
    ) -> bool:
        self.at = Place(self._display(directive.source), directive.lineno)
        return True

    def on_directive_unknown(
        self, directive: MacroToken, operands: list[MacroToken], *_: object
    ) -> bool | None:
        if directive.value == "pragma":
            operands_expand = operands[0].value not in ("OPENCL", "STDC")
            if operands_expand:  # as in `#pragma unroll N`; the macro will be gone
                for operand in operands[1:]:
                    operand.value = "".join(t.value for t in self.expand_macros([operand]))
            return None
        if directive.value in ("warning", "line") or directive.type == "CPP_INTEGER":
            return True
        said = "".join(token.value for token in operands)
        if directive.value == "error":
            self._refuse(f"#error {said}; give the macros that the application sets with -D")
        self._refuse(f"unknown directive #{directive.value}; is this an OpenCL C file?")

    def on_error(self, file: str, line: int, message: str) -> NoReturn:
        if file and line:
            self.at = Place(self._display(file), line)
        if message.startswith("Could not evaluate"):
            message = "this condition is not an integer expression"
        self._refuse(f"{message.strip()}; correct it, or give missing macros with -D")

    def on_file_open(self, is_system_include: bool, path: str) -> io.StringIO:
        if not Path(path).is_file():
            raise FileNotFoundError(path)  # pcpp goes on to the next folder
        if self.include_depth >= limits.MAX_INCLUDE_DEPTH:
            self._refuse(f"includes nest over {limits.MAX_INCLUDE_DEPTH} deep; add include guards")
        if len(self.include_times) > limits.MAX_INCLUDES:
            self._refuse(f"over {limits.MAX_INCLUDES:,} files are included; add include guards")
        return io.StringIO(read_text(Path(path)))

    def on_include_not_found(self, malformed: bool, system: bool, here: str, name: str) -> NoReturn:
        self._refuse(f"cannot find the include file '{name}'; give its folder with -I")

    def on_unknown_macro_in_defined_expr(self, token: MacroToken) -> bool:
        return self._ask(token.value, needs_value=False) is not None

    def on_unknown_macro_in_expr(self, name: str) -> int:
        return self._ask(name, needs_value=True) or 0

    def on_unknown_macro_function_in_expr(self, name: str) -> Callable[[object], int]:
        return lambda argument: 0

    def _ask(self, name: str, needs_value: bool) -> int | None:
        if (name, needs_value) not in self.known:
            self.unknown[name] = needs_value or self.unknown.get(name, False)
        return self.known.get((name, needs_value))
