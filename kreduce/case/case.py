"""A test case, the order on cases, and edits from one to the next."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from kreduce.case.launch import Launch
from kreduce.syntax import nodes as n
from kreduce.syntax.formatter import format_source
from kreduce.syntax.lexer import count_tokens
from kreduce.syntax.program import Program
from kreduce.syntax.source import Source, Splice


@dataclass(frozen=True)
class Edit:
    splices: tuple[Splice, ...]
    dropped_arguments: frozenset[str] = frozenset()
    changes_layout: bool = False  # of a type that an argument may have

    @classmethod
    def merge(cls, edits: Iterable["Edit"]) -> "Edit":
        listed = list(edits)
        return cls(
            tuple(splice for edit in listed for splice in edit.splices),
            frozenset(name for edit in listed for name in edit.dropped_arguments),
            any(edit.changes_layout for edit in listed),
        )


@dataclass(frozen=True, eq=False)
class Case:
    source: Source  # preprocessed
    kernel: str
    launch: Launch | None  # None if it is only built
    options: tuple[str, ...] = ()  # for the compiler, without -D and -I

    @cached_property
    def program(self) -> Program:
        return Program(self.source)

    @property
    def function(self) -> n.Function | None:
        """The kernel's definition, unless the parser cannot read it."""
        return self.program.functions.get(self.kernel)

    @cached_property
    def tokens(self) -> int:
        return count_tokens(self.program.tokens)

    @cached_property
    def rank(self) -> tuple[int, int, int, int, str]:
        """A total order without endless descent, so a search that only goes down it ends."""
        tokens = self.program.tokens
        words = sum(token.kind == "word" for token in tokens)
        text = " ".join(token.text for token in tokens)
        return self.tokens, words, self.launch.data_bytes if self.launch else 0, len(text), text

    @cached_property
    def digest(self) -> str:
        """The same for cases that differ only in white space and origins."""
        content = self.rank[-1], self.kernel, self.options, self.launch and self.launch.identity
        return hashlib.sha256(repr(content).encode()).hexdigest()

    def edited(self, edit: Edit) -> "Case":
        launch = self.launch
        if launch and edit.dropped_arguments:
            kept = (a for a in launch.arguments if a.name not in edit.dropped_arguments)
            launch = replace(launch, arguments=tuple(kept))
        case = replace(self, source=self.source.spliced(edit.splices), launch=launch)
        if launch and edit.changes_layout and case.function:
            types = {p.symbol.name: p.symbol.type for p in case.function.declarator.parameters}
            arguments = (a.retyped(types.get(a.name, a.declared)) for a in launch.arguments)
            return replace(case, launch=replace(launch, arguments=tuple(arguments)))
        return case

    def formatted(self) -> "Case":
        return replace(self, source=format_source(self.program))
