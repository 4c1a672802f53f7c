"""What is saved to a real output folder, and what a resumed command finds there."""

from contextlib import contextmanager

import pytest
from simulation import HANG, size_of, sized

from kreduce.case.case import Edit
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.oracle.flakiness import Rate
from kreduce.progress import ProgressTracker
from kreduce.reducer.store import SavedCase, Store
from kreduce.storage.folder import OutputFolder
from kreduce.syntax.source import Splice

ORIGINAL = sized(20)


def checkpoint(size, failure=HANG):
    """Returns a checkpoint of the original, cut down to this size."""
    start = ORIGINAL.source.text.index(";")
    case = ORIGINAL.edited(Edit((Splice(start, start + 20 - size),)))
    return SavedCase(case, failure, Rate(1, 1), [])


@contextmanager
def command(path, job="job"):
    with OutputFolder.opened(path, []) as folder:
        folder.begin(job, False, lambda to: None)
        yield Store(folder, ProgressTracker(), lambda kind: {"oracle": str(kind)})


@pytest.fixture
def path(tmp_path):
    """Returns a folder in which a command has saved a case of size 5."""
    with command(tmp_path / "out") as store:
        store.resume(checkpoint(20))
        store.save(checkpoint(5))
    return tmp_path / "out"


def sizes_in(path):
    """Returns the size of the folder's case, and then of each that was set aside."""
    files = [*path.glob("kernel.cl"), *sorted(path.glob("previous*/kernel.cl"))]
    return [file.read_text().count(";") for file in files]


def test_a_resumed_command_gets_the_saved_case_with_its_origins(path):
    with command(path) as store:
        store.save_unless_resuming(checkpoint(20))
        store.resume(checkpoint(20))
    assert store.earlier.digest == store.last.case.digest == checkpoint(5).case.digest
    assert store.earlier.marked_tokens == checkpoint(5).case.marked_tokens
    assert sizes_in(path) == [5]


@pytest.mark.parametrize(
    ("size", "saved", "is_earlier"), [(6, 5, True), (5, 5, False), (4, 4, False)]
)
def test_a_replay_saves_nothing_until_it_has_caught_up(path, size, saved, is_earlier):
    with command(path) as store:
        store.resume(checkpoint(20))
        store.save(checkpoint(size))
    assert (sizes_in(path), size_of(store.last.case)) == ([saved], saved)
    assert bool(store.earlier) == is_earlier


def test_a_larger_case_replaces_the_earlier_one_once_that_is_set_aside(path):
    with command(path) as store:
        store.resume(checkpoint(20))
        store.set_aside()
        store.save(checkpoint(6))
    assert sizes_in(path) == [6, 5]


@pytest.mark.parametrize(("job", "edit"), [("another job", ""), ("job", "// mine\n")])
def test_a_case_of_another_job_or_an_edited_one_is_set_aside_and_not_resumed(path, job, edit):
    with (path / "kernel.cl").open("a") as file:
        file.write(edit)
    with command(path, job) as store:
        store.resume(checkpoint(20))
    assert (store.earlier, sizes_in(path)) == (None, [20, 5])


def test_an_original_that_does_not_fail_is_removed_but_an_earlier_result_is_kept(path, tmp_path):
    for folder in (path, tmp_path / "new"):
        with command(folder) as store:
            store.save_unless_resuming(checkpoint(20))
            store.clear()
        assert store.last is None
        assert not (folder / "kernel.cl").exists()
    assert (sizes_in(path), sizes_in(tmp_path / "new")) == ([5], [])


def test_the_kernel_s_own_fault_is_labelled_on_one_line_and_can_be_resumed(tmp_path):
    fault = Failure(Kind.FAULT, Phase.RUNNING, detail="a race\nin two lines \\")
    with command(tmp_path / "out") as store:
        store.save(checkpoint(5, fault))
    label, code = (tmp_path / "out/kernel.cl").read_text().splitlines()
    assert label.endswith("not a driver bug: a race_in two lines _.")
    assert "[failure]" not in (tmp_path / "out/kernel.toml").read_text()
    with command(tmp_path / "out") as store:
        store.resume(checkpoint(20, fault))
    assert store.earlier.source.text == code
