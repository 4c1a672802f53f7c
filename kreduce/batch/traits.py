"""Describes the constructs left in a reduced case, ignoring what differs between reductions."""

from collections.abc import Iterator
from dataclasses import dataclass

from kreduce.case.case import Case
from kreduce.syntax import nodes as n
from kreduce.syntax.access import effect_of
from kreduce.syntax.layout import layout_of
from kreduce.syntax.types import Array, Number, Record

_LARGE_BYTES = 256  # more than registers hold


@dataclass(frozen=True)
class Traits:
    """The constructs of a case as phrases, such as "a barrier in a divergent loop".

    The phrases go into stored dedup keys, so their wording must never change.
    """

    barriers: frozenset[str]  # each with the control flow around it
    jumps: frozenset[str]  # likewise, and only if there is a barrier
    others: frozenset[str]

    @property
    def all(self) -> frozenset[str]:
        return self.barriers | self.jumps | self.others

    @property
    def are_distinctive(self) -> bool:
        """Whether they can identify a bug. Many bugs leave plain arithmetic or a plain barrier."""
        return bool(self.all - {"a barrier"})

    @property
    def hold_across_symptoms(self) -> bool:
        """Whether the control flow is so particular that a hang and a wrong result are one bug."""
        return bool(self.barriers and self.jumps)


def traits_of(case: Case) -> Traits:
    program = case.program
    varying = _varying_symbols(case)
    barriers = [call for call in program.all(n.Call) if effect_of(call) == "barrier"]
    jumps = [jump for jump in program.all(n.Jump) if barriers and any(_controls(jump))]
    return Traits(
        frozenset(f"a barrier{_context(each, varying)}" for each in barriers),
        frozenset(f"a {each.keyword}{_context(each, varying)}" for each in jumps),
        frozenset(_others(case)),
    )


def _others(case: Case) -> Iterator[str]:
    """Yields the calls of builtins, structs passed by value and large arrays of a case."""
    for call in case.program.all(n.Call):
        if not call.callee.symbol and effect_of(call) not in ("barrier", "work-item"):
            is_vector = isinstance(call.type, Number) and call.type.lanes > 1
            yield f"{call.callee.text}(){' of a vector' * is_vector}"
    parameters = [each for entry in case.entries for each in entry.parameters]
    if any(isinstance(each.type, Record) for each in parameters):
        yield "a struct passed by value"
    for declarator in case.program.declarators:
        type_ = declarator.symbol.type
        is_local = n.function_of(declarator)
        layout = layout_of(type_) if isinstance(type_, Array) and is_local else None
        if layout and layout.size > _LARGE_BYTES:
            yield "a large array"


def _controls(node: n.Node) -> Iterator[n.If | n.Loop | n.Switch]:
    """Yields the branches and loops around a node, from the inside out.

    At the top of a function, it goes on from that function's first call.
    """
    seen: set[n.Node] = set()
    while node not in seen:
        seen.add(node)
        yield from (each for each in node.ancestors() if isinstance(each, n.If | n.Loop | n.Switch))
        function = n.function_of(node)
        node = next(iter(function.symbol.uses), node) if function else node


def _context(node: n.Node, varying: set[n.Symbol]) -> str:
    """Describes the control flow around a node.

    Nested branches count as one, since reductions join and part them at random.
    """
    levels: list[tuple[str, bool]] = []
    for control in _controls(node):
        kind = "loop" if isinstance(control, n.Loop) else "branch"
        varies = False
        if kind == "branch" and levels and levels[-1][0] == kind:
            varies = levels.pop()[1]
        levels.append((kind, varies or _varies(control.condition, varying)))
    return "".join(
        f" in a {'divergent' if varies else 'uniform'} {kind}" for kind, varies in levels
    )


def _varies(expression: n.Node | None, varying: set[n.Symbol]) -> bool:
    """Tells whether an expression may differ between the work-items of a group."""
    return any(
        name.symbol in varying
        if name.symbol
        else name.text.endswith(("local_id", "global_id", "linear_id"))
        for name in (expression.walk() if expression else ())
        if isinstance(name, n.Name)
    )


def _varying_symbols(case: Case) -> set[n.Symbol]:
    """Returns the variables and functions whose values may differ between a group's work-items."""
    program = case.program
    flows = list[tuple[n.Symbol, n.Node | None]]()
    for declarator in program.declarators:
        symbol = declarator.symbol
        flows.append((symbol, declarator.initializer))
        for use in symbol.uses:
            if n.changed_by(use.parent) is use:
                flows += [(symbol, use.parent), *((symbol, c.condition) for c in _controls(use))]
    for call in program.all(n.Call):
        if function := program.functions.get(call.callee.text):
            flows += zip(function.parameters, call.arguments, strict=False)
            flows.append((function.symbol, function.body))
    varying: set[n.Symbol] = set()
    while new := {s for s, source in flows if s not in varying and _varies(source, varying)}:
        varying |= new
    return varying
