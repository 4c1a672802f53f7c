"""This extends pycparser to read OpenCL C and to record which tokens each construct covers.

This module alone touches pycparser's private methods, which is why its version is pinned.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pycparser import c_ast, c_lexer, c_parser

from kreduce.syntax import grammar
from kreduce.syntax.lexer import Token, match_brackets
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


@dataclass(eq=False)
class Parsed:
    """This is a construct that covers the tokens from `first` up to `stop`.

    `rule` is one of: statement, declaration, function, label, opaque, parameter, type, primary,
    parentheses, initializer, designated, designator, astype. `value` is what pycparser made of
    it, and may have other `Parsed` objects as children.
    """

    rule: str
    first: int
    stop: int
    value: Any
    coord: None = None  # pycparser copies this from child to parent


class Parser(c_parser.CParser):  # type: ignore[misc]
    """This parses tokens that hold no pragma or attribute. A coord's `line` is a token's index."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        super().__init__()
        self.tokens = tokens
        self.partners = match_brackets(tokens)
        self._openers = {closing: opening for opening, closing in self.partners.items()}
        self.specifiers_stop: dict[int, int] = {}  # by the index of the first specifier
        self.extents: dict[int, tuple[int, int]] = {}  # of parameters and tags, by node id

    def parse_file(self) -> list[Parsed]:
        self._scope_stack = [dict.fromkeys(BUILTIN_TYPES, True), {}]
        stream = self._pycparser_tokens()
        self._tokens = c_parser._TokenStream(lambda: next(stream, None))
        items = []
        while self._peek() is not None:
            item = self._recovering("declaration", super()._parse_external_declaration)
            items.append(self._salvage_body(item) if item.rule == "opaque" else item)
        return items

    def _salvage_body(self, item: Parsed) -> Parsed:
        """Reads the body of a function whose header is beyond the grammar."""
        brace = self._openers.get(item.stop - 1, 0)
        opening = 0
        if brace > item.first and self.tokens[brace].text == "{":
            opening = self._openers.get(brace - 1, 0)
        if opening <= item.first or self.tokens[opening - 1].kind != "word":
            return item
        self._reset(brace)
        body = self._recovering("statement", self._parse_compound_statement)
        self._reset(item.stop)
        is_read = body.rule == "statement" and body.stop == item.stop
        return Parsed("function", item.first, item.stop, (opening, body)) if is_read else item

    def _pycparser_tokens(self) -> Iterator[Any]:
        # A name is declared somewhere, and there it is followed by what cannot follow a qualifier.
        names = {
            token.text
            for token, following in pairwise(self.tokens)
            if token.text in grammar.NEWER_QUALIFIERS
            and following.kind != "word"
            and following.text != "*"
        }
        for index, token in enumerate(self.tokens):
            text = grammar.SYNONYMS.get(token.text, token.text)
            fixed = None if text in names else _TOKEN_TYPES.get(text)
            type_ = fixed or _TYPES_BY_KIND.get(token.kind, "UNKNOWN")
            yield c_lexer.Token(type_, token.text, index, 0, "")

    def _spanned(self, rule: str, parse: Any) -> Parsed:
        first = self._mark()
        value = parse()
        return Parsed(rule, first, self._mark(), value)

    def _recovering(self, rule: str, parse: Any) -> Parsed:
        """Parses one item, or else skips it as opaque."""
        first = self._mark()
        depth = len(self._scope_stack)
        try:
            return self._spanned(rule, parse)
        # Besides ParseError, pycparser lets these out on some malformed input.
        except (c_parser.ParseError, AssertionError, AttributeError, IndexError, ValueError):
            del self._scope_stack[depth:]
            self._reset(first)
            for _ in range(first, self._end_of_item(first)):
                self._advance()
            return Parsed("opaque", first, self._mark(), None)

    def _end_of_item(self, first: int) -> int:
        index = first
        while index < len(self.tokens):
            text = self.tokens[index].text
            if text == "}":
                return max(index, first + 1)
            is_body = text == "{" and self.tokens[index - 1].text == ")"
            index = self.partners.get(index, index) + 1
            if text == ";" or is_body:
                break
        return index

    # block-item-list: (label | declaration | statement)*
    def _parse_block_item_list(self) -> list[Parsed]:
        items = []
        while self._peek_type() not in ("RBRACE", None):
            kind = self._peek_type()
            if kind in ("CASE", "DEFAULT") or (kind == "ID" and self._peek_type(2) == "COLON"):
                items.append(self._recovering("label", self._parse_label))
            elif self._starts_declaration():
                items.append(self._recovering("declaration", super()._parse_declaration))
            else:
                items.append(self._recovering("statement", super()._parse_statement))
        return items

    # label: ('case' constant-expression ('...' constant-expression)? | 'default' | identifier) ':'
    def _parse_label(self) -> list[Any]:
        values = [self._parse_constant_expression()] if self._advance().type == "CASE" else []
        if values and self._accept("ELLIPSIS"):
            values.append(self._parse_constant_expression())
        self._expect("COLON")
        return values

    def _parse_statement(self) -> Parsed:
        return self._spanned("statement", super()._parse_statement)

    def _parse_declaration(self) -> Parsed:
        return self._spanned("declaration", super()._parse_declaration)

    # declaration-list: K&R's parameter declarations, which OpenCL C does not have
    def _parse_declaration_list(self) -> None:
        self._parse_error("a declaration after a declarator", None)

    # struct-declaration-list: struct-declaration*
    def _parse_struct_declaration_list(self) -> list[Parsed]:
        items = []
        while self._peek_type() not in ("RBRACE", None):
            items.append(self._spanned("declaration", self._parse_struct_declaration))
        return items

    def _parse_specifiers(self, *, allow_storage_and_function: bool) -> Any:
        first = self._mark()
        parsed = super()._parse_specifiers(allow_storage_and_function=allow_storage_and_function)
        self.specifiers_stop[first] = self._mark()
        return parsed

    def _parse_parameter_declaration(self) -> Any:
        return self._with_extent(super()._parse_parameter_declaration)

    def _parse_struct_or_union_specifier(self) -> Any:
        return self._with_extent(super()._parse_struct_or_union_specifier)

    def _parse_enum_specifier(self) -> Any:
        return self._with_extent(super()._parse_enum_specifier)

    def _parse_typeof_specifier(self) -> Any:
        return self._with_extent(super()._parse_typeof_specifier)

    def _with_extent(self, parse: Any) -> Any:
        """Parses a node and records its extent on the side.

        This is for nodes that pycparser goes on to inspect, and that therefore cannot be wrapped.
        """
        parsed = self._spanned("", parse)
        self.extents[id(parsed.value)] = parsed.first, parsed.stop
        return parsed.value

    def _parse_type_name(self) -> Parsed:
        return self._spanned("type", super()._parse_type_name)

    def _parse_initializer(self) -> Any:
        if self._peek_type() != "LBRACE":
            return super()._parse_initializer()
        return self._spanned("initializer", super()._parse_initializer)

    def _parse_initializer_item(self) -> Any:
        parsed = self._spanned("designated", super()._parse_initializer_item)
        return parsed if isinstance(parsed.value, c_ast.NamedInitializer) else parsed.value

    def _parse_designator(self) -> Parsed:
        return self._spanned("designator", super()._parse_designator)

    # conditional-expression: binary-expression ('?' expression? ':' conditional-expression)?
    def _parse_conditional_expression(self) -> Any:
        condition = self._parse_binary_expression()
        if not self._accept("CONDOP"):
            return condition
        if self._accept("COLON"):
            return c_ast.BinaryOp("?:", condition, self._parse_conditional_expression())
        then = self._parse_expression()
        self._expect("COLON")
        return c_ast.TernaryOp(condition, then, self._parse_conditional_expression())

    # primary-expression: vector-literal | astype | C's
    def _parse_primary_expression(self) -> Parsed:
        token = self._peek()
        if token and token.value == "__builtin_astype":
            return self._spanned("astype", self._parse_astype)
        if self._peek_type() != "LPAREN":
            return self._spanned("primary", super()._parse_primary_expression)
        return self._spanned("parentheses", super()._parse_primary_expression)

    # astype: '__builtin_astype' '(' assignment-expression ',' type-name ')'
    def _parse_astype(self) -> tuple[Any, Parsed]:
        self._advance()
        self._expect("LPAREN")
        operand = self._parse_assignment_expression()
        self._expect("COMMA")
        type_name = self._parse_type_name()
        self._expect("RPAREN")
        return operand, type_name
