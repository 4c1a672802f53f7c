"""--keep, its comment, --skip and -j, on the real PoCL."""

import pytest
from support import SimulatedProblem, copy_case, kreduce, result_of, words, write_case

from kreduce.case.case import Case
from kreduce.errors import InputError
from kreduce.inputs.files import Inputs
from kreduce.inputs.protection import protected
from kreduce.inputs.settings import Settings
from kreduce.reducer.engine import shrink

SOURCE = """\
#define TWICE(x) (2 * (x))
int base(void) { return 3; }
int unused(void) { return base(); }  A
__kernel void k(__global int *out)
{
    int i = get_global_id(0);
    out[i] = 1;
    B
    if (i > 2) {
        out[i] += 5;
    }
    out[i] += TWICE(i)  C
        + 7;
    out[i] = 9;
}
"""


def reduced(folder, keep=(), newline="\n", **comments):
    text = SOURCE
    for name in "ABC":
        text = text.replace(f"  {name}\n", f"  {comments.get(name, '')}\n")
    path = folder / "my kernel.cl"
    path.write_text(text, newline=newline)
    settings = Settings(path, keep=keep)
    case = protected(Case(Inputs.read(settings).program(None).source, "k", None), settings)
    problem = SimulatedProblem(case, lambda case: case.function and "get_global_id" in case.code)
    shrink(problem)
    return problem.best.code


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ({"C": "// kreduce: keep"}, "out[i] += (2 * (i)) + 7;"),
        ({"C": "/* KReduce:Keep, für Tests */", "newline": "\r\n"}, "out[i] += (2 * (i)) + 7;"),
        ({"keep": ("TWICE.i",)}, "out[i] += (2 * (i)) + 7;"),
        ({"B": "// kreduce: keep"}, "if (i > 2) { out[i] += 5; }"),
        ({"A": "// kreduce: keep"}, "int unused(void) { return base(); }"),
    ],
)
def test_protected_code_stays_and_the_rest_goes(tmp_path, given, kept):
    code = reduced(tmp_path, **given)
    assert words(kept) in code
    assert "9" not in code
    assert words(kept) not in reduced(tmp_path)


@pytest.mark.parametrize("pattern", ["missing", "("])
def test_a_pattern_that_protects_nothing_is_refused(tmp_path, pattern):
    with pytest.raises(InputError, match=r"--keep .*(no line|backslash)"):
        reduced(tmp_path, keep=(pattern,))


def test_an_unknown_pass_is_refused_with_the_nearest(tmp_path):
    done = kreduce(write_case(tmp_path, SOURCE), "--skip", "narrow_vector")
    assert done.returncode == 2
    assert "did you mean 'narrow-vectors'" in done.stderr


def test_skipping_and_keeping_show_in_the_result(tmp_path):
    kernel = write_case(tmp_path, "int a;\nint b; // kreduce: keep\nint c;\nint d;\n", None)
    done = kreduce(
        kernel, "--script", "grep -q 'int d' kernel.cl", "--skip", "Delete_Blanks", "-j", "2"
    )
    result = result_of(kernel)
    assert words((tmp_path / "kernel.reduced/kernel.cl").read_text()) == words("int b; int d")
    assert (done.returncode, result["status"], result["minimal"]) == (0, "reduced", False)
    assert "delete-blanks" not in result["passes"]
    assert sum(each["tries"] for each in result["passes"].values()) == result["runs"]["tested"]
    top_level = result["passes"]["delete-top-level"]
    assert 0 < top_level["wins"] <= top_level["tries"]


@pytest.mark.slow
def test_the_result_is_the_same_at_any_number_of_jobs(tmp_path, pocl_3_1):
    def pair(jobs):
        kernel = copy_case("triggers/wrong-sin-vector-lane", tmp_path / str(jobs))
        assert kreduce(kernel, "--device", "pocl", "-j", jobs).returncode == 0
        return [
            (kernel.with_suffix(".reduced") / name).read_text()
            for name in ("kernel.cl", "kernel.toml")
        ]

    assert pair(1) == pair(3)
