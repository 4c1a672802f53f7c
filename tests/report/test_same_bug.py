"""A kernel with two real bugs of PoCL 3.1 that have one symptom."""

import pytest
from support import kreduce, result_of, write_case

from kreduce.api import reduction
from kreduce.case.case import Edit
from kreduce.cli.main import run
from kreduce.reducer.rounds import SearchEnd
from kreduce.report.experiments.same_bug import NOT_COMPARED, Comparison, Contrast
from kreduce.syntax.source import Splice

# The `if` after the barrier goes wrong only with optimisation, and the struct also without it.
SOURCE = """typedef struct { int bin[8]; } Tally;
kernel void k(global uint *out, global const int *pick, uint rounds, Tally t)
{
    uint lid = get_local_id(0);
    while (rounds != 0) {
        rounds--;
        if (rounds == 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (lid % 3 != 1)
                out[lid] += 1;
        }
    }
    t.bin[pick[lid]] += 1;
    out[lid + 8] = t.bin[0];
}
"""
LAUNCH = f"""global = [8]
local = [8]
args = {{ out.count = 16, pick.count = 8, rounds = 5, t.hex = "{"00" * 32}" }}"""


@pytest.mark.usefixtures("pocl_3_1")
@pytest.mark.slow
def test_a_result_that_lacks_a_contrast_of_the_original_is_kept_as_a_neighbour(tmp_path):
    kernel = write_case(tmp_path, SOURCE, LAUNCH)
    done = kreduce(kernel, "--device", "pocl")
    folder = kernel.with_suffix(".reduced")
    result = result_of(kernel)
    assert (done.returncode, "shows another bug than the original" in done.stderr) == (0, True)
    assert "This kernel and the original both fail with `-cl-opt-disable`." in result["evidence"]
    (neighbour,) = (each for each in result["others"] if each["signature"].startswith("wrong"))
    assert "barrier" in (folder / neighbour["folder"] / "kernel.cl").read_text()
    assert "barrier" not in (folder / "kernel.cl").read_text()


@pytest.mark.usefixtures("pocl_3_1")
@pytest.mark.slow
def test_a_stopped_reduction_that_has_slid_to_a_neighbour_is_not_packed(
    tmp_path, monkeypatch, capfd
):
    def stopped_without_the_struct(problem, best, *rest):
        text = best.case.source.text
        cut = Splice(text.index("t.bin[pick"), text.rindex("}"))
        best.accept(best.case.edited(Edit((cut,))))
        assert best.confirm()
        return SearchEnd.STOPPED

    monkeypatch.setattr(reduction, "search", stopped_without_the_struct)
    kernel = write_case(tmp_path, SOURCE, LAUNCH)
    folder = kernel.with_suffix(".reduced")
    assert run([str(kernel), "--device", "pocl", "-j", "1"]) == 0
    assert NOT_COMPARED in result_of(kernel)["evidence"]
    assert NOT_COMPARED in (folder / "report.md").read_text()

    assert run(["report", str(folder), "--zip", "--max-failures", "4"]) == 0
    assert "this is not the original's bug" in capfd.readouterr().out
    assert not (folder / "bundle.zip").exists()
    assert result_of(kernel)["evidence"][:2] == [
        "The evidence says that this is another bug than the original's.",
        "This kernel passes with `-cl-opt-disable`, but the original fails.",
    ]


@pytest.mark.parametrize(
    ("original", "terms", "is_another_bug"),
    [
        ("fails", {}, True),
        ("passes", {}, False),
        ("could not run", {}, False),
        ("fails", {"cure": "Add a barrier"}, False),
        ("fails", {"is_flaky": True}, False),
    ],
)
def test_only_a_sure_contrast_with_no_cure_means_two_bugs(original, terms, is_another_bug):
    comparison = Comparison([Contrast("there", original, "passes")], **terms)
    assert comparison.is_another_bug == is_another_bug
