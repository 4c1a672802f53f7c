"""Proposes changes that keep the original's meaning, at the code that survived the reduction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kreduce.inputs.probes import Prober
from kreduce.passes import splices as s
from kreduce.passes.lanes import can_split, lane_by_lane
from kreduce.report.experiments import names
from kreduce.report.experiments.finding import joined
from kreduce.report.experiments.formulas import formula_for
from kreduce.syntax import nodes as n
from kreduce.syntax.access import changes_it, effect_of, whole_access
from kreduce.syntax.dependencies import has_effects
from kreduce.syntax.program import NodeT, Program
from kreduce.syntax.source import Pieces, Span, Splice
from kreduce.syntax.types import Number, Record

_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
_MOST_NAMED_SITES = 4
_INEXACT = "the formula is less accurate, and may be far off for huge or special arguments"
_UNIFORM = "all work-items of a group must always reach that barrier"


@dataclass(frozen=True)
class Rewrite:
    """A rewrite is a change to the preprocessed original that may avoid the failure."""

    summary: str  # the text without the user's names and places
    text: str
    splices: Sequence[Splice] = ()  # A line break in them takes the indentation of its site.
    preface: str = ""  # text for the top of the kernel's file
    moves_barriers: bool = False
    functions: str = ""  # new ones that the splices call, for the top of each file that changes
    doubt: str = ""  # why the change may not serve for another launch


@dataclass(frozen=True)
class SurvivingCode:
    """This finds the code of the original that has left something in the reduced program."""

    original: Program
    reduced: Program
    prober: Prober | None

    def surviving(self, kind: type[NodeT]) -> list[NodeT]:
        """Returns the original's nodes of a kind, from the lines that have left such a node."""
        places = {self.reduced.source.place(node.start) for node in self.reduced.all(kind)}
        return [n for n in self.original.all(kind) if self.original.source.place(n.start) in places]

    def at(self, *nodes: n.Node) -> str:
        """Names the places of the nodes for a sentence, as in "at k.cl:3 and k.cl:8"."""
        places = list(dict.fromkeys(str(self.original.source.place(node.start)) for node in nodes))
        more = [f"{len(places) - _MOST_NAMED_SITES} more"] * (len(places) > _MOST_NAMED_SITES)
        return f"at {joined(places[:_MOST_NAMED_SITES] + more)}"

    def before(self, node: n.Node, text: str) -> Splice:
        """Returns the splice that inserts text before a node."""
        first = self.original.tokens_in(node.span)[0]
        return Splice(first.start, first.end, (text, Span(first.start, first.end)))


def rewrites(code: SurvivingCode) -> Iterator[Rewrite]:
    """Yields the rewrites that are worth a try, the most specific ones first."""
    for rewrite in _REWRITES:
        yield from (each for each in rewrite(code) if each.splices or each.preface)


def _undefine(code: SurvivingCode) -> Iterator[Rewrite]:
    """Undefines the driver's macros that clash with the user's names."""
    lines = [f"#undef {each.symbol.name}" for each in names.clashing(code.reduced, code.prober)]
    text = f"Begin the source with {joined([f'`{line}`' for line in lines])}"
    yield Rewrite("Undefine the driver's macro", text, preface="\n".join([*lines, ""]))


def _split_calls(code: SurvivingCode) -> Iterator[Rewrite]:
    """Replaces the vector calls of each builtin by one scalar call for each lane."""
    for name in dict.fromkeys(call.callee.text for call in code.reduced.all(n.Call)):
        calls = [c for c in code.surviving(n.Call) if c.callee.text == name and can_split(c)]
        outer = [call for call in calls if set(calls).isdisjoint(call.ancestors())]
        text = f"Call `{name}()` {code.at(*outer)} lane by lane"
        yield Rewrite(f"Call `{name}()` lane by lane", text, [*map(lane_by_lane, outer)])


