import os
import shutil

import pytest
from support import (
    OUT_16,
    case_named,
    contents,
    kernel_with,
    kreduce,
    name_in_pair,
    save_all,
    write_all,
)

import kreduce as api
from kreduce import system
from kreduce.api.public_case import on_disk
from kreduce.case.data_files import name_by_content
from kreduce.errors import InputError
from kreduce.storage.folder import OutputFolder, case_files


def test_the_pair_is_whole_after_every_step(tmp_path, monkeypatch):
    save_all(tmp_path, "a")
    seen = []

    def checked(operation):
        def run(*arguments, **keywords):
            operation(*arguments, **keywords)
            seen.append(name_in_pair(tmp_path))

        return run

    for operation in ("replace", "unlink", "rmdir"):
        monkeypatch.setattr(os, operation, checked(getattr(os, operation)))
    save_all(tmp_path, "bc")
    monkeypatch.undo()
    assert seen == sorted(seen)
    assert set(seen) == {"a", "b", "c"}
    assert not any(path.is_symlink() or path.is_dir() for path in tmp_path.iterdir())
    assert len(list(tmp_path.glob("data-*"))) == 1


@pytest.mark.parametrize("change", [{"job": "another"}, {"fresh": True}])
def test_an_earlier_result_is_set_aside_not_lost(tmp_path, change):
    save_all(tmp_path, "a")
    save_all(tmp_path, "b", **change)
    assert (name_in_pair(tmp_path / "previous-1"), name_in_pair(tmp_path)) == ("a", "b")


def test_a_result_that_the_user_edited_is_set_aside(tmp_path):
    save_all(tmp_path, "a")
    (tmp_path / "kernel.cl").write_text("mine")
    save_all(tmp_path, "b")
    assert (tmp_path / "previous-1" / "kernel.cl").read_text() == "mine"


def test_other_files_are_never_overwritten(tmp_path):
    (tmp_path / "kernel.cl").write_text("mine")
    with pytest.raises(InputError, match="did not write it"):
        save_all(tmp_path, "a")
    assert [path.name for path in tmp_path.iterdir()] == ["kernel.cl"]


def test_a_second_user_is_refused(tmp_path):
    with OutputFolder.opened(tmp_path, []), pytest.raises(InputError, match="another kreduce"):
        save_all(tmp_path, "a")


def test_the_users_data_files_are_left_alone(tmp_path):
    (tmp_path / "data-2024.bin").write_text("mine")
    save_all(tmp_path, "ab")
    with OutputFolder.opened(tmp_path, []) as folder:
        folder.withdraw()
    assert (tmp_path / "data-2024.bin").read_text() == "mine"


def test_a_run_that_gets_nowhere_leaves_the_earlier_result_in_place(tmp_path):
    save_all(tmp_path, "a")
    save_all(tmp_path, "", job="another")
    assert name_in_pair(tmp_path) == "a"


def test_a_user_s_link_and_hidden_folder_stay(tmp_path):
    (mine := tmp_path / "mine.cl").write_text("mine")
    (out := tmp_path / "out").mkdir()
    (out / "kernel.cl").symlink_to(mine)
    (out / ".version-notes").mkdir()
    with OutputFolder.opened_as_it_is(out, print):
        pass
    assert ((out / "kernel.cl").is_symlink(), (out / ".version-notes").is_dir()) == (True, True)


def data_of(name):
    data = case_named(name).launch.arguments[0].data
    return name_by_content(data), data


# All have names like those of kreduce's own files. The data is also that of version "b".
USERS = {
    ".partial": b"mine",
    ".current": b".version-20240101",
    ".version-20240101/notes": b"mine",
    "data-0123456789ab.bin": b"mine",
    **dict([data_of("b")]),
}


@pytest.mark.parametrize("has_links", [True, False])
def test_a_simulated_kill_at_any_step_loses_nothing(tmp_path, monkeypatch, has_links):
    """A copy of the folder after each change to it is what a SIGKILL there would leave."""
    monkeypatch.setattr(system, "HAS_SYMLINKS", has_links)
    if not has_links:
        monkeypatch.setattr(os, "symlink", None)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    write_all(out := tmp_path / "out", USERS)
    save_all(out, "a")
    copies, is_copying = [], []

    def copying(operation):
        def run(*arguments, **keywords):
            operation(*arguments, **keywords)
            if not is_copying:
                is_copying.append(True)
                copies.append(shutil.copytree(out, tmp_path / str(len(copies)), symlinks=True))
                is_copying.clear()

        return run

    with monkeypatch.context() as patch:
        for operation in ("replace", "unlink", "rmdir", "mkdir", "symlink"):
            patch.setattr(os, operation, copying(getattr(os, operation)))
        save_all(out, "bc", fresh=True)
    resumed = []
    for copy in copies:
        save_all(copy, "")
        if (copy / "kernel.cl").exists():
            resumed.append(name_in_pair(copy))
        save_all(copy, "d", fresh=True)
        assert contents(copy).items() >= USERS.items()
        earlier = [path.parent for path in copy.glob("previous-*/kernel.cl")]
        assert "a" in [name_in_pair(path) for path in earlier if (path / "kernel.toml").exists()]
        assert {path.name for path in copy.iterdir() if not path.name.startswith("previous-")} == {
            *(name.partition("/")[0] for name in USERS),
            *("kernel.cl", "kernel.toml", ".resume.json", ".attached.json", data_of("d")[0]),
        }
    assert (resumed, set(resumed)) == (sorted(resumed), set("abc"))


