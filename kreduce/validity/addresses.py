"""Finds the places in a source where a pointer is read as a number."""

from collections.abc import Iterator

from kreduce.syntax import nodes as n
from kreduce.syntax.access import is_changed_or_exposed, unions_of, whole_access
from kreduce.syntax.constants import integer_value
from kreduce.syntax.initializers import placements_in, types_along
from kreduce.syntax.program import Program
from kreduce.syntax.types import Array, Number, Pointer, Record, Type, is_bool, parts_of


def shown_addresses(program: Program) -> Iterator[n.Expression]:
    """Yields the expressions that make a number from a pointer."""
    holders = _unions_given_pointers(program)
    kinds: list[type[n.Expression]] = [n.Cast, n.Call, n.VectorLiteral, n.Reinterpretation]
    if holders:
        kinds.append(n.Member)
    for node in program.tree.all(*kinds):
        match node:
            case n.Cast(operand=n.Expression(type=Pointer(Pointer())), type=Pointer(Number())):
                yield node
            case n.Member() if not holders.isdisjoint(unions_of(node)):
                if _reads_a_number(node) and not _follows_a_store(program, node):
                    yield node
            case _ if converted_pointer(node):
                yield node


def converted_pointer(node: n.Expression) -> n.Expression | None:
    """Returns the pointer whose value an expression converts to a number, if it does."""
    match node:
        case n.Call(arguments=[operand]) if n.builtin_called(node).startswith("as_"):
            pass
        case n.Cast(operand=operand, type=Number()) if not is_bool(node.type):
            pass
        case n.VectorLiteral(items=[operand]) | n.Reinterpretation(operand=operand):
            pass
        case _:
            return None
    return operand if isinstance(operand.type, Pointer | Array) else None


def holds_pointers(type_: Type) -> bool:
    return any(isinstance(part, Pointer) for part in parts_of(type_))


def initial_pointers(program: Program) -> Iterator[tuple[Record, n.Expression]]:
    """Yields each pointer that an initializer list puts in a union, with that union."""
    for placement in placements_in(program.nodes):
        for path, type_, value in placement.values:
            if isinstance(type_, Pointer) and integer_value(value) is None:
                outer = types_along(placement.type, path)
                yield from ((t, value) for t in outer if isinstance(t, Record) and t.is_union)


def _unions_given_pointers(program: Program) -> set[Record]:
    unions = (symbol.type for symbol in program.symbols if symbol.kind == "tag")
    if not any(isinstance(t, Record) and t.is_union and holds_pointers(t) for t in unions):
        return set()
    stored = {
        union
        for each in program.all(n.Member)
        for union in unions_of(each)
        if holds_pointers(each.type)
        and (is_changed_or_exposed(each) or not isinstance(each.type, Pointer))
    }
    return stored | {union for union, _ in initial_pointers(program)}


def _reads_a_number(member: n.Member) -> bool:
    access = whole_access(member)
    user = access.parent
    is_only_set = isinstance(user, n.Assignment) and user.operator == "=" and user.target is access
    return not (holds_pointers(member.type) or is_only_set or isinstance(user, n.SizeOf))


def _follows_a_store(program: Program, member: n.Member) -> bool:
    """Tells whether the same member was set earlier in the block, with no pointer stored since."""
    statement = next(outer for outer in member.ancestors() if isinstance(outer, n.Statement))
    block = statement.parent
    earlier = block.items[: block.items.index(statement)] if isinstance(block, n.Block) else []
    for item in reversed(earlier):
        match item:
            case n.ExpressionStatement(expression=n.Assignment(_, "=", target)):
                if program.words_in(target.span) == program.words_in(member.span):
                    return True
        if any(map(_may_store_a_pointer, item.walk())):
            break
    return False


def _may_store_a_pointer(node: n.Node) -> bool:
    if isinstance(node, n.Call):
        return node.callee.symbol is not None
    target = n.changed_by(node)
    return isinstance(node, n.Label) or bool(target and holds_pointers(target.type))
