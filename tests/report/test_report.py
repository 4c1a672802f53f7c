"""The end of a reduction, as a user sees it, on a real PoCL bug."""

import json
import re
import shutil
import subprocess
import zipfile
from html.parser import HTMLParser

import pytest
from support import kreduce, result_of, write_case

POCL = "--device", "pocl"
HOSTILE = "</div><script>document.title = 'run'</script> ``` café"
HEADER = "typedef struct { int acme_bin[2]; } AcmeTally;\r\n"
SOURCE = f"""\ufeff#include "acme types.h"
// Acme's own. {HOSTILE}
kernel void acme_bump(global int *acme_out, AcmeTally acme_tally)
{{
    int acme_id = get_global_id(0);
    acme_tally.acme_bin[acme_out[acme_id]] += 1;
    acme_out[acme_id] = acme_tally.acme_bin[0];
}}""".replace("\n", "\r\n")
LAUNCH = "global = [2]\nlocal = [2]\nargs = { acme_out.count = 2, acme_tally.value = {} }\n"


@pytest.fixture(scope="module")
def kernel(tmp_path_factory, pocl_3_1):
    folder = tmp_path_factory.mktemp("acme's work")
    (folder / "acme types.h").write_bytes(HEADER.encode())
    (folder / "acme.toml").write_text(LAUNCH)
    (path := folder / "acme.cl").write_bytes(SOURCE.encode())
    done = kreduce(path, *POCL, "--anonymize", "--zip")
    assert done.returncode == 0, done.stderr
    return path


def copy_of(kernel, tmp_path):
    return shutil.copytree(kernel.with_suffix(".reduced"), tmp_path / "copy")


def files_in(archive):
    with zipfile.ZipFile(archive) as packed:
        return {name.partition("/")[2]: packed.read(name).decode() for name in packed.namelist()}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.attributes = [], "", set()
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def check_findings(kernel):
    result = result_of(kernel)
    (found,) = (each for each in result["findings"] if each["topic"] == "arguments")
    assert ("`acme_tally`" in found["text"], found["line"]) == (True, 3)
    assert [run["result"] for run in found["runs"]] == ["passes"]
    assert all(each["runs"] for each in result["findings"])
    assert (result["experiments_complete"], result["repro"]["verified"]) == (True, True)


def check_patch(kernel, tmp_path):
    mine = shutil.copytree(kernel.parent, tmp_path / "mine")
    patch = kernel.with_suffix(".reduced") / "workaround.patch"
    subprocess.run(["patch", "-p1", "--binary", "-d", mine, "-i", patch], check=True)
    patched = (mine / kernel.name).read_bytes().decode()
    assert patched.count("\n") == patched.count("\r\n") == SOURCE.count("\n") + 1
    assert kreduce("check", mine / kernel.name, *POCL).returncode == 0


def check_anonymous_bundle(kernel, tmp_path):
    files = files_in(kernel.with_suffix(".reduced") / "anonymized.zip")
    names = {"kernel.cl", "kernel.toml", "repro.c", "report.md", "report.html", "passing.cl"}
    assert {name.partition("/")[0] for name in files} == {*names, "compiled"}
    assert not re.search("acme|café|pytest", str(files), re.IGNORECASE)
    (tmp_path / "repro.c").write_text(files["repro.c"])
    command = "cc -Wall -Wextra -Werror repro.c -lOpenCL && ./a.out portable"
    done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and re.search(r"\[1\]: expected \d, actual \d", done.stdout)


def check_page_in_chromium(kernel, tmp_path):
    flags = "--headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking"
    address = (kernel.with_suffix(".reduced") / "report.html").as_uri()
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
    page = Page(subprocess.check_output([*command, address], text=True, timeout=120))
    assert HOSTILE in page.text and "private copy" in page.text
    assert {"svg", "figure"} <= set(page.tags) and "script" not in page.tags
    assert not {"src", "href"} & page.attributes


def check_report_command(kernel, tmp_path):
    folder = copy_of(kernel, tmp_path)
    (folder / "repro.c").unlink()
    (folder / "report.md").write_text("my notes")
    assert kreduce("report", folder, "--zip").returncode == 0
    assert (folder / "previous-1/report.md").read_text() == "my notes"
    assert (folder / "repro.c").exists()
    assert json.loads((folder / "result.json").read_text()) == result_of(kernel)
    shared = str(files_in(folder / "bundle.zip"))
    assert "acme_tally" in shared and not re.search(r"Acme.s own|acme\.cl|_copy", shared)


def check_edited_case_without_compiler_or_failures(kernel, tmp_path):
    folder = copy_of(kernel, tmp_path / "second")
    with (folder / "kernel.cl").open("a") as file:
        file.write("constant int edited = 1;\n")
    done = kreduce("report", folder, "--max-failures", "1", "--zip", CC="no-such-cc")
    assert "acme_bump" in files_in(folder / "bundle.zip")["repro.c"]
    assert (folder / "previous-1/workaround.patch").exists()
    assert (done.returncode, "there is no C compiler" in done.stdout) == (0, True)
    result = json.loads((folder / "result.json").read_text())
    assert (result["experiments_complete"], result["repro"]["verified"]) == (False, False)
    assert not result["minimal"]
    assert "have not all been run" in (folder / "report.md").read_text()


def test_all_that_one_reduction_ends_with(kernel, tmp_path):
    """One test, so that one process pays for the reduction."""
    check_findings(kernel)
    check_patch(kernel, tmp_path)
    check_anonymous_bundle(kernel, tmp_path)
    check_page_in_chromium(kernel, tmp_path)
    check_report_command(kernel, tmp_path)
    check_edited_case_without_compiler_or_failures(kernel, tmp_path)


def test_another_program_s_result_file_is_not_overwritten(tmp_path):
    write_case(tmp_path, "kernel void k(global int *out) {}")
    (tmp_path / "result.json").write_text('{"mine": 1}')
    done = kreduce("report", tmp_path)
    assert (done.returncode, "did not write it" in done.stderr) == (2, True)
    assert (tmp_path / "result.json").read_text() == '{"mine": 1}'


def test_a_folder_without_a_case_is_refused(tmp_path):
    done = kreduce("report", tmp_path)
    assert (done.returncode, "give a reduction's output folder" in done.stderr) == (2, True)


def test_a_result_given_to_the_wrong_command_gets_the_right_one(stored):
    done = kreduce("with-report", "--zip", cwd=stored)
    assert (done.returncode, "run: kreduce report with-report" in done.stderr) == (2, True)
    done = kreduce("report", "with-report/kernel.cl", cwd=stored)
    assert (done.returncode, "give the folder with-report" in done.stderr) == (2, True)
