"""Help, the version and completion."""

import re
import subprocess
import sys

import pytest
from support import ROOT, kreduce, shell
from typer.main import get_command

from kreduce.cli.commands import app
from kreduce.cli.main import run

COMMANDS = {name: each for name, each in get_command(app).commands.items() if not each.hidden}


@pytest.mark.parametrize("words", [[], ["kernel.cl"], *([name] for name in COMMANDS)])
def test_help_fits_a_screen(words, capsys):
    assert run([*words, "--help"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("Usage: kreduce") and len(lines) <= 24


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_in_the_long_help_and_in_the_docs(name, capsys):
    assert run([name, "--help-all"]) == 0
    shown = capsys.readouterr().out
    docs = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for flags in (each.opts for each in COMMANDS[name].params if each.opts[0].startswith("-")):
        assert flags[0] in shown
        assert re.search(f"[` ]{flags[0]}[` ]", docs), flags


def test_help_loads_nothing_heavy():
    script = "import sys, kreduce.cli.main as m; m.run(['k.cl', '-h']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"numpy", "rich", "pydantic", "networkx"}.isdisjoint(loaded) and "typer" in loaded


def test_the_version():
    assert re.fullmatch(r"kreduce \d+\.\d+\.\d+\n", kreduce("--version").stdout)


def test_flags_are_completed_without_the_command_s_name(tmp_path):
    words = {"COMP_WORDS": "kreduce k.cl --or", "COMP_CWORD": "2"}
    assert (
        shell("kreduce", tmp_path, _KREDUCE_COMPLETE="complete_bash", **words).stdout
        == "--oracle\n"
    )
