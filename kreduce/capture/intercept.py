"""Reads a capture of the Intercept Layer for OpenCL Applications (`CLI_CaptureReplay=1`)."""

import math
import re
from pathlib import Path
from typing import NoReturn

from kreduce.capture.draft import Choice, Draft, DraftArgument, DraftLaunch, DraftUnit
from kreduce.case.launch import MAX_DATA_BYTES, Image, Sampler
from kreduce.errors import InputError, suggest
from kreduce.syntax import grammar
from kreduce.syntax.files import read_text

# A launch's folder lies as deep as CLIntercept_Dump/PROGRAM/Replay/Enqueue_*.
_DEPTHS = ("", "*/", "*/*/")
_NUMBERED = re.compile(r"(argument|local|sampler|image_metadata|svm_arg_offset)_?(\d{1,4})\.\w+")
_DUMP = re.compile(r"enqueue_(\d+)_kernel_.*_arg_(\d{1,4})_(?:buffer|image)_.*\.(?:bin|raw)")
_FIRST_DUMP = re.compile(r"(?:buffer|image)(\d{1,4})\.(?:bin|raw)")  # the layout of 2023

# The image types stand in the order of their values in cl.h.
_TYPES = "image2d_t image3d_t image2d_array_t image1d_t image1d_array_t image1d_buffer_t"


def recognizes(path: Path) -> bool:
    try:
        return bool(_launch_folders(path))
    except OSError:
        return False


def read(path: Path, choice: Choice) -> Draft:
    """Reads the chosen launch of a capture, which by default is the last."""
    try:
        folders = _launch_folders(path)
        folder = _chosen(path, folders, choice)
        launch = _launch(folder)
    except OSError as error:
        place = error.filename or path
        raise InputError(f"{place}: {error.strerror}; check the path and its permissions") from None
    note = f"took {folder.name}, launch {folders.index(folder) + 1} of {len(folders)}"
    return Draft((launch,), notes=(note,) if len(folders) > 1 else ())


def is_one_launch(folder: Path) -> bool:
    return folder.name.startswith("Enqueue_") or "worksizes.txt" in _files(folder)


def _launch_folders(path: Path) -> list[Path]:
    if not path.is_dir():
        return []
    if is_one_launch(path):
        return [path]
    found = ([each for each in path.glob(f"{d}Enqueue_*") if each.is_dir()] for d in _DEPTHS)
    return sorted(next(filter(None, found), []), key=_order)


def _order(folder: Path) -> tuple[int, Path]:
    number = re.match(r"Enqueue_(\d+)", folder.name)
    return int(number[1]) if number else 0, folder


def _chosen(path: Path, folders: list[Path], choice: Choice) -> Path:
    if not folders:
        raise InputError(f"{path}: holds no Enqueue_* folder; capture with CLI_CaptureReplay=1")
    if len(runs := sorted({folder.parent for folder in folders})) > 1:
        raise InputError(f"{path}: holds {len(runs)} captures; give one, such as {runs[0]}")
    if choice.kernel is not None:
        names = {folder: _kernel_name(folder) for folder in folders}
        if not (folders := [folder for folder in folders if names[folder] == choice.kernel]):
            remedy = suggest(choice.kernel, filter(None, names.values()))
            raise InputError(f"{path}: no launch of '{choice.kernel}'; {remedy}")
    number = len(folders) if choice.number is None else choice.number
    if not 1 <= number <= len(folders):
        raise InputError(f"{path}: no launch {number}; choose from 1 to {len(folders)}")
    return folders[number - 1]


def _launch(folder: Path) -> DraftLaunch:
    if not (kernel := _kernel_name(folder)):
        _damaged(folder / "kernelName.txt", "does not name a kernel")
    sizes = _needed(folder, "worksizes.txt")
    rows = [_numbers(f"{sizes}:{n}", line) for n, line in enumerate(_lines(sizes), 1)]
    if (
        len(rows) != 3
        or len(set(map(len, rows))) > 1
        or not (0 < len(rows[0]) < 4 and all(rows[0]))
    ):
        _damaged(sizes, "does not hold a global size, a local size and an offset")
    local, offset = (row if any(row) else None for row in rows[1:])
    if local and not all(local):
        _damaged(f"{sizes}:2", "has a local size of 0")
    options = " ".join(_lines(_needed(folder, "buildOptions.txt")))
    unit = DraftUnit(_source(folder).encode(), options, folder=folder)
    return DraftLaunch(folder, (unit,), kernel, rows[0], local, offset, _arguments(folder))


