"""The docs' commands, links and worked example. Other tests run those of batch.md and api.md."""

import json
import re
import shlex
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from support import BENCHMARKS, ROOT, SimulatedProblem, case_of, commands_in, shell, words

import kreduce as api
from kreduce.api.session import new_executor
from kreduce.capture import importing, oclgrind_sim
from kreduce.cli import commands
from kreduce.cli.main import run
from kreduce.execution.budget import Budget
from kreduce.execution.process import Limits
from kreduce.execution.requests import Target
from kreduce.inputs.settings import Settings
from kreduce.passes import expressions
from kreduce.progress import ProgressTracker
from kreduce.reducer.engine import shrink
from kreduce.reducer.pass_list import Pass
from kreduce.validity import reference
from kreduce.validity.oclgrind import inspection
from kreduce.validity.oclgrind.reference import OclgrindReference
from kreduce.validity.running import StandInValidator
from kreduce.validity.undefined import arithmetic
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


def examples_of(topic):
    section = (ROOT / "docs/contributing.md").read_text().split(f"## Adding {topic}")[1]
    return re.findall(r"```python\n(.*?)```", section.partition("\n## ")[0], re.S)


def test_the_worked_example_of_a_pass(monkeypatch):
    function, scheduled, example = examples_of("a pass")
    names = vars(expressions) | {"expressions": expressions, "Pass": Pass}
    exec(function, names)
    monkeypatch.setattr(expressions, "unwrap_casts", names["unwrap_casts"], raising=False)
    (pass_, before, after), *_ = eval(example, names)
    test_passes.test_before_and_after(pass_, before, after)
    problem = SimulatedProblem(case_of(test_passes.whole(before)), lambda case: True)
    shrink(problem, eval(scheduled, names))
    assert words(problem.best.source.text) == words(test_passes.whole(after))
    assert problem.winners == ["unwrap-casts"]


@pytest.fixture
def reference_on(scratch):
    progress = ProgressTracker()
    with closing(new_executor(Settings(Path()), scratch, progress, Budget(progress))) as executor:
        yield lambda kind, runner: kind(executor, Target(runner.device), Limits(20, 60, 4 << 30))


def storing(value):
    source = f"kernel void k(global float *out) {{ *out = {value}; }}"
    return case_of(source, "global = [1]\nargs.out = [4]")


def test_the_worked_example_of_a_check(monkeypatch, reference_on, oclgrind):
    names = dict(vars(arithmetic))
    exec(examples_of("a check")[0], names)
    monkeypatch.setattr(arithmetic, "domain", names["negative_root"])  # one of the finders
    monkeypatch.setitem(inspection.TRAPPED, "negative-root", "a root of a negative number")
    checklist = inspection.Checklist(frozenset({"negative-root"}), 0)
    inspect = reference_on(OclgrindReference, oclgrind).inspect
    assert not inspect(storing("sqrt(*out)"), checklist).faults
    (fault,) = inspect(storing("sqrt(-*out)"), checklist).faults
    assert (fault.check, fault.place.line) == ("negative-root", 1)


def test_the_worked_example_of_a_reference(reference_on, pocl):
    names = dict(vars(reference))
    exec(examples_of("a reference")[0], names)
    steady = StandInValidator(reference_on(names["SteadyReference"], pocl), 0)
    assert steady.check(storing("0")).expected == {"out": bytes(4)}


def test_the_worked_example_of_an_importer(tmp_path):
    names = vars(oclgrind_sim) | {"json": json}
    exec(examples_of("an importer")[0], names)
    source = "kernel void k(global int *a) { a[get_global_id(0)] += 1; }"
    path = tmp_path / "k.LAUNCH"
    path.write_text(json.dumps({"source": source, "global": [2], "buffers": ["0100000005000000"]}))
    assert names["recognizes"](path)
    draft = names["read"](path, importing.Choice())
    settings = importing.write(draft, Settings(path), importing.CaseFolder(tmp_path / "case"))
    assert api.check(api.Case.from_files(settings.source)).outputs["a"].tolist() == [2, 6]
