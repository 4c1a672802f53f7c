"""The docs' commands, links and worked example. Other tests run those of batch.md and api.md."""

import re
import shlex
import shutil

from support import BENCHMARKS, ROOT, SimulatedProblem, case_of, commands_in, shell, words

from kreduce.cli import commands
from kreduce.cli.main import run
from kreduce.passes import expressions
from kreduce.reducer.engine import shrink
from kreduce.reducer.schedule import Pass
from tests.passes import test_passes

PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")]


def test_every_command_in_a_block_is_understood(monkeypatch):
    done = []
    monkeypatch.setattr(commands, "_do", lambda action, flags: done.append(action) or 0)
    blocks = (b for page in PAGES for b in re.findall(r"```\w*\n(.*?)```", page.read_text(), re.S))
    lines = [line for block in blocks for line in re.findall(r"(?m)^kreduce [^-].*", block)]
    for line in (each for each in lines if not re.search(r"KERNEL|DIR |PATH|COMMAND|\[", each)):
        assert run(shlex.split(line, comments=True)[1:]) == 0, line
    assert set(done) >= {"reduce", "devices", "init", "capture", "batch"}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in slugs, (page, path, anchor)


def test_the_readme_s_first_steps(tmp_path, pocl_3_1):
    shutil.copy(BENCHMARKS / "triggers/build-error-leaked-macro/kernel.cl", tmp_path)
    done = shell(commands_in("../README.md")[0], tmp_path)
    assert (done.returncode, "40 -> 11 tokens" in done.stdout) == (0, True), done.stderr
    assert "repro.c is verified" in done.stdout


def test_the_worked_example_of_a_pass(monkeypatch):
    page = (ROOT / "docs/contributing.md").read_text()
    function, scheduled, example = re.findall(r"```python\n(.*?)```", page, re.S)
    names = vars(expressions) | {"expressions": expressions, "Pass": Pass}
    exec(function, names)
    monkeypatch.setattr(expressions, "unwrap_casts", names["unwrap_casts"], raising=False)
    (pass_, before, after), *_ = eval(example, names)
    test_passes.test_before_and_after(pass_, before, after)
    problem = SimulatedProblem(case_of(test_passes.whole(before)), lambda case: True)
    shrink(problem, eval(scheduled, names))
    assert words(problem.best.source.text) == words(test_passes.whole(after))
    assert problem.winners == ["unwrap-casts"]
