"""The formatter lays source out for people. It changes only white space, guided by the tree."""

from itertools import pairwise

from kreduce.syntax import nodes as n
from kreduce.syntax.lexer import CLOSERS, Token, would_fuse
from kreduce.syntax.program import Program
from kreduce.syntax.source import Source

WIDTH = 100
_INDENT = "    "
_SPACED_KEYWORDS = {"if", "for", "while", "switch", "return", "case", "else", "do"}


def format_source(program: Program) -> Source:
    layout = _Layout(program)
    parts: list[tuple[str, int]] = []
    for depth, tokens in layout.lines():
        gaps = [_INDENT * depth] + [layout.gap(a, b) for a, b in pairwise(tokens)]
        _wrap(tokens, gaps, layout.infix)
        if parts:
            gaps[0] = ("\n\n" if tokens[0].start in layout.paragraphs else "\n") + gaps[0]
        parts += [
            (gap + token.text, int(program.source.marks[token.start]))
            for gap, token in zip(gaps, tokens, strict=True)
        ]
    return Source.join([*parts, ("\n", parts[-1][1] if parts else 0)], program.source.places)


class _Layout:
    """This records where lines break and where spaces go, by the offsets of tokens."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.line_starts: dict[int, int] = {}  # with the depth of indentation
        self.paragraphs: set[int] = set()
        self.infix: set[int] = set()
        self.tight_after: set[int] = set()
        self.tight_before: set[int] = set()
        previous: n.Statement | None = None
        for item in program.tree.items:
            self._statement(item, 0)
            if previous and (self._is_long(previous) or self._is_long(item)):
                self.paragraphs.add(item.start)
            previous = item
        for node in program.all(n.Expression):
            self._expression(node)
        for declarator in program.declarators:
            if declarator.initializer:
                self.infix.add(self._before(declarator.initializer.start))

    def _is_long(self, item: n.Statement) -> bool:
        return "{" in self.program.source.text[item.start : item.end]

    def _before(self, offset: int) -> int:
        return self.program.token_before(offset).start

    def _after(self, offset: int) -> int:
        return self.program.tokens[self.program.index_at(offset)].start

    def _statement(self, node: n.Statement, depth: int, same_line: bool = False) -> None:
        if not same_line:
            self.line_starts[node.start] = max(depth - isinstance(node, n.Label), 0)
        match node:
            case n.Block():
                for item in node.items:
                    self._statement(item, depth + 1)
                self.line_starts[self._before(node.end)] = depth
            case n.Function():
                head = (a for a in self.program.annotations if node.start <= a.start)
                if ends := [a.end for a in head if a.end <= node.declarator.start]:
                    self.line_starts[self._after(ends[-1])] = depth
                self._statement(node.body, depth)
            case n.Declaration():
                self._members(node, depth)
            case n.If():
                self._body(node.then, depth)
                if node.otherwise:
                    self._continuation(self._before(node.otherwise.start), node.then, depth)
                    self._body(node.otherwise, depth, isinstance(node.otherwise, n.If))
            case n.Loop() | n.Switch():
                self._body(node.body, depth)
                if isinstance(node, n.Loop) and node.keyword == "do":
                    self._continuation(self._after(node.body.end), node.body, depth)

    def _body(self, node: n.Statement, depth: int, chained: bool = False) -> None:
        same_line = chained or isinstance(node, n.Block)
        self._statement(node, depth if same_line else depth + 1, same_line)

    def _continuation(self, keyword: int, after: n.Statement, depth: int) -> None:
        if not isinstance(after, n.Block):
            self.line_starts[keyword] = depth

    def _members(self, declaration: n.Declaration, depth: int) -> None:
        for tag in declaration.type_parts:
            members = tag.type_parts if isinstance(tag, n.Declarator) else []
            fields = [member for member in members if isinstance(member, n.Declaration)]
            for field in fields:
                self._statement(field, depth + 1)
                self.line_starts[self._before(tag.end)] = depth

    def _expression(self, node: n.Expression) -> None:
        match node:
            case n.StatementExpression():
                starts = (outer.start for outer in node.ancestors())
                depth = next(self.line_starts[at] for at in starts if at in self.line_starts)
                self._statement(node.body, depth, same_line=True)
            case n.Binary(operator="?:"):
                self.infix |= {self._after(node.left.end), self._before(node.right.start)}
            case n.Designated(value=right):
                self.infix.add(self._before(right.start))
            case n.Binary(right=right) | n.Assignment(value=right) if node.operator != ",":
                self.infix.add(self._before(right.start))
            case n.Conditional():
                self.infix |= {self._before(node.then.start), self._before(node.otherwise.start)}
            case n.Unary() if node.start < node.operand.start:
                self.tight_after.add(node.start)
            case n.Unary():
                self.tight_before.add(self._before(node.end))
            case n.Cast() | n.VectorLiteral():
                self.tight_after.add(self._after(node.type_name.end))

    def lines(self) -> list[tuple[int, list[Token]]]:
        lines: list[tuple[int, list[Token]]] = []
        depth = 0
        after_directive = True
        for token in self.program.tokens:
            depth = self.line_starts.get(token.start, depth)
            if token.start in self.line_starts or after_directive or token.kind == "directive":
                lines.append((depth, []))
            lines[-1][1].append(token)
            after_directive = token.kind == "directive"
        return lines

    def gap(self, left: Token, right: Token) -> str:
        return " " if self._wants_space(left, right) or would_fuse(left.text, right.text) else ""

    def _wants_space(self, left: Token, right: Token) -> bool:
        if (left.text, right.text) == ("?", ":"):
            return False
        if left.start in self.infix or right.start in self.infix:
            return True
        if left.start in self.tight_after or right.start in self.tight_before:
            return False
        if left.text == "," or (left.text == ";" and right.text not in ";)"):
            return True
        if right.text in (")", "]", "}", "[", ",", ";", ":", ".", "->"):
            return False
        if right.text == "(" and left.kind == "word":
            return left.text in _SPACED_KEYWORDS
        # A `*` that is neither infix nor prefix belongs to a declarator.
        return left.text not in ("(", "[", "{", ".", "->", "*")


def _wrap(tokens: list[Token], gaps: list[str], infix: set[int]) -> None:
    """Turns gaps into line breaks: after a comma or an operator, in as few brackets as may be."""
    indent = "\n" + gaps[0] + _INDENT * 2
    column = depth = 0
    breaks: list[tuple[int, int, int]] = []  # (how bad, the token's index, the column before it)
    for index, token in enumerate(tokens):
        previous = tokens[index - 1]
        if index and (previous.text == "," or previous.start in infix):
            breaks.append((2 * depth + (previous.text != ","), index, column + len(gaps[index])))
        depth += (token.text in CLOSERS) - (token.text in CLOSERS.values())
        column += len(gaps[index]) + len(token.text)
        if column > WIDTH and breaks:
            late = [option for option in breaks if option[2] > WIDTH // 2] or breaks
            _, chosen, cut = min(late, key=lambda option: (option[0], -option[1]))
            gaps[chosen] = indent
            shift = cut - len(indent) + 1
            column -= shift
            breaks = [(bad, at, where - shift) for bad, at, where in breaks if at > chosen]
