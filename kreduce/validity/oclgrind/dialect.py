"""Chooses the options with which Oclgrind builds a case."""

from kreduce.case.case import Case
from kreduce.validity.reference import portable_options


def oclgrind_options(case: Case) -> tuple[str, ...]:
    return portable_options(case)
