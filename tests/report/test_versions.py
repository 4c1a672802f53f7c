"""Tests the last good and first bad version, on a real regression of PoCL 7.1 unless simulated."""

import json
import re
import shutil
from dataclasses import replace

import drivers
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import GPU, ROOT, kreduce, write_case

from kreduce.execution.protocol import Device
from kreduce.execution.requests import Role, Target
from kreduce.report.experiments.same_bug import Comparison, Contrast
from kreduce.report.versions import Versions, about_versions, driver_entry, merged
from kreduce.validity.references import References

POCL = Device("pthread-haswell-AMD EPYC", "Portable Computing Language", "3.1+debian", "CPU")
INTEL = Device("Intel(R) Xeon(R)", "Intel(R) OpenCL", "2024.18.7.0.11_160000", "CPU")
ARC = Device("Intel(R) Arc(TM) A770", "Intel(R) OpenCL Graphics", "24.52.1", "GPU", "aa 1 of 1")


def entries(**outcomes):
    """Takes the tested version first, as in v7="fails"."""
    return [
        driver_entry(replace(POCL, driver_version=name[1:]), outcome.replace("_", "-"))
        for name, outcome in outcomes.items()
    ]


@pytest.mark.parametrize(
    ("rows", "versions"),
    [
        (entries(v7="fails"), (None, None, None)),
        (entries(v10="fails", v9="passes", v11="passes"), ("9", "10", "11")),
        (entries(v7="fails", v6="fails", v5="other", v4="passes", v3="fails"), ("4", "6", None)),
        (entries(v7="fails", v8="passes", v9="fails"), (None, None, None)),
        (entries(v7="fails", v6="not_run", v8="other"), (None, None, None)),
        (entries(v7="passes", v6="fails"), (None, None, "7")),
        (entries(v7="passes", v8="fails"), ("7", "8", None)),
        (entries(v7="passes", v8="other"), (None, None, None)),
        (entries(**{"v7.0": "fails", "v7.0-RC1": "passes"}), ("7.0-RC1", "7.0", None)),
    ],
)
def test_the_versions_that_bound_a_failure(rows, versions):
    assert Versions.of(rows) == versions


def test_neither_another_vendor_nor_a_release_that_fails_the_original_is_good():
    tested, older, newer = entries(v7="fails", v6="passes", v8="passes")
    rows = [tested, older | {"is_same_driver": False}, newer | {"original": "fails"}]
    assert Versions.of(rows) == (None, None, None)
    assert list(about_versions(rows)) == ["It is in the versions 7 and 8; no newer one was tried."]


@given(st.lists(st.sampled_from(["passes", "fails", "other", "not-run"]), max_size=6), st.data())
def test_a_good_version_passes_and_lies_on_its_side_of_a_bad_one(outcomes, data):
    place = data.draw(st.integers(0, len(outcomes)))
    outcomes.insert(place, "fails")
    rows = entries(**{f"v{n}": outcomes[n] for n in (place, *range(len(outcomes)))})
    good, bad, fixed = (each and int(each) for each in Versions.of(rows))
    if good is not None:
        assert good < bad <= place and (outcomes[good], outcomes[bad]) == ("passes", "fails")
    assert (good is None) == ("passes" not in outcomes[:place])
    assert fixed is None or (outcomes[fixed] == "passes" and "fails" not in outcomes[fixed:])


def test_a_bug_is_fixed_only_if_all_its_inputs_pass():
    one = entries(v7="fails", v8="passes")
    assert Versions.of(merged([one, one])).fixed_in == "8"
    assert Versions.of(merged([one, entries(v7="fails", v8="fails")])).fixed_in is None


def test_what_counts_as_another_release():
    assert replace(POCL, name="cpu-haswell-AMD EPYC", driver_version="3.0").is_older_than(POCL)
    assert replace(ARC, name="Intel(R) Graphics", driver_version="23.1").is_older_than(ARC)
    others = POCL, ARC, replace(INTEL, kind="other", driver_version="1"), INTEL
    assert not any(each.is_a_release_of(INTEL) for each in others)
    plain = replace(ARC, instance="1 of 1")
    assert not replace(plain, name="UHD", driver_version="1").is_a_release_of(plain)
    rusticl = replace(GPU, platform="rusticl", driver_version="24")
    assert not replace(rusticl, platform="Clover", driver_version="23").is_a_release_of(rusticl)
    assert not replace(ARC, name="UHD", instance="bb", driver_version="1").is_a_release_of(ARC)


