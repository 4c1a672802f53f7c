"""These passes make loops shorter or plainer."""

from collections.abc import Iterator

from kreduce.case.case import Case, Edit
from kreduce.passes import splices as s
from kreduce.passes.statements import exits_of
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value
from kreduce.syntax.source import Pieces, Splice


def _setup_of(loop: n.Loop) -> Pieces:
    if loop.setup is None:
        return ()
    return loop.setup.span, "" if isinstance(loop.setup, n.Declaration) else ";"


def unwrap_loops(case: Case) -> Iterator[Edit]:
    """Runs a loop's body once, then tries the loop without each part of its header."""
    for loop in case.program.last_first(n.Loop):
        setup = _setup_of(loop)
        body = s.copy_with(loop.body.span, exits_of(case, loop))
        yield s.edit(Splice(*loop.span, ("{", *setup, *body, "}") if setup else body))
        for part in (loop.step, loop.condition, loop.setup) if loop.keyword == "for" else ():
            if isinstance(part, n.Expression):
                yield s.edit(Splice(*part.span))
        if loop.condition and not (loop.setup or loop.step):
            yield s.edit(loop.replaced_by("while (", loop.condition.span, ")", loop.body.span))


def shorten_loops(case: Case) -> Iterator[Edit]:
    """Lowers a loop's bound to 2, 3 or 4. Other passes try 0 and 1."""
    for loop in case.program.last_first(n.Loop):
        match loop.condition:
            case n.Binary(_, "<" | "<=" | "!=", _, bound):
                yield from (s.edit(s.write(bound, trips)) for trips in "234")


def peel_loops(case: Case) -> Iterator[Edit]:
    """Puts the first trip before the loop."""
    for loop in case.program.last_first(n.Loop):
        step: Pieces = (loop.step.span, ";") if loop.step else ()
        first = *_setup_of(loop), *s.copy_with(loop.body.span, exits_of(case, loop)), *step
        no_setup = (
            [loop.setup.replaced_by(";" * isinstance(loop.setup, n.Declaration))]
            if loop.setup
            else []
        )
        yield s.edit(loop.replaced_by("{", *first, *s.copy_with(loop.span, no_setup), "}"))


def hoist_exits(case: Case) -> Iterator[Edit]:
    """Rewrites `for (;;) { if (c) break; ... }` to `while (!c) { ... }`.

    The exit may be any statement of the body.
    """
    for loop in case.program.last_first(n.Loop):
        if loop.condition is None or integer_value(loop.condition):
            for item in loop.body.items if isinstance(loop.body, n.Block) else [loop.body]:
                if isinstance(item, n.If) and _only_exits(item):
                    yield s.edit(loop.replaced_by(*_ending_on(loop, item)))


def _only_exits(branch: n.If) -> bool:
    then = branch.then
    then = then.items[0] if isinstance(then, n.Block) and len(then.items) == 1 else then
    return not branch.otherwise and isinstance(then, n.Jump) and then.keyword in ("break", "return")


def _ending_on(loop: n.Loop, exit_: n.If) -> Pieces:
    condition = s.negated(exit_.condition)
    body = loop.body
    rest = s.copy_with(body.span, [s.delete_statement(exit_)])
    if loop.setup or loop.step:
        step = (loop.step.span,) if loop.step else ()
        return "for (", *(_setup_of(loop) or ";"), *condition, ";", *step, ")", *rest
    is_last = isinstance(body, n.Block) and len(body.items) > 1 and exit_ is body.items[-1]
    if is_last:
        return "do", *rest, "while (", *condition, ");"
    return "while (", *condition, ")", *rest
