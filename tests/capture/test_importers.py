"""The readers of other tools' files. The fixtures are model-written."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from struct import pack

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import kreduce

from kreduce.capture import intercept, oclgrind_sim, piglit
from kreduce.capture.draft import Choice, Draft, DraftArgument
from kreduce.capture.importing import as_a_case
from kreduce.case.launch import MAX_DATA_BYTES, Image, Sampler
from kreduce.errors import InputError
from kreduce.inputs.settings import Settings

KERNEL = "kernel void blend(global int *out) {}\n"
A, B, C = (pack("Q", handle) for handle in (0xA0, 0xB0, 0xC0))
DUMP = "Pre/Enqueue_0012_Kernel_blend_Arg_"
CAPTURE = {
    "kernel.cl": f"{KERNEL}\0",
    "kernelName.txt": "blend",
    "buildOptions.txt": "-DN=4 -w\n",
    "worksizes.txt": "8 2 \n0 0 \n0 1 \n",
    "enqueueNumber.txt": "12\n",
    "Argument0.bin": A,
    f"{DUMP}0_Buffer_0003.bin": b"abcd",
    "SVM_Arg_Offset_0.txt": "0\n",
    "Argument1.bin": A,
    f"{DUMP}1_Buffer_0003.bin": b"abcd",
    "Argument2.bin": pack("f", 0.5),
    "Local3.txt": "64",
    "Argument4.bin": B,
    "Image_MetaData_4.txt": f"2\n1\n3\n4\n64\n64\n{0x10D2}\n{0x10B6}\n{0x10F3}",
    f"{DUMP}4_Image_0004_2x1x3_32bpp.raw": bytes(range(24)),
    "Argument5.bin": C,
    "Sampler5.txt": "CL_SAMPLER_NORMALIZED_COORDS = CL_FALSE, "
    "CL_SAMPLER_ADDRESSING_MODE = CL_ADDRESS_CLAMP, CL_SAMPLER_FILTER_MODE = CL_FILTER_LINEAR",
    "Argument6.bin": bytes(8),
}
SIM = {
    "t.sim": """# remarks may hold <anything>
k.cl
mix   # the kernel
4 2 1
2 1 1
<size=16 dump> 1 -1 010
  4
<size=8 ushort hex dump ro> ff 0x10 # more on the next line
  A 0
<size=1024 float range=0.1:0.1:25.6 dump>
<size=5 char range=6:-3:-6 dump>
<size=24 fill=-2.5e3 dump>
<size=8 uchar fill=7f hex dump wo>
<size=32>
<null>
<size=8 noinit>
<size=16> 1 2 3 0
""",
    "k.cl": """typedef struct { int a, b; } Pair;
kernel void mix(global uint *a, global int *b, constant float *c, global char *d, global double *e,
                global Pair *f, local int *tile, global int *none, global int *raw, int3 v) {}
""",
}
SECTIONS = """
# a remark
[config]
kernel_name: blend
build_options: -D N=4
clc_version_min: 20
dimensions: 2
global_size: 4 2 0

[test]
name: first
arg_out: 0 buffer int[2] 7 7
arg_in:  0 buffer int[2] 010 \\ # continued
                         -0x2
arg_in:  1 float3 1 2 3
arg_in:  2 buffer int[4] NULL
arg_out: 3 buffer uchar[2] repeat 1 tolerance 1

[ test ]
kernel_name: look
local_size: NULL
global_offset: 1 0 0
arg_in: 0 image uchar2 repeat 1 2 3 image_type 2d image_width 2 image_height 1 \\
          image_channel_order rg image_channel_data_type unorm_int8
