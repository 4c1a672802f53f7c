"""One measured run of one reducer on one case, for peers.py."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil
from reduce_cases import flags_for

from kreduce.system.load import ProcessTree

HERE = Path(__file__).parent.absolute()
PEERS = ("cvise", "shrinkray")
FRUGAL_FAILURES = 15
# How a call of the judge that got to the device is logged.
_ON_THE_DEVICE = re.compile(r"^(device|failing) (\d+) (?:valid, \w+, (\d+) tokens)?")

Point = tuple[float, int, int]  # seconds, tests so far, and the smallest size so far


@dataclass(frozen=True)
class Entry:
    case: Path
    folder: Path
    cores: tuple[int, ...]
    cap: int  # in seconds, or 0 for none


@dataclass(frozen=True)
class Figures:
    version: str
    cores: int
    cap: int
    is_cut_off: bool
    seconds: float
    tokens: int | None  # by the judge; None if it rejects the result
    tests: int
    device_runs: int
    failing_runs: int
    peak_bytes: int  # of all its processes
    own_peak_bytes: int  # of the first, which for kreduce is the controller
    own_cpu_seconds: float
    curve: list[Point]
    result: str  # to be read, since the judge cannot tell one hang from another


@dataclass
class _Watched:
    began: float
    seconds: float = 0
    peak: int = 0
    own_peak: int = 0
    own_cpu: float = 0


def _watch(command: list[str], entry: Entry, **environment: str) -> _Watched:
    pinned = ["taskset", "-c", ",".join(map(str, entry.cores)), *command]
    seen = _Watched(time.time())
    variables = os.environ | environment
    with (
        (entry.folder / "log.txt").open("w") as log,
        psutil.Popen(pinned, stdout=log, stderr=log, env=variables) as process,
    ):
        while process.poll() is None:
            with suppress(psutil.Error):
                seen.peak = max(seen.peak, ProcessTree(process.pid).resident_bytes())
                seen.own_peak = max(seen.own_peak, process.memory_info().rss)
                seen.own_cpu = sum(process.cpu_times()[:2])
            time.sleep(0.5)
    seen.seconds = round(time.time() - seen.began, 1)
    return seen


def _judged(case: Path, kernel: Path, launch: Path) -> int | None:
    command = [sys.executable, HERE / "judge.py", case, kernel, launch, "--patience", "5"]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    return None if done.returncode else int(done.stdout.split()[-2])


def _from_the_log(entry: Entry, seen: _Watched, file: Path, name: str, is_cut: bool) -> Figures:
    tests = device = failing = 0
    curve: list[Point] = []
    for line in (entry.folder / "calls.log").read_text(errors="replace").splitlines():
        tests += line == "call"
        if found := _ON_THE_DEVICE.match(line):
            device = device + 1
            failing = failing + (not line.endswith("saw pass"))
            if found[3] and (not curve or int(found[3]) < curve[-1][2]):
                curve.append((max(round(int(found[2]) - seen.began), 0), tests, int(found[3])))
    tokens = _judged(entry.case, file, entry.case / "kernel.toml")
    terms = name, len(entry.cores), entry.cap, is_cut, seen.seconds, tokens, tests, device, failing
    return Figures(
        *terms, seen.peak, seen.own_peak, seen.own_cpu, curve, file.read_text(errors="replace")
    )


def _peer(peer: str, entry: Entry) -> Figures:
    command = ["bash", HERE / "peer.sh", peer, entry.case, entry.folder, entry.cap]
    seen = _watch(list(map(str, command)), entry, PYTHON=sys.executable, JOBS=str(len(entry.cores)))
    if peer == "cvise":
        file = "kernel.cl"
        ask = ["cvise", "--version"]
    else:
        code = "from importlib.metadata import version; print(version('shrinkray'))"
        file = "kernel.c"
        ask = [os.environ.get("SHRINKRAY_PYTHON", "python3"), "-c", code]
    said = (entry.folder / "log.txt").read_text()
    if "| finished |" not in said and not 0 < entry.cap <= seen.seconds:
        raise SystemExit(f"{peer} failed; see {entry.folder / 'peer.log'}")
    name = subprocess.check_output(ask, text=True).strip()
    return _from_the_log(entry, seen, entry.folder / file, name, "| finished |" not in said)


def _under_their_test(entry: Entry) -> Figures:
    """peer.sh is left to write the input and the test, and is given no time to reduce."""
    prepare = ["bash", HERE / "peer.sh", "cvise", entry.case, entry.folder, "0.01"]
    variables = os.environ | {"PYTHON": sys.executable}
    subprocess.run(list(map(str, prepare)), env=variables, check=True, capture_output=True)
    (entry.folder / "calls.log").write_text("")
    test = shlex.quote(str(entry.folder / "test.sh"))
    budget = ["--budget", f"{entry.cap}s"] if entry.cap else []
    seen = _watch(_command(entry, "--script", test, *budget), entry)
    output = entry.folder / "kernel.reduced"
    is_cut = json.loads((output / "result.json").read_text())["status"] == "stopped"
    return _from_the_log(entry, seen, output / "kernel.cl", version("kreduce"), is_cut)


def _command(entry: Entry, *flags: str) -> list[str]:
    return [sys.executable, "-m", "kreduce", str(entry.folder / "kernel.cl"), *flags]


def _kreduce(entry: Entry, *flags: str) -> Figures:
    hidden = shutil.ignore_patterns("case.toml")
    shutil.copytree(entry.case, entry.folder, ignore=hidden, dirs_exist_ok=True)
    entry.folder.chmod(0o755)  # the case's own folder may be read-only
    seen = _watch(_command(entry, *flags_for(entry.case), *flags), entry)
    output = entry.folder / "kernel.reduced"
    result = json.loads((output / "result.json").read_text())
    sizes = json.loads((output / ".report.json").read_text())["sizes"]
    return Figures(
        version("kreduce"),
        len(entry.cores),
        entry.cap,
        result["status"] == "stopped",
        seen.seconds,
        _judged(entry.case, output / "kernel.cl", output / "kernel.toml"),
        result["runs"]["tested"],
        result["runs"]["device"],
        result["runs"]["failing"],
        seen.peak,
        seen.own_peak,
        seen.own_cpu,
        [(seconds, 0, tokens) for seconds, tokens in sizes],
        (output / "kernel.cl").read_text(),
    )


CONTENDERS: dict[str, Callable[[Entry], Figures]] = {
    "kreduce": _kreduce,
    "kreduce-frugal": lambda entry: _kreduce(entry, "--max-failures", str(FRUGAL_FAILURES)),
    "kreduce-script": _under_their_test,
    "cvise": lambda entry: _peer("cvise", entry),
    "shrinkray": lambda entry: _peer("shrinkray", entry),
}
