"""What the live screen and the log show, on a simulated clock."""

import io
import re
import sys

import pytest
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text
from simulation import Clock

from kreduce.cli import excerpt as excerpts
from kreduce.cli import printing
from kreduce.cli.chart import chart
from kreduce.cli.dashboard import Dashboard
from kreduce.cli.display import Log, shown_progress
from kreduce.cli.excerpt import excerpt, first_difference
from kreduce.cli.live_area import LiveArea
from kreduce.progress import ProgressTracker

KERNEL = "kernel void k(global float *out)\n{\n\n    *out = sin(3e7f);\n}\n"
LONG = "".join(f"int v{number} = {number};\n" for number in range(100_000))
UNRULY = 'char *s = "\x1b[2J\x1b]0;title\x07\x9b[red]\u202e\udcff\r\b\u00e9\u6f22";\r\n'
# These are all the controls that the live area itself may send, apart from styles.
CONTROLS = re.compile(r"\x1b\[(?:\?7[lh]|[KCJ]|\d+A)|\r")
STYLES = re.compile(r"\x1b\[[\d;]*m")


class Terminal(io.StringIO):
    encoding = "utf-8"

    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def ordinary_terminal(monkeypatch):
    monkeypatch.setattr("locale.getencoding", lambda: "UTF-8")
    monkeypatch.setenv("TERM", "xterm")
    for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)


def halfway(source=KERNEL, encoding="utf-8"):
    """Returns the tracker and the dashboard of a reduction that is 65 s old."""
    progress = ProgressTracker(clock=Clock(), tokens_before=1014)
    progress.clock.sleep(30)
    progress.note_size(507)
    progress.clock.sleep(35)
    progress.device_runs, progress.failing_runs = 35, 4
    progress.note_pass("delete-statements")
    dashboard = Dashboard(progress, encoding)
    dashboard.source = source
    return progress, dashboard


def plain(dashboard, width=79, height=17):
    return [line.plain for line in dashboard.lines(width, height)]


def drawn(dashboard, width=80, height=24):
    """Returns all that one frame sends to a terminal of this size."""
    console = Console(file=Terminal(), width=width, height=height, soft_wrap=True)
    console.push_render_hook(area := LiveArea(console, dashboard.lines))
    area.refresh()
    return console.file.getvalue()


def test_the_screen_shows_the_totals_the_pass_a_chart_and_the_kernel():
    lines = plain(halfway()[1])
    assert lines[:2] == [
        "1:05   1,014 → 507 tokens (50% smaller)   35 runs, 4 failing",
        "trying: delete statements",
    ]
    assert (lines[2][:14], lines[5].split()) == ("1,014 tokens █", ["0:00", "1:05"])
    assert "the smallest failing case so far ─" in lines[6]
    assert lines[7:] == [line for line in KERNEL.splitlines() if line]


def test_a_command_without_a_kernel_gets_two_lines():
    progress = ProgressTracker(clock=Clock(), activity="weighing the evidence")
    assert plain(Dashboard(progress, "utf-8")) == ["0:00   0 runs, 0 failing", progress.activity]


def test_a_wait_is_counted_down_once_it_has_lasted():
    progress, dashboard = halfway()
    seen = []
    with progress.waiting("waiting for it", 20):
        for seconds in (1, 7, 14.5):
            progress.clock.sleep(seconds)
            seen += [line.split("  ")[-1] for line in plain(dashboard) if "waiting for it" in line]
    assert seen == ["about 12 s left", "3 s longer, as the CPU is busy"]
    assert progress.waits(0) == []


@pytest.mark.parametrize("width", [1, 2, 10, 40, 80, 300])
@pytest.mark.parametrize("height", [1, 2, 4, 9, 24, 100])
def test_a_frame_fits_any_terminal_and_returns_to_its_top(width, height):
    progress, dashboard = halfway(" " * 90 + UNRULY * 3 + KERNEL)
    with progress.waiting("waiting to see if the original hangs", 20):
        progress.clock.sleep(5)
        frame = drawn(dashboard, width, height)
    lines = STYLES.sub("", CONTROLS.sub("", frame)).split("\n")
    assert max(map(cell_len, lines)) <= width
    assert len(lines) <= height
    assert sum(map(int, re.findall(r"\x1b\[(\d+)A", frame))) == len(lines) - 1


def test_control_characters_in_a_source_stay_text():
    shown = STYLES.sub("", CONTROLS.sub("", drawn(halfway(UNRULY)[1])))
    assert r"\x1b[2J\x1b]0;title\x07\x9b[red]\u202e\udcff\r\x08" + "\u00e9\u6f22" in shown
    assert shown.replace("\n", "").isprintable()


@pytest.mark.parametrize(("stream", "of_the_locale"), [("latin-1", "UTF-8"), ("utf-8", "ascii")])
def test_only_ascii_is_drawn_without_utf_8(monkeypatch, stream, of_the_locale):
    monkeypatch.setattr("locale.getencoding", lambda: of_the_locale)
    progress, dashboard = halfway(UNRULY + "x" * 5000, stream)
    with progress.waiting("waiting", 20):
        progress.clock.sleep(5)
        assert drawn(dashboard).isascii()


