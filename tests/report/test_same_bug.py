"""A kernel with two real bugs of PoCL 3.1 that have one symptom."""

import pytest
from support import kreduce, result_of, write_case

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
