"""Holds the type that kreduce infers for each expression against the type that clang gives it.

    python benchmarks/check_types.py CORPUS [--hashcat N]

Each file that clang accepts as OpenCL C 1.2 is preprocessed and formatted by kreduce; hashcat's
first lose what their last kernel does not use, and take about a minute each. An expression is
matched to the outermost node of clang's tree that covers the same tokens, leaving out implicit
conversions.

Compared: the scalar and the lanes; a pointer's target and address space; an array's element and
length; a struct's or union's field names; the name of any other type. Typedefs are resolved.
Not compared: const, volatile, restrict, access qualifiers, and the expression's own address space.
bool is held as uchar, size_t as ulong, ptrdiff_t as long and an enum as int, on both sides.
Not counted: callee names, initializer lists, designators, and whatever is inside an opaque span.

unknown: kreduce gives UNKNOWN, or a type with an unknown target or length.
unmatched: clang's tree has no such node, as for the length in an array's declaration, or a
program-scope sampler, which clang replaces by its value.
A cause is an unknown or wrong expression whose operands are neither.
"""

import argparse
import json
import re
from bisect import bisect_right
from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from corpus import clang, clang_macros, units

from kreduce.case.case import Case, Edit
from kreduce.errors import InputError
from kreduce.passes.declarations import delete_unused
from kreduce.syntax import nodes as n
from kreduce.syntax.lexer import Token, match_brackets
from kreduce.syntax.preprocessor import Unit, preprocess
from kreduce.syntax.program import Program
from kreduce.syntax.source import Span
from kreduce.syntax.types import INT, Array, Number, Other, Pointer, Record, Type

VERDICTS = ("agree", "unknown", "wrong", "unmatched")

_UNWRITTEN = {"ImplicitCastExpr", "ConstantExpr", "ImplicitValueInitExpr", "InitListExpr"}
_SCALARS = {
    **{name: name for name in ("char", "short", "int", "long", "half", "float", "double")},
    **{f"unsigned {name}": f"u{name}" for name in ("char", "short", "int", "long")},
    "signed char": "char",
    "bool": "uchar",
}
_REINTERPRETATION = re.compile(r"as_((u?(char|short|int|long)|half|float|double)\d*|\w+_t)")
_SPACE = re.compile(r"\b__(global|local|constant|private|generic)\b")
_QUALIFIER = re.compile(r"\b(const|volatile|restrict|__read_only|__write_only|__read_write)\b")
_VECTOR = re.compile(r"__attribute__\(\(ext_vector_type\((\d+)\)\)\)")
_ATOMIC = re.compile(r"_Atomic\(([\w ]+)\)")
_UNNAMED = re.compile(r"(\w+::)*\((?:unnamed|anonymous)[^()]* at <stdin>:(\d+):\d+\)")

Qualified = tuple[Type, str]  # with its address space


