"""This module finds which declarations need which."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.caching import once_per_program
from kreduce.syntax.program import Program
from kreduce.syntax.types import Array, Pointer

_OBSERVABLE_EFFECTS = ("barrier", "collective", "atomic", "memory")
# A jump, a label or an opaque statement can be part of an expression in a statement expression.
_EFFECTS = frozenset((n.Assignment, n.OpaqueExpression, n.Jump, n.Label, n.OpaqueStatement))
_MAY_BE_EFFECTS = _EFFECTS | {n.Unary, n.Call}
_OWNERS_AND_NAMES = frozenset(
    (n.Function, n.Declaration, n.Declarator, n.ExpressionStatement, n.Name, n.Identifier)
)


@dataclass(frozen=True)
class Dependencies:
    """This says which symbols each symbol needs, and which statements only set a variable."""

    needs: dict[n.Symbol, list[n.Symbol]]
    stores: dict[n.Symbol, list[n.Statement]]  # the statements that only set a variable

    def unneeded(self, roots: list[n.Symbol]) -> list[n.Symbol]:
        """Lists the symbols that the roots do not need, each before those that it needs itself."""
        seen: set[n.Symbol] = set()
        self._postorder(roots, seen)
        rest = (symbol for symbol in self.needs if symbol not in seen)
        return self._postorder(sorted(rest, key=lambda x: x.declarators[0].start), seen)[::-1]

    def _postorder(self, roots: Iterable[n.Symbol], seen: set[n.Symbol]) -> list[n.Symbol]:
        """Lists what the roots reach that is not in `seen`, and adds it to that."""
        order = []
        path: list[n.Symbol] = []
        pending = [iter(roots)]
        while pending:
            for symbol in pending[-1]:
                if symbol not in seen:
                    seen.add(symbol)
                    path.append(symbol)
                    pending.append(iter(self.needs.get(symbol, ())))
                    break
            else:
                pending.pop()
                if path:
                    order.append(path.pop())
        return order


@once_per_program
def dependencies_of(program: Program) -> Dependencies:
    needs: dict[n.Symbol, list[n.Symbol]] = defaultdict(list, {x: [] for x in program.symbols})
    stores: dict[n.Symbol, list[n.Statement]] = defaultdict(list)
    with_effects = nodes_with_effects(program)
    owners: dict[n.Node | None, list[n.Symbol]] = {None: []}
    for node in program.nodes:
        owners[node] = outer = owners[node.parent]
        if type(node) not in _OWNERS_AND_NAMES:  # most are not, and this test is the quickest
            continue
        if isinstance(node, n.Name):
            if node.symbol:
                for owner in outer:
                    needs[owner].append(node.symbol)
        elif isinstance(node, n.Declarator):
            symbol = node.symbol
            owners[node] = [symbol]
            needing = []
            if symbol.kind == "parameter":
                needing = outer
            elif symbol.kind in ("tag", "enumerator"):
                needing = outer
                needs[symbol] += outer
            elif node.parent and (symbol.kind == "field" or node.initializer in with_effects):
                needing = owners[node.parent.parent]
            for owner in needing:
                needs[owner].append(symbol)
        elif isinstance(node, n.Function):
            owners[node] = [node.symbol]
        elif isinstance(node, n.Declaration) and node.declarators:
            owners[node] = [declarator.symbol for declarator in node.declarators]
        elif isinstance(node, n.ExpressionStatement) and (variable := stored_variable(node)):
            stores[variable].append(node)
            if node.expression and with_effects.isdisjoint(node.expression.children()):
                owners[node] = [variable]
    return Dependencies(dict(needs), dict(stores))


def stored_variable(statement: n.ExpressionStatement) -> n.Symbol | None:
    """Returns the variable that a statement such as `v.x[i] += e;` or `v++;` sets."""
    place = n.changed_by(statement.expression)
    while isinstance(place, n.Member | n.Index) and not isinstance(place.base.type, Pointer):
        place = place.base
    return place.symbol if isinstance(place, n.Identifier) else None


def has_effects(*expressions: n.Node) -> bool:
    """Tells whether evaluation may change memory or meet a barrier. A loop does not count."""
    return any(_is_an_effect(node) for expression in expressions for node in expression.walk())


@once_per_program
def nodes_with_effects(program: Program) -> set[n.Node]:
    """Returns all the nodes of which `has_effects` is true."""
    found: set[n.Node] = set()
    for node in program.nodes:
        if type(node) in _MAY_BE_EFFECTS and _is_an_effect(node):
            outer: n.Node | None = node
            while outer and outer not in found:
                found.add(outer)
                outer = outer.parent
    return found


def _is_an_effect(node: n.Node) -> bool:
    if isinstance(node, n.Unary):
        return node.operator in ("++", "--")
    if not isinstance(node, n.Call):
        return type(node) in _EFFECTS
    if name := n.builtin_called(node):
        family = grammar.builtin_family(name)
        return family is None or family.effect in _OBSERVABLE_EFFECTS
    return any(isinstance(argument.type, Pointer | Array) for argument in node.arguments)
