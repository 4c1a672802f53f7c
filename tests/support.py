"""Holds the helpers that tests share. The kernels in the tests are model-written."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from types import SimpleNamespace

import psutil

from kreduce.batch.baseline import Baseline
from kreduce.batch.records import InputRecord, InputStatus, Stage
from kreduce.batch.summary import Summary
from kreduce.case.case import Case
from kreduce.case.facts import Facts
from kreduce.case.reader import LaunchFile
from kreduce.case.steps import check_outline
from kreduce.case.tables import Table
from kreduce.execution.budget import Budget
from kreduce.execution.executor import Executor
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Device
from kreduce.execution.requests import Target
from kreduce.inputs.probes import Prober
from kreduce.progress import ProgressTracker
from kreduce.reducer.candidate import tidied
from kreduce.storage.folder import OutputFolder
from kreduce.syntax.lexer import code_tokens, tokenize
from kreduce.syntax.program import Program
from kreduce.syntax.source import Place, Source
from kreduce.validity.oclgrind.reference import OclgrindReference
from kreduce.validity.oclgrind.validator import OclgrindValidator

ROOT = Path(__file__).parent.parent
BENCHMARKS = ROOT / "benchmarks"
COMMAND = [sys.executable, "-m", "kreduce"]
CPU = Device("simulated", "none", "1", "CPU")
GPU = Device("simulated", "none", "1", "GPU")
OUT_16 = "global = [16]\nlocal = [4]\n[args]\nout = { count = 16 }\n"
REFERENCE_LIMITS = Limits(running=20, other=60, memory=1 << 30)


def source_of(text):
    parts = []
    places = []
    line = 1
    for token in tokenize(text):
        parts.append((token.text, len(places)))
        places.append(Place("k.cl", line))
        line += token.text.count("\n")
    return Source.join(parts, places)


def program_of(text):
    return Program(source_of(text))


def case_of(text, launch=None, folder=Path()):
    program = program_of(text)
    kernel = list(program.kernels.values())[-1]
    if launch is None:
        return Case(program.source, kernel.name, None)
    file = LaunchFile(Table(folder / "k.toml", tomllib.loads(launch)))
    check_outline(file.table)
    kernel = program.kernels.get(file.last_launch.text("kernel"), kernel)
    return Case(program.source, kernel.name, file.launch(program, kernel))


def kernel_with(body, helpers=""):
    return (
        f"{helpers}__kernel void k(__global int *out)\n{{\nint i = get_global_id(0);\n{body}\n}}\n"
    )


def words(text):
    return " ".join(token.text for token in code_tokens(text))


def write_case(folder, source, launch=OUT_16):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kernel.cl").write_text(source)
    if launch is not None:
        (folder / "kernel.toml").write_text(launch)
    return folder / "kernel.cl"


def copy_case(name, folder):
    """Copies a case or trigger from benchmarks/, without its answer sheet."""
    shutil.copytree(BENCHMARKS / name, folder, ignore=shutil.ignore_patterns("case.toml"))
    return folder / "kernel.cl"


def kreduce(*arguments, cwd=None, **environment):
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, timeout=600
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def result_of(kernel):
    return json.loads((kernel.with_suffix(".reduced") / "result.json").read_text())


def judge(name, folder):
    with tempfile.TemporaryDirectory() as plain:  # the judge cannot take spaces in a path
        shutil.copytree(folder, plain, dirs_exist_ok=True)
        pair = f"{plain}/kernel.cl", f"{plain}/kernel.toml"
        command = [sys.executable, BENCHMARKS / "judge.py", BENCHMARKS / name, *pair]
        return subprocess.run(command, capture_output=True, text=True).stdout


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def executor_on(runner, progress=None):
    """Returns an executor that runs everything on this runner, whose workers stay the caller's."""
    progress = progress or ProgressTracker()
    return Executor(SimpleNamespace(runner=lambda target: runner), progress, Budget(progress))


def prober_on(runner):
    return Prober(executor_on(runner), Target(runner.device), ())


def validator_on(oclgrind, limits=REFERENCE_LIMITS, tolerance=1e-3):
    """Returns a validator on Oclgrind's runner that is not calibrated yet."""
    reference = OclgrindReference(executor_on(oclgrind), Target(oclgrind.device), limits)
    return OclgrindValidator(reference, tolerance)


