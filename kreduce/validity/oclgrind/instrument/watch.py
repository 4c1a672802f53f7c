"""A `Watch` holds what the traps on memory share while they are written into one case."""

from dataclasses import dataclass, field
from functools import cached_property

from kreduce.case.case import Case
from kreduce.syntax import nodes as n
from kreduce.syntax.source import Piece, Place, Splice
from kreduce.validity.memory.accesses import Access, accesses_in
from kreduce.validity.memory.flow import PointerFlow
from kreduce.validity.oclgrind.instrument.traps import trap_if

ADDRESS = "(ulong)kreduce_at"  # in the statements that `after` and `at` are given


@dataclass
class Watch:
    """This gathers splices that add statements to expressions, and keep their types and values."""

    case: Case
    checks: frozenset[str]
    exempt: frozenset[tuple[str, Place | None]]  # the lines on which a check does not trap
    definitions: list[str] = field(default_factory=list)  # to go before the source
    # Where two splices have one span, these must go around any other,
    outer: list[Splice] = field(default_factory=list)
    # and these inside it, since they give lvalues.
    inner: list[Splice] = field(default_factory=list)

    @cached_property
    def flow(self) -> PointerFlow:
        return PointerFlow(self.case)

    @cached_property
    def accesses(self) -> list[Access]:
        return list(accesses_in(self.case.program))

    def wants(self, check: str, node: n.Node) -> bool:
        place = self.case.source.place(node.start)
        return check in self.checks and (check, place) not in self.exempt

    def trap_if(self, condition: str, check: str, node: n.Node) -> str:
        """Returns a statement that evaluates a condition, and traps unless the node is exempt."""
        return trap_if(condition, check) if self.wants(check, node) else f"{condition};"

    def before(self, value: n.Expression, *statements: Piece) -> None:
        """Runs statements before an expression that need not stay an lvalue."""
        self.outer.append(value.replaced_by("(({", *statements, "; }), (", value.span, "))"))

    def after(self, value: n.Expression, statements: str) -> None:
        """Runs statements that see an expression's value as `kreduce_at`."""
        ending = f"); {statements} kreduce_at; }})"
        self.outer.append(value.replaced_by("({ __auto_type kreduce_at = (", value.span, ending))

    def at(self, place: n.Expression, statements: str) -> None:
        """Runs statements that see an lvalue's address as `kreduce_at`."""
        ending = f"); {statements} kreduce_at; }}))"
        self.inner.append(place.replaced_by("(*({ __auto_type kreduce_at = &(", place.span, ending))
