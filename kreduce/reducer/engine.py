"""Orders the sweeps: large cuts, then likely edits, then all edits to a fixpoint, then pumps."""

from collections.abc import Callable, Hashable, Sequence, Set

from kreduce.case.case import Case, Form
from kreduce.reducer.folding import Folding
from kreduce.reducer.pass_list import LATE_WINNERS, LAUNCH, PASSES, STEPS, Pass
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
    run_in_vain: set[Hashable] = set()  # edits of the last sweeps

    def fold(folding: Folding, chosen: Sequence[Pass], *shares: float) -> None:
        """Makes one sweep for each share, of the edits that take at least so much away."""
        for share in shares:
            Sweep(folding, chosen, tidies=True, on_success=pumps.note, least_share=share).run()

    def note_a_refusal(case: Case, keys: Sequence[Hashable]) -> None:
        if problem.was_run(case):
            run_in_vain.update(keys)

    def fold_every_edit(skipped: Set[Hashable]) -> None:
        with Folding(problem, passes, risks, avoids_needed=False).settling() as folding:
            Sweep(
                folding,
                sorted(passes, key=lambda each: each not in LATE_WINNERS),
                tidies=True,
                on_success=pumps.note,
                on_refusal=note_a_refusal,
                refused=set(skipped),
            ).run()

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
    # Each win outdates those verdicts, so an edit is run a second time only when no other wins.
    stages: tuple[Callable[[], None], ...] = (
        lambda: fold_every_edit(skipped=run_in_vain),
        lambda: fold_every_edit(skipped=set()),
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
