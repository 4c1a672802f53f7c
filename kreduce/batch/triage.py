"""Groups failing inputs into bugs, and puts them in the order in which to reduce them."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import networkx as nx

from kreduce.batch.records import InputRecord, Stage
from kreduce.report.versions import OUTCOME_WORDS, DriverEntry, about_versions, merged, title_of


@dataclass
class BugGroup:
    """The failing inputs that count as one bug."""

    members: list[InputRecord]  # the smallest first
    reasons: dict[str, str]  # why each member but the smallest belongs, by its name
    id: str
    is_known: bool = False

    @property
    def smallest(self) -> InputRecord:
        return self.members[0]

    @property
    def dedup_keys(self) -> set[str]:
        return {key for member in self.members for key in member.clues}

    @property
    def drivers(self) -> list[DriverEntry]:
        """What the bug does on the tested driver and those of --also, going by all its inputs."""
        return merged([each.drivers for each in self.members if each.drivers])

    @property
    def about_drivers(self) -> list[str]:
        """Says in sentences since which version the bug is there, and what each driver does."""
        drivers = self.drivers
        each_one = (
            f"On {title_of(each)}: {OUTCOME_WORDS[each['outcome']]}." for each in drivers[1:]
        )
        return [*about_versions(drivers), *each_one]


def _size(record: InputRecord) -> tuple[bool, bool, int, bool, str]:
    """Orders records by size. Finished results come first, since only they have had a long wait."""
    is_unexplained = record.stage != Stage.EXPLAINED
    return not record.is_reduced, not record.tokens, record.tokens, is_unexplained, record.name


def groups_of(records: Iterable[InputRecord]) -> list[BugGroup]:
    """Groups the failing inputs that share a dedup key, directly or through others.

    The largest group comes first.
    """
    failing = sorted((each for each in records if each.is_failing), key=_size)
    graph: nx.Graph[int | str] = nx.Graph()  # joins each input's index to its keys
    graph.add_nodes_from(range(len(failing)))
    graph.add_edges_from((i, key) for i, each in enumerate(failing) for key in each.clues)
    groups = []
    for component in nx.connected_components(graph):
        indices = sorted(node for node in component if isinstance(node, int))
        before = dict(nx.bfs_predecessors(graph, indices[0]))
        reasons = {}
        for index in indices[1:]:
            key = before[index]
            other = before[key]
            assert isinstance(key, str) and isinstance(other, int)
            reasons[failing[index].name] = f"As {failing[other].name}: {failing[index].clues[key]}."
        members = [failing[index] for index in indices]
        groups.append(BugGroup(members, reasons, _id_of(members[0])))
    return sorted(groups, key=lambda group: (-len(group.members), _size(group.smallest)))


def _id_of(record: InputRecord) -> str:
    digest = hashlib.sha256(ascii(sorted(record.clues) or record.name).encode()).hexdigest()
    return f"{record.signature.partition(':')[0]}-{digest[:8]}"


def likely_distinct_first(records: Iterable[InputRecord]) -> list[tuple[int, InputRecord]]:
    """Orders the records: one of each signature, then a second of each, and so on.

    Each comes with the number of its round, from 0. Within a round the small ones come first, since
    they are quick. Those that lose the device come last of all.
    """
    turns = []
    seen = Counter[str]()
    for record in sorted(records, key=lambda each: (each.stage == Stage.CHECKED, _size(each))):
        turns.append((seen[record.signature], record))
        seen[record.signature] += 1
    return sorted(turns, key=lambda each: (each[1].has_lost_the_device, each[0], _size(each[1])))
