"""Finds out whether a compiler is within its rights to refuse a kernel that another one builds."""

import re
from collections.abc import Iterator
from dataclasses import replace

from kreduce.case.case import Case
from kreduce.case.work_groups import standard_in
from kreduce.inputs.probes import Prober
from kreduce.syntax.grammar import FEATURES

_ENABLED = re.compile(r"pragma\s+OPENCL\s+EXTENSION\s+(cl_\w+)\s*:\s*enable")
_WARNINGS_ARE_ERRORS = "-Werror"


def rights_to_refuse(prober: Prober, case: Case) -> Iterator[str]:
    """Yields each such right of the prober's device, in a sentence with its remedy."""
    if _WARNINGS_ARE_ERRORS in case.options:
        options = tuple(each for each in case.options if each != _WARNINGS_ARE_ERRORS)
        if prober.builds(replace(case, options=options)):
            yield "It builds without -Werror, and any compiler may warn. Correct the warning."
    for what, macros in _optional_features(case):
        if not prober.macros(dict.fromkeys(macros, False)):
            yield f"It uses {what}, but the device lacks {macros[0]}. Use another device."


def _optional_features(case: Case) -> Iterator[tuple[str, list[str]]]:
    """Yields what the source uses of each, with the macros of which a device must have one."""
    for extension in dict.fromkeys(_ENABLED.findall(case.source.text)):
        yield "an extension", [extension]
    words = sorted({token.text for token in case.program.tokens if token.kind == "word"})
    standard = (standard_in(case.options) or "").upper()
    for feature in FEATURES:
        used = next((word for word in words if re.fullmatch(feature["words"], word)), None)
        if used and standard.endswith(feature.get("since", "")):
            yield used, feature["macros"]
