"""Runs batches as a user would, and holds their outcome against what each input is known to be.

    python benchmarks/batches.py mixed WORK      100 inputs of all kinds
    python benchmarks/batches.py cluster WORK    the same on two Dask workers, one killed midway
    python benchmarks/batches.py triage WORK     110 variants of the triggers
    python benchmarks/batches.py checks WORK     1,000 passing kernels

Each resumes. `cluster` comes after `mixed`. Exit 1 on a miss.
"""

import argparse
import json
import re
import subprocess
import sys
import time
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil
from variants import TRIGGERS, write_passing, write_variant

_MIXED = ("guard-return", "uneven-loop", "leaked-macro", "sin-vector", "if-after")
_BROKEN = {
    "empty": "",
    "unbalanced": "kernel void k(global int *out) { out[0] = (1; }",
    "no header": '#include "missing.h"\nkernel void k(global int *out) { }',
    "<no kernel>": "int helper(int x) { return x; }",
    "undeclared": "kernel void k(global int *out) { out[0] = nothing; }",
}
_INVALID = {
    "race": "kernel void k(global int *out) { out[0] = get_global_id(0); }",
    "bounds": "kernel void k(global int *out) { out[16 + get_global_id(0)] = 1; }",
    "endless": "kernel void k(global int *out) { while (out[0] == 0) ; }",
}
_LAUNCH = "global = [16]\nlocal = [4]\n[args]\nout = { count = 16 }\n"


def cause_of(trigger: str) -> str:
    bug = tomllib.loads((TRIGGERS / trigger / "case.toml").read_text())["bug"]
    return same[1] if (same := re.match(r"Same cause as ([\w-]+)", bug)) else trigger


def write_failing(folder: Path, how_many: Callable[[str], int]) -> None:
    for trigger in sorted(TRIGGERS.iterdir()):
        for seed in range(how_many(trigger.name)):
            write_variant(trigger, folder / "failing" / trigger.name, str(seed), seed)


def write_mixed(folder: Path) -> None:
    write_failing(folder, lambda name: 3 * any(part in name for part in _MIXED))
    for status, sources in {"broken": _BROKEN, "invalid": _INVALID}.items():
        (folder / status).mkdir(exist_ok=True)
        for name, source in sources.items():
            (folder / status / f"{name}.cl").write_text(source)
            (folder / status / f"{name}.toml").write_text(_LAUNCH)
    for seed in range(73):
        write_passing(folder / "passing", str(seed), seed)
    for seed in (0, 1):
        (folder / "passing" / f"{seed}.toml").unlink()
    (folder / "passing/twice.cl").write_text("kernel void twice(global int *a) { a[0] *= 2; }")
    (folder / "passing/twice.sim").write_text("twice.cl\ntwice\n1 1 1\n1 1 1\n<size=4 fill=21>\n")


def start(inputs: Path, output: Path, *flags: str) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "kreduce", "batch", str(inputs), "-o", str(output)]
    return subprocess.Popen([*command, "--no-experiments", *flags])


def summary_in(output: Path) -> Any:
    return json.loads((output / "summary.json").read_text())


def judge_groups(summary: Any) -> bool:
    """A merge is each further cause in a group; a split is each further group of a cause."""
    causes = [{cause_of(Path(m).parent.name) for m in g["members"]} for g in summary["groups"]]
    groups = Counter(cause for each in causes for cause in each)
    merges = sum(len(each) - 1 for each in causes)
    splits = groups.total() - len(groups)
    for group, each in zip(summary["groups"], causes, strict=True):
        print(f"{len(group['members']):3} {group['tokens']:4} tokens  {', '.join(sorted(each))}")
    print(f"{len(groups)} causes, {len(causes)} groups: {merges} wrong merges, {splits} splits")
    print(Counter(each["stage"] for each in summary["inputs"] if each["stage"]))
    return not (merges or splits)


def judge_mixed(status: int, output: Path) -> bool:
    summary = summary_in(output)
    wrong = [e["path"] for e in summary["inputs"] if not e["path"].startswith(e["status"])]
    print(f"exit {status}, {len(summary['inputs'])} inputs, {summary['seconds']} s; wrong: {wrong}")
    return judge_groups(summary) and status == 5 and not wrong


def mixed(work: Path) -> bool:
    write_mixed(work / "mixed")
    return judge_mixed(start(work / "mixed", work / "local").wait(), work / "local")


@contextmanager
def dask(*arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def cluster(work: Path) -> bool:
    write_mixed(work / "mixed")
    address = "tcp://127.0.0.1:18786"
    output = work / "cluster"
    worker = "worker", address, "--no-nanny", "--resources", "opencl:pocl=1"
    with ExitStack() as stack:
        stack.enter_context(
            dask("scheduler", "--port", "18786", "--dashboard-address", "127.0.0.1:0")
        )
        victim, _ = (stack.enter_context(dask(*worker)) for _ in range(2))
        batch = start(work / "mixed", output, "--scheduler", address)
        while batch.poll() is None and len(list(output.rglob("result.json"))) < 2:
            time.sleep(1)
        time.sleep(60)  # into the next two reductions
        victim.kill()
        is_right = judge_mixed(batch.wait(), output)
    members = [
        sorted(g["members"] for g in summary_in(o)["groups"]) for o in (output, work / "local")
    ]
    print(f"the same groups as without a cluster: {members[0] == members[1]}")
    return is_right and members[0] == members[1]


def triage(work: Path) -> bool:
    # Fewer of those that take longest: each failing run of a compiler that hangs takes 20 s.
    fewer = {"compile": 2, "hang": 6}
    write_failing(work / "variants", lambda name: fewer.get(name.partition("-")[0], 12))
    start(work / "variants", work / "triage", "--case-budget", "5m").wait()
    return judge_groups(summary_in(work / "triage"))


def checks(work: Path) -> bool:
    for seed in range(1000):
        write_passing(work / "passing", str(seed), seed)
    batch = start(work / "passing", work / "checks", "--fresh")
    resident = []
    while batch.poll() is None:
        resident.append(psutil.Process(batch.pid).memory_info().rss // 10**6)
        time.sleep(1)
    summary = summary_in(work / "checks")
    ratio = summary["seconds"] / summary["checks"]["driver_seconds"]
    tenths = [resident[len(resident) * tenth // 10] for tenth in range(1, 10)]
    print(
        f"{summary['counts']}\n{summary['seconds']} s, {ratio:.2f} times the drivers'; MB: {tenths}"
    )
    return bool(batch.returncode == 0 and ratio <= 1.5 and tenths[-1] <= 1.1 * tenths[0])


if __name__ == "__main__":
    benchmarks = {each.__name__: each for each in (mixed, cluster, triage, checks)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("work", type=Path)
    given = parser.parse_args()
    sys.exit(not benchmarks[given.benchmark](given.work))
