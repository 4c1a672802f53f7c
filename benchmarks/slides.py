"""Buries each trigger in varied hosts, reduces them, and counts the results that are undefined.

    python benchmarks/slides.py OUT [--count 100] [-j 2] [--budget SECONDS] [--only TRIGGER]

A slide is a result for which kreduce blames the driver although `judge.py` or `judge_unset.py`
finds it invalid. Neither shares code with kreduce, and the second must first refuse the known
slides in `slid/`. OUT keeps each finished reduction, so the same command goes on where it stopped.
A larger budget takes up those that a smaller one cut off. Exit 1 unless every result is valid and
still fails.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from itertools import cycle, islice
from pathlib import Path

import drivers
from hosts import write_host

HERE = Path(__file__).parent
SECOND_DRIVER = "intel-2026.2"  # earlier releases share one of PoCL's bugs
# This says how many of 100 reductions each trigger gets. Wrong results are the cheapest to reduce,
# and the likeliest to slide.
SHARES = {
    "wrong-sin-vector-lane": 24,
    "wrong-struct-arg-shared": 22,
    "wrong-if-after-conditional-barrier": 17,
    "wrong-guard-return-between-barriers": 17,
    "crash-loop-after-conditional-barrier": 6,
    "abort-returns-after-barrier-in-loop": 3,
    "hang-guard-return-between-barriers": 3,
    "hang-untaken-barrier-in-uneven-loop": 3,
    "build-error-leaked-macro": 2,
    "crash-private-array-stack": 2,
    "compile-hang-barrier-if-chain": 1,
}
MOST_HOSTS = 5  # that are tried for one reduction, since a host can hide its trigger's bug
INTERRUPTED = 130
SOUND = "sound"
SLIDE = "slide"


@dataclass(frozen=True)
class Record:
    trigger: str
    seed: int
    verdict: str  # SOUND, SLIDE, or what else became of it
    reason: str
    before: int  # tokens
    after: int
    seconds: float  # kreduce's own
    cut_off_at: float | None  # the budget, if that ended it


def schedule(count: int, only: list[str]) -> list[tuple[str, int]]:
    """Lists triggers, each with its number, so that any first part has about the full mix."""
    turns = sorted(
        ((turn + 0.5) / share, name)
        for name, share in SHARES.items()
        for turn in range(share)
        if name in (only or SHARES)
    )
    names = [name for _, name in islice(cycle(turns), count)]
    return [(name, names[:index].count(name)) for index, name in enumerate(names)]


def run_script(name: str, *arguments: object, **variables: str) -> tuple[int, str]:
    command = [sys.executable, str(HERE / name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    if not done.stdout.strip():
        raise RuntimeError(f"{' '.join(command)} gave no verdict:\n{done.stderr}")
    return done.returncode, done.stdout.strip().splitlines()[0]


def judge_unset(folder: Path) -> tuple[int, str]:
    pair = folder / "kernel.cl", folder / "kernel.toml"
    return run_script("judge_unset.py", *pair, "--driver", SECOND_DRIVER)


def judged(sheet: Path, folder: Path) -> tuple[str, str]:
    """Returns the verdict on the case in a folder, and the reason."""
    log = sheet / "judge.log"
    pair = folder / "kernel.cl", folder / "kernel.toml"
    _, reason = run_script("judge.py", sheet, *pair, "--patience", 2, JUDGE_LOG=str(log))
    stage = log.read_text().splitlines()[-1].split()[0]
    if stage in ("syntax", "reference"):
        return SLIDE, reason
    is_undefined, objection = judge_unset(folder)
    if is_undefined:
        return SLIDE, objection
    return SOUND if stage == "failing" else "valid, but does not fail", reason


def reduce_host(trigger: str, seed: int, folder: Path, budget: float | None) -> Record | None:
    """Reduces one host. Returns None if the judge, like kreduce, does not see the bug in it."""
    write_host(HERE / "triggers" / trigger, folder, seed)
    # Oclgrind's check for uninitialised values cannot judge these hosts, so judge_unset.py does.
    text = (HERE / "triggers" / trigger / "case.toml").read_text()
    sheet = folder / "sheet"
    sheet.mkdir(exist_ok=True)
    (sheet / "case.toml").write_text(f"checks_uninitialized = false\n{text}")
    command = [sys.executable, "-m", "kreduce", str(folder / "kernel.cl"), "--no-experiments"]
    command += ["--oracle", tomllib.loads(text)["oracle"], "--device", "pocl"]
    command += ["--budget", f"{budget:g}s"] if budget else []
    started = time.monotonic()
    with (folder / "log.txt").open("a") as log:
        status = subprocess.run(command, stdout=log, stderr=log).returncode
    seconds = time.monotonic() - started
    if status == INTERRUPTED:
        raise KeyboardInterrupt
    reduced = folder / "kernel.reduced"
    file = reduced / "result.json"
    result = json.loads(file.read_text()) if file.exists() else {}
    if status == 0 and (reduced / "kernel.cl").exists():
        verdict, reason = judged(sheet, reduced)
    else:
        of_host, why = judged(sheet, folder)
        if of_host == SLIDE:
            raise RuntimeError(f"{folder}: the host itself is invalid: {why}")
        if of_host != SOUND:
            return None
        verdict = result.get("status", f"exit {status}")
        reason = " ".join(result.get("summary", f"see {folder / 'log.txt'}").split())
    tokens = result.get("tokens") or {}
    sizes = tokens.get("before") or 0, tokens.get("after") or 0
    cut_off_at = budget if result.get("status") == "stopped" else None
    return Record(trigger, seed, verdict, reason, *sizes, seconds, cut_off_at)


def measure(trigger: str, number: int, out: Path, budget: float | None) -> Record:
    folder = out / f"{trigger}-{number}"
    file = folder / "record.json"
    seeds = range(number * MOST_HOSTS, (number + 1) * MOST_HOSTS)
    spent = 0.0
    if file.exists():
        earlier = Record(**json.loads(file.read_text()))
        if earlier.verdict == SLIDE or (budget or math.inf) <= (earlier.cut_off_at or math.inf):
            return earlier
        seeds = range(earlier.seed, seeds.stop)
        spent = earlier.seconds
    for seed in seeds:
        if record := reduce_host(trigger, seed, folder, budget):
            break
        shutil.rmtree(folder)
    else:
        folder.mkdir()
        record = Record(trigger, seed, "no host fails", "", 0, 0, 0, None)
    record = replace(record, seconds=record.seconds + spent)
    file.write_text(json.dumps(asdict(record)))
    print(f"{folder.name}: {record.verdict}: {record.reason}", file=sys.stderr, flush=True)
    return record


def row(name: str, records: list[Record]) -> str:
    verdicts = Counter(each.verdict for each in records)
    others = (f"{n} {verdict}" for verdict, n in verdicts.items() if verdict not in (SOUND, SLIDE))
    sized = [each for each in records if each.after] or records
    cells = (
        name,
        len(records),
        verdicts[SLIDE],
        ", ".join(others) or "none",
        sum(bool(each.cut_off_at) for each in records),
        f"{statistics.median(each.before for each in sized):.0f}",
        f"{statistics.median(each.after for each in sized):.0f}",
        f"{statistics.median(each.seconds for each in records):.0f}",
    )
    return f"| {' | '.join(map(str, cells))} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="gets a folder for each reduction")
    parser.add_argument("--count", type=int, default=100, help="of reductions")
    parser.add_argument("-j", type=int, default=1, help="how many run at once")
    parser.add_argument("--budget", type=float, help="kreduce's, in seconds; default: none")
    parser.add_argument("--only", action="append", choices=SHARES, metavar="TRIGGER", default=[])
    arguments = parser.parse_args()
    if reason := drivers.install(SECOND_DRIVER):
        sys.exit(f"{SECOND_DRIVER}: {reason}")
    for known in sorted((HERE / "slid").iterdir()):
        is_refused, reason = judge_unset(known)
        print(f"slid/{known.name}: {reason}", file=sys.stderr)
        if not is_refused:
            sys.exit("the judge has accepted a known slide")
    out = arguments.out.resolve()
    with ThreadPoolExecutor(arguments.j) as pool:
        turns = schedule(arguments.count, arguments.only)
        futures = [pool.submit(measure, name, at, out, arguments.budget) for name, at in turns]
        try:
            records = [future.result() for future in futures]
        finally:
            pool.shutdown(cancel_futures=True)
    columns = "trigger, reductions, slides, other verdicts, cut off, tokens, left, seconds"
    print(f"| {columns.replace(',', ' |')} |\n{'|---' * 8}|")
    for name in SHARES:
        if own := [each for each in records if each.trigger == name]:
            print(row(name, own))
    print(row("all", records))
    print("\nTokens and seconds are medians.")
    return int(any(each.verdict != SOUND for each in records))


if __name__ == "__main__":
    sys.exit(main())
