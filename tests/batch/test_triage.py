"""Dedup keys, groups and baselines, without a device."""

import json
import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support import (
    OUT_16,
    ROOT,
    case_of,
    failing_record,
    kernel_with,
    summary_of,
    write_all,
    write_case,
)

from kreduce.batch import dedup_keys, discovery, intake, running, triage
from kreduce.batch.baseline import Baseline, Bug
from kreduce.batch.folder import BatchFolder
from kreduce.batch.outcomes import ReductionHistory
from kreduce.batch.records import InputRecord, InputStatus, Ledger, Stage
from kreduce.errors import InputError
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Phase
from kreduce.inputs.settings import Settings
from kreduce.report.experiments.finding import finding
from kreduce.report.saved_report import SavedReport

WRONG, HANG = Failure(Kind.WRONG, Phase.READ), Failure(Kind.HANG, Phase.RUNNING)
SEGFAULT = Failure(Kind.CRASH, Phase.RUNNING, "SIGSEGV")
SYNC = "barrier(CLK_LOCAL_MEM_FENCE);"
EARLY_RETURN = f"{SYNC} if (i) {{ if (out[9]) return; BODY }} {SYNC}"


def aborting(message):
    return Failure(
        Kind.CRASH, Phase.QUEUED, "SIGABRT", re.sub(r"\d+", "N", message), detail=message
    )


def are_one(first, second):
    keys = (dedup_keys.of_a_result(case_of(kernel_with(b), OUT_16), f) for b, f in (first, second))
    return not set(next(keys)).isdisjoint(next(keys))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("int a = i; out[a] = a / 3;", WRONG), ("int b = i; out[b] = b / 3;", WRONG)),
        (("out[0] = sin((float2)i).x;", WRONG), ("float4 v = i; out[1] = sin(v).w;", WRONG)),
        ((EARLY_RETURN.replace("BODY", "out[i] = 1;"), WRONG), (EARLY_RETURN.replace("BODY", "while (out[i]);"), HANG)),
        (("out[0] = 1;", aborting("a.cc:N: Assertion `x' failed")), ("", aborting("a.cc:N: Assertion `x' failed"))),
    ],
)  # fmt: skip
def test_one_bug_is_recognised(first, second):
    assert are_one(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("out[i] = i / 3;", WRONG), ("out[i] = i << 3;", WRONG)),
        (("out[i] = i / 3;", WRONG), ("out[i] = i / 3;", SEGFAULT)),
        (("out[0] = sin((float2)i).x;", WRONG), ("out[0] = cos((float2)i).x;", WRONG)),
        (("out[0] = sin((float2)i).x;", WRONG), ("out[0] = sin((float)i);", WRONG)),
        ((f"{SYNC} out[i] = 1;", SEGFAULT), (f"out[i] = i / 3; {SYNC}", SEGFAULT)),
        ((f"if (out[0]) {SYNC}", WRONG), (f"int j = i + 1; if (!j) {SYNC}", WRONG)),
        ((f"if (out[0]) {SYNC}", WRONG), (f"if (out[0]) {SYNC} out[1] = 0;", SEGFAULT)),
        (("out[0] = 1;", aborting("Casting.h:N: Assertion `isa' failed")), ("", aborting("Casting.h:N: Assertion `isa' failed"))),
        (("out[0] = 1;", aborting("UNREACHABLE executed at a.cc:1!")), ("", aborting("UNREACHABLE executed at a.cc:2!"))),
        (("out[0] = 1;", aborting("double free")), ("", aborting("double free"))),
    ],
)  # fmt: skip
def test_what_may_be_two_bugs_stays_apart(first, second):
    assert not are_one(first, second)


SIN_KEY = {"builtin-784994000ad3fa2b": "sin() is wrong by itself in both"}


def test_a_wrong_builtin_gives_its_key_in_any_wording():
    assert dedup_keys.of_findings([finding("builtin", "", []) | {"builtin": "sin"}]) == SIN_KEY


def test_a_stored_finding_without_its_builtin_s_name_keeps_its_key(tmp_path):
    wrong = finding("builtin", "`sin()` at k.cl:2 is wrong: for 1 it gives 0, not 0.8.", [])
    needed = finding("call", "`cos()` at k.cl:3 is needed: without it, the kernel passes.", [])
    write_all(tmp_path, SavedReport(findings=[wrong, needed]).as_file())
    assert dedup_keys.of_findings(SavedReport.load(tmp_path).findings) == SIN_KEY


@given(st.lists(st.sets(st.sampled_from("abcdefgh"), max_size=2), max_size=9), st.randoms())
def test_groups_part_the_failures_by_their_keys_in_any_order(keys, chance):
    records = [
        failing_record(f"{i}.cl", *sorted(each), tokens=1 + i % 3) for i, each in enumerate(keys)
    ]
    groups = triage.groups_of(records)
    assert sorted(m.name for g in groups for m in g.members) == sorted(r.name for r in records)
    assert sum(len(group.dedup_keys) for group in groups) == len(set().union(*keys))
    assert len({group.id for group in groups}) == len(groups)
    for group in groups:
        assert group.smallest.tokens == min(member.tokens for member in group.members)
        assert set(group.reasons) == {member.name for member in group.members[1:]}
        assert len(group.members) == 1 or all(member.clues for member in group.members)
    chance.shuffle(records)
    assert triage.groups_of(records) == groups


