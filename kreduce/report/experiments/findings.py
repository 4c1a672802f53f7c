"""Lists all experiments on a reduced case, the most telling ones first."""

import threading
from collections.abc import Callable

from kreduce.report.experiments import calls, drivers, setting, sizes, structure, switches, values
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import Findings
from kreduce.report.experiments.original import Original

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
    switches.curing_switch,
)


def searches(experimenter: Experimenter, original: Original | None = None) -> list[Findings]:
    """Returns a search for each subject. They may run side by side, if they begin in order."""
    has_tried_calls = threading.Event()
    is_explained = False

    def search(experiment: Callable[[Experimenter], Findings]) -> Findings:
        nonlocal is_explained
        # A call that is wrong by itself needs no bulk, and has had its inputs swept.
        if experiment in (values.needed_constants, structure.needed_bulk):
            has_tried_calls.wait()
            if is_explained:
                return
        try:
            for found in experiment(experimenter):
                if found["topic"] == "builtin":
                    is_explained = True
                yield found
        finally:
            if experiment is calls.needed_calls:
                has_tried_calls.set()

    return [*map(search, _EXPERIMENTS), drivers.on_other_devices(experimenter, original)]
