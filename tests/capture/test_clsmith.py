"""Kernels with CLSmith's launch comment. They are model-written, and not generated."""

import json
import re

import numpy as np
import pytest
from support import kreduce

from kreduce.capture import importing
from kreduce.capture.case_folder import CaseFolder
from kreduce.capture.draft import Choice
from kreduce.errors import InputError
from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings

FLAGS = "--atomics 3 ---atomic_reductions ---fake_divergence ---inter_thread_comm ---emi"
SIZES = "-g 4,6,1 -l 2,3,1"
KERNEL = f"""// {FLAGS} {SIZES}
#include "CLSmith.h"
__kernel void entry(__global ulong *result, __global volatile uint *counters, // one, two (three)
    __global volatile uint *specials, __global volatile int *sums, __global int *emi,
    __global int *sequence, __global long *shared)
{{
    size_t i = ITEM;
    atomic_add(&specials[11], counters[11]);
    result[i] = sums[3] + emi[emi[1] + 0] + sequence[sequence[0] - 5] + shared[i];
}}
"""
HEADER = "#define ITEM (get_global_id(1) * 4 + get_global_id(0))\n"
BUFFERS = {
    "result": np.zeros(24, "u8"),
    "counters": np.zeros(12, "u4"),
    "specials": np.zeros(12, "u4"),
    "sums": np.zeros(4, "i4"),
    "emi": np.arange(1024, 0, -1, "i4"),
    "sequence": np.arange(10, 16, dtype="i4"),
    "shared": np.ones(24, "i8"),
}
PLAIN = "kernel void entry(global ulong *result) {}"


def written(folder, text=KERNEL):
    folder.mkdir(exist_ok=True)
    (folder / "CLSmith.h").write_text(HEADER)
    (folder / "k.cl").write_bytes(text.encode())
    return folder / "k.cl"


def launch_of(path):
    inputs = Inputs.read(Settings(path))
    program = inputs.program(None)
    return inputs.launch_file.launch(program, program.kernels["entry"])


@pytest.mark.parametrize("is_imported", [False, True])
@pytest.mark.parametrize(
    "text",
    [KERNEL, "\ufeff" + KERNEL.replace("\n", "\r\n"), KERNEL.replace(" ---emi -g", "\t---EMI  -G")],
    ids=["plain", "windows", "retyped"],
)
def test_every_buffer_is_filled_as_the_launcher_does(tmp_path, text, is_imported):
    path = written(tmp_path / "my café", text)
    if is_imported:
        folder = CaseFolder(tmp_path / "case")
        path = importing.write(importing.read(path, Choice()), Settings(path), folder).source
    launch = launch_of(path)
    assert (launch.global_size, launch.local_size) == ((4, 6, 1), (2, 3, 1))
    assert [(each.name, each.data) for each in launch.arguments] == [
        (name, values.tobytes()) for name, values in BUFFERS.items()
    ]


def test_the_launchers_defaults_and_options(tmp_path):
    path = written(tmp_path, f"// ---disable_opts ---disable_fake -i inc\n{PLAIN}")
    inputs = Inputs.read(Settings(path))
    assert inputs.options == ("-w", "-cl-opt-disable")
    assert inputs.flags() == [f"-I{tmp_path / 'inc'}", "-DNO_FAKE_DIVERGENCE"]
    assert (launch_of(path).global_size, launch_of(path).local_size) == ((1024,), (32,))


@pytest.mark.parametrize(
    "text",
    [
        f"// -*- mode: c -*-\n{PLAIN}",
        f"// Build it with -g 4\n{PLAIN}",
        f"\n// {SIZES}\n{PLAIN}",
        f"// {SIZES}\n{PLAIN.replace('entry', 'other')}",
    ],
)
def test_other_comments_are_only_comments(tmp_path, text):
    path = written(tmp_path, text)
    assert Inputs.read(Settings(path)).launch_file is None
    with pytest.raises(InputError, match="not a format that kreduce imports"):
        importing.read(path, Choice())


def test_a_launch_file_or_a_script_wins_over_the_comment(tmp_path):
    path = written(tmp_path, f"// -g broken\n{PLAIN}")
    assert Inputs.read(Settings(path, script="true")).launch_file is None
    path.with_suffix(".toml").write_text("global = [7]\nargs.result = [0]")
    assert launch_of(path).global_size == (7,)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("---emi", "---emu", "unknown flag '---emu'; did you mean '---emi'"),
        ("---emi", "", "its flags give 6 buffers, but entry takes 7"),
        ("4,6,1", "4,six,1", "-g has '4,six,1'"),
        ("4,6,1", "4,6,1,1", "-g has '4,6,1,1'"),
        ("2,3,1", "2,0,1", "-l has '2,0,1'"),
        ("2,3,1", "2,3", "-g has 3 sizes and -l has 2"),
        ("2,3,1", "3,3,1", "-l [3, 3, 1] does not divide -g [4, 6, 1]"),
        (" 2,3,1", "", "-l has no value"),
        ("--atomics 3", "--atomics", "--atomics has '---atomic_reductions'"),
        ("4,6,1", "40000,60000,1", "over 1 GB"),
    ],
)
def test_a_damaged_comment_gives_one_line(tmp_path, old, new, message):
    path = written(tmp_path, KERNEL.replace(old, new))
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        Inputs.read(Settings(path))
    assert re.fullmatch(rf"{re.escape(str(path))}:1: .+; .+", str(caught.value))


def test_a_batch_runs_it_within_bounds_and_names_a_missing_header(tmp_path):
    written(tmp_path / "good")
    written(tmp_path / "bad", KERNEL.replace("CLSmith.h", "gone/CLSmith.h"))
    done = kreduce("batch", ".", "-o", "out", cwd=tmp_path)
    assert done.returncode == 2
    bad, good = json.loads((tmp_path / "out/summary.json").read_text())["inputs"]
    assert bad["text"].startswith("bad/k.cl:2: cannot find the include file")
    assert good["text"].endswith("its output agrees with the reference's.")
