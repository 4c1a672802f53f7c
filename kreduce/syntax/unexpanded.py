"""A source can keep its macros, for failures that preprocessing would lose."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from kreduce.syntax.assembly import lines_of, verbatim
from kreduce.syntax.files import read_text
from kreduce.syntax.preprocessor import MacroProbe, Unit, included_files, preprocess
from kreduce.syntax.source import Place, Source

_PRAGMA_ONCE = re.compile(r"\s*#\s*pragma\s+once\b")


def with_includes_inlined(unit: Unit, probe: MacroProbe, preamble: str) -> Source:
    """Returns one self-contained text, with each included file in its directive's place."""
    includes = included_files(unit, probe)
    once: set[str] = set()

    def inline(file: str, including: tuple[str, ...]) -> Iterator[tuple[str, Place]]:
        if file in once or file in including:
            return
        for line, place in lines_of(read_text(Path(file)).removesuffix("\n") + "\n", file):
            if _PRAGMA_ONCE.match(line):
                once.add(file)
            elif place in includes:
                yield from inline(includes[place], (*including, file))
            else:
                yield line, place

    main = unit.display(unit.path.absolute())
    head = [(line, Place(main, 1)) for line in preamble.splitlines(keepends=True)]
    return verbatim([*head, *inline(main, ())], unit.path)


def expand(source: Source, unit: Unit, probe: MacroProbe) -> Source:
    """Preprocesses such a text, after any edits. Its tokens keep the user's lines."""
    expanded = preprocess(unit, probe, source.text)
    starts = [0, *(newline.end() for newline in re.finditer("\n", source.text))]
    places = [source.place(starts[min(place.line, len(starts)) - 1]) for place in expanded.places]
    return replace(expanded, places=places)
