"""Puts together the rewrites that watch what a kernel does with memory."""

from collections.abc import Collection

from kreduce.syntax import nodes as n
from kreduce.syntax.access import is_addressable
from kreduce.syntax.inference import space_of
from kreduce.syntax.source import Span
from kreduce.syntax.types import Number
from kreduce.validity.memory.seeds import seeds_in
from kreduce.validity.oclgrind.instrument import addressing, lifetimes, objects
from kreduce.validity.oclgrind.instrument.history import History
from kreduce.validity.oclgrind.instrument.state import STATE, can_keep_state, pass_state
from kreduce.validity.oclgrind.instrument.watch import Watch

# A swap of this value for itself is an atomic read, and stores nothing unless it is there.
_UNLIKELY = "0x7fc5a3e1"


def watch_memory(watch: Watch, extended: Collection[n.Symbol]) -> None:
    """Adds the splices for the wanted checks. `extended` are as for `pass_state`."""
    program = watch.case.program
    checks = watch.checks
    seeds = seeds_in(program) if checks & {"race", "aliasing"} else []
    if seeds:  # they are part of the atomic operation, which may be of any type
        watch.accesses = [each for each in watch.accesses if each.node not in seeds]
    if checks & {"aliasing", "restrict", "const-write", "assumed-alignment", "dangling"}:
        _trap_with_state(watch, extended)
    if "bool-value" in checks:
        objects.trap_bools(watch)
    if "dangling" in checks:
        lifetimes.spoil_dangling_pointers(watch)
    if "alignment" in checks:
        addressing.trap_misaligned_transfers(watch)
    if "index" in checks:
        hidden = {Span(each.start, each.end) for each in watch.inner}
        addressing.trap_indices(watch, hidden.union(seed.span for seed in seeds))
    if "race" in checks:
        for seed in filter(is_addressable, seeds):
            _read_atomically(watch, seed)


def _trap_with_state(watch: Watch, extended: Collection[n.Symbol]) -> None:
    program = watch.case.program
    keeps_state = can_keep_state(program)
    declarations = objects.Declarations(watch, keeps_state)
    declarations.trap_accesses()
    if keeps_state and "dangling" in watch.checks:
        declarations.trap_ended_variables()
    history = History(watch)
    if keeps_state and "aliasing" in watch.checks:
        history.trap_aliasing()
    if keeps_state and "restrict" in watch.checks:
        history.trap_restrict()
    if users := declarations.users + history.users:
        fields = declarations.fields + history.fields
        watch.definitions += f"struct {STATE} {{ {fields} }};\n", history.definition
        watch.outer[:0] = pass_state(program, users, extended)


def _read_atomically(watch: Watch, seed: n.Expression) -> None:
    """Oclgrind then sees no race with the swaps, but still sees one with a plain access."""
    assert isinstance(seed.type, Number)
    swap, word = ("atomic_cmpxchg", "uint") if seed.type.size == 4 else ("atom_cmpxchg", "ulong")
    start = f"as_{seed.type}({swap}((volatile {space_of(seed)} {word} *)&("
    ending = f"), ({word}){_UNLIKELY}, ({word}){_UNLIKELY}))"
    watch.inner.insert(0, seed.replaced_by(start, seed.span, ending))
