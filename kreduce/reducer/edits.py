"""Names edits, finds those that can be made together, and leaves out those that --keep forbids."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from kreduce.case.case import Case, Edit
from kreduce.syntax.lexer import tokenize
from kreduce.syntax.source import Narrowed, Span, Splice


def keyed(case: Case, edits: Iterable[Edit]) -> dict[Hashable, Edit]:
    """Names edits by the user's tokens that they touch, to know them after other edits."""
    seen: Counter[Hashable] = Counter()  # copies of a span bear the same marks
    named: dict[Hashable, Edit] = {}
    for edit in dict.fromkeys(edits):
        key = _key(case, edit)
        named[key, seen[key]] = edit
        seen[key] += 1
    return named


def _key(case: Case, edit: Edit) -> Hashable:
    mark = case.source.mark

    def name(piece: Span | str | Narrowed) -> Hashable:
        if isinstance(piece, Span):
            return mark(piece.start), mark(piece.end - 1)
        return (piece.text, piece.lanes) if isinstance(piece, Narrowed) else piece

    splices = tuple(tuple(map(name, (Span(s.start, s.end), *s.pieces))) for s in edit.splices)
    return splices, tuple((each.part, each.label) for each in edit.changes), edit.dropped_options


def independent(
    edits: Mapping[Hashable, Edit], count: int, text_length: int
) -> dict[Hashable, Edit]:
    """Picks the first edit, and then those that overlap no picked one, up to `count`."""
    touched = bytearray(text_length)
    parts = set[str]()
    chosen: dict[Hashable, Edit] = {}
    for key, edit in edits.items():
        is_apart = parts.isdisjoint(change.part for change in edit.changes)
        if is_apart and all(touched.find(1, s.start, s.end) < 0 for s in edit.splices):
            chosen[key] = edit
            parts.update(change.part for change in edit.changes)
            for splice in edit.splices:
                touched[splice.start : splice.end] = b"\1" * (splice.end - splice.start)
            if len(chosen) == count:
                break
    return chosen


def allowed(case: Case, edits: Iterable[Edit]) -> Iterable[Edit]:
    """Returns the edits that leave protected code as it is, though they may move it."""
    if not case.kept:
        return edits
    protected = np.zeros(len(case.source.text), bool)
    for token in tokenize(case.source.text):
        if token.kind != "space" and case.source.mark(token.start) in case.kept:
            protected[token.start : token.end] = True

    def spares(splice: Splice) -> bool:
        lost = protected[splice.start : splice.end].copy()
        for span in (piece for piece in splice.pieces if isinstance(piece, Span)):
            lost[max(span.start - splice.start, 0) : max(span.end - splice.start, 0)] = False
        return not lost.any()

    return (edit for edit in edits if all(map(spares, edit.splices)))
