"""Large cuts first, then likely ones, then sweeps to a fixpoint, and a way on from there."""

from collections.abc import Callable, Sequence

from kreduce.reducer.folding import Folding, Umpire
from kreduce.reducer.pumps import Pumps
from kreduce.reducer.risks import Risks
from kreduce.reducer.schedule import LAUNCH, PASSES, STEPS, Pass
from kreduce.reducer.sweep import Sweep

# Shares of the tokens. A large cut makes many small ones needless, each of which is a failing run.
_LARGE_CUTS = (0.2, 0.07)
_LARGE_CUTS_IF_FRUGAL = (0.3, 0.15, 0.07)
_LIKELY_EDITS_RISK = 0.6


def shrink(umpire: Umpire, passes: Sequence[Pass] = PASSES) -> None:
    """Returns when no single edit of any pass gives a smaller case that is accepted."""
    detours = Pumps(umpire, passes)
    risks = Risks()
    on_source = [each for each in passes if each not in LAUNCH]

    def cut(*shares: float) -> None:
        with Folding(umpire, passes, risks).striding() as strider:
            for share in shares:
                Sweep(strider, on_source, True, on_success=detours.note, least_share=share).run()

    def stride(most_risk: float = 1, heeds_clues: bool = True) -> None:
        chosen = passes if most_risk == 1 else on_source
        with Folding(umpire, passes, risks, most_risk, heeds_clues).striding() as strider:
            Sweep(strider, chosen, tidies=True, on_success=detours.note).run()

    def sweep(tidies: bool) -> None:
        Sweep(umpire, passes, tidies, on_success=detours.note).run()

    shares = _LARGE_CUTS_IF_FRUGAL if umpire.are_failures_dear else _LARGE_CUTS
    Sweep(umpire, [each for each in passes if each in STEPS], tidies=True).run()
    cut(*shares)
    stride(_LIKELY_EDITS_RISK)
    cut(shares[-1])
    stride()
    # Only the plain sweeps show that a case is minimal; most of their verdicts are known by then.
    stages: tuple[Callable[[], None], ...] = (
        lambda: stride(heeds_clues=False),
        lambda: sweep(tidies=True),
        lambda: sweep(tidies=False),
        detours.take,
    )
    while True:
        before = umpire.best
        for stage in stages:
            if umpire.best is before:
                stage()
        if umpire.best is before:
            return
