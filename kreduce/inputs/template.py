"""Drafts a first launch file from a kernel's signature."""

from dataclasses import replace

from kreduce.case.case import Case
from kreduce.case.launch import Argument
from kreduce.case.writer import write_launch
from kreduce.inputs.guesses import Guess
from kreduce.inputs.hints import Hints
from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program

_HEADING = "# Sizes and data are guesses: put in those of the launch that fails.\n"
_ELEMENTS_PER_ITEM = 16


def launch_template(program: Program, kernel: n.Function, options: list[str]) -> str:
    launch = Guess(kernel, Hints.of(program, kernel), 0).launch(_ELEMENTS_PER_ITEM)
    launch = replace(launch, arguments=tuple(map(_blank, launch.arguments)))
    case = Case(program.source, kernel.name, launch, tuple(options))
    return _HEADING + write_launch(case, {}).text


def _blank(argument: Argument) -> Argument:
    """Returns the argument filled with zeros, unless it is a number passed by value."""
    is_number = argument.kind == "value" and argument.element
    return argument if is_number else replace(argument, data=bytes(len(argument.data)))
