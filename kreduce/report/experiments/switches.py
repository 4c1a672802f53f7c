"""Tries the switches by which a driver's way of compiling can be changed."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from kreduce.case.case import Case
from kreduce.execution.failures import Kind
from kreduce.execution.switches import Switch, switches_of
from kreduce.report.experiments.experimenter import Experimenter, NotRun
from kreduce.report.experiments.finding import Experiment, Findings, finding, passes


class Tried(NamedTuple):
    """The switches that have been run on a case, and the last of them if that has cured it."""

    runs: list[Experiment]
    cure: Switch | None


def with_options_of(switch: Switch, case: Case) -> Case:
    return replace(case, options=(*case.options, *switch.options)) if switch.options else case


def tried_switches(experimenter: Experimenter) -> Tried:
    """Runs the case under each switch, until one cures it. It does that only once."""
    return experimenter.memo.get(
        ("switches", experimenter.case.digest), partial(_try, experimenter)
    )


def _try(experimenter: Experimenter) -> Tried:
    case = experimenter.case
    device = experimenter.device
    # A CPU's compiler refuses a program in its front end, which no switch changes.
    if experimenter.failure.kind == Kind.COMPILE and device.kind == "CPU":
        return Tried([], None)
    runs = []
    for switch in (each for each in switches_of(device).switches if each.exists_on(device)):
        is_on = switch.variables.items() <= dict(case.environment).items()
        if is_on and set(switch.options) <= set(case.options):
            continue
        run = experimenter.under(switch, partial(_run, switch))
        if not isinstance(run, NotRun):
            runs.append(run)
            if passes(run):
                return Tried(runs, switch)
    return Tried(runs, None)


def _run(switch: Switch, there: Experimenter) -> Experiment:
    return there.run(f"with `{switch}`", with_options_of(switch, there.case))


def curing_switch(experimenter: Experimenter) -> Findings:
    """Reports the first of the driver's switches under which the failure is gone."""
    runs, cure = tried_switches(experimenter)
    if cure:
        yield finding("switch", f"It passes with `{cure}`, which {cure.does}.", runs)
    elif runs:
        yield finding("switch", "None of the driver's own switches that were tried cures it.", runs)
