"""The whole output of a large launch is compared, and its buffers are cropped."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support import REFERENCE_LIMITS, case_of, words

from kreduce.case.windows import Window, windowed
from kreduce.examination.cropping import with_cropped_buffers
from kreduce.execution.budget import Budget
from kreduce.execution.executor import Executor
from kreduce.execution.requests import Role, Target
from kreduce.progress import ProgressTracker
from kreduce.validity.large.independence import are_groups_independent
from kreduce.validity.memory.stored_types import with_stored_types
from kreduce.validity.references import References

ITEMS = 1 << 14
RAMP = f'global = {ITEMS}\nlocal = 64\nargs.a = {{ count = {ITEMS}, fill = "iota" }}\n'
LAUNCH = f"{RAMP}args.out.count = {ITEMS}"


def kernel(body, type_="int"):
    return (
        f"kernel void k(global int *a, global {type_} *out) {{ int i = get_global_id(0); {body} }}"
    )


@pytest.fixture
def references(oclgrind, pocl):
    runners = SimpleNamespace(runner=lambda to: oclgrind if to.device.is_simulator else pocl)
    progress = ProgressTracker()
    executor = Executor(runners, progress, Budget(progress))
    first = Target(oclgrind.device, Role.REFERENCE)
    terms = REFERENCE_LIMITS, 1e-3, frozenset(), print
    return References(executor, first, None, *terms, tested=pocl.device)


def output_of(references, case, **changes):
    """Returns PoCL's output, with simulated wrong values."""
    output = references.on_the_device(case).expected
    values = np.frombuffer(output["out"], np.int32).copy()
    for index, change in changes.items():
        values[int(index[1:])] += change
    return output | {"out": values.tobytes()}


@pytest.mark.parametrize(
    ("source", "launch"),
    [
        (kernel("out[i] = a[i] * get_group_id(0) + get_global_size(0);"), LAUNCH),
        (kernel("atomic_add(out + i % 7, a[i]);"), LAUNCH),
        (kernel("out[i] += a[i];"), f"repeat = 3\n{LAUNCH}"),
    ],
)
def test_one_wrong_value_is_found_and_a_right_output_agrees(references, source, launch):
    case = case_of(source, launch)
    right = references.compare(case, output_of(references, case))
    assert (right.share, right.differences, right.reference.is_simulator) == (1, (), True)
    (wrong,) = references.compare(case, output_of(references, case, _5=1)).differences
    assert wrong.position == "[5]"


def test_a_wrong_value_is_found_among_thousands_that_rounding_explains(references):
    case = case_of(kernel("out[i] = i % 2 ? native_divide(a[i] * 3.0f, 3.0f) : a[i];"), LAUNCH)
    rounded = {f"_{index}": -1 for index in range(1, ITEMS, 2)}
    legal = references.compare(case, output_of(references, case, **rounded))
    assert (legal.differences, legal.passed_over, legal.has_legal_differences) == ((), 0, True)
    output = output_of(references, case, **rounded, _9000=1)
    assert [each.position for each in references.compare(case, output).differences] == ["[9000]"]
    assert references.compare(case, output, is_lax=True).passed_over == ITEMS // 2 + 1


def test_chaos_in_other_values_excuses_no_wrong_one(references):
    noise = "float x = 43758.5f * sin(a[i] * 12.9f); out[i] = i == 9000 ? 1 : x - floor(x);"
    case = case_of(kernel(noise, "float"), LAUNCH)
    (wrong,) = references.compare(case, output_of(references, case, _9000=100_000)).differences
    assert wrong.position == "[9000]"


def test_a_missing_store_is_traced_on_the_reference(references):
    case = case_of(kernel("if (i == 9000) out[77] = 5;"), LAUNCH)
    (wrong,) = references.compare(case, {"out": bytes(4 * ITEMS)}).differences
    assert str(wrong) == "out[77] is 0, not 5"


