"""This pass takes a link out of a chain of pointers."""

from collections.abc import Iterator

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.syntax import nodes as n
from kreduce.syntax.access import is_changed_or_exposed, members_of, step_from, user_of
from kreduce.syntax.constants import integer_value
from kreduce.syntax.lists import lists_of
from kreduce.syntax.precedence import PREFIX
from kreduce.syntax.program import Program
from kreduce.syntax.source import Span, Splice
from kreduce.syntax.types import Pointer


def unwrap_pointers(case: Case) -> Iterator[Edit]:
    """Makes a pointer to a pointer hold what it pointed to: `T **p = &q` becomes `T *p = q`."""
    program = case.program
    members = members_of(program)
    for symbol in reversed(program.symbols):
        is_a_chain = isinstance(symbol.type, Pointer) and isinstance(symbol.type.target, Pointer)
        if not is_a_chain or symbol.kind not in ("variable", "field"):
            continue
        declarator = symbol.declarators[0]
        tokens = program.tokens_in(Span(declarator.start, program.start_of_value(declarator)))
        stars = [Splice(token.start, token.end) for token in tokens if token.text == "*"]
        uses = [_adapted(use) for use in members.get(symbol, symbol.uses)]
        if stars and None not in uses:
            values = map(_target_of, _initial_values(program, symbol))
            yield s.edit(stars[-1], *filter(None, uses), *values)


def _adapted(use: n.Node) -> Splice | None:
    """Rewrites a use for the shorter chain, or returns None if it needs the pointer itself."""
    if step := step_from(use):
        return step.replaced_by(use.span)
    if not is_changed_or_exposed(use):
        return Splice(use.start, use.start, ("&",))
    match user_of(use):
        case n.Assignment(_, "=", _, value, parent=n.ExpressionStatement()):
            return _target_of(value)
    return None


def _initial_values(program: Program, symbol: n.Symbol) -> Iterator[n.Expression]:
    yield from filter(None, [symbol.declarators[0].initializer])
    for placed, entries in lists_of(program).entries.get(symbol, {}).items():
        for item in (placed.node.items[entry.number] for entry in entries):
            yield item.value if isinstance(item, n.Designated) else item


def _target_of(pointer: n.Expression) -> Splice:
    """Rewrites `&x` to `x`, a null pointer to 0, and any other `p` to `*p`."""
    if isinstance(value := n.bare(pointer), n.Unary) and value.operator == "&":
        return s.substitute(pointer, value.operand)
    if integer_value(value.operand if isinstance(value, n.Cast) else value) == 0:
        return s.write(pointer, "0")
    return s.rewrite(pointer, ("*", *s.as_postfix(pointer)), PREFIX)
