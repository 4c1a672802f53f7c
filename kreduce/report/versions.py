"""Says where a kernel fails among the drivers that were tried, and since which version."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Literal, NamedTuple, NotRequired, TypedDict

from kreduce.execution.protocol import Device, release_of, short_version
from kreduce.report.experiments.finding import ExperimentResult, joined

Outcome = Literal["passes", "fails", "other", "not-run"]

OUTCOME_WORDS: dict[Outcome, str] = {
    "passes": "passes",
    "fails": "fails",
    "other": "fails in another way",
    "not-run": "not run",
}


class DriverEntry(TypedDict):
    """This says what a kernel does on one driver's device. Older entries have only three keys."""

    name: str
    version: str
    outcome: Outcome
    original: NotRequired[Outcome]  # of the kernel that it was reduced from
    title: NotRequired[str]  # the device's name for people
    is_same_driver: NotRequired[bool]  # It is the tested driver, or another release of it.
    given_as: NotRequired[str]  # the last part of the path that named the driver; for no vendor


def outcome_of(result: ExperimentResult | None) -> Outcome:
    return next((key for key, words in OUTCOME_WORDS.items() if words == result), "not-run")


def driver_entry(device: Device, outcome: Outcome, is_same_driver: bool = True) -> DriverEntry:
    return DriverEntry(
        name=device.model,
        version=device.driver_version,
        outcome=outcome,
        title=replace(device, host=None).title,
        is_same_driver=is_same_driver,
        given_as=PurePath(device.icd or "").name,
    )


def merged(lists: Sequence[Sequence[DriverEntry]]) -> list[DriverEntry]:
    """Joins the entries of several kernels. A driver passes only if all of them do there."""
    worst_first: list[Outcome] = ["fails", "other", "not-run", "passes"]
    by_driver = defaultdict(list)
    for entries in lists:
        for place, entry in enumerate(entries):  # Two builds may have one name and version.
            by_driver[place, entry["name"], entry["version"]].append(entry)
    return [min(each, key=lambda e: worst_first.index(e["outcome"])) for each in by_driver.values()]


def title_of(entry: DriverEntry) -> str:
    """Names a driver. Its folder often has the name under which the user knows the release."""
    title = entry.get("title") or f"{entry['name']} {entry['version']}"
    return f"{title} from {folder}" if (folder := entry.get("given_as")) else title


def in_order(entries: Iterable[DriverEntry]) -> list[DriverEntry]:
    """Puts the releases of the tested driver first, from the oldest to the newest."""
    listed = list(entries)
    return _releases(listed) + [each for each in listed if not each.get("is_same_driver")]


def driver_table(entries: Iterable[DriverEntry]) -> list[tuple[str, str, str]]:
    """Returns each driver in order, with what the kernel and its original do there."""
    return [
        (
            title_of(each),
            OUTCOME_WORDS[each["outcome"]],
            OUTCOME_WORDS[each.get("original", "not-run")],
        )
        for each in in_order(entries)
    ]


def _releases(entries: Iterable[DriverEntry]) -> list[DriverEntry]:
    releases = (each for each in entries if each.get("is_same_driver"))
    return sorted(releases, key=lambda each: release_of(each["version"]))


def _is_good(entry: DriverEntry) -> bool:
    """A release on which the original still fails has not cured the user's bug."""
    return entry["outcome"] == "passes" and entry.get("original") != "fails"


def _is_bad(entry: DriverEntry) -> bool:
    return "fails" in (entry["outcome"], entry.get("original"))


class Versions(NamedTuple):
    """These versions of the tested driver bound the failure, among those that were tried."""

    last_good: str | None = None
    first_bad: str | None = None  # It is known only together with `last_good`.
    fixed_in: str | None = None

    @classmethod
    def of(cls, entries: Sequence[DriverEntry]) -> "Versions":
        """Takes the entry of the tested driver first."""
        releases = _releases(entries)
        good = [index for index, each in enumerate(releases) if _is_good(each)]
        bad = [index for index, each in enumerate(releases) if _is_bad(each)]
        if not (bad and entries[0] in releases):
            return cls()
        # If the tested release is not bad itself, the next one that is stands in its place.
        anchor = next((each for each in bad if each >= releases.index(entries[0])), bad[-1])
        last_good = max((index for index in good if index < anchor), default=None)
        first_bad = None if last_good is None else min(each for each in bad if each > last_good)
        fixed_in = min((index for index in good if index > bad[-1]), default=None)
        indexes = last_good, first_bad, fixed_in
        return cls(*(None if each is None else releases[each]["version"] for each in indexes))


def about_versions(entries: Sequence[DriverEntry]) -> Iterator[str]:
    """Says in sentences what the other releases of the tested driver show, if any were run."""
    last_good, first_bad, fixed_in = (each and short_version(each) for each in Versions.of(entries))
    releases = _releases(entries)
    bad = [short_version(each["version"]) for each in releases if _is_bad(each)]
    if last_good:
        yield (
            f"It is a regression: the last good version that was tried is {last_good}, "
            f"and the first bad one is {first_bad}."
        )
    if fixed_in:
        yield f"It is gone in the newer version {fixed_in}."
    elif len(bad) > 1 and _is_bad(releases[-1]):
        yield f"It is in the versions {joined(bad)}; no newer one was tried."
    elif len(bad) > 1:
        yield f"It is in the versions {joined(bad)}."
    for each in releases:
        if each["outcome"] == "other" or (_is_good(each) and each.get("original") == "other"):
            subject = "kernel" if each["outcome"] == "other" else "original"
            version = short_version(each["version"])
            yield f"On version {version}, the {subject} fails in another way."
