"""Counts false alarms: piglit tests that pass on PoCL, and that `kreduce check` finds fault with.

    python benchmarks/piglit.py CORPUS [--per-file N]

Each test gets the launch file that kreduce writes for it, and the first look that `batch` takes,
in which all tests share one pair of workers.
"""

import argparse
import random
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from piglit_cases import case_of, options_of, read_tests

from kreduce import system
from kreduce.api.session import Session, new_executor
from kreduce.capture.piglit import PiglitTest
from kreduce.case.writer import write_launch
from kreduce.errors import InputError
from kreduce.examination.results import Behaviour
from kreduce.execution import catalog
from kreduce.execution.budget import Budget
from kreduce.execution.catalog import Driver
from kreduce.execution.executor import Executor
from kreduce.execution.protocol import Ending
from kreduce.execution.requests import Target
from kreduce.inputs.files import Inputs
from kreduce.inputs.probes import Prober
from kreduce.inputs.settings import Settings
from kreduce.oracle.timeouts import Timeouts
from kreduce.progress import ProgressTracker

NOT_PASSING = "does not pass on PoCL"


def outcome_of(
    test: PiglitTest, executor: Executor, pocl: Target, scratch: Path
) -> tuple[str, str]:
    launch_path = scratch / "test.toml"
    settings = Settings(test.path, launch_path)
    try:
        launch_path.write_text(f"options = {' '.join(options_of(test))!r}")
        inputs = Inputs.read(settings)
        prober = Prober(executor, pocl, inputs.options)
        case, expected = case_of(test, inputs.program(prober))
    except InputError as error:
        return "cannot be read", str(error)
    request = inputs.as_written(case, prober)
    assert request
    seen = executor.observe(pocl, request, Timeouts(None, 4 << 30).long)
    is_right = all(
        want.is_met_by(seen.buffers[name])
        for name, want in expected.items()
        if name in seen.buffers
    )
    if seen.ending != Ending.DONE or not is_right:
        return NOT_PASSING, ""
    written = write_launch(case, {})
    for name, data in {launch_path.name: written.text.encode(), **written.data_files}.items():
        (scratch / name).write_bytes(data)
    progress = ProgressTracker()
    try:
        session = Session(Inputs.read(settings), executor, progress, Budget(progress), pocl.device)
        found = replace(session.examiner(), is_a_screening=True).examine()
    except InputError as error:
        return "refused", str(error)
    if found.behaviour == Behaviour.PASSES:
        return f"passes under {type(found.tester.validator).__name__}", ""
    return found.behaviour.name.lower(), str(found.failure or found.faults[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="as fetch_corpus left it")
    parser.add_argument("--per-file", type=int, help="take this many tests of each file, seeded")
    parser.add_argument("--only", default="", help="part of the files' paths")
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    with system.scratch_folder() as scratch:
        progress = ProgressTracker()
        executor = new_executor(Settings(Path()), scratch, progress, Budget(progress))
        with closing(executor):
            pocl = Target(catalog.choose_device(executor.devices(Driver()), "pocl"))
            for path in sorted(arguments.corpus.absolute().glob("usr/lib/*/piglit/**/*.cl")):
                tests = read_tests(path) if arguments.only in str(path) else []
                for test in random.Random(path.name).sample(tests, len(tests))[
                    : arguments.per_file
                ]:
                    outcome, detail = outcome_of(test, executor, pocl, scratch)
                    counts[outcome] += 1
                    if not outcome.startswith("passes"):
                        print(f"{outcome}: {path.name}, {test.name}: {detail}", flush=True)
    for outcome, count in counts.most_common():
        print(f"{count:6} {outcome}")
    quiet = sum(count for outcome, count in counts.items() if outcome.startswith("passes"))
    passing = counts.total() - counts[NOT_PASSING]
    print(f"no alarm on {quiet} of {passing}: {quiet / passing:.1%}")


if __name__ == "__main__":
    main()
