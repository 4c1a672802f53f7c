"""Finds the numbers that a kernel stores in a buffer which it takes as bytes."""

import re
from collections import defaultdict
from dataclasses import replace

from kreduce.case.case import Case
from kreduce.case.launch import Argument
from kreduce.syntax import nodes as n
from kreduce.syntax.types import Number, Record
from kreduce.validity.memory.accesses import accesses_in
from kreduce.validity.memory.flow import Buffer, PointerFlow, pointee


def with_stored_types(case: Case) -> Case:
    """Marks such a buffer as floats if only those are stored there, to give them a tolerance."""
    launch = case.launch
    untyped = [each for each in launch.passed if _may_hold_floats(each)] if launch else []
    if not (launch and untyped and re.search("float|double|half", case.source.text)):
        return case
    flow = PointerFlow(case)
    stored: dict[str, set[Number | None]] = defaultdict(set)
    for access in (each for each in accesses_in(case.program) if each.is_write):
        type_ = pointee(access.pointer.type) if isinstance(access.node, n.Call) else access.type
        for target in flow.targets(access.origins):
            if isinstance(target, Buffer):
                stored[target.name].add(Number(type_.scalar) if isinstance(type_, Number) else None)
    typed = [
        replace(each, element=scalar)
        for each in untyped
        for scalar in stored[each.name]
        if len(stored[each.name]) == 1 and scalar and scalar.is_float
        if len(each.data) % scalar.size == 0
    ]
    return replace(case, launch=launch.having(*typed)) if typed else case


def _may_hold_floats(argument: Argument) -> bool:
    types = argument.declared, argument.element
    is_typed = any(isinstance(t, Record) or (isinstance(t, Number) and t.size > 1) for t in types)
    return argument.kind == "buffer" and not is_typed
