"""These checks find faults that show in the source alone."""

import re
from itertools import pairwise

from kreduce.case.case import Case
from kreduce.syntax import nodes as n
from kreduce.syntax.access import changes_it
from kreduce.syntax.grammar import builtin_family
from kreduce.syntax.program import Program
from kreduce.syntax.source import Place
from kreduce.syntax.types import Number
from kreduce.validity.addresses import shown_addresses
from kreduce.validity.checks import Fault

_GROUP_SHAPE = re.compile(r"get_(.*local_.*|.*group.*)|(sub|work)_group_.*|(__)?local")


def source_faults(case: Case) -> list[Fault]:
    """Returns all the faults that show in the source alone."""
    return pointer_casts(case.program)


def pointer_casts(program: Program) -> list[Fault]:
    """Finds the pointers that are read as numbers.

    An address differs between devices, so a number made from one proves nothing.
    """
    return [
        Fault("pointer-cast", "a pointer is read as a number", program.source.place(node.start))
        for node in shown_addresses(program)
    ]


def opaque_places(program: Program) -> list[Place]:
    """Lists the code that may run but that the parser cannot read, so that it gets no traps.

    That is any opaque part of a function's body, and any function that is opaque as a whole.
    """
    opaque = program.tree.all(n.OpaqueStatement, n.OpaqueExpression)
    unread = (node for node in opaque if _may_run(program, node))
    return list(dict.fromkeys(program.source.place(node.start) for node in unread))


def _may_run(program: Program, node: n.Node) -> bool:
    words = program.words_in(node.span)
    if any(isinstance(outer, n.Block) for outer in node.ancestors()):
        return words[0] not in ("_Static_assert", "static_assert")
    return (")", "{") in pairwise(words)


def output_is_up_to_the_driver(case: Case) -> bool:
    """Tells whether the kernel can see a local size that the launch leaves to each driver."""
    is_open = any(launch.local_size is None for _, launch in case.launches)
    return is_open and reads_the_group_shape(case.program)


def reads_the_group_shape(program: Program) -> bool:
    """Tells whether a program uses local memory, or a builtin that depends on the work-group.

    Words are searched, since the parser may not have read all of the code.
    """
    words = {token.text for token in program.tokens if _GROUP_SHAPE.fullmatch(token.text)}
    declared = {symbol.name for symbol in program.symbols}
    return any(word not in declared or builtin_family(word) for word in words)


def only_counts(program: Program, place: Place | None) -> bool:
    """Tells whether the loops on a line all have the form `for (...; i < n; i++)`, and so end."""
    loops = [loop for loop in program.all(n.Loop) if program.source.place(loop.start) == place]
    return bool(loops) and all(map(_is_counted, loops))


def _is_counted(loop: n.Loop) -> bool:
    match loop.condition, loop.step:
        case (
            n.Binary(_, "<", n.Identifier(symbol=counter, type=Number() as type_), bound),
            n.Unary(_, "++", n.Identifier(symbol=stepped)),
        ) if counter is stepped and type_.dtype.itemsize >= 4 and not type_.is_float:
            read = {counter, *(node.symbol for node in bound.walk() if isinstance(node, n.Name))}
            names = (node for node in loop.body.walk() if isinstance(node, n.Name))
            return not any(
                name.symbol and name.symbol in read and changes_it(name, name.symbol)
                for name in names
            )
    return False
