"""Makes seeded guesses at a launch, for a kernel that came without one."""

import math
import random
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.case.entries import passing_of
from kreduce.case.launch import Argument, Image, Launch, Sampler
from kreduce.inputs.hints import Hints
from kreduce.syntax import grammar
from kreduce.syntax import nodes as n
from kreduce.syntax.layout import layout_of, leaves
from kreduce.syntax.types import Number, Other, Type

# These are the local sizes for each number of dimensions, with their weights. Small ones are quick,
# and the largest find resource bugs.
_LOCAL_SIZES: dict[int, dict[tuple[int, ...], int]] = {
    1: {(8,): 16, (4,): 4, (1,): 1, (3,): 2, (16,): 3, (64,): 2, (256,): 1, (1024,): 1},
    2: {(4, 2): 8, (4, 4): 6, (1, 1): 1, (3, 2): 2, (8, 8): 4, (16, 16): 1, (32, 32): 1},
    3: {(2, 2, 2): 8, (1, 1, 1): 1, (4, 2, 2): 3, (4, 4, 4): 2, (8, 8, 8): 1},
}
# The edge values are all finite and normal, since devices may rightly differ on other floats.
_FLOAT_EDGES = (0.0, 1.0, -1.0, 0.5, 1e-4, 1e-3, 1e4, 1e7, 1e10, -1e10)
# Every device has at least this much memory in each address space.
_MOST_BYTES = {"global": 1 << 20, "constant": 1 << 15, "local": 1 << 13}
_UNKNOWN_SIZE = 64  # bytes for an element whose layout is not known
_CYCLE = 64  # Data repeats after this many numbers, so that its launch file stays readable.

Pattern = Callable[[np.dtype[Any], int], list[float]]


