"""Faults that show in the source alone."""

import re

from kreduce.case.case import Case
from kreduce.oracle.checks import Fault
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.types import Array, Number, Pointer

_UNTRACKED = re.compile(r"vstorea?_half.*|fract|frexp|lgamma_r|modf|remquo|sincos|read_image.*")
_GROUP_SHAPE = re.compile(r"get_(.*local_.*|.*group.*)|(sub|work)_group_.*|(__)?local")


def pointer_casts(program: Program) -> list[Fault]:
    """An address differs between devices, so a number made from one proves nothing."""
    found = []
    for node in program.all(n.Expression):
        match node:
            case (
                n.Cast(operand=operand)
                | n.VectorLiteral(items=[operand])
                | n.Call(callee=n.Identifier(symbol=None), arguments=[operand])
            ) if isinstance(operand.type, Pointer | Array) and isinstance(node.type, Number):
                if not isinstance(node, n.Call) or node.callee.text.startswith("as_"):
                    place = program.source.place(node.start)
                    found.append(Fault("pointer-cast", "a pointer is cast to an integer", place))
    return found


def misleads_uninitialized_check(program: Program) -> str | None:
    """What in a program Oclgrind takes for uninitialised although it is not."""
    for node in program.all(n.Expression):
        match node:
            case n.Member(
                base=n.Expression(type=Number(lanes=16)), type=Number(lanes=2 | 3 | 4 | 8)
            ):
                return "swizzles of 16 lanes"
            case n.Call(callee=n.Identifier(text=name)) if _UNTRACKED.fullmatch(name):
                return f"the results of {name}"
    return None


def output_is_up_to_the_driver(case: Case) -> bool:
    """Whether the kernel can see a local size that the launch leaves to each driver."""
    is_open = case.launch is not None and case.launch.local_size is None
    return is_open and any(_GROUP_SHAPE.fullmatch(token.text) for token in case.program.tokens)
