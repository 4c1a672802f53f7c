"""This rewrite fills all private and local memory that a case leaves unset.

The code that it adds is the same for every filling. Only the macros with the bytes differ.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.case.launch import Argument, Launch
from kreduce.syntax import nodes as n
from kreduce.syntax.inference import space_of
from kreduce.syntax.initializers import placement_of
from kreduce.syntax.source import Piece, Place, Span, Splice
from kreduce.syntax.types import INT, Array, Other, Pointer, Record, Type
from kreduce.validity import sites
from kreduce.validity.variants import unions, unset_variables
from kreduce.validity.variants.patterns import Filling

_SPACES = ("private", "local")
# Each copy doubles what is filled, so that even Oclgrind fills a large array in a few steps.
_FILL = """
void kreduce_fill_{0}(__{0} char *start, __{0} char *end, __constant char *pattern, int done)
{{
    int size = end - start;
    if (done == 0 || size <= 0)
        return;
    __builtin_memcpy(start, pattern, done < size ? done : size);
    for (; done < size; done *= 2)
        __builtin_memcpy(start + done, start, done < size - done ? done : size - done);
}}
"""
_IS_FIRST_ITEM = "!(get_local_id(0) | get_local_id(1) | get_local_id(2))"
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


@dataclass(frozen=True)
class Unset:
    """Some memory that may be read before it is set."""

    name: str  # as in "the output depends on NAME"
    place: Place
    type: Type
    seed: int  # this outlasts edits, so a candidate gets the values that the original got
    offset: int = 0  # of its first byte, in an object of that type

    def pattern(self, filling: Filling) -> bytes:
        data = filling.pattern(self.type, self.seed)
        start = self.offset % len(data)
        return data[start:] + data[:start]


class FillingRewrite:
    """Finds the unset memory of a case, and writes the code that fills it."""

    def __init__(self, case: Case) -> None:
        self.case = case  # the launch gains the sizes of its local arguments
        self.unset: list[Unset] = []
        self.variables: list[n.Symbol] = []  # those that hold it
        self.unsettled: list[Place] = []  # initializers of unions that could not be followed
        self._program = case.program
        self._splices: list[Splice] = []
        for function in _functions_run(case):
            self._fill_private_variables(function)
            self._fill_unions(function)
            self._fill_local_memory(function)
            self._fill_missing_result(function)

    def splices(self, fillings: Mapping[Place, Filling]) -> list[Splice]:
        """Returns the rewrite that fills the memory of these places, and leaves the rest alone."""
        prelude = [_FILL.format(space) for space in _SPACES]
        for index, unset in enumerate(self.unset):
            data = unset.pattern(fillings[unset.place]) if unset.place in fillings else b""
            text = "".join(f"\\x{byte:02x}" for byte in data)
            prelude.append(f'#define KREDUCE_PATTERN_{index} "{text}", {len(data)}\n')
        return [Splice(0, 0, ("".join(prelude),)), *self._splices]

    def _fill(
        self, name: str, node: n.Node, type_: Type, space: str, ends: Iterable[str], offset: int = 0
    ) -> str:
        """Notes some unset memory, and returns the call that fills it between two pointers."""
        source = self._program.source
        seed = source.mark(node.start)
        self.unset.append(Unset(name, source.place(node.start), type_, seed, offset))
        start, end = (f"(__{space} char *)({pointer})" for pointer in ends)
        return f"kreduce_fill_{space}({start}, {end}, KREDUCE_PATTERN_{len(self.unset) - 1})"

    def _fill_variable(self, declarator: n.Declarator) -> str:
        symbol = declarator.symbol
        self.variables.append(symbol)
        space = symbol.space or "private"
        name = f"unset bytes of `{symbol.name}`"
        return self._fill(name, declarator, symbol.type, space, _ends_of(symbol.name))

    def _fill_tails(self, whole: str, tails: Iterable[unions.Tail], at: n.Node, space: str) -> str:
        statements = []
        for tail in tails:
            name = f"the bytes of a union past its member `{tail.narrow.rpartition('.')[2]}`"
            # Clang puts a compound literal in no address space, and refuses a direct cast.
            cast = "(size_t)" * isinstance(at, n.Cast)
            ends = (f"{cast}(&{whole}{member} + 1)" for member in (tail.narrow, tail.wide))
            fill = self._fill(name, at, tail.type, space, ends, tail.offset)
            statements.append(f"{tail.loops}{fill};")
        return " ".join(statements)

    def _insert(self, offset: int, text: str) -> None:
        self._splices.append(Splice(offset, offset, (text,)))

    def _run_after(self, declarator: n.Declarator, expression: str) -> None:
        """Adds a declarator that runs code, as it can even before the next one or in a `for`."""
        program = self._program
        tokens = program.tokens_in(Span(declarator.end, (declarator.parent or declarator).end))
        separator = next(
            token.start
            for token in tokens
            if token.text in (",", ";")
            and not any(span.start <= token.start < span.end for span in program.annotations)
        )
        self._insert(separator, f", **kreduce_after_{len(self.unset)} = ({expression}, (void *)0)")

    def _fill_private_variables(self, function: n.Function) -> None:
        program = self._program
        jumps = unset_variables.jumps_in(program, function)
        skipped: dict[n.Label, dict[n.Statement, str]] = defaultdict(lambda: defaultdict(str))
        for declarator in _variables_in(function, "private"):
            value = declarator.initializer
            entries = unset_variables.jumps_past(declarator, jumps)
            reads_itself = unset_variables.is_read_by_own_initializer(declarator)
            if value and not entries and not reads_itself:
                continue
            if not unset_variables.may_be_read_unset(declarator.symbol, jumps):
                continue
            fill = self._fill_variable(declarator)
            words = program.tokens_in((declarator.parent or declarator).span)
            self._splices += [Splice(t.start, t.end) for t in words if t.text == "register"]
            if not value:
                self._run_after(declarator, fill)
            elif reads_itself and (first := _first_value(value)):
                before = program.token_before(first.start)
                pieces = f"{before.text} ({fill}, ", first.span, ")"
                self._splices.append(Splice(before.start, first.end, pieces))
            for label, jump in entries:
                skipped[label][jump] += f"{fill};"
        for label, fills in skipped.items():
            self._fill_on_jumps(label, fills)

    def _fill_on_jumps(self, label: n.Label, fills: Mapping[n.Statement, str]) -> None:
        """Adds code that runs on these jumps to a label, but not when it is reached otherwise."""
        pieces: list[Piece] = []
        for jump, fill in fills.items():
            if isinstance(jump, n.Switch):
                self._splices.append(label.replaced_by("if (0) {", label.span, f"{fill} }}"))
                return
            target = self._program.tokens_in(jump.span)[-2]
            name = f"kreduce_from_{jump.start}"
            self._splices.append(Splice(target.start, target.end, (name,)))
            pieces.append(f"if (0) {{ {name}: {fill} }}")
        self._splices.append(label.replaced_by(*pieces, label.span))

    def _fill_unions(self, function: n.Function) -> None:
        for declarator in _variables_in(function, "private"):
            symbol = declarator.symbol
            if symbol.uses and (tails := self._tails_of(symbol.type, declarator.initializer)):
                fills = self._fill_tails(symbol.name, tails, declarator, "private")
                self._run_after(declarator, f"({{ {fills} }})")
        for node in function.body.walk():
            if isinstance(node, n.Cast) and (tails := self._tails_of(node.type, node.operand)):
                if not sites.must_be_constant(self._program, node):
                    name = f"kreduce_literal_{node.start}"
                    fills = self._fill_tails(f"(*{name})", tails, node, "private")
                    pieces = f"(*({{ __auto_type {name} = &", node.span, f"; {fills} {name}; }}))"
                    self._splices.append(node.replaced_by(*pieces))
            elif target := n.changed_by(node):
                for member, tails in unions.tails_after_store(target):
                    self._fill_after_store(node, member, tails)

    def _tails_of(self, type_: Type, value: n.Expression | None) -> list[unions.Tail]:
        if not isinstance(value, n.InitializerList) or not unions.has_tails(type_):
            return []
        if (placement := placement_of(type_, value)) is None:
            self.unsettled.append(self._program.source.place(value.start))
            return []
        paths = [each.path for each in placement.values]
        return list(unions.tails_after_initializer(type_, paths))

    def _fill_after_store(self, store: n.Node, member: n.Member, tails: list[unions.Tail]) -> None:
        space = space_of(member)
        if space not in _SPACES or sites.must_be_constant(self._program, store):
            return
        base = member.base
        name = f"kreduce_union_{member.end}"
        is_whole = isinstance(base.type, Record)
        address = "&(" if is_whole else "&*("
        declaration = (
            f"__typeof__({address}{self._program.source.text[slice(*base.span)]})) {name};"
        )
        fills = self._fill_tails(f"(*{name})", tails, store, space)
        self._splices += [
            store.replaced_by(
                f"({{ {declaration} __auto_type kreduce_stored = (",
                store.span,
                f"); {fills} kreduce_stored; }})",
            ),
            base.replaced_by(f"({'*' * is_whole}({name} = {address}", base.span, ")))"),
        ]

    def _fill_missing_result(self, function: n.Function) -> None:
        if unset_variables.may_return_nothing(self._program, function):
            call = f"{function.name}({', '.join(each.name for each in function.parameters)})"
            name = f"the result of `{function.name}` where it returns none"
            ends = _ends_of("kreduce_result")
            fill = self._fill(name, function.declarator, function.symbol.type, "private", ends)
            text = f"{{ __typeof__({call}) kreduce_result; {fill}; return kreduce_result; }}"
            self._insert(function.body.end - 1, text)

    def _fill_local_memory(self, function: n.Function) -> None:
        """Makes the first work-item fill local memory before the kernel's first statement.

        The code stands at the kernel's end, where all the variables are in scope.
        """
        variables = [each for each in _variables_in(function, "local") if each.symbol.uses]
        fills = [f"{self._fill_variable(each)};" for each in variables]
        arguments = list(self._local_arguments(function))
        for parameter, type_ in arguments:
            symbol = parameter.symbol
            self.variables.append(symbol)
            ends = symbol.name, f"(__local char *){symbol.name} + {_size_of(symbol.name)}"
            name = f"unset bytes of the local memory at `{symbol.name}`"
            fills.append(f"{self._fill(name, parameter, Array(type_, None), 'local', ends)};")
        if not fills:
            return
        start = f"if ({_IS_FIRST_ITEM}) goto kreduce_fill; kreduce_filled: {_BARRIER}"
        if arguments:
            self._pass_sizes(function, [parameter.symbol.name for parameter, _ in arguments])
        if function.symbol.calls and variables:  # an earlier call may still be using them
            start = _BARRIER + start
        elif function.symbol.calls:  # it may be called by only some work-items
            start = f"if ({_size_of(arguments[0][0].symbol.name)}) {{ {start} }}"
        self._splices.append(sites.at_start_of(function, start))
        end = f"return; kreduce_fill: {' '.join(fills)} goto kreduce_filled;"
        self._insert(function.body.end - 1, end)

    def _local_arguments(self, function: n.Function) -> Iterator[tuple[n.Declarator, Type]]:
        launches = (launch for kernel, launch in self.case.launches if kernel == function.name)
        names = {a.name for launch in launches for a in launch.arguments if a.kind == "local"}
        for parameter in function.declarator.parameters:
            symbol = parameter.symbol
            if symbol.name in names and symbol.uses:
                yield parameter, symbol.type.target if isinstance(symbol.type, Pointer) else INT

    def _pass_sizes(self, kernel: n.Function, names: list[str]) -> None:
        """Passes the sizes of local arguments, which differ between launches. A call passes 0."""
        declarations = ", ".join(f"int {_size_of(name)}" for name in names)
        zeros = ", ".join("0" * len(names))
        self._splices += sites.add_parameter(
            self._program, [kernel.symbol], declarations, lambda _: zeros
        )

        def with_sizes(name: str, launch: Launch) -> Launch:
            if name != kernel.name:
                return launch
            sizes = {each.name: len(each.data).to_bytes(4, "little") for each in launch.arguments}
            added = (Argument(_size_of(each), "value", sizes[each], INT, INT) for each in names)
            return replace(launch, arguments=(*launch.arguments, *added))

        assert self.case.launch
        launch = with_sizes(self.case.kernel, self.case.launch).with_each_call(
            lambda call: replace(call, launch=with_sizes(call.kernel, call.launch))
        )
        self.case = replace(self.case, launch=launch)


def _functions_run(case: Case) -> list[n.Function]:
    """Lists the launched kernels and the functions that they name, at any depth."""
    functions = [item for item in case.program.tree.items if isinstance(item, n.Function)]
    names = {kernel for kernel, _ in case.launches}
    found: list[n.Function] = []
    while new := [each for each in functions if each.name in names and each not in found]:
        found += new
        names = {node.text for each in new for node in each.body.walk() if isinstance(node, n.Name)}
    return sorted(found, key=lambda function: function.start)


def _variables_in(function: n.Function, space: str) -> list[n.Declarator]:
    return [
        node
        for node in function.body.walk()
        if isinstance(node, n.Declarator)
        and node.symbol.kind == "variable"
        and (node.symbol.space or "private") == space
        and node.symbol.type != Other("sampler_t")
    ]


def _first_value(initializer: n.Expression) -> n.Expression | None:
    """Returns the expression with which an initializer starts, unless that is a string."""
    match initializer:
        case n.InitializerList(items=items):
            return _first_value(items[0]) if items else None
        case n.Designated():
            return _first_value(initializer.value)
        case n.Constant(type=Array()):
            return None
    return initializer


def _ends_of(variable: str) -> tuple[str, str]:
    return f"&{variable}", f"&{variable} + 1"


def _size_of(argument: str) -> str:
    return f"kreduce_size_of_{argument}"
