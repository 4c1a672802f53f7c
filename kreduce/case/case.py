"""This module defines a test case, the order on cases, and the edits that lead to a new one."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

from kreduce import keys
from kreduce.case.launch import Launch
from kreduce.errors import InputError
from kreduce.syntax import nodes as n
from kreduce.syntax.formatter import format_source
from kreduce.syntax.lines import Measures, measures_of
from kreduce.syntax.program import Program, parsed
from kreduce.syntax.source import Source, Span, Splice


@dataclass(frozen=True)
class Change:
    """A change is a function on the launch, applied only when tried, since data can be large."""

    part: str  # what it changes; two changes of one part are not tried together
    label: Hashable  # tells it from the other changes of that part
    apply: Callable[[Launch], Launch] = field(compare=False)


@dataclass(frozen=True)
class Edit:
    """An edit is one step from a case to a candidate: splices, launch changes and dropped options.

    It need not delete or retype arguments, since `Case.edited` fits those to the kernel's
    signature.
    """

    splices: tuple[Splice, ...] = ()
    changes: tuple[Change, ...] = ()
    dropped_options: tuple[str, ...] = ()
    kernel: str | None = None  # the new kernel, if the edit makes another one the last

    @classmethod
    def merge(cls, edits: Iterable["Edit"]) -> "Edit":
        listed = list(edits)
        return cls(
            tuple(splice for edit in listed for splice in edit.splices),
            tuple(change for edit in listed for change in edit.changes),
            tuple(option for edit in listed for option in edit.dropped_options),
            next((edit.kernel for edit in listed if edit.kernel), None),
        )


class Form(Enum):
    """The form says what kind of text a case's source is."""

    PREPROCESSED = auto()  # OpenCL C, in which white space means nothing
    MACROS = auto()  # OpenCL C as the user wrote it
    TEXT = auto()  # any language, under a script


@dataclass(frozen=True, eq=False)
class Case:
    """A case is all that a run needs: the source, the kernel, its launch and the build options."""

    source: Source
    kernel: str
    launch: Launch | None  # None if the kernel is only built
    options: tuple[str, ...] = ()  # for the compiler, without -I
    form: Form = Form.PREPROCESSED
    expander: Callable[[Source], Source] | None = None  # preprocesses the form MACROS
    environment: tuple[tuple[str, str], ...] = ()  # the driver's variables; no pass edits them
    kept: frozenset[int] = frozenset()  # the marks of the user's tokens that no edit may touch
    queries_binary: bool = False  # whether the program's binary is fetched after the build

    @property
    def expanded(self) -> "Case":
        """Returns the preprocessed case, which is what the reference runs.

        Raises InputError if an edit has broken a directive.
        """
        return self._expanded if self.expander else self

    @cached_property
    def _expanded(self) -> "Case":
        assert self.expander
        return replace(
            self, source=self.expander(self.source), form=Form.PREPROCESSED, expander=None
        )

    @cached_property
    def program(self) -> Program:
        return parsed(self.source)

    @property
    def function(self) -> n.Function | None:
        """Returns the kernel's definition, or None if the parser cannot read it."""
        return self.program.functions.get(self.kernel)

    @property
    def launches(self) -> list[tuple[str, Launch]]:
        """Lists each launch with the name of its kernel, in the order in which they run."""
        if self.launch is None:
            return []
        return [*((c.kernel, c.launch) for c in self.launch.calls), (self.kernel, self.launch)]

    @property
    def data_bytes(self) -> int:
        return self.launch.data_bytes if self.launch else 0

    @cached_property
    def entries(self) -> list[n.Function]:
        """Lists the kernels that the case uses, or none if the parser cannot read one of them."""
        names = {self.kernel: None, **dict(self.launches)}
        found = [self.program.functions[name] for name in names if name in self.program.functions]
        return found if len(found) == len(names) else []

    @cached_property
    def _measures(self) -> Measures:
        return measures_of(self.source.text)

    @property
    def tokens(self) -> int:
        return self._measures.tokens

    @cached_property
    def marked_tokens(self) -> Counter[tuple[int, str]]:
        """Counts the tokens by their mark (the user's token that each stands for) and text."""
        return Counter((self.source.mark(t.start), t.text) for t in self.program.tokens)

    @property
    def code(self) -> str:
        """Returns the text without any white space that means nothing."""
        return self._measures.code if self.form == Form.PREPROCESSED else self.source.text

    @cached_property
    def rank(self) -> tuple[int, int, int, tuple[int, ...], int, int, str]:
        """Returns the sort key that decides which of two cases is smaller.

        The order has no endless descent, so a search that only goes down it ends.
        """
        tokens, lanes, words, _ = self._measures
        launch = self.launch.rank if self.launch else ()
        return tokens, lanes, words, launch, len(self.options), len(self.code), self.code

    @cached_property
    def digest(self) -> str:
        """Returns the stored key of the case, which ignores origins and meaningless white space."""
        content = self.code, self.kernel, self.options, self.launch and self.launch.identity
        return keys.digest(*content, "binary") if self.queries_binary else keys.digest(*content)

    def edited(self, edit: Edit) -> "Case":
        """Applies an edit. The new source is parsed only if a kernel's parameters may differ."""
        launch = self.launch
        for change in edit.changes:
            launch = launch and change.apply(launch)
        options = tuple(option for option in self.options if option not in edit.dropped_options)
        source = self.source.spliced(edit.splices) if edit.splices else self.source
        kernel = edit.kernel or self.kernel
        edited = replace(self, source=source, kernel=kernel, launch=launch, options=options)
        return edited._with_fitted_arguments() if self._may_change_parameters(edit) else edited

    def _may_change_parameters(self, edit: Edit) -> bool:
        if self.launch is None:
            return False
        if edit.changes or edit.kernel or self.form != Form.PREPROCESSED or not self.entries:
            return True
        return any(
            splice.start < span.end and span.start < max(splice.end, splice.start + 1)
            for span in self._spans_that_type_parameters
            for splice in edit.splices
        )

    @cached_property
    def _spans_that_type_parameters(self) -> list[Span]:
        return [span for each in self.entries for span in self.program.spans_that_type(each)]

    def _with_fitted_arguments(self) -> "Case":
        """Fits the arguments of every launch to its kernel's parameters."""
        if self.launch is None:
            return self
        try:
            functions = self.expanded.program.functions
        except InputError:
            return self
        launch = _fit_arguments(functions.get(self.kernel), self.launch).with_each_call(
            lambda call: replace(
                call, launch=_fit_arguments(functions.get(call.kernel), call.launch)
            )
        )
        return self if launch == self.launch else replace(self, launch=launch)

    def formatted(self) -> "Case":
        if self.form != Form.PREPROCESSED:
            return self
        return replace(self, source=format_source(self.program))


def _fit_arguments(function: n.Function | None, launch: Launch) -> Launch:
    """Drops, reorders and retypes a launch's arguments to match a kernel's parameters."""
    if function is None:
        return launch
    types = {each.name: each.type for each in function.parameters}
    gone = {argument.name for argument in launch.arguments} - types.keys()
    launch = launch.without(gone)
    given = {argument.name: argument for argument in launch.arguments}
    return replace(launch, arguments=tuple(given[k].retyped(types[k]) for k in types if k in given))
