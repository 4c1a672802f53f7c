"""Orders the sweeps: large cuts, then likely edits, then all edits to a fixpoint, then pumps."""

from collections.abc import Callable, Sequence

from kreduce.case.case import Form
from kreduce.reducer.folding import Folding
from kreduce.reducer.pass_list import LAUNCH, PASSES, STEPS, Pass
from kreduce.reducer.problem import ReductionProblem
from kreduce.reducer.pumps import Pumps
from kreduce.reducer.risks import Risks
from kreduce.reducer.sweep import Sweep
from kreduce.reducer.text_engine import shrink_text

# Shares of the tokens. A large cut makes many small ones needless, each of which is a failing run.
_LARGE_CUTS = (0.2, 0.07)
_LARGE_CUTS_IF_FRUGAL = (0.3, 0.15, 0.07)
_LIKELY_EDITS_RISK = 0.6


def shrink(problem: ReductionProblem, passes: Sequence[Pass] = PASSES) -> None:
    """Returns when no single edit of any pass gives a smaller case that is accepted."""
    if problem.best.form == Form.TEXT:
        shrink_text(problem, passes, _LARGE_CUTS)
        return
    pumps = Pumps(problem, passes)
    risks = Risks()
    on_source = [each for each in passes if each not in LAUNCH]

    def fold(folding: Folding, chosen: Sequence[Pass], *shares: float) -> None:
        """Makes one sweep for each share, of the edits that take at least so much away."""
        for share in shares:
            Sweep(folding, chosen, tidies=True, on_success=pumps.note, least_share=share).run()

    def fold_every_edit() -> None:
        with Folding(problem, passes, risks, avoids_needed=False).settling() as folding:
            fold(folding, passes, 0)

    def sweep(tidies: bool) -> None:
        Sweep(problem, passes, tidies, on_success=pumps.note).run()

    shares = _LARGE_CUTS_IF_FRUGAL if problem.are_failures_costly else _LARGE_CUTS
    # The steps of a sequence go first, since each takes its kernel along.
    Sweep(problem, [each for each in passes if each in STEPS], tidies=True).run()
    # Then come large cuts, likely edits, the large cuts that those have freed, and all the rest.
    # They share one chain, since it would cost a failing run to settle it after each.
    with Folding(problem, passes, risks).settling() as folding:
        fold(folding, on_source, *shares)
        folding.most_risk = _LIKELY_EDITS_RISK
        fold(folding, on_source, 0)
        folding.most_risk = 1
        fold(folding, on_source, shares[-1])
        fold(folding, passes, 0)
    # Only the plain sweeps show that a case is minimal; most of their verdicts are known by then.
    stages: tuple[Callable[[], None], ...] = (
        fold_every_edit,
        lambda: sweep(tidies=True),
        lambda: sweep(tidies=False),
        pumps.take,
    )
    while True:
        before = problem.best
        for stage in stages:
            if problem.best is before:
                stage()
        if problem.best is before:
            return
