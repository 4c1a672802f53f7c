"""This rewrite spoils the pointers to a variable when its block ends.

Oclgrind keeps a block's variables until the function returns, and then gives their addresses to
others. A spoilt pointer can still be copied, but an access through it is invalid, at an address
that `is_dangling` knows.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

from kreduce.syntax import nodes as n
from kreduce.syntax.access import is_addressable, is_visible, steps_to
from kreduce.syntax.caching import once_per_program
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice
from kreduce.syntax.types import VOID, Pointer
from kreduce.validity.memory.flow import origins_of
from kreduce.validity.oclgrind.instrument.watch import ADDRESS, Watch
from kreduce.validity.sites import at_start_of

_SPOILT = re.compile(r"private memory address 0xdead")
# A guard has a variable's number, and the address of the pointer that one statement last set.
_DEFINITIONS = """
struct kreduce_guard { ulong variable, pointer; };
void kreduce_spoil(private struct kreduce_guard *guard) {
    private ulong *pointer = (private ulong *)guard->pointer;
    if (pointer && *pointer >> 32 == guard->variable) *pointer |= 0xdeadul << 48;
    guard->pointer = 0;
}
"""


def is_dangling(headline: str) -> bool:
    return bool(_SPOILT.search(headline))


def spoil_dangling_pointers(watch: Watch) -> None:
    count = 0
    spoilers: dict[n.Block | n.Loop, str] = defaultdict(str)
    for exit_, value in _exits(watch):
        function = n.function_of(exit_)
        for symbol in watch.flow.named_targets(origins_of(value)):
            scope = scope_of(symbol)
            if not (function and scope and _may_leave(watch.case.program, exit_, symbol, scope)):
                continue
            count += 1
            guard = f"kreduce_guard{count}"
            spoiler = f"kreduce_spoil(&{guard});"
            watch.outer.append(at_start_of(function, f"struct kreduce_guard {guard} = {{0}};"))
            note = f"{guard}.variable = (ulong)&{symbol.name} >> 32; {guard}.pointer ="
            if isinstance(exit_, n.Assignment):
                watch.at(exit_.target, f"{note} {ADDRESS};")
                spoilers[scope] += spoiler
            else:
                watch.after(value, f"{note} (ulong)&kreduce_at; {spoiler}")
    for scope, statements in spoilers.items():
        at_each_end(watch, scope, statements)
    watch.definitions += [_DEFINITIONS] * bool(count)


def at_each_end(watch: Watch, block: n.Block | n.Loop, statements: str) -> None:
    """Runs statements wherever a block or a loop is left."""
    if isinstance(block, n.Loop):
        watch.outer.append(block.replaced_by("{", block.span, statements, "}"))
    elif isinstance(block.parent, n.StatementExpression) and block.parent.value:
        if block.parent.type != VOID:
            watch.after(block.parent.value, statements)
    else:
        watch.outer.append(Splice(block.end - 1, block.end - 1, (statements,)))
    for jump in (each for each in block.walk() if isinstance(each, n.Jump)):
        if jump.value and jump.value.type != VOID:
            watch.after(jump.value, statements)
        elif not jump.value and _leaves(watch.case.program, jump, block):
            watch.outer.append(jump.replaced_by("{", statements, jump.span, "}"))


def _leaves(program: Program, jump: n.Jump, block: n.Node) -> bool:
    if jump.keyword == "goto":
        labels = (each for each in program.all(n.Label) if block.start <= each.start < block.end)
        return program.words_in(jump.span)[-2] not in (program.words_in(e.span)[0] for e in labels)
    owners = {"break": (n.Loop, n.Switch), "continue": (n.Loop,)}.get(jump.keyword, ())
    inside = takewhile(lambda outer: outer is not block.parent, jump.ancestors())
    return not any(isinstance(outer, owners) for outer in inside)


def _exits(watch: Watch) -> Iterator[tuple[n.Node, n.Expression]]:
    """Yields the assignments and the results by which a private pointer may leave a block."""
    for node in watch.case.program.tree.all(n.Assignment, n.Result, n.Jump):
        match node:
            case n.Assignment(_, "=", target, value) if isinstance(target.type, Pointer):
                if target.type.space in ("private", "generic") and is_addressable(target):
                    yield node, value
            case n.Result(parent=n.Block(parent=n.Expression(type=Pointer()))):
                yield node, node.expression
            case n.Jump(value=n.Expression() as value) if function := n.function_of(node):
                if isinstance(function.symbol.type, Pointer):
                    yield node, value


def scope_of(symbol: n.Symbol) -> n.Block | n.Loop | None:
    """Returns the block or loop of a private variable, unless it lasts as long as the kernel."""
    declarator = symbol.declarators[0]
    function = n.function_of(declarator)
    if not (function and declarator.parent and symbol.space in (None, "private")):
        return None
    scope = function.body if symbol.kind == "parameter" else declarator.parent.parent
    is_lasting = function.is_kernel and scope is function.body
    return scope if isinstance(scope, n.Block | n.Loop) and not is_lasting else None


@once_per_program
def _declarators_by_name(program: Program) -> dict[str, list[n.Declarator]]:
    named = defaultdict(list)
    for declarator in program.declarators:
        named[declarator.symbol.name].append(declarator)
    return named


def _may_leave(program: Program, exit_: n.Node, symbol: n.Symbol, scope: n.Node) -> bool:
    """Tells whether what an exit gives or sets can outlive a variable."""
    named = _declarators_by_name(program)[symbol.name]
    inner = (each.symbol for each in named if scope.start <= each.start < scope.end)
    namesakes = (each for each in inner if each is not symbol)
    if not is_visible(symbol, exit_) or any(is_visible(each, exit_) for each in namesakes):
        return False
    if isinstance(exit_, n.Result):
        return exit_.parent is scope
    holder = steps_to(exit_.target)[-1] if isinstance(exit_, n.Assignment) else None
    if isinstance(holder, n.Identifier) and holder.symbol:
        return not isinstance(scope.parent, n.Function) and is_visible(holder.symbol, scope)
    return True
