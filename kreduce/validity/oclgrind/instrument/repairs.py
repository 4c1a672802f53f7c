"""These rewrites keep the meaning and avoid what Oclgrind computes wrongly."""

from collections.abc import Iterator

from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice
from kreduce.syntax.types import Number


def repair_builtins(program: Program) -> Iterator[Splice]:
    for call in program.all(n.Call):
        type_ = call.arguments[0].type if call.arguments and not call.callee.symbol else None
        if not isinstance(type_, Number):
            continue
        # Given an integer vector and a scalar, these get only lane 0 right.
        if call.callee.text in ("min", "max", "clamp") and type_.lanes > 1 and not type_.is_float:
            for bound in call.arguments[1:]:
                if bound.type != type_:
                    yield _wrap(program, bound, f"({type_})(", ")")
        # These multiply by pi first, which ruins large arguments.
        elif call.callee.text in ("sinpi", "cospi", "tanpi") and type_.is_float:
            yield _wrap(program, call.arguments[0], "fmod(", f", ({type_})2)")


def _wrap(program: Program, argument: n.Expression, before: str, after: str) -> Splice:
    """Puts text around an argument.

    The splice starts at the comma or bracket before it, so as to enclose any splice of the argument
    itself.
    """
    opening = program.token_before(argument.start)
    return Splice(opening.start, argument.end, (opening.text + before, argument.span, after))
