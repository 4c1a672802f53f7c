"""Follows addresses through assignments and calls, without regard to the order of statements.

The answers may name more than a pointer can really reach, but never less. Pointers that are kept
in fields or arrays, or whose own address is taken, are not told apart.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from kreduce.case.case import Case
from kreduce.syntax import nodes as n
from kreduce.syntax.access import base_of, steps_to, unions_of, user_of
from kreduce.syntax.constants import integer_value
from kreduce.syntax.initializers import placement_of
from kreduce.syntax.types import UNKNOWN, Array, Number, Pointer, Record, Type, parts_of


class Variable(NamedTuple):
    """This is the address of a declared object, or of a part of it."""

    symbol: n.Symbol
    part: Type  # the type of the part, or of the outermost union around it


class Buffer(NamedTuple):
    """This is the memory that a launch passes to a kernel, under one parameter or several."""

    kernel: str
    name: str
    space: str


class Elsewhere(Enum):
    """These are the origins of a pointer that have no name."""

    MEMORY = "any pointer that is kept in memory"
    UNKNOWN = "a number, a literal or opaque code"


# A symbol stands for what a pointer variable holds, or for what a function returns.
Origin = Variable | Buffer | n.Symbol | Elsewhere
Origins = frozenset[Origin]
_FOLLOWED = (
    n.Assignment,
    n.Declarator,
    n.Cast,
    n.Jump,
    n.Call,
    n.OpaqueStatement,
    n.OpaqueExpression,
)


class PointerFlow:
    """This knows, for each variable and function, where the pointers that it gets come from."""

    def __init__(self, case: Case) -> None:
        self._assigned: dict[Origin, set[Origin]] = defaultdict(set)
        self._passed: dict[Origin, set[Origin]] = defaultdict(set)
        self._targets: dict[Origins, Origins] = {}
        self._converted: set[Origin] = set()
        self.casts_to_records = False
        for kernel, launch in case.launches:
            function = case.program.functions.get(kernel)
            for parameter in function.parameters if function else ():
                argument = launch.argument(parameter.name)
                if argument and isinstance(parameter.type, Pointer):
                    name = argument.detail if isinstance(argument.detail, str) else argument.name
                    self._passed[parameter].add(Buffer(kernel, name, parameter.type.space))
        for symbol in case.program.symbols:
            if _is_kept_in_memory(symbol):
                self._assigned[symbol].add(Elsewhere.MEMORY)
                self._assigned[Elsewhere.MEMORY].add(symbol)
        for node in case.program.tree.all(*_FOLLOWED):
            self._follow(node)
        # These are the objects whose address is cast, or is converted to another type.
        self.converted = self._reached(self._converted)

    def _follow(self, node: n.Node) -> None:
        match node:
            case n.Assignment(_, "=", target, value) if _may_be_a_pointer(target):
                name = n.bare(target)
                variable = name.symbol if isinstance(name, n.Identifier) else None
                self._assigned[variable or Elsewhere.MEMORY] |= self._given(target.type, value)
            case n.Declarator(symbol=symbol, initializer=n.Expression() as value):
                self._initialize(symbol, symbol.type, value)
            case n.Cast(operand=n.InitializerList() as values):
                self._initialize(Elsewhere.MEMORY, node.type, values)
            case n.Cast(type=Pointer(target)):
                self._converted |= (origins := origins_of(node.operand))
                self.casts_to_records |= isinstance(target, Record) and bool(origins)
            case n.Jump(value=n.Expression() as value) if _may_be_a_pointer(value):
                if function := n.function_of(node):
                    self._assigned[function.symbol] |= self._given(function.symbol.type, value)
            case n.Call(callee=n.Identifier(symbol=n.Symbol() as callee)):
                for declarator in callee.declarators:
                    for each, value in zip(declarator.parameters, node.arguments, strict=False):
                        if isinstance(each.symbol.type, Pointer):
                            self._passed[each.symbol] |= self._given(each.symbol.type, value)
            case n.OpaqueStatement() | n.OpaqueExpression():
                named = [name.symbol for name in node.names if name.symbol]
                parameters = (p.symbol for s in named for d in s.declarators for p in d.parameters)
                holders: list[Origin] = [Elsewhere.MEMORY, *named, *parameters]
                for holder in holders:
                    self._assigned[holder].add(Elsewhere.UNKNOWN)

    def _initialize(self, holder: Origin, type_: Type, value: n.Expression) -> None:
        parts = list(parts_of(type_))
        if all(isinstance(part, (Number, Array, Record)) for part in parts):
            return
        is_a_table = isinstance(type_, Array) and not any(isinstance(p, Record) for p in parts)
        if is_a_table and isinstance(parts[-1], Pointer):
            for item in _values_in(value):  # it does not matter which element each one sets
                self._assigned[Elsewhere.MEMORY] |= self._given(parts[-1], item)
            return
        placement = placement_of(type_, value)
        for path, part, item in placement.values if placement else ():
            if isinstance(part, Pointer):
                self._assigned[Elsewhere.MEMORY if path else holder] |= self._given(part, item)
        if not placement:
            self._assigned[Elsewhere.MEMORY].add(Elsewhere.UNKNOWN)

    def _given(self, type_: Type, value: n.Expression) -> Origins:
        """Returns a value's origins, and notes whether it is converted on its way."""
        origins = origins_of(value)
        if isinstance(type_, Pointer) and type_.target != pointee(value.type):
            self._converted |= origins
            self.casts_to_records |= isinstance(type_.target, Record) and bool(origins)
        return origins

    def targets(self, origins: Origins) -> Origins:
        """Returns the variables and buffers that a pointer may reach, and UNKNOWN if not all."""
        if origins not in self._targets:
            self._targets[origins] = self._reached(origins)
        return self._targets[origins]

    def _reached(self, origins: Iterable[Origin]) -> Origins:
        reached = _closure(origins, self._sources)
        return frozenset(o for o in reached if o is not Elsewhere.MEMORY and not _is_holder(o))

    def _sources(self, holder: Origin) -> set[Origin]:
        return self._assigned.get(holder, set()) | self._passed.get(holder, set())

    def named_targets(self, origins: Origins) -> list[n.Symbol]:
        """Lists the variables whose address gets to a pointer without being kept in memory."""
        reached = _closure(origins, lambda each: self._sources(each) if _is_holder(each) else ())
        symbols = {each.symbol for each in reached if isinstance(each, Variable)}
        return sorted(symbols, key=lambda symbol: symbol.declarators[0].start)

    def basis(
        self, origins: Origins, pointers: Sequence[n.Symbol], function: n.Symbol | None = None
    ) -> n.Symbol | None:
        """Returns the one of some pointers from which alone another is derived, if any.

        If they are the parameters of a `function`, what it returns is no longer based on them.
        """
        ends: Collection[Origin | None] = (*pointers, function)

        def sources(each: Origin) -> Iterable[Origin]:
            if each in ends:
                return self._assigned.get(each, ()) if function and each is not function else ()
            return self._sources(each) if _is_holder(each) else ()

        reached = [o for o in _closure(origins, sources) if o in ends or not _is_holder(o)]
        return next((each for each in pointers if [each] == reached), None)

    def is_apart(self, origins: Origins, pointer: n.Symbol) -> bool:
        """Tells whether a pointer is sure not to be derived from another."""
        return _closure(origins, self._sources).isdisjoint({pointer, Elsewhere.UNKNOWN})


