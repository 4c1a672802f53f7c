"""These passes shorten the path that a value takes through variables."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, islice

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.syntax import nodes as n
from kreduce.syntax.access import can_move, changes_it, is_visible
from kreduce.syntax.dependencies import has_effects
from kreduce.syntax.precedence import POSTFIX, PREFIX
from kreduce.syntax.source import Span, Splice
from kreduce.syntax.swizzles import width
from kreduce.syntax.types import Type, dereferenced

_NEAREST_VECTORS = 2


def _plain_store(use: n.Node) -> tuple[n.ExpressionStatement, n.Expression] | None:
    """Returns the statement and the value, if a use is the target in `use = value;`."""
    match use.parent:
        case n.Assignment(_, "=", target, value, parent=n.ExpressionStatement() as statement):
            return (statement, value) if target is use else None
    return None


def _variables(case: Case) -> Iterator[n.Declarator]:
    for declarator in reversed(case.program.declarators):
        if declarator.symbol.kind in ("variable", "parameter") and n.function_of(declarator):
            yield declarator


def propagate_assignments(case: Case) -> Iterator[Edit]:
    """Puts what a statement assigns in the place of the reads up to the next assignment."""
    for symbol in (declarator.symbol for declarator in _variables(case)):
        uses = sorted(symbol.uses, key=_start)
        writes = [use for use in uses if changes_it(use, symbol)]
        reads = [use for use in uses if not changes_it(use, symbol)]
        for statement, value in filter(None, map(_plain_store, reversed(writes))):
            index = bisect_left(writes, statement.end, key=_start)
            is_last = index == len(writes)
            stop = len(case.source.text) if is_last else s.statement_of(writes[index]).end
            first = bisect_left(reads, statement.end, key=_start)
            reached = reads[first : bisect_left(reads, stop, key=_start)]
            if reached and not has_effects(value) and all(can_move(value, use) for use in reached):
                copies = (s.substitute(use, value) for use in reached)
                yield s.edit(s.delete_statement(statement), *copies)


def _start(node: n.Node) -> int:
    return node.start


def reuse_vectors(case: Case) -> Iterator[Edit]:
    """Puts a vector that is in scope, `v` or `*p`, in the place of a longer one of its type."""
    declared: dict[Type, list[n.Declarator]] = defaultdict(list)  # in the order of the text
    for declarator in reversed(list(_variables(case))):
        if width(type_ := dereferenced(declarator.symbol.type)) > 1:
            declared[type_].append(declarator)
    for node in case.program.last_first(n.Expression) if declared else ():
        if isinstance(node, n.VectorLiteral | n.Call) and (same := declared.get(node.type)):
            indices = reversed(range(bisect_left(same, node.start, key=_start)))
            fitting = (same[i].symbol for i in indices if is_visible(same[i].symbol, node))
            for symbol in islice(fitting, _NEAREST_VECTORS):
                pieces = "*" * (symbol.type != node.type), symbol.name
                yield s.edit(s.rewrite(node, pieces, PREFIX if pieces[0] else POSTFIX))


def merge_declarations(case: Case) -> Iterator[Edit]:
    """Rewrites `T x; ... x = e;` to `T x = e;`."""
    for declarator in _variables(case):
        declaration = declarator.parent
        is_alone = isinstance(declaration, n.Declaration) and len(declaration.declarators) == 1
        uses = sorted(declarator.symbol.uses, key=lambda use: use.start)
        if declaration and is_alone and uses and (store := _plain_store(uses[0])):
            statement, value = store
            block = statement.parent
            if isinstance(block, n.Block) and all(
                statement.end <= u.start < block.end for u in uses[1:]
            ):
                end = case.program.start_of_value(declarator)
                moved = statement.replaced_by(Span(declaration.start, end), "=", value.span, ";")
                yield s.edit(s.delete_statement(declaration), moved)


def merge_variables(case: Case) -> Iterator[Edit]:
    """Lets a variable do the work of a later one that it is computed from or copied to.

    Unrelated variables stay apart, since one name for two things misleads a reader.
    """
    related = _flows(case)
    parameters = case.function.declarator.parameters if case.function else []
    related += [(a.symbol, b.symbol) for a, b in combinations(parameters, 2)]
    for pair in dict.fromkeys(reversed(related)):
        first, second = sorted(pair, key=lambda symbol: symbol.declarators[0].start)
        declarator = second.declarators[0]
        can_go = second.kind == "variable" or declarator in parameters
        if can_go and first.type == second.type and is_visible(first, declarator):
            renamed = (use.replaced_by(first.name) for use in second.uses)
            yield s.edit(*_as_assignment(declarator, first.name), *renamed)


def _flows(case: Case) -> list[tuple[n.Symbol, n.Symbol]]:
    """Pairs each variable that is set with each variable that its value names."""
    flows = []
    for node in case.program.nodes:
        match node:
            case n.Declarator(symbol=target, initializer=n.Expression() as value) | n.Assignment(
                _, "=", n.Identifier(symbol=n.Symbol() as target), value
            ):
                named = (each.symbol for each in value.walk() if isinstance(each, n.Identifier))
                flows += [(target, x) for x in named if x and x.kind in ("variable", "parameter")]
    return flows


def _as_assignment(declarator: n.Declarator, name: str) -> list[Splice]:
    match declarator.parent, declarator.initializer:
        case n.Declaration(declarators=[_]) as declaration, n.Expression() as value:
            if not isinstance(value, n.InitializerList):
                return [declaration.replaced_by(name, "=", value.span, ";")]
    return s.delete_symbol(declarator.symbol)
