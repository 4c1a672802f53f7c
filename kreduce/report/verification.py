"""Builds a case's repro.c, and runs it on the device and on one that is healthy."""

import math
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import TypedDict

from kreduce import system
from kreduce.errors import OutOfTimeError, last_line
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.icd import load_only
from kreduce.execution.process import without_caches
from kreduce.execution.protocol import Device, Ending, Observation, Phase
from kreduce.execution.requests import HostProgram, Policy, Request
from kreduce.report import repro
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.validity.reference import Approval
from kreduce.validity.witnesses import is_safe_to_try

_FLAGS = ("-std=c99", "-Wall", "-Wextra", "-Werror")
_PROGRAM = "repro.exe"  # Windows needs the suffix.
_COMPILE_SECONDS = 120
# The limits of repro.c itself come first: it has one for each of its phases.
_PHASES = 5
_VERIFIED = "repro.c is verified: it exits with 1 on the device"
_INSTALL = "apt-get install gcc ocl-icd-opencl-dev, then run kreduce report on the folder"


class Verification(TypedDict):
    """A verification says whether repro.c has been seen to show the failure, or why not."""

    verified: bool
    text: str


def unverified(why: str) -> Verification:
    return Verification(verified=False, text=f"repro.c is not verified: {why}.")


NOT_RUN = unverified("it has not been run")


def repro_files(experimenter: Experimenter) -> dict[str, bytes]:
    """Returns repro.c and its data files, whatever the budget says."""
    # A wrong result takes a run of the reference.
    with experimenter.budget.limited_to(math.inf, counts_failures=False):
        return repro.repro_files(experimenter.case, _criteria(experimenter))


