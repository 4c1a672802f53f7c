"""Shows that the result has the original's bug, and not a neighbour with the same symptom.

A contrast is another setting: a build without optimisation, or another driver. One bug passes or
fails there alike in both kernels. A rewrite that cures both is the proof.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from kreduce.case.case import Case, Edit
from kreduce.errors import DeviceLostError, DriverError
from kreduce.execution.failures import Kind
from kreduce.execution.requests import Role, Target
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import ExperimentResult, joined, passes
from kreduce.report.experiments.original import Original
from kreduce.report.experiments.rewrites import SurvivingCode, rewrites
from kreduce.report.experiments.setting import option_changes
from kreduce.report.experiments.workarounds import Workaround
from kreduce.syntax.source import Splice


class Contrast(NamedTuple):
    """What the original and the result do in one other setting."""

    setting: str  # as in "with `-cl-opt-disable`"
    original: ExperimentResult
    result: ExperimentResult

    @property
    def differs(self) -> bool:
        """Whether one passes where the other fails. Anything else says nothing."""
        return {self.original, self.result} == {"passes", "fails"}


@dataclass(frozen=True)
class SameBug:
    """Compares a result with its original."""

    experimenter: Experimenter  # has the result
    original: Original

    def contrasts(self) -> Iterator[Contrast]:
        experimenter = self.experimenter
        if experimenter.reads_binaries:
            return
        whole = self.original.case.expanded
        pairs = zip(option_changes(whole, ()), option_changes(experimenter.case, ()), strict=False)
        for (_, setting, before), (_, _, after) in pairs:
            result = experimenter.run(setting, after)["result"]
            yield Contrast(setting, self.original.result(experimenter, before), result)
        references = experimenter.references
        is_harmless = experimenter.failure.kind not in (Kind.HANG, Kind.CRASH)
        for device in (each.device for each in (*references.releases, *references.witnesses)):
            if device.isolates_failures or is_harmless:
                yield from self._on(Target(device, Role.OTHER), whole)

    def _on(self, target: Target, whole: Case) -> Iterator[Contrast]:
        experimenter = self.experimenter
        setting = f"on {replace(target.device, host=None)}"
        try:
            result = experimenter.run(setting, experimenter.case, target)["result"]
            yield Contrast(setting, self.original.result(experimenter, whole, target), result)
        except (DriverError, DeviceLostError):
            return
        finally:
            experimenter.executor.release(target)

    def common_cure(self, workarounds: Iterable[Workaround]) -> str | None:
        """Names the rewrite among the original's workarounds that cures the result too."""
        experimenter = self.experimenter
        case = experimenter.case.expanded
        patch = next((each for each in workarounds if each["kind"] == "patch"), None)
        for rewrite in rewrites(SurvivingCode(case.program, case.program, experimenter.prober)):
            if patch and patch["summary"] == f"{rewrite.summary}.":
                cured = case.edited(Edit((Splice(0, 0, (rewrite.preface,)), *rewrite.splices)))
                if passes(experimenter.run(rewrite.text, cured)):
                    return rewrite.summary
        return None

    def sentences(self, cure: str | None) -> Iterator[str]:
        """Says what speaks for one bug, and what against it."""
        contrasts = list(self.contrasts())
        if cure:
            yield f"It is the original's bug, since one change cures both kernels. {cure}."
        alike = [
            f"{verb} {joined(settings)}"
            for result, verb in (("passes", "pass"), ("fails", "fail"))
            if (settings := [c.setting for c in contrasts if c.original == c.result == result])
        ]
        if alike:
            yield f"This kernel and the original both {', and both '.join(alike)}."
        for each in (each for each in contrasts if each.differs):
            yield f"This kernel {each.result} {each.setting}, but the original {each.original}."
        if not cure:
            yield "No change was found that cures both, so it is not proved to be the same bug."
