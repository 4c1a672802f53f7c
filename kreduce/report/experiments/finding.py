"""What experiments show, in the form in which it is stored. Code in a text stands in backticks."""

from collections.abc import Iterable, Sequence
from typing import Literal, TypedDict

from kreduce.syntax.source import Place

Shown = Literal["passes", "fails", "fails in another way", "is invalid", "could not run"]


class Experiment(TypedDict):
    change: str
    result: Shown
    detail: str  # the failure, or what the reference objects to


class Picture(TypedDict):
    title: str
    cells: Sequence[tuple[str, str, str]]  # a label, a caption, and good, bad or idle


class Finding(TypedDict):
    topic: str
    text: str
    file: str | None
    line: int | None
    lanes: list[int]  # in the original's numbering
    runs: list[Experiment]
    picture: Picture | None


def finding(
    topic: str,
    text: str,
    runs: Iterable[Experiment],
    place: Place | None = None,
    lanes: Iterable[int] = (),
    picture: Picture | None = None,
) -> Finding:
    file, line = place or (None, None)
    return Finding(
        topic=topic,
        text=text,
        file=file,
        line=line,
        lanes=list(lanes),
        runs=list(runs),
        picture=picture,
    )


def passes(run: Experiment) -> bool:
    return run["result"] == "passes"


def tone_of(run: Experiment) -> str:
    return "good" if passes(run) else "bad" if run["result"].startswith("fails") else "idle"


def joined(items: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def lane_names(lanes: Sequence[int]) -> str:
    return f"lane{'s' * (len(lanes) > 1)} {joined([f'.s{lane:x}' for lane in lanes])}"
