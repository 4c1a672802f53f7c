"""Holds what the user asked for, in flags and in the launch file's [failure] table."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from kreduce import system
from kreduce.case.tables import Table
from kreduce.errors import InputError, suggest
from kreduce.execution.catalog import ALSO, REFERENCE, Driver
from kreduce.execution.failures import Kind
from kreduce.execution.icd import is_a_path
from kreduce.execution.pacing import RESETS_PER_MINUTE
from kreduce.execution.remote import split_address
from kreduce.oracle.signature import Signature
from kreduce.validity.checks import ALLOWABLE
from kreduce.validity.outputs import Predicate

DEFAULT_TOLERANCE = 1e-3
_TEXT_DEFAULTS = ("oracle", "match", "device", "reference")
_NUMBER_DEFAULTS = ("timeout", "build_timeout", "tolerance")
# These stay names of a reference even beside a driver's folder that is called so.
_REFERENCE_NAME = re.compile(r"none|oclgrind|pocl|\d+", re.IGNORECASE)


@dataclass(frozen=True)
class Settings:
    """The flags of a command that tests cases. None stands for what was not given."""

    source: Path
    launch: Path | None = None
    oracle: str | None = None
    match: str | None = None
    timeout: float | None = None
    tolerance: float | None = None
    device: str | None = None
    icd: Path | None = None
    also: tuple[Path, ...] = ()
    reference: str | None = None  # a device's name, or a driver's path
    include_dirs: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()
    script: str | None = None
    cpp: str | None = None
    allow: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    jobs: int | None = None
    tries: int | None = None
    recover: str | None = None
    resets_per_minute: int = RESETS_PER_MINUTE
    disassemble: str | None = None
    build_timeout: float | None = None  # only from the launch file
    predicate: Predicate | None = None  # only through the Python API

    def validate(self) -> None:
        kinds = self.signature().kinds or frozenset()
        if (Kind.SCRIPT in kinds) != (self.script is not None) or (self.script and len(kinds) > 1):
            raise InputError("--oracle script and --script CMD go together; give --script alone")
        if Kind.BINARY in kinds and not (self.match and len(kinds) == 1):
            raise InputError("--oracle binary: give it alone, with the pattern as --match REGEX")
        if self.disassemble is not None and Kind.BINARY not in kinds:
            raise InputError("--disassemble: it needs --oracle binary; add that, or drop the flag")
        split_address(self.device)
        for flag in ("script", "cpp", "recover", "disassemble"):
            if (command := getattr(self, flag)) is not None and not command.strip():
                raise InputError(f"--{flag}: the command is empty; give one, or drop the flag")
        self.kept_lines()
        self._validate_allowed_checks()

    def _validate_allowed_checks(self) -> None:
        for check in self.allowed_checks.difference(ALLOWABLE):
            raise InputError(f"--allow {check}: no such check; {suggest(check, ALLOWABLE)}")

    @property
    def job_count(self) -> int:
        """How many candidates are worked on at once."""
        return self.jobs or system.jobs_that_fit()

    @property
    def runs_one_at_a_time(self) -> bool:
        """Only the user knows whether their own code or another machine can take more at once."""
        is_theirs = self.script or self.predicate or split_address(self.device)[0]
        return self.job_count == 1 or bool(is_theirs and not self.jobs)

    @property
    def cpp_words(self) -> list[str]:
        try:
            return system.split_command(self.cpp or "")
        except ValueError as error:
            raise InputError(f"--cpp {self.cpp}: {error}; balance its quotes") from None

    def kept_lines(self) -> list[re.Pattern[str]]:
        return [_compiled("--keep", pattern) for pattern in self.keep]

    @property
    def allowed_checks(self) -> frozenset[str]:
        names = (name.strip().lower() for entry in self.allow for name in entry.split(","))
        return frozenset(name.replace("ised", "ized") for name in names)

    @property
    def judgement(self) -> tuple[object, ...]:
        """What decides whether a case fails: a result is resumed only if this is the same."""
        oracle = str(Kind.PREDICATE) if self.predicate else self.oracle
        return oracle, self.match, self.tolerance, self.script, sorted(self.allowed_checks)

    def with_defaults(self, failure: Table) -> "Settings":
        """Fills in what no flag has given from a launch file's [failure] table."""
        failure.allow_only((*_TEXT_DEFAULTS, *_NUMBER_DEFAULTS, "allow"))
        if isinstance(failure.entries.get("allow"), list):
            failure.refuse("allow", 'must be one text; write it as in "race,bounds"')
        allow = self.allow or tuple(filter(None, [failure.text("allow")]))
        given = {key: failure.text(key) for key in _TEXT_DEFAULTS}
        numbers = {key: failure.number(key) for key in _NUMBER_DEFAULTS}
        try:
            Settings(self.source, oracle=given["oracle"], match=given["match"]).signature()
            Settings(self.source, allow=() if self.allow else allow)._validate_allowed_checks()
        except InputError as error:
            raise InputError(f"{failure.path}: failure.{str(error).removeprefix('--')}") from None
        if not self.reference and Settings(self.source, reference=given["reference"]).reference_icd:
            # A launch file may be a stranger's, and must not choose a library to load.
            failure.refuse("reference", "must be a device's name; give a path with --reference")
        if self.script or self.predicate:  # the flag wins over the file's oracle and its pattern
            given |= {"oracle": None, "match": None}
        if self.oracle and self.oracle.lower() != "binary" == (given["oracle"] or "").lower():
            given["match"] = None  # it is about the compiled program, not about messages
        if self.icd:  # the stored name is that of another driver's device, but its host still holds
            host, _ = split_address(given["device"])
            given["device"] = host and f"ssh://{host}"
        unset = {
            key: value for key, value in (given | numbers).items() if getattr(self, key) is None
        }
        return replace(self, allow=allow, **unset)  # type: ignore[arg-type]

    @property
    def reference_icd(self) -> Path | None:
        """The driver that --reference gives, if it is a path and not a device's name."""
        given = self.reference
        is_a_driver = given and not _REFERENCE_NAME.fullmatch(given) and is_a_path(given)
        return Path(given) if given and is_a_driver else None

    def driver(self, environment: Mapping[str, str] | None = None) -> Driver:
        """Returns the tested driver, with the others beside it. Only it gets the variables."""
        host, _ = split_address(self.device)
        beside = [Driver(path, flag=ALSO) for path in self.also]
        if path := self.reference_icd:
            beside.append(Driver(path, flag=REFERENCE))
        if self.icd or host:
            beside.append(Driver(flag=None))
        if self.icd and host:
            beside.append(Driver(host=host, flag=None))
        return Driver(self.icd, host, environment or {}, beside=tuple(beside))

    @property
    def also_flags(self) -> list[str]:
        return [word for path in self.also for word in (ALSO, str(path))]

    @property
    def device_flags(self) -> list[str]:
        given = {"--device": self.device, "--icd": self.icd}
        return [word for flag, value in given.items() if value for word in (flag, str(value))]

    @property
    def float_tolerance(self) -> float:
        return DEFAULT_TOLERANCE if self.tolerance is None else self.tolerance

    def signature(self) -> Signature:
        """Returns the failures that the user asks for, before any has been seen."""
        if self.predicate:
            return Signature(frozenset({Kind.PREDICATE}), None, self.predicate)
        wanted = self.oracle or ("auto" if self.script is None else "script")
        names = [name.strip() for name in wanted.lower().split(",")]
        known = [*(str(kind) for kind in Kind if kind not in (Kind.FAULT, Kind.PREDICATE)), "auto"]
        for name in names:
            if name not in known:
                raise InputError(f"--oracle {name}: unknown oracle; {suggest(name, known)}")
        pattern = _compiled("--match", self.match) if self.match else None
        return Signature(None if "auto" in names else frozenset(map(Kind, names)), pattern)

    def as_failure_table(self, kind: str) -> dict[str, str | float]:
        """Returns the [failure] table with which a reduced case is judged as the original was."""
        entries: dict[str, str | float | None] = {
            "oracle": None if kind == Kind.PREDICATE else str(kind)
        }
        entries |= {"match": self.match, "timeout": self.timeout, "tolerance": self.tolerance}
        entries["build_timeout"] = self.build_timeout
        entries["allow"] = ",".join(sorted(self.allowed_checks)) or None
        return {key: value for key, value in entries.items() if value is not None}


def _compiled(flag: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise InputError(f"{flag} {pattern}: {error}; escape it with a backslash") from None
