"""Shows that the result has the original's bug, and not a neighbour with the same symptom.

A contrast is another setting: a build without optimisation, or another driver. One bug passes or
fails there alike in both kernels. A rewrite that cures both is the proof.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kreduce.case.case import Case, Edit
from kreduce.report.experiments.experimenter import Experimenter, NotRun
from kreduce.report.experiments.finding import ExperimentResult, joined, passes
from kreduce.report.experiments.original import Original
from kreduce.report.experiments.rewrites import SurvivingCode, rewrites
from kreduce.report.experiments.setting import option_changes
from kreduce.report.experiments.threads import Gathering
from kreduce.report.experiments.workarounds import NoBaselineError, Workaround, WorkaroundSearch
from kreduce.syntax.source import Splice

NOT_COMPARED = (
    "This report does not compare the kernel with the one that it was reduced from, "
    "so it may show another bug with the same symptom."
)


class Contrast(NamedTuple):
    """What the original and the result do in one other setting."""

    setting: str  # as in "with `-cl-opt-disable`"
    original: ExperimentResult
    result: ExperimentResult
    is_an_older_release: bool = False  # of the tested driver

    @property
    def loses_a_regression(self) -> bool:
        """Whether the result fails, in whatever way, on an older release that runs the original."""
        has_failed = self.result in ("fails", "fails in another way")
        return self.is_an_older_release and self.original == "passes" and has_failed

    @property
    def differs(self) -> bool:
        """Whether one passes where the other fails. Anything else says nothing."""
        return {self.original, self.result} == {"passes", "fails"} or self.loses_a_regression


@dataclass(frozen=True)
class Comparison:
    """What is known so far of whether a result and its original have one bug."""

    contrasts: Sequence[Contrast] = ()
    cure: str | None = None  # a rewrite that cures both
    baseline: ExperimentResult = "fails"  # what the original does as it is
    is_flaky: bool = False  # so a pass may be luck

    @property
    def is_another_bug(self) -> bool:
        """A cure outweighs a contrast, since a small kernel may fail without the optimiser too.

        It does not outweigh a regression: the vendor will look for the change that brought it.
        """
        if self.is_flaky:
            return False
        return any(c.loses_a_regression or (c.differs and not self.cure) for c in self.contrasts)

    def sentences(self) -> Iterator[str]:
        """Says what speaks for one bug, and what against it."""
        contrasts = self.contrasts
        if self.is_another_bug:
            yield "The evidence says that this is another bug than the original's."
        elif self.cure:
            yield f"This is the original's bug, since one patch cures both: {self.cure}."
        elif self.baseline != "fails":
            yield f"The original {self.baseline} on this device."
        alike = [
            f"{verb} {joined(settings)}"
            for result, verb in (("passes", "pass"), ("fails", "fail"))
            if (settings := [c.setting for c in contrasts if c.original == c.result == result])
        ]
        if alike:
            yield f"This kernel and the original both {', and both '.join(alike)}."
        for each in (each for each in contrasts if each.differs):
            yield f"This kernel {each.result} {each.setting}, but the original {each.original}."
        if not self.cure:
            yield "No patch was found that cures both, so it is not proved to be the same bug."


@dataclass(frozen=True)
class SameBug:
    """Compares a result with its original. No run is made twice, however often it is asked."""

    experimenter: Experimenter  # has the result
    original: Original
    scratch: Path

    def contrasted(self) -> Comparison:
        """Runs both kernels in each other setting."""
        experimenter = self.experimenter
        if experimenter.reads_binaries:
            return Comparison()
        if (baseline := self.original.baseline(experimenter)) != "fails":
            return Comparison(baseline=baseline)
        contrasts = Gathering([self._with_other_options(), self._on_other_devices()])
        experimenter.run_all(contrasts.tasks)
        return Comparison(contrasts.found, is_flaky=experimenter.tester.flakiness.current.is_flaky)

    def _with_other_options(self) -> Iterator[Contrast]:
        cases = self.original.case.expanded, self.experimenter.case
        pairs = zip(*(option_changes(each, ()) for each in cases), strict=False)
        for (_, setting, whole), (_, _, reduced) in pairs:
            yield self._contrast(setting, whole, reduced, self.experimenter)

    def _on_other_devices(self) -> Iterator[Contrast]:
        experimenter = self.experimenter
        references = experimenter.references
        cases = self.original.case.expanded, experimenter.case
        for device in (each.device for each in (*references.releases, *references.witnesses)):
            setting = f"on {replace(device, host=None).title}"
            contrast = experimenter.on(device, partial(self._contrast, setting, *cases))
            if not isinstance(contrast, NotRun):
                yield contrast

    def _contrast(self, setting: str, whole: Case, reduced: Case, there: Experimenter) -> Contrast:
        result = there.run(setting, reduced)["result"]
        is_older = there.device.is_older_than(self.experimenter.device)
        return Contrast(setting, self.original.result(there, whole), result, is_older)

    def with_a_cure(self, comparison: Comparison, known: Iterable[Workaround] = ()) -> Comparison:
        """Looks among the original's known workarounds for one that cures the result too.

        If they seem to be two bugs, it tries every patch that cures the original.
        """
        experimenter = self.experimenter
        if any(each.loses_a_regression for each in comparison.contrasts):
            return comparison
        if comparison.is_another_bug:
            with suppress(NoBaselineError):
                known = WorkaroundSearch(experimenter, self.original, self.scratch).patches()
        case = experimenter.case.expanded
        for patch in (each for each in known if each["kind"] == "patch"):
            for rewrite in rewrites(SurvivingCode(case.program, case.program, experimenter.prober)):
                if patch["summary"] == f"{rewrite.summary}.":
                    top = Splice(0, 0, (rewrite.preface, rewrite.functions))
                    cured = case.edited(Edit((top, *rewrite.splices)))
                    if passes(experimenter.run(rewrite.text, cured)):
                        return replace(comparison, cure=rewrite.summary)
        return comparison
