"""This rewrite names the address space of each generic pointer, since Oclgrind cannot run those.

A function that is called with pointers into several spaces gets an overload for each. The names are
macros, which stay empty in a build that checks the source as it is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from kreduce.syntax import nodes as n
from kreduce.syntax.inference import decayed
from kreduce.syntax.program import Program
from kreduce.syntax.source import Piece, Span, Splice
from kreduce.syntax.types import Pointer, Type

_SPACES = ("global", "local")

# This is a variable, a parameter, a function's result or a cast whose type names no space.
_Receiver = n.Symbol | n.Cast
_Spaces = dict[_Receiver, str]
# These are the spaces of a function's parameters; None for a null pointer or for no generic one.
_Arguments = tuple[str | None, ...]


def space_macros(is_active: bool) -> str:
    """Defines the macros. They are active in a build that has no generic address space."""
    macros = {f"kreduce_in_{space}": f"__{space}" * is_active for space in _SPACES}
    macros["kreduce_overloaded"] = "__attribute__((overloadable))" * is_active
    if is_active:
        macros |= {"generic": "", "__generic": "", "kreduce_has_overloads": ""}
    return "".join(f"#define {name} {value}\n" for name, value in macros.items())


def name_spaces(program: Program) -> Iterator[Splice]:
    receivers: list[_Receiver] = [*program.symbols, *program.all(n.Cast)]
    if not any(_is_unnamed(each.type) for each in receivers):
        return
    for function, copies in _Inference(program).copies().items():
        for declarator in function.symbol.declarators:
            named = [_qualifiers(program, function, declarator, spaces) for spaces in copies]
            distinct = [each for index, each in enumerate(named) if each not in named[:index]]
            if len(copies) == 1:
                yield from (Splice(at, at, (macro,)) for at, macro in named[0].items())
            elif declarator.parent:
                yield from _overloads(declarator.parent, distinct)


@dataclass
class _Inference:
    """Follows pointers from the kernels down, once for each way in which a function is called."""

    program: Program
    _known: dict[tuple[n.Function, _Arguments], _Spaces] = field(default_factory=dict)

    def copies(self) -> dict[n.Function, list[_Spaces]]:
        for function in self.program.functions.values():
            if not function.symbol.calls:
                self._spaces_in(function, (None,) * len(function.parameters))
        found: dict[n.Function, list[_Spaces]] = {}
        for (function, given), spaces in self._known.items():
            others = (each for owner, each in self._known if owner is function and each != given)
            if not any(_fits(given, each) for each in others):
                found.setdefault(function, []).append(spaces)
        return found

    def _spaces_in(self, function: n.Function, given: _Arguments) -> _Spaces:
        if (function, given) not in self._known:
            pairs = zip(function.parameters, given, strict=False)
            spaces = self._known[function, given] = {each: space for each, space in pairs if space}
            count = -1
            while count < len(spaces):
                count = len(spaces)
                for node in function.body.walk():
                    self._follow(node, function, spaces)
        return self._known[function, given]

    def _follow(self, node: n.Node, function: n.Function, spaces: _Spaces) -> None:
        """Where pointers into two spaces meet, the first counts, and the source does not build."""
        receiver: _Receiver
        match node:
            case n.Declarator(symbol=receiver, initializer=n.Expression() as value):
                pass
            case n.Assignment(_, "=", n.Identifier(symbol=n.Symbol() as receiver), value):
                pass
            case n.Cast(operand=value):
                receiver = node
            case n.Jump(value=n.Expression() as value):
                receiver = function.symbol
            case n.Call():
                self._result_of(node, spaces)
                return
            case _:
                return
        if _is_unnamed(receiver.type) and (space := self._space_of(value, spaces)):
            spaces.setdefault(receiver, space)

    def _result_of(self, call: n.Call, spaces: _Spaces) -> str | None:
        if not (callee := self.program.functions.get(call.callee.text)):
            return None
        given = tuple(
            self._space_of(value, spaces) if _is_unnamed(parameter.type) else None
            for parameter, value in zip(callee.parameters, call.arguments, strict=False)
        )
        return self._spaces_in(callee, given).get(callee.symbol)

    def _space_of(self, value: n.Expression, spaces: _Spaces) -> str | None:
        value = n.bare(value)
        type_ = decayed(value)
        if not isinstance(type_, Pointer):
            return None
        if not _is_unnamed(type_):
            return type_.space
        match value:
            case n.Cast():
                return spaces.get(value)
            case n.Call():
                return self._result_of(value, spaces)
            case n.Identifier(symbol=n.Symbol(type=Pointer()) as symbol):
                return spaces.get(symbol)
        # Arithmetic, `&` and an array inside an object all keep the space of the pointer within.
        inner = value
        while parts := [each for each in inner.children() if isinstance(each, n.Expression)]:
            if pointers := [each for each in parts if isinstance(each.type, Pointer)]:
                return next(filter(None, (self._space_of(p, spaces) for p in pointers[::-1])), None)
            inner = parts[0]
        return "private"


def _fits(given: _Arguments, other: _Arguments) -> bool:
    """Tells whether the copy for other arguments serves these too."""
    return all(own in (None, theirs) for own, theirs in zip(given, other, strict=False))


def _is_unnamed(type_: Type) -> bool:
    if not isinstance(type_, Pointer) or isinstance(type_.target, Pointer):
        return False
    return type_.space in ("private", "generic")


def _qualifiers(
    program: Program, function: n.Function, declarator: n.Declarator, spaces: _Spaces
) -> dict[int, str]:
    """Returns the macros that go into a definition or a prototype, each under its offset."""
    parameters = zip(function.parameters, declarator.parameters, strict=False)
    declared: dict[_Receiver, n.Node] = {function.symbol: declarator, **dict(parameters)}
    if declarator is function.declarator:
        own = (each for each in spaces if each not in declared)
        declared |= {e: e.type_name if isinstance(e, n.Cast) else e.declarators[0] for e in own}
    return {
        _place_in(program, node): f"kreduce_in_{spaces[receiver]} "
        for receiver, node in declared.items()
        if spaces.get(receiver) in _SPACES
    }


def _place_in(program: Program, declared: n.Node) -> int:
    """Returns the offset at which a qualifier of the pointer's target can go."""
    # The specifiers of a variable or a function lie before its declarator.
    outer = declared.parent
    first = outer if isinstance(outer, n.Declaration | n.Function) else declared
    tokens = program.tokens_in(Span(first.start, declared.end))
    return next((token.start for token in tokens if token.text == "*"), first.start)


def _overloads(whole: n.Node, copies: Sequence[dict[int, str]]) -> Iterator[Splice]:
    """Repeats a definition or a prototype, with other macros each time."""
    macros = {at: f"kreduce_space_{at}" for each in copies for at in each}
    pieces: list[Piece] = []
    for each in copies:
        pieces.append("\n#ifdef kreduce_has_overloads\n" if pieces else "\n#if 1\n")
        pieces += (f"#undef {m}\n#define {m} {each.get(at, '')}\n" for at, m in macros.items())
        pieces += "kreduce_overloaded ", whole.span, "\n#endif\n"
    yield whole.replaced_by(*pieces)
    yield from (Splice(at, at, (f"{macro} ",)) for at, macro in macros.items())
