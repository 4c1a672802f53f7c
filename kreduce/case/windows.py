"""A window is a box of a launch's work-groups, which can be launched without the others."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from kreduce.case.case import Case
from kreduce.case.launch import Launch
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value
from kreduce.syntax.naming import unused_name
from kreduce.syntax.source import Splice

Sizes = tuple[int, ...]

_LINEAR_ID = "get_global_linear_id"


def along(sizes: Sizes, axis: int, size: int) -> Sizes:
    """Returns the sizes with that of one axis replaced."""
    return (*sizes[:axis], size, *sizes[axis + 1 :])


class Window(NamedTuple):
    """Both fields count work-items, from the launch's first one."""

    start: Sizes
    size: Sizes

    @classmethod
    def of(cls, launch: Launch) -> "Window":
        return cls((0,) * len(launch.global_size), launch.global_size)

    @property
    def work_items(self) -> int:
        return math.prod(self.size)

    def group_counts(self, launch: Launch) -> Sizes:
        return tuple(-(-a // b) for a, b in zip(self.size, launch.group_size, strict=True))

    def groups(self, launch: Launch) -> int:
        return math.prod(self.group_counts(launch))

    def first_group(self, launch: Launch) -> "Window":
        return Window(self.start, tuple(map(min, self.size, launch.group_size)))

    def in_whole_groups(self, launch: Launch) -> "Window":
        """Returns the smallest window of the launch's own groups that holds this one."""
        axes = list(zip(self.start, self.size, launch.group_size, launch.global_size, strict=True))
        start = tuple(first // step * step for first, _, step, _ in axes)
        end = (min(-(-(first + size) // step) * step, most) for first, size, step, most in axes)
        return Window(start, tuple(b - a for a, b in zip(start, end, strict=True)))

    def parts(self, launch: Launch, count: int) -> list["Window"]:
        """Cuts it into at most so many, across the last axis that has several groups."""
        counts = self.group_counts(launch)
        axis = self._axis_to_cut(launch)
        step = -(-counts[axis] // count) * launch.group_size[axis]
        return [self._cut(axis, at, step) for at in range(0, self.size[axis], step)]

    def split(self, launch: Launch, groups: int) -> list["Window"]:
        """Cuts it into windows in the order of their groups. The first has at most so many."""
        if self.groups(launch) <= groups:
            return [self]
        axis = self._axis_to_cut(launch)
        layers = groups * self.group_counts(launch)[axis] // self.groups(launch)
        step = max(layers, 1) * launch.group_size[axis]
        head = self._cut(axis, 0, step)
        return [*head.split(launch, groups), self._cut(axis, step, self.size[axis])]

    def _axis_to_cut(self, launch: Launch) -> int:
        return max((a for a, count in enumerate(self.group_counts(launch)) if count > 1), default=0)

    def _cut(self, axis: int, at: int, most: int) -> "Window":
        start = along(self.start, axis, self.start[axis] + at)
        return Window(start, along(self.size, axis, min(most, self.size[axis] - at)))


def windowed(case: Case, window: Window, uses_an_offset: bool = True) -> Case:
    """Returns the case that launches only a window. Its kernel sees the whole launch's ids.

    With a global offset, the windows of a launch have nearly the same source, and a kernel that
    asks only for its global id stays as it is. Without one, a constant is added to each id.
    """
    launch = case.launch
    assert launch
    if window == Window.of(launch):
        return case
    offset = launch.offset
    if uses_an_offset and any(window.start):
        offset = tuple(map(sum, zip(window.start, offset or (0,) * 3, strict=False)))
    splices = list(_rewritten_queries(case, _answers(launch, window, uses_an_offset)))
    source = case.source.spliced(splices) if splices else case.source
    part = replace(launch, global_size=window.size, offset=offset)
    return replace(case, source=source, launch=part)


def _answers(launch: Launch, window: Window, uses_an_offset: bool) -> dict[str, dict[int, str]]:
    """Returns what stands for each builtin, on the axes where the window would change it."""
    answers: dict[str, dict[int, str]] = {}
    offsets = launch.offset or (0,) * len(window.size)
    linear = "0"
    for axis in reversed(range(len(window.size))):
        start = window.start[axis]
        step = launch.group_size[axis]
        changed = {}
        if window.size[axis] != launch.global_size[axis]:
            changed["get_global_size"] = f"((size_t){launch.global_size[axis]})"
            changed["get_num_groups"] = f"((size_t){launch.group_counts[axis]})"
        if start and uses_an_offset:
            moved = f"get_global_offset({axis})"
            moved = f"({moved} - {offsets[axis]})" if offsets[axis] else moved
            changed["get_group_id"] = f"(get_group_id({axis}) + {moved} / {step})"
            changed["get_global_offset"] = f"((size_t){offsets[axis]})"
        elif start:
            changed["get_group_id"] = f"(get_group_id({axis}) + {start // step})"
            changed["get_global_id"] = f"(get_global_id({axis}) + {start})"
        for name, text in changed.items():
            answers.setdefault(name, {})[axis] = text
        global_id = changed.get("get_global_id", f"get_global_id({axis})")
        linear = f"({linear} * {launch.global_size[axis]} + {global_id} - {offsets[axis]})"
    return answers | {_LINEAR_ID: {0: linear}}


def _rewritten_queries(case: Case, answers: dict[str, dict[int, str]]) -> Iterator[Splice]:
    """A call whose axis is no constant, or that the parser cannot read, goes to a new function."""
    if not any(name in case.source.text for name in answers):
        return
    program = case.program
    rewritten = set()
    for call in (each for each in program.all(n.Call) if each.callee.text in answers):
        axis = integer_value(call.arguments[0]) if call.arguments else 0
        if axis is not None:
            rewritten.add(call.callee.start)
            if text := answers[call.callee.text].get(axis):
                yield call.replaced_by(text)
    rewritten |= {span.start for each in program.declarators if (span := program.name_of(each))}
    words = {token.text for token in program.tokens}
    for token in program.tokens:
        if token.text in answers and token.start not in rewritten:
            name = unused_name(token.text.replace("get", "whole"), words)
            yield Splice(0, 0, (_function(name, token.text, answers[token.text]),))
            yield Splice(token.start, token.end, (name,))


def _function(name: str, builtin: str, answers: dict[int, str]) -> str:
    if builtin == _LINEAR_ID:
        return f"size_t {name}(void) {{ return {answers[0]}; }}\n"
    choices = "".join(f"axis == {axis} ? {text} : " for axis, text in sorted(answers.items()))
    return f"size_t {name}(uint axis) {{ return {choices}{builtin}(axis); }}\n"
