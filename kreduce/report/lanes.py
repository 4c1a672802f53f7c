"""Which of the user's lanes the narrowed vectors of a case stand for."""

from dataclasses import dataclass

from kreduce.case.case import Case
from kreduce.syntax import nodes as n
from kreduce.syntax.source import Place


@dataclass(frozen=True)
class LaneOrigin:
    name: str  # of a variable, or of a builtin with its parentheses
    place: Place
    lanes: tuple[int, ...]  # in the original's numbering

    def __str__(self) -> str:
        lanes = ", ".join(f".s{lane:x}" for lane in self.lanes)
        return f"{self.name} holds {lanes} of the original's at {self.place}"

    def as_entry(self) -> dict[str, object]:
        return {"name": self.name, **self.place._asdict(), "lanes": self.lanes, "text": str(self)}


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
            is_the_users = source.mark(name.start) != source.mark(before.start)
            found += [(node.symbol.name, name.start)] if is_the_users else []
    origins = (LaneOrigin(name, source.place(at), source.lanes(at)) for name, at in found)
    return [origin for origin in dict.fromkeys(origins) if origin.lanes]
