"""What is worked out from a program is kept for as long as the program lives."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from kreduce.syntax.program import Program

ResultT = TypeVar("ResultT")


def once_per_program(analysis: Callable[[Program], ResultT]) -> Callable[[Program], ResultT]:
    """Caches an analysis. Its result must not refer to the program, and nobody may change it."""
    results: WeakKeyDictionary[Program, ResultT] = WeakKeyDictionary()

    @wraps(analysis)
    def cached(program: Program) -> ResultT:
        if program not in results:
            results[program] = analysis(program)
        return results[program]

    return cached
