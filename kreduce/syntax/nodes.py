"""These are the nodes of the syntax tree. Each knows its span; no text is printed from them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from kreduce.syntax.source import Span
from kreduce.syntax.types import UNKNOWN, Type


@dataclass(eq=False)
class Node:
    """A node is a construct that covers a span of the text.

    Positional fields that hold nodes are its children, and keyword fields refer elsewhere.
    """

    span: Span
    parent: "Node | None" = field(default=None, kw_only=True, repr=False)

    @property
    def start(self) -> int:
        return self.span.start

    @property
    def end(self) -> int:
        return self.span.end

    def children(self) -> list["Node"]:
        found: list[Node] = []
        for name in self.__match_args__:
            value = getattr(self, name)
            if isinstance(value, Node):
                found.append(value)
            elif isinstance(value, list):
                found += value
        return found

    def walk(self) -> Iterator["Node"]:
        """Yields this node and all below it, parents first."""
        pending: list[Node] = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children())

    def ancestors(self) -> Iterator["Node"]:
        node = self.parent
        while node:
            yield node
            node = node.parent


@dataclass(eq=False)
class Expression(Node):
    """An expression is a node that has a type."""

    type: Type = field(default=UNKNOWN, kw_only=True)


@dataclass(eq=False)
class Statement(Node):
    """A statement is an item of a block or of the file, so declarations and functions count."""


@dataclass(eq=False)
class Name(Node):
    """This is a use of a declared name, such as a typedef in a type."""

    text: str
    symbol: "Symbol | None" = field(default=None, kw_only=True, repr=False)


SymbolKind = Literal["variable", "parameter", "function", "typedef", "field", "enumerator", "tag"]


@dataclass(eq=False)
class Symbol:
    """A symbol is what a name means. A function with a prototype has two declarators."""

    name: str
    kind: SymbolKind
    type: Type  # for a function, that of its result
    declarators: list["Declarator"] = field(default_factory=list, repr=False)
    uses: list[Node] = field(default_factory=list, repr=False)
    value: int | None = None  # an enumerator's


@dataclass(eq=False)
class Declarator(Node):
    """A declarator declares one name. Only a parameter's span includes its specifiers."""

    type_parts: list[Node]  # array lengths; for a parameter or a tag, also the types inside it
    parameters: list["Declarator"]
    initializer: Expression | None
    symbol: Symbol = field(kw_only=True)


@dataclass(eq=False)
class TypeName(Node):
    """This is a type as a cast, a vector literal or `sizeof` spells it."""

    parts: list[Node]
    type: Type = field(kw_only=True)


@dataclass(eq=False)
class Identifier(Name, Expression):
    """This is a name in an expression. Its symbol is None if it names a builtin."""


@dataclass(eq=False)
class Constant(Expression):
    """This is a number, character or string literal."""

    text: str


@dataclass(eq=False)
class Parenthesized(Expression):
    """This is an expression in parentheses."""

    inner: Expression


@dataclass(eq=False)
class Unary(Expression):
    """This is a prefix or postfix operator with its operand."""

    operator: str
    operand: Expression


@dataclass(eq=False)
class Binary(Expression):
    """This is an infix operator, other than an assignment, with its operands."""

    operator: str  # the comma is one too
    left: Expression
    right: Expression


@dataclass(eq=False)
class Assignment(Expression):
    """This is a plain or compound assignment."""

    operator: str
    target: Expression
    value: Expression


@dataclass(eq=False)
class Conditional(Expression):
    """This is `condition ? then : otherwise`."""

    condition: Expression
    then: Expression
    otherwise: Expression


@dataclass(eq=False)
class Cast(Expression):
    """This is a cast or a compound literal."""

    type_name: TypeName
    operand: Expression  # an InitializerList in a compound literal


@dataclass(eq=False)
class VectorLiteral(Expression):
    """This is a literal such as `(int2)(a, b)`."""

    type_name: TypeName
    items: list[Expression]


@dataclass(eq=False)
class Call(Expression):
    """This is a call of a function or a builtin by its name."""

    callee: Identifier
    arguments: list[Expression]


@dataclass(eq=False)
class Index(Expression):
    """This is `base[index]`."""

    base: Expression
    index: Expression


@dataclass(eq=False)
class Member(Expression):
    """This is an access to a field, by `.` or `->`, or a swizzle."""

    base: Expression
    name: str


@dataclass(eq=False)
class SizeOf(Expression):
    """This is `sizeof`, or an operator like it such as `vec_step`."""

    operator: str
    operand: Expression | TypeName


@dataclass(eq=False)
class InitializerList(Expression):
    """This is a list of values in braces."""

    items: list[Expression]


@dataclass(eq=False)
class OpaqueExpression(Expression):
    """This is an expression without a node of its own, such as a designated initializer."""

    names: list[Name]


@dataclass(eq=False)
class OpaqueStatement(Statement):
    """This is a statement that the parser cannot read."""

    names: list[Name]


@dataclass(eq=False)
class Declaration(Statement):
    """This is a list of declarators with the specifiers that they share."""

    type_parts: list[Node]  # the names and definitions in its specifiers
    declarators: list[Declarator]


@dataclass(eq=False)
class Block(Statement):
    """This is a list of statements in braces."""

    items: list[Statement]


@dataclass(eq=False)
class Function(Statement):
    """This is the definition of a function or a kernel."""

    type_parts: list[Node]
    declarator: Declarator
    body: Block
    is_kernel: bool

    @property
    def name(self) -> str:
        return self.declarator.symbol.name


@dataclass(eq=False)
class ExpressionStatement(Statement):
    """This is an expression followed by `;`, or the empty statement."""

    expression: Expression | None


@dataclass(eq=False)
class If(Statement):
    """This is an `if` statement, with or without `else`."""

    condition: Expression
    then: Statement
    otherwise: Statement | None


@dataclass(eq=False)
class Switch(Statement):
    """This is a `switch` statement. Its labels are items of its body."""

    condition: Expression
    body: Statement


@dataclass(eq=False)
class Loop(Statement):
    """This is a `for`, `while` or `do` loop."""

    keyword: str
    setup: Declaration | Expression | None
    condition: Expression | None
    step: Expression | None
    body: Statement


@dataclass(eq=False)
class Jump(Statement):
    """This is a `return`, `break`, `continue` or `goto` statement."""

    keyword: str
    value: Expression | None


@dataclass(eq=False)
class Label(Statement):
    """This is `name:`, `case value:` or `default:`. It labels the next item of its block."""

    value: Expression | None


@dataclass(eq=False)
class File(Node):
    """This is the root of the tree."""

    items: list[Statement]


def bare(expression: Expression) -> Expression:
    """Returns an expression without its parentheses."""
    while isinstance(expression, Parenthesized):
        expression = expression.inner
    return expression


def function_of(node: Node) -> Function | None:
    return next((outer for outer in node.ancestors() if isinstance(outer, Function)), None)


def changed_by(node: Node) -> Expression | None:
    """Returns what an assignment, `++` or `--` sets, and None for any other node."""
    match node:
        case Assignment(target=place) | Unary(operator="++" | "--", operand=place):
            return place
    return None
