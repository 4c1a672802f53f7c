"""This pass shrinks a work-group together with the constants that spell its size."""

from collections.abc import Iterator, Mapping
from functools import partial

from kreduce.case.case import Case, Change, Edit
from kreduce.passes.sizes import resized, sizes_below
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_literal
from kreduce.syntax.source import Splice
from kreduce.syntax.types import Pointer

# Under a smaller size, most constants would equal it, or lie next to it, by chance.
_LEAST_SIZE = 4
# A tile's last index, and its size with padding or a border, lie so far from the size.
_NEAR = (-1, 1, 2)


def shrink_tiles(case: Case) -> Iterator[Edit]:
    """Turns `tile[32]` and `% 32` into `tile[2]` and `% 2`, with a local size of 2.

    The number of work-groups stays. Constants that only look derived from the size are tried
    both following it and staying.
    """
    launch = case.launch
    if not (launch and launch.local_size and launch.is_uniform and _has_local_memory(case)):
        return
    for size in dict.fromkeys(each for each in launch.local_size if each >= _LEAST_SIZE):
        for smaller in sizes_below(size):
            local = tuple(smaller if each == size else each for each in launch.local_size)
            whole = tuple(a * b for a, b in zip(launch.group_counts, local, strict=True))
            change = Change("sizes", (whole, local), partial(resized, whole, local, True))
            equal = {size: smaller}
            derived = {size + step: smaller + step for step in _NEAR}
            derived |= {size // 2: smaller // 2, size * size: smaller * smaller}
            for values in (derived | equal, equal):
                if splices := tuple(_respelt(case, values)):
                    yield Edit(splices, (change,))


def _has_local_memory(case: Case) -> bool:
    return any(
        each.space == "local" or (isinstance(each.type, Pointer) and each.type.space == "local")
        for each in case.program.symbols
    )


def _respelt(case: Case, values: Mapping[int, int]) -> Iterator[Splice]:
    """Replaces each integer constant that has one of these values, and keeps its suffix."""
    for node in case.program.all(n.Constant):
        if (value := integer_literal(node.text)) is not None and value in values:
            suffix = node.text[len(node.text.rstrip("uUlL")) :]
            yield Splice(*node.span, (f"{values[value]}{suffix}",))
