"""Cuts a case's large buffers down to the parts that its work-items touch."""

from kreduce.case.case import Case
from kreduce.passes.rebasing import rebasings
from kreduce.validity.references import References


def with_cropped_buffers(references: References, case: Case) -> Case:
    """Returns a case that does the same on the reference. A buffer's start may have to stay."""
    if not (crops := references.crops_of(case)):
        return case
    rebased: list[str] = []
    lowered = case
    for name, part in crops.ranges.items():
        assert lowered.launch
        buffer = lowered.launch.argument(name)
        is_aliased = any(each.detail == name for each in lowered.launch.arguments)
        if not (buffer and part.start) or is_aliased:
            continue
        guesses = (lowered.edited(each) for each in rebasings(lowered, buffer, part.start))
        if right := next((g for g in guesses if crops.does_the_same(g, [*rebased, name])), None):
            lowered = right
            rebased.append(name)
    smaller = crops.applied(lowered, rebased)
    if rebased and crops.points_before_a_buffer(smaller):
        return crops.applied(case, ())
    return smaller