def test_each_signature_gets_a_turn_before_any_gets_two():
    sizes = {"a1": 10, "a2": 20, "a3": 30, "b1": 900, "b2": 901, "c1": 5}
    records = [
        failing_record(n, signature=n[0], tokens=t, stage=Stage.CHECKED) for n, t in sizes.items()
    ]
    records[-1].has_lost_the_device = True
    order = [record.name for _, record in triage.likely_distinct_first(records)]
    assert order == ["a1", "b1", "a2", "b2", "a3", "c1"]


def test_a_baseline_knows_its_bugs_again_and_lists_the_fixed(tmp_path):
    old = summary_of([failing_record(name, name.upper()) for name in "abcdf"])
    (path := tmp_path / "known.json").write_text(
        Baseline().updated(old.groups, old.records).as_json()
    )
    tonight = [
        failing_record("another", "A"),
        failing_record("b", stage=Stage.CHECKED),
        InputRecord("c", status=InputStatus.PASSING),
        InputRecord("d", status=InputStatus.NOT_RUN),
        failing_record("e", "E"),
    ]
    new = summary_of(tonight, Baseline.load(path))
    known = {group.smallest.name: group.is_known for group in new.groups}
    assert known == {"another": True, "b": True, "e": False}
    assert [list(bug.members) for bug in new.fixed] == [["c"]]
    assert [list(bug.members) for bug in new.unseen] == [["f"]]
    updated = new.baseline.updated(new.groups, new.records)
    assert sorted(sorted(bug.members) for bug in updated.bugs) == [
        ["a", "another"],
        ["b"],
        ["d"],
        ["e"],
        ["f"],
    ]


def test_a_baseline_is_written_as_it_was_stored():
    path = ROOT / "tests/stored/baseline.json"
    assert Baseline.load(path).as_json() == path.read_text()


def test_a_baseline_keeps_names_that_are_not_utf_8(tmp_path):
    old = summary_of([failing_record("\udce9.cl", "A", signature="crash: \udce9")])
    baseline = Baseline([Bug("a", "")]).updated(old.groups, old.records)
    (path := tmp_path / "known.json").write_text(baseline.as_json())
    assert Baseline.load(path) == baseline


def test_a_known_input_that_fails_in_another_way_is_new():
    old = summary_of([failing_record("a", "A")])
    baseline = Baseline().updated(old.groups, old.records)
    assert not summary_of([failing_record("a", signature="crash")], baseline).groups[0].is_known


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<<<<<<< HEAD", "known.json:1: not JSON"),
        ("[]", "not a baseline"),
        ('{"format": 1, "bugs": [{"id": "a", "signature": 3}]}', "not a baseline"),
        ('{"format": 1, "bugs": [{"id": 3, "signature": ""}]}', "bug 3: an id names a folder"),
        ('{"format": 1, "bugs": [{"id": "a", "clue": []}]}', "did you mean 'clues'"),
        ('{"format": 1, "bugs": [{"id": "..", "signature": ""}]}', "an id names a folder"),
        ('{"format": 2}', "a newer kreduce"),
    ],
)
def test_a_bad_baseline_is_refused(tmp_path, text, said):
    (tmp_path / "known.json").write_text(text)
    with pytest.raises(InputError, match=said):
        Baseline.load(tmp_path / "known.json")


def test_a_slow_compile_keeps_its_signature_but_is_not_shown_as_a_hang(tmp_path):
    record = replace(failing_record("a", signature="hang: build"), is_a_slow_compile=True)
    BatchFolder(tmp_path).write_reports(summary_of([record], folder=tmp_path))
    for name in ("summary.md", "junit.xml"):
        assert "slow compile: build" in (tmp_path / name).read_text()
    assert '"signature": "hang: build"' in (tmp_path / "summary.json").read_text()


HOSTILE = [
    "<b>x</b>",
    "`",
    "``a",
    "[a](http://b)",
    "]]>",
    "&amp;",
    "\n# ",
    "\x1b",
    "\udce9",
    "*",
    '"',
]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(HOSTILE), min_size=1, max_size=4).map("".join))
def test_names_and_messages_stay_text(tmp_path_factory, text):
    def written(text):
        folder = tmp_path_factory.mktemp("out")
        records = [failing_record(f"{n}{text}", "A", signature=f"crash: {text}") for n in "ab"]
        records[0].kernel = records[0].text = f"k{text}"
        records.append(InputRecord(f"c{text}", status=InputStatus.BROKEN, text=f"d{text}"))
        BatchFolder(folder).write_reports(summary_of(records, folder=folder))
        (ledger := Ledger(folder)).put(records[0])
        assert ledger.get(records[0].name) == records[0]
        ledger.close()
        assert (
            json.loads((folder / "summary.json").read_text())["groups"][0]["members"][0]
            == f"a{text}"
        )
        page = MarkdownIt().render((folder / "summary.md").read_text())
        cases = ElementTree.parse(folder / "junit.xml").iter()
        return (
            page.count("<"),
            (folder / "index.html").read_text().count("<"),
            [e.tag for e in cases],
        )

    assert written(text) == written("plain")


