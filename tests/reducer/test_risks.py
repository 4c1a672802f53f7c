"""How edits are weighed, and what is learnt from a run."""

from dataclasses import replace

import pytest
from simulation import DELETING, sized
from support import case_of

from kreduce.case.case import Change, Edit
from kreduce.reducer.risks import Risks, merged, risk
from kreduce.syntax.source import Splice

(BY,) = DELETING
CASE = case_of(
    "kernel void k(global int *o) { (*o); sin(1); if (1); barrier(1); o[0] = o[1] + o[2]; }",
    "global = [8]\nargs.o.count = 3",
)


def without(text):
    start = CASE.source.text.index(text)
    return CASE.edited(Edit((Splice(start, start + len(text)),)))


def risk_of(risks, text, by=BY):
    return risk(risks.of_text(CASE, without(text), by))


def test_of_five_tokens_plain_ones_weigh_least_and_a_barrier_most():
    risks = [risk_of(Risks(), text) for text in ("(*o);", "sin(1);", "if (1);", "barrier(1);")]
    assert risks == sorted(set(risks))
    assert risks[0] > 0 and risks[-1] < 1


def test_the_chances_of_separate_edits_multiply_and_a_shared_token_counts_once():
    first, second = (Risks().of_text(CASE, without(text), BY) for text in ("(*o);", "sin(1);"))
    assert 1 - risk(merged([first, second])) == pytest.approx(
        (1 - risk(first)) * (1 - risk(second))
    )
    assert risk(merged([first, first])) == risk(first)


def test_an_edit_that_keeps_the_meaning_always_wholer_and_is_not_blamed_for_a_loss():
    risks = Risks()
    tidying = replace(BY, keeps_meaning=True)
    assert risk_of(risks, "barrier(1);", tidying) < risk_of(risks, "(*o);") / 5
    risks.note(CASE, [(BY.name, risks.of_text(CASE, without("sin(1);"), BY))], None)
    assert risks.known_share(risks.of_text(CASE, without("sin(1);"), tidying)) < 0.01


def test_a_tidying_edit_that_has_lost_the_failure_is_known_again_on_a_smaller_case():
    risks = Risks()
    tidying = replace(BY, keeps_meaning=True)
    risks.note(CASE, [(BY.name, risks.of_text(CASE, without("(*o);"), tidying))], None)
    smaller = without("sin(1);")
    start = smaller.source.text.index("(*o);")
    again = smaller.edited(Edit((Splice(start, start + 5),)))
    assert risks.known_share(risks.of_text(smaller, again, tidying)) == pytest.approx(1)


def test_another_output_that_passes_shows_no_token_to_be_needed_and_is_known_again():
    def storing(text):
        start = CASE.source.text.index("sin")
        edit = Edit((Splice(start, len(CASE.source.text) - 1, (text,)),))
        return risks.of_text(CASE, CASE.edited(edit), replace(BY, moves_the_output=True))

    risks = Risks()
    risks.note(CASE, [(BY.name, storing("*o = 1;"))], None)
    others = storing("*o = 2;"), risks.of_text(CASE, without("barrier(1);"), BY)
    assert [risks.known_share(each) for each in (storing("*o = 1;"), *others)] == [1, 0, 0]


def test_a_change_of_the_launch_has_a_weight():
    change = Change("global", 4, lambda launch: replace(launch, global_size=(4,)))
    smaller = CASE.edited(Edit(changes=(change,)))
    assert risk(Risks().of_text(CASE, smaller, BY)) > 10 * risk(Risks().of_text(CASE, CASE, BY))


def test_only_a_branch_that_runs_a_different_number_of_times_has_a_weight():
    before = {"same": 2, "fewer": 8, "deleted": 1}
    assert list(Risks().of_visits(CASE, before, {"same": 2, "fewer": 4, "new": 1}, BY)) == ["fewer"]


@pytest.mark.parametrize("won", [None, CASE], ids=["losses", "wins"])
def test_a_pass_is_judged_by_its_record_but_only_so_far(won):
    risks = Risks()
    weights = []
    for _ in range(30):
        weights.append(risks.of_visits(CASE, {"loop": 1}, {"loop": 2}, BY)["loop"])
        risks.note(CASE, [(BY.name, {"token": 0.7})], won)
    assert weights == sorted(weights, reverse=bool(won))
    assert weights[0] != weights[-2] == weights[-1]
    assert risks.of_visits(CASE, {"loop": 1}, {"loop": 2}, replace(BY, edits=len)) == {
        "loop": weights[0]
    }


def after_a_loss():
    risks = Risks()
    risks.note(sized(100), [("a-pass", {"a": 1, "b": 1}), ("a-pass", {"c": 2})], None)
    return risks


def shares(risks):
    return [risks.known_share({key: 1}) for key in "abcd"]


def test_what_a_passing_case_lost_is_suspected_by_its_weight():
    assert shares(after_a_loss()) == [0.25, 0.25, 0.5, 0]


def test_a_win_clears_what_it_took_away():
    risks = after_a_loss()
    risks.note(sized(100), [("a-pass", {"c": 2})], sized(99))
    assert shares(risks) == [0.5, 0.5, 0, 0]


def test_a_narrower_loss_replaces_a_wider_one():
    risks = after_a_loss()
    risks.note(sized(100), [("a-pass", {"a": 1})], None)
    assert shares(risks) == [1, 0, 0, 0]


def test_a_loss_is_forgotten_once_the_case_is_much_smaller():
    risks = after_a_loss()
    risks.note(sized(100), [("a-pass", {"d": 1})], sized(50))
    assert shares(risks) == [0, 0, 0, 0]
