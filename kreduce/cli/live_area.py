"""Keeps some lines up to date below all that is printed on a terminal.

Between two frames the cursor rests on an empty line above them, and each frame begins by erasing
all below it. rich's `Live` counts lines up from the bottom instead. That count is wrong once a
resized terminal has wrapped them anew, so old frames stay behind or warnings are erased.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr

from rich.console import Console, ConsoleRenderable, RenderHook
from rich.file_proxy import FileProxy
from rich.segment import Segment, Segments
from rich.text import Text

_FRAME_SECONDS = 0.25
_SCREEN_SHARE = 0.75  # The rest of the terminal's height shows the last warnings.

# This erases from the second column on, since tmux keeps a screen that is erased from its corner.
_ERASE_BELOW = "\r\x1b[K\x1b[C\x1b[J\r"
_WRAPPING_OFF = "\x1b[?7l"  # The terminal may be narrower than it was a moment ago.
_WRAPPING_ON = "\x1b[?7h"
_CURSOR_UP = "\x1b[{}A\r"


class LiveArea(RenderHook):
    """Draws the lines that `draw` gives for a width and a height, in a thread of its own."""

    def __init__(self, console: Console, draw: Callable[[int, int], list[Text]]) -> None:
        self._console = console
        self._draw = draw
        self._frame: list[Segment] = []
        self._size = console.size
        self._is_over = threading.Event()

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Shows the lines during the block, and erases them however it ends."""
        console = self._console
        thread = threading.Thread(target=self._keep_drawing, daemon=True)
        console.push_render_hook(self)
        try:
            thread.start()
            with redirect_stderr(FileProxy(console, console.file)):
                yield
        finally:
            self._is_over.set()
            try:
                thread.join()
            finally:  # Another Ctrl-C may come just now.
                console.pop_render_hook()
                console.print(Segments([Segment(_ERASE_BELOW)]), end="")

    def _keep_drawing(self) -> None:
        while not self._is_over.wait(_FRAME_SECONDS):
            self.refresh()

    def refresh(self) -> None:
        """Draws a frame, unless the terminal shows it already."""
        console = self._console
        size = console.size
        height = min(max(int(size.height * _SCREEN_SHARE) - 1, 2), size.height - 1)
        width = max(size.width - 1, 1)
        lines = self._draw(width, height)[:height]
        frame = [Segment(_WRAPPING_OFF)]
        for line in lines:
            cropped = line.copy()
            cropped.truncate(width, overflow="crop")
            frame += [Segment.line(), *Text.assemble(cropped).render(console)]
        frame += [Segment(_CURSOR_UP.format(len(lines)) if lines else ""), Segment(_WRAPPING_ON)]
        if (frame, size) != (self._frame, self._size):
            self._frame = frame
            self._size = size
            console.print(Segments([]), end="")

    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        """Puts whatever the console prints above the frame."""
        return [Segments([Segment(_ERASE_BELOW)]), *renderables, Segments(self._frame)]
