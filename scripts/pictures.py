#!/usr/bin/env python3
"""Makes the README's pictures of the screen and the report, from a reduction of examples/ripple.

It needs tmux, Chromium, PoCL and Oclgrind, and `kreduce` on the PATH. It takes a few minutes.
"""

import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.text import Text

ROOT = Path(__file__).resolve().parent.parent
PICTURE = ROOT / "docs/pictures/screen.svg"
REPORT_PICTURE = ROOT / "docs/pictures/report.png"
COMMAND = "kreduce ripple/kernel.cl --oracle hang --device pocl"
COLUMNS = 80
ROWS = 24
# The picture is taken once the kernel is small, a few seconds into the result's long wait.
MOMENT = re.compile(r"if the result hangs.* about 1[0-3] s left")


def tmux(folder: Path, *words: str) -> str:
    """Gives a command to a server of this script's own. Returns nothing once that has ended."""
    command = ["tmux", "-u", "-f", os.devnull, "-S", str(folder / "socket"), *words]
    variables = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    variables["LC_ALL"] = "C.UTF-8"
    return subprocess.run(command, env=variables, capture_output=True, encoding="utf-8").stdout


def captured_screen(folder: Path) -> Text:
    """Runs the reduction to its end, and returns what the terminal showed at the moment."""
    shutil.copytree(ROOT / "examples/ripple", folder / "ripple")
    terminal = partial(tmux, folder)
    shell = f"echo '$ {COMMAND}'; exec {COMMAND}"
    size = "-x", str(COLUMNS), "-y", str(ROWS)
    terminal("new-session", "-d", *size, "-c", str(folder), "sh", "-c", shell)
    chosen = None
    try:
        while captured := terminal("capture-pane", "-e", "-p"):
            screen = Text.from_ansi(captured)
            if not chosen and MOMENT.search(screen.plain):
                chosen = screen
            time.sleep(0.5)
    finally:
        terminal("kill-server")
    if not chosen:
        sys.exit(f"The result's long wait never showed. Try this in examples/: {COMMAND}")
    return chosen


def as_svg(screen: Text) -> str:
    """Draws a screen in the reader's own monospaced font, so that nothing is fetched."""
    console = Console(file=io.StringIO(), record=True, width=COLUMNS, color_system="standard")
    screen.rstrip()
    console.print(screen, soft_wrap=True)
    svg = console.export_svg(title="kreduce", unique_id="screen")
    svg = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code,", "DejaVu Sans Mono, Menlo, Consolas,")
    return "".join(f"{line.strip()}\n" for line in svg.splitlines() if line.strip())


def picture_the_report(folder: Path) -> None:
    """Takes the top of the page, which ends before the lines on this machine."""
    page = folder / "ripple/kernel.reduced/report.html"
    flags = "--headless --no-sandbox --hide-scrollbars --disable-background-networking"
    files = f"--user-data-dir={folder / 'profile'}", f"--screenshot={REPORT_PICTURE}"
    command = ["chromium", *flags.split(), "--window-size=1000,456", *files, page.as_uri()]
    subprocess.run(command, capture_output=True, check=True)


def main() -> None:
    if not all(map(shutil.which, ("tmux", "chromium", "kreduce"))):
        sys.exit("This needs tmux, chromium and kreduce on the PATH.")
    with tempfile.TemporaryDirectory() as folder:
        screen = captured_screen(Path(folder))
        picture_the_report(Path(folder))
    PICTURE.write_text(as_svg(screen), encoding="utf-8")
    print(f"Wrote {PICTURE.relative_to(ROOT)} and {REPORT_PICTURE.name}")


if __name__ == "__main__":
    main()
