"""Looks up how far a device's floats may be from the reference's, under a case's options."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kreduce.case.case import Case
from kreduce.case.work_groups import STANDARD, standard_in
from kreduce.syntax.grammar import ACCURACY
from kreduce.syntax.types import Number


@dataclass(frozen=True)
class Bound:
    """What is open about one operation's result, in the formulas of grammars/accuracy.toml."""

    errors: tuple[str, ...] = ()  # these add up
    exact_when: str | None = None
    either: tuple[str, ...] = ()  # two results

    def __bool__(self) -> bool:
        return bool(self.errors or self.either)


@dataclass(frozen=True)
class Accuracy:
    """The accuracy that a device owes under some build options."""

    options: tuple[str, ...]
    has_denormals: bool  # whether the device says that it has them in single precision

    @classmethod
    def of(cls, case: Case, has_denormals: bool) -> "Accuracy":
        """What the options of any step's program allow is allowed throughout."""
        builds = filter(None, (call.program for call in case.launch.calls)) if case.launch else ()
        earlier = (o for build in builds for o in build.options if o in ACCURACY["options"])
        return cls((*earlier, *case.options), has_denormals)

    def allows(self, freedom: str) -> bool:
        return any(freedom in ACCURACY["options"].get(option, ()) for option in self.options)

    def may_flush(self, scalar: str) -> bool:
        is_optional = scalar == "half" or (scalar == "float" and not self.has_denormals)
        return is_optional or self.allows("flushing")

    def bound(self, name: str, type_: Number, lanes: int) -> Bound:
        """Returns the bound of a builtin or an operator, whose operands have this many lanes."""
        is_relaxed = self.allows("relaxed")
        is_rough = type_.scalar == "float" and (is_relaxed or name.startswith("native_"))
        ulps = self._ulps(name, type_.scalar, lanes)
        if is_relaxed and name.isidentifier() and ulps and not self._has_relaxed_bounds(type_):
            ulps = max(ulps, ACCURACY["undefined_ulps"][type_.scalar])
        errors = (
            f"r == 0 ? (real)0 : {ulps} * ulp(r)" if ulps else None,
            _entry(ACCURACY["absolute"], name),
            _entry(ACCURACY["regrouped"], name) if is_relaxed else None,
            _entry(ACCURACY["relaxed"], name) if is_rough else None,
        )
        return Bound(
            tuple(filter(None, errors)),
            None if is_relaxed else _entry(ACCURACY["exact_when"], name),
            tuple(_entry(ACCURACY["either"], name) or ()),
        )

    def _has_relaxed_bounds(self, type_: Number) -> bool:
        is_old = (standard_in(self.options) or f"{STANDARD}CL1").startswith(f"{STANDARD}CL1")
        return type_.scalar == "float" and not is_old

    def _ulps(self, name: str, scalar: str, lanes: int) -> int:
        """Counts from the reference's result, which is itself up to half a unit off."""
        tightened = filter(None, map(ACCURACY["correctly_rounded"].get, self.options))
        if scalar == "float" and any(re.fullmatch(names, name) for names in tightened):
            return 0
        entry = _entry(ACCURACY["ulps"][scalar], name) or 0
        ulps: float = entry[0] + entry[1] * lanes if isinstance(entry, list) else entry
        return math.floor(ulps + 0.5)


def _entry(table: Mapping[str, Any], name: str) -> Any:
    return next((entry for names, entry in table.items() if re.fullmatch(names, name)), None)
