"""The builder turns pycparser's tree into kreduce's nodes, and resolves names and types."""

from collections.abc import Callable, Sequence
from typing import Any

from pycparser import c_ast

from kreduce.syntax import nodes as n
from kreduce.syntax.constants import folded
from kreduce.syntax.declarations import DeclarationBuilder
from kreduce.syntax.expression_parser import Parsed
from kreduce.syntax.inference import infer
from kreduce.syntax.lexer import Token
from kreduce.syntax.parser import Parser
from kreduce.syntax.source import Span
from kreduce.syntax.types import Number


def build_tree(tokens: Sequence[Token], annotations: Sequence[Span]) -> n.File:
    """Parses tokens from which the annotations (pragmas and attributes) have been removed.

    Each statement's span takes in the annotations just before it.
    """
    parser = Parser(tokens)
    builder = _Builder(parser, annotations)
    items = [builder.statement(item) for item in parser.parse_file()]
    file = n.File(Span(0, tokens[-1].end if tokens else 0), items)
    file.link()
    return file


class _Builder(DeclarationBuilder):
    def statement(self, parsed: Parsed) -> n.Statement:
        span = self.annotated_span(parsed)
        value = parsed.value
        if parsed.rule == "declaration" and (declaration := self.declaration(parsed)):
            return declaration
        if parsed.rule == "function":
            return self.function_from_tokens(parsed)
        if parsed.rule == "label":
            return n.Label(span, *map(self.expression, value))
        if parsed.rule != "statement" or isinstance(
            value,
            c_ast.Label | c_ast.Case | c_ast.Default | c_ast.StaticAssert | list,
        ):
            return n.OpaqueStatement(span, self.names_between(parsed.first, parsed.stop))
        with self.scope():
            return self._statement(span, self.tokens[parsed.first].text, value)

    def _statement(self, span: Span, keyword: str, value: Any) -> n.Statement:
        match value:
            case Parsed():
                return n.ExpressionStatement(span, self.expression(value))
            case c_ast.Compound():
                return self.block(span, value)
            case c_ast.If():
                condition = self.expression(value.cond)
                then = self.statement(value.iftrue)
                return n.If(span, condition, then, value.iffalse and self.statement(value.iffalse))
            case c_ast.Switch():
                return n.Switch(span, self.expression(value.cond), self.statement(value.stmt))
            case c_ast.For() | c_ast.While() | c_ast.DoWhile():
                return self._loop(span, keyword, value)
            case c_ast.Return() | c_ast.Break() | c_ast.Continue() | c_ast.Goto():
                result = self._optional(getattr(value, "expr", None))
                return n.Jump(span, keyword, result)
        return n.ExpressionStatement(span, None)

    def block(self, span: Span, compound: Any) -> n.Block:
        return n.Block(span, [self.statement(item) for item in compound.block_items or []])

    def _loop(self, span: Span, keyword: str, loop: Any) -> n.Loop:
        init = getattr(loop, "init", None)
        is_declaration = isinstance(init, c_ast.DeclList)
        setup = self.declaration(init.decls) if is_declaration and init else self._optional(init)
        condition = self._optional(loop.cond)
        step = self._optional(getattr(loop, "next", None))
        body = self.statement(loop.stmt)
        return n.Loop(
            span,
            keyword,
            setup if isinstance(setup, n.Declaration | n.Expression) else None,
            condition,
            step,
            body,
        )

    def _optional(self, value: Any) -> n.Expression | None:
        return None if value is None else self.expression(value)

    def expression(self, parsed: Parsed) -> n.Expression:
        # This is the busiest line of all, and Span's own constructor takes twice as long.
        span = tuple.__new__(Span, (self.starts[parsed.first], self.ends[parsed.stop - 1]))
        expression = _EXPRESSIONS[parsed.rule](self, span, parsed)
        expression.type = infer(expression)
        return expression

    def _identifier(self, span: Span, parsed: Parsed) -> n.Expression:
        identifier = n.Identifier(span, parsed.value)
        self.resolve(identifier)
        return identifier

    def _constant(self, span: Span, parsed: Parsed) -> n.Expression:
        return n.Constant(span, parsed.value)

    def _parentheses(self, span: Span, parsed: Parsed) -> n.Expression:
        return n.Parenthesized(span, self.expression(parsed.value))

    def _list(self, span: Span, parsed: Parsed) -> n.Expression:
        return n.InitializerList(span, [self.expression(item) for item in parsed.value])

    def _designated(self, span: Span, parsed: Parsed) -> n.Expression:
        designators, value = parsed.value
        built = [self._designator(each) for each in designators]
        return n.Designated(span, built, self.expression(value))

    def _designator(self, parsed: Parsed) -> n.Designator:
        span = self.span(parsed.first, parsed.stop)
        if isinstance(parsed.value, c_ast.ID):
            return n.Designator(span, parsed.value.name, None)
        (_, index), *_ = parsed.value.children()
        return n.Designator(span, "", self.expression(index))

    def _astype(self, span: Span, parsed: Parsed) -> n.Expression:
        operand, type_name = parsed.value
        return n.Reinterpretation(span, self.expression(operand), self.type_name(type_name))

    def _unknown(self, span: Span, parsed: Parsed) -> n.Expression:
        return n.OpaqueExpression(span, self.names_between(parsed.first, parsed.stop))

    def _block_with_result(self, span: Span, parsed: Parsed) -> n.Expression:
        """Builds a statement expression. Empty statements may follow its result."""
        with self.scope():
            block = self.block(self.span(parsed.first + 1, parsed.stop - 1), parsed.value)
        for index, item in reversed(list(enumerate(block.items))):
            if not isinstance(item, n.ExpressionStatement):
                break
            if item.expression:
                block.items[index] = n.Result(item.span, item.expression)
                break
        return n.StatementExpression(span, block)

    def _binary(self, span: Span, parsed: Parsed) -> n.Expression:
        operator, left, right = parsed.value
        operands = self.expression(left), self.expression(right)
        return n.Binary(span, operator, *operands, constant=folded(operator, *operands))

    def _assignment(self, span: Span, parsed: Parsed) -> n.Expression:
        operator, target, value = parsed.value
        return n.Assignment(span, operator, self.expression(target), self.expression(value))

    def _conditional(self, span: Span, parsed: Parsed) -> n.Expression:
        return n.Conditional(span, *[self.expression(each) for each in parsed.value])

    def _index(self, span: Span, parsed: Parsed) -> n.Expression:
        base, index = parsed.value
        return n.Index(span, self.expression(base), self.expression(index))

    def _member(self, span: Span, parsed: Parsed) -> n.Expression:
        base, name = parsed.value
        return n.Member(span, self.expression(base), name)

    def _call(self, span: Span, parsed: Parsed) -> n.Expression:
        callee = self.expression(parsed.value[0])
        arguments = [self.expression(item) for item in parsed.value[1]]
        if isinstance(callee, n.Identifier):
            return n.Call(span, callee, arguments)
        inside = (node for part in (callee, *arguments) for node in part.walk())
        return n.OpaqueExpression(span, [node for node in inside if isinstance(node, n.Name)])

    def _unary(self, span: Span, parsed: Parsed) -> n.Expression:
        operator, operand = parsed.value
        return n.Unary(span, operator, self.expression(operand))

    def _size(self, span: Span, parsed: Parsed) -> n.Expression:
        operator, operand = parsed.value
        built = self.type_name(operand) if operand.rule == "type" else self.expression(operand)
        return n.SizeOf(span, operator, built)

    def _cast(self, span: Span, parsed: Parsed) -> n.Expression:
        type_name = self.type_name(parsed.value[0])
        operand = self.expression(parsed.value[1])
        is_vector = isinstance(type_name.type, Number) and type_name.type.lanes > 1
        literal = self._as_vector_literal(span.start, type_name, operand) if is_vector else None
        return literal or n.Cast(span, type_name, operand)

    def _as_vector_literal(
        self, start: int, type_name: n.TypeName, operand: n.Expression
    ) -> n.Expression | None:
        """Rebuilds a cast as a vector literal, or returns None if it is a true cast.

        C reads `(int2)(a, b).x` as a cast of `(a, b).x`; in OpenCL C the literal binds first.
        """
        span = Span(start, operand.end)
        match operand:
            case n.Parenthesized(inner=rest):
                items = []
                while isinstance(rest, n.Binary) and rest.operator == ",":
                    items.append(rest.right)
                    rest = rest.left
                return n.VectorLiteral(span, type_name, [rest, *reversed(items)])
            case n.Member() | n.Index() if base := self._as_vector_literal(
                start, type_name, operand.base
            ):
                operand.span = span
                operand.base = base
                base.type = infer(base)
                return operand
        return None


# These build an expression of each of the parser's rules.
_EXPRESSIONS: dict[str, Callable[[_Builder, Span, Parsed], n.Expression]] = {
    "identifier": _Builder._identifier,
    "constant": _Builder._constant,
    "parentheses": _Builder._parentheses,
    "list": _Builder._list,
    "designated": _Builder._designated,
    "astype": _Builder._astype,
    "unknown": _Builder._unknown,
    "block": _Builder._block_with_result,
    "binary": _Builder._binary,
    "assignment": _Builder._assignment,
    "conditional": _Builder._conditional,
    "index": _Builder._index,
    "member": _Builder._member,
    "call": _Builder._call,
    "unary": _Builder._unary,
    "size": _Builder._size,
    "cast": _Builder._cast,
}
