"""A test-case minimizer for OpenCL kernels. docs/api.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING

from kreduce.errors import DeviceLostError, InputError

if TYPE_CHECKING:
    from kreduce.api.public import Outcome, Progress, Result, check, reduce
    from kreduce.api.public_case import Case

__all__ = [
    "Case",
    "DeviceLostError",
    "InputError",
    "Outcome",
    "Progress",
    "Result",
    "check",
    "reduce",
]


def __getattr__(name: str) -> object:
    """On demand, since every worker imports this package, and has to start quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'kreduce' has no attribute '{name}'")
    return getattr(import_module("kreduce.api.public"), name)


def __dir__() -> list[str]:
    return __all__
