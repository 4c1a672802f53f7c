"""Expands macros and includes with pcpp, and records the user's file and line of each token."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from pcpp import Preprocessor

from kreduce.errors import InputError
from kreduce.syntax import limits
from kreduce.syntax.files import read_text
from kreduce.syntax.lexer import CLOSERS
from kreduce.syntax.macro_lexer import MacroLexer, MacroToken, macro_tokens
from kreduce.syntax.source import Place, Source

# Asks the compiler about names that a conditional uses and the source does not define: gives the
# value of each that is defined. The flag says whether the value is needed, or only `defined`.
MacroProbe = Callable[[Mapping[str, bool]], Mapping[str, int]]


@dataclass(frozen=True)
class Unit:
    """A source file with what it needs to be built."""

    path: Path
    include_dirs: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()  # as after -D: NAME or NAME=VALUE

    def define_lines(self) -> list[str]:
        parts = (define.partition("=") for define in self.defines)
        return [f"{name} {value if equals else 1}" for name, equals, value in parts]


def preprocess(unit: Unit, probe: MacroProbe = lambda names: {}) -> Source:
    limits.allow_deep_recursion()
    text = read_text(unit.path)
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
            return outcome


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
        self._expansion_depth = 0
        self._expanded_tokens = 0
        self.undef("__PCPP__")

    def run(self, text: str) -> Source:
        try:
            for line in self.unit.define_lines():
                self.define(line)
            self.parse(text, str(self.unit.path))
            return self._collect()
        except RecursionError:
            self._refuse("macros are nested too deeply; expand some of them")
        except (IndexError, AssertionError):  # how pcpp meets a directive that is cut short
            self._refuse("malformed preprocessor directive; complete or remove it")

    def _collect(self) -> Source:
        parts: list[tuple[str, int]] = []
        places: list[Place] = []
        size = depth = 0
        for value, place in self._output():
            self.at = place
            size += len(value)
            depth += (value in CLOSERS) - (value in CLOSERS.values())
            if size > limits.MAX_SOURCE_BYTES:
                self._refuse("more than 2 MB of source after preprocessing; remove unused code")
            if depth > limits.MAX_NESTING:
                self._refuse(f"brackets nest more than {limits.MAX_NESTING} deep; flatten them")
            gap = " " if places and places[-1] == self.at else "\n"
            parts.append((gap + value, len(places)))
            places.append(self.at)
        if not parts:
            raise InputError(f"{self.unit.path}: holds no code; give an OpenCL C source file")
        return Source.join(parts, places)

    def _output(self) -> Iterator[tuple[str, Place]]:
        """Each token with its place; a pragma, in either spelling, is one line."""
        tokens: Iterator[MacroToken] = iter(self.token, None)
        names: dict[str, str] = {}
        for token in tokens:
            if token.type == "CPP_WS":
                continue
            if token.source not in names:
                names[token.source] = self._display(token.source)
            value = token.value
            if value == "#":
                rest = self._rest_of_line(tokens)
                value = f"\n#{rest}\n"
            elif value == "_Pragma":
                words = (t.value for t in tokens if t.type != "CPP_WS")
                _, string, _ = next(words, ""), next(words, ""), next(words, "")
                value = "\n#pragma {}\n".format(string[1:-1].replace('\\"', '"'))
            yield value, Place(names[token.source], token.lineno)

    @staticmethod
    def _rest_of_line(tokens: Iterator[MacroToken]) -> str:
        words = []
        for token in tokens:
            if token.value == "\n":
                break
            words.append(token.value)
        return " ".join("".join(words).split())

    def _display(self, file: str) -> str:
        """A file's path in the manner in which the user gave the kernel's."""
        return file if self.unit.path.is_absolute() or not file else os.path.relpath(file)

    def _refuse(self, message: str) -> NoReturn:
        raise InputError(f"{self.at}: {message}") from None

    # The methods below override pcpp's.

    def group_lines(self, text: str, file: str) -> Iterator[list[MacroToken]]:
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
        if self._expansion_depth == 1:
            self._expanded_tokens = 0
        self._expanded_tokens += len(tokens) + 1
        if self._expansion_depth and self._expanded_tokens > limits.MAX_MACRO_TOKENS:
            self.at = self.at._replace(line=self.linemacro)
            self._refuse(f"a macro expands to over {limits.MAX_MACRO_TOKENS:,} tokens; simplify it")
        self._expansion_depth += 1
        try:
            return super().expand_macros(tokens, list(expanding_from))
        finally:
            self._expansion_depth -= 1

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
