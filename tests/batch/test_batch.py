"""Whole batches, on PoCL's real bugs unless a failure is said to be simulated."""

import json
import re
import shlex
import signal
import subprocess
from xml.etree import ElementTree

import pytest
import yaml
from support import COMMAND, OUT_16, ROOT, commands_in, kernel_with, kreduce, shell, write_case

from kreduce import system
from kreduce.batch import running
from kreduce.batch.task_runner import TaskRunner
from kreduce.batch.tasks import BatchListener
from kreduce.cli.main import run
from kreduce.execution import recovery
from kreduce.inputs.settings import Settings

pytestmark = pytest.mark.usefixtures("pocl_3_1")
GOOD = kernel_with("out[i] = i;")


def leaking(body):
    """PoCL's own header defines this name."""
    return kernel_with(body, "typedef int INTTYPE;\n")


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


def by_input(folder, key="status"):
    return {
        each["path"].removesuffix("/kernel.cl"): each[key] for each in summary_in(folder)["inputs"]
    }


def test_a_team_s_nights_as_the_docs_and_the_ci_examples_have_them(tmp_path):
    kernels, out = tmp_path / "kernels", tmp_path / "reduced"
    write_case(kernels / "good", '#include "part.cl"\n' + GOOD)
    (kernels / "good/part.cl").write_text("void f(void) {}")
    write_case(kernels / "a <&> é", leaking(""))
    write_case(kernels / "b", leaking("out[i] = 2;"))
    write_case(kernels / "twin", leaking("").replace("out", "put"), OUT_16.replace("out", "put"))
    write_case(kernels / "racy", kernel_with("out[0] = i;"))
    write_case(kernels / "broken", GOOD, "global = [")
    record, nightly, retest = commands_in("batch.md")[0].splitlines()

    assert shell(record, tmp_path).returncode == 2
    assert by_input(out) == {
        **dict.fromkeys(["a <&> é", "b", "twin"], "failing"),
        **{"good": "passing", "racy": "invalid", "broken": "broken"},
    }
    (group,) = summary_in(out)["groups"]
    assert group["members"] == ["a <&> é/kernel.cl", "b/kernel.cl", "twin/kernel.cl"]
    assert (group["tokens"], len(group["reasons"]), bool(group["findings"])) == (11, 2, True)
    stages = [by_input(out, "stage")[name] for name in ("a <&> é", "b", "twin")]
    assert stages == ["explained", "duplicate", "duplicate"]
    links = re.findall(r'href="([^"]*)"', (out / "index.html").read_text())
    assert links[0] == "cases/a%20%3C%26%3E%20%C3%A9/kernel.cl.reduced/report.html"
    assert shell(retest, tmp_path).returncode == 5
    assert shell(f"{retest} --baseline known-bugs.json", tmp_path).returncode == 0

    write_case(kernels / "broken", GOOD)
    (kernels / "good/part.cl").write_text("void g(void) {}")
    job = yaml.safe_load((ROOT / "examples/ci/gitlab.yml").read_text())["kreduce"]
    assert job["script"] == [nightly]
    done = shell(nightly, tmp_path)
    assert done.returncode == 0
    assert re.findall(r"^\w+ +(\S+)/kernel.cl", done.stderr, re.M) == ["broken", "good"]
    suite = ElementTree.parse(tmp_path / job["artifacts"]["reports"]["junit"]).getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("6004")

    for name in ("a <&> é", "b", "twin"):
        write_case(kernels / name, GOOD)
    write_case(kernels / "new", kernel_with("", "typedef int dev_image_t;\n"))
    steps = yaml.safe_load((ROOT / "examples/ci/github.yml").read_text())["jobs"]["kreduce"][
        "steps"
    ]
    assert steps[4]["with"]["include-hidden-files"] is True
    assert shell(f"{steps[2]['run']} --check-only", tmp_path).returncode == 5
    shell(steps[3]["run"], tmp_path, GITHUB_STEP_SUMMARY="page.md")
    assert re.findall("^### (\\w+)", (tmp_path / "page.md").read_text(), re.M) == [
        "New",
        "Fixed",
        "The",
    ]
    assert [bug["id"] for bug in summary_in(out)["fixed"]] == [group["id"]]
    failed = ElementTree.parse(out / "junit.xml").findall("testcase[failure]")
    assert [case.get("name") for case in failed] == ["new/kernel.cl"]


def test_a_signal_or_the_budget_still_writes_every_report(tmp_path):
    for number in range(200):
        write_case(tmp_path / "in" / f"{number:03}", kernel_with(f"out[i] = {number};"))
    command, out = [*COMMAND, "batch", tmp_path / "in"], tmp_path / "in.reduced"
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("passing"))
        assert "another kreduce" in kreduce("batch", tmp_path / "in").stderr
        process.send_signal(signal.SIGTERM)
        process.communicate()
    first = summary_in(out)
    assert (process.returncode, first["status"]) == (130, "interrupted")
    assert first["counts"]["passing"] + first["counts"]["not-run"] == 200
    assert kreduce("batch", tmp_path / "in", "--budget", "2s").returncode == 7
    assert summary_in(out)["status"] == "stopped"
    assert summary_in(out)["counts"]["passing"] >= first["counts"]["passing"] > 0
    suite = ElementTree.parse(out / "junit.xml").getroot()
    unrun = summary_in(out)["counts"]["not-run"]
    assert (len(suite.findall("testcase")), suite.get("errors")) == (200, str(unrun))
    assert "Time ran out" in (out / "summary.md").read_text()


