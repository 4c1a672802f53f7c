"""Turns an original that fails into the case from which the search starts."""

from kreduce.case.case import Case, Form
from kreduce.examination.original import Examiner
from kreduce.examination.results import Examination
from kreduce.execution.failures import Failure, Kind
from kreduce.oracle.flakiness import Rate
from kreduce.oracle.measuring import measured_anew
from kreduce.oracle.tester import Tester
from kreduce.reducer.store import SavedCase, Store


def starting_point(
    examiner: Examiner, found: Examination, failure: Failure, store: Store
) -> tuple[Tester, Case] | None:
    """Returns the case as one file, and a tester that knows how often it fails.

    The examination has run the case as the application builds it, with its includes and macros.
    This returns None if it does not fail without them.
    """
    tester = (
        found.tester if failure.kind == Kind.HANG else found.tester.waiting_at_least(found.seconds)
    )
    case = found.case
    rate = _early_rate(tester, found)
    if case.form != Form.TEXT and not rate.failures:
        if not (form := _failing_form(examiner, tester, case)):
            return None
        case, rate = form
    store.save_unless_resuming(SavedCase.of(tester, case, failure, rate))
    rate += Rate(1, found.launches)
    if rate.is_flaky or tester.are_failures_cheap:
        rate = measured_anew(tester, examiner.progress, case, rate)
    tester = tester.failing_at(rate)
    if rate.is_flaky:
        examiner.progress.warn(
            f"the failure is flaky, so each smaller case gets {tester.flakiness.tries()} tries; "
            f"launches that failed: {rate}"
        )
    return tester, case


def _early_rate(tester: Tester, found: Examination) -> Rate:
    """Counts the early run if it has shown the failure, since that was a run of this very text."""
    early = found.early
    if not (early and early.failure and found.failure and early.failure.kind == found.failure.kind):
        return Rate()
    if early.failure.kind == Kind.HANG:
        is_the_same = tester.signature.accepts(early.failure)
    else:
        is_the_same = tester.judge(found.case, found.approval, early).is_same_failure
    return Rate(1, early.launches) if is_the_same else Rate()


def _failing_form(examiner: Examiner, tester: Tester, case: Case) -> tuple[Case, Rate] | None:
    """Tries the case preprocessed, and then with its macros."""
    progress = examiner.progress
    progress.begin("running the preprocessed original")
    verdict = tester.test(case, tester.timeouts.checkpoint, examiner.retries)
    if not verdict.is_same_failure:
        case = examiner.inputs.with_macros(case, examiner.prober)
        verdict = tester.test(case, tester.timeouts.checkpoint, examiner.retries)
        if not verdict.is_same_failure:
            return None
        progress.warn("it does not fail once preprocessed, so the macros are kept")
        progress.tokens = progress.tokens_before = case.tokens
    return case, Rate(1, verdict.launches)
