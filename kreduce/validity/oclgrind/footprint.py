"""Finds which part of each large buffer a launch touches, and runs it on those parts alone.

Oclgrind prints the address of each access that is out of bounds. So the buffers begin nearly empty,
and grow around those addresses until there are none. No run handles all of the data.
"""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from kreduce.case.case import Case
from kreduce.case.launch import Argument
from kreduce.execution.protocol import Ending
from kreduce.syntax import nodes as n
from kreduce.syntax.source import Splice
from kreduce.syntax.types import Pointer
from kreduce.validity.oclgrind.inspection import Checklist
from kreduce.validity.oclgrind.instrument.traps import trap_if
from kreduce.validity.oclgrind.reference import OclgrindReference
from kreduce.validity.outputs import element_dtype
from kreduce.validity.sites import at_start_of, must_be_constant

Ranges = Mapping[str, range]  # of bytes, by the name of a buffer

# Other rounding may move an index to the next row of a picture, which must still be there.
_MARGIN = 1 << 16
_LEAST_BYTES = 4 * _MARGIN  # a smaller buffer stays whole
_ALIGNMENT = 3 * 128  # suits every vector, and pixels of three channels
_MOST_ROUNDS = 12
_FINDINGS_EACH_ROUND = 2000
# Oclgrind's address is a buffer's number, and then an offset of so many bits.
_OFFSET_BITS = 48
_TAG = 1 << 46  # an access this far into a buffer tells that buffer's number
_ADDRESS = re.compile(r"^Invalid \w+ of size \d+ at global memory address 0x(\w+)", re.MULTILINE)


def footprint(reference: OclgrindReference, case: Case, known: Ranges | None = None) -> Ranges:
    """Returns nothing if the buffers must stay whole. Each range holds the one that is known."""
    large = _large_buffers(case)
    touched = {name: part for name, part in (known or {}).items() if name in large}
    checklist = Checklist(frozenset(), 0, most_findings=_FINDINGS_EACH_ROUND)
    for rounds in range(_MOST_ROUNDS if large else 0):
        share = 2**rounds / 8
        ranges = {
            name: _with_margins(each, touched.get(name), share) for name, each in large.items()
        }
        part = cropped(case, ranges)
        seen = reference.inspect(part, checklist, [_tagging(part, list(large))]).seen
        missed = [
            (name, offset)
            for name, offset in _invalid_accesses(seen.stderr, list(large))
            if 0 <= ranges[name].start + offset < len(large[name].data)
        ]
        for name, offset in missed:
            at = ranges[name].start + offset
            old = touched.get(name, range(at, at))
            touched[name] = range(min(old.start, at), max(old.stop, at + 1))
        if not missed:
            is_clean = len(_ADDRESS.findall(seen.stderr)) == len(large)
            if not (is_clean and seen.ending == Ending.DONE):
                break
            return {
                name: _with_margins(large[name], each if name in touched else None, 0)
                for name, each in ranges.items()
            }
    return {}


def cropped(case: Case, ranges: Ranges, rebased: Collection[str] = ()) -> Case:
    """Cuts buffers down to their ranges, and moves the kernel's pointers so that indices still fit.

    Such a pointer lies before its buffer, so the case is only for the reference. That does not
    hold for those that are `rebased`, whose indices have been lowered already.
    """
    launch = case.launch
    assert launch
    if not (ranges and case.function):
        return case
    moves = "".join(
        f"*(__global char *__private *)&{each.name} -= {ranges[name].start}ul;"
        for each in launch.arguments
        if (name := _buffer_of(each)) in ranges and name not in rebased and ranges[name].start
    )
    parts = (
        replace(each, data=each.data[ranges[each.name].start : ranges[each.name].stop])
        for each in launch.arguments
        if each.name in ranges
    )
    source = case.source.spliced([at_start_of(case.function, moves)]) if moves else case.source
    return replace(case, source=source, launch=launch.having(*parts))


def traps_before_buffers(case: Case) -> Iterator[Splice]:
    """Stops the reference at any sum that gives a pointer before its buffer's start."""
    trap = trap_if(f"(ulong)kreduce_sum >> {_OFFSET_BITS - 1} & 1", "index")
    for node in case.program.tree.all(n.Binary, n.Assignment):
        assert isinstance(node, n.Binary | n.Assignment)
        is_global = isinstance(node.type, Pointer) and node.type.space == "global"
        is_a_sum = node.operator in ("+", "-", "+=", "-=")
        if is_global and is_a_sum and not must_be_constant(case.program, node):
            start = "({ __auto_type kreduce_sum = ("
            yield node.replaced_by(start, node.span, f"); {trap} kreduce_sum; }})")


def _buffer_of(argument: Argument) -> str:
    return argument.detail if isinstance(argument.detail, str) else argument.name


def _large_buffers(case: Case) -> dict[str, Argument]:
    launch = case.launch
    if not (launch and case.function) or launch.steps:
        return {}
    pointers = (each for each in case.function.parameters if isinstance(each.type, Pointer))
    movable = {p.name for p in pointers if isinstance(p.type, Pointer) and p.type.space == "global"}
    fixed = {_buffer_of(each) for each in launch.arguments if each.name not in movable}
    return {
        each.name: each
        for each in launch.arguments
        if each.kind == "buffer" and len(each.data) > _LEAST_BYTES and each.name not in fixed
    }


def _with_margins(argument: Argument, touched: range | None, share: float) -> range:
    """Widens a range by that share of its length on each side, or else by the least margin."""
    unit = math.lcm(_ALIGNMENT, element_dtype(argument).itemsize)
    if touched is None:
        return range(min(unit, len(argument.data)))
    margin = max(_MARGIN // 2, int(share * len(touched)))
    start = max(touched.start - margin, 0) // unit * unit
    return range(start, min(-(-(touched.stop + margin) // unit) * unit, len(argument.data)))


def _tagging(case: Case, names: list[str]) -> Splice:
    """Makes the first work-item read far outside each buffer, before the pointers are moved."""
    assert case.function
    is_first = " && ".join(f"get_global_id({a}) == get_global_offset({a})" for a in range(3))
    reads = "".join(
        f"((volatile __global const char *){name})[{_TAG + index}ul];"
        for index, name in enumerate(names)
    )
    return at_start_of(case.function, f"if ({is_first}) {{ {reads} }}")


def _invalid_accesses(findings: str, names: list[str]) -> Iterator[tuple[str, int]]:
    """Yields the buffer and the offset of each, which is negative before the buffer's start."""
    numbered: dict[int, str] = {}
    for address in (int(each, 16) for each in _ADDRESS.findall(findings)):
        number = (address + (1 << _OFFSET_BITS - 1)) >> _OFFSET_BITS
        offset = address - (number << _OFFSET_BITS)
        if 0 <= offset - _TAG < len(names):
            numbered[number] = names[offset - _TAG]
        elif number in numbered:
            yield numbered[number], offset
