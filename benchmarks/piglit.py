"""Counts false alarms: piglit tests that pass on PoCL, and that `kreduce check` finds fault with.

    python benchmarks/piglit.py CORPUS [--per-file N]

Each test gets the launch file that kreduce writes for it, and the examination that `check` makes.
To save seconds a test, all of them share one pair of workers.
"""

import argparse
import random
from collections import Counter
from contextlib import closing
from pathlib import Path

from piglit_cases import case_of, options_of, read_tests

from kreduce import system
from kreduce.api.session import Rig
from kreduce.capture.piglit import PiglitTest
from kreduce.case.writer import write_launch
from kreduce.errors import InputError
from kreduce.examination.original import Behaviour, examine
from kreduce.execution import catalog
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Ending, Observation
from kreduce.execution.runner import Runner
from kreduce.execution.supervisor import Request
from kreduce.inputs.files import Inputs
from kreduce.inputs.probes import Prober
from kreduce.inputs.settings import Settings
from kreduce.oracle.device_tester import DeviceBench
from kreduce.oracle.timeouts import Timeouts
from kreduce.progress import ProgressTracker
from kreduce.validity.references import References

NOT_PASSING = "does not pass on PoCL"


class SharedRunner(Runner):
    def run(self, request: Request, limits: Limits, fresh: bool = False) -> Observation:
        return super().run(request, limits)


def outcome_of(test: PiglitTest, pocl: Runner, oclgrind: Runner, scratch: Path) -> tuple[str, str]:
    launch_path = scratch / "test.toml"
    patience = Timeouts(None, 4 << 30)
    settings = Settings(test.path, launch_path)
    try:
        launch_path.write_text(f"options = {' '.join(options_of(test))!r}")
        inputs = Inputs.read(settings)
        prober = Prober(pocl, inputs.options)
        case, expected = case_of(test, inputs.program(prober))
    except InputError as error:
        return "cannot be read", str(error)
    request = inputs.as_written(case, prober)
    assert request
    seen = pocl.run(request, patience.long)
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
    runners = {pocl.device: pocl, oclgrind.device: oclgrind}
    references = References(
        settings, oclgrind.device, pocl.device, runners.__getitem__, patience, lambda _: None
    )
    bench = DeviceBench(
        settings.new_oracle(), patience, ProgressTracker(), pocl, settings.float_tolerance
    )
    try:
        inputs = Inputs.read(settings)
        found = examine(Rig(inputs, bench, inputs.cases(prober), references, prober))
    except InputError as error:
        return "refused", str(error)
    if found.state == Behaviour.PASSES:
        return f"passes under {type(bench.guard).__name__}", ""
    return found.state.name.lower(), str(found.failure or found.faults[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="as fetch_corpus left it")
    parser.add_argument("--per-file", type=int, help="take this many tests of each file, seeded")
    parser.add_argument("--only", default="", help="part of the files' paths")
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    with system.scratch_folder() as scratch:
        devices = catalog.find_devices(scratch)
        runners = [
            SharedRunner(catalog.choose_device(devices, n), scratch) for n in ("pocl", "oclgrind")
        ]
        with closing(runners[0]) as pocl, closing(runners[1]) as oclgrind:
            for path in sorted(arguments.corpus.absolute().glob("usr/lib/*/piglit/**/*.cl")):
                tests = read_tests(path) if arguments.only in str(path) else []
                for test in random.Random(path.name).sample(tests, len(tests))[
                    : arguments.per_file
                ]:
                    outcome, detail = outcome_of(test, pocl, oclgrind, scratch)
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
