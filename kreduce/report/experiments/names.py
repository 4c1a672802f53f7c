"""Finds the user's own names in a case, and gives them other names."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

from kreduce.case.case import Case
from kreduce.case.launch import Argument, KernelCall, Launch
from kreduce.inputs.probes import Prober
from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.lexer import Token, tokenize
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice
from kreduce.syntax.types import BUILTIN_TYPES, Array, Number, Record, Type

_PREFIXES = {"function": "f", "typedef": "T", "tag": "S", "field": "m", "enumerator": "E"}
_KEYWORDS = {
    *BUILTIN_TYPES,
    *grammar.KERNEL_WORDS,
    *grammar.ACCESS_QUALIFIERS,
    *grammar.ADDRESS_SPACES,
    *grammar.SYNONYMS,
}
_C_WORDS = re.compile(
    "auto|break|case|const|continue|default|do|else|enum|extern|for|goto|if|inline|register"
    "|restrict|return|signed|sizeof|static|struct|switch|typedef|union|unsigned|volatile|while"
    "|true|false|define|defined|undef|ifdef|ifndef|elif|endif|pragma|error"
    # These are the language's constants, and the names that compilers keep for themselves.
    r"|NULL|NAN|INFINITY|MAXFLOAT|HUGE_VALF?|(M|FLT|DBL|HALF|FP|CLK|CL|cl|memory|vec)_\w+"
    r"|[US]?(CHAR|SHRT|INT|LONG)_(MIN|MAX|BIT)|__\w+|_[A-Z]\w+"
)
_NAMING_WORDS = ("struct", "union", "enum", "define")
_FOR_THE_COMPILER = re.compile(r"_|#\s*pragma\s+(OPENCL|STDC|GCC|clang|unroll|nounroll|ivdep|pack)")
_FORMAT_OR_WORD = re.compile(r"(\\.|%[-+ #\d.]*(?:v\d+)?(?:hh|hl|h|l)?[a-zA-Z%])|[^\W\d]|[/@]")


def clashing(program: Program, prober: Prober | None) -> list[n.Declarator]:
    """Returns the declarations of names that are macros in the device's compiler."""
    declared = {each.symbol.name: each for each in reversed(program.all(n.Declarator))}
    asked = {name: False for name in declared if name.isidentifier()}
    return [declared[name] for name in prober.macros(asked)] if prober and asked else []


def substitutes(case: Case) -> dict[str, str]:
    """Maps each of the user's names and strings to one that says nothing."""
    kinds = {symbol.name: symbol.kind for symbol in case.expanded.program.symbols}
    counts = Counter[str]()
    found: dict[str, str] = {}
    buffers = [each.name for each in case.launch.buffers] if case.launch else []
    taken = {*buffers, *(token.text for token in tokenize(case.source.text))}
    for token in (*_own_tokens(case), *(Token("word", name, 0) for name in buffers)):
        while token.text not in found:
            prefix = _PREFIXES.get(kinds.get(token.text, ""), "v")
            counts[prefix] += 1
            if token.kind == "string":
                found[token.text] = _FORMAT_OR_WORD.sub(lambda m: m[1] or "x", token.text)
            elif (name := f"{prefix}{counts[prefix]}") not in taken:
                found[token.text] = name
    return {old: new for old, new in found.items() if old != new}


def _own_tokens(case: Case) -> Iterator[Token]:
    """Yields the names and strings that the user chose, and none that belong to the language."""
    program = case.program
    text = case.source.text
    declared = {symbol.name for symbol in case.expanded.program.symbols}
    words = [token.text for token in tokenize(text) if token.kind != "space"]
    declared |= {name for word, name in pairwise(words) if word in _NAMING_WORDS}
    labels = (program.words_in(each.span)[0] for each in program.all(n.Label))
    declared |= set(labels) - {"case", "default"}
    declared -= {"__attribute__"}
    spared: set[int] = set()  # the end offsets of swizzles and of the names of builtins
    for node in program.all(n.Expression):
        is_swizzle = isinstance(node, n.Member) and isinstance(node.base.type, Number)
        is_builtin = isinstance(node, n.Identifier) and not node.symbol and _is_reserved(node.text)
        if is_swizzle or is_builtin:
            spared.add(node.end)
    hints = [s for s in program.annotations if _FOR_THE_COMPILER.match(text, s.start)]
    for token in tokenize(text):
        is_in_a_hint = any(span.start <= token.start < span.end for span in hints)
        is_foreign = _is_reserved(token.text) or is_in_a_hint
        if token.kind == "word" and token.end not in spared:
            yield from [token] * (token.text in declared or not is_foreign)
        elif token.kind == "string" and not is_in_a_hint:
            yield token


def _is_reserved(word: str) -> bool:
    return bool(word in _KEYWORDS or _C_WORDS.fullmatch(word) or grammar.builtin_family(word))


def in_words(text: str, names: Mapping[str, str]) -> str:
    """Replaces each whole word of a text that `names` has a new name for."""
    return re.sub(r"[\w$]+", lambda word: names.get(word[0], word[0]), text)


def renamed(case: Case, names: Mapping[str, str]) -> Case:
    """Returns the case with new names in its source and launch, and without its comments."""
    own = (Splice(t.start, t.end, (names[t.text],)) for t in _own_tokens(case) if t.text in names)
    comments = (t for t in tokenize(case.source.text) if t.kind == "comment")
    source = case.source.spliced([*own, *(Splice(t.start, t.end, (" ",)) for t in comments)])
    launch = case.launch and _launch(case.launch, names)
    kernel = names.get(case.kernel, case.kernel)
    return replace(case, source=source, launch=launch, kernel=kernel).formatted()


def _launch(launch: Launch, names: Mapping[str, str]) -> Launch:
    steps = (
        replace(
            step, kernel=names.get(step.kernel, step.kernel), launch=_launch(step.launch, names)
        )
        if isinstance(step, KernelCall)
        else replace(step, content=_argument(step.content, names))
        for step in launch.steps
    )
    return replace(
        launch,
        arguments=tuple(_argument(each, names) for each in launch.arguments),
        buffers=tuple(_argument(each, names) for each in launch.buffers),
        steps=tuple(steps),
    )


def _argument(argument: Argument, names: Mapping[str, str]) -> Argument:
    detail = argument.detail
    return replace(
        argument,
        name=names.get(argument.name, argument.name),
        declared=_type(argument.declared, names),
        detail=names.get(detail, detail) if isinstance(detail, str) else detail,
    )


def _type(type_: Type, names: Mapping[str, str]) -> Type:
    if isinstance(type_, Array):
        return replace(type_, element=_type(type_.element, names))
    if isinstance(type_, Record):
        fields, members = (
            {names.get(name, name): _type(each, names) for name, each in table.items()}
            for table in (type_.fields, type_.members)
        )
        spelling = in_words(type_.spelling, names)
        return replace(type_, spelling=spelling, fields=fields, members=members)
    return type_
