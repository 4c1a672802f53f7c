"""Estimates how many tokens an edit takes away, with the code that it leaves unused."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator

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
        self._owned: dict[n.Symbol, list[range]] = {}  # the tokens that go when nothing uses it
        self._used_at: dict[int, n.Symbol] = {}
        for symbol in dict.fromkeys(program.symbols):
            nodes = *_parts_of(symbol), *stores.get(symbol, ())
            self._owned[symbol] = owned = [self._indices(node.span) for node in nodes]
            uses = sorted(program.index_at(use.start) for use in symbol.uses)
            own = {index for each in owned for index in _within(uses, each)}
            self._used_at |= {index: symbol for index in uses if index not in own}
        self._uses = Counter(self._used_at.values())
        self._use_indices = sorted(self._used_at)

    def _indices(self, span: Span) -> range:
        return range(self._program.index_at(span.start), self._program.index_at(span.end))

    def of(self, edit: Edit) -> int:
        return self._losses(edit, lambda symbol: True)[0] - len(_new_words(edit))

    def with_dead_functions(self, edit: Edit) -> Edit:
        """Makes the edit delete the functions that it leaves unused, which spares parsing them."""
        words = set(_new_words(edit))
        _, dead = self._losses(edit, lambda s: s.kind == "function" and s.name not in words)
        owners = (each.parent for symbol in dead for each in symbol.declarators)
        functions = (each for each in owners if isinstance(each, n.Function) and not each.is_kernel)
        return Edit.merge([edit, Edit(tuple(Splice(*each.span) for each in functions))])

    def _losses(self, edit: Edit, can_go: Callable[[n.Symbol], bool]) -> tuple[int, list[n.Symbol]]:
        """Returns how many tokens go, and the symbols that lose their last use."""
        is_settled = bytearray(len(self._program.tokens))  # a token is copied, or has been counted
        for piece in (piece for splice in edit.splices for piece in splice.pieces):
            if isinstance(piece, Span):
                copied = self._indices(piece)
                is_settled[copied.start : copied.stop] = b"\1" * len(copied)
        pending = [self._indices(Span(splice.start, splice.end)) for splice in edit.splices]
        lost: dict[n.Symbol, int] = {}
        dead = []
        count = 0
        while pending:
            gone = pending.pop()
            for index in _within(self._use_indices, gone):
                if not is_settled[index]:
                    symbol = self._used_at[index]
                    lost[symbol] = lost.get(symbol, 0) + 1
                    if lost[symbol] == self._uses[symbol] and can_go(symbol):
                        dead.append(symbol)
                        pending += self._owned[symbol]
            count += is_settled.count(0, gone.start, gone.stop)
            is_settled[gone.start : gone.stop] = b"\1" * len(gone)
        return count, dead


def _within(ordered: list[int], indices: range) -> list[int]:
    return ordered[bisect_left(ordered, indices.start) : bisect_left(ordered, indices.stop)]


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
