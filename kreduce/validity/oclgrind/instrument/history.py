"""These traps compare an access with the earlier ones that its work-item made to the same bytes.

A table in private memory has some bits for each address: the type that was last written there, or
the pointers through which it was read and written. An entry counts only during the period of its
scope in which it was made. An address whose entry is taken is not noted, so a full table can hide
a fault, but cannot raise a false alarm.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import permutations

from kreduce.syntax import nodes as n
from kreduce.syntax.access import effect_of, is_addressable, is_reassigned, user_of
from kreduce.syntax.source import Piece
from kreduce.syntax.swizzles import lanes_named_in, selected
from kreduce.syntax.types import Number, Pointer, Record, parts_of
from kreduce.validity.memory.accesses import Access, with_lanes
from kreduce.validity.memory.flow import Buffer, Elsewhere, Origin, Origins, Variable, pointee
from kreduce.validity.memory.typing_rules import FAMILIES, family_of
from kreduce.validity.oclgrind.instrument.state import STATE
from kreduce.validity.oclgrind.instrument.watch import ADDRESS, Watch
from kreduce.validity.sites import after_declaration, can_be_repeated

_TYPES = 0  # the scope in which the bits are types; each use of `restrict` has another
_MOST_SCOPES = 256  # a scope's number is the low byte of its periods
_MOST_PARAMETERS = 16  # each has one bit for its reads, and one for its writes
_SPACES = ("private", "global", "local", "constant")  # Oclgrind numbers their addresses alike
_FIELDS = "uint periods[{}]; struct kreduce_entry {{ ulong key; uint period, bits; }} entries[256];"
_DEFINITION = f"""
bool kreduce_clashes(private struct {STATE} *state, uint scope, ulong at, ulong size, uint step,
                     uint rivals, uint kept, uint added) {{
    uint period = (state->periods[scope] + 1) << 8 | scope;
    for (ulong end = at + size; at < end; at += step) {{
        uint slot = at / step + (at >> 32) * 41 + (at >> 48) * 101 + scope * 67;
        private struct kreduce_entry *entry = state->entries + slot % 256;
        if (entry->key != at || entry->period != period) {{
            if (!added || entry->period >> 8 == state->periods[entry->period & 255] + 1) continue;
            entry->key = at;
            entry->period = period;
            entry->bits = 0;
        }}
        if (entry->bits & rivals) return true;
        entry->bits = entry->bits & kept | added;
    }}
    return false;
}}
"""
_ALL = 2**32 - 1


@dataclass
class History:
    """This writes the traps, and says what the work-item's state needs for them."""

    watch: Watch
    users: list[n.Function] = field(default_factory=list)
    scopes: int = 1

    @property
    def fields(self) -> str:
        return _FIELDS.format(self.scopes) if self.users else ""

    @property
    def definition(self) -> str:
        return _DEFINITION if self.users else ""

    def trap_aliasing(self) -> None:
        """Traps a read from a buffer of what the work-item wrote there as another type.

        A buffer has no declared type, so each write sets the type anew. Everything is forgotten
        where a write of no certain type may come in, as another work-item's may at a barrier.
        """
        mixed = self._buffers_of_mixed_types()
        if not mixed:
            return
        watch = self.watch
        concerned = [
            access
            for access in watch.accesses
            if not watch.flow.targets(access.origins).isdisjoint({*mixed, Elsewhere.UNKNOWN})
        ]
        step = _step_for([each for each in concerned if family_of(each.type)])
        forget = f"{STATE}->periods[{_TYPES}]++"
        for access in concerned:
            family = family_of(access.type)
            is_in_a_buffer = all(isinstance(t, Buffer) for t in watch.flow.targets(access.origins))
            bit = 1 << FAMILIES.index(family) if family else 0
            rivals = _ALL ^ bit if access.is_read else 0
            masks = (rivals, 0, bit) if access.is_write else (rivals, _ALL, 0)
            is_noted = (
                bit and is_in_a_buffer and self._note(access, "aliasing", _TYPES, step, masks)
            )
            if access.is_write and not is_noted:
                self._run_before(access.pointer, forget)
        kernels = watch.case.program.kernels
        for call in watch.case.program.all(n.Call):
            if (
                effect_of(call) in ("barrier", "collective", "atomic")
                or call.callee.text in kernels
            ):
                self._run_before(call, forget)

    def _buffers_of_mixed_types(self) -> set[Origin]:
        written: dict[Origin, set[str]] = defaultdict(set)
        read: dict[Origin, set[str]] = defaultdict(set)
        kinds = {(a.origins, family_of(a.type), a.is_read, a.is_write) for a in self.watch.accesses}
        for origins, family, is_read, is_write in kinds:
            for target in self.watch.flow.targets(origins):
                if family and isinstance(target, Buffer):
                    read[target].update([family] * is_read)
                    written[target].update([family] * is_write)
        return {t for t in read if read[t] and written[t] and len(read[t] | written[t]) > 1}

    def trap_restrict(self) -> None:
        """Traps when two pointers, one of them `restrict`, reach bytes that either writes."""
        program = self.watch.case.program
        for function in program.functions.values():
            based = self._accesses_by_parameter(function)
            self._keep_apart(list(based.items()))
        for symbol in program.symbols:
            if symbol.kind == "variable" and "restrict" in symbol.qualifiers:
                self._keep_apart(self._accesses_beside(symbol))

    def _keep_apart(self, groups: Sequence[tuple[n.Symbol | None, list[Access]]]) -> None:
        """Takes pointers with the accesses based on each. A period begins where the first does."""
        first = groups[0][0] if groups else None
        function = first and n.function_of(first.declarators[0])
        if not (first and function) or self.scopes == _MOST_SCOPES:
            return
        scope = self.scopes
        self.scopes += 1
        self.users.append(function)
        self.watch.outer.append(after_declaration(first, f"{STATE}->periods[{scope}]++;"))
        step = _step_for([access for _, accesses in groups for access in accesses])
        bits = {each: 1 << index for index, (each, _) in enumerate(groups)}
        for own, accesses in groups:
            others = sum(bit for each, bit in bits.items() if _must_differ(own, each))
            for access in accesses:
                rivals = others << _MOST_PARAMETERS | others * access.is_write
                added = bits[own] << _MOST_PARAMETERS * access.is_write
                self._note(access, "restrict", scope, step, (rivals, _ALL, added))

    def _accesses_beside(self, variable: n.Symbol) -> list[tuple[n.Symbol | None, list[Access]]]:
        """Groups the accesses in a variable's block by whether they are based on it."""
        flow = self.watch.flow
        declaration = variable.declarators[0].parent
        block = declaration and declaration.parent
        if not (declaration and isinstance(block, n.Block)) or is_reassigned(variable):
            return []
        objects = self._objects_of(frozenset({variable}))
        inside = [a for a in self.watch.accesses if declaration.end <= a.node.start < block.end]
        own = [each for each in inside if flow.basis(each.origins, [variable]) is variable]
        others = [
            each
            for each in inside
            if objects & self._objects_of(each.origins) and flow.is_apart(each.origins, variable)
        ]
        may_clash = own and others and any(each.is_write for each in own + others)
        return [(variable, own), (None, others)] if may_clash else []

    def _accesses_by_parameter(self, function: n.Function) -> dict[n.Symbol, list[Access]]:
        """Returns the accesses that are based on those parameters that may clash."""
        flow = self.watch.flow
        pointers = [each for each in function.parameters if isinstance(each.type, Pointer)]
        objects = {each: self._objects_of(frozenset({each})) for each in pointers}
        pairs = [
            (one, other)
            for one, other in permutations(pointers, 2)
            if _must_differ(one, other) and objects[one] & objects[other]
        ]
        if not pairs:
            return {}
        origins = {access.origins for access in self.watch.accesses}
        bases = {each: flow.basis(each, function.parameters, function.symbol) for each in origins}
        based = {p: [a for a in self.watch.accesses if bases[a.origins] is p] for p in pointers}
        clashing = (pair for pair in pairs if any(a.is_write for a in based[pair[0]]))
        chosen = list(dict.fromkeys(each for pair in clashing for each in pair))
        return {each: based[each] for each in chosen[:_MOST_PARAMETERS]}

    def _objects_of(self, origins: Origins) -> set[Origin]:
        targets = self.watch.flow.targets(origins)
        return {each.symbol if isinstance(each, Variable) else each for each in targets}

    def _run_before(self, node: n.Expression, *statements: Piece) -> None:
        self.watch.before(node, *statements)
        self.users += filter(None, [n.function_of(node)])

    def _note(
        self, access: Access, check: str, scope: int, step: int, masks: tuple[int, int, int]
    ) -> bool:
        """Adds the call that checks and notes an access. Returns whether its bytes are known."""
        spaces = {_space_of(each) for each in self.watch.flow.targets(access.origins)}
        if len(spaces) != 1 or (space := spaces.pop()) not in _SPACES:
            return False
        node = access.node

        def noting(start: str, size: str) -> str:
            at = f"{start} + ({_SPACES.index(space)}ul << 62)"
            numbers = ", ".join(f"{each}u" for each in (step, *masks))
            call = f"kreduce_clashes({STATE}, {scope}, {at}, {size}, {numbers})"
            return self.watch.trap_if(call, check, node)

        if isinstance(node, n.Call):
            if not (extent := _extent_of_call(node, access.pointer)):
                return False
            start, count = extent
            size = f"{count} * sizeof *kreduce_at"
            self._run_before(node, "__auto_type kreduce_at =", *start, ";", noting(ADDRESS, size))
            return True
        ranges = list(_ranges_of(node)) if is_addressable(node) else []
        if ranges:
            self.watch.at(node, "".join(noting(f"{ADDRESS} + {at}", size) for at, size in ranges))
            self.users += filter(None, [n.function_of(node)])
        return bool(ranges)


