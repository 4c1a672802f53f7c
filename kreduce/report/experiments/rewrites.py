"""Changes to the original that keep its meaning, aimed at the code that survived the reduction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from kreduce.case.case import Case
from kreduce.inputs.probes import Prober
from kreduce.passes import splices as s
from kreduce.passes.lanes import can_split, lane_by_lane
from kreduce.report.experiments import names
from kreduce.report.experiments.finding import joined
from kreduce.syntax import nodes as n
from kreduce.syntax.access import changes_it, effect_of, whole_access
from kreduce.syntax.dependencies import has_effects
from kreduce.syntax.program import Program
from kreduce.syntax.source import Pieces, Span, Splice
from kreduce.syntax.types import Number, Record

_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
_MOST_NAMED_SITES = 4

NodeT = TypeVar("NodeT", bound=n.Node)


@dataclass(frozen=True)
class Rewrite:
    summary: str  # holds none of the user's names or places
    text: str
    splices: Sequence[Splice] = ()  # in which a line break takes the indentation of the site
    preface: str = ""  # for the top of the kernel's file
    moves_barriers: bool = False


@dataclass(frozen=True)
class Sites:
    program: Program  # the original
    reduced: Program
    prober: Prober | None

    @classmethod
    def of(cls, original: Case, reduced: Case, prober: Prober | None) -> "Sites":
        return cls(original.expanded.program, reduced.expanded.program, prober)

    def surviving(self, kind: type[NodeT]) -> list[NodeT]:
        """Nodes of the original on a line that has left one of their kind."""
        places = {self.reduced.source.place(node.start) for node in self.reduced.all(kind)}
        return [n for n in self.program.all(kind) if self.program.source.place(n.start) in places]

    def at(self, *nodes: n.Node) -> str:
        places = list(dict.fromkeys(str(self.program.source.place(node.start)) for node in nodes))
        more = [f"{len(places) - _MOST_NAMED_SITES} more"] * (len(places) > _MOST_NAMED_SITES)
        return f"at {joined(places[:_MOST_NAMED_SITES] + more)}"

    def before(self, node: n.Node, text: str) -> Splice:
        first = self.program.tokens_in(node.span)[0]
        return Splice(first.start, first.end, (text, Span(first.start, first.end)))


def rewrites(sites: Sites) -> Iterator[Rewrite]:
    """The most specific first."""
    for rewrite in (_undefine, _split_calls, _copy_structs, _free_barriers, _add_barriers):
        yield from rewrite(sites)
    for rewrite in (_make_volatile, _forbid_unrolling, _forbid_inlining):
        yield from (each for each in rewrite(sites) if each.splices)


def _undefine(sites: Sites) -> Iterator[Rewrite]:
    if clashes := [each.symbol.name for each in names.clashing(sites.reduced, sites.prober)]:
        lines = [f"#undef {name}" for name in clashes]
        text = f"Begin the source with {joined([f'`{line}`' for line in lines])}"
        yield Rewrite("Undefine the driver's macro", text, preface="\n".join([*lines, ""]))


def _split_calls(sites: Sites) -> Iterator[Rewrite]:
    for name in dict.fromkeys(call.callee.text for call in sites.reduced.all(n.Call)):
        calls = [c for c in sites.surviving(n.Call) if c.callee.text == name and can_split(c)]
        if outer := [call for call in calls if not set(call.ancestors()) & set(calls)]:
            text = f"Call `{name}()` {sites.at(*outer)} lane by lane"
            yield Rewrite(f"Call `{name}()` lane by lane", text, [*map(lane_by_lane, outer)])


def written_structs(kernel: n.Function) -> list[n.Declarator]:
    """The arguments passed by value that the kernel may change."""
    return [
        each
        for each in kernel.declarator.parameters
        if isinstance(type_ := each.symbol.type, Record) and type_.spelling
        if any(changes_it(use, each.symbol) or not _is_a_number(use) for use in each.symbol.uses)
    ]


def _is_a_number(use: n.Node) -> bool:
    access = whole_access(use)
    return isinstance(access, n.Expression) and isinstance(access.type, Number)


def copied(program: Program, kernel: n.Function, parameter: n.Declarator) -> list[Splice]:
    symbol = parameter.symbol
    brace = Span(kernel.body.start, kernel.body.start + 1)
    assert isinstance(symbol.type, Record)
    copy = s.fresh_name(f"{symbol.name}_copy", {token.text for token in program.tokens})
    declaration = f"\n    {symbol.type.spelling} {copy} = {symbol.name};"
    return [
        Splice(*brace, (brace, declaration)),
        *(Splice(*use.span, (copy,)) for use in symbol.uses),
    ]


def _copy_structs(sites: Sites) -> Iterator[Rewrite]:
    for name in sites.reduced.kernels.keys() & sites.program.kernels.keys():
        kernel = sites.program.kernels[name]
        summary = "Work on a private copy of the argument"
        left = {each.symbol.name for each in sites.reduced.kernels[name].declarator.parameters}
        for parameter in (each for each in written_structs(kernel) if each.symbol.name in left):
            text = f"{summary} `{parameter.symbol.name}` {sites.at(parameter)}"
            yield Rewrite(summary, text, copied(sites.program, kernel, parameter))


def _barriers(sites: Sites) -> list[n.Statement]:
    return [
        s.statement_of(call) for call in sites.surviving(n.Call) if effect_of(call) == "barrier"
    ]


def _free_barriers(sites: Sites) -> Iterator[Rewrite]:
    """`if (c) { A; barrier; B }` to `if (c) { A } barrier; if (c) { B }`."""
    for barrier in _barriers(sites):
        block = barrier.parent
        branch = block.parent if isinstance(block, n.Block) else block
        if not isinstance(branch, n.If) or branch.otherwise or not s.stands_in_a_list(branch):
            continue
        items = block.items if isinstance(block, n.Block) else [barrier]
        before = items[: items.index(barrier)]
        after = items[items.index(barrier) + 1 :]
        if not _can_ask_again(branch.condition, before):
            continue
        head = Span(branch.start, branch.then.start + 1)
        pieces: Pieces = (barrier.span,)
        if before:
            pieces = Span(branch.start, before[-1].end), "\n}\n", *pieces
        if after:
            pieces = *pieces, "\n", head, Span(barrier.end, branch.end)
        text = f"Take the barrier {sites.at(barrier)} out of its `if`"
        yield Rewrite(
            "Make the barrier unconditional",
            text,
            [Splice(*branch.span, pieces)],
            moves_barriers=True,
        )


def _can_ask_again(condition: n.Expression, between: list[n.Statement]) -> bool:
    """Only private values are sure to be the same on the other side of a barrier."""
    if has_effects(condition) or any(isinstance(each, n.Declaration | n.Label) for each in between):
        return False
    read = {node.symbol for node in condition.walk() if isinstance(node, n.Name) and node.symbol}
    uses = (node for each in between for node in each.walk() if isinstance(node, n.Name))
    return all(isinstance(symbol.type, Number | Record) for symbol in read) and not any(
        use.symbol and use.symbol in read and changes_it(use, use.symbol) for use in uses
    )


def _add_barriers(sites: Sites) -> Iterator[Rewrite]:
    if not _barriers(sites):
        return
    loops = sites.surviving(n.Loop)
    branches = sites.surviving(n.If)
    for node in (each for each in (*reversed(branches), *loops) if s.stands_in_a_list(each)):
        what = f"the {'loop' if isinstance(node, n.Loop) else '`if`'} {sites.at(node)}"
        if not (isinstance(node, n.If) and isinstance(node.then, n.Jump)):
            after = Splice(*node.span, (node.span, "\n", _BARRIER))
            yield Rewrite(
                "Add a barrier", f"Add a barrier after {what}", [after], moves_barriers=True
            )


def _make_volatile(sites: Sites) -> Iterator[Rewrite]:
    def is_plain(symbol: n.Symbol) -> bool:
        is_pointed_to = any(
            isinstance(user := whole_access(use).parent, n.Unary) and user.operator == "&"
            for use in symbol.uses
        )
        return symbol.kind == "variable" and isinstance(symbol.type, Number) and not is_pointed_to

    found = [
        each
        for each in sites.surviving(n.Declaration)
        if n.function_of(each) and all(is_plain(d.symbol) for d in each.declarators)
        if each.declarators
        and all(t.text != "volatile" for t in sites.program.tokens_in(each.span))
    ]
    text = f"Make the variables {sites.at(*found)} `volatile`"
    yield Rewrite(
        "Make its variables `volatile`", text, [sites.before(each, "volatile ") for each in found]
    )


def _forbid_unrolling(sites: Sites) -> Iterator[Rewrite]:
    loops = sites.surviving(n.Loop)
    splices = []
    for loop in loops:
        first = sites.program.tokens_in(loop.span)[0]
        if first.kind == "directive":
            splices.append(Splice(first.start, first.end, ("#pragma unroll 1",)))
        elif first.text == loop.keyword:
            splices.append(sites.before(loop, "#pragma unroll 1\n"))
    yield Rewrite("Forbid unrolling", f"Forbid unrolling the loops {sites.at(*loops)}", splices)


def _forbid_inlining(sites: Sites) -> Iterator[Rewrite]:
    source = sites.reduced.source
    places = {source.place(token.start) for token in sites.reduced.tokens}
    found = [
        each
        for each in sites.program.functions.values()
        if not each.is_kernel
        if any(
            sites.program.source.place(t.start) in places
            for t in sites.program.tokens_in(each.body.span)
        )
    ]
    splices = [sites.before(each, "__attribute__((noinline)) ") for each in found]
    yield Rewrite("Forbid inlining", f"Forbid inlining the functions {sites.at(*found)}", splices)
