"""These rewrites make the reference run the work-items in other orders.

The reference runs groups, and the work-items of a group between barriers, in rising order. If each
is told another's ids, the kernel sees them run in another order.
"""

import re
from collections.abc import Iterator
from random import Random

from kreduce.case.case import Case
from kreduce.syntax.constants import integer_value
from kreduce.syntax.source import Splice
from kreduce.syntax.types import Number
from kreduce.validity.atomics import interruptible_atomics, used_atomics

# No size is a multiple of these primes, so stepping by one of them visits every id once.
_STEPS = (2654435761, 2246822519, 3266489917, 4294967291, 2147483659, 3432918353, 3000000019)
# These builtins go by the true order within a group, so there the local ids must stay.
_COLLECTIVE = re.compile(r"\w*sub_group\w*|work_group_(scan\w+|broadcast)")
_IDS = ("group_id", "local_id", "global_id", "local_linear_id", "global_linear_id")

# A smaller last group keeps its place, since it has too few work-items to stand for another.
_PRELUDE = """
size_t kreduce_placed(size_t id, size_t count, size_t salt) {{ return {placed}; }}
size_t kreduce_group_id(uint d) {{
    if (d >= get_work_dim()) return 0;
    size_t id = get_group_id(d), size = get_local_size(d);
    size_t whole = get_global_size(d) / size;
    int is_smaller = get_global_id(d) - get_global_offset(d) != id * size + get_local_id(d);
    return is_smaller ? id : kreduce_placed(id, whole, d);
}}
size_t kreduce_local_id(uint d) {{
    if (d >= get_work_dim()) return 0;
    return {local};
}}
size_t kreduce_global_id(uint d) {{
    if (d >= get_work_dim()) return 0;
    return get_global_id(d) - get_local_id(d) + kreduce_local_id(d)
        + (kreduce_group_id(d) - get_group_id(d)) * get_local_size(d);
}}
size_t kreduce_local_linear_id(void) {{
    size_t id = 0;
    for (uint d = get_work_dim(); d--;) id = id * get_local_size(d) + kreduce_local_id(d);
    return id;
}}
size_t kreduce_global_linear_id(void) {{
    size_t id = 0;
    for (uint d = get_work_dim(); d--;)
        id = id * get_global_size(d) + kreduce_global_id(d) - get_global_offset(d);
    return id;
}}
"""


def other_orders(case: Case, shuffles: int = 1) -> Iterator[list[Splice]]:
    """Yields the reversed order, and then shuffled ones. One work-item has no other order."""
    if all(launch.work_items == 1 for _, launch in case.launches):
        return
    yield _renumbering(case, "count - 1 - id")
    random = Random(0)
    for number in range(shuffles):
        step = _STEPS[number % len(_STEPS)]
        start = f"(({random.getrandbits(31)}u + (uint)salt) * {_STEPS[0]}u >> 7)"
        yield _renumbering(case, f"((ulong)id * {step}ul + {start}) % count")


def swapped_turns(case: Case) -> Iterator[Splice]:
    """Swaps the results of neighbouring atomics, as another work-item's turn in between would.

    The reference never interrupts a work-item, so no order shows what depends on that. This also
    stands in for other orders within a group. A counter still hands out each of its values once.
    """
    for call in used_atomics(case) if _keeps_local_ids(case) else interruptible_atomics(case):
        if isinstance(call.type, Number) and not call.type.is_float:
            step = next(filter(None, map(integer_value, call.arguments[1:2])), 1)
            swapped = f"kreduce_turn + (kreduce_turn / {step} & 1 ? -{step} : {step})"
            yield call.replaced_by(
                f"({{ {call.type} kreduce_turn =", call.span, f"; {swapped}; }})"
            )


def _keeps_local_ids(case: Case) -> bool:
    return any(_COLLECTIVE.fullmatch(token.text) for token in case.program.tokens)


def _renumbering(case: Case, placed: str) -> list[Splice]:
    local = "kreduce_placed(get_local_id(d), get_local_size(d), 3 + d + 3 * get_group_id(d))"
    if _keeps_local_ids(case):
        local = "get_local_id(d)"
    macros = (f"#undef get_{name}\n#define get_{name} kreduce_{name}\n" for name in _IDS)
    return [Splice(0, 0, (_PRELUDE.format(placed=placed, local=local), *macros))]
