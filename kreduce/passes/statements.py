"""These passes delete statements and unwrap control flow."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator

from kreduce.case.case import Case, Edit
from kreduce.case.facts import Facts, branches_of
from kreduce.passes import splices as s
from kreduce.syntax import nodes as n
from kreduce.syntax.caching import once_per_program
from kreduce.syntax.program import Program
from kreduce.syntax.source import Span, Splice


def delete_statements(case: Case) -> Iterator[Edit]:
    for statement in case.program.last_first(n.Statement):
        if not _is_needed_to_compile(statement):
            yield s.edit(s.delete_statement(statement))


def delete_unvisited(case: Case, facts: Facts) -> Iterator[Edit]:
    """Deletes the branches and loops that no work-item enters on the reference."""
    visits = facts.count_visits()
    for name, branch in branches_of(case.program):
        if visits.get(name) == 0 and (owner := branch.parent):
            if isinstance(owner, n.If) and owner.otherwise:
                other = owner.otherwise if branch is owner.then else owner.then
                yield s.edit(owner.replaced_by(other.span))
            else:
                yield s.edit(s.delete_statement(owner))


def _is_needed_to_compile(statement: n.Statement) -> bool:
    parent = statement.parent
    match statement:
        case n.Function():
            return True  # unless it is unused, which delete_unused sees
        case n.Declaration() if isinstance(parent, n.Declarator):
            return True  # a field, which delete_fields takes with its uses
        case n.Block():
            return isinstance(parent, n.Function | n.StatementExpression)
        case n.Result():
            return bool(parent and parent.parent and _is_used(parent.parent))
        case n.Jump(value=n.Expression()):
            return isinstance(parent, n.Block) and isinstance(parent.parent, n.Function)
        case n.Declaration():
            types = (node for part in statement.type_parts for node in part.walk())
            inside = (*statement.declarators, *types)
            return any(_is_needed(x, statement) for x in inside if isinstance(x, n.Declarator))
    return False


def _is_needed(declarator: n.Declarator, statement: n.Statement) -> bool:
    """Tells whether a use outside a statement needs this declarator of it."""
    symbol = declarator.symbol
    if symbol.kind != "function":
        return any(not statement.start <= use.start < statement.end for use in symbol.uses)
    definitions = [each for each in symbol.declarators if isinstance(each.parent, n.Function)]
    is_first = declarator is symbol.declarators[0] and bool(definitions)
    return is_first and any(use.start < definitions[0].start for use in symbol.uses)


def _is_used(value: n.Node) -> bool:
    return not isinstance(value.parent, n.ExpressionStatement)


def unwrap_branches(case: Case) -> Iterator[Edit]:
    for node in case.program.last_first(n.Statement):
        if isinstance(node, n.If):
            for branch in filter(None, (node.then, node.otherwise)):
                yield s.edit(node.replaced_by(branch.span))
            if node.otherwise:
                negated = s.negated(node.condition)
                yield s.edit(node.replaced_by("if (", *negated, ")", node.otherwise.span))
        elif isinstance(node, n.Switch):
            yield s.edit(node.replaced_by(*s.copy_with(node.body.span, exits_of(case, node))))


def exits_of(case: Case, owner: n.Loop | n.Switch) -> list[Splice]:
    """Deletes the jumps and labels that mean nothing without this loop or switch."""
    return [s.delete_statement(node) for node in _exits(case.program).get(owner, ())]


@once_per_program
def _exits(program: Program) -> dict[n.Node | None, list[n.Statement]]:
    exits: dict[n.Node | None, list[n.Statement]] = {}
    for node in program.all(n.Statement):
        match node:
            case n.Jump(keyword="break"):
                binds_to: tuple[type[n.Node], ...] = (n.Loop, n.Switch)
            case n.Jump(keyword="continue"):
                binds_to = (n.Loop,)
            case n.Label():
                binds_to = (n.Switch,)
            case _:
                continue
        owner = next((outer for outer in node.ancestors() if isinstance(outer, binds_to)), None)
        exits.setdefault(owner, []).append(node)
    return exits


def unwrap_blocks(case: Case) -> Iterator[Edit]:
    repeated = _repeated_names(case.program)
    for block in case.program.all(n.Block):
        if isinstance(whole := block.parent, n.StatementExpression):
            yield from _without_statement_expression(
                whole, repeated.isdisjoint(_declared_in(block))
            )
            continue
        if isinstance(block.parent, n.Function) or not block.items:
            continue
        is_one_statement = len(block.items) == 1 and not isinstance(block.items[0], n.Declaration)
        if s.stands_in_a_list(block) or (is_one_statement and not _holds_off_an_else(block)):
            inside = Span(block.items[0].start, block.items[-1].end)
            yield s.edit(Splice(block.start, inside.start), Splice(inside.end, block.end))


def _declared_in(block: n.Block) -> Iterator[n.Symbol]:
    declarations = (item for item in block.items if isinstance(item, n.Declaration))
    return (each.symbol for item in declarations for each in item.declarators)


def _repeated_names(program: Program) -> set[n.Symbol]:
    """Returns the variables that share their name with another of the same function."""
    starts = [item.start for item in program.tree.items]
    names = {
        each.symbol: (bisect_right(starts, each.start), each.symbol.name)
        for each in program.declarators
        if each.symbol.kind in ("variable", "parameter")
    }
    counts = Counter(names.values())
    return {symbol for symbol, name in names.items() if counts[name] > 1}


def _holds_off_an_else(block: n.Block) -> bool:
    """Tells whether, without these braces, an `else` after them would go to an `if` inside them."""
    inner: n.Node | None = block
    while inner and not (isinstance(inner, n.If) and not inner.otherwise):
        inner = _last_part(inner)
    outer: n.Node = block
    while (parent := outer.parent) and not isinstance(parent, n.Block):
        if isinstance(parent, n.If) and outer is parent.then and parent.otherwise:
            return inner is not None
        outer = parent
    return False


def _last_part(statement: n.Node) -> n.Node | None:
    """Returns the statement with which this one ends once it has lost its braces, if any."""
    match statement:
        case n.Block(items=[only]):
            return only
        case n.If(otherwise=otherwise):
            return otherwise
        case n.Loop(body=body) if statement.keyword != "do":
            return body
    return None


def _without_statement_expression(
    whole: n.StatementExpression, has_own_names: bool
) -> Iterator[Edit]:
    """Rewrites `x = ({ a; b; });` to `a; x = b;`, and `({ a; });` to `{ a; }`."""
    statement = s.statement_of(whole)
    if whole.parent is statement and not _is_used(whole):
        yield s.edit(statement.replaced_by(whole.body.span))
    elif whole.value and len(whole.body.items) == 1:
        yield s.edit(s.substitute(whole, whole.value))
    elif whole.value and has_own_names and not isinstance(statement, n.Function):
        before = Span(whole.body.items[0].start, s.statement_of(whole.value).start)
        rest = s.copy_with(statement.span, [s.substitute(whole, whole.value)])
        pieces = (before, *rest)
        needs_braces = before.start < before.end and not s.stands_in_a_list(statement)
        yield s.edit(statement.replaced_by(*(("{", *pieces, "}") if needs_braces else pieces)))
