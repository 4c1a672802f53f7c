"""The builder turns pycparser's tree into kreduce's nodes, and resolves names and types."""

from collections.abc import Sequence
from typing import Any

from pycparser import c_ast

from kreduce.syntax import nodes as n
from kreduce.syntax.declarations import DeclarationBuilder
from kreduce.syntax.inference import infer
from kreduce.syntax.lexer import Token
from kreduce.syntax.parser import Parsed, Parser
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
    for node in file.walk():
        for child in node.children():
            child.parent = node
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
            case c_ast.EmptyStatement():
                return n.ExpressionStatement(span, None)
        return n.ExpressionStatement(span, self.expression(value))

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

    def expression(self, value: Any) -> n.Expression:
        if isinstance(value, Parsed):
            return self._typed(self._delimited(value))
        if isinstance(value, c_ast.ExprList):
            left, *rest = [self.expression(item) for item in value.exprs]
            for right in rest:
                left = self._typed(n.Binary(_span_over(left, right), ",", left, right))
            return left
        return self._typed(self._operation(value))

    def _typed(self, expression: n.Expression) -> n.Expression:
        expression.type = infer(expression)
        return expression

    def _delimited(self, parsed: Parsed) -> n.Expression:
        """Builds an expression whose extent the parser recorded."""
        span = self.span(parsed.first, parsed.stop)
        value = parsed.value
        match parsed.rule, value:
            case "primary", c_ast.ID():
                identifier = n.Identifier(span, value.name)
                self.resolve(identifier)
                return identifier
            case "primary", c_ast.Constant():
                return n.Constant(span, value.value)
            case "parentheses", c_ast.Compound():
                return n.StatementExpression(span, self._block_with_result(parsed))
            case "parentheses", _:
                return n.Parenthesized(span, self.expression(value))
            case "initializer", _:
                return n.InitializerList(span, [self.expression(item) for item in value.exprs])
            case "designated", _:
                designators = [self._designator(each) for each in value.name]
                return n.Designated(span, designators, self.expression(value.expr))
            case "astype", (operand, type_name):
                return n.Reinterpretation(span, self.expression(operand), self.type_name(type_name))
        return n.OpaqueExpression(span, self.names_between(parsed.first, parsed.stop))

    def _block_with_result(self, parsed: Parsed) -> n.Block:
        """Builds the block of a statement expression. Empty statements may follow its result."""
        with self.scope():
            block = self.block(self.span(parsed.first + 1, parsed.stop - 1), parsed.value)
        for index, item in reversed(list(enumerate(block.items))):
            if not isinstance(item, n.ExpressionStatement):
                break
            if item.expression:
                block.items[index] = n.Result(item.span, item.expression)
                break
        return block

    def _designator(self, parsed: Parsed) -> n.Designator:
        span = self.span(parsed.first, parsed.stop)
        if isinstance(parsed.value, c_ast.ID):
            return n.Designator(span, parsed.value.name, None)
        (_, index), *_ = parsed.value.children()
        return n.Designator(span, "", self.expression(index))

    def _operation(self, value: Any) -> n.Expression:
        """Builds an expression whose extent follows from those of its operands."""
        match value:
            case c_ast.BinaryOp():
                left = self.expression(value.left)
                right = self.expression(value.right)
                return n.Binary(_span_over(left, right), value.op, left, right)
            case c_ast.Assignment():
                left = self.expression(value.lvalue)
                right = self.expression(value.rvalue)
                return n.Assignment(_span_over(left, right), value.op, left, right)
            case c_ast.TernaryOp():
                test = self.expression(value.cond)
                then = self.expression(value.iftrue)
                otherwise = self.expression(value.iffalse)
                return n.Conditional(_span_over(test, otherwise), test, then, otherwise)
            case c_ast.ArrayRef():
                base = self.expression(value.name)
                index = self.expression(value.subscript)
                return n.Index(self.widen(_span_over(base, index), after=1), base, index)
            case c_ast.StructRef():
                base = self.expression(value.name)
                return n.Member(self.widen(base.span, after=2), base, value.field.name)
            case c_ast.FuncCall():
                return self._call(value)
            case c_ast.UnaryOp():
                return self._unary(value)
        return self._cast(value)

    def _call(self, call: Any) -> n.Expression:
        callee = self.expression(call.name)
        opening = self.index_after(callee.end)
        span = Span(callee.start, self.tokens[self.parser.partners[opening]].end)
        arguments = [self.expression(item) for item in call.args.exprs] if call.args else []
        if isinstance(callee, n.Identifier):
            return n.Call(span, callee, arguments)
        inside = (node for part in (callee, *arguments) for node in part.walk())
        return n.OpaqueExpression(span, [node for node in inside if isinstance(node, n.Name)])

    def _unary(self, unary: Any) -> n.Expression:
        if isinstance(unary.expr, Parsed) and unary.expr.rule == "type":
            type_name = self.type_name(unary.expr)
            return n.SizeOf(self.widen(type_name.span, before=2, after=1), unary.op, type_name)
        operand = self.expression(unary.expr)
        if unary.op in ("p++", "p--"):
            return n.Unary(self.widen(operand.span, after=1), unary.op[1:], operand)
        kind = n.SizeOf if unary.op.isidentifier() else n.Unary
        return kind(self.widen(operand.span, before=1), unary.op, operand)

    def _cast(self, cast: Any) -> n.Expression:
        if isinstance(cast, c_ast.CompoundLiteral):
            type_name = self.type_name(cast.type)
            operand = self.expression(cast.init)
        else:
            type_name = self.type_name(cast.to_type)
            operand = self.expression(cast.expr)
        start = self.widen(type_name.span, before=1).start
        is_vector = isinstance(type_name.type, Number) and type_name.type.lanes > 1
        literal = self._as_vector_literal(start, type_name, operand) if is_vector else None
        return literal or n.Cast(Span(start, operand.end), type_name, operand)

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
                return self._typed(n.VectorLiteral(span, type_name, [rest, *reversed(items)]))
            case n.Member() | n.Index() if base := self._as_vector_literal(
                start, type_name, operand.base
            ):
                operand.span = span
                operand.base = base
                return self._typed(operand)
        return None


def _span_over(first: n.Node, last: n.Node) -> Span:
    return Span(first.start, last.end)
