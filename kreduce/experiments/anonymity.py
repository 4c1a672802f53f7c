"""The reduced case without the user's names, comments and paths, as far as it still fails so."""

from collections.abc import Container
from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.case.launch import Call
from kreduce.experiments import names
from kreduce.experiments.lab import Lab
from kreduce.oracle.checks import Fault
from kreduce.oracle.failures import Failure, Oracle
from kreduce.trials.bench import Order
from kreduce.trials.device_bench import DeviceBench


@dataclass(frozen=True)
class Anonymous:
    lab: Lab  # with the new case, and its failure
    names: dict[str, str]  # also for those that stay
    kept: list[str]  # what the failure needs of the user's own


def anonymized(lab: Lab) -> Anonymous:
    wanted = names.substitutes(lab.case)
    # Options and variables cannot be renamed, only left out.
    calls = lab.case.launch.calls if lab.case.launch else []
    options = *lab.case.options, *(o for c in calls if c.program for o in c.program.options)
    private = [each for each in dict.fromkeys(options) if "/" in each or each.startswith("-D")]
    private += map("=".join, lab.case.environment)
    best, done, pending = lab, list[str](), [[*wanted, *private]]
    while pending:
        group = pending.pop()
        if found := _without(lab, {each: wanted.get(each, "") for each in (*done, *group)}):
            best, done = found, done + group
        elif len(group) > 1:
            pending += [group[len(group) // 2 :], group[: len(group) // 2]]
    kept = [each for each in (*wanted, *private) if each not in done]
    if best is lab:  # nothing could go, but the comments may
        best = _without(lab, {}) or lab
    kept += ["its comments"] * (best is lab and names.renamed(lab.case, {}).code != lab.case.code)
    return Anonymous(best, {old: new for old, new in wanted.items() if old in done}, kept)


def _without(lab: Lab, changes: dict[str, str]) -> Lab | None:
    """None unless it still fails in the same way."""
    case = names.renamed(lab.case, changes)
    case = replace(
        case,
        launch=case.launch and case.launch.with_each_call(lambda call: _lacking(call, changes)),
        options=tuple(each for each in lab.case.options if each not in changes),
        environment=tuple(e for e in lab.case.environment if "=".join(e) not in changes),
    )
    lab.bench.progress.begin("anonymizing")
    if isinstance(approval := lab.inspect(case), Fault):
        return None
    bench = _bench_for(lab, case)
    limits, effort = bench.patience.checkpoint, bench.odds.for_a_confirmation
    order = Order(case, approval, limits, effort=effort, purpose=f"anonymous {case.environment}")
    failure = bench.observe(order).failure
    if failure and _is_like(failure, lab.failure, changes):
        return Lab(lab.rig, bench, case, failure)
    return None


def _lacking(call: Call, options: Container[str]) -> Call:
    if not (program := call.program):
        return call
    left = tuple(each for each in program.options if each not in options)
    return replace(call, program=program._replace(options=left))


def _bench_for(lab: Lab, case: Case) -> DeviceBench:
    oracle, runner = lab.bench.oracle, lab.bench.runner
    if case.environment != lab.case.environment:
        assert lab.rig.new_runner
        runner = lab.rig.new_runner(runner.device, dict(case.environment))
    return replace(lab.bench, runner=runner, oracle=Oracle(oracle.kinds, oracle.match))


def _is_like(failure: Failure, first: Failure, changes: dict[str, str]) -> bool:
    back = {new: old for old, new in changes.items()}
    buffers = frozenset(back.get(name, name) for name in failure.buffers)
    return replace(failure.saying(names.in_words(failure.detail, back)), buffers=buffers).is_like(
        first
    )
