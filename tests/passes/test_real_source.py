"""Source that preprocessing or the parser cannot simply take."""

import pytest
from support import SimulatedProblem, case_of, kernel_with, kreduce, result_of, words, write_case

from kreduce.errors import InputError
from kreduce.reducer.engine import shrink
from kreduce.syntax.external_cpp import preprocess_with
from kreduce.syntax.preprocessor import Unit, preprocess
from kreduce.syntax.unexpanded import expand, with_includes_inlined

POCL = "--device", "pocl"


def no_macros(names):
    return {}


@pytest.mark.usefixtures("pocl_3_1")
@pytest.mark.slow
def test_macros_are_kept_where_preprocessing_loses_the_failure(tmp_path):
    # PoCL's sin is a macro, so `#undef sin` breaks a valid program there.
    (tmp_path / "compat.h").write_text("#pragma once\n#undef cos\n#undef sin\n#define GAIN 2\n")
    helpers = '#include "compat.h"\n#ifdef FAST\n#define WAVE(x) sin(x * GAIN)\n#endif\n'
    kernel = write_case(tmp_path, kernel_with("out[i] = WAVE(1.f) + i; // remark", helpers))
    done = kreduce(kernel, *POCL, "-DFAST", "--no-experiments")
    assert (done.returncode, "macros are kept" in done.stderr) == (0, True)
    folder = kernel.with_suffix(".reduced")
    assert "#undef sin" in (folder / "kernel.cl").read_text()
    assert result_of(kernel)["tokens"]["after"] <= 25
    assert kreduce("check", folder / "kernel.cl", *POCL).returncode == 5


def test_inlined_includes_expand_alike_and_keep_their_lines(tmp_path):
    (tmp_path / "a.h").write_text('#pragma once\n#include "b.h"\nint a;\n')
    (tmp_path / "b.h").write_text('#ifndef B\n#define B b\n#include "a.h"\nint B;\n#endif\n')
    (tmp_path / "k.cl").write_text('#include "a.h"\n#include <a.h>\n#include "b.h"\nint k;')
    unit = Unit(tmp_path / "k.cl")
    source = expand(with_includes_inlined(unit, no_macros, ""), unit, no_macros)
    assert words(source.text) == words(preprocess(unit).text) == "int b ; int a ; int k ;"
    assert str(source.place(source.text.index("b"))).endswith("b.h:4")


def test_questions_to_the_compiler_are_put_to_the_device(tmp_path):
    conditions = "HAS(__builtin_expect) && !HAS(nonsense) && __has_include(<kernel.cl>)"
    head = f"#define HAS(x) __has_builtin(x)\n#if !({conditions})\n#error\n#endif\n"
    assert kreduce("check", write_case(tmp_path, kernel_with("", head)), *POCL).returncode == 0


def test_the_users_own_preprocessor(tmp_path):
    (tmp_path / "h.h").write_text("\nint HEAD;\n")
    (tmp_path / "k.cl").write_text('#include "h.h"\n#pragma unroll\n\nint __COUNTER__;')
    unit = Unit(tmp_path / "k.cl", (), ("HEAD=x",))
    source = preprocess_with(["clang", "-E", "-x", "cl"], unit)
    assert words(source.text) == "int x ; #pragma unroll int 0 ;"
    assert [str(source.place(source.text.index(word)))[-5:] for word in "x0"] == ["h.h:2", ".cl:4"]
    for command, message in (("no-such-cpp", "No such file"), ("false", "exit status 1")):
        with pytest.raises(InputError, match=message):
            preprocess_with(command.split(), unit)


def test_opaque_spans_are_reduced():
    case = case_of(
        "__kernel void k(__global int *out, vendor_t n) { int (^f)(int) = ^(int x) {"
        " out[0] = 1; return round(x + 2) ?: 3; }; out[1] = f(n); }",
        'global = [1]\n[args]\nout = [0, 0]\nn = { hex = "01000000" }',
    )
    problem = SimulatedProblem(case, lambda c: c.function and {"^", "round"} <= set(c.code.split()))
    shrink(problem)
    assert words(problem.best.source.text) == words("__kernel void k() { ^ round }")
    assert problem.best.launch.arguments == ()
