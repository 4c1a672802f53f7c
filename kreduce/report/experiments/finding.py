"""Defines what experiments show, in its stored form. Code in a text stands in backticks."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NotRequired, TypedDict

from kreduce.syntax.source import Place

ExperimentResult = Literal["passes", "fails", "fails in another way", "is invalid", "could not run"]


class Experiment(TypedDict):
    """An experiment is one change to a case, with what the changed case did."""

    change: str
    result: ExperimentResult
    detail: str  # the failure, or what the reference objects to


class Picture(TypedDict):
    """A picture is a row of coloured cells that illustrates a finding."""

    title: str
    cells: Sequence[tuple[str, str, str]]  # a label, a caption, and good, bad or idle


class Finding(TypedDict):
    """A finding says one thing that the failure needs, with the experiments that show it."""

    topic: str
    text: str
    file: str | None
    line: int | None
    lanes: list[int]  # in the original's numbering
    runs: list[Experiment]
    picture: Picture | None
    builtin: NotRequired[str]  # with the topic "builtin": the one that is wrong by itself
    build: NotRequired[str]  # with the topic "device": a digest that tells builds of a driver apart
    need: NotRequired[str]  # what the failure needs, as a phrase for the report's first sentence


Findings = Iterator[Finding]


def experiment(change: str, result: ExperimentResult, detail: object = "") -> Experiment:
    return Experiment(change=change, result=result, detail=str(detail))


def finding(
    topic: str,
    text: str,
    runs: Iterable[Experiment],
    place: Place | None = None,
    lanes: Iterable[int] = (),
    picture: Picture | None = None,
    need: str = "",
) -> Finding:
    file, line = place or (None, None)
    found = Finding(
        topic=topic,
        text=text,
        file=file,
        line=line,
        lanes=list(lanes),
        runs=list(runs),
        picture=picture,
    )
    return found | {"need": need} if need else found


def passes(run: Experiment) -> bool:
    return run["result"] == "passes"


def count_failures(runs: Iterable[Experiment]) -> int:
    """Counts the experiments that failed on the device, in the case's own way or in another."""
    return sum(run["result"] in ("fails", "fails in another way") for run in runs)


def joined(items: Sequence[str], word: str = "and") -> str:
    """Lists the items as in "a, b and c"."""
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def lane_names(lanes: Sequence[int]) -> str:
    return f"lane{'s' * (len(lanes) > 1)} {joined([f'.s{lane:x}' for lane in lanes])}"
