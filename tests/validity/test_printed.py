"""How printed text is collected and compared. The kernels are model-written."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import REFERENCE_LIMITS, case_of, validator_on

from kreduce.execution import frames
from kreduce.execution.printing import MOST_BYTES, PRINTED, Printed, with_plain_text
from kreduce.execution.requests import Request
from kreduce.validity.outputs import differences
from kreduce.validity.printed import printed_difference
from kreduce.validity.variants.printing import printf_returning


def difference(formats, expected, actual, *others, tolerance=1e-3):
    formats = (formats,) if isinstance(formats, str) else formats
    texts = [Printed(each, formats, formats, False).as_buffer() for each in (actual, expected)]
    alternatives = [Printed(each, formats, formats, False).as_buffer() for each in others]
    return printed_difference(*texts, tolerance, alternatives)


@pytest.mark.parametrize(
    ("formats", "expected", "right", "wrong"),
    [
        ("%d: %d\n", "0: 5\n1: 7\n", "1: 7\n0: 5\n", "0: 7\n1: 5\n"),
        ("\n%d: %d", "\n0: 5\n1: 7", "\n1: 7\n0: 5", "\n0: 7\n1: 5"),
        ("a %d\nb\n", "a 1\nb\na 2\nb\n", "a 2\nb\na 1\nb\n", "a 1\nb\na 1\nb\n"),
        (("%d ", "\n"), "1 2 \n3 45 \n", "3 1 45 \n2 \n", "1 2 \n4 35 \n"),
        (("x=%d:", " %f\n"), "x=1: 1.000000\nx=2: -0.000000\n",
         "x=2:x=1: 0.000000\n 1.000100\n", "x=1: 1.100000\nx=2: -0.000000\n"),
        ("%d", "1012", "1210", "1013"),
        ("%f", "1.000000", "1.000001", "2.000000"),
        ("%c", "abc", "cab", "abb"),
        ("%d %.1f\n", "1000000 0.2\n", "1000000 0.3\n", "1000001 0.2\n"),
        ("%.1f\n", "0.2\n", "0.1\n", "0.4\n"),
        ("%d is %g\n", "100000 is 255\n", "100000 is 254.999\n", "100001 is 255\n"),
        ("%g\n", "2.5\n1e-05\n", "0\n2.50001\n", "2.6\n1e-05\n"),
        ("[%8.3f] [%-8.3f]\n", "[   9.999] [9.999   ]\n", "[  10.000] [10.000  ]\n",
         "[   9.999] [9.900   ]\n"),
        ("%.2e\n", "9.99e+09\n", "1.00e+10\n", "9.99e+08\n"),
        ("%f %F\n", "nan -INF\n", "-nan(ind) -INFINITY\n", "nan INF\n"),
        ("%a\n", "0x1.8p+0\n", "0xc.000000p-3\n", "0x1.9p+0\n"),
        ("%p %#x\n", "0x1000 0x5\n(nil) 0x6\n", "0x 0x6\n00007FFD00000010 0x5\n",
         "0x1000 0x5\n(nil) 0x7\n"),
        ("v %.1v3hlf\n", "v 1.0,2.0,3.0\n", "v 1.1,1.9,3.1\n", "v 1.0,3.0,2.0\n"),
        ("%d.%d\n", "1.2\n", "1.2\n", "1.3\n"),
        ("%.3f\n", "1.000\n1.002\n1.004\n", "1.002\n1.004\n1.006\n", "1.000\n1.002\n5.000\n"),
        ("%.1f\n", "1.0\n1.0\n2.0\n", "2.0\n1.0\n1.0\n", "1.0\n2.0\n2.0\n"),
        ("sum %d\n", "sum 3\n", "driver: 12 buffers moved\nsum 3\n", "driver: moved\nsum 4\n"),
        (("ok\n", "broken %d\n"), "ok\n", "ok\n", "ok\nbroken 1\n"),
        ("never\n", "", "", "never\n"),
        (("%d\n", "debug %lld"), "1\n2\n", "2\n1\n", "1\n"),
    ],
)  # fmt: skip
def test_what_a_device_may_print_and_what_it_may_not(formats, expected, right, wrong):
    assert difference(formats, expected, right) is None
    assert difference(formats, expected, wrong)


def test_a_difference_names_the_piece():
    assert difference("total %d\n", "total 255\n", "total 1\n") == ("'total 1'", "'total 255'")
    assert difference("hi\n", "hi\nhi\n", "hi\n") == ("'hi' once", "2 times")


def test_a_format_that_is_not_opencls_prints_anything():
    assert difference("n %lld\n", "n 1\n", "n ld\n") is None


def test_an_alternative_excuses_only_what_it_changes():
    formats = "%d: %.1f\n", "sum %d\n"
    expected = "7: 1.0\nsum 3\n"
    other = "7: 9.0\nsum 3\n"
    assert difference(formats, expected, "7: 5.0\nsum 3\n")
    assert difference(formats, expected, "7: 5.0\nsum 3\n", other) is None
    assert difference(formats, expected, "8: 5.0\nsum 3\n", other)
    assert difference(formats, expected, "7: 5.0\nsum 4\n", other)


def test_much_text_may_be_lost_but_not_be_wrong():
    expected = "".join(f"{i} {i / 7:f}\n" for i in range(5000))
    assert difference("%d %f\n", expected, expected[:20_004]) is None
    assert difference("%d %f\n", expected, f"1 5.000000\n{expected[:20_004]}")


CALLS = ["%d", "%d ", "-%d", "%d\n", "\n", "%g,", " %.2f", "%f", "x%x", "%e\n", "%.0f;", "1", "e"]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(CALLS), st.integers(-2000, 2000)), max_size=6), st.data())
def test_no_order_of_the_calls_and_no_small_error_is_a_difference(calls, data):
    def text(calls, error):
        def value(format_, number):
            is_float = set(format_) & set("efg")
            return number / 8 * error if is_float else abs(number) if "x" in format_ else number

        return "".join(f % value(f, number) if "%" in f else f for f, number in calls)

    formats = tuple({format_ for format_, _ in calls})
    shuffled = data.draw(st.permutations(calls))
    assert difference(formats, text(calls, 1), text(shuffled, 1.0001)) is None


def printing(body, launch="global = [4]\nlocal = [2]"):
    return case_of(f"kernel void k(void) {{ int i = get_global_id(0); {body} }}", launch)


def run(runner, case):
    return runner.run(Request.of(case, ()), REFERENCE_LIMITS)


def test_a_kernel_without_buffers_prints_the_same_on_the_reference_and_a_device(oclgrind, pocl):
    case = printing(
        r"""printf("%d %hhx %hd " "%v2hlx %c%s%% %g %p\x21\n", i, -i, 40000 + i, (uint2)(i),
                   'a', "b", sin((float)i), &i);""",
        "global = [4]\nlocal = [2]\nrepeat = 2",
    )
    expected = validator_on(oclgrind).calibrated(case)[1].expected
    seen = run(pocl, case)
    assert with_plain_text(expected)[PRINTED].count(b"\n") == 8
    assert b"\n1 ff -25535 1,1 ab% 0.841471 " in expected[PRINTED]
    assert differences(case.launch, seen.buffers, expected, 1e-3) == []
    changed = {PRINTED: seen.buffers[PRINTED].replace(b" ff ", b" fe ")}
    assert [each.buffer for each in differences(case.launch, changed, expected, 1e-3)] == [PRINTED]
    assert frames.unpacked(*frames.packed(seen)) == seen


def test_only_a_source_that_prints_has_a_text_and_only_up_to_a_limit(pocl):
    assert run(pocl, printing("/* printf */")).buffers == {}
    line = 'printf("%1023d\\n", i);'
    whole = printing(line, f"global = [{MOST_BYTES // 1024}]\nlocal = [1]")
    assert len(with_plain_text(run(pocl, whole).buffers)[PRINTED]) == MOST_BYTES
    assert run(pocl, replace(whole, launch=replace(whole.launch, repeat=2))).buffers == {}


def test_the_result_of_printf_can_be_varied(oclgrind):
    case = case_of(
        'kernel void k(global int *out) { printf("a\\n"); *out = printf("b\\n"); }',
        "global = [1]\nargs.out = [7]",
    )
    validator, approval = validator_on(oclgrind).calibrated(case)
    failed = validator.variant(case, list(printf_returning(case.program, -1))).expected
    assert (approval.expected["out"], failed["out"]) == (bytes(4), b"\xff" * 4)
    assert with_plain_text(failed)[PRINTED] == b"a\nb\n"


@pytest.mark.parametrize(("arguments", "is_invalid"), [('"%f", 3', True), ('"%hhx", -i', False)])
def test_an_argument_that_does_not_fit_makes_the_kernel_invalid(oclgrind, arguments, is_invalid):
    case = printing(f"printf({arguments});", "global = [1]")
    validator, approval = validator_on(oclgrind).calibrated(case)
    assert bool(validator.own_faults(case, approval)) == is_invalid
