"""A test case, the order on cases, and edits from one to the next."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

from kreduce.case.launch import Launch
from kreduce.errors import InputError
from kreduce.syntax import nodes as n
from kreduce.syntax.formatter import format_source
from kreduce.syntax.lexer import count_tokens
from kreduce.syntax.program import Program
from kreduce.syntax.source import Source, Splice


@dataclass(frozen=True)
class Edit:
    splices: tuple[Splice, ...]
    dropped_arguments: frozenset[str] = frozenset()
    changes_signature: bool = False  # it may: the kernel's parameters, or their types

    @classmethod
    def merge(cls, edits: Iterable["Edit"]) -> "Edit":
        listed = list(edits)
        return cls(
            tuple(splice for edit in listed for splice in edit.splices),
            frozenset(name for edit in listed for name in edit.dropped_arguments),
            any(edit.changes_signature for edit in listed),
        )


class Form(Enum):
    PREPROCESSED = auto()  # OpenCL C, in which white space means nothing
    MACROS = auto()  # OpenCL C as the user wrote it
    TEXT = auto()  # any language, under a script


@dataclass(frozen=True, eq=False)
class Case:
    source: Source
    kernel: str
    launch: Launch | None  # None if it is only built
    options: tuple[str, ...] = ()  # for the compiler, without -I
    form: Form = Form.PREPROCESSED
    expander: Callable[[Source], Source] | None = None  # preprocesses the form MACROS

    @property
    def expanded(self) -> "Case":
        """What the reference runs. Raises InputError if an edit has broken a directive."""
        return self._expanded if self.expander else self

    @cached_property
    def _expanded(self) -> "Case":
        assert self.expander
        return replace(
            self, source=self.expander(self.source), form=Form.PREPROCESSED, expander=None
        )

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
        is_verbatim = self.form != Form.PREPROCESSED
        text = self.source.text if is_verbatim else " ".join(token.text for token in tokens)
        return self.tokens, words, self.launch.data_bytes if self.launch else 0, len(text), text

    @cached_property
    def digest(self) -> str:
        """The same for cases that differ only in origins, or in white space that means nothing."""
        content = self.rank[-1], self.kernel, self.options, self.launch and self.launch.identity
        return hashlib.sha256(repr(content).encode()).hexdigest()

    def edited(self, edit: Edit) -> "Case":
        launch = self.launch and self.launch.without(edit.dropped_arguments)
        case = replace(self, source=self.source.spliced(edit.splices), launch=launch)
        return case._following_its_signature() if edit.changes_signature else case

    def _following_its_signature(self) -> "Case":
        try:
            function = self.expanded.function if self.launch else None
        except InputError:
            return self
        if not (function and self.launch):
            return self
        types = {p.symbol.name: p.symbol.type for p in function.declarator.parameters}
        launch = self.launch.without({a.name for a in self.launch.arguments} - types.keys())
        arguments = tuple(argument.retyped(types[argument.name]) for argument in launch.arguments)
        return replace(self, launch=replace(launch, arguments=arguments))

    def formatted(self) -> "Case":
        if self.form != Form.PREPROCESSED:
            return self
        return replace(self, source=format_source(self.program))