def _must_differ(one: n.Symbol | None, other: n.Symbol | None) -> bool:
    return one is not other and any(each and "restrict" in each.qualifiers for each in (one, other))


def _space_of(target: Origin) -> str:
    if isinstance(target, Variable):
        return target.symbol.space or "private"
    return target.space if isinstance(target, Buffer) else ""


def _step_for(accesses: list[Access]) -> int:
    """Returns how many bytes share an entry, which is the size of the smallest scalar."""
    types = (
        pointee(a.pointer.type) if isinstance(a.node, n.Call) else a.node.type for a in accesses
    )
    parts = (part for type_ in types for part in parts_of(type_))
    return min((part.dtype.itemsize for part in parts if isinstance(part, Number)), default=1)


def _ranges_of(place: n.Expression) -> Iterator[tuple[int, str]]:
    """Yields the offset and size of each run of bytes that an lvalue's access takes, if known."""
    chosen = with_lanes(place)
    if isinstance(place.type, Record | Pointer):
        yield 0, "sizeof *kreduce_at"
    elif isinstance(place.type, Number):
        size = place.type.dtype.itemsize
        if chosen is place:
            yield 0, str(size * place.type.lanes)
        elif isinstance(chosen, n.Member) and chosen is user_of(place):
            yield from ((lane * size, str(size)) for lane in selected(chosen))


def _extent_of_call(call: n.Call, pointer: n.Expression) -> tuple[list[Piece], int] | None:
    """Spells the first element that a builtin accesses, and counts the elements, if it can."""
    name = call.callee.text
    if name.startswith(("vload", "vstore")) and can_be_repeated(*call.arguments[-2:]):
        lanes = max(lanes_named_in(name), 1)
        stride = 4 if lanes == 3 and "a_half" in name else lanes
        return ["(", pointer.span, ") + (", call.arguments[-2].span, f") * {stride}"], lanes
    if effect_of(call) == "atomic" and can_be_repeated(pointer):
        return ["(", pointer.span, ")"], 1
    return None
