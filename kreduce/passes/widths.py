"""This module groups the values that must have the same number of lanes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import networkx as nx

from kreduce.syntax import grammar, swizzles
from kreduce.syntax import nodes as n
from kreduce.syntax.access import fields_of, record_of
from kreduce.syntax.initializers import placement_of, types_along
from kreduce.syntax.program import Program
from kreduce.syntax.types import UNKNOWN, Array, Number, Pointer, Record, Type, parts_of

Value = n.Expression | n.Symbol


def carried_lanes(type_: Type) -> int:
    """Returns a type's width, looking through arrays and pointers; 0 if it holds no number."""
    while isinstance(type_, (Pointer, Array)):
        type_ = type_.target if isinstance(type_, Pointer) else type_.element
    return swizzles.width(type_)


def is_lanewise(call: n.Call) -> bool:
    """Tells whether each lane of a call's result depends only on that lane of its arguments."""
    name = call.callee.text
    lanes = swizzles.width(call.type)
    # `as_` does not widen a scalar, but cuts it up.
    widths = (lanes,) if name.startswith("as_") else (1, lanes)
    fits = all(carried_lanes(argument.type) in widths for argument in call.arguments)
    return bool(lanes and fits and not call.callee.symbol and grammar.LANEWISE.fullmatch(name))


@dataclass(frozen=True)
class Group:
    """A group holds the symbols and expressions whose width can only change together."""

    lanes: int
    symbols: list[n.Symbol]
    expressions: list[n.Expression]  # parents first
    made_to_fit: set[n.Expression]  # those whose width follows their operands' or declaration's
    taken_as_is: set[n.Expression]  # those whose user follows their width


def width_groups(program: Program) -> list[Group]:
    """Returns the groups, except those whose width something unknown, like opaque code, fixes."""
    vectors = [each for each in program.all(n.Expression) if carried_lanes(each.type) > 1]
    links = _Links(program, vectors)
    declared = (symbol for symbol in program.symbols if symbol.kind != "typedef")
    values: list[Value] = [*dict.fromkeys(declared), *vectors]
    members: dict[Value, list[Value]] = {}
    for value in values:
        is_callee = (
            isinstance(value, n.Identifier) and value.symbol and value.symbol.kind == "function"
        )
        if carried_lanes(value.type) > 1 and not is_callee:
            members.setdefault(links.sets[value], []).append(value)
    return [
        Group(
            carried_lanes(group[0].type),
            [value for value in group if isinstance(value, n.Symbol)],
            [value for value in group if isinstance(value, n.Expression)],
            links.made_to_fit,
            links.taken_as_is,
        )
        for group in members.values()
        if links.fixed.isdisjoint(group)
    ]


class _Links:
    """This links the values that share a width, and notes those whose width is fixed."""

    def __init__(self, program: Program, vectors: list[n.Expression]) -> None:
        self.sets: nx.utils.UnionFind[Value] = nx.utils.UnionFind()
        self.made_to_fit: set[n.Expression] = set()
        self.taken_as_is: set[n.Expression] = set()
        self._fields = fields_of(program)
        self.fixed: set[Value] = {field for (r, _), field in self._fields.items() if r.is_union}
        near_a_vector = {*vectors, *(each.parent for each in vectors)}
        for node in program.nodes:
            is_operation = isinstance(node, n.Expression) and not isinstance(node, (n.Call, n.Cast))
            if is_operation and node not in near_a_vector:
                continue
            if not isinstance(node, n.Expression) or node.type != UNKNOWN:
                for values in self._sharing_a_width(node):
                    self._link(node, values)
            if isinstance(node, n.Name) and not isinstance(node, n.Identifier) and node.symbol:
                self.fixed.add(node.symbol)

    def _link(self, node: n.Node, values: Sequence[Value]) -> None:
        vectors = [value for value in values if carried_lanes(value.type) > 1]
        if any(value.type == UNKNOWN for value in values):
            self.fixed.update(vectors)
        elif len({carried_lanes(value.type) for value in vectors}) == 1:
            self.sets.union(*vectors)
            for value in vectors:
                if isinstance(value, n.Expression):
                    (self.made_to_fit if value is node else self.taken_as_is).add(value)

    def _sharing_a_width(self, node: n.Node) -> Iterator[Sequence[Value]]:
        match node:
            case n.Identifier(symbol=n.Symbol() as symbol) if symbol.kind != "function":
                yield node, symbol
            case n.Binary(operator=","):
                yield node, node.right
            case n.StatementExpression(value=n.Expression() as value):
                yield node, value
            case n.Index() if not isinstance(node.base.type, Number):
                yield node, node.base
            case n.Member() if (record := record_of(node)) and (record, node.name) in self._fields:
                yield node, self._fields[record, node.name]
            case n.Cast(operand=n.InitializerList()):
                yield from self._initialized(node, node.type, node.operand)
            case n.Cast(operand=operand) | n.VectorLiteral(items=[operand]):
                yield node, operand
            case n.Parenthesized() | n.Unary() | n.Binary() | n.Assignment() | n.Conditional():
                yield node, *(each for each in node.children() if isinstance(each, n.Expression))
            case n.Call(callee=n.Identifier(symbol=n.Symbol() as function)):
                yield node, function
                for declarator in function.declarators:
                    parameters = (parameter.symbol for parameter in declarator.parameters)
                    yield from zip(parameters, node.arguments, strict=False)
            case n.Call(callee=n.Identifier(text=name)):
                if is_lanewise(node) or grammar.ANY_WIDTH.fullmatch(name):
                    yield node, *node.arguments
            case n.Jump(value=n.Expression() as value) if outer := n.function_of(node):
                yield outer.symbol, value
            case n.Declaration():  # its names share one spelling of their type
                yield [declarator.symbol for declarator in node.declarators]
            case n.Declarator(symbol=symbol):
                first = symbol.declarators[0].parameters
                yield from (
                    (a.symbol, b.symbol) for a, b in zip(first, node.parameters, strict=False)
                )
                if node.initializer:
                    yield from self._initialized(symbol, symbol.type, node.initializer)

    def _initialized(
        self, owner: Value, type_: Type, value: n.Expression
    ) -> Iterator[Sequence[Value]]:
        is_plain = all(carried_lanes(part) <= 1 and part != UNKNOWN for part in parts_of(type_))
        if is_plain and isinstance(value, n.InitializerList):
            return
        placement = placement_of(type_, value)
        if placement is None:
            self.fixed.add(owner)
            return
        for path, _, item in placement.values:
            holder = owner
            for part, step in zip(types_along(type_, path), path, strict=False):
                if isinstance(part, Record):
                    holder = self._fields.get((part, str(step)), holder)
            if isinstance(item, n.InitializerList):
                self.fixed.add(holder)
            else:
                yield holder, item
