"""Reduces large generated kernels, has the independent judge check them, and prints a table.

    python benchmarks/generated.py FOLDER OUT [--only NAME,...] [FLAG ...]

Each folder in FOLDER has kernel.cl, kernel.toml, and case.toml with the oracle, the driver and the
target in tokens. One without a target is skipped. Other flags, such as -j 1, go to kreduce.
"CPU ms" is the controller's own time in the search for each tested candidate. It leaves out the
processes that work ahead, so -j 1 gives the whole cost of a candidate.
Exit 1 if a case is unfinished, over its target or 10 minutes, or rejected by the judge.
"""

import argparse
import sys
from pathlib import Path

from reduce_cases import CASE_SECONDS, cases_with_a_target, reduce_and_judge, sheet_of

COLUMNS = (
    "case, tokens, left, target, status, seconds, search seconds, tested, device runs, failing, "
    "CPU ms, peak MB, judge"
)


def measure(case: Path, out: Path, flags: list[str]) -> bool:
    if not (reduced := reduce_and_judge(case, out, ["case.toml"], CASE_SECONDS, flags)):
        return False
    run, result, rejection = reduced
    target = sheet_of(case)["target"]
    tokens = result["tokens"]
    runs = result["runs"]
    search = result["search"]
    print(
        f"| {case.name} | {tokens['before']:,} | {tokens['after']:,} | {target} "
        f"| {result['status']} | {run.seconds:.0f} | {search['seconds']:.0f} | {runs['tested']} "
        f"| {runs['device']} | {runs['failing']} "
        f"| {1000 * search['cpu_seconds'] / max(runs['tested'], 1):.0f} "
        f"| {run.peak_bytes / 1e6:.0f} | {rejection or 'accepts'} |",
        flush=True,
    )
    is_done = result["status"] == "reduced" and tokens["after"] <= target
    return is_done and run.seconds <= CASE_SECONDS and not rejection


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("folder", type=Path, help="holds a folder for each case")
    parser.add_argument("out", type=Path, help="gets a folder for each case")
    parser.add_argument("--only", help="default: all")
    arguments, flags = parser.parse_known_args()
    cases = cases_with_a_target(arguments.folder)
    names = arguments.only.split(",") if arguments.only else list(cases)
    if unknown := [name for name in names if name not in cases]:
        parser.error(f"no case {unknown[0]} with a target; choose from {', '.join(cases)}")
    if arguments.out.resolve() == arguments.folder.resolve():
        parser.error("OUT is FOLDER, whose cases would be replaced; name another")
    titles = COLUMNS.split(", ")
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    passed = [measure(cases[name], arguments.out / name, flags) for name in names]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
