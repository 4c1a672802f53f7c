"""Stores the command that made an output folder, so that a report can find the original."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

from msgspec import Meta

from kreduce.case.case import Case
from kreduce.errors import InputError
from kreduce.inputs.files import Inputs
from kreduce.inputs.probes import Prober
from kreduce.inputs.settings import Settings

_PATHS = ("source", "launch", "icd")
_WORDS = ("device", "reference", "tries", "resets_per_minute")
_Text = Annotated[str, Meta(pattern=r"\A[^\x00]+\Z")]


class StoredSettings(TypedDict):
    """The settings as .report.json holds them."""

    source: _Text
    launch: _Text | None
    icd: _Text | None
    also: NotRequired[list[_Text]]
    device: str | None
    reference: str | None
    tries: Annotated[int, Meta(ge=1)] | None
    resets_per_minute: Annotated[int, Meta(ge=0)]
    include_dirs: list[_Text]
    defines: list[str]


def stored_form(settings: Settings) -> dict[str, Any]:
    """Leaves out the shell commands, so that a folder from a stranger cannot bring any."""
    if reference := settings.reference_icd:
        settings = replace(settings, reference=str(reference.absolute()))
    paths = {name: getattr(settings, name) for name in _PATHS}
    return {
        **{name: path and str(path.absolute()) for name, path in paths.items()},
        **{name: getattr(settings, name) for name in _WORDS},
        "also": [str(path.absolute()) for path in settings.also],
        "include_dirs": [str(folder.absolute()) for folder in settings.include_dirs],
        "defines": list(settings.defines),
    }


def from_stored(stored: Mapping[str, Any]) -> Settings:
    paths: dict[str, Any] = {name: stored[name] and Path(stored[name]) for name in _PATHS}
    return Settings(
        **paths,
        **{name: stored[name] for name in _WORDS},
        also=tuple(map(Path, stored.get("also", ()))),
        include_dirs=tuple(map(Path, stored["include_dirs"])),
        defines=tuple(stored["defines"]),
    )


def original_again(
    settings: Settings, prober: Prober, digest: str, keeps_macros: bool
) -> tuple[Inputs, Case] | None:
    """Reads the original from the user's files, unless they are gone or have changed."""
    try:
        inputs = Inputs.read(settings)
        cases = inputs.cases(prober)
        if keeps_macros:
            cases = [inputs.with_macros(case, prober) for case in cases]
    except InputError:
        return None
    for case in cases:
        if source_digest(case) == digest:
            launch = case.launch and prober.with_local_sizes(case.launch)
            return inputs, replace(case, launch=launch)
    return None


def source_digest(case: Case) -> str:
    return replace(case, launch=None, options=()).digest