def _kernel_name(folder: Path) -> str:
    files = _files(folder)
    file = files.get("kernelname.txt") or files.get("knlname.txt")
    return name if file and (name := " ".join(_lines(file))).isidentifier() else ""


def _source(folder: Path) -> str:
    files = _files(folder)
    # For a program without source, the layer may write a kernel.cl of one NUL.
    if "kernel.cl" in files and (text := read_text(files["kernel.cl"])).strip():
        return text
    if "kernel.spv" in files or "devicebinary0.bin" in files:
        form = "SPIR-V" if "kernel.spv" in files else "a binary"
        raise InputError(
            f"{folder}: holds {form}, but no source; save the OpenCL C there as kernel.cl, or "
            "capture again with the application's program cache off"
        )
    _damaged(folder / "kernel.cl", "is missing or empty")


def _arguments(folder: Path) -> tuple[DraftArgument, ...]:
    files = _files(folder)
    parts = _parts(folder)
    handles = {i: _bytes(part["argument"]) for i, part in parts.items() if "argument" in part}
    # After a buffer's place is given NULL, the layer goes on dumping that buffer.
    dumps = {h: parts[i]["dump"] for i, h in handles.items() if any(h) and "dump" in parts[i]}
    if sum(file.stat().st_size for file in dumps.values()) > MAX_DATA_BYTES:
        raise InputError(f"{folder}: arguments hold over 1 GB; capture a smaller launch")
    data = {handle: _bytes(file) for handle, file in dumps.items()}
    types = _lines(files["argumentdatatypes.txt"]) if "argumentdatatypes.txt" in files else []
    starts: dict[bytes, int] = {}
    arguments = []
    for index in range(max(parts, default=-1) + 1):
        part = parts.get(index, {})
        raw = handles.get(index)
        if "sampler" in part:
            given = DraftArgument(raw, detail=_sampler(part["sampler"]))
        elif raw is None:
            size = _number(part["local"]) if "local" in part else 0
            given = DraftArgument(
                size=size, problem="" if size else "the layer did not record its value"
            )
        elif not any(raw) or not part.keys() & {"dump", "image_metadata", "svm_arg_offset"}:
            given = DraftArgument(raw)
        elif "dump" not in part:
            _damaged(folder / "Pre", f"lacks the contents of argument {index}")
        elif part["dump"].suffix.lower() == ".raw":
            metadata = _needed(folder, f"Image_MetaData_{index}.txt")
            given = _image(metadata, "".join(types[index : index + 1]), raw, data[raw], dumps[raw])
        else:
            # Shared virtual memory is dumped whole, and the pointer may be anywhere in it.
            start = _number(part["svm_arg_offset"]) if "svm_arg_offset" in part else 0
            if start >= len(data[raw]):
                _damaged(dumps[raw], "is cut short")
            if starts.setdefault(raw, start) == start:
                given = DraftArgument(raw, contents=data[raw][start:], identity=raw)
            else:
                given = DraftArgument(
                    raw, problem="it overlaps another argument at a different offset"
                )
        arguments.append(given)
    return tuple(arguments)


def _parts(folder: Path) -> dict[int, dict[str, Path]]:
    """Returns each argument's files by its position, and then by what they hold."""
    files = _files(folder)
    parts: dict[int, dict[str, Path]] = {}
    for name, file in files.items():
        if found := _NUMBERED.fullmatch(name):
            parts.setdefault(int(found[2]), {})[found[1]] = file
        elif found := _FIRST_DUMP.fullmatch(name):
            parts.setdefault(int(found[1]), {})["dump"] = file
    dumps = files.get("pre")
    number = None
    if not dumps and "enqueuenumber.txt" in files:  # for a time, all launches shared one folder
        dumps = folder.resolve().parent.parent / "memDumpPreEnqueue"
        number = _number(files["enqueuenumber.txt"])
    for name, file in _files(dumps).items() if dumps and dumps.is_dir() else ():
        if (found := _DUMP.fullmatch(name)) and number in (None, int(found[1])):
            parts.setdefault(int(found[2]), {})["dump"] = file
    return parts


