"""Estimates how many tokens an edit takes away, with the code that it leaves unused."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from kreduce.case.case import Edit
from kreduce.syntax import nodes as n
from kreduce.syntax.dependencies import dependencies_of
from kreduce.syntax.lexer import code_tokens
from kreduce.syntax.program import Program
from kreduce.syntax.source import Span, Splice


class Gains:
    """Counts the references to each symbol once, so that no estimate needs a parse."""

    def __init__(self, program: Program) -> None:
        self._program = program
        stores = dependencies_of(program).stores
        self._owned: dict[n.Symbol, set[int]] = {}  # what goes when nothing uses it
        self._used_at: dict[int, n.Symbol] = {}
        for symbol in dict.fromkeys(each.symbol for each in program.all(n.Declarator)):
            nodes = *_parts_of(symbol), *stores.get(symbol, ())
            self._owned[symbol] = owned = self._indices(node.span for node in nodes)
            uses = (program.index_at(use.start) for use in symbol.uses)
            self._used_at |= {index: symbol for index in uses if index not in owned}
        self._uses = Counter(self._used_at.values())

    def _indices(self, spans: Iterable[Span]) -> set[int]:
        at = self._program.index_at
        return {index for start, end in spans for index in range(at(start), at(end))}

    def of(self, edit: Edit) -> int:
        return len(self._losses(edit, lambda symbol: True)[0]) - len(_new_words(edit))

    def with_dead_functions(self, edit: Edit) -> Edit:
        """Makes the edit delete the functions that it leaves unused, which spares parsing them."""
        words = set(_new_words(edit))
        _, dead = self._losses(edit, lambda s: s.kind == "function" and s.name not in words)
        owners = (each.parent for symbol in dead for each in symbol.declarators)
        functions = (each for each in owners if isinstance(each, n.Function) and not each.is_kernel)
        return Edit.merge([edit, Edit(tuple(Splice(*each.span) for each in functions))])

    def _losses(
        self, edit: Edit, can_go: Callable[[n.Symbol], bool]
    ) -> tuple[set[int], list[n.Symbol]]:
        """Returns the indices of the tokens that go, and the symbols that lose their last use."""
        pieces = (piece for splice in edit.splices for piece in splice.pieces)
        gone = self._indices(Span(splice.start, splice.end) for splice in edit.splices)
        copied = self._indices(piece for piece in pieces if isinstance(piece, Span))
        gone -= copied
        pending = list(gone)
        lost = Counter[n.Symbol]()
        dead = []
        while pending:
            if symbol := self._used_at.get(pending.pop()):
                lost[symbol] += 1
                if lost[symbol] == self._uses[symbol] and can_go(symbol):
                    dead.append(symbol)
                    pending += self._owned[symbol] - gone - copied
                    gone |= self._owned[symbol]
        return gone, dead


def _new_words(edit: Edit) -> list[str]:
    pieces = (p for splice in edit.splices for p in splice.pieces if not isinstance(p, Span))
    return [t.text for p in pieces for t in code_tokens(p if isinstance(p, str) else p.text)]


def _parts_of(symbol: n.Symbol) -> Iterator[n.Node]:
    for declarator in symbol.declarators:
        match owner := declarator.parent:
            case n.Function() | n.Declaration(declarators=[_]) if symbol.kind != "tag":
                yield owner
            case n.Declarator() if symbol.kind == "parameter" and declarator in owner.parameters:
                index = owner.parameters.index(declarator)
                calls = (use.parent for use in owner.symbol.uses if isinstance(use.parent, n.Call))
                yield declarator
                yield from (each for call in calls for each in call.arguments[index : index + 1])
            case _:
                yield declarator
