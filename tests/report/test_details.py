"""Tests the passing kernel, the compiled code and the stack, on real bugs of PoCL and Intel."""

import getpass
import json
import os
import re
import shutil
import subprocess
import zipfile

import pytest
from support import case_of, kreduce, words, write_case

from kreduce.execution.dumps import DumpFiles
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Device, Phase
from kreduce.execution.switches import DRIVERS, switches_of
from kreduce.report.cause import cause_of, minor, telling
from kreduce.report.difference import Difference
from kreduce.report.experiments import passing
from kreduce.report.experiments.finding import experiment, finding
from kreduce.report.redaction import Redactor
from kreduce.report.saved_report import FILE, SavedReport
from kreduce.report.stack import _shortened

NEGATION = """kernel void secret_recoil(global double *secret_out)
{
    double secret_pull = get_local_id(0);
    secret_pull = -secret_pull;
    barrier(CLK_LOCAL_MEM_FENCE);
    secret_out[get_local_id(0)] = secret_pull;
}
"""
ABORT = """kernel void k(global int *out, int budget, uint passes)
{
    while (1)
        if (passes) {
            barrier(CLK_GLOBAL_MEM_FENCE);
            if (budget)
                return;
            if (*out)
                return;
        }
}
"""


def reported(folder, *flags):
    done = kreduce("report", folder, *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((folder / "result.json").read_text())


def test_a_vendor_gets_the_pair_and_its_code_under_other_names(tmp_path, prefix_of):
    folder = tmp_path / "secret place"
    write_case(folder, NEGATION, "global = [2]\nlocal = [2]\nargs.secret_out.count = 2")
    (intel := tmp_path / "secret-driver").symlink_to(prefix_of("intel-2026.2"))
    result = reported(folder, "--icd", intel, "--anonymize", "--zip")
    own = (folder / result["passing"]).read_text()
    assert words(own) == words(NEGATION.replace("double secret_p", "volatile double secret_p"))
    assert result["compiled"] == ["compiled/kernel.s", "compiled/passing.s", "compiled/s.diff"]
    assert "secret_recoil" in (folder / "compiled/kernel.s").read_text()
    flags = "--launch", folder / "kernel.toml", "--icd", intel
    assert kreduce("check", folder / "passing.cl", *flags).returncode == 0

    with zipfile.ZipFile(folder / "anonymized.zip") as archive:
        files = {name.partition("/")[2]: archive.read(name).decode() for name in archive.namelist()}
    assert "volatile double v" in files["passing.cl"]
    assert "f1" in files["compiled/passing.s"] and files["compiled/s.diff"].startswith("--- kernel")
    for name, text in files.items():
        assert not re.search(rf"secret|/tmp|/{getpass.getuser()}\b", text), name
    assert files["report.md"].index("```diff") < files["report.md"].index("**Expected:**")


def test_a_crash_has_its_stack_its_ir_and_a_switch_that_cures_it(tmp_path, pocl_3_1):
    if not shutil.which("gdb"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs gdb")
    launch = "global = [1]\nlocal = [1]\nargs = { out = [1], budget = 0, passes = 1 }"
    write_case(tmp_path, ABORT, launch)
    (tmp_path / "compiled").write_text("mine")
    result = reported(tmp_path, "--device", "pocl")
    assert [each.read_text() for each in tmp_path.glob("previous-*/compiled")] == ["mine"]
    assert result["stack"].startswith("SIGABRT") and "libpocl" in result["stack"]
    assert "/usr/" not in result["stack"]
    assert "define void @_pocl_kernel_k" in (tmp_path / "compiled/passing.ll").read_text()
    assert "ret" in (tmp_path / "compiled/passing.s").read_text()
    assert "@k(" in (tmp_path / "compiled/kernel.front-end.ll").read_text()
    (switch,) = (each for each in result["findings"] if each["topic"] == "switch")
    # PoCL 3.1 lacks the method cbs, which comes first on later releases.
    assert [(run["change"], run["result"]) for run in switch["runs"]] == [
        ("with `POCL_WORK_GROUP_METHOD=loops`", "passes")
    ]


def test_only_a_job_s_own_dumps_are_taken_and_unreadable_ones_are_passed_over(tmp_path):
    (tmp_path / "earlier.s").write_text("earlier")
    (tmp_path / "again.s").write_text("old")
    os.utime(tmp_path / "again.s", (0, 0))
    dumps = DumpFiles(tmp_path, {"s": "*.s", "bin": "*.bin", "o": "*.o", "ll": "*.bc"})
    (tmp_path / "again.s").write_text("new\0")
    (tmp_path / "a.bin").write_bytes(b"\1\0\2")
    (tmp_path / "a.bc").write_bytes(b"BC\xc0\xde damaged")
    subprocess.run(
        ["cc", "-xc", "-c", "-", "-o", tmp_path / "a.o"], input=b"void f(){}", check=True
    )
    texts = dumps.texts(os.environ)
    assert (texts.keys(), texts["s"]) == ({"s", "o"}, "new")
    assert "<f>:" in texts["o"] and tmp_path.name not in texts["o"]


@pytest.mark.parametrize(
    ("platform", "kind", "name"),
    [
        ("Intel(R) OpenCL", "CPU", "intel-cpu"),
        ("Intel(R) OpenCL Graphics", "GPU", "intel-gpu"),
        ("AMD Accelerated Parallel Processing", "GPU", "rocm"),
        ("NVIDIA CUDA", "GPU", "nvidia"),
        ("rusticl", "CPU", "rusticl"),
        ("Clover", "GPU", "clover"),
    ],
)
def test_each_driver_gets_its_own_switches_and_no_gpu_is_launched_for_a_dump(platform, kind, name):
    found = switches_of(Device("any", platform, "1", kind))
    assert found is DRIVERS[name] and found.source and not found.dump.needs_a_launch
    assert not switches_of(Device("any", "Portable Computing Language", "1", "GPU")).dump


@pytest.mark.parametrize(
    ("new", "said"),
    [
        ("a;\nuint x = -y;", "with `uint` in place of `int` in line 2"),
        ("a;\nint x = y;", "without `-` in line 2"),
        ("a;\nvolatile int x = -y;", "with `volatile` added in line 2"),
        ("a;\nint x = (-y);", "with `(-y)` in place of `-y` in line 2"),
        ("b;\nint x = y;", "with the change in passing.cl"),
    ],
)
def test_a_difference_in_words(new, said):
    difference = Difference("a;\nint x = -y;", new)
    assert difference.in_words.startswith(said)
    assert ["".join(text for text, _ in line) for line in difference.marked[1]] == new.split("\n")


def test_each_small_edit_changes_one_token():
    case = case_of(ABORT.replace("(*out)", "(*out + 3e7f * sin(2.f) < -budget)"))
    kinds = passing._smaller_floats, passing._similar_tokens, passing._other_integers
    kinds += passing._deletions, passing._zeros
    said = [
        Difference(case.source.text, case.source.spliced([splice]).text).in_words
        for kind in kinds
        for splice in kind(case.program)
    ]
    pattern = r"(with `[^ ]+` in place of|without) `[^ ]+` in line \d+ of the reduced kernel"
    assert all(re.fullmatch(pattern, each) for each in said)
    assert said[0].startswith("with `3e6f` in place of `3e7f`")


def test_the_cause_is_one_sentence_and_what_tells_nothing_is_set_apart():
    good, bad = experiment("a", "passes"), experiment("b", "fails")
    findings = [
        finding("call", "Call.", [good], need="`f()` at k:1"),
        finding("lanes", "Lanes.", [good], need="`f()` at k:1 on the fourth lane"),
        finding("optimization", "It also fails.", [bad]),
        finding("barrier", "Barrier.", [good], need="the barrier at k:2"),
        finding("device", "On another, it passes.", [good]),
    ]
    hang = Failure(Kind.HANG, Phase.RUNNING)
    assert cause_of(hang, "", SavedReport(findings=findings)) == (
        "The hang needs `f()` at k:1 on the fourth lane and the barrier at k:2."
    )
    assert (len(telling(findings)), minor(findings)) == (3, [findings[2]])
    assert cause_of(hang, "", SavedReport(findings=findings[2:3])) is None


def test_a_frame_loses_its_arguments_and_keeps_its_library():
    frame = "llvm::Pass<A<B, C>, D>::run(std::function<void (int)>&) const () from /lib/x (1).so"
    assert _shortened(frame) == "llvm::Pass::run const from /lib/x (1).so"


def test_code_loses_its_paths_and_keeps_its_escapes():
    code = '@lut = c"\\01\\02\\08"\n.ascii "\\001\\002" // a/b/c\n'
    paths = '.file "/home/me/src/k.cl" "C:\\\\Users\\\\Jo Doe\\\\k.cl"'
    redactor = Redactor(Device("any", "any", "1", "CPU"))
    assert redactor.in_code(code + paths) == code + '.file "k.cl" "k.cl"'


def test_a_stored_name_cannot_lead_out_of_the_folder(tmp_path):
    for name, is_kept in (("kernel.s", True), ("../../escaped", False)):
        (tmp_path / FILE).write_bytes(SavedReport(compiled={name: "text"}).as_file()[FILE])
        assert bool(SavedReport.load(tmp_path).compiled) == is_kept
