"""Orders the sweeps for a text in any language, which only the user's script can judge.

No validator says whether a candidate compiles, and what the parser takes for unused code may not
be. One bad edit would spoil all that is built on it, so none is folded or taken along by another.
"""

from collections.abc import Sequence

from kreduce.reducer.pass_list import CLEAN_UP, OUTLINE, Pass
from kreduce.reducer.problem import ReductionProblem
from kreduce.reducer.pumps import Pumps
from kreduce.reducer.sweep import Sweep


def shrink_text(problem: ReductionProblem, passes: Sequence[Pass], shares: Sequence[float]) -> None:
    """Deletes whole functions, then makes cuts of each share of the tokens, then all edits."""
    pumps = Pumps(problem, passes)
    Sweep(problem, [each for each in passes if each in OUTLINE], tidies=False).run()
    # Edits that keep the meaning would each take a test, however little they gain.
    cutting = [each for each in passes if each in CLEAN_UP or not each.keeps_meaning]
    for share in shares:
        Sweep(problem, cutting, tidies=True, least_share=share).run()
    before = None
    while problem.best is not before:
        before = problem.best
        Sweep(problem, passes, tidies=False).run()
        if problem.best is before:
            pumps.take()