def case_named(name):
    """Returns a case whose one parameter has this letter for its name, and data of its own."""
    launch = f'global = [1]\nargs.{name} = {{ count = 999, fill = "random", seed = {ord(name)} }}'
    return case_of(f"kernel void k(global int *{name}) {{}}", launch)


def name_in_pair(path):
    """Returns the saved case's parameter name, and asserts that all files agree on it."""
    ((name, entry),) = tomllib.loads((path / "kernel.toml").read_text())["args"].items()
    assert f"*{name})" in (path / "kernel.cl").read_text()
    for launch in (path / "kernel.toml", (path / "kernel.toml").resolve()):
        assert (launch.parent / entry["file"]).read_bytes() == case_named(name).launch.arguments[
            0
        ].data
    return name


def save_all(path, names, job="job", fresh=False, inputs=(), own_name=None):
    """Saves `case_named` for each letter in turn, as one command would."""
    with OutputFolder.opened(path, list(inputs), own_name, ["repro.c"]) as folder:
        folder.begin(job, fresh, print)
        for name in names:
            folder.save(case_named(name), {})


def write_all(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def failing_record(name, *keys, signature="hang: running", tokens=50, stage=Stage.REDUCED):
    reasons = {key: f"because of {key}" for key in keys}
    terms = {"signature": signature, "stage": stage, "tokens": tokens, "clues": reasons}
    return InputRecord(name, f"files of {name}", status=InputStatus.FAILING, **terms)


def summary_of(records, baseline=None, folder=Path()):
    return Summary({each.name: each for each in records}, baseline or Baseline(), folder)


class SimulatedProblem:
    """Stands in for a ReductionProblem, with a predicate in place of the device."""

    def __init__(self, case, is_failing, validator=None):
        self.best = case
        self.is_failing = is_failing
        self.validator = validator
        self.accepted = [case]
        self.verdicts = {}
        self.winners = []

    are_failures_costly = False
    is_about_the_output = False

    def prefetch(self, candidates, *plan):
        return False

    def make(self, candidate):
        return tidied(candidate.draft, candidate.cleaners)

    def validate(self, case, pass_name=""):
        return {} if self.verdicts.get(case.digest, True) else None

    def was_run(self, case):
        return self.verdicts.get(case.digest) is False

    def was_fatal_otherwise(self, case):
        return False

    def leave_untested(self, case):
        self.untested = case

    def credit(self, pass_names):
        self.winners += pass_names

    def facts(self, case):
        return self.validator.facts(case) if self.validator else Facts(are_bounds_checked=True)

    def is_interesting(self, candidate, pass_name):
        if candidate.digest not in self.verdicts:
            self.verdicts[candidate.digest] = bool(self.is_failing(candidate))
        return self.verdicts[candidate.digest]

    def consider(self, candidate, pass_name):
        assert candidate.rank < self.best.rank
        if self.is_interesting(candidate, pass_name):
            self.best = candidate
            self.accepted.append(candidate)
            self.winners.append(pass_name)
        return self.best is candidate


def compiles(*sources):
    """Says of each source whether clang accepts it."""
    with tempfile.TemporaryDirectory() as folder:
        names = [f"{index}.cl" for index in range(len(sources))]
        for name, source in zip(names, sources, strict=True):
            Path(folder, name).write_text(source)
        command = ["clang", "-cl-std=CL1.2", "-fsyntax-only", "-w", *names]
        errors = subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr
    return [f"\n{name}:" not in f"\n{errors}" for name in names]


def compiled(folder, source, *flags):
    subprocess.run(["cc", "-w", source, *flags, "-o", folder / "program"], check=True)
    return folder / "program"


def commands_in(page):
    """Returns the shell blocks of a page under docs/."""
    return re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def start_shell(script, cwd, variables=None, **terms):
    """Starts a script with this installation's commands on the PATH."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | (variables or {})
    return subprocess.Popen(["bash", "-ec", script], cwd=cwd, env=environment, text=True, **terms)


def shell(script, cwd, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with start_shell(script, cwd, variables, **pipes) as process:
        said = process.communicate()
    assert "Traceback" not in said[1], said[1]
    return subprocess.CompletedProcess(script, process.returncode, *said)
