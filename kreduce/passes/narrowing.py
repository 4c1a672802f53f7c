"""This module rewrites a group of vectors, and their data, to keep only some of their lanes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.case.case import Case, Change, Edit
from kreduce.case.launch import Launch
from kreduce.passes import splices as s
from kreduce.passes.widths import Group
from kreduce.syntax import nodes as n
from kreduce.syntax import swizzles
from kreduce.syntax.access import fields_of, is_written
from kreduce.syntax.layout import LANES, layout_of
from kreduce.syntax.precedence import ASSIGNMENT, PREFIX, fitted, precedence
from kreduce.syntax.source import Lanes, Narrowed, Pieces, Span, Splice
from kreduce.syntax.types import NUMBERS, Array, Number, Record, Type, dereferenced


class _CannotNarrowError(Exception):
    pass


def narrowed(case: Case, group: Group, kept: Lanes) -> Edit | None:
    """Returns the edit that keeps these lanes of a group, or None if it cannot be written."""
    narrowing = _Narrowing(case, group, kept)
    try:
        return Edit(tuple(narrowing.splices()), tuple(narrowing.changes()))
    except _CannotNarrowError:
        return None


def _is_transfer(node: n.Node | None, prefix: str) -> bool:
    """Tells whether a node calls `vloadN` or `vstoreN`, whichever `prefix` names."""
    name = n.builtin_called(node)
    return name.startswith(prefix) and swizzles.lanes_named_in(name) > 0


class _Narrowing:
    def __init__(self, case: Case, group: Group, kept: Lanes) -> None:
        self.case = case
        self.program = case.program
        self.group = group
        self.kept = kept
        self.members = set(group.expressions)
        self.transfers: list[n.Call] = []

    def splices(self) -> Iterator[Splice]:
        for declarator in (each for symbol in self.group.symbols for each in symbol.declarators):
            yield self._declared_type(declarator)
            if name := self.program.name_of(declarator):
                yield self._renamed(name, declarator.symbol.name)
        for node in self.group.expressions:
            yield from self._adapt_user(node)  # first, since it encloses the other
            yield from self._narrow_producer(node)

    def _renamed(self, token: Span, text: str) -> Splice:
        return Splice(*token, (Narrowed(text, token.start, self.kept),))

    def _declared_type(self, declarator: n.Declarator) -> Splice:
        match owner := declarator.parent:
            case n.Declaration(declarators=[first, *_]) | n.Function(declarator=first):
                return self._retyped(Span(owner.start, first.start), owner.type_parts)
        return self._retyped(declarator.span, declarator.type_parts)

    def _retyped(self, specifiers: Span, parts: list[n.Node]) -> Splice:
        named = {
            part.text: part.symbol.type
            for part in parts
            if isinstance(part, n.Name) and part.symbol
        }
        for token in self.program.tokens_in(specifiers):
            if isinstance(type_ := named.get(token.text, NUMBERS.get(token.text)), Number):
                return self._renamed(Span(token.start, token.end), self._narrow(type_))
        raise _CannotNarrowError

    def _narrow(self, type_: Type) -> str:
        if not isinstance(type_, Number):
            raise _CannotNarrowError
        return str(Number(type_.scalar, len(self.kept)))

    def _narrow_producer(self, node: n.Expression) -> Iterator[Splice]:
        """Makes an expression produce only the kept lanes."""
        match node:
            case n.VectorLiteral():
                yield self._literal(node)
            case n.Cast() if node in self.group.made_to_fit:
                yield self._retyped(node.type_name.span, node.type_name.parts)
            case n.Member() if swizzles.selected(node):
                yield self._swizzle(node)
            case n.Call() if _is_transfer(node, "vload"):
                yield self._transfer(node)
            case n.Call(callee=n.Identifier(symbol=None)) if node in self.group.made_to_fit:
                name = swizzles.with_width(node.callee.text, len(self.kept))
                yield self._renamed(node.callee.span, name)
            case _ if node in self.group.made_to_fit:
                pass
            case _ if isinstance(node.type, Number) and not is_written(node):
                yield node.replaced_by(*s.swizzled(node, self.kept))
            case _:
                raise _CannotNarrowError

    def _adapt_user(self, node: n.Expression) -> Iterator[Splice]:
        """Adapts the code that uses an expression to its new width."""
        match user := node.parent:
            case _ if node in self.group.taken_as_is:
                pass
            case n.ExpressionStatement() | n.Loop() | n.SizeOf() | n.Binary(operator=","):
                pass
            case n.Member() if swizzles.selected(user):
                if user not in self.members:
                    yield self._swizzle(user)
            case n.Call() if _is_transfer(user, "vstore") and node is user.arguments[0]:
                yield self._transfer(user)
            case _ if isinstance(node.type, Number) and not is_written(node):
                yield node.replaced_by(*self._widened(node))
            case _:
                raise _CannotNarrowError

    def _position(self, lane: int) -> int:
        """Returns a lane's new number. The first kept lane stands in for one that is gone."""
        return self.kept.index(lane) if lane in self.kept else 0

    def _widened(self, node: n.Expression) -> Pieces:
        if len(self.kept) == 1:
            return fitted((f"({node.type})(", node.span, ")"), PREFIX, node)
        return s.swizzled(node, [self._position(lane) for lane in range(self.group.lanes)])

    def _swizzle(self, member: n.Member) -> Splice:
        lanes = swizzles.selected(member)
        base = member.base
        if member in self.members:
            lanes = tuple(lanes[lane] for lane in self.kept)
        name = self.program.tokens_in(member.span)[-1]
        positions = lanes
        base_lanes = swizzles.width(base.type)
        origin = lanes
        if base in self.members:
            if is_written(member) and not set(lanes) <= set(self.kept):
                return self._without_store(member, lanes)
            positions = tuple(map(self._position, lanes))
            base_lanes = len(self.kept)
            origin = self.kept
        if positions == tuple(range(base_lanes)):
            return member.replaced_by(base.span)
        if base_lanes == 1:
            assert isinstance(base.type, Number)
            splat = f"({Number(base.type.scalar, len(lanes))})(", base.span, ")"
            return s.rewrite(member, splat, PREFIX)
        text = swizzles.spelled(positions, member.name)
        piece = Narrowed(text, name.start, origin) if base in self.members else text
        return Splice(name.start, name.end, (piece,))

    def _without_store(self, member: n.Member, lanes: Lanes) -> Splice:
        statement = member.parent and member.parent.parent
        if not (isinstance(statement, n.ExpressionStatement) and set(lanes).isdisjoint(self.kept)):
            raise _CannotNarrowError
        return s.delete_statement(statement)

    def _literal(self, literal: n.VectorLiteral) -> Splice:
        items = []
        first = 0
        for item in literal.items:
            lanes = range(first, first := first + swizzles.width(item.type))
            left = [lane - lanes.start for lane in lanes if lane in self.kept]
            if len(literal.items) == 1 or len(left) == len(lanes):
                items.append((item, s.as_is(item)))
            elif left:
                items.append((item, s.swizzled(item, left)))
        if len(literal.items) > 1 and first != self.group.lanes:
            raise _CannotNarrowError
        assert isinstance(literal.type, Number)
        item, pieces = items[0]
        scalar = item.type.scalar if isinstance(item.type, Number) else None
        if len(self.kept) == 1 and scalar == literal.type.scalar:
            return s.rewrite(literal, pieces, precedence(item))
        name = Narrowed(self._narrow(literal.type), literal.type_name.start, self.kept)
        return literal.replaced_by("(", name, ")(", *s.listed(each for _, each in items), ")")

    def _transfer(self, call: n.Call) -> Splice:
        self.transfers.append(call)
        name = swizzles.with_width(call.callee.text, len(self.kept))
        match name, call.arguments:
            case "vload", [offset, pointer]:
                return call.replaced_by(*s.as_postfix(pointer), "[", offset.span, "]")
            case "vstore", [value, offset, pointer]:
                pieces = *s.as_postfix(pointer), "[", offset.span, "] =", value.span
                return s.rewrite(call, pieces, ASSIGNMENT)
        return self._renamed(call.callee.span, name)

    def changes(self) -> Iterator[Change]:
        """Yields the changes to the arguments' data. `splices` must have run first."""
        function = self.case.function
        symbols = set(self.group.symbols)
        fields = {key for key, field in fields_of(self.program).items() if field in symbols}
        pointers = {call.arguments[-1] for call in self.transfers}
        for symbol in function.parameters if function and self.case.launch else ():
            type_ = dereferenced(symbol.type)
            if symbol in symbols or (fields and isinstance(type_, Record)):
                apply = partial(_with_lanes_first, symbol.name, type_, fields, self.kept)
                yield Change(symbol.name, self.kept, apply)
            elif symbol.uses and pointers.issuperset(symbol.uses) and isinstance(type_, Number):
                apply = partial(_with_columns, symbol.name, type_, self.group.lanes, self.kept)
                yield Change(symbol.name, self.kept, apply)


