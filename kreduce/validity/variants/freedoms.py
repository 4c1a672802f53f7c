"""Runs a case on the reference under each of the choices that OpenCL leaves to a device."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from kreduce.case.case import Case
from kreduce.syntax import nodes as n
from kreduce.syntax.source import Splice
from kreduce.validity.alternatives import Alternative
from kreduce.validity.atomics import order_dependent_atomic
from kreduce.validity.checks import Fault
from kreduce.validity.excuses import REACH
from kreduce.validity.outputs import differences
from kreduce.validity.reference import (
    Approval,
    RunVariant,
    WorkAhead,
    alternative_from,
    never_ahead,
)
from kreduce.validity.variants.accuracy import Accuracy
from kreduce.validity.variants.float_functions import Sample
from kreduce.validity.variants.order import other_orders, swapped_turns
from kreduce.validity.variants.rounding import Rounding
from kreduce.validity.variants.unspecified import other_choices

_ROUNDING = Alternative("with other rounding", reach=REACH)
_ORDER = Alternative("with the atomics in another order", is_random=True)
# Errors this many times too large that change next to nothing show that no more runs are needed.
_EXAGGERATION = 16
_NEXT_TO_NOTHING = 5e-4
_RANDOM_RUNS = 10
_RANDOM_RUNS_IF_LARGE = 4
_LARGE_TOKENS = 3000
_LARGE_VISITS = 20_000  # of branches and loop bodies
# A few outputs can agree in the first runs by chance, though a loop has made them chaotic.
_FEW_WORK_ITEMS = 4
_SMALL_TOKENS = 300
_FIRST_ORDERS = 3
_SHUFFLES = 7


def alternatives(
    run: RunVariant, case: Case, has_denormals: bool = False, ahead: WorkAhead = never_ahead
) -> Iterator[Alternative]:
    """Makes no run for a choice that the source does not leave.

    `has_denormals` says that the tested device promises them in single precision.
    """
    if case.launch is None:
        return
    yield from _other_roundings(run, case, Accuracy.of(case, has_denormals), ahead)
    yield from _other_orders(run, case)
    for choice, splices in other_choices(case):
        if splices:
            yield _tried(run, case, splices, Alternative(choice))


def extremes(run: RunVariant, case: Case, has_denormals: bool = False) -> Iterator[Alternative]:
    """Makes only the two runs with the largest errors, which show whether the kernel still ends."""
    if case.launch:
        yield from islice(_other_roundings(run, case, Accuracy.of(case, has_denormals)), 2)


def _other_roundings(
    run: RunVariant, case: Case, accuracy: Accuracy, ahead: WorkAhead = never_ahead
) -> Iterator[Alternative]:
    """Moves all results up, then down, and then at random, since errors can cancel."""
    rounding = Rounding(case, accuracy)
    if not rounding.splices:
        return

    def tried(sample: Sample, first: Sequence[Splice] = ()) -> Alternative:
        return _tried(run, case, [*first, *rounding.under(sample)], _ROUNDING)

    def begin(samples: Iterable[Sample]) -> None:
        ahead([partial(tried, each) for each in samples])

    begin([Sample(1), Sample(-1)])
    outcome = run(case, rounding.under(Sample(1)))
    yield (up := alternative_from(outcome, _ROUNDING))
    if up.obstacle:
        return
    yield (down := tried(Sample(-1)))
    if orderings := list(rounding.orderings()):
        above = tried(Sample(1), orderings)
        below = tried(Sample(-1), orderings)
        if above.buffers and below.buffers:
            yield replace(above, baseline=below.buffers, reach=REACH / 2)
    if _agree(case, [up, down]) and not _may_hide_chaos(case):
        begin(samples := [Sample(0, seed, _EXAGGERATION) for seed in range(2)])
        exaggerated = list(map(tried, samples))
        if _agree(case, [up, *exaggerated]):
            yield from (replace(each, reach=2 * REACH / _EXAGGERATION) for each in exaggerated)
            return
    count = _RANDOM_RUNS_IF_LARGE if _is_large(case, outcome) else _RANDOM_RUNS
    begin(samples := [Sample(0, seed) for seed in range(count)])
    yield from (replace(tried(each), is_random=True) for each in samples)


def _is_large(case: Case, outcome: Approval | Fault) -> bool:
    """Goes by counts and not by time, so that a replay makes the same runs."""
    visits = 0 if isinstance(outcome, Fault) else sum(outcome.visits.values())
    return case.tokens > _LARGE_TOKENS or visits > _LARGE_VISITS


def _may_hide_chaos(case: Case) -> bool:
    is_small = case.tokens <= _SMALL_TOKENS and bool(case.program.all(n.Loop))
    return is_small and all(launch.work_items <= _FEW_WORK_ITEMS for _, launch in case.launches)


def _other_orders(run: RunVariant, case: Case) -> Iterator[Alternative]:
    if not order_dependent_atomic(case):
        return
    found: list[Alternative] = []
    for splices in other_orders(case, _SHUFFLES):
        if len(found) == _FIRST_ORDERS and all(each.buffers == found[0].buffers for each in found):
            break
        found.append(_tried(run, case, splices, _ORDER))
    yield from found
    # No device swaps results in just this way, so a fault that comes of it means nothing.
    if (splices := list(swapped_turns(case))) and (
        swapped := _tried(run, case, splices, _ORDER)
    ).buffers:
        yield swapped


def _agree(case: Case, runs: Sequence[Alternative]) -> bool:
    assert case.launch
    return not any(each.fault or each.obstacle for each in runs) and not any(
        differences(case.launch, each.buffers, runs[0].buffers, _NEXT_TO_NOTHING) for each in runs
    )


def _tried(
    run: RunVariant, case: Case, splices: Sequence[Splice], kind: Alternative
) -> Alternative:
    return alternative_from(run(case, splices), kind)
