"""These passes need no grammar, so they serve unparsed code and other languages."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from kreduce.case.case import Case, Edit, Form
from kreduce.passes import items
from kreduce.passes.splices import edit
from kreduce.syntax import nodes as n
from kreduce.syntax.lexer import Token, match_brackets, tokenize
from kreduce.syntax.source import Span, Splice

_LONGEST_TOKEN_RUN = 3
_CONDITIONAL = re.compile(r"#\s*(if|endif)")


def _regions(case: Case) -> list[Span]:
    """Returns the spans of text that the other passes may not be able to reduce."""
    if case.form != Form.PREPROCESSED:
        return [Span(0, len(case.source.text))]
    opaque = n.OpaqueStatement | n.OpaqueExpression
    return [node.span for node in reversed(case.program.nodes) if isinstance(node, opaque)]


def _delete(tokens: Sequence[Token]) -> Edit:
    return edit(Splice(tokens[0].start, tokens[-1].end))


def _groups(case: Case) -> Iterator[Sequence[Token]]:
    """Yields each pair of brackets with its content, the largest first."""
    for region in _regions(case):
        tokens = case.program.tokens_in(region)
        pairs = match_brackets(tokens) | _match_angles(tokens)
        for opening in sorted(pairs, key=lambda index: index - pairs[index]):
            yield tokens[opening : pairs[opening] + 1]


def _match_angles(tokens: Sequence[Token]) -> dict[int, int]:
    """Pairs the `<` and `>` that may be the brackets of templates."""
    pairs = {}
    opened = []
    for index, token in enumerate(tokens):
        if token.text == "<":
            opened.append(index)
        elif token.text == ">" and opened:
            pairs[opened.pop()] = index
        elif token.text in (";", "{", "}"):
            opened.clear()
    return pairs


def delete_comments(case: Case) -> Iterator[Edit]:
    for token in tokenize(case.source.text) if case.form != Form.PREPROCESSED else ():
        if token.kind == "comment":
            yield _delete([token])


def delete_blanks(case: Case) -> Iterator[Edit]:
    """Deletes blank lines, spaces at the ends of lines, and runs of spaces inside them."""
    if case.form != Form.PREPROCESSED:
        blanks = r"^[ \t\r]*\n|(?<=\S)[ \t]+$|(?<=\S )[ \t]+(?=\S)|(?<=\S) (?=[;,)])"
        for blank in re.finditer(blanks, case.source.text, re.MULTILINE):
            yield edit(Splice(*blank.span()))


def delete_top_level(case: Case) -> Iterator[Edit]:
    """Deletes whole functions and declarations from a text in any language, the last first.

    One whose name comes up in later code waits until that has gone, which spares a test.
    """
    if case.form != Form.TEXT:
        return
    later = set[str]()
    for item in reversed(list(items.top_level(case.program.tokens))):
        if item[0].kind != "directive" and items.defined_name(item) not in later:
            yield _delete(item)
        later.update(re.findall(r"\w+", " ".join(token.text for token in item)))


def delete_chunks(case: Case) -> Iterator[Edit]:
    """Deletes whatever ends in `;` or `}`, outer before inner and later before earlier."""
    outer = [case.program.tokens_in(region) for region in _regions(case)]
    inner = [group[1:-1] for group in _groups(case) if group[0].text == "{"]
    # What `delete_top_level` leaves of a text's outer items is mostly in use.
    for body in inner + outer if case.form == Form.TEXT else outer + inner:
        yield from map(_delete, reversed(items.statements(body)))


def delete_conditionals(case: Case) -> Iterator[Edit]:
    """Deletes an `#if` together with its `#endif`, with or without the text between."""
    opened = []
    for token in case.program.tokens:
        if found := _CONDITIONAL.match(token.text):
            if found[1] == "if":
                opened.append(token)
            elif opened:
                yield _delete((opening := opened.pop(), token))
                yield Edit.merge([_delete([opening]), _delete([token])])


def delete_list_items(case: Case) -> Iterator[Edit]:
    for group in _groups(case):
        for item in reversed(items.list_items(group[1:-1])):
            if bare := item[:-1] if item[-1].text == "," else item:
                yield edit(Splice(bare[0].start, bare[-1].end, in_list=True))


def delete_brackets(case: Case) -> Iterator[Edit]:
    """Deletes a group's content, the whole group, its brackets, or its brackets and name."""
    for group in _groups(case):
        opening = group[0]
        closing = group[-1]
        name = case.program.tokens[max(case.program.index_at(opening.start) - 1, 0)]
        start = name.start if name.kind == "word" else opening.start
        yield edit(Splice(opening.end, closing.start))
        yield _delete(group)
        yield edit(Splice(start, closing.end, ("0",)))
        yield edit(Splice(opening.end, closing.start, ("0",)))
        for first in (start, opening.start):
            yield edit(Splice(first, opening.end), Splice(closing.start, closing.end))


def delete_lines(case: Case) -> Iterator[Edit]:
    line = re.compile(r"[^\n]+\n?")
    for region in _regions(case):
        for found in reversed(list(line.finditer(case.source.text, *region))):
            yield edit(Splice(*found.span()))


def _fine_tokens(case: Case, region: Span) -> list[Token]:
    """Returns the tokens of a region, including those inside directives."""
    tokens = tokenize(case.source.text[region.start : region.end])
    return [t._replace(start=t.start + region.start) for t in tokens if t.kind != "space"]


def delete_words(case: Case) -> Iterator[Edit]:
    """Deletes every occurrence of a word at once."""
    places = defaultdict(list)
    for region in _regions(case):
        for token in _fine_tokens(case, region):
            if token.kind == "word":
                places[token.text].append(Splice(token.start, token.end))
    return (edit(*splices) for splices in places.values() if len(splices) > 1)


def delete_tokens(case: Case) -> Iterator[Edit]:
    for region in _regions(case):
        tokens = _fine_tokens(case, region)
        for length in range(_LONGEST_TOKEN_RUN, 0, -1):
            for first in reversed(range(len(tokens) - length + 1)):
                run = tokens[first : first + length]
                brackets = sum(token.text in "()[]{}" for token in run)
                if brackets == 2 * len(match_brackets(run)):  # others seldom compile
                    yield _delete(run)