def test_data_of_both_the_user_and_the_result_stays_with_both(tmp_path):
    write_all(tmp_path, USERS)
    save_all(tmp_path, "b")
    save_all(tmp_path, "b", fresh=True)
    with OutputFolder.opened(tmp_path, []) as folder:
        folder.begin("job", False, print)
        folder.save(case_named("b"), {})
        folder.attach(dict([data_of("b")]))
        folder.detach(lambda name: True)
        folder.withdraw()
    assert name_in_pair(tmp_path / "previous-1") == "b"
    assert contents(tmp_path).items() >= USERS.items()


@pytest.mark.parametrize("launch", ["out/copy.TOML", "elsewhere.toml"])
def test_a_result_s_data_becomes_the_user_s_once_their_launch_file_names_it(tmp_path, launch):
    save_all(out := tmp_path / "out", "a")
    name, data = data_of("a")
    named = os.path.relpath(out / name, (tmp_path / launch).parent)
    write_all(tmp_path, {launch: f'args.a.file = "{named}"'.encode(), "k.cl": b""})
    if launch == "elsewhere.toml":  # it is known only by having been an input
        save_all(out, "", inputs=[tmp_path / "k.cl", tmp_path / launch])
    save_all(out, "b", fresh=True)
    assert ((out / name).read_bytes(), name_in_pair(out / "previous-1")) == (data, "a")


def test_a_data_file_s_name_that_is_taken_is_not_used(tmp_path):
    write_all(tmp_path, {data_of("a")[0]: b"edited"})
    save_all(tmp_path, "a")
    assert (name_in_pair(tmp_path), (tmp_path / data_of("a")[0]).read_bytes()) == ("a", b"edited")


@pytest.mark.parametrize(
    "name",
    [
        *("kernel.toml", "result.json", "found.toml", "repro.c", "own.c", ".resume.json"),
        *(".attached.json", ".journal.sqlite", ".kreduce-staging", ".kreduce-staging/notes"),
    ],
)
def test_a_file_of_the_user_s_with_one_of_our_names_is_refused(tmp_path, name):
    write_all(tmp_path, {name: b'{"mine": 1}'})
    with pytest.raises(InputError, match=f"{name.partition('/')[0]}: .*did not write it; move it"):
        save_all(tmp_path, "a", fresh=True, own_name="own.c")
    assert contents(tmp_path) == {name: b'{"mine": 1}'}


@pytest.mark.parametrize("name", ["kernel.cl", "result.json", "repro.c"])
def test_having_used_a_folder_once_gives_no_right_to_later_files(tmp_path, name):
    with OutputFolder.opened(tmp_path, []) as folder:
        folder.save(case_named("a"), {})
        folder.withdraw()
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="did not write it"):
        save_all(tmp_path, "a")


def test_an_input_among_the_report_s_files_is_refused(tmp_path):
    with OutputFolder.opened(tmp_path, []) as folder:
        folder.attach({"others/crash/kernel.cl": b"another bug"})
    with pytest.raises(InputError, match="would overwrite this input"):
        save_all(tmp_path, "a", inputs=[tmp_path / "others/crash/kernel.cl"])


@pytest.mark.parametrize("name", ["kernel.cl", "own.c", "found.toml", "result.json"])
def test_what_the_user_edits_during_a_run_is_set_aside(tmp_path, name):
    with OutputFolder.opened(tmp_path, [], "own.c") as folder:
        for each in "ab":
            folder.save_found_launch(case_named(each))
            folder.save(case_named(each), {})
            folder.write_result('{"format": 1, "status": "stopped", "signature": null}')
            if each == "a":
                (tmp_path / name).write_text("edited")
    assert (tmp_path / "previous-1" / name).read_text() == "edited"
    assert name_in_pair(tmp_path) == "b"


def test_a_folder_that_release_0_1_0_was_killed_in_opens_whole(tmp_path):
    save_all(tmp_path, "a")
    (tmp_path / ".attached.json").unlink()
    write_all(tmp_path / ".version-x1y2z3_4", case_files(case_named("a"), {}))
    (tmp_path / ".current").symlink_to(".version-x1y2z3_4")
    for name in ("kernel.cl", "kernel.toml"):
        (tmp_path / name).unlink()
        (tmp_path / name).symlink_to(f".current/{name}")
    with OutputFolder.opened(tmp_path, []) as folder:
        folder.begin("job", False, print)
    assert folder.can_resume
    assert contents(tmp_path).keys() == {".resume.json", *case_files(case_named("a"), {})}
    save_all(tmp_path, "b", fresh=True)
    assert name_in_pair(tmp_path / "previous-1") == "a"


def test_an_edited_copy_of_a_case_from_source_is_not_written_over(tmp_path):
    case = api.Case.from_source("kernel void k() {}")
    (first := on_disk(case, tmp_path).source).write_text("edited")
    second = on_disk(case, tmp_path).source
    assert (first.read_text(), second.read_text()) == ("edited", case.source)
    assert on_disk(case, tmp_path).source == second


def test_a_reduction_into_the_input_s_own_folder(tmp_path, pocl):
    name, _ = data_of("b")
    launch = OUT_16.replace("count = 16", f'file = "{name}"')
    launch += '[failure]\noracle = "binary"\nreference = "none"\n'
    mine = USERS | {"wave.cl": kernel_with("out[i] += 1;").encode(), "wave.toml": launch.encode()}
    write_all(tmp_path, mine)
    flags = "-o", ".", "--device", "pocl", "--match", ".", "--no-experiments", "--max-failures", "2"
    for more in ([], ["--fresh"]):
        done = kreduce("wave.cl", *flags, *more, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert contents(tmp_path).items() >= mine.items()
    assert (tmp_path / "previous-1/kernel.cl").exists()
