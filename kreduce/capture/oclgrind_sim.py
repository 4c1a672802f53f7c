"""Reads a `.sim` file, the input of `oclgrind-kernel`."""

import os
import re
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from kreduce.capture.draft import Choice, Draft, DraftArgument, DraftLaunch, DraftUnit
from kreduce.case.entries import passing_of
from kreduce.case.launch import MAX_DATA_BYTES
from kreduce.errors import InputError, suggest
from kreduce.syntax import nodes as n
from kreduce.syntax.files import read_text
from kreduce.syntax.preprocessor import Unit, preprocess
from kreduce.syntax.program import Program
from kreduce.syntax.types import VOID, Number, Type

_MAX_FILE_BYTES = 100_000_000  # its values take about a minute to read
_WORD = re.compile(r"#.*|<[^#>\n]*>?|[^\s#<]+")
_TYPES = ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float", "double")
_KEYS = ("size", "fill", "range", "noinit", "null", "hex", "dump", "ro", "wo", *_TYPES)
_BINARIES = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b", b"\x03\x02\x23\x07")  # LLVM's two, and SPIR-V


class _Words:
    """Reads a .sim file word by word, without its comments. A header, `<...>`, is one word."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = read_text(path, _MAX_FILE_BYTES)
        self.rest = (word for word in _WORD.finditer(self.text) if word[0][0] != "#")
        self.offset = 0

    def take(self, what: str) -> str:
        if not (word := next(self.rest, None)):
            self.refuse(f"the file ends before {what}; complete it")
        self.offset = word.start()
        return word[0]

    def whole(self, word: str, what: str) -> int:
        if not re.fullmatch("[0-9]{1,19}", word) or not int(word):
            self.refuse(f"{what} is {word[:40]!r}; write a whole number above 0")
        return int(word)

    def finish(self) -> None:
        """Refuses any word that follows the last argument."""
        # Oclgrind never looks at the rest of the last line that it needs.
        end_of_line = self.text.find("\n", self.offset)
        if word := next((word for word in self.rest if word.start() > end_of_line >= 0), None):
            self.offset = word.start()
            self.refuse(f"{word[0][:40]!r} follows the last argument; remove it")

    def refuse(self, message: str) -> NoReturn:
        line = self.text.count("\n", 0, self.offset) + 1
        raise InputError(f"{self.path}:{line}: {message}")


def recognizes(path: Path) -> bool:
    return path.suffix.lower() == ".sim"


def read(path: Path, choice: Choice) -> Draft:
    words = _Words(path)
    folder, file = _find_program(words)
    text = read_text(file)
    name = words.take("the kernel's name")
    kernels = Program(preprocess(Unit(file, (folder,)), text=text)).kernels
    if name not in kernels:
        remedy = suggest(name, kernels) if kernels else "name a file that has one"
        words.refuse(f"{file} has no kernel {name[:80]!r}; {remedy}")
    if choice.kernel not in (None, name) or choice.number not in (None, 1):
        raise InputError(f"{path}: holds only one launch, of {name}; do not choose another")
    sizes = tuple(words.whole(words.take("the six work sizes"), "a work size") for _ in range(6))
    arguments: list[DraftArgument] = []
    for parameter in kernels[name].parameters:
        room = MAX_DATA_BYTES - sum(a.size + len(a.contents or a.raw or b"") for a in arguments)
        arguments.append(_argument(words, parameter, room))
    words.finish()
    unit = DraftUnit(text.encode(), folder=folder)
    # Oclgrind launches in three dimensions, which get_work_dim() can tell.
    launch = DraftLaunch(path, (unit,), name, sizes[:3], sizes[3:], None, tuple(arguments))
    return Draft((launch,))


def program_of(path: Path) -> Path:
    """Returns the path of the OpenCL source that a .sim file names."""
    return _find_program(_Words(path))[1]


def _find_program(words: _Words) -> tuple[Path, Path]:
    """Reads the program's name, and returns the folder that it is found from, and its path.

    Oclgrind looks in the working folder, which is most often the one that holds the .sim file.
    """
    name = words.take("the program's path")
    for folder in (words.path.parent, Path()):
        if not os.path.isfile(file := folder / name):  # noqa: PTH113 (pathlib raises on long names)
            continue
        try:
            with file.open("rb") as stream:
                is_binary = stream.read(4) in _BINARIES
        except OSError as error:
            words.refuse(f"{file}: {error.strerror}; check its permissions")
        if is_binary:
            words.refuse(f"{file} is a compiled program; name its OpenCL C source instead")
        return folder, file
    words.refuse(f"no program {name[:200]!r} beside this file or in the working folder; correct it")


def _argument(words: _Words, parameter: n.Symbol, room: int) -> DraftArgument:
    """Reads one argument's header and values, which may take up to `room` bytes."""
    name = parameter.name
    header = _header(words, name)
    try:
        kind, declared = passing_of(parameter)
    except InputError as error:
        words.refuse(str(error))
    if kind in ("image", "sampler"):
        words.refuse(f"a .sim file cannot describe the {kind} {name}; write a launch file")
    if kind != "buffer" and (misplaced := sorted(header.keys() & {"null", "noinit"})):
        words.refuse(f"{name} is not a buffer; remove '{misplaced[0]}'")
    if "null" in header:
        return DraftArgument()
    if "size" not in header:
        words.refuse(f"the header of {name} has no size; add size=BYTES")
    if (size := words.whole(header["size"], f"the size of {name}")) > room:
        words.refuse("arguments hold over 1 GB; lower the sizes")
    if kind == "local":
        return DraftArgument(size=size)
    if "noinit" in header:
        return DraftArgument(contents=bytes(size))
    data = _values(words, header, _element(words, header, name, declared), size, name).tobytes()
    if kind == "buffer":
        return DraftArgument(contents=data)
    if isinstance(declared, Number) and size == declared.lanes * declared.dtype.itemsize:
        data = data.ljust(declared.size, b"\0")  # a 3-vector's padding
    return DraftArgument(data)


