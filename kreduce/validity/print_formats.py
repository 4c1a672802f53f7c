"""Cuts printed text into pieces that stay whole in whatever order the work-items print.

One call's text stays together, but the calls of different work-items come in any order. So what
counts as a piece depends on the source's formats:

- a line, if each call prints whole lines or there is only one work-item;
- else a number or any other character, unless two calls can run together into one number;
- else a character.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from kreduce.execution.printing import Printed

CONVERSION = re.compile(
    r"%[-+ #0]*\d*(?:\.(?P<precision>\d*))?"
    r"(?:v(?P<lanes>[2348]|16)(?:hh|hl|h|l)|(?P<length>hh|h|l))?(?P<kind>[diouxXfFeEgGaAcsp%])"
)
# In a piece's shape, these stand for what a device may print in another way.
FINITE, POINTER, ANY_FLOAT, NAN, INFINITY, MINUS_INFINITY = MARKS = "\1\2\3\4\5\6"
# These are all the characters of numbers and pointers.
NUMBER_CHARACTERS = "0123456789+-.() abcdefxpinltyABCDEFXPINLTY"

_WITHOUT_MARKS = dict.fromkeys(range(len(MARKS) + 1), "?")
_NOT_FINITE = r"inf(?:inity)?|nan(?:\(\w*\))?"
_DIGITS = {
    "e": r"\d\.?\d*e[-+]\d+",
    "g": r"\d+\.?\d*(?:e[-+]\d+)?",
    "a": r"0x[\da-f]+\.?[\da-f]*p[-+]\d+",
}
_ADDRESS = r"0x[\da-f]*|\(nil\)|\(null\)|[\da-f]{8,16}"
_DEFAULT_PRECISION = 6


class Unit(Enum):
    """What a piece is."""

    LINE = auto()
    WORD = auto()
    CHARACTER = auto()


class Piece(NamedTuple):
    """A piece of printed text."""

    text: str
    shape: str  # the text with a mark for each float and pointer
    values: tuple[float, ...] = ()  # one for each FINITE
    slacks: tuple[float, ...] = ()  # how far off each may be


class _Field(NamedTuple):
    """A conversion whose text may differ between devices."""

    absolute: float  # the step of its last digit
    relative: float
    pattern: str
    is_a_pointer: bool = False


@dataclass(frozen=True)
class Layout:
    """Says how the text of one source is cut into pieces."""

    unit: Unit
    fields: tuple[_Field, ...]  # the coarsest first

    @classmethod
    def of(cls, printed: Printed, others: Iterable[str] = ()) -> "Layout | None":
        """Goes by the formats that may have been used for this text or the others.

        Returns None if one of those is not OpenCL's, so that its text is undefined.
        """
        texts = "\0".join((printed.text, *others))
        formats = tuple(
            each
            for each in printed.formats
            if all(literal.partition("%")[0] in texts for literal in _literals(each))
        )
        if any("%" in CONVERSION.sub("", each) for each in formats):
            return None
        unit = _unit(printed._replace(formats=formats))
        fields = {field for each in formats for field in _fields(each, unit == Unit.LINE)}
        return cls(unit, tuple(sorted(fields, key=lambda f: (-f.absolute - f.relative, f))))

    @property
    def ignored(self) -> str:
        """The characters that are no piece."""
        if self.unit == Unit.CHARACTER and self.fields:
            return NUMBER_CHARACTERS
        return "\n" if self.unit == Unit.LINE else " "

    def pieces(self, text: str, tolerance: float) -> Counter[Piece]:
        """An infinite tolerance lets any float stand for any other."""
        text = text.translate(_WITHOUT_MARKS)
        if self.unit == Unit.CHARACTER:
            return Counter(Piece(each, each) for each in text if each not in self.ignored)
        fields = "|".join(f"({field.pattern})" for field in self.fields) or "(?!)"
        finder = re.compile(fields)
        if self.unit == Unit.LINE:
            parts = text.split("\n")
        else:
            parts = [each[0] for each in re.finditer(rf"{fields}|-?\d+|[^ ]", text)]
        pieces = Counter[Piece]()
        for part, count in Counter(filter(None, parts)).items():
            pieces[self._piece(part, finder, tolerance)] += count
        return pieces

    def _piece(self, text: str, finder: re.Pattern[str], tolerance: float) -> Piece:
        values = []
        slacks = []

        def marked(found: re.Match[str]) -> str:
            field = self.fields[(found.lastindex or 1) - 1]
            if field.is_a_pointer or tolerance == math.inf:
                return POINTER if field.is_a_pointer else ANY_FLOAT
            value = _number(found[0].strip().lower().partition("(")[0])
            if not math.isfinite(value):
                return NAN if math.isnan(value) else INFINITY if value > 0 else MINUS_INFINITY
            # A little is added for the rounding of these very sums.
            step = 1.01 * (field.absolute + field.relative * abs(value))
            values.append(value)
            slacks.append(tolerance * (1 + abs(value)) + step)
            return FINITE

        shape = re.sub(f" *([{MARKS}]) *", r"\1", finder.sub(marked, text))
        return Piece(text, shape, tuple(values), tuple(slacks))


def _literals(format_: str) -> list[str]:
    """Returns the text before, between and after the conversions."""
    return CONVERSION.sub("\0", format_).split("\0")


def _number(text: str) -> float:
    try:
        return float.fromhex(text) if "x" in text else float(text)
    except OverflowError:
        return math.inf


def _unit(printed: Printed) -> Unit:
    formats = printed.formats
    shapes = [CONVERSION.sub(lambda found: "%" if found[0] == "%%" else "0", f) for f in formats]
    has_whole_lines = any(all(each[end] == "\n" for each in formats) for end in (0, -1))
    # Such a format prints one point in each call.
    is_one_call = re.fullmatch(r"%[\d.]*[fe]", "\0".join(formats)) and printed.text.count(".") == 1
    if has_whole_lines or printed.has_one_work_item or (is_one_call and "n" not in printed.text):
        return Unit.LINE
    can_end_in_a_number = any(each[-1] in "0123456789+-." for each in shapes)
    can_go_on = any(re.match(r"[\d.]|[eEpP](?:[-+\d]|$)", each) for each in shapes)
    return Unit.CHARACTER if can_end_in_a_number and can_go_on else Unit.WORD


def _fields(format_: str, has_context: bool) -> list[_Field]:
    """With `has_context`, a field is known by the text around it, and not by its digits alone."""
    conversions = list(CONVERSION.finditer(format_))
    literals = _literals(format_)
    fields = []
    for found, before, after in zip(conversions, literals, literals[1:], strict=False):
        if field := _field(found["kind"].lower(), found["precision"]):
            starts = [before.rpartition("\n")[2], *"," * bool(found["lanes"])]
            ends = [after.partition("\n")[0], *"," * bool(found["lanes"])]
            start = "|".join(f"(?<={re.escape(each * has_context)})" for each in starts)
            end = "|".join(re.escape(each * has_context) for each in ends)
            pattern = rf"(?:{start}) *(?i:{field.pattern})(?!\.?\d|[eEpP][-+]\d) *(?={end})"
            fields.append(field._replace(pattern=pattern))
    return fields


def _field(kind: str, precision: str | None) -> _Field | None:
    if kind == "p":
        return _Field(0, 0, _ADDRESS, is_a_pointer=True)
    digits = _DEFAULT_PRECISION if precision is None else min(int(precision or 0), 999)
    if kind == "f":
        decimals = rf"\.\d{{{digits}}}" if digits else r"\.?"
        return _Field(10.0**-digits, 0, rf"[-+]?(?:\d+{decimals}|{_NOT_FINITE})")
    steps = {
        "e": 10.0**-digits,
        "g": 10.0 ** (1 - max(digits, 1)),
        "a": 0 if precision is None else 2 * 16.0**-digits,
    }
    if kind not in steps:
        return None
    return _Field(0, steps[kind], rf"[-+]?(?:{_DIGITS[kind]}|{_NOT_FINITE})")
