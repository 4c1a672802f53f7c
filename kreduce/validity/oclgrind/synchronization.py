"""Oclgrind does not know that C11's atomics can order other accesses, and calls those races."""

import re
from dataclasses import replace

from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.validity.checks import UNSUPPORTED, Fault

_ATOMIC_READ = re.compile(r"atomic_(load|exchange|fetch_|compare_exchange_|flag_test_).*")


def unless_synchronized(program: Program, fault: Fault) -> Fault:
    """Returns the fault. A race that the program's atomics may rule out becomes a limit instead."""
    if fault.check == "race" and any(_may_acquire(program, call) for call in program.all(n.Call)):
        return replace(fault, check=UNSUPPORTED, text="it cannot see what the atomics order")
    return fault


def _may_acquire(program: Program, call: n.Call) -> bool:
    """Tells whether a call reads an atomic, is not relaxed, and decides what runs next."""
    if not _ATOMIC_READ.fullmatch(n.builtin_called(call)):
        return False
    orders = {word for word in program.words_in(call.span) if word.startswith("memory_order_")}
    if orders == {"memory_order_relaxed"} and "atomic_work_item_fence" not in program.source.text:
        return False
    return _decides(call, set())


def _decides(value: n.Node, followed: set[n.Symbol]) -> bool:
    """Tells whether a value reaches a condition, directly or through variables and results."""
    holder: n.Symbol | None = None
    match value.parent:
        case n.If() | n.Loop() | n.Switch() | n.Conditional() if value is value.parent.condition:
            return True
        case n.Declarator(symbol=holder) | n.Assignment(target=n.Identifier(symbol=holder)):
            pass
        case n.Jump() if function := n.function_of(value):
            holder = function.symbol
        case n.Expression() as outer if not isinstance(outer, n.Index):
            return _decides(outer, followed)
    if holder is None or holder in followed:
        return False
    followed.add(holder)
    return any(_decides(use, followed) for use in holder.uses)
