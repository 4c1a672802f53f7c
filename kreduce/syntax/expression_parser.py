"""This parses expressions and initializers, which are most of a source, in pycparser's place.

pycparser makes dozens of calls for each operand, and records no extents.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pycparser import c_ast, c_parser

from kreduce.syntax.token_reader import TokenReader

_PRECEDENCE: dict[str | None, int] = c_parser._BINARY_PRECEDENCE
_ASSIGNMENTS: set[str] = c_parser._ASSIGNMENT_OPS
_STEPS = frozenset({"PLUSPLUS", "MINUSMINUS"})
_PREFIXES = _STEPS | {"AND", "TIMES", "PLUS", "MINUS", "NOT", "LNOT", "SIZEOF", "_ALIGNOF"}
_SUFFIXES = _STEPS | {"LBRACKET", "LPAREN", "PERIOD", "ARROW"}
_DESIGNATORS = ("LBRACKET", "PERIOD")


@dataclass(eq=False, slots=True)
class Parsed:
    """This is a construct that covers the tokens from `first` up to `stop`.

    `rule` names its kind. `value` holds its parts, or what pycparser made of it, in which there
    may be other `Parsed` objects.
    """

    rule: str
    first: int
    stop: int
    value: Any


class ExpressionParser(TokenReader):
    """This gives every expression as a `Parsed`, and leaves types and blocks to pycparser."""

    def _spanned(self, rule: str, parse: Callable[[], Any]) -> Parsed:
        first = self._index
        value = parse()
        return Parsed(rule, first, self._index, value)

    # expression: assignment-expression (',' assignment-expression)*
    def _parse_expression(self) -> Parsed:
        left = self._parse_assignment_expression()
        while self._types[self._index] == "COMMA":
            self._index += 1
            right = self._parse_assignment_expression()
            left = Parsed("binary", left.first, right.stop, (",", left, right))
        return left

    # assignment-expression: conditional-expression (assignment-operator assignment-expression)?
    def _parse_assignment_expression(self) -> Parsed:
        left = self._parse_conditional_expression()
        if self._types[self._index] not in _ASSIGNMENTS:
            return left
        operator = self.texts[self._index]
        self._index += 1
        right = self._parse_assignment_expression()
        return Parsed("assignment", left.first, right.stop, (operator, left, right))

    # conditional-expression: binary-expression ('?' expression? ':' conditional-expression)?
    def _parse_conditional_expression(self) -> Parsed:
        test = self._parse_operand()
        if self._types[self._index] in _PRECEDENCE:
            test = self._parse_operators(test, 0)
        if self._types[self._index] != "CONDOP":
            return test
        self._index += 1
        then = None if self._types[self._index] == "COLON" else self._parse_expression()
        self._skip("COLON")
        otherwise = self._parse_conditional_expression()
        if then is None:
            return Parsed("binary", test.first, otherwise.stop, ("?:", test, otherwise))
        return Parsed("conditional", test.first, otherwise.stop, (test, then, otherwise))

    def _parse_operators(self, left: Parsed, lowest: int) -> Parsed:
        """Goes on from an operand over the binary operators with at least this precedence."""
        while (precedence := _PRECEDENCE.get(self._types[self._index], -1)) >= lowest:
            operator = self.texts[self._index]
            self._index += 1
            right = self._parse_operand()
            if _PRECEDENCE.get(self._types[self._index], -1) > precedence:
                right = self._parse_operators(right, precedence + 1)
            left = Parsed("binary", left.first, right.stop, (operator, left, right))
        return left

    # operand: prefixed | '(' type-name ')' operand | (primary | compound-literal) suffix*
    def _parse_operand(self) -> Parsed:
        first = self._index
        type_ = self._peek_type()
        if type_ == "INT_CONST_DEC":
            self._index += 1
            operand = Parsed("constant", first, first + 1, self.texts[first])
        elif type_ == "ID" and self.texts[first] != "__builtin_astype":
            self._index += 1
            operand = Parsed("identifier", first, first + 1, self.texts[first])
        elif type_ == "LPAREN":
            operand = self._parse_parentheses()
        elif type_ in _PREFIXES:
            return self._parse_prefixed(type_)
        else:
            operand = self._parse_rare_primary(type_)
        while self._types[self._index] in _SUFFIXES:
            operand = self._parse_suffix(operand)
        return operand

    # parentheses: '(' (block | expression) ')' | '(' type-name ')' (initializer-list | operand)
    def _parse_parentheses(self) -> Parsed:
        first = self._index
        self._index += 1
        if self._starts_declaration():
            type_name = self._parse_type_name()
            self._skip("RPAREN")
            is_literal = self._types[self._index] == "LBRACE"
            operand = self._parse_initializer() if is_literal else self._parse_operand()
            return Parsed("cast", first, operand.stop, (type_name, operand))
        is_block = self._types[self._index] == "LBRACE"
        inner = self._parse_compound_statement() if is_block else self._parse_expression()
        self._skip("RPAREN")
        return Parsed("block" if is_block else "parentheses", first, self._index, inner)

    # prefixed: prefix-operator operand | ('sizeof' | '_Alignof') '(' type-name ')'
    def _parse_prefixed(self, type_: str) -> Parsed:
        first = self._index
        operator = self.texts[first]
        self._index += 1
        if type_ in ("SIZEOF", "_ALIGNOF") and (found := self._try_parse_paren_type_name()):
            if self._types[self._index] != "LBRACE":
                return Parsed("size", first, self._index, (operator, found[0]))
            self._index = first + 1
        elif type_ == "_ALIGNOF":
            self._parse_error("no type", None)
        operand = self._parse_operand()
        if type_ in _STEPS and operand.rule == "cast" and operand.value[1].rule != "list":
            self._parse_error("a step of a cast", None)
        rule = "size" if type_ == "SIZEOF" else "unary"
        return Parsed(rule, first, operand.stop, (operator, operand))

    # suffix: '[' expression ']' | '(' arguments? ')' | ('.' | '->') name | '++' | '--'
    def _parse_suffix(self, base: Parsed) -> Parsed:
        type_ = self._types[self._index]
        self._index += 1
        if type_ == "LBRACKET":
            index = self._parse_expression()
            self._skip("RBRACKET")
            return Parsed("index", base.first, self._index, (base, index))
        if type_ == "LPAREN":
            arguments: list[Parsed] = []
            while self._types[self._index] != "RPAREN":
                if arguments:
                    self._skip("COMMA")
                arguments.append(self._parse_assignment_expression())
            self._index += 1
            return Parsed("call", base.first, self._index, (base, arguments))
        if type_ in _STEPS:
            return Parsed("unary", base.first, self._index, (self.texts[self._index - 1], base))
        self._skip("ID")
        return Parsed("member", base.first, self._index, (base, self.texts[self._index - 1]))

    def _parse_rare_primary(self, type_: str | None) -> Parsed:
        """Parses a character, a string, or an expression with a keyword such as `_Generic`."""
        if type_ == "ID":
            return self._spanned("astype", self._parse_astype)
        parsed = self._spanned("unknown", self._parse_primary_expression)
        if isinstance(parsed.value, c_ast.Constant):
            return Parsed("constant", parsed.first, parsed.stop, parsed.value.value)
        return parsed

    # astype: '__builtin_astype' '(' assignment-expression ',' type-name ')'
    def _parse_astype(self) -> tuple[Parsed, Parsed]:
        self._index += 1
        self._skip("LPAREN")
        operand = self._parse_assignment_expression()
        self._skip("COMMA")
        type_name = self._parse_type_name()
        self._skip("RPAREN")
        return operand, type_name

    def _parse_type_name(self) -> Parsed:
        return self._spanned("type", super()._parse_type_name)

    # initializer: assignment-expression | '{' (item (',' item)* ','?)? '}'
    def _parse_initializer(self) -> Parsed:
        first = self._index
        if self._types[first] != "LBRACE":
            return self._parse_assignment_expression()
        self._index += 1
        items = []
        while (type_ := self._types[self._index]) != "RBRACE":
            is_designated = type_ in _DESIGNATORS
            items.append(self._parse_designated() if is_designated else self._parse_initializer())
            if self._types[self._index] != "RBRACE":
                self._skip("COMMA")
        self._index += 1
        return Parsed("list", first, self._index, items)

    # designated: ('[' constant-expression ']' | '.' name)+ '=' initializer
    def _parse_designated(self) -> Parsed:
        designators = []
        while self._types[self._index] in _DESIGNATORS:
            designators.append(self._spanned("designator", self._parse_designator))
        self._skip("EQUALS")
        value = self._parse_initializer()
        return Parsed("designated", designators[0].first, value.stop, (designators, value))
