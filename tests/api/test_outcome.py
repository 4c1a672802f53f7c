"""Tests what the API's outcome says besides its status."""

import numpy as np

import kreduce


def test_an_outcome_has_the_printed_text_and_the_kernel_s_faults():
    source = """kernel void k(global int *out) {
        *out = get_global_id(0);
        printf("once more\\n");
    }"""
    args = {"out": np.zeros(1, np.int32)}
    outcome = kreduce.check(
        kreduce.Case.from_source(source, global_size=2, local_size=2, args=args)
    )
    assert (outcome.status, outcome.printed) == ("kernel-fault", "once more\n" * 2)
    assert "data race" in outcome.kernel_faults[0]
