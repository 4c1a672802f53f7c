"""This extends pycparser to read OpenCL C and to record which tokens each construct covers.

This module and its two bases alone touch pycparser's private methods, hence its pinned version.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from pycparser import c_parser

from kreduce.syntax.expression_parser import ExpressionParser, Parsed
from kreduce.syntax.lexer import Token, match_brackets


class Parser(ExpressionParser):
    """This parses tokens that hold no pragma or attribute.

    The rule of an item is one of: statement, declaration, function, label, opaque.
    """

    def __init__(self, tokens: Sequence[Token]) -> None:
        super().__init__(tokens)
        self.specifiers_stop: dict[int, int] = {}  # by the index of the first specifier
        self.extents: dict[int, tuple[int, int]] = {}  # of parameters and tags, by node id

    @cached_property
    def partners(self) -> dict[int, int]:
        return match_brackets(self.tokens)

    @cached_property
    def _openers(self) -> dict[int, int]:
        return {closing: opening for opening, closing in self.partners.items()}

    def parse_file(self) -> list[Parsed]:
        items = []
        while self._peek_type():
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

    def _recovering(self, rule: str, parse: Any) -> Parsed:
        """Parses one item, or else skips it as opaque."""
        first = self._mark()
        depth = len(self._scope_stack)
        try:
            return self._spanned(rule, parse)
        # Besides ParseError, pycparser lets these out on some malformed input.
        except (c_parser.ParseError, AssertionError, AttributeError, IndexError, ValueError):
            del self._scope_stack[depth:]
            self._reset(self._end_of_item(first))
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
        while (kind := self._peek_type()) not in ("RBRACE", None):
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