def _image(
    metadata: Path, declared: str, handle: bytes, pixels: bytes, dump: Path
) -> DraftArgument:
    if len(numbers := _numbers(metadata, " ".join(_lines(metadata)))) != 9:
        _damaged(metadata, "does not hold nine numbers")
    # The pitches are the device's: the dump is packed tightly.
    *region, _pixel_bytes, _row_pitch, _slice_pitch, channel, order, type_ = numbers
    names = grammar.IMAGE_WORDS.get(order, ""), grammar.IMAGE_WORDS.get(channel, "")
    if names[0] not in grammar.CHANNEL_ORDERS or names[1] not in grammar.CHANNEL_TYPES:
        return DraftArgument(
            handle, problem=f"its image format ({order:#x}, {channel:#x}) is not supported"
        )
    # Some versions record a 1D image as 2D, so the driver's name for the type comes first.
    name = declared if declared in grammar.IMAGE_DIMENSIONS else _name(_TYPES, type_ - 0x10F1)
    if name == "-" or not all(region):
        _damaged(metadata, "does not describe an image")
    image = Image("", tuple(region[: grammar.IMAGE_DIMENSIONS[name]]), *names)
    if len(pixels) != (expected := math.prod(image.size) * image.pixel_bytes):
        _damaged(dump, f"has {len(pixels)} bytes, but the image takes {expected}")
    return DraftArgument(handle, contents=pixels, detail=image, identity=handle)


def _name(names: str, index: int) -> str:
    """Returns the word at an index of `names`, or "-" if there is none."""
    return dict(enumerate(names.split())).get(index, "-")


def _sampler(file: Path) -> Sampler:
    text = " ".join(_lines(file))
    said = dict(re.findall(r"CL_SAMPLER_(\w+) = CL_(?:ADDRESS_|FILTER_)?(\w+)", text))
    # What is not said has the default of clCreateSamplerWithProperties.
    normalized = said.get("NORMALIZED_COORDS", "TRUE")
    addressing = said.get("ADDRESSING_MODE", "CLAMP")
    filter_ = said.get("FILTER_MODE", "NEAREST")
    is_known = addressing in grammar.ADDRESSING_MODES and filter_ in grammar.FILTER_MODES
    if not (is_known and normalized in ("TRUE", "FALSE") and (said or text in ("", "NULL"))):
        _damaged(file, "does not describe a sampler")
    return Sampler(normalized == "TRUE", addressing, filter_)


def _files(folder: Path) -> dict[str, Path]:
    """Returns a folder's files by their names in lower case."""
    return {file.name.lower(): file for file in sorted(folder.iterdir())}


def _needed(folder: Path, name: str) -> Path:
    return _files(folder).get(name.lower()) or _damaged(folder / name, "is missing")


def _bytes(file: Path) -> bytes:
    if not (file.is_file() and 0 < file.stat().st_size <= MAX_DATA_BYTES):
        _damaged(file, "is empty, over 1 GB or not a regular file")
    return file.read_bytes()


def _lines(file: Path) -> list[str]:
    # Older versions end each name with a NUL.
    text = _bytes(file).decode("utf-8-sig", "replace") if file.stat().st_size else ""
    return [line.strip() for line in text.replace("\0", "").strip().splitlines()]


def _numbers(place: Path | str, text: str) -> tuple[int, ...]:
    if not all(re.fullmatch("[0-9]{1,19}", word) for word in text.split()):
        _damaged(place, "holds something other than whole numbers")
    return tuple(map(int, text.split()))


def _number(file: Path) -> int:
    numbers = _numbers(file, " ".join(_lines(file)))
    return numbers[0] if len(numbers) == 1 else _damaged(file, "does not hold one number")


def _damaged(place: Path | str, cause: str) -> NoReturn:
    raise InputError(f"{place}: {cause}; capture the launch again, and copy its whole folder")
