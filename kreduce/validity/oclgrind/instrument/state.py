"""Gives each work-item a private struct, in which traps remember what it has done."""

from collections.abc import Collection, Iterator

from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice
from kreduce.validity.sites import add_parameter, at_start_of
from kreduce.validity.static import opaque_places

STATE = "kreduce_state"


def can_keep_state(program: Program) -> bool:
    """Tells whether all code is known, and each call can be given one more argument."""
    symbols = (each.symbol for each in program.functions.values())
    return not opaque_places(program) and all(len(s.calls) == len(s.uses) for s in symbols)


def pass_state(
    program: Program, users: Collection[n.Function], extended: Collection[n.Symbol]
) -> Iterator[Splice]:
    """Declares the struct in the kernels, and passes it on to the functions that use it.

    A kernel that another calls has a struct of its own.
    `extended` are the functions to which an earlier splice has already added a parameter.
    """
    carriers = dict.fromkeys(users)
    pending = list(carriers)
    while pending:
        callee = pending.pop()
        for caller in map(n.function_of, () if callee.is_kernel else callee.symbol.calls):
            if caller and caller not in carriers:
                carriers[caller] = None
                pending.append(caller)
    declaration = (
        f"struct {STATE} kreduce_kept = {{0}}; private struct {STATE} *{STATE} = &kreduce_kept;"
    )
    yield from (at_start_of(each, declaration) for each in carriers if each.is_kernel)
    helpers = [each.symbol for each in carriers if not each.is_kernel]
    parameter = f"private struct {STATE} *{STATE}"
    yield from add_parameter(program, helpers, parameter, lambda _: STATE, extended)