arg_in: 1 sampler normalized_coords 1 addressing_mode repeat filter_mode linear
"""
COMMENTED = {"t.cl": f"/*!{SECTIONS}!*/\n{KERNEL}"}
STANDALONE = {"t.program_test": f"{SECTIONS}[program source]\n#define M 1\n{KERNEL}"}
FORMATS = {
    "intercept": (intercept, CAPTURE, ""),
    "sim": (oclgrind_sim, SIM, "t.sim"),
    "comment": (piglit, COMMENTED, "t.cl"),
    "program_test": (piglit, STANDALONE, "t.program_test"),
}


def write(folder, files):
    for name, content in files.items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def launch_of(reader, path, *choice):
    assert reader.recognizes(path)
    (launch,) = reader.read(path, Choice(*choice)).launches
    return launch


def test_a_capture_gives_every_kind_of_argument(tmp_path):
    launch = launch_of(intercept, write(tmp_path, CAPTURE))
    assert (launch.units[0].text, launch.units[0].options) == (KERNEL.encode(), "-DN=4 -w")
    assert (launch.global_size, launch.local_size, launch.offset) == ((8, 2), None, (0, 1))
    image = Image("", (2, 1, 3), "BGRA", "UNORM_INT8")
    assert launch.arguments == (
        *[DraftArgument(A, contents=b"abcd", identity=A)] * 2,
        DraftArgument(pack("f", 0.5)),
        DraftArgument(size=64),
        DraftArgument(B, contents=bytes(range(24)), detail=image, identity=B),
        DraftArgument(C, detail=Sampler(False, "CLAMP", "LINEAR")),
        DraftArgument(bytes(8)),
    )


def test_what_a_capture_cannot_say_is_a_problem_of_that_argument(tmp_path):
    packed = CAPTURE["Image_MetaData_4.txt"].replace(str(0x10D2), str(0x10D4))
    changes = {"SVM_Arg_Offset_0.txt": "1", "Argument2.bin": None, "Image_MetaData_4.txt": packed}
    arguments = launch_of(intercept, write(tmp_path, CAPTURE | changes)).arguments
    assert arguments[0].contents == b"bcd"
    assert [index for index, each in enumerate(arguments) if each.problem] == [1, 2, 4]


@pytest.mark.parametrize(
    "dump",
    [
        "Replay/Enqueue_12/Buffer0.bin",
        "memDumpPreEnqueue/Enqueue_0012_Kernel_blend_Arg_0_Buffer_0003.bin",
    ],
)
def test_older_layouts_of_a_capture(tmp_path, dump):
    kept = ("kernel.cl", "buildOptions.txt", "worksizes.txt", "enqueueNumber.txt", "Argument0.bin")
    write(tmp_path / "Replay/Enqueue_12", {n: CAPTURE[n] for n in kept} | {"knlName.txt": "blend"})
    other = "memDumpPreEnqueue/Enqueue_0013_Kernel_blend_Arg_0_Buffer_0003.bin"
    launch = launch_of(intercept, write(tmp_path, {dump: b"mine", other: b"next"}))
    assert (launch.kernel, launch.arguments[0].contents) == ("blend", b"mine")


def test_one_launch_is_chosen_among_several(tmp_path):
    for number, kernel in ((2, "blend"), (9, "look"), (10, "blend")):
        folder = tmp_path / f"app/Replay/Enqueue_{number}_{kernel}"
        write(folder, CAPTURE | {"kernelName.txt": kernel})
    chosen = [launch_of(intercept, tmp_path, *c).origin.name for c in ((), ("look",), ("blend", 1))]
    assert chosen == ["Enqueue_10_blend", "Enqueue_9_look", "Enqueue_2_blend"]
    assert "Enqueue_10_blend" in intercept.read(tmp_path, Choice()).notes[0]
    with pytest.raises(InputError, match="did you mean 'blend'"):
        intercept.read(tmp_path, Choice("blnd"))


def test_a_sim_file_gives_every_kind_of_argument(tmp_path):
    launch = launch_of(oclgrind_sim, write(tmp_path, SIM) / "t.sim")
    assert (launch.kernel, launch.global_size, launch.local_size) == ("mix", (4, 2, 1), (2, 1, 1))
    assert launch.arguments[0] == DraftArgument(contents=pack("4i", 1, -1, 10, 4))
    rest = (
        DraftArgument(size=32),
        DraftArgument(),
        DraftArgument(contents=bytes(8)),
        DraftArgument(pack("4i", 1, 2, 3, 0)),
    )
    assert launch.arguments[6:] == rest


@pytest.mark.skipif(not shutil.which("oclgrind-kernel"), reason="needs Oclgrind")
def test_a_sim_file_holds_the_bytes_that_oclgrind_finds(tmp_path):
    write(tmp_path, SIM)
    command = ["oclgrind-kernel", "--global-mem", "t.sim"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    rows = re.findall(r"^ *[0-9A-F]+:((?: [0-9A-F]{2})+)$", done.stdout, re.MULTILINE)
    arguments = launch_of(oclgrind_sim, tmp_path / "t.sim").arguments
    ours = b"".join(each.contents for each in arguments[:6])
    assert bytes.fromhex("".join(rows))[: len(ours)] == ours
    assert np.frombuffer(arguments[2].contents, "f4")[-1] != np.float32(25.6)  # it adds steps up


def test_a_sim_files_program_may_be_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"k.cl": SIM["k.cl"], "runs/t.sim": SIM["t.sim"]}))
    assert launch_of(oclgrind_sim, Path("runs/t.sim")).units[0].text == SIM["k.cl"].encode()


@pytest.mark.parametrize("files", [COMMENTED, STANDALONE])
def test_piglit_tests_are_chosen_by_kernel_or_number(tmp_path, files):
    path = write(tmp_path, files) / next(iter(files))
    first, second = launch_of(piglit, path), launch_of(piglit, path, "look")
    assert second == launch_of(piglit, path, None, 2)
    assert piglit.read(path, Choice()).notes == ("took test 1 of 2 (first)",)
    assert first.units[0].text.endswith(KERNEL.encode())
    assert first.units[0].options == "-D N=4 -cl-std=CL2.0"
    assert (first.kernel, first.global_size, first.local_size) == ("blend", (4, 2), (1, 1))
    assert first.arguments == (
        DraftArgument(size=8, contents=pack("2i", 8, -2)),
        DraftArgument(pack("4f", 1, 2, 3, 0)),
        DraftArgument(size=16),
        DraftArgument(size=2, contents=bytes(2)),
    )
    assert (second.local_size, second.offset) == (None, (1, 0))
    assert second.arguments == (
        DraftArgument(contents=b"\1\2\3\1", detail=Image("image2d_t", (2, 1), "RG", "UNORM_INT8")),
        DraftArgument(detail=Sampler(True, "REPEAT", "LINEAR")),
    )


def test_a_piglit_file_without_tests_is_only_built(tmp_path):
    write(tmp_path, {"t.program_test": "[config]\nprogram_source_file: a b.inc", "a b.inc": KERNEL})
    launch = launch_of(piglit, tmp_path / "t.program_test")
    assert (launch.units[0].text, launch.kernel, launch.global_size) == (KERNEL.encode(), "", None)


@pytest.mark.parametrize("comment", ["", "/*! Adds. !*/", "/*! \\brief Reads\n[config]\n*/"])
def test_an_ordinary_kernel_is_not_recognized(tmp_path, comment):
    write(tmp_path, {"k.cl": comment + KERNEL})
    for path in (tmp_path / "k.cl", tmp_path, tmp_path / "missing"):
        assert not any(reader.recognizes(path) for reader, _, _ in FORMATS.values())


@pytest.mark.parametrize("format_", FORMATS)
def test_files_from_windows_read_the_same(tmp_path, format_):
    def as_on_windows(text):
        data = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
        return data.replace(b"remark", "détail".encode("cp1252"))

    def renamed(name):
        return name if name == "k.cl" else re.sub(r"\.\w+$", lambda suffix: suffix[0].upper(), name)

    reader, files, name = FORMATS[format_]
    other = {renamed(n): as_on_windows(c) if isinstance(c, str) else c for n, c in files.items()}
    clean = launch_of(reader, write(tmp_path / "a", files) / name)
    launch = launch_of(reader, write(tmp_path / "my café", other) / renamed(name))
    assert replace(launch, origin=clean.origin, units=clean.units) == clean
    assert re.sub(rb"d\W+tail", b"remark", launch.units[0].text) == clean.units[0].text


@pytest.mark.parametrize(
    ("format_", "file", "old", "new", "message"),
    [
        ("intercept", "worksizes.txt", "0 1 ", "", "worksizes.txt: does not hold"),
        ("intercept", "worksizes.txt", "0 0", "0 x", "worksizes.txt:2: "),
        ("intercept", "kernel.cl", KERNEL, "", "holds SPIR-V, but no source"),
        ("intercept", "Image_MetaData_4.txt", "2\n1", "3\n1", "has 24 bytes, but the image takes"),
        ("sim", "k.cl", "typedef", "\3\2#\7", "t.sim:2: .* is a compiled program"),
        ("sim", "t.sim", "mix ", "mux ", "t.sim:3: .*did you mean 'mix'"),
        ("sim", "t.sim", "  4\n", "", "t.sim:7: .* is no uint"),
        ("sim", "t.sim", "6:-3:-6", "6:-3:-9", "t.sim:11: .* does not give 5 values"),
        ("sim", "t.sim", "uchar ", "", "t.sim:13: the values of f have no type"),
        ("sim", "t.sim", "size=24", "size=8000000000", "t.sim:12: arguments hold over 1 GB"),
        ("sim", "t.sim", "3 0\n", "3 0\n5", "t.sim:18: '5' follows the last argument"),
        ("comment", "t.cl", "!*/", "", "t.cl:1: this comment never ends"),
        ("comment", "t.cl", "1 2 3\n", "1 2\n", "t.cl:15: has 2 values; give 3"),
        ("comment", "t.cl", "uchar[2]", "uchar[8000000000]", "t.cl:17: arguments hold over 1 GB"),
        ("program_test", "t.program_test", "source]", "binary]", ":26: the program is a binary"),
    ],
)
def test_damage_is_named(tmp_path, format_, file, old, new, message):
    reader, files, name = FORMATS[format_]
    write(tmp_path, files | {file: files[file].replace(old, new), "kernel.spv": b"\3\2#\7"})
    with pytest.raises(InputError, match=message):
        reader.read(tmp_path / name, Choice())


def test_a_capture_that_is_too_large_is_refused_unread(tmp_path):
    with (write(tmp_path, CAPTURE) / f"{DUMP}1_Buffer_0003.bin").open("wb") as file:
        file.truncate(MAX_DATA_BYTES)
    with pytest.raises(InputError, match="over 1 GB"):
        intercept.read(tmp_path, Choice())


CHOICES = [Choice(), Choice(), Choice(number=2)]
INSERTS = [b"", b"-", b"0", b"9" * 30, b"\n", b" ", b"\0", b"\xff", b"\\", b"<", b"[", b"nan", b"x"]


@pytest.mark.parametrize("format_", FORMATS)
@settings(max_examples=150)
@given(st.data())
def test_any_damage_gives_a_draft_or_one_line(format_, data):
    reader, files, name = FORMATS[format_]
    file = data.draw(st.sampled_from(sorted(files)))
    content = files[file].encode() if isinstance(files[file], str) else files[file]
    start = data.draw(st.sampled_from(range(len(content) + 1)))
    rest = content[start + data.draw(st.integers(0, 8)) :]
    spliced = content[:start] + data.draw(st.sampled_from(INSERTS) | st.binary(max_size=2)) + rest
    damaged = data.draw(st.sampled_from([spliced, spliced, spliced, content[:start], None]))
    with tempfile.TemporaryDirectory() as folder:
        path = write(Path(folder), files | {file: damaged}) / name
        reader.recognizes(path)
        try:
            assert isinstance(reader.read(path, data.draw(st.sampled_from(CHOICES))), Draft)
        except InputError as error:
            assert re.fullmatch(rf"{re.escape(folder)}.*: .+; .+", str(error))


def test_the_commands_take_a_sim_file(tmp_path):
    (tmp_path / "k.cl").write_text("kernel void k(global int *out, int at) { out[at] = 1; }")
    lines = "k.cl", "k", "1 1 1", "1 1 1", "<size=8 fill=0>", "<size=4> 2"
    (tmp_path / "a run.sim").write_text("\r\n".join(lines))
    assert kreduce("import", "a run.sim", cwd=tmp_path).returncode == 0
    assert (
        'at = { type = "int", value = 2 }' in (tmp_path / "a run.imported/kernel.toml").read_text()
    )
    done = kreduce("check", "a run.sim", cwd=tmp_path)
    assert (done.returncode, "Invalid write" in done.stdout) == (6, True)


def test_a_copy_of_an_imported_file_gets_its_own_headers(tmp_path, monkeypatch):
    cases = set()
    for name in "ab":
        (folder := tmp_path / name).mkdir()
        monkeypatch.chdir(folder)
        Path("k.cl").write_text('#include "n.h"\nkernel void k(global int *out) { *out = N; }')
        Path("n.h").write_text("#define N 1")
        Path("k.sim").write_text("k.cl\nk\n1 1 1\n1 1 1\n<size=4 fill=0>")
        cases.add(as_a_case(Settings(Path("k.sim")), tmp_path, print).source)
    assert len(cases) == 2
