"""Measures how the cost of a reduction, and of one candidate, grows with the source.

    python benchmarks/growth.py OUT [FLAG ...]

It buries one trigger in about 2,000 and 20,000 tokens of model-written code that all runs, and
reduces both. The flags go to kreduce. It then times the steps of some candidates of `powertrain`.
"""

import random
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from reduce_cases import CASE_SECONDS, HERE, reduce_and_judge
from variants import TRIGGERS, write_buried

from kreduce import system
from kreduce.api.session import Session, new_executor
from kreduce.execution.budget import Budget
from kreduce.execution.requests import ONCE
from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings
from kreduce.passes.statements import delete_statements
from kreduce.progress import ProgressTracker
from kreduce.reducer.candidate import tidied
from kreduce.reducer.pass_list import CLEAN_UP
from kreduce.syntax import limits
from kreduce.validity.reference import Approval

TRIGGER = TRIGGERS / "wrong-struct-arg-shared"
_HELPERS = (44, 450)
_CANDIDATES = 7


def time_candidates(kernel: Path) -> None:
    """Prints the median cost of each step, for candidates that lose one statement."""
    costs: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def timed(step: str, work: Callable[..., Any], *terms: object) -> Any:
        cpu = time.process_time()
        began = time.monotonic()
        result = work(*terms)
        costs[step].append((time.process_time() - cpu, time.monotonic() - began))
        return result

    limits.collect_garbage_seldom()
    settings = Settings(kernel, oracle="wrong", device="pocl", jobs=1)
    progress = ProgressTracker()
    budget = Budget(progress)
    with (
        system.scratch_folder() as scratch,
        closing(new_executor(settings, scratch, progress, budget)) as executor,
    ):
        found = Session(Inputs.read(settings), executor, progress, budget).examiner().examine()
        case = found.case
        tester = found.tester
        for edit in random.Random(0).sample(list(delete_statements(case)), _CANDIDATES):
            draft = timed("edit", partial(case.edited, edit))
            timed("size and digest", lambda each: (each.rank, each.digest), draft)
            candidate = timed("parse and tidy", tidied, draft, CLEAN_UP)
            approval = timed("validate", tester.validate, candidate)
            if isinstance(approval, Approval):
                timed("run", tester.run, candidate, approval, tester.search_policy(approval, ONCE))
    print("\n| step | the controller's CPU, ms | with the driver's time, ms |\n|---|---|---|")
    for step, times in costs.items():
        cpu, whole = (1000 * median(each) for each in zip(*times, strict=True))
        print(f"| {step} | {cpu:,.0f} | {whole:,.0f} |")


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    out = Path(sys.argv[1]).absolute()
    print("| tokens | left | seconds | search seconds | device runs | judge |\n" + "|---" * 6 + "|")
    for count in _HELPERS:
        case = out / "cases" / str(count)
        write_buried(TRIGGER, case, count)
        terms = ["case.toml"], CASE_SECONDS, sys.argv[2:]
        if not (reduced := reduce_and_judge(case, out / str(count), *terms)):
            sys.exit(1)
        run, result, rejection = reduced
        print(
            f"| {result['tokens']['before']:,} | {result['tokens']['after']} | {run.seconds:.0f} "
            f"| {result['search']['seconds']:.0f} | {result['runs']['device']} "
            f"| {rejection or 'accepts'} |",
            flush=True,
        )
    time_candidates(HERE / "cases/powertrain/kernel.cl")


if __name__ == "__main__":
    main()