class ClangTypes:
    """The types in clang's tree of a program, by the span of each expression."""

    def __init__(self, tokens: Sequence[Token], *options: str) -> None:
        self.by_span: dict[Span, Type] = {}
        self._tokens = tokens
        self._names: ChainMap[str, Qualified] = ChainMap()
        self._tags: dict[str, Type] = {}  # by the id of their declaration
        lines = [f"{text}\n" for text in _without_macro_calls(tokens)]
        sizes = (len(line.encode(errors="replace")) for line in lines)
        self._offsets = list(accumulate(sizes, initial=0))
        steps = ((token.text == "(") - (token.text == ")") for token in tokens)
        self._depths = list(accumulate(steps, initial=0))
        dump = ("-fsyntax-only", "-Xclang", "-ast-dump=json")
        done = clang(*options, *dump, "-", source="".join(lines))
        self.errors = done.stderr if done.returncode else ""
        self._visit(json.loads(done.stdout))

    def _visit(self, node: dict[str, Any]) -> None:
        kind = node.get("kind")
        if kind in ("RecordDecl", "EnumDecl"):
            self._declare_tag(node)
        elif kind == "TypedefDecl":
            self._declare_typedef(node)
        elif "valueCategory" in node and kind not in _UNWRITTEN:
            first, last = (self._token_index(node["range"][end]) for end in ("begin", "end"))
            if first is not None and last is not None:
                # clang ends a vector literal of one item before its closing parenthesis.
                while self._depths[last + 1] > self._depths[first]:
                    last += 1
                span = Span(self._tokens[first].start, self._tokens[last].end)
                self.by_span.setdefault(span, self._parse(node["type"]["qualType"])[0])
        if kind == "CompoundStmt":
            self._names = self._names.new_child()
        for child in (*node.get("inner", ()), *node.get("array_filler", ())):
            self._visit(child)
        if kind == "CompoundStmt":
            self._names = self._names.parents

    def _token_index(self, location: dict[str, Any]) -> int | None:
        location = location.get("expansionLoc", location)
        if "offset" not in location or "includedFrom" in location:
            return None
        return bisect_right(self._offsets, location["offset"]) - 1

    def _declare_tag(self, node: dict[str, Any]) -> None:
        keyword = node.get("tagUsed", "enum")
        new = INT if keyword == "enum" else Record("", keyword == "union")
        type_ = self._tags[node["id"]] = self._tags.get(node.get("previousDecl", ""), new)
        if isinstance(type_, Record):
            fields = (each for each in node.get("inner", ()) if each["kind"] == "FieldDecl")
            type_.fields.update((each["name"], Other()) for each in fields if "name" in each)
        line = (self._token_index(node["range"]["begin"]) or 0) + 1
        self._names[f"{keyword} {node.get('name') or f'line{line}'}"] = type_, "private"

    def _declare_typedef(self, node: dict[str, Any]) -> None:
        name = node["name"]
        spelling = node["type"]["qualType"]
        if tag := node.get("inner", [{}])[0].get("ownedTagDecl"):
            # clang calls a tag without a name after its typedef.
            self._names.setdefault(spelling, (self._tags[tag["id"]], "private"))
        self._names[name] = self._parse(spelling)

    def _parse(self, spelling: str) -> Qualified:
        spelling = _QUALIFIER.sub("", _UNNAMED.sub(r"line\2", spelling))
        spelling = _ATOMIC.sub(lambda found: f"atomic_{_SCALARS.get(found[1], found[1])}", spelling)
        lanes = _VECTOR.search(spelling)
        specifiers, *declarator = re.split(r"(?=[*(\[])", _VECTOR.sub("", spelling), maxsplit=1)
        name = " ".join(_SPACE.sub("", specifiers).split())
        builtin = Number(_SCALARS[name]) if name in _SCALARS else Other(name)
        type_, space = self._names.get(name, (builtin, "private"))
        if lanes and isinstance(type_, Number):
            type_ = Number(type_.scalar, int(lanes[1]))
        return _derived(type_, _space_in(specifiers) or space, "".join(declarator))


def _without_macro_calls(tokens: Sequence[Token]) -> list[str]:
    """Expands as_TYPE as clang's header does: its dump cannot place what a macro call encloses."""
    texts = [token.text for token in tokens]
    partners = match_brackets(tokens)
    for index, token in enumerate(tokens):
        if (call := _REINTERPRETATION.fullmatch(token.text)) and index + 1 in partners:
            texts[index] = "__builtin_astype"
            texts[partners[index + 1]] = f", {call[1]})"
    return texts


def _space_in(text: str) -> str | None:
    found = _SPACE.search(text)
    # kreduce gives a pointer with no address space the same one in every version of the language.
    return found[1].replace("generic", "private") if found else None


def _derived(type_: Type, space: str, declarator: str) -> Qualified:
    """Applies an abstract declarator such as `*__private (*)[4]`."""
    if pointer := re.match(r"\s*\*([\w\s]*)", declarator):
        own_space = _space_in(pointer[1]) or "private"
        return _derived(Pointer(type_, space), own_space, declarator[pointer.end() :])
    if array := re.search(r"\[(\d*)\]\s*$", declarator):
        length = int(array[1]) if array[1] else None
        return _derived(Array(type_, length), space, declarator[: array.start()])
    if inner := re.fullmatch(r"\s*\((\*.*)\)\s*", declarator):
        return _derived(type_, space, inner[1])
    return (Other("function") if declarator.strip() else type_), space


def describe(type_: Type) -> str:
    """All that is compared of a type, with a question mark for each part that is not known."""
    match type_:
        case Pointer(target, space):
            return f"{describe(target)} {space}*"
        case Array(element, length):
            return f"{describe(element)}[{'?' if length is None else length}]"
        case Record():
            return f"{'union' if type_.is_union else 'struct'} {{{', '.join(type_.fields)}}}"
        case Other(name):
            return name or "?"
    return str(type_)


