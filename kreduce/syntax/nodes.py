"""These are the nodes of the syntax tree. Each knows its span; no text is printed from them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any, ClassVar, Literal, TypeVar, dataclass_transform

from kreduce.syntax.source import Piece, Span, Splice
from kreduce.syntax.types import UNKNOWN, Type


@dataclass_transform(eq_default=False, field_specifiers=(field,))
class _Entity:
    """Each subclass is a dataclass that compares by identity, so two that read alike differ."""

    def __init_subclass__(cls) -> None:
        dataclass(eq=False)(cls)


class Node(_Entity):
    """A node is a construct that covers a span of the text.

    Positional fields that hold nodes are its children, and keyword fields refer elsewhere.
    """

    span: Span
    parent: "Node | None" = field(default=None, kw_only=True, repr=False)
    # Once the tree is linked: all its nodes, parents first, and the range of this one's subtree.
    _tree: "list[Node] | None" = field(default=None, init=False, repr=False)
    _first: int = field(default=0, init=False, repr=False)
    _stop: int = field(default=0, init=False, repr=False)
    _child_fields: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        positional = (each for each in fields(cls) if each.name in cls.__match_args__)
        cls._child_fields = tuple(f.name for f in positional if f.type not in (Span, str, bool))

    @property
    def start(self) -> int:
        return self.span.start

    @property
    def end(self) -> int:
        return self.span.end

    def replaced_by(self, *pieces: Piece) -> Splice:
        """Returns the splice that puts these pieces in the place of this node."""
        return Splice(*self.span, pieces)

    def children(self) -> list["Node"]:
        found: list[Node] = []
        for name in self._child_fields:
            value = getattr(self, name)
            if type(value) is list:
                found += value
            elif value:
                found.append(value)
        return found

    def walk(self) -> Iterator["Node"]:
        """Yields this node and all below it, parents first."""
        if self._tree:
            return iter(self._tree[self._first : self._stop])
        return chain([self], *[child.walk() for child in self.children()])

    def link(self, tree: "list[Node] | None" = None) -> None:
        """Sets the parents below this node, and prepares `walk`. They must not change later."""
        self._tree = tree = tree or []
        self._first = len(tree)
        tree.append(self)
        for child in self.children() if self._child_fields else ():
            child.parent = self
            child.link(tree)
        self._stop = len(tree)

    def ancestors(self) -> Iterator["Node"]:
        node = self.parent
        while node:
            yield node
            node = node.parent


NodeT = TypeVar("NodeT", bound=Node)


class Expression(Node):
    """An expression is a node that has a type."""

    type: Type = field(default=UNKNOWN, kw_only=True)


class Statement(Node):
    """A statement is an item of a block or of the file, so declarations and functions count."""


class Name(Node):
    """This is a use of a declared name, such as a typedef in a type."""

    text: str
    symbol: "Symbol | None" = field(default=None, kw_only=True, repr=False)


SymbolKind = Literal["variable", "parameter", "function", "typedef", "field", "enumerator", "tag"]


class Symbol(_Entity):
    """A symbol is what a name means. A function with a prototype has two declarators."""

    name: str
    kind: SymbolKind
    type: Type  # for a function, that of its result
    declarators: list["Declarator"] = field(default_factory=list, repr=False)
    uses: list[Node] = field(default_factory=list, repr=False)
    value: int | None = None  # an enumerator's
    space: str | None = None  # the address space that it is declared in; None is private
    qualifiers: frozenset[str] = frozenset()  # such as `const`: its own, not those of its target

    @property
    def calls(self) -> list["Call"]:
        """Lists the call around each use of a function, except for the uses in opaque code."""
        return [use.parent for use in self.uses if isinstance(use.parent, Call)]


class Declarator(Node):
    """A declarator declares one name. Only a parameter's span includes its specifiers."""

    type_parts: list[Node]  # array lengths; for a parameter or a tag, also the types inside it
    parameters: list["Declarator"]
    initializer: Expression | None
    symbol: Symbol = field(kw_only=True)


class TypeName(Node):
    """This is a type as a cast, a vector literal or `sizeof` spells it."""

    parts: list[Node]
    type: Type = field(kw_only=True)


class Identifier(Name, Expression):
    """This is a name in an expression. Its symbol is None if it names a builtin."""


class Constant(Expression):
    """This is a number, character or string literal."""

    text: str


class Parenthesized(Expression):
    """This is an expression in parentheses."""

    inner: Expression


class Unary(Expression):
    """This is a prefix or postfix operator with its operand."""

    operator: str
    operand: Expression


class Binary(Expression):
    """This is an infix operator, other than an assignment, with its operands."""

    operator: str  # the comma is one too, and so is `?:` with nothing in between
    left: Expression
    right: Expression
    constant: int | None = field(default=None, kw_only=True)  # what `integer_value` gives for it


class Assignment(Expression):
    """This is a plain or compound assignment."""

    operator: str
    target: Expression
    value: Expression


class Conditional(Expression):
    """This is `condition ? then : otherwise`."""

    condition: Expression
    then: Expression
    otherwise: Expression


