"""Cuts tokens into declarations and statements without a grammar, for any language with braces."""

import re
from collections.abc import Iterator, Sequence

from kreduce.syntax.lexer import Token, match_brackets

Item = Sequence[Token]

# After a `}`, none of these can begin an item.
_CONTINUATIONS = {";", ",", "=", "?", ".", "{", "else", "catch"}
# Names may follow the braces of these, as in `typedef struct {} S;` or GLSL's `uniform U {} u;`.
_TYPE_WORDS = {"struct", "union", "enum", "class", "uniform", "buffer", "in", "out"}
_DECLARATOR = re.compile(r"(\* )*\w+ [;,=[]")
_SCOPE = re.compile(r'((inline )?namespace\b[^(]*|extern "[^"]*") \{')


def _outline(tokens: Sequence[Token]) -> Iterator[tuple[int, int]]:
    """Yields the first and last index of each pair of outer brackets, and of each other token."""
    partners = match_brackets(tokens)
    first = 0
    while first < len(tokens):
        last = partners.get(first, first)
        yield first, last
        first = last + 1


def _text(tokens: Sequence[Token]) -> str:
    return " ".join(token.text for token in tokens)


def statements(tokens: Sequence[Token]) -> list[Item]:
    """Cuts after each `;` or `}` that ends something, and around each directive."""
    return _split(tokens, (";", "}"))


def list_items(tokens: Sequence[Token]) -> list[Item]:
    """Cuts after each comma, and around each directive."""
    return _split(tokens, (",",))


def _split(tokens: Sequence[Token], ends: tuple[str, ...]) -> list[Item]:
    items = []
    start = 0
    seen = set[str]()
    for _, last in _outline(tokens):
        token = tokens[last]
        following = tokens[last + 1 : last + 5]
        seen.add(token.text)
        is_apart = not following or "directive" in (token.kind, following[0].kind)
        if is_apart or (token.text in ends and not _goes_on(seen, token, following)):
            items.append(tokens[start : last + 1])
            start = last + 1
            seen.clear()
    return items


def _goes_on(seen: set[str], end: Token, following: Sequence[Token]) -> bool:
    """Tells whether an item goes on past a token that may end it. `seen` are its outer tokens."""
    after = following[0].text
    if after in (";", "else") or (after == "while" and "do" in seen and "while" not in seen):
        return True
    has_names = not seen.isdisjoint(_TYPE_WORDS) and bool(_DECLARATOR.match(_text(following)))
    return end.text == "}" and (after in _CONTINUATIONS or has_names)


def top_level(tokens: Sequence[Token]) -> Iterator[Item]:
    """Yields a file's items, with the members of a namespace or `extern "C"` in its place."""
    pending = statements(tokens)[::-1]
    while pending:
        item = pending.pop()
        first, last = next((p for p in _outline(item) if item[p[0]].text == "{"), (0, 0))
        if _SCOPE.fullmatch(_text(item[: first + 1])):
            pending += statements(item[first + 1 : last])[::-1]
        else:
            yield item


def defined_name(item: Item) -> str | None:
    """Guesses the name of the function, type or variable that an item declares."""
    outer = [item[first] for first, _ in _outline(item)]
    for before, name, after in zip(outer, outer[1:], outer[2:], strict=False):
        # An attribute such as `__launch_bounds__(32)` may stand between the type and the name.
        follows_a_type = before.kind == "word" or before.text in ("*", "&", ">", "{", "(")
        is_a_name = name.kind == "word" and not name.text.startswith("__")
        is_a_tag = before.text in _TYPE_WORDS and after.text == "{"
        if is_a_name and (is_a_tag or (follows_a_type and after.text in "([=;:")):
            return name.text
    return None