def _is_kept_in_memory(symbol: n.Symbol) -> bool:
    """Tells whether a pointer variable is used, and has its address taken or an address space."""
    if not isinstance(symbol.type, Pointer) or symbol.kind == "function":
        return False
    uses = (use for use in symbol.uses if isinstance(use, n.Identifier))
    users = map(user_of, uses)
    return any(symbol.space or (isinstance(u, n.Unary) and u.operator == "&") for u in users)


def _values_in(initializer: n.Expression) -> list[n.Expression]:
    if isinstance(initializer, n.InitializerList) and initializer.items:
        return [value for item in initializer.items for value in _values_in(item)]
    return _values_in(initializer.value) if isinstance(initializer, n.Designated) else [initializer]


def _is_holder(origin: Origin) -> bool:
    return isinstance(origin, n.Symbol)


def _closure(start: Iterable[Origin], step: Callable[[Origin], Iterable[Origin]]) -> set[Origin]:
    reached = set(start)
    pending = list(reached)
    while pending:
        new = set(step(pending.pop())) - reached
        reached |= new
        pending += new
    return reached


def _may_be_a_pointer(node: n.Expression) -> bool:
    return isinstance(node.type, Pointer | Array) or node.type == UNKNOWN


def pointee(type_: Type) -> Type:
    match type_:
        case Pointer(inner) | Array(inner):
            return inner
    return UNKNOWN


def origins_of(pointer: n.Expression) -> Origins:
    """Returns what the value of an expression comes from directly."""
    pointer = n.bare(pointer)
    if isinstance(pointer.type, Array):
        return origins_of_address(pointer)
    if isinstance(pointer, n.Unary) and pointer.operator == "&":
        return origins_of_address(pointer.operand)
    match pointer:
        case n.Identifier(symbol=n.Symbol(type=Pointer()) as symbol):
            return frozenset({symbol})
        case n.Call(callee=n.Identifier(symbol=n.Symbol(type=Pointer()) as symbol)):
            return frozenset({symbol})
        case n.Cast(operand=inner) | n.Assignment(operator="=", value=inner):
            return origins_of(inner)
        case n.Assignment(target=inner) | n.Unary(operator="++" | "--", operand=inner):
            return origins_of(inner)
        case n.Binary(operator=",", right=inner):
            return origins_of(inner)
        case n.StatementExpression(value=n.Expression() as inner):
            return origins_of(inner)
        case n.Conditional(then=a, otherwise=b) | n.Binary(_, "?:", a, b):
            return origins_of(a) | origins_of(b)
        case n.Binary(_, "+" | "-", left, right) if isinstance(pointer.type, Pointer):
            return origins_of(left if isinstance(left.type, Pointer | Array) else right)
        case n.Expression(type=Pointer()) if base_of(pointer):
            return frozenset({Elsewhere.MEMORY})
        case n.Identifier(text="NULL"):
            return frozenset()
    return frozenset() if integer_value(pointer) == 0 else frozenset({Elsewhere.UNKNOWN})


def origins_of_address(place: n.Expression) -> Origins:
    """Returns what the address of an lvalue comes from directly."""
    steps = steps_to(place)
    if pointer := base_of(steps[-1]):
        return origins_of(pointer)
    if not (isinstance(name := steps[-1], n.Identifier) and name.symbol):
        return frozenset({Elsewhere.UNKNOWN})
    return frozenset({Variable(name.symbol, (unions_in(steps) or [place.type])[-1])})


def unions_in(steps: Iterable[n.Expression]) -> list[Type]:
    """Lists the unions of which some steps take a member."""
    return [union for step in steps for union in unions_of(step)]
