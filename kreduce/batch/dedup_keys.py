"""Makes dedup keys. Two failing cases count as one bug if they share a key.

Baselines store the keys, so a key's value and meaning must never change.
"""

import re
from collections.abc import Iterable

from kreduce import keys
from kreduce.batch.traits import traits_of
from kreduce.case.case import Case
from kreduce.execution.failures import Failure, Kind
from kreduce.report.experiments.finding import Finding

DedupKeys = dict[str, str]  # each key with its reason, which is shown to the user

_ASSERTION = re.compile(r"assert", re.IGNORECASE)
# Only its file and line tell one "unreachable" message from another.
_UNREACHABLE = re.compile(r"unreachable.*?(\w+\.\w+:\d+)", re.IGNORECASE)
# Assertions in headers, such as a compiler's casts and containers, fail for all sorts of causes.
_IN_A_HEADER = re.compile(r"\.h(pp)?:")


def _key(kind: str, *parts: object) -> str:
    return f"{kind}-{keys.digest(*parts)[:16]}"


def is_of_a_whole_case(key: str) -> bool:
    return key.startswith("case-")


def is_of_control_flow(key: str) -> bool:
    return key.startswith("shape-")


def _without_names(case: Case) -> list[str]:
    """Returns the case's tokens, with each name that it declares replaced by a number."""
    own = {each.symbol.name for each in case.program.declarators}
    numbers = dict[str, str]()
    words = (case.kernel, *(token.text for token in case.program.tokens))
    return [
        numbers.setdefault(word, f"#{len(numbers)}") if word in own else word.removeprefix("__")
        for word in words
    ]


def of_any_case(case: Case, failure: Failure) -> DedupKeys:
    """Returns the keys that are safe for a case of any size, even one that is not reduced."""
    launches = [
        (each.global_size, each.local_size, each.offset, each.repeat) for _, each in case.launches
    ]
    data = [each.digest for each in case.launch.all_data] if case.launch else []
    whole = failure.family, _without_names(case), case.options, case.environment, launches, data
    found = {_key("case", *whole): "the same kernel and launch, up to naming"}
    message = failure.message
    place = _UNREACHABLE.findall(failure.detail)
    is_particular = (place or _ASSERTION.search(message)) and not _IN_A_HEADER.search(message)
    if failure.kind == Kind.CRASH and is_particular:
        found[_key("assertion", failure.family, *place)] = "the same assertion fails in the driver"
    return found


def of_a_result(case: Case, failure: Failure) -> DedupKeys:
    """Returns the keys of a reduced case, which has little but what its failure needs."""
    found = of_any_case(case, failure)
    terms = case.options, case.environment
    code = _key("kernel", failure.family, _without_names(case), terms)
    found[code] = "the same reduced kernel, up to naming"
    traits = traits_of(case)
    if traits.are_distinctive:
        listed = "; ".join(sorted(traits.all))
        key = _key("traits", failure.family, sorted(traits.all), terms)
        found[key] = f"the same signature, and the same constructs left: {listed}"
        if traits.hold_across_symptoms and failure.kind in (Kind.HANG, Kind.WRONG, Kind.CRASH):
            key = _key(
                "shape", failure.phase in ("running", "read"), failure.message, listed, terms
            )
            found[key] = f"the same control flow, at or near the end: {listed}"
    return found


def of_findings(findings: Iterable[Finding]) -> DedupKeys:
    """Returns a key for each builtin that the experiments found to be wrong by itself."""
    names = (each["builtin"] for each in findings if "builtin" in each)
    return {_key("builtin", name): f"{name}() is wrong by itself in both" for name in names}