def test_every_file_that_a_case_may_read_is_found(tmp_path):
    files = {
        "k/k.cl": '#ifdef NEVER\n#include "a.h"\n#endif\n#define N "m.h"\n#include N\n#include <far.h>\nint x;',
        "k/k.toml": 'options = "-I../inc"\nlink = [{source = "l.cl"}]\n[args]\nx = {file = "d/x.bin"}',
        "k/a.h": '#include "a.h"\n#include "d/b.h"',
        **dict.fromkeys(["k/d/b.h", "k/d/x.bin", "k/m.h", "k/l.cl", "inc/far.h", "k/unused.h"], ""),
    }  # fmt: skip
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = discovery.files_of(Settings(tmp_path / "k/k.cl"))
    assert {p.resolve().relative_to(tmp_path).as_posix() for p in found} == files.keys() - {
        "k/unused.h"
    }


def test_a_reduction_is_known_by_the_control_flow_that_it_had_near_its_end():
    returning = case_of(kernel_with(EARLY_RETURN.replace("BODY", "")), OUT_16)
    first = ReductionHistory({})
    first.add(returning, HANG)
    assert not first.shortly_before(returning.tokens // 3)
    (key,) = first.shortly_before(returning.tokens - 9)
    for tokens, shared in {returning.tokens // 2 + 1: [key], returning.tokens // 3: []}.items():
        (second := ReductionHistory({key: tokens})).add(returning, WRONG)
        assert list(second.shared) == shared


def taken_in(folder, files, *earlier):
    for name, text in files.items():
        (folder / name).write_text(text)
    names = discovery.find_inputs(folder, folder / "out")
    with closing(Ledger(folder)) as ledger:
        for record in earlier:
            record.content = discovery.digest_of([folder / record.name])
            ledger.put(record)
        inputs = intake.take_in(names, Settings(folder), folder / "out", "", ledger)
    return {name: each.record for name, each in inputs.items()}


def test_only_a_file_that_is_really_included_is_no_input_and_odd_ones_stop_nothing(tmp_path):
    (tmp_path / "loop.cl").symlink_to("loop.cl")
    long = f"{'x' * 251}.cl"
    main = '#include "part.cl"\n/*\n#include "own.cl"\n*/\n'
    files = {"MAIN.CL": main} | dict.fromkeys(["part.cl", "own.cl", long], kernel_with(""))
    statuses = {name: each.status for name, each in taken_in(tmp_path, files).items()}
    assert statuses == {
        "MAIN.CL": "not-run",
        "own.cl": "not-run",
        "loop.cl": "broken",
        long: "broken",
    }


def test_a_duplicate_of_an_input_that_has_gone_is_reduced_after_all(tmp_path):
    orphan = failing_record("a.cl", "A", stage=Stage.DUPLICATE)
    assert taken_in(tmp_path, {"a.cl": kernel_with("")}, orphan)["a.cl"].stage == Stage.CHECKED


def test_a_user_s_files_beside_a_bug_s_copy_stay(tmp_path):
    record = replace(failing_record("a.cl", "A"), has_a_folder=True)
    write_case(tmp_path / record.folder, "reduced")
    summary = replace(summary_of([record], folder=tmp_path), is_taken_in=True)
    BatchFolder(tmp_path).write_reports(summary)
    (copy,) = (tmp_path / "bugs").iterdir()
    (copy / "kernel.cl").write_text("edited")
    (copy / "notes").write_text("mine")
    record.status = InputStatus.PASSING
    BatchFolder(tmp_path).write_reports(summary)
    assert {each.name for each in copy.glob("[!.]*")} == {"kernel.cl", "notes"}


@pytest.mark.parametrize(("marker", "found"), [("result.json", 2), (".resume.json", 1)])
def test_only_kreduce_s_own_folder_hides_its_inputs(tmp_path, marker, found):
    write_case(tmp_path, "")
    write_case(tmp_path / "input-images", "")
    (tmp_path / marker).write_text("{}")
    assert len(discovery.find_inputs(tmp_path, tmp_path / "out")) == found


def test_the_order_of_include_folders_is_among_a_batch_s_terms():
    orders = (Path("a"), Path("b")), (Path("b"), Path("a"))
    terms = {intake.terms_of(Settings(Path(), include_dirs=each), [], 1) for each in orders}
    assert len(terms) == 2


def test_folders_that_differ_after_a_dot_get_their_own_output():
    assert running.default_output(Path("tests-1.2")) == Path("tests-1.2.reduced")