def _use_formulas(code: SurvivingCode) -> Iterator[Rewrite]:
    """Writes each surviving builtin another way: where it has survived, and then everywhere."""
    taken = {token.text for token in code.original.tokens}
    for name in filter(None, dict.fromkeys(map(n.builtin_called, code.reduced.all(n.Call)))):
        groups = code.surviving(n.Call), code.original.all(n.Call)
        for calls in dict.fromkeys(
            tuple(c for c in each if n.builtin_called(c) == name and formula_for(name, c.type))
            for each in groups
        ):
            new = {call.type: s.fresh_name(f"{name}_{call.type}", taken) for call in calls}
            formulas = {new[type_]: each for type_ in new if (each := formula_for(name, type_))}
            types = joined([f"`{each}`" for each in new])
            yield Rewrite(
                f"Write `{name}()` as a formula",
                f"Write `{name}()` {code.at(*calls)} as a formula for {types}",
                [call.callee.replaced_by(new[call.type]) for call in calls],
                functions="".join(each.definition(key) for key, each in formulas.items()),
                doubt=_INEXACT * (not all(each.is_exact for each in formulas.values())),
            )


def written_structs(kernel: n.Function) -> list[n.Declarator]:
    """Returns the structs that are passed by value, and that the kernel may change."""
    return [
        each
        for each in kernel.declarator.parameters
        if isinstance(type_ := each.symbol.type, Record) and type_.spelling
        if any(changes_it(use, each.symbol) or not _is_a_number(use) for use in each.symbol.uses)
    ]


def _is_a_number(use: n.Node) -> bool:
    access = whole_access(use)
    return isinstance(access, n.Expression) and isinstance(access.type, Number)


def copied(program: Program, kernel: n.Function, parameter: n.Declarator) -> tuple[Splice, ...]:
    """Returns the splices that make a kernel work on a private copy of a struct argument."""
    symbol = parameter.symbol
    brace = Span(kernel.body.start, kernel.body.start + 1)
    assert isinstance(symbol.type, Record)
    copy = s.fresh_name(f"{symbol.name}_copy", {token.text for token in program.tokens})
    declaration = f"\n    {symbol.type.spelling} {copy} = {symbol.name};"
    uses = (Splice(*use.span, (copy,)) for use in symbol.uses)
    return Splice(*brace, (brace, declaration)), *uses


def _copy_structs(code: SurvivingCode) -> Iterator[Rewrite]:
    for name in code.reduced.kernels.keys() & code.original.kernels.keys():
        kernel = code.original.kernels[name]
        summary = "Work on a private copy of the argument"
        left = {each.symbol.name for each in code.reduced.kernels[name].declarator.parameters}
        for parameter in written_structs(kernel):
            if parameter.symbol.name in left:
                text = f"{summary} `{parameter.symbol.name}` {code.at(parameter)}"
                yield Rewrite(summary, text, copied(code.original, kernel, parameter))


def _barriers(code: SurvivingCode) -> list[n.Statement]:
    return [s.statement_of(call) for call in code.surviving(n.Call) if effect_of(call) == "barrier"]


def _hoist_barriers(code: SurvivingCode) -> Iterator[Rewrite]:
    """Turns `if (c) { A; barrier; B }` into `if (c) { A } barrier; if (c) { B }`."""
    for barrier in _barriers(code):
        block = barrier.parent
        branch = block.parent if isinstance(block, n.Block) else block
        if not isinstance(branch, n.If) or branch.otherwise or not s.stands_in_a_list(branch):
            continue
        items = block.items if isinstance(block, n.Block) else [barrier]
        before = items[: items.index(barrier)]
        if not _can_evaluate_again(branch.condition, before):
            continue
        head = Span(branch.start, branch.then.start + 1)
        pieces: Pieces = (barrier.span,)
        if before:
            pieces = Span(branch.start, before[-1].end), "\n}\n", *pieces
        if barrier is not items[-1]:
            pieces = *pieces, "\n", head, Span(barrier.end, branch.end)
        text = f"Take the barrier {code.at(barrier)} out of its `if`"
        splice = Splice(*branch.span, pieces)
        summary = "Make the barrier unconditional"
        yield Rewrite(summary, text, [splice], moves_barriers=True, doubt=_UNIFORM)


