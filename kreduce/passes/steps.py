"""These passes delete and simplify the steps before a launch."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial

from kreduce.case import sequences
from kreduce.case.case import Case, Change, Edit
from kreduce.case.facts import Facts
from kreduce.case.launch import KernelCall, Launch, Step, Write
from kreduce.passes import arguments, sizes

# These change only the launch that they are given.
_FOR_ONE_STEP = (
    sizes.shrink_repeats,
    sizes.shrink_offset,
    sizes.shrink_work_sizes,
    arguments.zero_arguments,
    arguments.simplify_data,
)


def _steps(case: Case) -> tuple[Step, ...]:
    return case.launch.steps if case.launch else ()


def _calls(case: Case) -> list[KernelCall]:
    return case.launch.calls if case.launch else []


def _change(step: Step, label: Hashable, apply: Callable[[Launch], Launch]) -> Edit:
    return Edit(changes=(Change(f"step {step.key}", label, apply),))


def in_place_of(old: Step, new: list[Step], launch: Launch) -> Launch:
    return launch.after(
        each for step in launch.steps for each in (new if step.key == old.key else [step])
    )


def delete_steps(case: Case) -> Iterator[Edit]:
    return (_change(step, "gone", partial(in_place_of, step, [])) for step in _steps(case))


def delete_last_steps(case: Case) -> Iterator[Edit]:
    """Ends the case with an earlier launch, trying the earliest first."""
    for call in (each for each in _calls(case) if each.program is None):
        change = Change("last step", call.key, partial(_ending_in, call))
        yield Edit(changes=(change,), kernel=call.kernel)


def _ending_in(call: KernelCall, launch: Launch) -> Launch:
    return sequences.ending_in(call, sequences.up_to(launch, call).steps, launch.passed)


def merge_programs(case: Case) -> Iterator[Edit]:
    """Makes a separately built step use the program of the last launch."""
    for call in (each for each in _calls(case) if each.program):
        yield _change(call, "merged", partial(in_place_of, call, [replace(call, program=None)]))


def replace_steps_by_data(case: Case, facts: Facts) -> Iterator[Edit]:
    """Replaces a step by the data that it leaves in the buffers.

    The buffers either start with that data, or get it from writes in the step's place.
    """
    for step in _steps(case):
        yield _change(step, "at the start", partial(_as_initial_data, step, facts))
    for call in _calls(case):
        yield _change(call, "written", partial(_as_writes, call, facts))


def _results(call: KernelCall, facts: Facts, launch: Launch) -> list[Write]:
    """Returns writes of what a call leaves in its buffers on the reference."""
    produced = facts.buffers_after(call)
    return [
        Write(call.number, replace(each, kind="buffer", detail=None, data=produced[each.name]))
        for each in launch.passed
        if each.name in call.touched and each.name in produced
    ]


def _as_writes(call: KernelCall, facts: Facts, launch: Launch) -> Launch:
    return in_place_of(call, [*_results(call, facts, launch)], launch)


def _as_initial_data(step: Step, facts: Facts, launch: Launch) -> Launch:
    """Deletes a step, and puts what it writes into the buffers' initial data."""
    for write in _results(step, facts, launch) if isinstance(step, KernelCall) else [step]:
        if buffer := launch.argument(write.content.name):
            data = write.content.data
            end = write.start + len(data)
            whole = buffer.data[: write.start] + data + buffer.data[end:]
            launch = launch.having(replace(buffer, data=whole))
    return in_place_of(step, [], launch)


def shrink_steps(case: Case) -> Iterator[Edit]:
    """Applies the passes on sizes and data to each earlier step."""
    for step in _steps(case):
        alone = replace(case, launch=_launch_of(step))
        for change in (c for edits in _FOR_ONE_STEP for e in edits(alone) for c in e.changes):
            yield _change(step, (change.part, change.label), partial(_changed, step, change))


def _launch_of(step: Step) -> Launch:
    return step.launch if isinstance(step, KernelCall) else Launch((1,), None, (step.content,))


def _changed(step: Step, change: Change, launch: Launch) -> Launch:
    own = change.apply(_launch_of(step))
    if isinstance(step, KernelCall):
        return in_place_of(step, [replace(step, launch=own)], launch)
    return in_place_of(step, [replace(step, content=own.arguments[0])], launch)
