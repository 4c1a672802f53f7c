"""The reduced case without the user's names, comments and paths, as far as it still fails so."""

from kreduce.report.experiments import names
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.privacy import Shareable, still_failing, stripped
from kreduce.report.experiments.private_parts import private_parts, without


def anonymized(experimenter: Experimenter) -> Shareable:
    if parts := private_parts(
        experimenter.case
    ):  # most often all can go, which takes one failing run
        bare = without(experimenter.case, parts)
        wanted = names.substitutes(bare)
        if found := still_failing(experimenter, names.renamed(bare, wanted), parts, wanted):
            return Shareable(found, [], parts, wanted)
    return _renamed(stripped(experimenter))


def _renamed(named: Shareable) -> Shareable:
    """All names are changed at once; a group with which the failure is lost is halved."""
    experimenter = named.experimenter
    wanted = names.substitutes(experimenter.case)
    best = experimenter
    done: dict[str, str] = {}
    pending = [list(wanted)]
    while pending:
        group = pending.pop()
        renames = done | {name: wanted[name] for name in group}
        if found := still_failing(
            experimenter, names.renamed(experimenter.case, renames), renames=renames
        ):
            best = found
            done = renames
        elif len(group) > 1:
            pending += [group[len(group) // 2 :], group[: len(group) // 2]]
    kept = [*named.kept, *(name for name in wanted if name not in done)]
    if best is experimenter:  # no name could go, but the comments may
        uncommented = names.renamed(experimenter.case, {})
        if uncommented.code != experimenter.case.code:
            best = still_failing(experimenter, uncommented) or experimenter
            kept += ["its comments"] * (best is experimenter)
    return Shareable(best, kept, named.removed, done)
