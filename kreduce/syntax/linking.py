"""This module joins preprocessed sources into one, so that passes see a single text."""

from collections.abc import Iterator, Sequence

import numpy as np

from kreduce.syntax import nodes as n
from kreduce.syntax.naming import unused_name
from kreduce.syntax.program import Program
from kreduce.syntax.source import Source, Splice

_AT_FILE_SCOPE = ("function", "variable", "typedef", "tag", "enumerator")
Words = tuple[str, ...]


def joined(sources: Sequence[Source]) -> tuple[Source, list[dict[str, str]]]:
    """Returns the joined source, and for each source the names that were changed to avoid a clash.

    The first source stays as it is. What an earlier source has word for word, as from a shared
    header, is left out.
    """
    whole = sources[0]
    all_renamed = [dict[str, str]()]
    for source in sources[1:]:
        earlier = Program(whole)
        program = Program(source)
        known = {earlier.words_in(item.span) for item in earlier.tree.items}
        renamed = _new_names(earlier, program, known)
        repeats = [
            item
            for item in program.tree.items
            if (words := program.words_in(item.span)) in known and renamed.keys().isdisjoint(words)
        ]
        splices = [*(Splice(*item.span) for item in repeats), *_renamings(program, renamed)]
        rest = source.spliced([*splices, Splice(0, 0, ("\n",))])
        marks = np.concatenate([whole.marks, rest.marks + len(whole.places)])
        whole = Source(whole.text + rest.text, marks, [*whole.places, *rest.places])
        all_renamed.append(renamed)
    return whole, all_renamed


def _word(symbol: n.Symbol) -> str:
    """Returns a symbol's name without a tag's keyword."""
    return symbol.name.rpartition(" ")[2]


def _declared_in(item: n.Node) -> Iterator[n.Declarator]:
    nodes = item.walk() if not isinstance(item, n.Function) else [item.declarator]
    return (d for d in nodes if isinstance(d, n.Declarator) and d.symbol.kind in _AT_FILE_SCOPE)


def _defined_in(program: Program, item: n.Node) -> set[str]:
    """Returns the names that an item defines.

    A name that is only declared is left out, since another source may define it.
    """
    words = program.words_in(item.span)
    if isinstance(item, n.Function):
        return {item.name}
    return {
        _word(symbol)
        for symbol in (each.symbol for each in _declared_in(item))
        if symbol.name and symbol.kind != "function"
        if "{" in words or (symbol.kind != "tag" and "extern" not in words)
    }


def _new_names(earlier: Program, program: Program, known: set[Words]) -> dict[str, str]:
    """Maps each name of `program` that clashes with one of `earlier` to an unused name."""
    taken = {name for item in earlier.tree.items for name in _defined_in(earlier, item)}
    items = [
        (program.words_in(i.span), _defined_in(program, i) & taken) for i in program.tree.items
    ]
    clashing: set[str] = set()
    # The same words mean something else once a name among them does.
    while more := {
        name
        for words, names in items
        if words not in known or not clashing.isdisjoint(words)
        for name in names - clashing
    }:
        clashing |= more
    used = {token.text for each in (earlier, program) for token in each.tokens}
    return {name: unused_name(name, used) for name in sorted(clashing)}


def _renamings(program: Program, names: dict[str, str]) -> Iterator[Splice]:
    declared = (each.symbol for item in program.tree.items for each in _declared_in(item))
    for symbol in dict.fromkeys(each for each in declared if _word(each) in names):
        word = _word(symbol)
        for node in (*symbol.uses, *symbol.declarators):
            # Only the first counts: a declarator may also hold parameters, fields or a value.
            if token := next((t for t in program.tokens_in(node.span) if t.text == word), None):
                yield Splice(token.start, token.end, (names[word],))
