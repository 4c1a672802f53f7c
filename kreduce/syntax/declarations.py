"""This half of the tree builder handles declarations, scopes and declared types."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np
from pycparser import c_ast

from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value
from kreduce.syntax.expression_parser import Parsed
from kreduce.syntax.inference import completed
from kreduce.syntax.lexer import CLOSERS
from kreduce.syntax.parser import Parser
from kreduce.syntax.source import Span
from kreduce.syntax.types import (
    BUILTIN_TYPES,
    INT,
    UNKNOWN,
    Array,
    Number,
    Other,
    Pointer,
    Record,
    Type,
    type_from_words,
)

_DERIVED = (c_ast.PtrDecl, c_ast.ArrayDecl, c_ast.FuncDecl, c_ast.TypeDecl)
_DEPTHS = dict.fromkeys(CLOSERS, 1) | dict.fromkeys(CLOSERS.values(), -1)


class DeclarationBuilder(ABC):
    """This builds declarations and tracks scopes. A subclass builds expressions and blocks."""

    def __init__(self, parser: Parser, annotations: Sequence[Span]) -> None:
        self.parser = parser
        self.tokens = parser.tokens
        self.starts = [token.start for token in parser.tokens]
        self.ends = list(map(add, self.starts, map(len, parser.texts)))
        self._annotation_starts = [span.start for span in annotations]
        self._symbols: dict[str, n.Symbol] = {}  # those in scope; a tag's key includes its keyword
        # For each open scope, the names that it declares, with the symbols that those hide.
        self._hidden: list[dict[str, n.Symbol | None]] = [{}]
        self._complete: set[Record] = set()

    @abstractmethod
    def expression(self, parsed: Parsed) -> n.Expression: ...

    @abstractmethod
    def block(self, span: Span, compound: Any) -> n.Block: ...

    def span(self, first: int, stop: int) -> Span:
        return Span(self.starts[first], self.ends[stop - 1])

    def annotated_span(self, parsed: Parsed) -> Span:
        span = self.span(parsed.first, parsed.stop)
        previous_end = self.ends[parsed.first - 1] if parsed.first else 0
        before = self._annotation_starts and self._annotations_in(Span(previous_end, span.start))
        return Span(before[0], span.end) if before else span

    def _annotations_in(self, span: Span) -> list[int]:
        starts = self._annotation_starts
        return starts[bisect_left(starts, span.start) : bisect_left(starts, span.end)]

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._hidden.append({})
        yield
        for name, outer in self._hidden.pop().items():
            if outer:
                self._symbols[name] = outer
            else:
                del self._symbols[name]

    def _bind(self, symbol: n.Symbol) -> None:
        self._hidden[-1].setdefault(symbol.name, self._symbols.get(symbol.name))
        self._symbols[symbol.name] = symbol

    def resolve(self, name: n.Name) -> n.Symbol | None:
        if symbol := self._symbols.get(name.text):
            name.symbol = symbol
            symbol.uses.append(name)
        return symbol

    def names_between(self, first: int, stop: int) -> list[n.Name]:
        """Resolves the words that may refer to declarations, so that opaque code keeps those."""
        names = []
        for index in range(first, stop):
            word = self.parser.texts[index]
            previous = self.parser.texts[index - 1]
            key = f"{previous} {word}" if previous in ("struct", "union", "enum") else word
            if key in self._symbols:
                names.append(n.Name(self.span(index, index + 1), key))
                self.resolve(names[-1])
        return names

    def declaration(self, parsed: Parsed, record: Record | None = None) -> n.Statement | None:
        """Builds a declaration or function definition, or returns None if it has no node."""
        span = self.annotated_span(parsed)
        entries = parsed.value
        if not entries:
            return n.Declaration(span, [], [])
        first = entries[0].decl if isinstance(entries[0], c_ast.FuncDef) else entries[0]
        stop = self.parser.specifiers_stop.get(parsed.first)
        if stop is None or not isinstance(first, c_ast.Decl | c_ast.Typedef):
            return None
        base, parts = self._base_type(first.type, parsed.first)
        if isinstance(entries[0], c_ast.FuncDef):
            return self._function(parsed, stop, base, parts)
        if isinstance(base, Record) and self._annotations_in(span) and _defines_a_tag(parts):
            base.is_plain = False
        if isinstance(first, c_ast.Typedef) and self._annotations_in(span):
            # An attribute such as ext_vector_type or mode makes another type of a scalar.
            is_scalar = isinstance(base, Number) and base.lanes == 1 and not _defines_a_tag(parts)
            base = UNKNOWN if is_scalar else base
        kind: n.SymbolKind = "field" if record else "variable"
        extents = self._split(stop, parsed.stop - 1) if entries[1:] else [(stop, parsed.stop - 1)]
        declarators = [
            self._declarator(entry, self.span(start, end), base, parts, kind)
            for entry, (start, end) in zip(entries, extents, strict=False)
            if start < end
        ]
        if record:
            record.fields.update((d.symbol.name, d.symbol.type) for d in declarators)
            record.members.update((d.symbol.name, d.symbol.type) for d in declarators)
            if not declarators and isinstance(base, Record) and not base.spelling:
                record.members[str(len(record.members))] = base
            record.is_plain &= bool(declarators) and not any(entry.bitsize for entry in entries)
        return n.Declaration(span, parts, declarators)

    def _split(self, first: int, stop: int) -> list[tuple[int, int]]:
        """Splits a range of tokens at the commas outside brackets."""
        commas = [first - 1]
        depth = 0
        for index, text in enumerate(self.parser.texts[first:stop], first):
            depth += _DEPTHS.get(text, 0)
            if text == "," and depth <= 0:
                commas.append(index)
        return [(before + 1, after) for before, after in pairwise([*commas, stop])]

    def _function(self, parsed: Parsed, stop: int, base: Type, parts: list[n.Node]) -> n.Function:
        definition = parsed.value[0]
        brace = definition.body.coord.line
        header = self.span(stop, brace)
        declarator = self._declarator(definition.decl, header, base, parts, "function")
        with self.scope():
            for parameter in declarator.parameters:
                self._bind(parameter.symbol)
            body = self.block(self.span(brace, parsed.stop), definition.body)
        is_kernel = not grammar.KERNEL_WORDS.isdisjoint(definition.decl.funcspec)
        return n.Function(self.annotated_span(parsed), parts, declarator, body, is_kernel)

    def function_from_tokens(self, parsed: Parsed) -> n.Function:
        """Builds a function whose header the parser could not read.

        The header stays opaque, and its parameters are made out as far as a launch needs them.
        """
        opening, body = parsed.value
        lists = self._split(opening + 1, body.first - 1)
        parameters = [p for first, stop in lists if (p := self._parameter_from_tokens(first, stop))]
        names = self.names_between(parsed.first, body.first)
        header = n.OpaqueExpression(self.span(parsed.first, body.first), names)
        symbol = self._declare(self.tokens[opening - 1].text, "function", UNKNOWN)
        declarator = n.Declarator(
            self.span(opening - 1, body.first), [], parameters, None, symbol=symbol
        )
        with self.scope():
            for parameter in parameters:
                self._bind(parameter.symbol)
            block = self.block(self.span(body.first, body.stop), body.value)
        is_kernel = any(t.text in grammar.KERNEL_WORDS for t in self.tokens[parsed.first : opening])
        return n.Function(
            self.annotated_span(parsed), [header], self._register(declarator), block, is_kernel
        )

    def _parameter_from_tokens(self, first: int, stop: int) -> n.Declarator | None:
        tokens = self.tokens[first:stop]
        words = [token.text for token in tokens if token.kind == "word"]
        if len(words) < 2:
            return None
        declared = [self._symbols[w].type for w in words[:-1] if w in self._symbols]
        builtin = [word for word in words if word in BUILTIN_TYPES or word == "unsigned"]
        type_ = declared[0] if declared else type_from_words(builtin) if builtin else UNKNOWN
        if any(token.text in ("*", "[") for token in tokens):
            type_ = Pointer(type_, _space(words) or "private")
        symbol = n.Symbol(words[-1], "parameter", Other("pipe") if "pipe" in words else type_)
        return self._register(n.Declarator(self.span(first, stop), [], [], None, symbol=symbol))

    def _declarator(
        self, entry: Any, span: Span, base: Type, base_parts: list[n.Node], kind: n.SymbolKind
    ) -> n.Declarator:
        parts: list[n.Node] = []
        base_space = self._base_space(entry.quals, base_parts)
        type_, space = self._derived_type(entry.type, base, base_space, parts)
        parameters = []
        if isinstance(entry, c_ast.Typedef):
            kind = "typedef"
            if isinstance(type_, Record) and entry.name:
                type_.spelling = entry.name
        elif isinstance(entry.type, c_ast.FuncDecl):
            kind = "function"
            with self.scope():
                parameters = self._parameters(entry.type.args)
        if kind == "field" and not self._is_complete(type_):  # or it could contain itself
            type_ = UNKNOWN
        if kind == "parameter" and isinstance(type_, Array):
            type_ = Pointer(type_.element, space or "private")
            space = None
        is_static = len(self._hidden) == 1 or "static" in getattr(entry, "storage", ())
        if kind == "variable" and is_static:
            space = space or "global"
        symbol = self._declare(
            entry.name or "", kind, Other("pipe") if "pipe" in entry.quals else type_
        )
        symbol.space = space
        symbol.qualifiers = _own_qualifiers(entry, base_parts, kind)
        initializer = getattr(entry, "init", None)
        value = self.expression(initializer) if initializer else None
        if value:
            symbol.type = completed(symbol.type, value)
        return self._register(n.Declarator(span, parts, parameters, value, symbol=symbol))

    def _is_complete(self, type_: Type) -> bool:
        if isinstance(type_, Array):
            return self._is_complete(type_.element)
        return not isinstance(type_, Record) or type_ in self._complete

    def _declare(self, name: str, kind: n.SymbolKind, type_: Type) -> n.Symbol:
        earlier = self._symbols[name] if name in self._hidden[-1] else None
        if earlier and earlier.kind == kind and kind in ("function", "tag"):
            if kind == "function" and earlier.type != type_:  # overloads share one symbol
                earlier.type = UNKNOWN
            return earlier
        symbol = n.Symbol(name, kind, type_)
        if name and kind != "field":
            self._bind(symbol)
        return symbol

    @staticmethod
    def _register(declarator: n.Declarator) -> n.Declarator:
        declarator.symbol.declarators.append(declarator)
        return declarator

    def _parameters(self, parameter_list: Any) -> list[n.Declarator]:
        parameters = []
        for entry in parameter_list.params if parameter_list else []:
            if isinstance(entry, c_ast.Decl | c_ast.Typename):
                first, stop = self.parser.extents[id(entry)]
                if stop == first + 1 and self.tokens[first].text == "void":
                    continue
                base, parts = self._base_type(entry.type, first)
                span = self.annotated_span(Parsed("parameter", first, stop, entry))
                parameters.append(self._declarator(entry, span, base, parts, "parameter"))
                parameters[-1].type_parts[:0] = parts
        return parameters

    def type_name(self, parsed: Parsed) -> n.TypeName:
        base, parts = self._base_type(parsed.value.type, parsed.first)
        space = self._base_space(parsed.value.quals, parts)
        type_, _ = self._derived_type(parsed.value.type, base, space, parts)
        return n.TypeName(self.span(parsed.first, parsed.stop), parts, type=type_)

    def _base_space(self, qualifiers: list[str], parts: list[n.Node]) -> str | None:
        """Returns the address space that specifiers give, directly or through a typedef."""
        return _space(qualifiers) or next((each.space for each in _typedefs_in(parts)), None)

    def _derived_type(
        self, node: Any, base: Type, base_space: str | None, parts: list[n.Node]
    ) -> tuple[Type, str | None]:
        """Applies a declarator's pointers and arrays, and adds the arrays' lengths to `parts`.

        Returns the type, and the address space of what is declared if one is written.
        """
        if not isinstance(node, _DERIVED):
            return base, base_space
        inner, space = self._derived_type(node.type, base, base_space, parts)
        if isinstance(node, c_ast.PtrDecl):
            return Pointer(inner, space or "private"), _space(node.quals)
        if isinstance(node, c_ast.ArrayDecl):
            if node.dim is None or isinstance(node.dim, c_ast.ID):  # [] or [*]
                return Array(inner, None), space
            length = self.expression(node.dim)
            parts.append(length)
            return Array(inner, integer_value(length)), space
        return inner, space

    def _base_type(self, node: Any, first: int) -> tuple[Type, list[n.Node]]:
        """Returns the type that the specifiers from token `first` on name, and their nodes."""
        while isinstance(node, _DERIVED):
            node = node.type
        if isinstance(node, c_ast.Struct | c_ast.Union | c_ast.Enum):
            return self._tagged_type(node)
        if isinstance(node, c_ast.TypeOf):
            return self._type_of(node)
        names = self.names_between(first, self.parser.specifiers_stop[first])
        if names and names[0].symbol:
            return names[0].symbol.type, list(names)
        words = getattr(node, "names", None)
        # `long long` and `long double` are reserved, and compilers give them different sizes.
        if not words or words.count("long") + words.count("double") > 1:
            return UNKNOWN, []
        return type_from_words(words), []

    def _type_of(self, node: Any) -> tuple[Type, list[n.Node]]:
        ((_, inner),) = node.children()
        is_type = isinstance(inner, Parsed) and inner.rule == "type"
        operand = self.type_name(inner) if is_type else self.expression(inner)
        span = self.span(*self.parser.extents[id(node)])
        return operand.type, [n.TypeName(span, [operand], type=operand.type)]

    def _tagged_type(self, node: Any) -> tuple[Type, list[n.Node]]:
        first, stop = self.parser.extents[id(node)]
        span = self.span(first, stop)
        is_enum = isinstance(node, c_ast.Enum)
        key = f"{self.tokens[first].text} {node.name}" if node.name else ""
        members = node.values if is_enum else node.decls
        if members is None and (known := self.resolve(name := n.Name(span, key))):
            return known.type, [name]
        new_type = INT if is_enum else Record(key, isinstance(node, c_ast.Union))
        symbol = self._declare(key, "tag", new_type)
        parts: list[n.Node] = []
        if members and isinstance(symbol.type, Record):
            if symbol.type in self._complete:  # it is defined twice, which does not compile
                symbol.type = Record(key, symbol.type.is_union)
            parts += filter(None, [self.declaration(member, symbol.type) for member in members])
            self._complete.add(symbol.type)
        elif members:
            parts += (enumerators := self._enumerators(members.enumerators))
            symbol.type = _enum_type(enumerators)
            if isinstance(symbol.type, Number) and symbol.type.promotion == "uint":
                for beyond_int in (e.symbol for e in enumerators if e.symbol.type == UNKNOWN):
                    beyond_int.type = Number("uint")
        return symbol.type, [self._register(n.Declarator(span, parts, [], None, symbol=symbol))]

    def _enumerators(self, entries: list[Any]) -> list[n.Declarator]:
        declarators = []
        number: int | None = -1
        fits = True
        for entry in entries:
            value = self.expression(entry.value) if entry.value else None
            number = integer_value(value) if value else None if number is None else number + 1
            # Compilers take a value that int cannot hold, and give the name a wider type.
            if number is not None:
                fits = number < 2**31
            elif value:
                fits = isinstance(value.type, Number) and np.can_cast(value.type.dtype, INT.dtype)
            symbol = self._declare(entry.name, "enumerator", INT if fits else UNKNOWN)
            symbol.value = number
            name = self.tokens[entry.coord.line]
            span = Span(name.start, value.end if value else name.end)
            declarators.append(self._register(n.Declarator(span, [], [], value, symbol=symbol)))
        return declarators


def _enum_type(enumerators: list[n.Declarator]) -> Type:
    """Returns the type of an enum.

    It is held as int, but clang and GCC compute with it as uint unless a value is negative.
    """
    values = [enumerator.symbol.value for enumerator in enumerators]
    if any(value and value >= 2**32 for value in values):
        return UNKNOWN
    if None not in values:
        return Number("int", promotion="uint")
    if any(enumerator.symbol.type == UNKNOWN for enumerator in enumerators):
        return Number("int", promotion="")  # it may be as wide as long
    for enumerator in enumerators:
        match enumerator.initializer:
            case n.Unary(_, "-", operand) if operand.type == INT and integer_value(operand):
                return INT
    return Number("int", promotion="")


def _space(qualifiers: list[str]) -> str | None:
    spaces = grammar.ADDRESS_SPACES
    return next((spaces[word] for word in qualifiers if word in spaces), None)


def _typedefs_in(parts: list[n.Node]) -> list[n.Symbol]:
    symbols = (part.symbol for part in parts if isinstance(part, n.Name))
    return [symbol for symbol in symbols if symbol and symbol.kind == "typedef"]


def _own_qualifiers(entry: Any, base_parts: list[n.Node], kind: n.SymbolKind) -> frozenset[str]:
    """Returns the qualifiers of what is declared. An array has those of its elements."""
    node = entry.type
    while isinstance(node, c_ast.ArrayDecl) and kind != "parameter":
        node = node.type
    if isinstance(node, c_ast.ArrayDecl):
        words = node.dim_quals or []
    elif isinstance(node, c_ast.PtrDecl):
        words = node.quals
    else:
        words = [*entry.quals, *(w for each in _typedefs_in(base_parts) for w in each.qualifiers)]
    return frozenset(grammar.SYNONYMS.get(word, word) for word in words)


def _defines_a_tag(parts: list[n.Node]) -> bool:
    return any(isinstance(part, n.Declarator) for part in parts)
