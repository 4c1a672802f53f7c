"""Reads the `arg_in` and `arg_out` lines of a piglit test."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kreduce.capture.draft import DraftArgument
from kreduce.capture.piglit_sections import Setting
from kreduce.case.launch import Image, Sampler
from kreduce.syntax import grammar
from kreduce.syntax.types import NUMBERS, Number

_PROPERTY = re.compile(
    r"(image_\w+|normalized_coords|addressing_mode|filter_mode|tolerance) (\S+(?: ulp)?)"
)
_ARGUMENT = re.compile(r"(\d{1,4}) (?:(buffer|image|sampler)\b ?)?(\w*)(?:\[(\d{1,19})\])?(.*)")


@dataclass(frozen=True)
class ArgumentLine:
    """One parsed `arg_in` or `arg_out` line."""

    setting: Setting
    index: int
    kind: str  # buffer, image, sampler, or empty for a value
    type: Number
    count: int
    words: list[str]
    properties: dict[str, str]

    @classmethod
    def of(cls, setting: Setting) -> "ArgumentLine":
        line = " ".join(setting.value.lower().split())
        properties = dict(_PROPERTY.findall(line))
        if not (found := _ARGUMENT.fullmatch(_PROPERTY.sub("", line))):
            setting.refuse("cannot read this argument; write it as in 0 buffer int[2] 1 2")
        index, kind, name, length, values = found.groups("")
        if name not in NUMBERS and kind != "sampler":
            setting.refuse(f"unknown type '{name}'; use a built-in scalar or vector")
        try:
            count = math.prod(_region(properties)) if kind == "image" else int(length or 1)
        except (KeyError, ValueError):
            count = 0
        if count < 1 or bool(length) != (kind == "buffer"):
            setting.refuse("the size is missing; give a buffer [N], an image its width and height")
        type_ = NUMBERS.get(name, Number("uchar"))
        return cls(setting, int(index), kind, type_, count, values.split(), properties)

    @property
    def size(self) -> int:
        return self.count * self.type.size

    def values(self) -> NDArray[Any]:
        """Returns the values, with a row for each element and a column for each lane."""
        total = self.count * self.type.lanes
        cycle = self._cycle(total)
        return np.tile(cycle, -(-total // len(cycle)))[:total].reshape(self.count, -1)

    def _cycle(self, total: int) -> NDArray[Any]:
        """Returns the values that are repeated to fill the argument's `total` lanes."""
        dtype = self.type.dtype
        is_repeated = self.words[:1] == ["repeat"]
        if self.words == ["random"]:  # piglit passes whatever malloc gave it
            return np.random.RandomState(0).uniform(0, 100, min(total, 2**20)).astype(dtype)
        words = self.words[1:] if is_repeated else self.words
        if not words or not (is_repeated or len(words) == total):
            self.setting.refuse(f"has {len(words)} values; give {total}, or use repeat")
        try:
            if not self.type.is_float:
                return np.array([whole(word) % 2**64 for word in words], np.uint64).astype(dtype)
            with np.errstate(over="ignore"):
                return np.array([_real(word) for word in words], dtype)
        except (ValueError, OverflowError):
            self.setting.refuse(f"a value is no {self.type.scalar}; correct it")

    def given(self) -> DraftArgument:
        """Returns the argument as the kernel gets it.

        One that is only an output starts as zeros.
        """
        if self.kind == "sampler":
            return DraftArgument(detail=self._sampler())
        if self.words == ["null"]:  # local memory, or a NULL buffer
            return DraftArgument(size=self.size)
        padded = np.zeros((self.count, self.type.slots), self.type.dtype)
        if self.setting.key == "arg_in":
            padded[:, : self.type.lanes] = self.values()
        data = padded.tobytes()
        if self.kind == "image":
            return self._image(data)
        return DraftArgument(size=self.size, contents=data) if self.kind else DraftArgument(data)

    def _word(self, key: str, choices: list[str] | None = None) -> str:
        word = self.properties.get(key, "").upper()
        if not word or (choices and word not in choices):
            remedy = f"use one of: {', '.join(choices).lower()}" if choices else "add it"
            self.setting.refuse(f"{key} is missing or unknown; {remedy}")
        return word

    def _sampler(self) -> Sampler:
        return Sampler(
            self._word("normalized_coords", ["0", "1", "FALSE", "TRUE"]) in ("1", "TRUE"),
            self._word("addressing_mode", grammar.ADDRESSING_MODES),
            self._word("filter_mode", grammar.FILTER_MODES),
        )

    def _image(self, data: bytes) -> DraftArgument:
        self._word("image_type", ["2D"])  # piglit runs no other
        order = self._word("image_channel_order")
        channel = self._word("image_channel_data_type")
        if order not in grammar.CHANNEL_ORDERS or channel not in grammar.CHANNEL_TYPES:
            return DraftArgument(problem=f"its image format ({order}, {channel}) is not supported")
        image = Image("image2d_t", _region(self.properties), order, channel)
        if len(data) < (size := self.count * image.pixel_bytes):
            self.setting.refuse(f"a {self.type} does not fill a pixel; use {image.pixel}")
        return DraftArgument(contents=data[:size], detail=image)


def whole(word: str) -> int:
    """Reads a whole number as C does, so a leading 0 means octal."""
    return int(word, 16 if "x" in word.lower() else 8 if re.match("[+-]?0", word) else 10)


def _real(word: str) -> float:
    return float.fromhex(word) if "x" in word else float(word)


def _region(properties: dict[str, str]) -> tuple[int, ...]:
    return tuple(max(0, whole(properties[key])) for key in ("image_width", "image_height"))