def verdicts(program: Program, expected: dict[Span, Type]) -> dict[n.Expression, str]:
    found = {}
    for node in filter(_is_counted, program.all(n.Expression)):
        inferred = describe(node.type)
        if node.span not in expected:
            found[node] = "unmatched"
        elif inferred == describe(expected[node.span]):
            found[node] = "agree"
        else:
            found[node] = "unknown" if "?" in inferred else "wrong"
    return found


def _is_counted(node: n.Expression) -> bool:
    if isinstance(node.parent, n.Call) and node is node.parent.callee:
        return False
    is_unread_header = isinstance(node.parent, n.Function)
    return not (isinstance(node, n.InitializerList | n.Designated) or is_unread_header)


def causes(
    found: dict[n.Expression, str], expected: dict[Span, Type]
) -> Iterator[tuple[str, str, n.Expression]]:
    """The verdict, a label and the node, wherever an unknown or wrong type starts."""
    failed = ("unknown", "wrong")
    for node, verdict in found.items():
        operands = (child for child in node.children() if isinstance(child, n.Expression))
        if verdict in failed and not any(found.get(operand) in failed for operand in operands):
            types = f"{describe(node.type)} for {describe(expected[node.span])}"
            yield verdict, _label(node) + (f": {types}" if verdict == "wrong" else ""), node


def _label(node: n.Expression) -> str:
    match node:
        case n.Call():
            return f"{node.callee.text}()"
        case n.Identifier():
            return node.text
        case n.Unary() | n.Binary() | n.SizeOf():
            return f"{type(node).__name__} {node.operator}"
    return type(node).__name__


def prepared(unit: Unit, drops_unused: bool) -> Program | None:
    """None if clang or kreduce refuses the file."""
    includes = [f"-I{folder}" for folder in (unit.path.parent, *unit.include_dirs)]
    defines = [f"-D{define}" for define in unit.defines]
    if clang("-fsyntax-only", *includes, *defines, str(unit.path)).returncode:
        return None
    try:
        program = Program(preprocess(unit, clang_macros))
    except InputError:
        return None
    case = Case(program.source, next(reversed(program.kernels), ""), None)
    if drops_unused and (edits := list(delete_unused(case))):
        case = case.edited(Edit.merge(edits))
    return case.formatted().program


class Report:
    def __init__(self) -> None:
        self._totals: dict[str, Counter[str]] = {}
        self._causes: dict[str, Counter[str]] = {"wrong": Counter(), "unknown": Counter()}
        self._examples: dict[str, str] = {}

    def add(self, package: str, program: Program, expected: dict[Span, Type]) -> None:
        found = verdicts(program, expected)
        counts = Counter(found.values()) + Counter(files=1, expressions=len(found))
        self._totals.setdefault(package, Counter()).update(counts)
        for verdict, label, node in causes(found, expected):
            self._causes[verdict][label] += 1
            text = " ".join(program.source.text[node.start : node.end].split())
            place = program.source.place(node.start)
            self._examples.setdefault(label, f"{Path(place.file).name}:{place.line}: {text[:70]}")

    def show(self) -> None:
        columns = ["files", "expressions", *VERDICTS]
        print(f"| package | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
        rows = {**self._totals, "all": sum(self._totals.values(), Counter[str]())}
        for package, counts in rows.items():
            print(f"| {package} | {' | '.join(f'{counts[column]:,}' for column in columns)} |")
        for verdict, labels in self._causes.items():
            print(f"\nCommonest causes of {verdict}:{'' if labels else ' none'}")
            for label, count in labels.most_common(15):
                print(f"{count:7,} {label}  ({self._examples[label]})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="as fetch_corpus left it")
    parser.add_argument("--hashcat", type=int, default=3, help="files to take of hashcat's")
    arguments = parser.parse_args()
    report = Report()
    for package, unit in units(arguments.corpus.absolute(), arguments.hashcat):
        if program := prepared(unit, drops_unused=package == "hashcat"):
            answer = ClangTypes(program.tokens)
            if answer.errors:
                print(f"does not compile after preprocessing: {unit.path}", flush=True)
            else:
                report.add(package, program, answer.by_span)
    report.show()


if __name__ == "__main__":
    main()
