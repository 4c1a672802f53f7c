"""This feeds kreduce's tokens to pycparser, from lists that a subclass can also read directly."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from pycparser import c_lexer, c_parser

from kreduce.syntax import grammar
from kreduce.syntax.lexer import Token
from kreduce.syntax.types import BUILTIN_TYPES

_TOKEN_TYPES: dict[str, str] = {
    **{fixed.literal: fixed.tok_type for fixed in c_lexer._fixed_tokens},
    **c_lexer._keyword_map,
    "__typeof__": "TYPEOF",
    # To C's grammar these are a type qualifier and a function specifier.
    **dict.fromkeys([*grammar.ADDRESS_SPACES, *grammar.ACCESS_QUALIFIERS], "VOLATILE"),
    **dict.fromkeys([*grammar.NEWER_QUALIFIERS, *grammar.CUDA_QUALIFIERS], "VOLATILE"),
    **dict.fromkeys([*grammar.KERNEL_WORDS, *grammar.CUDA_FUNCTION_WORDS], "INLINE"),
}
_TYPES_BY_KIND = {
    "word": "ID",
    "number": "INT_CONST_DEC",
    "string": "STRING_LITERAL",
    "char": "CHAR_CONST",
}


class TokenReader(c_parser.CParser):  # type: ignore[misc]
    """This replaces pycparser's stream of tokens. A coord's `line` is a token's index."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        super().__init__()
        self.tokens = tokens
        self.texts = [token.text for token in tokens]
        self._index = 0  # of the next token
        # These are pycparser's types of token, with ID for a typedef too. None marks the end.
        self._types: list[str | None] = [*map(_types_by_text(tokens).get, self.texts), None, None]
        self._scope_stack = [dict.fromkeys(BUILTIN_TYPES, True), {}]
        self._type_names = set(BUILTIN_TYPES)  # the words that name a type in any scope so far

    def _add_typedef_name(self, name: str, coord: Any) -> None:
        super()._add_typedef_name(name, coord)
        self._type_names.add(name)

    def _peek_type(self, k: int = 1) -> str | None:
        index = self._index + k - 1
        type_ = self._types[index]
        if type_ == "ID" and (text := self.texts[index]) in self._type_names:
            return "TYPEID" if self._is_type_in_scope(text) else type_
        return type_

    def _peek(self, k: int = 1) -> Any:
        index = self._index + k - 1
        type_ = self._peek_type(k)
        return type_ and c_lexer.Token(type_, self.texts[index], index, 0, "")

    def _advance(self) -> Any:
        if not (token := self._peek()):
            self._parse_error("the end of the input", None)
        self._index += 1
        return token

    def _accept(self, token_type: str) -> Any:
        return self._advance() if self._peek_type() == token_type else None

    def _skip(self, token_type: str) -> None:
        """Is like `_expect` for punctuation, but makes no token."""
        if self._types[self._index] != token_type:
            self._parse_error(f"no {token_type}", None)
        self._index += 1

    def _starts_declaration(self, tok: Any = None) -> bool:
        return (tok.type if tok else self._peek_type()) in c_parser._DECL_START

    def _starts_expression(self, tok: Any = None) -> bool:
        return (tok.type if tok else self._peek_type()) in c_parser._STARTS_EXPRESSION

    def _mark(self) -> int:
        return self._index

    def _reset(self, mark: int) -> None:
        self._index = mark


def _types_by_text(tokens: Sequence[Token]) -> dict[str, str]:
    kinds = {token.text: token.kind for token in tokens}
    # A name is declared somewhere, and there it is followed by what cannot follow a qualifier.
    names = {
        token.text
        for token, following in pairwise(tokens if kinds.keys() & grammar.NEWER_QUALIFIERS else ())
        if token.text in grammar.NEWER_QUALIFIERS
        and following.kind != "word"
        and following.text != "*"
    }
    types = {}
    for text, kind in kinds.items():
        word = grammar.SYNONYMS.get(text, text)
        fixed = None if word in names else _TOKEN_TYPES.get(word)
        types[text] = fixed or _TYPES_BY_KIND.get(kind, "UNKNOWN")
    return types
