"""These traps catch accesses that the declaration of their object does not allow."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from kreduce.syntax import nodes as n
from kreduce.syntax.access import is_addressable, steps_to
from kreduce.syntax.layout import layout_of
from kreduce.syntax.types import Number, Record, Type, is_bool
from kreduce.validity.memory.accesses import Access, is_whole, use_of
from kreduce.validity.memory.flow import (
    Buffer,
    Elsewhere,
    Origins,
    Variable,
    origins_of_address,
    pointee,
)
from kreduce.validity.memory.typing_rules import may_access
from kreduce.validity.oclgrind.instrument.lifetimes import at_each_end, scope_of
from kreduce.validity.oclgrind.instrument.state import STATE
from kreduce.validity.oclgrind.instrument.traps import trap, trap_if
from kreduce.validity.oclgrind.instrument.watch import ADDRESS, Watch
from kreduce.validity.sites import after_declaration, must_be_constant

_MOST_COMPARED = 8  # objects at one access, which keeps a run quick
_ENDED = "1ul << 40"  # is set in the noted number of a variable whose block has ended


@dataclass
class Declarations:
    """This traps each access that can only reach objects which forbid it.

    Where it can reach others too, it is compared at run time with the kernel's own variables.
    """

    watch: Watch
    keeps_state: bool
    users: list[n.Function] = field(default_factory=list)
    noted: list[n.Symbol] = field(default_factory=list)  # those whose address the state has

    @property
    def fields(self) -> str:
        return f"ulong objects[{len(self.noted)}];" if self.noted else ""

    def trap_accesses(self) -> None:
        offended = cache(self._offended)
        for access in self.watch.accesses:
            whole = pointee(access.pointer.type)
            is_field = isinstance(whole, Record) and not isinstance(access.node, n.Call)
            through = whole if isinstance(whole, Record) and is_field else None
            for check, targets in offended(access.origins, access.type, through, access.is_write):
                if self.watch.wants(check, access.pointer):
                    self._trap(access, check, targets)

    def _offended(
        self, origins: Origins, type_: Type, through: Record | None, is_write: bool
    ) -> list[tuple[str, set[Variable]]]:
        """Lists each check with the targets for which an access of this kind would fail it."""
        flow = self.watch.flow

        def is_aliased(target: Variable) -> bool:
            # A pointer to a field may be turned into one to the struct around it.
            declared = target.symbol.type if flow.casts_to_records else target.part
            return target in flow.converted and not may_access(declared, type_, through)

        rules: dict[str, Callable[[Variable], bool]] = {
            "const-write": lambda target: is_write and "const" in target.symbol.qualifiers,
            "aliasing": is_aliased,
            "assumed-alignment": lambda t: t in flow.converted and self._is_less_aligned(t, type_),
        }
        variables = [each for each in flow.targets(origins) if isinstance(each, Variable)]
        found = ((check, set(filter(rule, variables))) for check, rule in rules.items())
        return [(check, targets) for check, targets in found if targets]

    def _is_less_aligned(self, target: Variable, type_: Type) -> bool:
        """Oclgrind aligns every object for any type, and a device need not."""
        program = self.watch.case.program
        layout = layout_of(target.symbol.type)
        declaration = target.symbol.declarators[0].parent
        if not (layout and declaration and isinstance(type_, Number)):
            return False
        typedefs = (each.parent for each in program.declarators if each.symbol.kind == "typedef")
        return layout.alignment < type_.size and not any(
            word.strip("_") == "aligned"
            for statement in filter(None, (declaration, *typedefs))
            for word in program.words_in(statement.span)
        )

    def _trap(self, access: Access, check: str, offended: set[Variable]) -> None:
        watch = self.watch
        targets = watch.flow.targets(access.origins)
        if offended == targets:
            watch.before(access.pointer, trap(check))
            return
        others = {each.symbol for each in targets - offended if isinstance(each, Variable)}
        symbols = {each.symbol for each in offended & watch.flow.converted} - others
        lasting = sorted(filter(_is_in_a_kernel, symbols), key=lambda s: s.declarators[0].start)
        function = n.function_of(access.node)
        if self.keeps_state and function and lasting:
            same = (f"{ADDRESS} >> 32 == {self._noted(each)}" for each in lasting[:_MOST_COMPARED])
            watch.after(access.pointer, trap_if(f"kreduce_at && ({' || '.join(same)})", check))
            self.users.append(function)

    def trap_ended_variables(self) -> None:
        """Traps an access to a variable of a kernel's inner block, after that block has ended.

        This sees pointers that are kept in memory, which `lifetimes` cannot follow to their ends.
        """
        watch = self.watch
        kept = watch.flow.targets(frozenset({Elsewhere.MEMORY}))
        symbols = {e.symbol for e in kept if isinstance(e, Variable) and _is_in_a_kernel(e.symbol)}
        for symbol in sorted(symbols, key=lambda each: each.declarators[0].start):
            scope = scope_of(symbol)
            # A jump to a label can skip the declaration, which begins the variable's next life.
            if not isinstance(scope, n.Block) or any(isinstance(e, n.Label) for e in scope.walk()):
                continue
            number = self._noted(symbol)
            at_each_end(watch, scope, f"{number} |= {_ENDED};")
            has_ended = trap_if(
                f"kreduce_at && ({ADDRESS} >> 32 | {_ENDED}) == {number}", "dangling"
            )
            for access in watch.accesses:
                targets = watch.flow.targets(access.origins)
                may_reach = any(isinstance(t, Variable) and t.symbol is symbol for t in targets)
                function = n.function_of(access.node)
                if may_reach and function and watch.wants("dangling", access.pointer):
                    watch.after(access.pointer, has_ended)
                    self.users.append(function)

    def _noted(self, symbol: n.Symbol) -> str:
        """Spells the number that Oclgrind has for a variable, which is 0 before it is declared."""
        if symbol not in self.noted:
            note = f"{STATE}->objects[{len(self.noted)}] = (ulong)&{symbol.name} >> 32;"
            self.watch.outer.append(after_declaration(symbol, note))
            self.noted.append(symbol)
            self.users += filter(None, [n.function_of(symbol.declarators[0])])
        return f"{STATE}->objects[{self.noted.index(symbol)}]"


def _is_in_a_kernel(symbol: n.Symbol) -> bool:
    """Tells whether a variable is a kernel's own, so that no other ever gets its address."""
    declaration = symbol.declarators[0].parent
    function = n.function_of(symbol.declarators[0])
    is_in_a_block = declaration is not None and isinstance(declaration.parent, n.Block)
    return bool(function and function.is_kernel and is_in_a_block)


