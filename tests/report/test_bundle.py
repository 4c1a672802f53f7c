"""What a vendor gets. Each thing that must stay at home has the word `secret` in it."""

import json
import re
import shutil
import subprocess
import zipfile
from dataclasses import replace

import pytest
from support import case_of, contents, kreduce, result_of, write_case

from kreduce.api.reduction import reduce
from kreduce.execution.budget import Budget
from kreduce.inputs.settings import Settings
from kreduce.progress import Listener, ProgressTracker
from kreduce.report.experiments import privacy
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.private_parts import private_parts, without
from kreduce.report.options import ReportOptions
from kreduce.report.redaction import Redactor

pytestmark = pytest.mark.usefixtures("pocl_3_1")
POCL = "--device", "pocl"
ONLY_BUILT = 'kernel = "k"\nfailure.oracle = "compile"\n'
VARIABLES = '[env]\nAPI_TOKEN = "secret-123"\nMODELS = "/home/secret/models"\n'
# PoCL 3.1 defines this name as a macro, so the kernel does not build there.
CLASH = "typedef int INTTYPE;"
FILES = {"kernel.cl", "kernel.toml", "repro.c", "report.md", "report.html"}


def files_in(archive):
    with zipfile.ZipFile(archive) as packed:
        return {name.partition("/")[2]: packed.read(name).decode() for name in packed.namelist()}


def clean_files_in(archive):
    files = files_in(archive)
    assert {n for n in files if not n.startswith(("compiled/", "passing.cl"))} == FILES
    for name, text in files.items():
        assert not re.findall(r".*(?:secret|pytest-).*", text), name
    return files


def folder_with(tmp_path, source, launch):
    """An output folder whose case the user has written."""
    return write_case(tmp_path / "secret folder", source, launch).parent


def run_repro(files, folder):
    (folder / "repro.c").write_text(files["repro.c"])
    command = "cc -Wall -Wextra -Werror repro.c -lOpenCL && ./a.out portable"
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True).returncode


@pytest.mark.parametrize(
    "cpp", [(), pytest.param(("--cpp", "cpp -undef"), marks=pytest.mark.slow)], ids=["own", "cpp"]
)
def test_nothing_of_the_user_s_machine_reaches_an_archive(tmp_path, faulty_driver, cpp):
    home = tmp_path / "secret home"
    (headers := home / "secret include").mkdir(parents=True)
    (headers / "paths.h").write_text(
        'constant char here[] = __FILE__, data[] = "/home/secret/data"; // stays\n'
    )
    source = f"""#include "paths.h"
#line 40 "/home/secret/generated.cl"
{CLASH} // the secret type
int secret_helper(int x) {{ int secret_unset; return x ? x : secret_unset; }}
kernel void k(void) {{ }}
"""
    kernel = write_case(home, source, f'{ONLY_BUILT}options = "-DKEY=secret"\n{VARIABLES}')
    driver = shutil.copy(faulty_driver, home / "secret.so")
    (compiler := home / "cc").write_text('#!/bin/sh\necho "error: $0 is secret" >&2; exit 1\n')
    compiler.chmod(0o755)
    flags = "-I", headers, "--icd", driver, "--match", "combine|/home/secret", "--oracle", "compile"
    environment = {"CC": f"'{compiler}'"}
    done = kreduce(kernel, *flags, *cpp, "--keep", "stays", "--zip", **environment)
    folder = kernel.with_suffix(".reduced")
    assert f"For the vendor: {folder / 'bundle.zip'}" in done.stdout, done.stderr
    assert "secret" in (folder / "kernel.toml").read_text()
    assert "secret-123" not in (folder / "report.md").read_text()
    files = clean_files_in(folder / "bundle.zip")
    assert re.search(r'"paths.h",\s+data\[\] = "/xxxx/xxxxxx/xxxx"', files["kernel.cl"])
    assert "cannot combine" in files["report.md"] and "does not build" in files["report.md"]
    assert "the failure needs" not in done.stdout
    assert kreduce("report", folder, *cpp, "--anonymize", "--zip", **environment).returncode == 0
    files = clean_files_in(folder / "anonymized.zip")
    assert files == {name: data.decode() for name, data in contents(folder / "anonymized").items()}