class Guess:
    """One guess at a kernel's launch. The same number gives the same guess, and 0 the plainest."""

    def __init__(self, kernel: n.Function, hints: Hints, number: int) -> None:
        self._kernel = kernel
        self._hints = hints
        self._number = number
        rng = random.Random(number)
        sizes = _LOCAL_SIZES[hints.dimensions]
        drawn = rng.choices(list(sizes), list(sizes.values()))[0] if number else next(iter(sizes))
        self._local = hints.required_local or drawn
        groups = rng.choice((1, 1, 2)) if number and math.prod(self._local) < 256 else 1
        self._global = (self._local[0] * groups, *self._local[1:])
        self._items = math.prod(self._global)

    def launch(self, growth: int) -> Launch:
        """Returns the launch, with `growth` elements in each buffer for each work-item.

        Images grow with it too. Nothing else depends on it.
        """
        arguments = tuple(self._argument(each, growth) for each in self._kernel.parameters)
        return Launch(self._global, self._local, arguments)

    def _argument(self, parameter: n.Symbol, growth: int) -> Argument:
        name = parameter.name
        kind, type_ = passing_of(parameter)
        rng = random.Random(f"{self._number} {name}")
        element = type_ if isinstance(type_, Number) else None
        if kind == "sampler":
            return Argument(name, kind, b"", None, type_, Sampler())
        if kind == "image" and isinstance(type_, Other):
            side = max(self._global) * math.isqrt(min(growth, 16))
            size = (min(side, 64),) * grammar.IMAGE_DIMENSIONS[type_.name]
            order = "DEPTH" if "depth" in type_.name else "RGBA"
            image = Image(type_.name, size, order, self._hints.channels.get(name, "FLOAT"))
            data = _filled(image.pixel, math.prod(size), self._pattern(rng))
            return Argument(name, kind, data, image.pixel, image.pixel, image)
        if kind == "value":
            is_extent = name in self._hints.extents
            data = _filled(
                type_, 1, lambda t, size: [self._value(rng, t, is_extent) for _ in range(size)]
            )
            return Argument(name, kind, data, element, type_)
        layout = layout_of(type_)
        most = _MOST_BYTES.get(getattr(parameter.type, "space", ""), _MOST_BYTES["global"])
        count = max(
            min(self._items * growth, most // (layout.size if layout else _UNKNOWN_SIZE)), 1
        )
        pattern: Pattern = self._pattern(rng) if kind == "buffer" else lambda dtype, size: [0]
        return Argument(name, kind, _filled(type_, count, pattern), element, type_)

    def _value(self, rng: random.Random, dtype: np.dtype[Any], is_extent: bool) -> float:
        if self._number == 0:
            return self._global[0] if is_extent and dtype.kind != "f" else 1
        if dtype.kind == "f":
            return rng.choice(
                (
                    1.0,
                    0.5,
                    rng.uniform(-2, 2),
                    *rng.sample(_FLOAT_EDGES, 1),
                    self._constant(rng, dtype),
                )
            )
        group = math.prod(self._local)
        sizes = (self._global[0], rng.choice(self._global), self._items, group)
        small = (rng.randint(0, 2), rng.randint(1, 5), rng.randint(1, group))
        wild = () if is_extent else (rng.randint(-100, 1000),)
        return rng.choice(
            (*sizes[rng.randrange(2) :: 2], *small, self._constant(rng, dtype), *wild)
        )

    def _constant(self, rng: random.Random, dtype: np.dtype[Any]) -> float:
        """Returns a constant from the source, or a value near one."""
        if dtype.kind == "f":
            return rng.choice(self._hints.floats or (1.0,)) * rng.choice((1, 1, 0.5, 2))
        return rng.choice(self._hints.integers or (1,)) + rng.choice((0, 1, 2))

    def _pattern(self, rng: random.Random) -> Pattern:
        """Chooses how to fill a buffer or an image."""
        group = math.prod(self._local)
        filled = rng.randint(1, group)

        def edges(dtype: np.dtype[Any]) -> tuple[float, ...]:
            if dtype.kind == "f":
                return _FLOAT_EDGES
            return 0, 1, -1, np.iinfo(dtype).max, np.iinfo(dtype).min

        def wide(dtype: np.dtype[Any]) -> float:
            return rng.uniform(-1, 1) if dtype.kind == "f" else rng.getrandbits(8 * dtype.itemsize)

        patterns: list[Pattern] = [
            lambda t, size: list(range(min(self._items, size))),
            lambda t, size: [0],
            lambda t, size: [1],
            lambda t, size: list(range(group - 1, -1, -1)),
            lambda t, size: [rng.randint(1, 9) for _ in range(group)],
            lambda t, size: [rng.randrange(group) for _ in range(group)],
            lambda t, size: [rng.randint(1, 20) * (i < filled) for i in range(group)],
            lambda t, size: [wide(t) for _ in range(_CYCLE)],
            lambda t, size: [rng.choice(edges(t)) for _ in range(_CYCLE // 4)],
            lambda t, size: [self._constant(rng, t) for _ in range(_CYCLE // 4)],
        ]
        return rng.choice(patterns) if self._number else patterns[0]


def _filled(type_: Type, count: int, pattern: Pattern) -> bytes:
    """Returns `count` elements whose numbers repeat the pattern, or zeros for an unknown layout."""
    if (layout := layout_of(type_)) is None:
        return bytes(count * _UNKNOWN_SIZE)
    data = bytearray(count * layout.size)
    for _, leaf in leaves(np.frombuffer(data, layout.dtype)):
        cycle = _converted(pattern(leaf.dtype, leaf.size), leaf.dtype)
        leaf[...] = np.resize(cycle, leaf.shape)
    return bytes(data)


def _converted(values: list[float], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Converts the values to the type. Floats are clamped to its range, and integers wrap."""
    if dtype.kind == "f":
        most = float(np.finfo(dtype).max)
        return np.array([min(max(value, -most), most) for value in values], dtype)
    return np.array([int(value) % 2**64 for value in values], np.uint64).astype(dtype)


def jittered(launch: Launch) -> Launch:
    """Moves each float in the launch by a few ULPs, to show which outputs rounding can change."""
    arguments = []
    for argument in launch.arguments:
        layout = layout_of(argument.declared)
        data = bytearray(argument.data)
        for _, leaf in leaves(np.frombuffer(data, layout.dtype)) if layout else ():
            if leaf.dtype.kind == "f":
                leaf *= 1 - 4 * np.finfo(leaf.dtype).eps
        arguments.append(replace(argument, data=bytes(data)))
    return replace(launch, arguments=tuple(arguments))
