"""Finds what a case holds of the user's machine: variables, options and paths in its text."""

import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.case.launch import KernelCall
from kreduce.syntax.lexer import code_tokens, tokenize
from kreduce.syntax.source import Splice

# A path shows by a slash or a backslash before a name. In a C string, a backslash is doubled.
_PATH = re.compile(r"[/\\]\.*[\w~]")
_PATH_IN_A_STRING = re.compile(r"(/|\\\\)\.*[\w~]")
# In a directive, one slash is more often a division, so a path has two, or stands in brackets.
_PATH_IN_A_DIRECTIVE = re.compile(
    r"(?<=<)[^<>\n]*[/\\][^<>\n]*(?=>)|[\w.:~-]*([/\\][\w.-]+){2}[^\n]*"
)
# Formats and a file's suffix are spared, since a compiler's messages depend on them.
_SPARED_OR_HIDDEN = re.compile(r'(\\\r?\n|\\[nt]|%[-+#\d.]*[a-zA-Z]|\.(?:cl|h)\b|/)|\\.|[^"\n]')


@dataclass(frozen=True)
class PrivatePart:
    """A private part is one variable, option or path that can be taken out of a case."""

    label: str  # This goes on the screen, so it never holds a variable's value.
    text: str
    variable: str | None = None
    options: tuple[str, ...] = ()
    splices: tuple[Splice, ...] = ()


def private_parts(case: Case) -> list[PrivatePart]:
    variables = (
        PrivatePart(f"the variable {name}", f"{name}={value}", variable=name)
        for name, value in case.environment
    )
    return [*variables, *dict.fromkeys(_options(case)), *_paths(case)]


def without(case: Case, parts: Collection[PrivatePart]) -> Case:
    """Returns the case without these parts.

    The text keeps its lines and the number of its tokens, so that places in it still hold.
    """
    variables = {part.variable for part in parts}
    dropped = {part.options for part in parts}
    splices = [splice for part in parts for splice in part.splices]

    def remaining(options: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(word for words in _grouped(options) if words not in dropped for word in words)

    def with_remaining_options(call: KernelCall) -> KernelCall:
        if not (program := call.program):
            return call
        return replace(call, program=program._replace(options=remaining(program.options)))

    return replace(
        case,
        source=case.source.spliced(splices) if splices else case.source,
        launch=case.launch and case.launch.with_each_call(with_remaining_options),
        options=remaining(case.options),
        environment=tuple(pair for pair in case.environment if pair[0] not in variables),
    )


def _options(case: Case) -> Iterator[PrivatePart]:
    """Yields the options that define a macro or hold a path."""
    calls = case.launch.calls if case.launch else []
    for options in (case.options, *(call.program.options for call in calls if call.program)):
        for words in _grouped(options):
            if words[0].startswith("-D") or any(map(_PATH.search, words)):
                yield PrivatePart(f"the option {shlex.join(words)}", " ".join(words), options=words)


def _grouped(options: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Groups each option with its operands, as in `-s /home/me/kernel.cl`."""
    groups: list[tuple[str, ...]] = []
    for word in options:
        if groups and not word.startswith("-"):
            groups[-1] += (word,)
        else:
            groups.append((word,))
    return groups


def _paths(case: Case) -> Iterator[PrivatePart]:
    """Yields one part for each text that holds a path, however often that text occurs."""
    source = case.source
    found: dict[str, list[Splice]] = {}
    for splice in _path_splices(source.text):
        found.setdefault(source.text[splice.start : splice.end], []).append(splice)
    for text, splices in found.items():
        label = f"{' '.join(text.split())} at {source.place(splices[0].start)}"
        yield PrivatePart(label, text, splices=tuple(splices))


def _path_splices(text: str) -> Iterator[Splice]:
    """Yields splices that each write over a path in a string, a comment or a directive."""
    code = []  # Strings and comments become line breaks here, so that a path ends before them.
    for token in tokenize(text):
        if token.kind == "string" and _PATH_IN_A_STRING.search(token.text):
            yield Splice(token.start, token.end, (_hidden(token.text),))
        elif token.kind == "comment" and _PATH.search(token.text[2:]):
            line_breaks = "\n" * token.text.count("\n")
            yield Splice(token.start, token.end, (f"/* {line_breaks}*/",))
        is_code = token.kind not in ("string", "comment")
        code.append(token.text if is_code else re.sub(r"[^\n]", "\n", token.text))
    directives = (token for token in code_tokens(text) if token.kind == "directive")
    blanked = "".join(code)
    for directive in directives:
        for path in _PATH_IN_A_DIRECTIVE.finditer(blanked, directive.start, directive.end):
            yield Splice(*path.span(), (_hidden(path[0]),))


def _hidden(text: str) -> str:
    """Writes over a text with x's. It keeps its length, since code may read a string by index."""
    return _SPARED_OR_HIDDEN.sub(lambda found: found[1] or "x", text)
