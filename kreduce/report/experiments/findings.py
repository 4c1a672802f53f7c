"""Runs all experiments on a reduced case, the most telling ones first."""

from kreduce.report.experiments import calls, drivers, setting, sizes, structure, values
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import Findings

_EXPERIMENTS = (
    structure.needed_steps,
    structure.needed_names,
    calls.needed_calls,
    structure.needed_barriers,
    structure.needed_arguments,
    structure.needed_control,
    structure.needed_bulk,
    setting.wrong_elements,
    sizes.needed_repeats,
    sizes.needed_global_size,
    sizes.needed_local_size,
    values.needed_values,
    values.needed_constants,
    setting.needed_options,
    drivers.on_other_devices,
)


def findings(experimenter: Experimenter) -> Findings:
    is_explained = False
    for experiment in _EXPERIMENTS:
        # A call that is wrong by itself needs no bulk, and has had its inputs swept.
        if not (is_explained and experiment in (values.needed_constants, structure.needed_bulk)):
            for found in experiment(experimenter):
                is_explained |= found["topic"] == "builtin"
                yield found
