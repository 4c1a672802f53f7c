"""This module finds which declarations need which, as a networkx graph."""

from collections import defaultdict
from dataclasses import dataclass

import networkx as nx

from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.types import Array, Pointer

_OBSERVABLE_EFFECTS = ("barrier", "collective", "atomic", "memory")


@dataclass(frozen=True)
class Dependencies:
    """This says which symbols each symbol needs, and which statements only set a variable."""

    graph: "nx.DiGraph[n.Symbol]"  # an edge leads from a symbol to one that it needs
    stores: dict[n.Symbol, list[n.Statement]]  # the statements that only set a variable

    def unneeded(self, roots: list[n.Symbol]) -> list[n.Symbol]:
        """Lists the symbols that the roots do not need, each before those that it needs itself."""
        needed = set(roots).union(*(nx.descendants(self.graph, root) for root in roots))
        rest = self.graph.subgraph(symbol for symbol in self.graph if symbol not in needed)
        # The nodes are sorted, since a subgraph may iterate in the order of a set.
        ordered: nx.DiGraph[n.Symbol] = nx.DiGraph()
        ordered.add_nodes_from(sorted(rest, key=lambda symbol: symbol.declarators[0].start))
        ordered.add_edges_from(edge for edge in self.graph.edges if rest.has_edge(*edge))
        return list(nx.dfs_postorder_nodes(ordered))[::-1]


def dependencies_of(program: Program) -> Dependencies:
    graph: nx.DiGraph[n.Symbol] = nx.DiGraph()
    stores: dict[n.Symbol, list[n.Statement]] = defaultdict(list)
    graph.add_nodes_from(program.symbols)
    owners: dict[n.Node | None, list[n.Symbol]] = {None: []}
    for node in program.nodes:
        owners[node] = outer = owners[node.parent]
        match node:
            case n.Function():
                owners[node] = [node.symbol]
            case n.Declaration() if node.declarators:
                owners[node] = [declarator.symbol for declarator in node.declarators]
            case n.Declarator(symbol=symbol):
                owners[node] = [symbol]
                enclosing = owners[node.parent.parent] if node.parent else []
                if symbol.kind in ("parameter", "tag", "enumerator"):
                    graph.add_edges_from((owner, symbol) for owner in outer)
                    graph.add_edges_from((symbol, o) for o in outer if symbol.kind != "parameter")
                elif symbol.kind == "field" or (node.initializer and has_effects(node.initializer)):
                    graph.add_edges_from((owner, symbol) for owner in enclosing)
            case n.ExpressionStatement() if variable := stored_variable(node):
                stores[variable].append(node)
                if node.expression and not has_effects(*node.expression.children()):
                    owners[node] = [variable]
            case n.Name(symbol=n.Symbol() as used):
                graph.add_edges_from((owner, used) for owner in outer)
    return Dependencies(graph, stores)


def stored_variable(statement: n.ExpressionStatement) -> n.Symbol | None:
    """Returns the variable that a statement such as `v.x[i] += e;` or `v++;` sets."""
    place = n.changed_by(statement.expression)
    while isinstance(place, n.Member | n.Index) and not isinstance(place.base.type, Pointer):
        place = place.base
    return place.symbol if isinstance(place, n.Identifier) else None


def has_effects(*expressions: n.Node) -> bool:
    """Tells whether evaluation may change memory or meet a barrier. A loop does not count."""
    for node in (node for expression in expressions for node in expression.walk()):
        match node:
            case n.Assignment() | n.Unary(operator="++" | "--") | n.OpaqueExpression():
                return True
            case n.Jump() | n.Label() | n.OpaqueStatement():  # in a statement expression
                return True
            case n.Call() if name := n.builtin_called(node):
                family = grammar.builtin_family(name)
                if family is None or family.effect in _OBSERVABLE_EFFECTS:
                    return True
            case n.Call() if any(isinstance(a.type, Pointer | Array) for a in node.arguments):
                return True
    return False
