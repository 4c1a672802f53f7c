"""These rewrites keep the meaning and avoid mistakes of Oclgrind that its prelude cannot reach."""

from collections.abc import Iterator

from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.source import Splice

_LINEAR = "CLK_FILTER_LINEAR"


def repair_builtins(program: Program) -> Iterator[Splice]:
    """Makes linear samplers without an addressing mode clamp, since they read the wrong pixels.

    A valid kernel cannot tell, as it reads nothing outside the image with such a sampler.
    """
    if _LINEAR not in program.source.text:
        return
    for name in program.all(n.Identifier):
        if name.text == _LINEAR and not _has_addressing(program, name):
            yield name.replaced_by(f"({_LINEAR} | CLK_ADDRESS_CLAMP_TO_EDGE)")


def _has_addressing(program: Program, flag: n.Node) -> bool:
    while isinstance(flag.parent, n.Binary | n.Parenthesized | n.Conditional):
        flag = flag.parent
    words = set(program.words_in(flag.span)) - {"CLK_ADDRESS_NONE"}
    return any(word.startswith("CLK_ADDRESS_") for word in words)
