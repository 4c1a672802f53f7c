"""These rewrites expose endless loops, and barriers that work-items reach by different paths."""

from collections.abc import Iterator

from kreduce.syntax import nodes as n
from kreduce.syntax.access import effect_of
from kreduce.syntax.caching import once_per_program
from kreduce.syntax.program import Program
from kreduce.syntax.source import Span, Splice
from kreduce.validity.oclgrind.instrument.traps import trap
from kreduce.validity.sites import add_parameter

_PATH = "kreduce_path"


def count_trips(program: Program, limit: int) -> Iterator[Splice]:
    """Gives each loop a counter, and traps when one run of the loop passes the limit."""
    for loop in program.all(n.Loop):
        counter = _counter(loop)
        body = loop.body
        step = f"{{ if (++{counter} > {limit}u) {{ {trap('termination')} }}"
        before = Span(loop.start, body.start)
        after = Span(body.end, loop.end)
        yield loop.replaced_by(f"{{ uint {counter} = 0;", before, step, body.span, "}", after, "}")
    gotos = [jump for jump in program.all(n.Jump) if jump.keyword == "goto"]
    for goto in gotos:
        check = f"{{ if (++kreduce_jumps > {limit}u) {{ {trap('termination')} }}"
        yield goto.replaced_by(check, goto.span, "}")
    for function in filter(None, map(n.function_of, gotos)):
        yield Splice(function.body.start, function.body.start + 1, ("{ uint kreduce_jumps = 0;",))


def tag_barriers(program: Program) -> Iterator[Splice]:
    """Puts a hash of the calls and loop trips that lead to each barrier into its flags.

    Oclgrind takes any work-items at one barrier instruction to agree, but does compare their flags.
    Needs the counters of `count_trips`.
    """
    carriers = functions_that_reach_barriers(program)
    yield from add_parameter(program, carriers, f"uint {_PATH}", lambda c: _path_to(c, carriers))
    for call in program.all(n.Call):
        if effect_of(call) == "barrier" and call.arguments:
            flags = call.arguments[0].span
            tag = f") | {_path_to(call, carriers)} << 8"
            yield Splice(call.callee.end, flags.end, ("((", flags, tag))


def _counter(loop: n.Loop) -> str:
    return f"kreduce_trips_{loop.start}"


@once_per_program
def functions_that_reach_barriers(program: Program) -> set[n.Symbol]:
    """Returns the functions from which a barrier can be reached.

    Kernels and functions named in opaque code are left out, since their signatures must stay.
    """
    reaching: set[n.Symbol] = set()
    calls = [call for call in program.all(n.Call) if effect_of(call) == "barrier"]
    while calls:
        if (caller := n.function_of(calls.pop())) and caller.symbol not in reaching:
            reaching.add(caller.symbol)
            calls += caller.symbol.calls
    kernels = program.kernels
    return {s for s in reaching if s.name not in kernels and len(s.calls) == len(s.uses)}


def _path_to(call: n.Call, carriers: set[n.Symbol]) -> str:
    function = n.function_of(call)
    path = _PATH if function and function.symbol in carriers else "0u"
    loops = (outer for outer in call.ancestors() if isinstance(outer, n.Loop))
    for term in (f"{call.start}u", *map(_counter, loops)):
        path = f"({path} * 1000003u + {term})"
    return path