@pytest.mark.parametrize("counts", ["", "if (!i) atomic_inc(a);"])
def test_oclgrind_outvotes_a_quick_reference_that_has_a_bug(references, pocl, pocl_3_1, counts):
    """PoCL is the quick reference here, and Oclgrind's output stands for a healthy device's."""
    body = "out[i] = 99 * sin((float2)(a[i] % 1000 ? 1 : 3e7f, 1e-4f)).y;"
    case = case_of(kernel(body + counts, "float"), LAUNCH)
    healthy = references._simulator(case, 20).outputs(case).expected
    assert references.compare(case, references.on_the_device(case).expected).differences
    driver = Target(pocl.device, Role.REFERENCE)
    both = replace(references, witnesses=(driver,), stand_in=driver)
    comparison = both.compare(case, healthy)
    assert (comparison.reference, comparison.differences) == (pocl.device, ())
    assert comparison.passed_over == 0


def test_a_comparison_that_runs_out_of_time_says_how_far_it_got(references):
    case = case_of(kernel("out[i] = a[i] + 1;"), LAUNCH)
    hurried = replace(references, most_seconds=1e-6)
    late = hurried.compare(case, output_of(references, case, _16000=1))
    assert (late.share, late.differences) == (0.25, ())
    assert hurried.compare(case, output_of(references, case, _16=1)).differences


@pytest.mark.parametrize(
    ("body", "others", "are_independent"),
    [
        ("out[i] = a[i];", "kernel void count(global int *n) { atomic_inc(n); }", True),
        ("local int n; atomic_inc(&n);", "", True),
        ("out[atomic_inc(a)] = i;", "", False),
        ('printf("%d", i);', "", False),
    ],
)
def test_which_work_groups_are_independent(body, others, are_independent):
    assert are_groups_independent(case_of(others + kernel(body), LAUNCH)) == are_independent


ROWS = """global = [1024, 1024]\nlocal = [4, 4]\n[args]
src = { type = "float", count = 1048576, fill = "iota" }
dst = { type = "float", count = 1048576 }\n"""


@pytest.mark.parametrize(
    ("parameters", "body", "most_bytes"),
    [
        ("global float *src, global float *dst", "dst[at] = 2 * src[at];", 1 << 19),
        ("global float *src, global float *dst", "*(dst + x + y * 1024) = *(src + at);", 1 << 19),
        (
            "global float *src, global float *dst",
            "vstore4(vload4(at / 4, src), at / 4, dst);",
            1 << 19,
        ),
        ("global float *src, global float *dst", "src += at; put(dst, at, *src);", 1 << 19),
        ("global float *src, global float *dst", "dst[at] = src[(int)src[at] - 9];", 1 << 19),
        (
            "global uchar *src, global uchar *dst, int offset",
            "*(global float *)(dst + 4 * at) = *(global float *)(src + mad24(at, 4, offset));",
            1 << 19,
        ),
        # A lower offset would put this pointer before its buffer, so only the ends go.
        (
            "global float *src, global float *dst, int offset",
            "src += offset; dst[at] = src[at];",
            5 << 20,
        ),
    ],
)
def test_buffers_are_cropped_to_what_a_window_touches(references, parameters, body, most_bytes):
    source = f"""void put(global float *to, int at, float value) {{ to[at] = value; }}
    kernel void k({parameters}) {{
        int x = get_global_id(0), y = get_global_id(1), at = y * 1024 + x; {body} }}"""
    launch = ROWS + "offset = 0" * ("offset" in parameters)
    part = windowed(case_of(source, launch), Window((400, 512), (4, 4)))
    smaller = with_cropped_buffers(references, part)
    assert smaller.data_bytes < most_bytes < part.data_bytes
    before, after = (
        np.frombuffer(references.on_the_device(each).expected["dst"], np.float32)
        for each in (part, smaller)
    )
    assert after[after != 0].tolist() == before[before != 0].tolist() != []
    if "mad24" in body:
        assert "mad24 ( at , 4 , offset ) )" in words(smaller.source.text)


@pytest.mark.parametrize(
    ("body", "element"),
    [
        ("*(global float4 *)(out + 16 * i) = 1;", "float"),
        ("vstore2((double2)1, i, (global double *)out);", "double"),
        ("*(global int *)(out + 4 * i) = 1.5f;", "uchar"),
        ("*(global float *)(out + 4 * i) = 1; out[0] = 1;", "uchar"),
    ],
)
def test_bytes_that_hold_floats_are_compared_as_floats(body, element):
    case = with_stored_types(case_of(kernel(body, "uchar"), LAUNCH))
    assert str(case.launch.argument("out").element) == element
