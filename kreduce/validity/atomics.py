"""Finds atomics whose order can show in the output, so that other orders are tried."""

from itertools import product
from typing import NamedTuple

from kreduce.case.case import Case
from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.access import effect_of, is_reassigned
from kreduce.syntax.constants import integer_value
from kreduce.syntax.program import Program
from kreduce.syntax.source import Place
from kreduce.syntax.types import Array, Number, Pointer


class _Access(NamedTuple):
    call: n.Call
    operation: str  # a key of `atomics` in grammars/opencl.toml
    memory: n.Symbol | None  # the buffer or variable that it works on; None if it may be any

    def may_meet(self, other: "_Access") -> bool:
        return None in (self.memory, other.memory) or self.memory is other.memory


def order_dependent_atomic(case: Case) -> Place | None:
    """Returns the place of the first atomic whose order can show in the output.

    Any two elements of one buffer are taken to be the same.
    """
    if case.launches and all(launch.work_items == 1 for _, launch in case.launches):
        return None
    program = case.program
    # An access is paired with itself too, since two work-items may both run it.
    for access, other in product(_accesses(case), repeat=2):
        is_open = access.may_meet(other) and not _are_ordered(case, access, other)
        if is_open and _depends_on(access, other):
            return program.source.place(access.call.start)
    return _unparsed_atomic(program)


def used_atomics(case: Case) -> list[n.Call]:
    """Lists the atomics that count, exchange or load, and whose result is used."""
    counting = (each for each in _accesses(case) if each.operation in ("sum", "store", "load"))
    return [each.call for each in counting if _is_used(each.call)]


def local_atomics(case: Case) -> list[n.Call]:
    """Lists the atomics on local memory, which no other work-group sees."""
    return [each.call for each in _accesses(case) if _is_local(each)]


def interruptible_atomics(case: Case) -> list[n.Call]:
    """Lists those of which a work-item may use two results, with others' turns in between."""
    used = [each for each in _accesses(case) if _is_used(each.call)]

    def is_repeated(access: _Access, other: _Access) -> bool:
        if access is not other:
            return access.may_meet(other) and not _are_ordered(case, access, other)
        function = n.function_of(access.call)
        is_in_a_loop = any(isinstance(outer, n.Loop) for outer in access.call.ancestors())
        return is_in_a_loop or bool(function and len(function.symbol.uses) > 1)

    repeated = {each.call for each in used if any(is_repeated(each, other) for other in used)}
    return [call for call in used_atomics(case) if call in repeated]


def _accesses(case: Case) -> list[_Access]:
    has_aliases = any(a.kind == "alias" for _, launch in case.launches for a in launch.arguments)
    return [
        _Access(call, operation, None if has_aliases else _memory_of(call.arguments[0]))
        for call in case.program.all(n.Call)
        if effect_of(call) == "atomic" and call.arguments
        if (operation := grammar.atomic_operation(call.callee.text))
    ]


def _are_ordered(case: Case, access: _Access, other: _Access) -> bool:
    """Tells whether two accesses lie in different kernels, or a shared barrier parts them."""
    kernel = _launched_kernel(access.call)
    other_kernel = _launched_kernel(other.call)
    if not (kernel and other_kernel):
        return False
    if kernel is not other_kernel:
        return True
    is_one_group = bool(case.launches) and all(launch.groups == 1 for _, launch in case.launches)
    if not (is_one_group or _is_local(access)):
        return False
    first, second = sorted((access.call.start, other.call.start))
    return any(
        first < statement.start < second and effect_of(statement.expression) == "barrier"
        for statement in kernel.body.items
        if isinstance(statement, n.ExpressionStatement) and statement.expression
    )


def _launched_kernel(node: n.Node) -> n.Function | None:
    """Returns the function around a node, if it is a kernel that no other function calls."""
    function = n.function_of(node)
    is_launched = function and function.is_kernel and not function.declarator.symbol.uses
    return function if is_launched else None


def _is_local(access: _Access) -> bool:
    type_ = access.call.arguments[0].type
    if isinstance(type_, Pointer):
        return type_.space == "local"
    # An array's type has no address space, but one that a kernel declares is not global.
    memory = access.memory
    return bool(memory and memory.kind == "variable" and n.function_of(memory.declarators[0]))


def _depends_on(access: _Access, other: _Access) -> bool:
    """Tells whether it matters to `access` that `other` comes before it and not after it."""
    if other.operation == "load":
        return False
    if _is_used(access.call):  # the result is the value that the object had before
        return True
    if access.operation == "load":
        return False
    if access.operation != other.operation:
        return True
    if access.operation in ("store", "compare"):
        values = _stored_constants(access)
        return None in values or values != _stored_constants(other)
    # A sum of floats is rounded after each term.
    type_ = access.call.type
    return access.operation == "sum" and isinstance(type_, Number) and type_.is_float


def _stored_constants(access: _Access) -> list[int | None]:
    """Lists the value to compare with, if any, and the value to store; None for a variable."""
    count = 2 if access.operation == "compare" else 1
    return [integer_value(each) for each in access.call.arguments[1 : 1 + count]] or [None]


def _is_used(value: n.Node) -> bool:
    """Tells whether anything reads the value of an expression."""
    match parent := value.parent:
        case n.ExpressionStatement():
            return False
        case n.Loop(condition=condition):
            return value is condition
        case n.Binary(operator=",", left=left) if value is left:
            return False
        case n.Binary(operator="&&" | "||", left=condition) | n.Conditional(condition=condition):
            return value is condition or _is_used(parent)
        case n.Parenthesized() | n.Cast() | n.Binary(operator=","):
            return _is_used(parent)
        case n.Declarator(symbol=variable):
            return bool(variable.uses)
    return True


def _memory_of(address: n.Expression) -> n.Symbol | None:
    """Returns the kernel's parameter, or the variable, that an address points into."""
    match address:
        case n.Parenthesized(inner=inner) | n.Cast(operand=inner):
            return _memory_of(inner)
        case n.Binary(operator="+" | "-", left=n.Expression(type=Pointer() | Array()) as inner):
            return _memory_of(inner)
        case n.Unary(operator="&", operand=place):
            return _memory_holding(place)
        case n.Expression(type=Array()):
            return _memory_holding(address)
        case n.Identifier(symbol=n.Symbol(kind="parameter") as symbol):
            return symbol if _launched_kernel(address) and not is_reassigned(symbol) else None
    return None


def _memory_holding(place: n.Expression) -> n.Symbol | None:
    match n.bare(place):
        case n.Identifier(symbol=symbol):
            return symbol
        case n.Index(base=address) | n.Unary(operator="*", operand=address):
            return _memory_of(address)
        case n.Member(base=base):
            return _memory_of(base) if isinstance(base.type, Pointer) else _memory_holding(base)
    return None


def _unparsed_atomic(program: Program) -> Place | None:
    """Finds an atomic in code that the parser cannot read, where its result may be used."""
    for unread in (*program.all(n.OpaqueStatement), *program.all(n.OpaqueExpression)):
        for token in program.tokens_in(unread.span):
            if grammar.atomic_operation(token.text):
                return program.source.place(token.start)
    return None