def trap_bools(watch: Watch) -> None:
    """Traps a read of a `bool` that is neither 0 nor 1, wherever other bytes can have got in."""
    program = watch.case.program
    if "bool" not in program.source.text:
        return
    for node in program.tree.all(n.Identifier, n.Index, n.Member, n.Unary):
        if not (is_bool(node.type) and is_addressable(node)):
            continue
        use = use_of(node) if is_whole(node) and not n.is_callee(node) else None
        if not (use and use[0] and watch.wants("bool-value", node)):
            continue
        targets = watch.flow.targets(origins_of_address(node))
        converted = {each.symbol for each in watch.flow.converted if isinstance(each, Variable)}
        is_exposed = any(
            isinstance(each, Buffer)
            or (isinstance(each, Variable) and (each.symbol in converted or _is_union(each.part)))
            for each in targets
        )
        # A struct may be a copy of any bytes, and a union may have been given another member.
        is_a_field = any(isinstance(step, n.Member) for step in steps_to(node))
        if (is_exposed or is_a_field) and not must_be_constant(program, node):
            copy = "uchar kreduce_byte; __builtin_memcpy(&kreduce_byte, kreduce_at, 1);"
            watch.at(node, copy + trap_if("kreduce_byte > 1", "bool-value"))


def _is_union(type_: Type) -> bool:
    return isinstance(type_, Record) and type_.is_union
