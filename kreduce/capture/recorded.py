"""Reads the launches of a recording."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from kreduce.capture.draft import Choice, Draft, DraftArgument, DraftLaunch, DraftUnit
from kreduce.capture.recording import Entry, Recording, text_of
from kreduce.case.launch import MAX_DATA_BYTES, Image, Sampler
from kreduce.errors import InputError
from kreduce.syntax.grammar import IMAGE_WORDS

_NO_CACHE = "make the program build it from source, as by emptying its cache of kernels"
_WITHOUT_SOURCE = {
    "binary": f"came as a binary; {_NO_CACHE}",
    "il": "came as SPIR-V, and kreduce reduces only OpenCL C; give it the source, with --script",
    "built-in": "is built into the device; there is no source to reduce",
    "unknown": f"was made through an extension; {_NO_CACHE}",
}
_UNSAVED = {
    "svm": "it points to shared virtual memory (SVM)",
    "unset": "it was never set, or only through an extension such as USM",
}


def recognizes(path: Path) -> bool:
    return Recording.at(path) is not None


def read(path: Path, choice: Choice) -> Draft:
    """Reads the chosen launch. By default that is the wanted or unfinished one, else the last."""
    recording = Recording.at(path)
    assert recording
    entries = recording.entries()
    kept = recording.state.kept
    launches = [each for each in entries if each.is_launch]
    if choice.kernel or choice.number:
        # The window has lost the count of each kernel, so numbers are those of all launches.
        fitting = [
            each
            for each in launches
            if choice.kernel in (None, each.text("kernel")) and choice.number in (None, each.number)
        ]
    else:
        fitting = [each for each in launches if each.number == kept]
        last_of_each = {each.start.get("process"): each for each in entries}.values()
        fitting = fitting or [each for each in last_of_each if not each.end] or launches or entries
    if not fitting:
        held = f"choose from {'; '.join(map(str, launches[-5:]))}" if launches else "capture again"
        raise InputError(f"{recording.path}: it holds no such launch; {held}")
    draft = up_to(fitting[-1], entries)
    return replace(draft, notes=(f"This is {fitting[-1]}.", *draft.notes))


def up_to(last: Entry, entries: list[Entry]) -> Draft:
    """Returns a draft of `last` and the readable launches before it in its process and device."""
    launches = [_launch(last, {})]
    stored: dict[str, bytes] = {}
    for each in reversed([each for each in entries if _leads_to(last, each)]):
        with suppress(InputError):
            launch = _launch(each, stored)
            if sum(map(len, stored.values())) > MAX_DATA_BYTES:
                break
            launches.insert(0, launch)
    device = last.text("device").strip()
    return Draft(tuple(launches), {"device": device} if device else {}, _overlaps(last))


def _leads_to(last: Entry, entry: Entry) -> bool:
    is_beside = all(entry.start.get(key) == last.start.get(key) for key in ("process", "device"))
    is_earlier = entry.is_launch and last.is_launch and entry.number < last.number
    return is_beside and is_earlier and not entry.error


def _overlaps(entry: Entry) -> tuple[str, ...]:
    """Returns a note for the user if two arguments share only a part of one buffer."""
    arguments = (each for each in entry.start.get("arguments", ()) if "memory" in each)
    parts = sorted({(each["memory"], each["start"], each["bytes"]) for each in arguments})
    if any(a[0] == b[0] and a[1] + a[2] > b[1] for a, b in pairwise(parts)):
        return ("Two of its arguments overlap in part; they are saved as separate buffers.",)
    return ()


def _launch(entry: Entry, stored: dict[str, bytes]) -> DraftLaunch:
    try:
        return _Reader(entry, stored).launch()
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{entry.start_file}: it is damaged ({error!r}); capture the program again"
        ) from None


@dataclass
class _Reader:
    """Turns one entry of a recording into a draft launch."""

    entry: Entry
    stored: dict[str, bytes]  # the files that have been read, by their digests

    def launch(self) -> DraftLaunch:
        entry = self.entry
        start = entry.start
        if why := _WITHOUT_SOURCE.get(start["origin"]):
            raise InputError(f"{entry}: its program {why}")
        units = tuple(map(self._unit, start["units"]))
        if not entry.is_launch:
            return DraftLaunch(entry.start_file, units, "", None, queries_binary=entry.is_query)
        whole, local, offset = (
            tuple(map(int, start[key])) if any(start[key]) else None
            for key in ("global", "local", "offset")
        )
        afters = (entry.end or {}).get("data") or [""] * len(start["data"])
        given = map(self._given, start["arguments"], start["data"], afters)
        read = {index: digest for index, digest in enumerate(afters) if digest}
        # A launch whose outputs were not saved has just those that did not change.
        has_all = all((entry.folder / digest).is_file() for digest in read.values())
        outputs = {index: self._blob(digest) for index, digest in read.items() if has_all}
        sizes = whole or (0,), local, offset
        return DraftLaunch(
            entry.start_file, units, entry.text("kernel"), *sizes, (*given,), outputs
        )

    def _unit(self, unit: dict[str, Any]) -> DraftUnit:
        headers = tuple((text_of(name), self._blob(digest)) for name, digest in unit["headers"])
        folder = Path(text_of(unit["folder"]))
        return DraftUnit(self._blob(unit["source"]), text_of(unit["options"]), headers, folder)

    def _blob(self, digest: str, size: int | None = None) -> bytes:
        if not re.fullmatch("[0-9a-f]{32}", digest):
            raise ValueError(digest)
        path = self.entry.folder / digest
        try:
            data = self.stored.get(digest) or self.stored.setdefault(digest, path.read_bytes())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; capture the program again") from None
        if size not in (None, len(data)):
            raise InputError(f"{path}: it has {len(data)} bytes, not {size}; capture it again")
        return data

    def _given(self, argument: dict[str, Any], before: str, after: str) -> DraftArgument:
        if problem := _UNSAVED.get(argument["kind"]):
            return DraftArgument(problem=problem)
        raw = bytes.fromhex(argument["raw"]) if argument["kind"] == "bytes" else None
        if "memory" not in argument:
            modes = argument.get("sampler")
            words = [IMAGE_WORDS[code] for code in modes[1:]] if modes else []
            return DraftArgument(
                raw, argument["size"], detail=modes and Sampler(bool(modes[0]), *words)
            )
        if not before:
            total = sum(each.get("bytes", 0) for each in self.entry.start["arguments"])
            is_big = total > MAX_DATA_BYTES
            why = (
                "the launch's data is over 1 GB" if is_big else "the driver did not let it be read"
            )
            return DraftArgument(raw, problem=why)
        image = argument.get("image")
        detail = None
        if image and not {image["order"], image["channel"]} <= IMAGE_WORDS.keys():
            return DraftArgument(raw, problem="kreduce does not know its pixel format")
        if image:
            words = [IMAGE_WORDS[image[key]] for key in ("order", "channel")]
            detail = Image("", tuple(image["sizes"]), *words)
        identity = (
            argument["memory"],
            argument["start"],
            argument["bytes"],
            detail and detail.identity,
        )
        contents = self._blob(before, argument["bytes"])
        after = before if argument["is_read_only"] else after or "not read"
        return DraftArgument(raw, 0, contents, detail, identity, (before, after))