@pytest.mark.slow
def test_a_simulated_wedge_is_put_down_to_its_own_input(tmp_path, faulty_driver):
    loop = kernel_with("while (atomic_cmpxchg(out + i, 0, 0));")
    for name, source in {"a": GOOD, "b": loop, "c": GOOD}.items():
        write_case(tmp_path / "in" / name, source)
    (state := tmp_path / "state").mkdir()
    fault = {"BUG": "loop", "FACE": "error:-5", "DELAY": "0.8", "WEDGE": "1", "STATE": str(state)}
    flags = "--icd", faulty_driver, "--recover", shlex.join(["rm", "-f", f"{state}/dead"])
    variables = {f"FAULTY_{name}": value for name, value in fault.items()}
    done = kreduce(
        "batch", tmp_path / "in", "--check-only", "--resets-per-minute=0", *flags, **variables
    )
    assert done.returncode == 5
    assert by_input(tmp_path / "in.reduced") == {"a": "passing", "b": "failing", "c": "passing"}


def test_a_simulated_freeze_sets_its_input_aside_and_a_bug_of_ours_stays_in_one(
    tmp_path, monkeypatch
):
    for name in ("a-freezes", "b-raises", "c"):
        write_case(tmp_path / "in" / name, GOOD)
    check, out, frozen = TaskRunner._check, tmp_path / "out", []

    def simulated(runner, task):
        if "freezes" in task.record.name:
            frozen.append((out / ".batch.sqlite").read_bytes())
            raise KeyboardInterrupt
        check(runner, None if "raises" in task.record.name else task)

    monkeypatch.setattr(TaskRunner, "_check", simulated)
    for boot in "123":
        monkeypatch.setattr(system, "boot_id", lambda boot=boot: boot)
        if frozen:
            (out / ".batch.sqlite").write_bytes(frozen[-1])
        running.run(Settings(tmp_path / "in"), running.BatchPlan(out), BatchListener())
    assert by_input(out) == {"a-freezes": "failing", "b-raises": "broken", "c": "passing"}
    assert (len(frozen), by_input(out, "stage")["a-freezes"]) == (2, "set-aside")


def test_a_simulated_loss_between_two_inputs_does_not_end_green(
    tmp_path, faulty_driver, monkeypatch
):
    for name in "ab":
        write_case(tmp_path / "in" / name, GOOD)
    monkeypatch.setenv("FAULTY_WEDGE", "1")
    monkeypatch.setenv("FAULTY_STATE", str(tmp_path))
    monkeypatch.setattr(recovery, "_PAUSES", (0,))
    check = TaskRunner._check

    def then_lost(runner, task):
        check(runner, task)
        runner.close()
        (tmp_path / "dead").touch()

    monkeypatch.setattr(TaskRunner, "_check", then_lost)
    assert run(["batch", str(tmp_path / "in"), "--icd", str(faulty_driver)]) == 3
    assert by_input(tmp_path / "in.reduced") == {"a": "passing", "b": "not-run"}


@pytest.mark.slow
def test_a_simulated_flaky_failure_is_not_cleared_by_one_pass(tmp_path, faulty_driver):
    for number in range(8):
        body = f"vstore4(round(vload4(i, out) + {number}), i, out);"
        source = kernel_with(body).replace("int *out", "float *out")
        write_case(tmp_path / "in" / str(number), source, OUT_16.replace("= 16 }", "= 64 }"))
    fault = {
        "BUG": "round",
        "FACE": "abort:amd",
        "DELAY": "0",
        "RATE": "0.4",
        "STATE": str(tmp_path),
    }
    variables = {f"FAULTY_{name}": value for name, value in fault.items()}
    flags = "--check-only", "--resets-per-minute=0", "--icd", faulty_driver
    kreduce("batch", tmp_path / "in", *flags, **variables)
    failing, hangs = (
        summary_in(tmp_path / "in.reduced")["counts"]["failing"],
        (tmp_path / "log").read_text().count(" hang"),
    )
    assert hangs == 2 * failing > 0


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["nowhere"], "no such folder"),
        (["in", "-o", "."], "the inputs lie in this folder"),
        (["in", "-o", "mine"], "no batch wrote it"),
        (["in", "--baseline", "none.json"], "write it with --update-baseline"),
        (["in", "--device", "none such"], "no such device"),
    ],
)
def test_bad_set_up_gets_one_line(tmp_path, monkeypatch, capfd, flags, said):
    write_case(tmp_path / "in", GOOD)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/index.html").write_text("mine")
    monkeypatch.chdir(tmp_path)
    status = run(["batch", *flags])
    (line,) = capfd.readouterr().err.splitlines()
    assert (status, said in line) == (2, True)