def _header(words: _Words, name: str) -> dict[str, str]:
    word = words.take(f"the header of {name}")
    if not (word.startswith("<") and word.endswith(">")):
        words.refuse(
            f"found {word[:40]!r} for the header of {name}; write <size=BYTES ...>, after as many "
            "values as the last size takes"
        )
    header = {key: value for key, _, value in (item.partition("=") for item in word[1:-1].split())}
    if unknown := [key for key in header if key not in _KEYS]:
        words.refuse(f"unknown word {unknown[0][:40]!r} in a header; {suggest(unknown[0], _KEYS)}")
    for exclusive in (_TYPES, ("fill", "range", "noinit", "null")):
        if len(said := [key for key in header if key in exclusive]) > 1:
            words.refuse(f"the header of {name} has both {said[0]} and {said[1]}; remove one")
    return header


def _element(words: _Words, header: dict[str, str], name: str, declared: Type) -> Number:
    own = declared.scalar if isinstance(declared, Number) else "uchar" if declared == VOID else ""
    if not (scalar := next((word for word in (*header, own) if word in _TYPES), None)):
        words.refuse(f"the values of {name} have no type; add one, such as uchar, to its header")
    return Number(scalar)


def _values(
    words: _Words, header: dict[str, str], element: Number, size: int, name: str
) -> NDArray[Any]:
    def number(word: str) -> Any:
        try:
            return _number(word, element, 16 if "hex" in header else 10)
        except (ValueError, FloatingPointError):
            words.refuse(f"{word[:40]!r} is no {element}; correct the values or the size of {name}")

    count, odd_bytes = divmod(size, element.dtype.itemsize)
    if odd_bytes:
        words.refuse(f"{size} bytes are not a whole number of {element}s; correct the size")
    if "fill" in header:
        return np.full(count, number(header["fill"]), element.dtype)
    if "range" not in header:
        listed = (number(words.take(f"the last value of {name}")) for _ in range(count))
        return np.fromiter(listed, element.dtype)
    if len(bounds := header["range"].split(":")) != 3:
        words.refuse(f"the range of {name} is incomplete; write range=FIRST:STEP:LAST")
    first, step, last = map(number, bounds)
    # Floats are rounded at each step, as Oclgrind rounds them.
    with np.errstate(all="ignore"):
        if not step or float(last - first + step) / float(step) != count:
            words.refuse(f"the range of {name} does not give {count} values; change it or the size")
        values = np.full(count, step, element.dtype)
        values[0] = first
        return np.cumsum(values, dtype=element.dtype, out=values)


def _number(word: str, element: Number, base: int) -> Any:
    if element.is_float:  # in decimal, even under `hex`
        with np.errstate(over="raise"):
            return np.array(float(word), element.dtype)[()]
    value = int(word, base)
    span = 256**element.dtype.itemsize
    if element.dtype.kind == "u" and abs(value) < span:
        return value % span  # as C++ reads -1
    if not -span // 2 <= value < span // 2:
        raise ValueError(word)
    return value
