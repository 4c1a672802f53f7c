"""Writes a builtin as a function of the user's own, by a formula from grammars/formulas.toml."""

import re
from typing import NamedTuple

from kreduce.syntax.grammar import FORMULAS
from kreduce.syntax.types import Number, Type

_PARAMETER = re.compile(r"\b[xyz]\b")
_CONSTANT = re.compile(r"\bF\(([^()]*)\)")
_TABLES = {"float": ("float",), "double": ("double", "float"), "half": ()}


class Formula(NamedTuple):
    """A formula gives the value of one builtin for one type."""

    type: Number
    value: str  # an expression of x, y and z
    is_exact: bool

    def definition(self, name: str) -> str:
        """Returns a function of that name, which can be called in the builtin's place."""
        names = sorted(set(_PARAMETER.findall(self.value)))
        parameters = ", ".join(f"{self.type} {each}" for each in names)
        return f"static {self.type} {name}({parameters}) {{ return {self.value}; }}\n"


def formula_for(builtin: str, type_: Type) -> Formula | None:
    """Returns another way to write a builtin whose result has this type, if one is known."""
    if not isinstance(type_, Number):
        return None
    suffix = "f" * (type_.scalar == "float")
    for group, tables in FORMULAS.items():
        for table in _TABLES.get(type_.scalar, ("integer",)):
            if text := tables.get(table, {}).get(builtin):
                value = _CONSTANT.sub(rf"\1{suffix}", text).replace("(T)", f"({type_})")
                return Formula(type_, value, is_exact=group == "exact")
    return None
