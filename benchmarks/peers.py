"""Runs kreduce, C-Vise and Shrink Ray on the same cases and cores, and compares them.

    python benchmarks/peers.py run OUT [CASE ...] [--from FOLDER] [--only NAME,...] [--cap CAP]
                                   [--cores 0,1] [--again]
    python benchmarks/peers.py table OUT [--plot FILE.svg]

CAP ends a run under the peers' test. It is a number of seconds, `none`, or a multiple of kreduce's
time on that case, such as `10x`.

Each finished run is kept in OUT/results/, and is skipped the next time unless --again is given.
With --from, the cases are in FOLDER. Several of these commands may run at once on other cores.
peer.sh says what the peers need; the plot needs matplotlib.
"""

import argparse
import json
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean

from contenders import CONTENDERS, HERE, PEERS, Entry, Figures
from reduce_cases import cases_with_a_target

CASES = HERE / "cases"
_NEAR = 1.25  # times a peer's size

Results = dict[str, Figures]  # of one case, by contender


def run(entry: Entry, name: str, kept: Path) -> None:
    shutil.rmtree(entry.folder, ignore_errors=True)
    entry.folder.mkdir(parents=True)
    figures = CONTENDERS[name](entry)
    kept.mkdir(exist_ok=True)
    (kept / f"{entry.case.name}.{name}.json").write_text(json.dumps(asdict(figures)) + "\n")
    print(_row(entry.case.name, name, figures), flush=True)


def load(case: str, kept: Path) -> Results:
    paths = {name: kept / f"{case}.{name}.json" for name in CONTENDERS}
    return {n: Figures(**json.loads(p.read_text())) for n, p in paths.items() if p.exists()}


def _cap(text: str) -> str:
    if not re.fullmatch(r"none|[1-9]\d*x?", text):
        raise argparse.ArgumentTypeError("give whole seconds, none, or a multiple such as 10x")
    return text


def seconds_for(cap: str, name: str, earlier: Results) -> int:
    """Returns a run's limit, or 0 for none."""
    if cap == "none" or name in ("kreduce", "kreduce-frugal"):
        return 0
    if not cap.endswith("x"):
        return int(cap)
    if "kreduce" not in earlier:
        raise SystemExit(f"--cap {cap}: kreduce has no time yet; put it first in --only")
    return round(int(cap[:-1]) * earlier["kreduce"].seconds)


def _line(cells: Iterable[object]) -> str:
    return f"| {' | '.join(f'{c:,}' if isinstance(c, int) else str(c) for c in cells)} |"


def _head(*titles: str) -> str:
    return f"{_line(titles)}\n{'|---' * len(titles)}|"


def _row(case: str, name: str, run: Figures) -> str:
    seconds = f"{run.seconds:,.0f}" + " (cut off)" * run.is_cut_off
    counts = run.tests, run.device_runs, run.failing_runs, round(run.peak_bytes / 1e6)
    return _line((case, name, run.tokens or "rejected", seconds, *counts))


def _reaching(run: Figures, tokens: float) -> tuple[float, int] | None:
    """The seconds and tests after which it was no larger."""
    return next(((at, tests) for at, tests, size in run.curve if size <= tokens), None)


def _ratios(results: Results) -> dict[str, float | None]:
    """Each is the better peer's figure over kreduce's."""
    ours = results["kreduce"]
    theirs = [results[name] for name in PEERS]
    smallest = min(run.tokens or run.curve[-1][2] for run in theirs)
    fastest = min(run.seconds for run in theirs)
    passed = _reaching(ours, smallest)
    script = results.get("kreduce-script")
    our_tests = script and _reaching(script, _NEAR * smallest)
    their_tests = min(found[1] for run in theirs if (found := _reaching(run, _NEAR * smallest)))
    return {
        "size": smallest / ours.tokens if ours.tokens else None,
        "time": fastest / ours.seconds,
        "time to their size": fastest / passed[0] if passed else None,
        "failing runs": min(run.failing_runs for run in theirs) / ours.failing_runs,
        "tests under their script": their_tests / our_tests[1] if our_tests else None,
    }


def _shown(ratio: float | None) -> str:
    return f"{ratio:.1f}" if ratio else "-"


def table(all_results: dict[str, Results]) -> None:
    print(_head("case", "reducer", "tokens", "seconds", "tests", "device runs", "failing", "MB"))
    for case, results in all_results.items():
        print("\n".join(_row(case, name, run) for name, run in results.items()))
    whole = {c: _ratios(r) for c, r in all_results.items() if {"kreduce", *PEERS} <= r.keys()}
    if not whole:
        return
    titles = list(next(iter(whole.values())))
    print(f"\n{_head('case', *titles, 'peers cut off')}")
    for case, ratios in whole.items():
        cut_off = sum(all_results[case][name].is_cut_off for name in PEERS)
        print(_line((case, *map(_shown, ratios.values()), cut_off)))
    columns = ([ratios[title] for ratios in whole.values()] for title in titles)
    means = (geometric_mean(filter(None, each)) if all(each) else None for each in columns)
    print(_line(("geometric mean", *map(_shown, means), "")))


def plot(all_results: dict[str, Results], path: Path) -> None:
    from matplotlib import pyplot, rcParams

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kreduce"})
    figure, panels = pyplot.subplots(2, -(-len(all_results) // 2), figsize=(13, 6), sharex=True)
    for panel, (case, results) in zip(panels.flat, all_results.items(), strict=False):
        for color, name in enumerate(("kreduce", *PEERS)):
            if (run := results.get(name)) and run.curve:
                times = [max(at, 1) for at, *_ in run.curve] + [run.seconds]
                sizes = [size for *_, size in run.curve] + [run.curve[-1][2]]
                panel.step(times, sizes, f"C{color}", where="post", label=name)
                panel.plot(times[-1], sizes[-1], f"C{color}{'x' if run.is_cut_off else 'o'}")
        panel.set(title=case, xscale="log", yscale="log")
    panels.flat[0].legend()
    figure.supxlabel("seconds; x marks a run that was cut off")
    figure.supylabel("tokens")
    figure.tight_layout()
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    running = commands.add_parser("run")
    running.add_argument("out", type=Path)
    running.add_argument("cases", nargs="*")
    running.add_argument("--only", default=",".join(CONTENDERS))
    running.add_argument("--cap", type=_cap, default="1200")
    running.add_argument("--from", dest="folder", type=Path)
    running.add_argument("--cores", default=",".join(map(str, os.sched_getaffinity(0))))
    running.add_argument("--again", action="store_true")
    showing = commands.add_parser("table")
    showing.add_argument("out", type=Path)
    showing.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    kept = arguments.out / "results"
    if arguments.command == "table":
        names = sorted({path.name.rsplit(".", 2)[0] for path in kept.glob("*.json")})
        table(results := {case: load(case, kept) for case in names})
        if arguments.plot:
            plot(results, arguments.plot)
        return
    source = (arguments.folder or CASES).resolve()
    cases = {name: source / name for name in arguments.cases} or cases_with_a_target(source)
    if unknown := [case for case in cases.values() if not (case / "case.toml").exists()]:
        parser.error(f"{unknown[0]} has no case.toml; check the name and --from")
    cores = tuple(map(int, arguments.cores.split(",")))
    for case in cases:
        for name in arguments.only.split(","):
            earlier = load(case, kept)
            if arguments.again or name not in earlier:
                folder = arguments.out.absolute() / f"{case}-{name}"
                cap = seconds_for(arguments.cap, name, earlier)
                run(Entry(cases[case], folder, cores, cap), name, kept)


if __name__ == "__main__":
    main()
