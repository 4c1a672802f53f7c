"""A first launch file, from a kernel's signature."""

import shlex
from typing import Any

from kreduce.case.reader import FORMAT, passing_of
from kreduce.case.writer import toml_lines
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_literal, integer_value
from kreduce.syntax.layout import layout_of
from kreduce.syntax.program import Program
from kreduce.syntax.types import Number, Record

_SIZES = {1: ([64], [16]), 2: ([16, 16], [4, 4]), 3: ([8, 8, 8], [2, 2, 2])}
_HEADING = "# Sizes and data are guesses: put in those of the launch that fails.\n"


def launch_template(program: Program, kernel: n.Function, options: list[str]) -> str:
    global_size, local = _SIZES[_dimensions(program)]
    if required := _required_local_size(program, kernel):
        global_size, local = [2 * size if size > 1 else 1 for size in required], required
    items = 1
    for size in global_size:
        items *= size
    head = {"format": FORMAT, "kernel": kernel.name, "global": global_size, "local": local}
    head["options"] = shlex.join(options) or None
    arguments = {p.symbol.name: _entry(p.symbol, items) for p in kernel.declarator.parameters}
    return f"{_HEADING}{toml_lines(head)}\n[args]\n{toml_lines(arguments)}"


def _dimensions(program: Program) -> int:
    axes = (
        integer_value(call.arguments[0])
        for call in program.all(n.Call)
        if call.callee.text.startswith("get_") and not call.callee.symbol and call.arguments
    )
    return 1 + max((axis for axis in axes if axis in (1, 2)), default=0)


def _required_local_size(program: Program, kernel: n.Function) -> list[int] | None:
    words = [t.text for t in program.tokens_in(kernel.span) if t.start < kernel.body.start]
    if "reqd_work_group_size" not in words:
        return None
    at = words.index("reqd_work_group_size")
    sizes = [size for word in words[at + 2 : at + 7 : 2] if (size := integer_literal(word))]
    return sizes if len(sizes) == 3 else None


def _entry(parameter: n.Symbol, items: int) -> dict[str, Any]:
    kind, type_ = passing_of(parameter)
    size: dict[str, Any] = {} if kind == "value" else {"count": items}
    if isinstance(type_, Number):
        one = 1.0 if type_.is_float else 1
        value = {"value": one if type_.lanes == 1 else [one] * type_.lanes}
        return {"type": str(type_), **(size or value)}
    name = {"type": type_.spelling} if isinstance(type_, Record) and type_.spelling else {}
    if layout := layout_of(type_):
        return name | (size or {"hex": "00" * layout.size})
    return {"type": "uchar", "count": 16 * items} if size else name | {"hex": "00"}
