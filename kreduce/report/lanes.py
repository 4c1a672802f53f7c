"""Finds which of the user's lanes the narrowed vectors of a case stand for."""

from typing import Any, NamedTuple

from kreduce.case.case import Case
from kreduce.syntax import nodes as n
from kreduce.syntax.source import Place


class LaneOrigin(NamedTuple):
    """This says which lanes of the original one narrowed variable or call still holds."""

    name: str  # a variable's name, or a builtin's with its parentheses
    place: Place
    lanes: tuple[int, ...]  # in the original's numbering

    def __str__(self) -> str:
        lanes = ", ".join(f".s{lane:x}" for lane in self.lanes)
        return f"{self.name} holds {lanes} of the original's at {self.place}"


def lane_origins(case: Case) -> list[LaneOrigin]:
    program = case.program
    source = case.source
    found = []
    for node in program.nodes:
        if isinstance(node, n.Call):
            found.append((f"{node.callee.text}()", node.start))
        elif isinstance(node, n.Declarator) and (name := program.name_of(node)):
            before = program.tokens[program.index_at(name.start) - 1]
            # A declaration that a pass wrote in one piece has no lanes of the user's.
            if source.mark(name.start) != source.mark(before.start):
                found.append((node.symbol.name, name.start))
    origins = (LaneOrigin(name, source.place(at), source.lanes(at)) for name, at in found)
    return [origin for origin in dict.fromkeys(origins) if origin.lanes]


def lane_entries(case: Case) -> list[Any]:
    """Returns the origins as result.json and .report.json hold them."""
    return [
        {"name": each.name, **each.place._asdict(), "lanes": each.lanes, "text": str(each)}
        for each in lane_origins(case)
    ]
