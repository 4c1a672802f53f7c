"""Reduces under the fault-injecting driver; every failure here is simulated.

    python benchmarks/simulated.py examples OUT [NAME ...]   each example, against its minimum
    python benchmarks/simulated.py flaky OUT [--runs N]      a hang in 1 launch of 20, by seed
    python benchmarks/simulated.py soak OUT [--kills N]      SIGKILL at random moments

Exit 1 if an example or over a tenth of the flaky runs miss the minimum, or the soak sees a fault.
"""

import argparse
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from kreduce.syntax.lexer import code_tokens

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples/simulated"
KREDUCE = [sys.executable, "-m", "kreduce"]
# The vendor's message makes a hang known at once, so no run has to be waited out.
QUICK_HANGS = {"FAULTY_FACE": "abort:amd", "FAULTY_DELAY": "0"}
SMALL_KERNEL = """__kernel void k(__global float4 *a, __global float4 *b, float gain)
{
    int i = get_global_id(0);
    float4 v = a[i] * gain + 1.f;
    b[i] = sqrt(fabs(v));
    a[i] = round(v) - b[i];
}
"""
SMALL_LAUNCH = """global = [4]
local = [2]
args = { a = { count = 4, fill = "iota" }, b.count = 4, gain = 0.5 }
env.FAULTY_BUG = "round"
"""


class Job:
    """One kernel in a folder of its own, which also holds the driver's state."""

    def __init__(self, folder: Path, driver: Path, example: str | None, **variables: str) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        if example:
            shutil.copytree(EXAMPLES / example, folder, ignore=shutil.ignore_patterns("minimum.*"))
        else:
            folder.mkdir(parents=True)
            (folder / "kernel.cl").write_text(SMALL_KERNEL)
            (folder / "kernel.toml").write_text(SMALL_LAUNCH)
        self.folder = folder
        self.output = folder / "kernel.reduced"
        self.environment = os.environ | {"FAULTY_STATE": str(folder), **variables}
        revive = shlex.join(["rm", "-f", str(folder / "dead")])
        self.flags = ["--icd", str(driver), "--recover", revive]

    def start(self, *flags: str) -> "subprocess.Popen[bytes]":
        command = [
            *KREDUCE,
            str(self.folder / "kernel.cl"),
            *self.flags,
            "--resets-per-minute",
            "0",
            "--no-experiments",
            *flags,
        ]
        with (self.folder / "log.txt").open("a") as log:
            return subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)

    def reduce(self, *flags: str) -> Any:
        if self.start(*flags).wait():
            raise SystemExit((self.folder / "log.txt").read_text())
        return json.loads((self.output / "result.json").read_text())

    def pair(self) -> tuple[str, str] | None:
        with suppress(FileNotFoundError):
            return (self.output / "kernel.cl").read_text(), (
                self.output / "kernel.toml"
            ).read_text()
        return None

    def output_fails(self) -> bool:
        command = [*KREDUCE, "check", str(self.output / "kernel.cl"), *self.flags]
        return subprocess.run(command, env=self.environment, capture_output=True).returncode == 5

    def strays(self) -> list[int]:
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process.pid] * (process.environ().get("FAULTY_STATE") == str(self.folder))
        return found


def misses(example: str, job: Job) -> list[str]:
    """How a result differs from the minimum that was written down for it."""
    wanted = tomllib.loads((EXAMPLES / example / "minimum.toml").read_text())
    pair = job.pair()
    assert pair
    tokens = [token.text for token in code_tokens(pair[0])]
    launch = tomllib.loads(pair[1])
    least, most = wanted["tokens"] if isinstance(wanted["tokens"], list) else [wanted["tokens"]] * 2
    steps = launch.get("step", [launch])
    launch = steps[-1]
    buffers = sum("value" not in entry for entry in launch.get("args", {}).values())
    found = {"global": launch["global"], "repeat": launch.get("repeat", 1), "buffers": buffers}
    found["steps"] = len(steps)
    return [
        *([] if least <= len(tokens) <= most else [f"{len(tokens)} tokens"]),
        *(f"{key} is {value}" for key, value in found.items() if wanted.get(key, value) != value),
        *(f"no {name}" for name in wanted.get("calls", []) if name not in tokens),
    ]


def examples(out: Path, driver: Path, names: list[str]) -> bool:
    print(f"| example | tokens | left | device runs | failing | seconds | minimum |\n{'|---' * 7}|")
    missed = []
    for name in names or sorted(path.name for path in EXAMPLES.iterdir() if path.is_dir()):
        result = (job := Job(out / name, driver, name)).reduce()
        tokens = result["tokens"]
        runs = result["runs"]
        faults = misses(name, job)
        cells = name, *tokens.values(), runs["device"], runs["failing"], round(result["seconds"])
        print(f"| {' | '.join(map(str, cells))} | {', '.join(faults) or 'reached'} |", flush=True)
        missed += faults
    return not missed


def flaky(out: Path, driver: Path, runs: int) -> bool:
    reached = 0
    for seed in range(runs):
        job = Job(
            out / f"flaky-{seed}",
            driver,
            None,
            FAULTY_RATE="0.05",
            FAULTY_SEED=str(seed),
            **QUICK_HANGS,
        )
        result = job.reduce()
        faults = misses("round", job)
        reached += not faults
        print(
            seed,
            faults or "reached",
            result["runs"],
            result["rate_measured"],
            result["seconds"],
            flush=True,
        )
    print(f"{reached} of {runs} reached the minimum")
    return reached >= 0.9 * runs


def soak(out: Path, driver: Path, kills: int, longest: float) -> bool:
    calm = Job(out / "undisturbed", driver, "round", **QUICK_HANGS)
    calm.reduce()
    dice = random.Random(0)
    faults = []
    rounds = 0
    failing = set()
    while kills > 0:
        job = Job(out / "soak", driver, "round", **QUICK_HANGS)
        size = 0
        rounds = rounds + 1
        while True:
            process = job.start()
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(dice.uniform(0, longest) if kills else None)
                faults += [f"exit {status}"] * bool(status)
                break
            process.kill()
            process.wait()
            kills -= 1
            deadline = time.monotonic() + 1
            while (strays := job.strays()) and time.monotonic() < deadline:
                time.sleep(0.05)
            faults += [f"stray processes {strays}"] * bool(strays)
            if pair := job.pair():
                before = size
                size = len(code_tokens(pair[0]))
                faults += [f"grew from {before} to {size}"] * (size > (before or size))
                faults += ["the pair does not fail"] * (
                    pair not in failing and not job.output_fails()
                )
                failing.add(pair)
            else:
                faults += ["the pair is gone"] * bool(size)
        faults += ["another result"] * (job.pair() != calm.pair())
        print(
            f"reduction {rounds}: {kills} kills to go, {len(failing)} pairs seen, faults: {faults}",
            flush=True,
        )
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["examples", "flaky", "soak"])
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--longest", type=float, default=14, help="seconds until a kill")
    arguments = parser.parse_intermixed_args()
    out = arguments.out.absolute()
    subprocess.run([ROOT / "tests/faulty_driver/build", out], check=True, capture_output=True)
    driver = out / "libfaulty.so"
    if arguments.what == "examples":
        return not examples(out, driver, arguments.names)
    if arguments.what == "flaky":
        return not flaky(out, driver, arguments.runs)
    return not soak(out, driver, arguments.kills, arguments.longest)


if __name__ == "__main__":
    sys.exit(main())
