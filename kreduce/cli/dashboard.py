"""Lays out the live screen: the totals, the activity, countdowns, a chart and the source."""

import locale
from typing import NamedTuple

from rich.text import Text

from kreduce.cli.chart import chart
from kreduce.cli.excerpt import Excerpt, as_text, excerpt, first_difference
from kreduce.progress import ProgressTracker, Wait, minutes_and_seconds

_NOTABLE_WAIT_SECONDS = 2  # Before that, a countdown would flash up for each healthy launch.
_BAR_WIDTH = 16
_CHART_WIDTH = 60
_CHART_HEIGHT = 3
_LEAST_ROOM_FOR_A_CHART = 11  # lines, which it shares with the source
_LEAST_ROOM_FOR_THE_SOURCE = 3
_LEAST_FULL_WIDTH = 60  # A narrower screen has shorter words.
_WIDEST_RULE = 100


class _Glyphs(NamedTuple):
    arrow: str
    rule: str
    done: str
    blocks: str


_UNICODE = _Glyphs("→", "─", "━", " ▁▂▃▄▅▆▇█")
_ASCII = _Glyphs("->", "-", "#", " _.:#")


class Dashboard:
    """Makes the screen's lines from a tracker. Without a source it has only the first few."""

    def __init__(self, progress: ProgressTracker, encoding: str) -> None:
        self.source = ""  # Any thread may replace it.
        self._progress = progress
        # Python writes UTF-8 in the C locale too, where the terminal may not read it.
        encodings = encoding, locale.getencoding()
        self._is_ascii = not all(each.lower().startswith("utf") for each in encodings)
        self._glyphs = _ASCII if self._is_ascii else _UNICODE
        self._drawn_source = ""
        self._last_change = 0  # an offset in that source
        self._excerpts: dict[tuple[int, int], Excerpt] = {}  # of that source, by width and height

    def lines(self, width: int, height: int) -> list[Text]:
        """Returns the lines that fit the height. The caller crops them to the width."""
        progress = self._progress
        waits = [self._countdown(wait, width) for wait in progress.waits(_NOTABLE_WAIT_SECONDS)]
        activity = Text(as_text(progress.doing, self._is_ascii), "cyan")
        lines = [self._totals(width), activity, *waits]
        if len(lines) > height:
            return [lines[0], *waits, activity][:height]
        if self.source and height - len(lines) >= _LEAST_ROOM_FOR_A_CHART:
            lines += self._chart(width)
        if self.source and height - len(lines) >= _LEAST_ROOM_FOR_THE_SOURCE:
            lines += self._source(width, height - len(lines))
        return lines

    def _totals(self, width: int) -> Text:
        progress = self._progress
        parts = [Text(minutes_and_seconds(progress.seconds), "bold")]
        if tokens := progress.tokens:
            before = progress.tokens_before
            size = Text.assemble((f"{tokens:,} tokens", "bold green"))
            if tokens < before and width >= _LEAST_FULL_WIDTH:
                share = f" ({100 * (before - tokens) // before}% smaller)"
                size = Text.assemble(f"{before:,} {self._glyphs.arrow} ", size, share)
            parts.append(size)
        runs = Text(progress.runs)
        runs.highlight_regex(r"(?<=, )[1-9].*", "red")
        return Text("   " if width >= _LEAST_FULL_WIDTH else "  ").join([*parts, runs])

    def _countdown(self, wait: Wait, width: int) -> Text:
        now = self._progress.seconds
        left = wait.countdown(now), "bold yellow"
        room = min(width - len(wait.reason) - len(left[0]) - 4, _BAR_WIDTH)
        if room < 0:
            return Text.assemble(left, ": ", (wait.reason, "yellow"))
        done = round(room * min((now - wait.began) / wait.seconds, 1))
        bar = (self._glyphs.done * done, "yellow"), (self._glyphs.rule * (room - done), "dim")
        return Text.assemble((wait.reason, "yellow"), "  ", *bar, "  ", left)

    def _chart(self, width: int) -> list[Text]:
        progress = self._progress
        if not (sizes := progress.sizes.copy()):
            return []
        top = f"{progress.tokens_before:,} tokens"
        labels = [top, *[""] * (_CHART_HEIGHT - 2), "0"]
        columns = max(min(width - len(top) - 1, _CHART_WIDTH), 1)
        now = max(int(progress.seconds), sizes[-1][0])  # It moves once a second, like the clock.
        terms = now, columns, _CHART_HEIGHT, self._glyphs.blocks
        rows = chart(progress.tokens_before, sizes, *terms)
        lines = [
            Text.assemble((f"{label:>{len(top)}} ", "dim"), (row, "green"))
            for label, row in zip(labels, rows, strict=True)
        ]
        axis = f"{'':{len(top)}} 0:00 {minutes_and_seconds(now):>{max(columns - 5, 0)}}"
        return [*lines, Text(axis, "dim")]

    def _source(self, width: int, height: int) -> list[Text]:
        """A source that does not fit is shown where it has last changed."""
        source = self.source
        has_shrunk = bool(self._progress.sizes)
        if source != self._drawn_source:
            self._last_change = first_difference(self._drawn_source, source) if has_shrunk else 0
            self._drawn_source = source
            self._excerpts.clear()
        if (width, height) not in self._excerpts:
            terms = self._last_change, width, height - 1, self._is_ascii
            self._excerpts[width, height] = excerpt(source, *terms)
        lines, is_whole = self._excerpts[width, height]
        title = "the smallest failing case so far" if has_shrunk else "the original"
        if not is_whole:
            title += ", near its last change" if has_shrunk else ", from its start"
        rule = self._glyphs.rule
        return [Text(f"{rule * 2} {title} ".ljust(min(width, _WIDEST_RULE), rule), "dim"), *lines]
