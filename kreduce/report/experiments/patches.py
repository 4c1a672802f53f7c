"""Carries a rewrite of the preprocessed source back into the user's own files."""

import difflib
import os
import re
import shutil
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from kreduce.inputs.files import Inputs
from kreduce.report.experiments.rewrites import Rewrite
from kreduce.syntax.files import encoded, read_text, read_verbatim
from kreduce.syntax.lexer import Token, code_tokens
from kreduce.syntax.program import Program
from kreduce.syntax.source import Narrowed, Place, Span, Splice

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_BOM = "\ufeff"


class UnpatchableError(Exception):
    """The code to change is not written where it is used, but comes out of a macro."""


@dataclass(frozen=True)
class Patch:
    """A patch holds the new text of some of the user's files."""

    texts: dict[Path, str]  # the new text of each file that changes, by its absolute path
    root: Path  # the folder in which `patch -p1` applies it

    @property
    def diff(self) -> str:
        """Returns the patch as a unified diff."""
        lines: list[str] = []
        for path, text in self.texts.items():
            name = path.relative_to(self.root).as_posix()
            name += "\t" * (
                " " in name
            )  # If a tab ends the name, patch takes spaces as part of it.
            old = _LINE.findall(read_verbatim(path))
            new = _LINE.findall(text)
            lines += difflib.unified_diff(old, new, f"a/{name}", f"b/{name}")
        unended = "\n\\ No newline at end of file\n"
        return "".join(line if line.endswith("\n") else line + unended for line in lines)

    def applied(self, inputs: Inputs, files: list[Path], folder: Path) -> Inputs:
        """Returns the user's inputs after the patch, in a copy under `folder`."""

        def mirrored(path: Path) -> Path:
            path = _absolute(path)
            return folder / path.relative_to(path.anchor)

        shutil.rmtree(folder, ignore_errors=True)
        for path in map(_absolute, files):
            mirrored(path).parent.mkdir(parents=True, exist_ok=True)
            text = self.texts.get(path)
            mirrored(path).write_bytes(path.read_bytes() if text is None else encoded(text))
        main = mirrored(inputs.unit.path)
        folders = tuple(map(mirrored, inputs.unit.include_dirs))
        unit = replace(inputs.unit, path=main, include_dirs=folders)
        return replace(inputs, unit=unit, text=read_text(main))


def _absolute(path: Path | str) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))


class _File:
    """This is one of the user's files as it was written, with its tokens by line."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise UnpatchableError
        self.text = read_verbatim(path)
        self.newline = "\r\n" if "\r\n" in self.text else "\n"
        self.line_starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", self.text))]
        self.tokens: dict[int, list[Token]] = defaultdict(list)
        for token in code_tokens(self.text):
            bare = token._replace(text=token.text.rstrip())
            self.tokens[bisect_right(self.line_starts, token.start)].append(bare)

    def indentation(self, offset: int) -> str:
        line = self.text[self.line_starts[bisect_right(self.line_starts, offset) - 1] : offset]
        return line[: len(line) - len(line.lstrip(" \t"))]


class Patcher:
    """A patcher turns rewrites of one preprocessed program into patches of its files."""

    def __init__(self, program: Program, main: Path) -> None:
        self._program = program
        self._main = _absolute(main)
        self._file = cache(_File)
        self._by_place: dict[Place, list[Token]] = defaultdict(list)
        for token in program.tokens:
            self._by_place[program.source.place(token.start)].append(token)

    def patch(self, rewrite: Rewrite) -> Patch:
        changes: dict[Path, set[tuple[int, int, str]]] = defaultdict(set)
        for splice in rewrite.splices:
            path, span = self._span(Span(splice.start, splice.end))
            changes[path].add((*span, self._text(splice, self._file(path), span.start)))
        functions = rewrite.functions
        if functions and changes.keys() != {self._main}:  # Other kernels may include a header too.
            guard = f"HAS_{code_tokens(functions.partition('(')[0])[-1].text.upper()}"
            functions = f"#ifndef {guard}\n#define {guard}\n{functions}#endif\n"
        tops = dict.fromkeys(changes, functions)
        tops[self._main] = rewrite.preface + tops.get(self._main, "")
        for path, text in tops.items():
            if text:
                file = self._file(path)
                top = int(file.text.startswith(_BOM))
                changes[path].add((top, top, text.replace("\n", file.newline)))
        texts = {}
        for path, found in changes.items():
            text = self._file(path).text
            for start, end, new in sorted(found, reverse=True):
                text = text[:start] + new + text[end:]
            texts[path] = text
        return Patch(texts, Path(os.path.commonpath([p.parent for p in (self._main, *texts)])))

    def _text(self, splice: Splice, file: _File, at: int) -> str:
        """Returns the new text of a splice, with the line ends and indentation of its site."""
        parts = []
        for piece in splice.pieces:
            if isinstance(piece, Span):
                path, span = self._span(piece)
                parts.append(self._file(path).text[slice(*span)])
            else:
                text = (
                    piece.text if isinstance(piece, Narrowed) else ", " if piece == "," else piece
                )
                parts.append(text.replace("\n", file.newline + file.indentation(at)))
        return "".join(parts)

    def _span(self, span: Span) -> tuple[Path, Span]:
        """Returns the file and the span in it that a span of the program comes from.

        A span begins where a token begins or ends, and ends where one ends.
        """
        program = self._program
        first = program.tokens[program.index_at(span.start + 1) - 1]
        path, start = self._edge(first, is_start=first.start == span.start)
        other, end = self._edge(program.tokens[program.index_at(span.end) - 1], is_start=False)
        if path != other or end < start:
            raise UnpatchableError
        return path, Span(start, end)

    def _edge(self, token: Token, is_start: bool) -> tuple[Path, int]:
        """Returns the file and the offset at which a token of the program starts or ends."""
        place = self._program.source.place(token.start)
        path = _absolute(place.file)
        ours = self._by_place[place]
        theirs = self._file(path).tokens[place.line]
        index = ours.index(token)
        matcher = difflib.SequenceMatcher(
            None, [t.text for t in ours], [t.text for t in theirs], autojunk=False
        )
        for kind, begin, end, their_begin, their_end in matcher.get_opcodes():
            if kind == "equal" and begin <= index < end:
                match = theirs[their_begin + index - begin]
            elif kind == "replace" and index == (begin if is_start else end - 1):
                # The edge of an expansion is the edge of the macro's use.
                match = theirs[their_begin if is_start else their_end - 1]
            else:
                continue
            return path, match.start if is_start else match.end
        raise UnpatchableError
