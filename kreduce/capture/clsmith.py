"""Reads a kernel of the CLSmith generator, with the launch on its first line, as a draft."""

from pathlib import Path

from kreduce.capture.draft import Choice, Draft, DraftArgument, DraftLaunch, DraftUnit
from kreduce.case.data import read_data
from kreduce.case.launch import MAX_DATA_BYTES
from kreduce.errors import InputError
from kreduce.inputs.clsmith import KERNEL_NAME, launch_table
from kreduce.syntax.files import read_text
from kreduce.syntax.types import BUILTIN_TYPES


def read(path: Path, choice: Choice) -> Draft | None:
    """Returns None for any other file."""
    text = read_text(path)
    if not (table := launch_table(path, text)):
        return None
    if choice.kernel not in (None, KERNEL_NAME) or choice.number not in (None, 1):
        raise InputError(f"{path}: holds only one launch, of {KERNEL_NAME}; do not choose another")
    args = table.table("args")
    arguments = []
    for entry in map(args.table, args.entries):
        data, _ = read_data(entry, BUILTIN_TYPES[entry.entries["type"]], MAX_DATA_BYTES)
        arguments.append(DraftArgument(contents=data))
    unit = DraftUnit(text.encode(), table.entries["options"], folder=path.parent)
    sizes = table.sizes("global"), table.sizes("local")
    return Draft((DraftLaunch(path, (unit,), KERNEL_NAME, *sizes, None, tuple(arguments)),))
