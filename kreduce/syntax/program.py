"""A `Program` holds the tokens and the tree of a source."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TypeVar

from kreduce.errors import InputError
from kreduce.syntax import grammar, limits
from kreduce.syntax import nodes as n
from kreduce.syntax.builder import build_tree
from kreduce.syntax.lexer import Token, code_tokens, match_brackets
from kreduce.syntax.source import Source, Span

_ATTACHED = re.compile(r"__attribute|#\s*pragma\s+(unroll|nounroll|ivdep|clang\s+loop)")
_MAY_BE_ANNOTATED = re.compile("#|__attribute|_Pragma")

NodeT = TypeVar("NodeT", bound=n.Node)


class Program:
    """A program is a tokenized source, which is parsed when its tree is first needed."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def tokens(self) -> list[Token]:
        return code_tokens(self.source.text)

    @cached_property
    def annotations(self) -> list[Span]:
        """Returns the spans of directives and attributes, which the parser never sees."""
        if not _MAY_BE_ANNOTATED.search(self.source.text):
            return []
        partners = match_brackets(self.tokens)
        spans = []
        for index, token in enumerate(self.tokens):
            if token.kind == "directive":
                spans.append(Span(token.start, token.end))
            elif grammar.SYNONYMS.get(token.text, token.text) in ("__attribute__", "_Pragma"):
                last = self.tokens[partners.get(index + 1, index)]
                spans.append(Span(token.start, last.end))
        return spans

    @cached_property
    def tree(self) -> n.File:
        limits.allow_deep_recursion()
        hidden = {token.start for span in self.annotations for token in self.tokens_in(span)}
        # Other directives act on all that follows, and must outlive the next statement.
        attached = [s for s in self.annotations if _ATTACHED.match(self.source.text, s.start)]
        try:
            return build_tree([t for t in self.tokens if t.start not in hidden], attached)
        except RecursionError:
            raise InputError(
                f"{self.source.place(0).file}: statements or operators are chained too deeply; "
                "split the longest chain"
            ) from None

    @cached_property
    def nodes(self) -> list[n.Node]:
        return list(self.tree.walk())

    def all(self, kind: type[NodeT]) -> list[NodeT]:
        """Lists the nodes of one kind, parents first, in the order of the text."""
        return self.tree.all(kind)

    def last_first(self, kind: type[NodeT]) -> list[NodeT]:
        """Lists the nodes of one kind, outer before inner and later before earlier.

        Uses therefore come before what they use.
        """
        return [node for node in self._nodes_last_first if isinstance(node, kind)]

    @cached_property
    def _nodes_last_first(self) -> list[n.Node]:
        nodes = []
        pending: list[n.Node] = [self.tree]
        while pending:
            nodes.append(pending.pop())
            pending += nodes[-1].children()
        return nodes

    @cached_property
    def declarators(self) -> list[n.Declarator]:
        return self.all(n.Declarator)

    @property
    def symbols(self) -> list[n.Symbol]:
        """Lists the symbol of each declarator, so one that is declared twice comes twice."""
        return [declarator.symbol for declarator in self.declarators]

    @cached_property
    def functions(self) -> dict[str, n.Function]:
        return {item.name: item for item in self.tree.items if isinstance(item, n.Function)}

    @property
    def kernels(self) -> dict[str, n.Function]:
        return {name: function for name, function in self.functions.items() if function.is_kernel}

    def spans_that_type(self, function: n.Function) -> list[Span]:
        """Returns a function's header, and all declarations that its parameters' types rest on."""
        items: dict[n.Node, None] = {}
        pending: list[n.Node] = [function.declarator, *function.type_parts]
        while pending:
            names = (node for node in pending.pop().walk() if isinstance(node, n.Name))
            for declarator in (d for name in names if name.symbol for d in name.symbol.declarators):
                item = [declarator, *declarator.ancestors()][-2]
                if item not in items:
                    items[item] = None
                    pending.append(item)
        return [Span(function.start, function.body.start + 1), *(item.span for item in items)]

    @cached_property
    def _starts(self) -> list[int]:
        return [token.start for token in self.tokens]

    def index_at(self, offset: int) -> int:
        """Returns the index of the first token that starts at or after an offset."""
        return bisect_left(self._starts, offset)

    def token_before(self, offset: int) -> Token:
        return self.tokens[self.index_at(offset) - 1]

    def tokens_in(self, span: Span) -> Sequence[Token]:
        return self.tokens[self.index_at(span.start) : self.index_at(span.end)]

    def words_in(self, span: Span) -> tuple[str, ...]:
        """Returns the text of each token in a span."""
        return tuple(token.text for token in self.tokens_in(span))

    def start_of_value(self, declarator: n.Declarator) -> int:
        """Returns the offset of a declarator's `=`, or its end if it has no initializer."""
        value = declarator.initializer
        return self.token_before(value.start).start if value else declarator.end

    def name_of(self, declarator: n.Declarator) -> Span | None:
        """Returns the span in which a declarator spells its name."""
        end = declarator.initializer.start if declarator.initializer else declarator.end
        tokens = self.tokens_in(Span(declarator.start, end))
        named = (token for token in tokens if token.text == declarator.symbol.name)
        return next((Span(token.start, token.end) for token in named), None)


@lru_cache(maxsize=2)
def parsed(source: Source) -> Program:
    """Returns a source's program, cached so that cases with equal sources share a tree."""
    return Program(source)
