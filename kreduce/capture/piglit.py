"""Reads piglit's OpenCL program tests."""

from dataclasses import dataclass
from pathlib import Path

from kreduce.capture.draft import Choice, Draft, DraftLaunch, DraftUnit
from kreduce.capture.piglit_arguments import ArgumentLine, whole
from kreduce.capture.piglit_sections import OPENING, Sections, Setting, is_standalone, read_sections
from kreduce.case.launch import MAX_DATA_BYTES
from kreduce.errors import InputError, suggest
from kreduce.syntax.files import read_text


@dataclass(frozen=True)
class PiglitTest:
    """One [test] section of a piglit file, with the settings that it inherits from [config]."""

    path: Path
    settings: dict[str, Setting]  # those of [config], overridden by the test's own
    arguments: tuple[Setting, ...] = ()

    @property
    def name(self) -> str:
        return self.text("name")

    @property
    def kernel(self) -> str:
        return "" if (name := self.text("kernel_name")) in ("NULL", "null") else name

    def launch(self, unit: DraftUnit) -> DraftLaunch:
        arguments = tuple(entry.given() for entry in self.argument_lines())
        # piglit's documentation says that the local size is NULL by default, but it passes 1.
        size = self.sizes("global_size", 1)
        local = self.sizes("local_size", 1)
        offset = self.sizes("global_offset")
        return DraftLaunch(self.path, (unit,), self.kernel, size, local, offset, arguments)

    def unit(self, source: str) -> DraftUnit:
        options = self.text("build_options")
        version = self.text("clc_version_min")
        # piglit asks for the device's own version. Unasked, a driver takes 1.2 at most.
        if version in ("20", "30") and "-cl-std" not in options:
            options = f"{options} -cl-std=CL{version[0]}.0".strip()
        return DraftUnit(source.encode(), options, folder=self.path.parent)

    def text(self, key: str) -> str:
        """Returns a setting's value, which is empty if the test does not have it."""
        return self.settings[key].value if key in self.settings else ""

    def argument_lines(self) -> list[ArgumentLine]:
        """Returns one line for each argument, in order. `arg_in` wins over `arg_out`."""
        entries: dict[int, ArgumentLine] = {}
        for entry in map(ArgumentLine.of, sorted(self.arguments, key=lambda setting: setting.key)):
            first = entries.setdefault(entry.index, entry)
            if first is not entry and first.setting.key == entry.setting.key:
                entry.setting.refuse(f"argument {entry.index} is given twice; remove one")
            if (
                entry.size + sum(e.size for e in entries.values() if e is not first)
                > MAX_DATA_BYTES
            ):
                entry.setting.refuse("arguments hold over 1 GB; lower the sizes")
        if missing := set(range(len(entries))) - entries.keys():
            entries[max(entries)].setting.refuse(f"argument {min(missing)} is missing; add it")
        return [entries[index] for index in sorted(entries)]

    def sizes(self, key: str, default: int | None = None) -> tuple[int, ...] | None:
        if (dimensions := self.text("dimensions") or "1") not in ("1", "2", "3"):
            self.settings["dimensions"].refuse("dimensions is out of range; write 1, 2 or 3")
        count = int(dimensions)
        text = self.text(key)
        if not text:
            return None if default is None else (default,) * count
        if text.upper() == "NULL" and key != "global_size":
            return None
        try:
            sizes = tuple(map(whole, text.split()[:count]))
        except ValueError:
            sizes = ()
        least = 0 if key == "global_offset" else 1
        if len(sizes) < count or not all(least <= size < 2**63 for size in sizes):
            self.settings[key].refuse(f"cannot use this {key}; give {count} of {least} or more")
        return sizes


def recognizes(path: Path) -> bool:
    try:
        return is_standalone(path) or bool(OPENING.search(read_text(path)))
    except InputError:
        return False


def read(path: Path, choice: Choice) -> Draft:
    """Reads the chosen test of a file, which by default is the first."""
    sections = read_sections(path)
    shared = PiglitTest(path, sections.config)
    tests = tests_in(path, sections)
    unit = shared.unit(_source(path, sections))
    if not tests and choice.number is None:
        launch = DraftLaunch(path, (unit,), choice.kernel or shared.kernel, None)
        return Draft((launch,), notes=("there is no [test], so the program is only built",))
    test = _chosen(path, tests, choice)
    name = f" ({test.name})" if test.name else ""
    note = f"took test {tests.index(test) + 1} of {len(tests)}{name}"
    return Draft((test.launch(unit),), notes=(note,) if len(tests) > 1 else ())


def tests_in(path: Path, sections: Sections) -> list[PiglitTest]:
    return [
        PiglitTest(
            path,
            sections.config | {setting.key: setting for setting in own},
            tuple(setting for setting in own if setting.key in ("arg_in", "arg_out")),
        )
        for own in sections.tests
    ]


def _source(path: Path, sections: Sections) -> str:
    if binary := sections.config.get("program_binary_file"):
        binary.refuse("the program is a binary; name its OpenCL C as program_source_file")
    if sections.source is not None:
        return sections.source
    if not (file := sections.config.get("program_source_file")) or not file.value:
        raise InputError(f"{path}: has no program; add program_source_file or [program source]")
    try:
        return read_text(path.parent / file.value)
    except InputError as error:
        file.refuse(str(error))


def _chosen(path: Path, tests: list[PiglitTest], choice: Choice) -> PiglitTest:
    chosen = [test for test in tests if choice.kernel in (None, test.kernel)]
    if tests and not chosen:
        remedy = suggest(str(choice.kernel), (test.kernel for test in tests if test.kernel))
        raise InputError(f"{path}: no test runs '{choice.kernel}'; {remedy}")
    number = 1 if choice.number is None else choice.number
    if not 1 <= number <= len(chosen):
        remedy = f"choose from 1 to {len(chosen)}" if chosen else "it has none, so give no number"
        raise InputError(f"{path}: no test {number}; {remedy}")
    return chosen[number - 1]