def _can_evaluate_again(condition: n.Expression, between: list[n.Statement]) -> bool:
    """Tells whether a condition keeps its value across some statements and a barrier.

    Only private values are sure to be the same on the other side of a barrier.
    """
    if has_effects(condition) or any(isinstance(each, n.Declaration | n.Label) for each in between):
        return False
    read = {node.symbol for node in condition.walk() if isinstance(node, n.Name) and node.symbol}
    uses = (node for each in between for node in each.walk() if isinstance(node, n.Name))
    return all(isinstance(symbol.type, Number | Record) for symbol in read) and not any(
        use.symbol and use.symbol in read and changes_it(use, use.symbol) for use in uses
    )


def _add_barriers(code: SurvivingCode) -> Iterator[Rewrite]:
    if not _barriers(code):
        return
    nodes = *reversed(code.surviving(n.If)), *code.surviving(n.Loop)
    for node in filter(s.stands_in_a_list, nodes):
        what = f"the {'loop' if isinstance(node, n.Loop) else '`if`'} {code.at(node)}"
        if not (isinstance(node, n.If) and isinstance(node.then, n.Jump)):
            after = Splice(*node.span, (node.span, "\n", _BARRIER))
            text = f"Add a barrier after {what}"
            yield Rewrite("Add a barrier", text, [after], moves_barriers=True, doubt=_UNIFORM)


def _make_volatile(code: SurvivingCode) -> Iterator[Rewrite]:
    def is_plain(symbol: n.Symbol) -> bool:
        is_pointed_to = any(
            isinstance(user := whole_access(use).parent, n.Unary) and user.operator == "&"
            for use in symbol.uses
        )
        return symbol.kind == "variable" and isinstance(symbol.type, Number) and not is_pointed_to

    found = [
        each
        for each in code.surviving(n.Declaration)
        if n.function_of(each) and all(is_plain(d.symbol) for d in each.declarators)
        if each.declarators and "volatile" not in code.original.words_in(each.span)
    ]
    text = f"Make the variables {code.at(*found)} `volatile`"
    yield Rewrite(
        "Make its variables `volatile`", text, [code.before(each, "volatile ") for each in found]
    )


def _forbid_unrolling(code: SurvivingCode) -> Iterator[Rewrite]:
    loops = code.surviving(n.Loop)
    splices = []
    for loop in loops:
        first = code.original.tokens_in(loop.span)[0]
        if first.kind == "directive":
            splices.append(Splice(first.start, first.end, ("#pragma unroll 1",)))
        elif first.text == loop.keyword:
            splices.append(code.before(loop, "#pragma unroll 1\n"))
    yield Rewrite("Forbid unrolling", f"Forbid unrolling the loops {code.at(*loops)}", splices)


def _forbid_inlining(code: SurvivingCode) -> Iterator[Rewrite]:
    original = code.original
    places = {code.reduced.source.place(token.start) for token in code.reduced.tokens}
    found = [
        each
        for each in original.functions.values()
        if not each.is_kernel
        if any(original.source.place(t.start) in places for t in original.tokens_in(each.body.span))
    ]
    splices = [code.before(each, "__attribute__((noinline)) ") for each in found]
    yield Rewrite("Forbid inlining", f"Forbid inlining the functions {code.at(*found)}", splices)


_REWRITES = (
    _undefine,
    _split_calls,
    _use_formulas,
    _copy_structs,
    _hoist_barriers,
    _add_barriers,
    _make_volatile,
    _forbid_unrolling,
    _forbid_inlining,
)
