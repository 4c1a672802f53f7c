"""Rewrites as patches of the user's own files, and the case under other names."""

import subprocess

import pytest
from support import case_of, compiles, words

from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings
from kreduce.report.experiments import names
from kreduce.report.experiments.patches import Patcher, UnpatchableError
from kreduce.report.experiments.rewrites import SurvivingCode, rewrites

MAIN = """#include "my lib/wave.h"
#define N 4
kernel void k(global float2 *a, int n)
{
    int i = get_local_id(0); // é
    for (int j = 0; j < N; j++)
        a[i] += wave(a[i]);
    if (n) {
        a[i] = 1;
        barrier(CLK_GLOBAL_MEM_FENCE);
        a[i] += 2;
    }
}"""
WAVE = "float2 wave(float2 x) { return sin(x); }\n"


def patches(folder, newline="\n", header=WAVE):
    (folder / "my lib").mkdir(exist_ok=True)
    (folder / "my lib/wave.h").write_text(header, newline=newline)
    (folder / "k.cl").write_text(MAIN, newline=newline, encoding="utf-8-sig")
    program = Inputs.read(Settings(folder / "k.cl")).program(None)
    found = {each.summary: each for each in rewrites(SurvivingCode(program, program, None))}
    return Patcher(program, folder / "k.cl"), found


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("summary", "code"),
    [
        ("Call `sin()` lane by lane", "return (float2)(sin(x.s0), sin(x.s1));"),
        ("Write `sin()` as a formula", "float2 wave(float2 x) { return sin_float2(x); }"),
        ("Make the barrier unconditional", "= 1; } barrier(CLK_GLOBAL_MEM_FENCE); if (n) { a"),
        ("Add a barrier", "wave(a[i]); barrier(CLK_LOCAL_MEM_FENCE); if"),
        ("Make its variables `volatile`", "volatile int i"),
        ("Forbid unrolling", "#pragma unroll 1\nfor (int j = 0; j < 4"),
        ("Forbid inlining", "__attribute__((noinline)) float2 wave"),
    ],
)
def test_patch_applies_it(tmp_path, newline, summary, code):
    patcher, found = patches(tmp_path, newline)
    diff = patcher.patch(found[summary]).diff.encode()
    subprocess.run(["patch", "-p1", "--binary"], input=diff, cwd=tmp_path, check=True)
    text = Inputs.read(Settings(tmp_path / "k.cl")).program(None).source.text
    assert words(code) in words(text)
    assert compiles(text) == [True]
    assert "j < N; j++" in (tmp_path / "k.cl").read_text()


def test_a_formula_is_defined_in_the_header_that_calls_it(tmp_path):
    patcher, found = patches(tmp_path)
    (text,) = patcher.patch(found["Write `sin()` as a formula"]).texts.values()
    assert compiles(text, text + text.replace("wave", "again")) == [True, True]


def test_code_inside_a_macro_is_not_patched(tmp_path):
    header = "#define WAVE(v) return 2 * sin(v) + 1\nfloat2 wave(float2 x) { WAVE(x); }\n"
    patcher, found = patches(tmp_path, header=header)
    with pytest.raises(UnpatchableError):
        patcher.patch(found["Call `sin()` lane by lane"])


def test_every_name_of_the_users_goes_and_the_languages_stay():
    case = case_of(
        """#pragma acme_note
        typedef struct vec_acme { float2 x; int acme_f; } acme_t; enum { ACME };
        float acme_step(float step) { __acme_l: return step; } // acme
        __attribute__((reqd_work_group_size(1, 1, 1)))
        kernel void acme_k(global acme_t *acme_p, global acme_t *acme_q) {
            acme_p->x.x = acme_step(M_PI_F) + ACME; printf("/acme %d\\n", acme_q->acme_f);
        }""",
        'global = [1]\nargs = { acme_p.count = 1, acme_q.same_as = "acme_p" }',
    )
    renamed = names.renamed(case, names.substitutes(case))
    assert "acme" not in f"{renamed.source.text}{renamed.kernel}{renamed.launch}".lower()
    assert (renamed.tokens, compiles(renamed.source.text)) == (case.tokens, [True])
    assert '%d\\n"' in renamed.source.text