def test_paths_go_from_a_kernel_that_keeps_its_macros(tmp_path):
    source = f"""// from /home/secret/k.cl
#line 7 "/home/secret work/secret.h"
#if 0
#include </opt/secret/x.h>
#error see C:\\Users\\secret\\notes
#endif
#define TYPE {CLASH}
TYPE /* C:\\secret */
kernel void k(void) {{ }}
"""
    launch = f'{ONLY_BUILT}options = "-DROOT=/home/secret -DKEY=secret"\n'
    folder = folder_with(tmp_path, source, launch)
    done = kreduce("report", folder, *POCL, "--zip")
    assert done.returncode == 0, done.stderr
    files = clean_files_in(folder / "bundle.zip")
    assert "repro.c is verified" in files["report.md"]
    assert run_repro(files, tmp_path) == 1


@pytest.mark.slow
def test_a_needed_variable_stays_and_is_named(tmp_path, faulty_driver):
    """The crash is simulated."""
    launch = f'global = [4]\nlocal = [4]\n{VARIABLES}FAULTY_BUG = "stray"\nLAST = "secret"\n'
    folder = folder_with(tmp_path, "kernel void stray(void) { }", launch)
    flags = "--icd", faulty_driver, "--zip"
    done = kreduce("report", folder, *flags, FAULTY_BUG="stray", LAST="secret")  # exported too
    assert "since the failure needs it: the variable FAULTY_BUG\n" in done.stdout, done.stderr
    files = clean_files_in(folder / "bundle.zip")
    assert '[env]\nFAULTY_BUG = "stray"\n\n' in files["kernel.toml"]
    assert '"FAULTY_BUG", "stray"' in files["repro.c"]
    assert "repro.c is verified" in files["report.md"]


def test_the_folder_s_own_repro_c_sets_no_needless_variable(tmp_path):
    folder = folder_with(tmp_path, f"{CLASH} kernel void k(void) {{ }}", ONLY_BUILT + VARIABLES)
    for flags in ([], ["--no-experiments"]):
        assert "repro.c is verified" in kreduce("report", folder, *POCL, *flags).stdout
        assert "secret" not in (folder / "repro.c").read_text()
    assert "secret-123" in (folder / "kernel.toml").read_text()


def test_a_variable_without_which_the_driver_does_not_start_is_no_lost_device(
    tmp_path, faulty_driver
):
    launch = f'{ONLY_BUILT}{VARIABLES}LD_LIBRARY_PATH = "{faulty_driver.parent}"\n'
    (icd := tmp_path / "by name.icd").write_text(faulty_driver.name)
    folder = folder_with(tmp_path, f"{CLASH} kernel void k(void) {{ }}", launch)
    flags = "--icd", icd, "--anonymize", "--no-experiments"
    recover = "--recover", f"touch '{tmp_path}/recovered'"
    done = kreduce("report", folder, *flags, *recover)
    assert "needs it: the variable LD_LIBRARY_PATH, INTTYPE\n" in done.stdout, done.stderr
    assert not (tmp_path / "recovered").exists()
    assert "secret" not in (folder / "anonymized/kernel.toml").read_text()


@pytest.mark.parametrize("needed", ["", "A", "H", "CF", "ABCDEFGH"])
def test_finding_the_needed_variables_takes_few_failing_runs(monkeypatch, needed):
    """The device is simulated."""
    failing = []

    def still_failing(experimenter, case, removed):
        if set(needed) <= dict(case.environment).keys():
            failing.append(case)
            return replace(experimenter, case=case)

    monkeypatch.setattr(privacy, "still_failing", still_failing)
    variables = tuple((name, "1") for name in "ABCDEFGH")
    case = replace(case_of("kernel void k(void) { }"), environment=variables)
    found = privacy.stripped(Experimenter(case, *[None] * 8))
    assert "".join(dict(found.experimenter.case.environment)) == needed
    assert found.kept == [f"the variable {name}" for name in needed]
    assert len(failing) <= len(needed) + 1


