"""What the user asked for, from flags and from the launch file's [failure] table."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from kreduce.case.tables import Table
from kreduce.errors import InputError, suggest
from kreduce.oracle.failures import Kind, Oracle

DEFAULT_TOLERANCE = 1e-3
_TEXT_DEFAULTS = ("oracle", "match", "device", "reference")
_NUMBER_DEFAULTS = ("timeout", "tolerance")


@dataclass(frozen=True)
class Settings:
    """None stands for what was not given."""

    source: Path
    launch: Path | None = None
    oracle: str | None = None
    match: str | None = None
    timeout: float | None = None
    tolerance: float | None = None
    device: str | None = None
    icd: Path | None = None
    reference: str | None = None
    include_dirs: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()

    def with_defaults(self, failure: Table) -> "Settings":
        failure.allow_only((*_TEXT_DEFAULTS, *_NUMBER_DEFAULTS))
        given = {key: failure.text(key) for key in _TEXT_DEFAULTS}
        numbers = {key: failure.number(key) for key in _NUMBER_DEFAULTS}
        try:
            Settings(self.source, oracle=given["oracle"], match=given["match"]).new_oracle()
        except InputError as error:
            raise InputError(f"{failure.path}: failure.{str(error).removeprefix('--')}") from None
        unset = {
            key: value for key, value in (given | numbers).items() if getattr(self, key) is None
        }
        return replace(self, **unset)  # type: ignore[arg-type]

    @property
    def float_tolerance(self) -> float:
        return DEFAULT_TOLERANCE if self.tolerance is None else self.tolerance

    def new_oracle(self) -> Oracle:
        names = [name.strip() for name in (self.oracle or "auto").lower().split(",")]
        known = [*map(str, Kind), "auto"]
        for name in names:
            if name not in known:
                raise InputError(f"--oracle {name}: unknown oracle; {suggest(name, known)}")
        try:
            pattern = re.compile(self.match) if self.match else None
        except (re.error, OverflowError) as error:
            raise InputError(f"--match {self.match}: {error}; escape it with a backslash") from None
        return Oracle(None if "auto" in names else frozenset(map(Kind, names)), pattern)

    def as_failure_table(self, kind: Kind) -> dict[str, str | float]:
        """What a reduced launch file needs for its failure to be judged in the same way."""
        entries = {"match": self.match, "timeout": self.timeout, "tolerance": self.tolerance}
        return {"oracle": str(kind)} | {k: v for k, v in entries.items() if v is not None}