class Cast(Expression):
    """This is a cast or a compound literal."""

    type_name: TypeName
    operand: Expression  # an InitializerList in a compound literal


class VectorLiteral(Expression):
    """This is a literal such as `(int2)(a, b)`."""

    type_name: TypeName
    items: list[Expression]


class Call(Expression):
    """This is a call of a function or a builtin by its name."""

    callee: Identifier
    arguments: list[Expression]


class Index(Expression):
    """This is `base[index]`."""

    base: Expression
    index: Expression


class Member(Expression):
    """This is an access to a field, by `.` or `->`, or a swizzle."""

    base: Expression
    name: str


class SizeOf(Expression):
    """This is `sizeof`, or an operator like it such as `vec_step`."""

    operator: str
    operand: Expression | TypeName


class InitializerList(Expression):
    """This is a list of values in braces."""

    items: list[Expression]


class Designator(Node):
    """This is `.name` or `[index]` before a value in an initializer list."""

    name: str
    index: Expression | None


class Designated(Expression):
    """This is an item such as `.a[1] = value` in an initializer list. It has no type."""

    designators: list[Designator]
    value: Expression


class Reinterpretation(Expression):
    """This is `__builtin_astype(operand, type)`, which clang's `as_` macros expand to."""

    operand: Expression
    type_name: TypeName


class StatementExpression(Expression):
    """This is `({ ... })`. If it has a value, the last item of its block is a `Result`."""

    body: "Block"

    @property
    def value(self) -> Expression | None:
        results = (item.expression for item in self.body.items if isinstance(item, Result))
        return next(results, None)


class OpaqueExpression(Expression):
    """This is an expression without a node of its own, such as `_Generic`."""

    names: list[Name]


class OpaqueStatement(Statement):
    """This is a statement that the parser cannot read."""

    names: list[Name]


class Declaration(Statement):
    """This is a list of declarators with the specifiers that they share."""

    type_parts: list[Node]  # the names and definitions in its specifiers
    declarators: list[Declarator]


class Block(Statement):
    """This is a list of statements in braces."""

    items: list[Statement]


class Function(Statement):
    """This is the definition of a function or a kernel."""

    type_parts: list[Node]
    declarator: Declarator
    body: Block
    is_kernel: bool

    @property
    def name(self) -> str:
        return self.symbol.name

    @property
    def symbol(self) -> Symbol:
        return self.declarator.symbol

    @property
    def parameters(self) -> list[Symbol]:
        return [each.symbol for each in self.declarator.parameters]


class ExpressionStatement(Statement):
    """This is an expression followed by `;`, or the empty statement."""

    expression: Expression | None


class Result(Statement):
    """This is the expression, followed by `;`, that gives a statement expression its value."""

    expression: Expression


class If(Statement):
    """This is an `if` statement, with or without `else`."""

    condition: Expression
    then: Statement
    otherwise: Statement | None


class Switch(Statement):
    """This is a `switch` statement. Its labels are items of its body."""

    condition: Expression
    body: Statement


class Loop(Statement):
    """This is a `for`, `while` or `do` loop."""

    keyword: str
    setup: Declaration | Expression | None
    condition: Expression | None
    step: Expression | None
    body: Statement


class Jump(Statement):
    """This is a `return`, `break`, `continue` or `goto` statement."""

    keyword: str
    value: Expression | None


class Label(Statement):
    """This is `name:`, `case value:` or `default:`. It labels the next item of its block."""

    value: Expression | None = None
    last: Expression | None = None  # of the range in `case value ... last:`


class File(Node):
    """This is the root of the tree."""

    items: list[Statement]

    def all(self, *kinds: type[NodeT]) -> list[NodeT]:
        """Lists the nodes of some kinds, parents first, in the order of the text."""
        groups = [nodes for kind, nodes in self._by_class.items() if issubclass(kind, kinds)]
        if len(groups) == 1:
            return list(groups[0])
        return sorted(chain(*groups), key=attrgetter("_first"))

    @cached_property
    def _by_class(self) -> dict[type[Node], list[Any]]:
        groups: dict[type[Node], list[Node]] = defaultdict(list)
        for node in self.walk():
            groups[type(node)].append(node)
        return groups


def bare(expression: Expression) -> Expression:
    """Returns an expression without its parentheses."""
    while isinstance(expression, Parenthesized):
        expression = expression.inner
    return expression


def function_of(node: Node) -> Function | None:
    outer = node.parent
    while outer is not None and not isinstance(outer, Function):
        outer = outer.parent
    return outer


def changed_by(node: Node | None) -> Expression | None:
    """Returns what an assignment, `++` or `--` sets, and None for any other node."""
    match node:
        case Assignment(target=place) | Unary(operator="++" | "--", operand=place):
            return place
    return None


def builtin_called(node: Node | None) -> str:
    """Returns the name of the builtin that a node calls, and "" for any other node."""
    return node.callee.text if isinstance(node, Call) and not node.callee.symbol else ""


def is_callee(node: Node) -> bool:
    return isinstance(node.parent, Call) and node is node.parent.callee
