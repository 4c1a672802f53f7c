"""Capture and import leave the user's files and caches as they are."""

from pathlib import Path

import pytest
from support import kreduce

from kreduce.capture.caches import without_kernel_caches
from kreduce.capture.case_folder import CaseFolder
from kreduce.errors import InputError


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_switches_win_over_the_users_values(tmp_path):
    own = {
        "HOME": str(tmp_path),
        "OPENCV_OPENCL_CACHE_ENABLE": "1",
        "CLFFT_CACHE_PATH": "/fft",
        "AF_JIT_KERNEL_CACHE_DIRECTORY": "/fire",
    }
    variables = without_kernel_caches(own, tmp_path)
    assert (variables["OPENCV_OPENCL_CACHE_ENABLE"], variables["PYOPENCL_NO_CACHE"]) == ("0", "1")
    assert not variables.keys() & {"CLFFT_CACHE_PATH", "XDG_CACHE_HOME"}
    fresh = Path(variables["AF_JIT_KERNEL_CACHE_DIRECTORY"])
    assert (fresh.parent, list(fresh.iterdir())) == (tmp_path, [])


def test_a_program_sees_all_caches_but_those_of_kernels(tmp_path):
    cache = tmp_path / "my [cache]"
    hidden = "hashcat/kernels/m0.kernel", "darktable/cached_v3_kernels_for_GPU/basic.bin"
    for name in (*hidden, "darktable/thumbnails/1.jpg", "models/weights"):
        (cache / name).parent.mkdir(parents=True)
        (cache / name).write_text("old")
    before = contents(cache)
    script = (
        'echo $OPENCV_OPENCL_CACHE_ENABLE; cd "$XDG_CACHE_HOME"; find -L . -type f | sort; '
        f"mkdir -p hashcat/kernels; echo new > {hidden[0]}"
    )
    done = kreduce("capture", "--", "sh", "-c", script, cwd=tmp_path, XDG_CACHE_HOME=str(cache))
    assert done.stdout.split() == ["0", "./darktable/thumbnails/1.jpg", "./models/weights"]
    assert contents(cache) == before


def test_files_that_the_program_writes_into_the_folder_stay(tmp_path, application):
    names = "kernel.cl", "alone.toml", "recording/take.wav", "recording/data/notes"
    script = f'echo mine | tee {" ".join(names)}; "$0" many 2 32'
    flags = "--no-replay", "-o", "."
    done = kreduce("capture", *flags, "--", "sh", "-c", script, application, cwd=tmp_path)
    assert "Saved as kreduce-capture/kernel.cl" in done.stderr
    left = {k: v for k, v in contents(tmp_path).items() if not k.startswith("kreduce-capture/")}
    assert left == dict.fromkeys(names, b"mine\n")
    assert "void add(" in (tmp_path / "kreduce-capture/kernel.cl").read_text()


def test_a_capture_of_nothing_removes_only_its_own_folders(tmp_path):
    (tmp_path / "mine").mkdir()
    for output, command in (("mine", "true"), ("new/deep", "true"), ("kept", "touch kept/log")):
        done = kreduce("capture", "-o", output, "--", *command.split(), cwd=tmp_path)
        assert (done.returncode, "saw none of its OpenCL calls" in done.stderr) == (2, True)
    left = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*"))
    assert left == ["kept", "kept/log", "mine"]


def test_an_import_refuses_a_folder_in_use(tmp_path):
    (tmp_path / "kernel.cl").write_text("kernel void k() {}")
    (tmp_path / "run.sim").write_text("kernel.cl\nk\n1 1 1\n1 1 1\n")
    before = contents(tmp_path)
    for output in (".", "missing/.."):
        done = kreduce("import", "run.sim", "-o", output, cwd=tmp_path)
        assert (done.returncode, "it is not empty" in done.stderr) == (2, True)
    assert (contents(tmp_path), len(list(tmp_path.iterdir()))) == (before, 2)


def test_a_case_replaces_no_file_and_undoes_only_its_own(tmp_path):
    folder = CaseFolder.new(tmp_path / "out", Path("unused"))
    folder.write("include/a/b.h", b"ours")
    for name in ("kernel.toml", "include/theirs.h"):
        (folder.path / name).write_bytes(b"theirs")
    with pytest.raises(InputError, match=r"kernel\.toml: another file has this name"):
        folder.write("kernel.toml", b"ours")
    folder.undo()
    assert contents(folder.path) == {"kernel.toml": b"theirs", "include/theirs.h": b"theirs"}
    assert not (folder.path / "include/a").exists()
