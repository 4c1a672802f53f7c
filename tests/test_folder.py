import os
import tomllib

import pytest
from support import case_of

from kreduce.errors import InputError
from kreduce.trials.folder import OutputFolder


def version(name):
    launch = f'global = [1]\nargs.{name} = {{ count = 999, fill = "random", seed = {ord(name)} }}'
    return case_of(f"kernel void k(global int *{name}) {{}}", launch)


def name_in_pair(path):
    """The parameter's name, once it is checked that all files agree on it."""
    ((name, entry),) = tomllib.loads((path / "kernel.toml").read_text())["args"].items()
    assert f"*{name})" in (path / "kernel.cl").read_text()
    for launch in (path / "kernel.toml", (path / "kernel.toml").resolve()):
        assert (launch.parent / entry["file"]).read_bytes() == version(name).launch.arguments[
            0
        ].data
    return name


def save_all(path, names, job="job", fresh=False):
    with OutputFolder.opened(path, []) as folder:
        folder.begin(job, fresh, print)
        for name in names:
            folder.save(version(name), {})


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
