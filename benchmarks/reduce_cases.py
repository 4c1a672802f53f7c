"""Reduces each case as a user would, has the independent judge check it, and prints a table.

    python benchmarks/reduce_cases.py OUT [NAME ...] [--triggers | --vendors | --large]

kreduce sees only a copy of a case's sources and launch file, and the name of its oracle.
With --vendors, the cases are bugs of other drivers, and it gets the prefix of each as --icd.
With --large they have launches of millions of work-items.
With --triggers it sees no launch file. A case has 10 minutes and a trigger 3; a run that is
late may take three times that, so that its result is still judged.
Exit 1 if any case misses a limit. The judge needs Debian's clang.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import drivers

from kreduce import system
from kreduce.report.difference import Difference
from kreduce.system.load import ProcessTree

HERE = Path(__file__).parent
MAX_BYTES_A_CORE = 10**9
MOST_TOKENS_WITHOUT_A_TARGET = 250
CASE_SECONDS = 600
TRIGGER_SECONDS = 180


@dataclass(frozen=True)
class Run:
    status: int
    seconds: float
    peak_bytes: int  # of kreduce and its workers together


class Reduced(NamedTuple):
    run: Run
    result: dict[str, Any]  # from result.json
    rejection: str  # the judge's reason, or empty if it accepts the result


def sheet_of(case: Path) -> dict[str, Any]:
    return tomllib.loads((case / "case.toml").read_text())


def cases_with_a_target(folder: Path) -> dict[str, Path]:
    cases = (sheet.parent for sheet in sorted(folder.absolute().glob("*/case.toml")))
    if not (found := {case.name: case for case in cases if "target" in sheet_of(case)}):
        sys.exit(f"{folder}: no folder in it has a case.toml with a target; check the path")
    return found


def flags_for(case: Path) -> list[str]:
    """Returns all that kreduce is told of a case: its oracle, and a driver other than Debian's."""
    sheet = sheet_of(case)
    flags = ["--oracle", sheet["oracle"]]
    if (driver := sheet.get("driver", drivers.SYSTEM)) == drivers.SYSTEM:
        return [*flags, "--device", "pocl"]
    if reason := drivers.install(driver):
        sys.exit(f"{driver}: {reason}")
    return [*flags, "--icd", str(drivers.prefix(driver))]


def run_watched(command: list[str], log: Path, limit: float) -> Run:
    started = time.monotonic()
    peak = 0
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        while process.poll() is None:
            peak = max(peak, ProcessTree(process.pid).resident_bytes())
            if time.monotonic() - started > limit:
                process.kill()
            time.sleep(0.2)
    return Run(process.returncode, time.monotonic() - started, peak)


def judged(case: Path, kernel: Path) -> "subprocess.CompletedProcess[str]":
    pair = [str(kernel), str(kernel.with_name("kernel.toml"))]
    judge = [sys.executable, str(HERE / "judge.py"), str(case), *pair, "--patience", "5"]
    return subprocess.run(judge, capture_output=True, text=True)


def about_passing(case: Path, reduced: Path) -> str:
    """Says how far passing.cl is from the result, if the judge finds it valid and sees it pass."""
    if not (passing := reduced / "passing.cl").exists():
        return "none"
    if not (said := judged(case, passing).stdout.strip()).endswith("saw pass"):
        return said
    texts = ((reduced / name).read_text() for name in ("kernel.cl", "passing.cl"))
    return Difference(next(texts), next(texts)).in_words.partition(" in line")[0]


def reduce_and_judge(
    case: Path, out: Path, hidden: list[str], limit: float, flags: Sequence[str] = ()
) -> Reduced | None:
    """Reduces a copy of a case. If kreduce gives no result, it prints a row that says so."""
    shutil.rmtree(out, ignore_errors=True)
    shutil.copytree(case, out, ignore=shutil.ignore_patterns(*hidden))
    out.chmod(0o755)  # the case's own folder may be read-only
    command = [sys.executable, "-m", "kreduce", str(out / "kernel.cl"), *flags_for(case), *flags]
    run = run_watched(command, out / "log.txt", 3 * limit)
    reduced = out / "kernel.reduced"
    if run.status:
        ending = "stopped" if run.seconds > 3 * limit else f"exit {run.status}"
        print(f"| {case.name} | {ending}; see {out / 'log.txt'} |", flush=True)
        return None
    verdict = judged(case, reduced / "kernel.cl")
    rejection = (verdict.stdout.strip() or "the judge failed") if verdict.returncode else ""
    return Reduced(run, json.loads((reduced / "result.json").read_text()), rejection)


def measure(case: Path, out: Path, hidden: list[str], limit: float) -> bool:
    if not (reduced := reduce_and_judge(case, out, hidden, limit)):
        return False
    run, result, rejection = reduced
    sheet = sheet_of(case)
    oracle = sheet["oracle"]
    target = sheet.get("target", MOST_TOKENS_WITHOUT_A_TARGET)
    tokens = result["tokens"]
    runs = result["runs"]
    print(
        f"| {case.name} | {oracle} | {tokens['before']:,} | {tokens['after']} | {runs['tested']} "
        f"| {runs['device']} | {runs['failing']} | {run.seconds:.0f} | {run.peak_bytes / 1e6:.0f} "
        f"| {rejection or 'accepts'} "
        f"| {'verified' if result['repro']['verified'] else 'not verified'} "
        f"| {', '.join(each['kind'] for each in result['workarounds']) or 'none'} "
        f"| {about_passing(case, out / 'kernel.reduced')} |",
        flush=True,
    )
    is_sound = not rejection and result["repro"]["verified"]
    is_cheap = run.seconds <= limit and run.peak_bytes < MAX_BYTES_A_CORE * system.usable_cores()
    return is_sound and is_cheap and tokens["after"] <= target


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="gets a folder for each case")
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--triggers", action="store_true", help="those, without launch files")
    parser.add_argument("--vendors", action="store_true", help="those, each on its own driver")
    parser.add_argument("--large", action="store_true", help="those")
    arguments = parser.parse_intermixed_args()
    suite = HERE / "cases"
    hidden = ["case.toml"]
    limit = CASE_SECONDS
    if arguments.vendors:
        suite = HERE / "vendors"
    elif arguments.large:
        suite = HERE / "large"
    elif arguments.triggers:
        suite = HERE / "triggers"
        hidden = ["*.toml"]
        limit = TRIGGER_SECONDS
    names = arguments.names or sorted(path.name for path in suite.iterdir())
    columns = "case, oracle, tokens, left, tested, device runs, failing, seconds, peak MB, judge"
    print(f"| {columns.replace(',', ' |')} | repro.c | workarounds | passes |\n{'|---' * 13}|")
    passed = [measure(suite / name, arguments.out / name, hidden, limit) for name in names]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