def test_an_option_goes_with_its_path_and_harmless_text_stays():
    source = '#define HALF(x) x/2\nkernel void k(void) { printf("%d / %d\\n", 1, 2); } // a / b\n'
    options = "-cl-std=CL2.0", "-s", "C:\\secret\\k.cl", "-g"
    case = replace(case_of(source), options=options)
    bare = without(case, private_parts(case))
    assert (bare.options, bare.source.text) == (("-cl-std=CL2.0", "-g"), source)


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("in /opt/secret sdk/secret/include/a.h:3", "in .../a.h:3"),
        ("in secret a.h:3", "in ... a.h:3"),
        ("in /srv/secret/a.h and C:\\Users\\secret\\b.h", "in a.h and b.h"),
        ("me@lab7:22 is down; lab7 too", "... is down; ... too"),
        ("`a/b/c` is 1/2", "`a/b/c` is 1/2"),
    ],
)
def test_a_driver_s_words_lose_folders_and_the_host(pocl, said, shown):
    device = replace(pocl.device, icd="/opt/secret sdk/lib/driver.so", host="me@lab7:22")
    assert Redactor(device)(said) == shown


@pytest.mark.parametrize("limit", [("--no-experiments",), ("--max-failures", "1")])
def test_without_runs_a_case_with_variables_is_not_packed(tmp_path, limit):
    folder = folder_with(tmp_path, f"{CLASH} kernel void k(void) {{ }}", ONLY_BUILT + VARIABLES)
    done = kreduce("report", folder, *POCL, "--zip", *limit)
    assert f"run: kreduce report '{folder}' --zip" in done.stdout, done.stderr
    assert not (folder / "bundle.zip").exists()


WHOLE = f"""{CLASH}
int secret_formula(int x) {{ return x * 7; }}
kernel void k(global int *out) {{ out[0] = secret_formula(out[1]); }}
"""
WITH_DATA = "global = [1]\nlocal = [1]\nargs.out = [3, 1, 4]\n"


def test_a_stopped_reduction_is_packed_only_when_the_user_asks_again(tmp_path):
    kernel = write_case(tmp_path, WHOLE, WITH_DATA)
    folder = kernel.with_suffix(".reduced")
    flags = kernel, *POCL, "--oracle", "compile", "--no-experiments"
    stopped = kreduce(*flags, "--max-failures", "2", "--anonymize", "--zip")
    assert result_of(kernel)["status"] == "stopped"
    assert f"run: kreduce report {folder} --anonymize --zip" in stopped.stdout
    assert not [*folder.glob("*.zip"), *folder.glob("anonymized")]

    (folder / "result.json").unlink()  # as after a kill
    for _ in range(2):
        packed = kreduce("report", folder, "--zip", "--no-experiments").stdout
        assert "41 of your source's 41 tokens, from 3 of its lines, and 12 bytes" in packed
        assert "The reduction was stopped early" in packed
    assert "secret_formula" in files_in(folder / "bundle.zip")["kernel.cl"]

    assert kreduce(*flags).returncode == 0
    assert not (folder / "bundle.zip").exists()
    packed = kreduce("report", folder, "--zip", "--no-experiments").stdout
    assert "11 of your source's 41 tokens" in packed and "stopped early" not in packed
    clean_files_in(folder / "bundle.zip")


def test_ctrl_c_leaves_no_bundle(tmp_path):
    class Interrupter(Listener):
        def update(self, progress):
            if progress.activity.startswith("delete") and not progress.tested:
                progress.activity = ""
                raise KeyboardInterrupt

    kernel = write_case(tmp_path, WHOLE, WITH_DATA)
    settings = Settings(kernel, device="pocl", oracle="compile")
    progress = ProgressTracker(Interrupter())
    result = reduce(settings, tmp_path / "out", ReportOptions(zip=True), progress, Budget(progress))
    assert (result.interrupted, result.shared) == (True, None)
    assert (tmp_path / "out/report.md").exists()
    assert json.loads((tmp_path / "out/result.json").read_text())["status"] == "stopped"
    assert not (tmp_path / "out/bundle.zip").exists()
