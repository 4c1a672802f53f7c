"""This module reads a launch file. docs/launch-file.md describes the format."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kreduce.case import steps
from kreduce.case.entries import LAUNCH_KEYS, read_launch
from kreduce.case.launch import MAX_DATA_BYTES, Launch
from kreduce.case.recipes import Recipes, options_in, recipes_in
from kreduce.case.tables import Table
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program

# A file of one launch has the first format. One with steps or linked sources has the second.
FORMAT = 1
FORMAT_WITH_STEPS = 2
QUERY_KEY = "query_binary"
_BUILD_KEYS = ("options", "link", QUERY_KEY)
_KEYS = ("format", "kernel", *LAUNCH_KEYS, *_BUILD_KEYS, "buffers", "step", "env", "failure")


@dataclass(frozen=True)
class LaunchFile:
    """A launch file is read piece by piece.

    Its options are needed to preprocess the source, and the source is needed to read its arguments.
    """

    table: Table

    @classmethod
    def load(cls, path: Path) -> "LaunchFile":
        table = Table.load(path)
        if (version := table.whole("format")) and version > FORMAT_WITH_STEPS:
            table.refuse("format", f"{version} is newer than this kreduce reads; upgrade kreduce")
        table.refuse_lookalikes()
        table.allow_only(_KEYS)
        steps.check_outline(table)
        return cls(table)

    @property
    def options(self) -> list[str]:
        return options_in(self.table)

    @property
    def queries_binary(self) -> bool:
        if not isinstance(value := self.table.entries.get(QUERY_KEY, False), bool):
            self.table.refuse(QUERY_KEY, "must be true or false, without quotes")
        return value

    @property
    def last_launch(self) -> Table:
        """Returns the table of the last launch, which names the case's kernel."""
        return (self.table.tables("step") or [self.table])[-1]

    @property
    def programs(self) -> list[Recipes]:
        """Lists the sources of each program, starting with the program of the last launch."""
        launches = (each for each in self.table.tables("step") if "write" not in each.entries)
        tables = self.last_launch, *launches
        return list(dict.fromkeys(recipes_in(each, self.table) for each in tables))

    @property
    def environment(self) -> tuple[tuple[str, str], ...]:
        """Returns the environment variables to set for the driver."""
        table = self.table.table("env")
        for name, value in table.entries.items():
            if not name or "=" in name or "\0" in f"{name}{value}":
                table.refuse(name, "cannot be set as a variable; remove any = and NUL from it")
            if isinstance(value, bool) or not isinstance(value, str | int | float):
                table.refuse(name, f'is not text; write it in quotes, as in {name} = "1"')
        return tuple((name, str(value)) for name, value in table.entries.items())

    def launch(
        self,
        program: Program,
        kernel: n.Function,
        renamed: Mapping[Recipes, Mapping[str, str]] | None = None,
    ) -> Launch | None:
        """Reads the launch, or returns None if the file has neither sizes nor arguments.

        The kernel is then only built. `renamed` has each program's names that were changed when the
        sources were joined into `program`.
        """
        if "step" in self.table.entries:
            return steps.StepReader(self.table, program, renamed or {}).launch(kernel)
        if self.table.entries.keys().isdisjoint(LAUNCH_KEYS):
            return None
        return read_launch(self.table, program, kernel, self.options, MAX_DATA_BYTES)
