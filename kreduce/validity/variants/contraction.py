"""Finds the products that a compiler may fuse with a sum."""

import re

from kreduce.syntax import nodes as n
from kreduce.syntax.program import Program
from kreduce.syntax.types import Pointer

_PRAGMA = re.compile(r"\b(?:OPENCL|STDC)\s+FP_CONTRACT\s+(\w+)")


def contraction_switches(program: Program) -> list[tuple[range, bool]]:
    """Lists the offsets that each FP_CONTRACT pragma governs, and whether it allows contraction."""
    switches = []
    for span in program.annotations:
        if found := _PRAGMA.search(program.source.text, *span):
            ends = (b.end for b in program.all(n.Block) if b.start < span.start < b.end)
            end = min(ends, default=len(program.source.text))
            switches.append((range(span.start, end), found[1] != "OFF"))
    return switches


def reaches_a_sum(product: n.Expression) -> bool:
    """Tells whether a product is added to anything.

    Compilers also fuse across variables and calls, since they may compute with extra precision.
    """
    pending: list[n.Node] = [product]
    if isinstance(product, n.Assignment):
        pending += _uses_of(product.target)
    seen = set()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        match value.parent:
            case n.Binary(operator="+" | "-", type=type_) if not isinstance(type_, Pointer):
                return True
            case n.Assignment(operator="+=" | "-="):
                return True
        pending += _copies_of(value)
    return False


def _copies_of(value: n.Node) -> list[n.Node]:
    """Lists the expressions that may hold the same number next."""
    match parent := value.parent:
        case n.Parenthesized() | n.Cast() | n.Unary() | n.Conditional() | n.Member():
            return [parent]
        case n.VectorLiteral() | n.InitializerList() | n.Binary(operator=","):
            return [parent]
        case n.Index(base=base) if base is value:
            return [parent]
        case n.Declarator(symbol=variable):
            return variable.uses
        case n.Assignment(operator="=", target=target) if target is not value:
            return [parent, *_uses_of(target)]
        case n.Jump() if function := n.function_of(parent):
            return list(function.symbol.calls)
        case n.Call(callee=n.Identifier(symbol=n.Symbol() as callee), arguments=arguments):
            pairs = (zip(arguments, d.parameters, strict=False) for d in callee.declarators)
            return [u for each in pairs for a, p in each if a is value for u in p.symbol.uses]
    return []


def _uses_of(place: n.Expression) -> list[n.Node]:
    """Lists the uses of the variable that a place lies in."""
    name = next((node for node in place.walk() if isinstance(node, n.Identifier)), None)
    return name.symbol.uses if name and name.symbol else []