def _with_lanes_first(
    name: str, type_: Type, fields: set[tuple[Record, str]], kept: Lanes, launch: Launch
) -> Launch:
    """Moves the kept lanes to the front of each vector in an argument.

    The other lanes are dropped when the argument is converted to its new type.
    """

    def move(values: NDArray[Any], inner: Type, is_narrowed: bool) -> None:
        match inner:
            case Number() if is_narrowed:
                values[LANES][..., : len(kept)] = values[LANES][..., kept]
            case Array(element):
                move(values, element, is_narrowed)
            case Record():
                for field, field_type in inner.fields.items():
                    move(values[field], field_type, (inner, field) in fields)

    argument = launch.argument(name)
    layout = layout_of(type_)
    if not (argument and layout) or len(argument.data) % layout.size:
        return launch
    data = bytearray(argument.data)
    move(np.frombuffer(data, layout.dtype), type_, True)
    return launch.having(replace(argument, data=bytes(data)))


def _with_columns(name: str, scalar: Number, lanes: int, kept: Lanes, launch: Launch) -> Launch:
    """Keeps only some lanes of a scalar buffer that `vloadN` or `vstoreN` accesses."""
    argument = launch.argument(name)
    if not argument or not (rows := len(argument.data) // (scalar.dtype.itemsize * lanes)):
        return launch
    table = np.frombuffer(argument.data, scalar.dtype, rows * lanes).reshape(rows, lanes)
    return launch.having(replace(argument, data=table[:, kept].tobytes(), element=scalar))
