"""These passes put a value in the place of what computes it."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from kreduce.case.case import Case, Edit
from kreduce.case.facts import Facts
from kreduce.passes import splices as s
from kreduce.passes.literals import literal, rounded
from kreduce.syntax import nodes as n
from kreduce.syntax.constants import integer_value
from kreduce.syntax.types import Number


def replace_by_values(case: Case, facts: Facts) -> Iterator[Edit]:
    """Replaces calls, loads, arguments and computations by their values on the reference."""
    for node in case.program.last_first(n.Expression):
        is_used = not isinstance(node.parent, n.ExpressionStatement)
        if is_used and isinstance(node.type, Number) and not s.is_a_flag(node):
            chooses_an_overload = bool(n.builtin_called(node.parent))
            for value in facts.values.get(node.span, ()):
                if value.all() or not s.is_a_divisor(node):
                    yield s.edit(s.write(node, literal(node.type, value, chooses_an_overload)))


def fold_constants(case: Case) -> Iterator[Edit]:
    nodes = case.program.last_first(n.Expression)
    values: dict[n.Expression, int] = {}
    for node in reversed(nodes):  # operands first, so that no variable is looked for twice
        if isinstance(node, n.Binary) and not (node.left in values and node.right in values):
            continue
        if isinstance(node, n.Parenthesized) and node.inner not in values:
            continue
        if (value := integer_value(node)) is not None:
            values[node] = value
    for node in nodes:
        if node in values and not isinstance(node, n.Constant):
            yield s.edit(s.write(node, str(values[node])))


def round_constants(case: Case) -> Iterator[Edit]:
    for node in case.program.last_first(n.Constant):
        if isinstance(type_ := node.type, Number) and type_.is_float:
            with suppress(ValueError), np.errstate(over="ignore"):  # a hexadecimal one stays
                for value in rounded(float(node.text.rstrip("fFhH"))):
                    yield s.edit(s.write(node, literal(type_, np.array([value], type_.dtype))))
