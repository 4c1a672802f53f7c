"""The reduced case without the user's names, comments and paths, as far as it still fails so."""

from kreduce.experiments import names
from kreduce.experiments.lab import Lab
from kreduce.experiments.privacy import Shareable, still_failing, stripped
from kreduce.experiments.private_parts import private_parts, without


def anonymized(lab: Lab) -> Shareable:
    if parts := private_parts(lab.case):  # most often all can go, which takes one failing run
        bare = without(lab.case, parts)
        wanted = names.substitutes(bare)
        if found := still_failing(lab, names.renamed(bare, wanted), parts, wanted):
            return Shareable(found, [], parts, wanted)
    return _renamed(stripped(lab))


def _renamed(named: Shareable) -> Shareable:
    """All names are changed at once; a group with which the failure is lost is halved."""
    lab = named.lab
    wanted = names.substitutes(lab.case)
    best = lab
    done: dict[str, str] = {}
    pending = [list(wanted)]
    while pending:
        group = pending.pop()
        renames = done | {name: wanted[name] for name in group}
        if found := still_failing(lab, names.renamed(lab.case, renames), renames=renames):
            best = found
            done = renames
        elif len(group) > 1:
            pending += [group[len(group) // 2 :], group[: len(group) // 2]]
    kept = [*named.kept, *(name for name in wanted if name not in done)]
    if best is lab:  # no name could go, but the comments may
        uncommented = names.renamed(lab.case, {})
        if uncommented.code != lab.case.code:
            best = still_failing(lab, uncommented) or lab
            kept += ["its comments"] * (best is lab)
    return Shareable(best, kept, named.removed, done)