class Verifier:
    """Tests whether repro.c shows the failure, and remembers what each program has done."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        # The key is the text of repro.c, which names its data files by their digests.
        # A program is not run again, since another failing run would be another reset.
        self._objections: dict[bytes, str | None] = {}
        self._built: dict[bytes, Path] = {}  # the folder of the last one that was built

    def _folder_with(self, files: dict[str, bytes]) -> Path | str:
        """Returns a folder with the built program, or why it cannot be built."""
        program = files[repro.FILE]
        if program not in self._built:
            while self._built:
                shutil.rmtree(self._built.popitem()[1], ignore_errors=True)
            folder = Path(mkdtemp(dir=self.scratch))
            if why := _build(files, folder):
                shutil.rmtree(folder, ignore_errors=True)
                return why
            self._built[program] = folder
        return self._built[program]

    def _said_by(
        self, experimenter: Experimenter, program: bytes, folder: Path, times: int = 1
    ) -> str | None:
        """Returns the first objection in so many runs of a program that has not been run yet."""
        if program not in self._objections:
            criteria = _criteria(experimenter)
            runs = (_objection(experimenter, criteria, folder) for _ in range(times))
            self._objections[program] = next(filter(None, runs), None)
        return self._objections[program]

    def reproduces(self, experimenter: Experimenter) -> bool | None:
        """Tells whether repro.c fails on the device, each time if the failure is steady.

        It returns None if repro.c cannot be run.
        """
        tester = experimenter.tester
        try:
            lacks_output = (
                experimenter.failure.kind == Kind.WRONG and experimenter.approval.expected is None
            )
            if lacks_output or tester.device.host or tester.disassembler is not None:
                return None
            experimenter.progress.begin("verifying repro.c")
            files = repro_files(experimenter)
            if isinstance(folder := self._folder_with(files), str):
                return None
            # Wrong values that were the same in every worker do not come of what is in memory.
            is_steady = experimenter.failure.kind == Kind.WRONG and not tester.garbage.is_garbage
            times = 1 if is_steady else 1 + tester.repeats // 2
            return self._said_by(experimenter, files[repro.FILE], folder, times) is None
        except OutOfTimeError:  # The case itself is confirmed, and the report says the rest.
            return None

    def output_under(
        self, experimenter: Experimenter, tool: Sequence[str], has_failed: re.Pattern[str]
    ) -> str | None:
        """Runs repro.c on the device under a tool such as a debugger, and returns what is printed.

        The run counts as a failure if `has_failed` is found in that.
        """
        folder = self._folder_with(repro_files(experimenter))
        if isinstance(folder, str) or experimenter.device.host:
            return None
        criteria = _criteria(experimenter)
        request = _request(experimenter, folder, criteria.device, criteria.seconds, 1, tool)
        seen = experimenter.observe(
            experimenter.case,
            request,
            lambda seen: criteria.failure if has_failed.search(seen.stdout) else None,
        )
        return seen.stdout if seen else None

    def verify(self, experimenter: Experimenter, files: dict[str, bytes]) -> Verification:
        """Checks that these files fail on the device, and pass on another."""
        criteria = _criteria(experimenter)
        experimenter.progress.begin("verifying repro.c")
        if isinstance(folder := self._folder_with(files), str):
            return unverified(folder)
        if criteria.device.host:
            return unverified("it builds, but the device is on another machine")
        if criteria.is_disassembled:
            return unverified("it builds, but only saves the binary for your disassembler")
        if (said := self._said_by(experimenter, files[repro.FILE], folder)) is not None:
            return unverified(f"it does not reproduce on the device ({said})")
        if criteria.failure.kind == Kind.BINARY:  # Another compiler's binary is no control.
            return Verification(verified=True, text=f"{_VERIFIED}.")
        return _with_a_control(experimenter, criteria, folder)


def _with_a_control(
    experimenter: Experimenter, criteria: repro.FailureCriteria, folder: Path
) -> Verification:
    """Runs the built program on the reference, and then on the witnesses until one passes."""
    references = experimenter.references
    safe = (each for each in references.witnesses if is_safe_to_try(criteria.failure, each.device))
    objections = []
    for control in dict.fromkeys(filter(None, (references.first, *safe))):
        if control.device == criteria.device or control.device.host:
            continue
        name = control.device.title
        request = _request(experimenter, folder, control.device, criteria.seconds, tries=1)
        seen = experimenter.executor.observe(control, request, experimenter.tester.timeouts.long)
        other = _another_device(seen, control.device)
        if seen.ending == Ending.DONE and not other:
            return Verification(verified=True, text=f"{_VERIFIED}, and with 0 on {name}.")
        objections.append(f"{name} ({f'it ran on {other}' if other else _last_words(seen)})")
    if not objections:
        return unverified("it exits with 1 on the device, but there is no reference to run it on")
    return unverified(f"it exits with 1 on the device, but not with 0 on {objections[0]}")


def _criteria(experimenter: Experimenter) -> repro.FailureCriteria:
    tester = experimenter.tester
    flakiness = tester.flakiness
    is_flaky = flakiness.current.is_flaky or flakiness.given_tries
    is_wrong = experimenter.failure.kind == Kind.WRONG
    approval = experimenter.approval if is_wrong else Approval()
    return repro.FailureCriteria(
        experimenter.failure,
        tester.device,
        approval.expected or {},
        tester.tolerance,
        tester.timeouts.long.running,
        flakiness.for_a_confirmation.launches if is_flaky else 1,
        tester.disassembler is not None,
        approval.alternatives(),
    )


def _objection(
    experimenter: Experimenter, criteria: repro.FailureCriteria, folder: Path
) -> str | None:
    """Runs the built program on the device. Returns what it says, unless it shows the failure."""
    tester = experimenter.tester
    limits = tester.timeouts.checkpoint
    seconds = limits.running if criteria.failure.phase == Phase.RUNNING else criteria.seconds
    seconds = criteria.failure.compile_limit or seconds

    def classify(seen: Observation) -> Failure | None:
        is_shown = seen.status == repro.REPRODUCES and not _another_device(seen, criteria.device)
        return criteria.failure if is_shown else None

    request = _request(experimenter, folder, criteria.device, seconds, criteria.tries)
    policy = Policy(limits, is_fresh=False, purpose=repro.FILE)
    run = tester.run(experimenter.case, Approval(), policy, request, classify)
    if run.failure:
        return None
    if not (seen := run.observation):
        return "as before"
    other = _another_device(seen, criteria.device)
    return f"it ran on {other}" if other else _last_words(seen)


def _build(files: dict[str, bytes], folder: Path) -> str | None:
    """Writes the files into the folder and compiles them. Returns why that failed, if it did."""
    for name, content in files.items():
        (folder / name).write_bytes(content)
    compiler = system.split_command(os.environ.get("CC") or system.C_COMPILER)
    if not shutil.which(compiler[0]):
        return f"there is no C compiler to build it with; {_INSTALL}"
    command = [*compiler, *_FLAGS, repro.FILE, "-o", _PROGRAM, *system.OPENCL_FLAGS]
    try:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, errors="replace", timeout=_COMPILE_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"the C compiler took over {_COMPILE_SECONDS} s"
    if "CL/cl.h" in done.stderr or "-lOpenCL" in done.stderr:
        return f"OpenCL's header or library is missing; {_INSTALL}"
    errors = (line for line in done.stderr.splitlines() if "error" in line)
    error = next(errors, last_line(done.stderr))
    return f"it does not build ({error})" if done.returncode else None


def _request(
    experimenter: Experimenter,
    folder: Path,
    device: Device,
    seconds: float,
    tries: int,
    tool: Sequence[str] = (),
) -> Request:
    """Asks for a run of the built program, which calls each launch hung after `seconds`."""
    case = experimenter.case
    tester = experimenter.tester
    # What repro.c leaves out of [env] must not come from the user's shell instead.
    left_out = dict(experimenter.inputs.environment).keys() - dict(case.environment).keys()
    variables = {name: value for name, value in os.environ.items() if name not in left_out}
    variables |= without_caches(folder)
    if device.icd:
        load_only(Path(device.icd), variables, folder)
    run = system.join_command([*tool, str(folder / _PROGRAM), device.name, f"{seconds:g}"])
    command = f"cd {system.join_command([str(folder)])} && {run}"
    long = tester.timeouts.long
    limits = replace(long, running=_PHASES * long.running + tries)
    return replace(
        Request.of(case, case.options), host_program=HostProgram(command, variables, limits)
    )


def _another_device(seen: Observation, meant: Device) -> str | None:
    """Returns the device that repro.c says it chose, if that is not the one that was meant."""
    chosen = re.search(r"^device: (.*), driver (.*)$", seen.stdout, re.MULTILINE)
    if not chosen or (chosen[1].strip(), chosen[2].strip()) == (meant.name, meant.driver_version):
        return None
    return chosen[1].strip()


def _last_words(seen: Observation) -> str:
    """Returns the last two lines that repro.c printed, or else how it ended."""
    lines = [
        line for line in seen.stdout.splitlines() if not line.startswith(("device:", "platform:"))
    ]
    return "; ".join(filter(None, lines[-2:])) or seen.code or str(seen.ending)