def test_a_device_has_a_name_that_a_person_would_use():
    rusticl = replace(GPU, name="Radeon RX 6800", platform="rusticl", driver_version="24.0.5")
    assert [each.title for each in (POCL, INTEL, ARC, rusticl)] == [
        "PoCL 3.1 (AMD EPYC)",
        "Intel OpenCL 2024.18.7.0.11 (Intel Xeon)",
        "Intel Arc A770 (driver 24.52.1)",
        "Radeon RX 6800 (Mesa 24.0.5)",
    ]


@pytest.mark.parametrize("result", ["fails", "fails in another way"])
def test_no_cure_excuses_a_result_that_fails_where_the_original_s_bug_was_not_yet(result):
    contrast = Contrast("on 6.0", "passes", result)
    assert not Comparison([contrast], "a patch").is_another_bug
    assert Comparison([contrast._replace(is_an_older_release=True)], "a patch").is_another_bug


@pytest.fixture
def update(tmp_path):
    return shutil.copytree(ROOT / "examples/update", tmp_path / "known")


def test_check_gives_a_row_for_each_driver(update, prefix_of, pocl_3_1):
    new, old = prefix_of("pocl-7.1"), drivers.icd("pocl-3.1")
    done = kreduce("check", update / "kernel.cl", "--icd", new, "--also", old)
    rows = done.stdout.partition("Drivers:\n")[2].splitlines()
    assert done.returncode == 5
    assert "PoCL 3.1" in rows[0] and "passes (" in rows[0]
    assert "PoCL 7.1" in rows[1] and "fails" in rows[1]
    assert "last good version that was tried is 3.1, and the first bad one is 7.1" in rows[2]


def test_a_batch_says_which_known_bugs_a_new_driver_has_fixed(tmp_path, prefix_of, pocl_3_1):
    known = tmp_path / "known"
    for name in ("abort-returns-after-barrier-in-loop", "build-error-leaked-macro"):
        shutil.copytree(ROOT / "benchmarks/triggers" / name, known / name)
        shutil.copy(known / name / "kernel.cl", known / name / "passing.cl")
        (known / name / "report.md").touch()
    done = kreduce("batch", known, "--check-only", "--also", prefix_of("pocl-7.1"))
    summary = json.loads((tmp_path / "known.reduced/summary.json").read_text())
    fixed = {g["signature"].partition(":")[0]: g["versions"]["fixed_in"] for g in summary["groups"]}
    assert (fixed, len(summary["inputs"])) == ({"crash": "7.1", "compile": None}, 2)
    for text in (done.stdout, (tmp_path / "known.reduced/summary.md").read_text()):
        assert text.count("It is gone in the newer version 7.1.") == 1


@pytest.mark.slow
def test_an_older_release_stands_in_for_oclgrind_but_is_only_one_witness(
    update, prefix_of, pocl_3_1
):
    """Oclgrind cannot build an `asm` statement."""
    source = (
        (update / "kernel.cl").read_text().replace("    int grams =", '__asm__(""); int grams =')
    )
    kernel = write_case(update, source, None)
    flags = "--icd", prefix_of("pocl-7.1"), "--also", drivers.icd("pocl-3.1")
    done = kreduce("check", kernel, *flags)
    assert (done.returncode, "It passes on the older PoCL 3.1" in done.stdout) == (7, True)
    assert kreduce("check", kernel, *flags, "--also", prefix_of("intel-2026.2")).returncode == 5


def test_another_build_of_a_simulated_driver_gets_the_variables_and_many_launches(
    tmp_path, faulty_driver, pocl_3_1
):
    """The bug needs [env]. With this seed, it shows in the first launch and not in the second."""
    launch = f"""global = [4]
        args.out.count = 4
        env = {{ FAULTY_BUG = "stray", FAULTY_RATE = "0.5", FAULTY_STATE = "{tmp_path}" }}"""
    kernel = write_case(tmp_path, "kernel void stray(global int *out) {}", launch)
    copy = shutil.copy(faulty_driver, tmp_path / "patched.so")
    done = kreduce("check", kernel, "--icd", faulty_driver, "--also", copy, FAULTY_SEED="7")
    assert re.search(r"from patched.so +fails", done.stdout), done.stdout
    assert re.findall(r"stray (\w+)", (tmp_path / "log").read_text())[:2] == ["crash", "pass"]


def test_a_gpu_of_an_older_release_stands_in_only_if_also_names_it():
    older = Target(replace(ARC, driver_version="1"), Role.OTHER)
    references = References(*[None] * 7, releases=(older,), tested=ARC)
    assert not references._older
    assert replace(references, named=(older.device,))._older