def test_there_is_colour_unless_no_color_is_set(monkeypatch):
    colour = re.compile(r"\x1b\[(\d;)?[39]\dm")
    assert colour.search(drawn(halfway()[1]))
    monkeypatch.setenv("NO_COLOR", "1")
    assert not colour.search(drawn(halfway()[1]))


def test_a_large_source_is_shown_at_its_last_change_and_only_that_is_lexed(monkeypatch):
    lexed = []
    tokenize = excerpts.tokenize
    monkeypatch.setattr(excerpts, "tokenize", lambda text: lexed.append(text) or tokenize(text))
    _, dashboard = halfway(LONG)
    plain(dashboard)
    dashboard.source = LONG.replace("int v70000 = 70000;\n", "")
    assert "int v69999 = 69999;\nint v70001 = 70001;" in "\n".join(plain(dashboard))
    assert "near its last change" in plain(dashboard)[6]
    assert [text.count("\n") + 1 for text in lexed] == [10, 10]


@pytest.mark.parametrize("at", [0, 1, 4095, 4096, 4097, 9000])
def test_the_first_difference_is_found(at):
    assert first_difference("a" * 9000, "a" * at + "b") == at


def test_a_long_line_is_wrapped_if_there_is_room_and_cut_otherwise():
    def shown(height):
        return [line.plain for line in excerpt("a = b + c + d;\ne;", 0, 10, height, False).lines]

    assert shown(3) == ["a = b + c", "  + d;", "e;"]
    assert shown(2) == ["a = b + c…", "e;"]


def test_the_chart_runs_from_the_original_to_now_and_is_never_empty():
    assert chart(100, [(2, 50), (4, 1)], 4, 5, 2, " .#") == ["##", "####."]


def test_an_unchanged_frame_is_not_sent_again_and_a_warning_goes_above_it():
    console = Console(file=Terminal(), width=80, height=24)
    console.push_render_hook(area := LiveArea(console, lambda width, height: [Text("frame")]))
    area.refresh()
    area.refresh()
    console.print("warning")
    assert CONTROLS.sub(" ", console.file.getvalue()).split() == ["frame", "warning", "frame"]


def test_an_interrupt_erases_the_screen_and_keeps_the_warnings(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with pytest.raises(KeyboardInterrupt), shown_progress() as progress:
        progress.warn("a \x1b[2J warning")
        raise KeyboardInterrupt
    assert "kreduce: a \\x1b[2J warning\n" in terminal.getvalue()
    assert terminal.getvalue().endswith("\x1b[J\r")
    assert sys.stderr is terminal


@pytest.mark.parametrize(("stream", "term"), [(Terminal, "dumb"), (io.StringIO, "xterm")])
def test_a_dumb_terminal_and_a_file_get_plain_lines(monkeypatch, stream, term):
    monkeypatch.setenv("TERM", term)
    monkeypatch.setattr(sys, "stderr", written := stream())
    with shown_progress() as progress:
        progress.tokens = progress.tokens_before = 1014
        progress.begin("running the original")
    line = " | the source has 1,014 tokens | 0 runs, 0 failing | running the original\n"
    assert re.fullmatch(r"\d+:\d\d" + re.escape(line), written.getvalue())


def logged_for(seconds, each_second):
    console = Console(file=io.StringIO(), soft_wrap=True)
    progress = ProgressTracker(Log(console), Clock(), tokens_before=1000, tokens=1000)
    for second in range(seconds):
        each_second(progress, second)
        progress.show()
        progress.clock.sleep(1)
    return console.file.getvalue().splitlines()


def test_a_log_is_neither_flooded_nor_silent():
    lines = logged_for(45, lambda progress, second: progress.note_size(1000 - min(second, 7)))
    assert [line.split(" | ")[:2] for line in lines] == [
        ["0:00", "the source has 1,000 tokens"],
        ["0:05", "from 1,000 to 995 tokens"],
        ["0:10", "from 1,000 to 993 tokens"],
        ["0:41", "from 1,000 to 993 tokens"],
    ]


def test_a_log_says_once_how_long_a_wait_may_take():
    def wait(progress, second):
        if second == 0:
            with progress.waiting("waiting for it", 20):
                for _ in range(20):
                    progress.show()
                    progress.clock.sleep(1)

    _, line = logged_for(1, wait)
    assert line.endswith("| waiting for it, about 15 s left | starting")


def test_a_terminal_s_last_screen_ends_with_the_lead_if_that_scrolls_off(monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "30")
    lead = ["A verdict that is too long for one row.", "Next: kreduce report a/long/path --zip"]
    code = printing.Unbroken("x = " + "1 + " * 10 + "1;")
    wrapped = ["A verdict that is too long for", "  one row.", "Next:", f"  {lead[1][6:]}"]
    for height, repeated in ((24, []), (6, ["", *wrapped])):
        monkeypatch.setenv("LINES", str(height))
        printing.show(lead, [code])
        assert re.sub("\x1b.*?m", "", capsys.readouterr().out).splitlines() == [
            *wrapped,
            code,
            *repeated,
        ]
