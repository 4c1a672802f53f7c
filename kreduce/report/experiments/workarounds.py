"""Changes under which the user's whole kernel passes, and gives the reference's output."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NotRequired, TypedDict

from kreduce.case.case import Case, Edit
from kreduce.case.launch import Launch
from kreduce.errors import InputError
from kreduce.execution.protocol import Phase
from kreduce.execution.requests import ONCE, Policy, Request
from kreduce.inputs.files import Inputs
from kreduce.passes.sizes import along
from kreduce.report.experiments.experimenter import Experimenter
from kreduce.report.experiments.finding import Experiment, Shown, passes
from kreduce.report.experiments.patches import Patcher, UnpatchableError
from kreduce.report.experiments.rewrites import Sites, rewrites
from kreduce.report.experiments.setting import UNOPTIMIZED
from kreduce.report.experiments.sizes import shown
from kreduce.validity.checks import Fault
from kreduce.validity.outputs import differences
from kreduce.validity.static import reads_the_group_shape

# Each that does not help is a failing run of the whole kernel.
_MOST_FAILING_PATCHES = 8
_LARGEST_SAFE_GROUP = 256
_ONLY_THIS_LAUNCH = " It was checked on this launch only: "


class Workaround(TypedDict):
    kind: str  # patch, option or launch
    text: str
    summary: str  # for a stranger: without the user's names and places
    patch: NotRequired[str]
    directory: NotRequired[str]  # in which `patch -p1` applies it
    options: NotRequired[list[str]]
    sizes: NotRequired[dict[str, list[int]]]


class NoBaselineError(Exception):
    """Nothing could be verified; the text says why."""


class WorkaroundSearch:
    def __init__(
        self, experimenter: Experimenter, inputs: Inputs, original: Case, scratch: Path
    ) -> None:
        """`tried` gains an entry for each change."""
        self._experimenter = experimenter
        self._inputs = inputs
        self._scratch = scratch
        self._tester = experimenter.open_tester
        self.tried = list[Experiment]()
        self._original = original = original.expanded
        if experimenter.tester.signature.reads_binaries:
            raise NoBaselineError("under --oracle binary nothing is launched on the device")
        if original.launch is None:
            raise NoBaselineError("there is no launch to verify one with")
        self._launch = original.launch
        self._experimenter.progress.begin("checking the original on the reference")
        self._validator, approval = experimenter.calibrated(original)
        if isinstance(approval, Fault) or not (
            expected := self._tester.expected(original, approval)
        ):
            raise NoBaselineError("no reference gives the original's output, to verify one with")
        self._approval = approval
        self._expected = expected

    def require_the_failure(self) -> None:
        """For an original that this command has not seen fail."""
        if self._run(self._original, self._as_written(self._original), "baseline") is None:
            raise NoBaselineError("the original passes on this device")

    def workarounds(self) -> Iterator[Workaround]:
        """The first that works of each kind."""
        for kind in (self._patches, self._options, self._launches):
            if found := next(kind(), None):
                yield found

    def _failures(self) -> int:
        return sum(run["result"].startswith("fails") for run in self.tried)

    def _patches(self) -> Iterator[Workaround]:
        inputs = self._inputs
        original = self._original
        prober = self._experimenter.prober
        if inputs.programs:
            detail = "no patch is made for a case of several sources"
            self.tried.append(Experiment(change="Patch it", result="could not run", detail=detail))
            return
        patcher = Patcher(original.program, inputs.unit.path)
        files = inputs.files(prober)
        for rewrite in rewrites(Sites.of(original, self._experimenter.case, prober)):
            if self._failures() >= _MOST_FAILING_PATCHES:
                return
            case = original.edited(Edit(tuple(rewrite.splices)))
            try:
                patch = patcher.patch(rewrite)
                patched = patch.applied(inputs, files, self._scratch / "patched")
                # Only then does the patch make the change that the reference is shown.
                if replace(case, source=patched.program(prober).source).code != case.code:
                    raise UnpatchableError
            except (UnpatchableError, InputError):
                detail = "that code comes out of a macro, so no patch was made"
                self.tried.append(
                    Experiment(change=rewrite.text, result="could not run", detail=detail)
                )
                continue
            if self._works(rewrite.text, case, patched, patch.diff):
                doubt = (
                    f"{_ONLY_THIS_LAUNCH}all work-items of a group must always reach that barrier."
                )
                yield Workaround(
                    kind="patch",
                    text=f"{rewrite.text}." + doubt * rewrite.moves_barriers,
                    summary=f"{rewrite.summary}.",
                    patch=patch.diff,
                    directory=str(patch.root),
                )

    def _options(self) -> Iterator[Workaround]:
        options = self._original.options
        changes = {
            f"Build without `{option}`": tuple(each for each in options if each != option)
            for option in self._experimenter.case.options
            if option in options and not option.startswith("-D")
        }
        if UNOPTIMIZED not in options:
            changes[f"Build with `{UNOPTIMIZED}`"] = (*options, UNOPTIMIZED)
        for text, chosen in changes.items():
            if self._works(text, replace(self._original, options=chosen)):
                yield Workaround(
                    kind="option", text=f"{text}.", summary=f"{text}.", options=list(chosen)
                )

    def _launches(self) -> Iterator[Workaround]:
        if self._experimenter.failure.phase == Phase.BUILD:
            return
        for text, launch in _other_launches(self._launch):
            if self._works(text, replace(self._original, launch=launch)):
                doubt = f"{_ONLY_THIS_LAUNCH}the kernel can see its work-group."
                sizes = {"global": list(launch.global_size), "local": list(launch.local_size or ())}
                full = f"{text}." + doubt * reads_the_group_shape(self._original.program)
                yield Workaround(kind="launch", text=full, summary=f"{text}.", sizes=sizes)

    def _as_written(self, case: Case, inputs: Inputs | None = None) -> Request | None:
        return (inputs or self._inputs).as_written(case, self._experimenter.prober)

    def _works(
        self, change: str, case: Case, patched: Inputs | None = None, diff: str = ""
    ) -> bool:
        self._experimenter.progress.begin("looking for a workaround")
        result: Shown
        if isinstance(approval := self._validator.check(case), Fault):
            result = "is invalid"
            detail = approval.text
        elif differences(
            self._launch, approval.expected or {}, self._expected, self._tester.tolerance
        ):
            result = "is invalid"
            detail = "it changes the reference's output"
        else:
            detail = self._run(case, self._as_written(case, patched), diff) or ""
            result = "fails" if detail else "passes"
        self.tried.append(run := Experiment(change=change, result=result, detail=detail))
        return passes(run)

    def _run(self, case: Case, request: Request | None, label: str) -> str | None:
        """How it fails. A pass counts only once a fresh worker has seen it too."""
        tester = self._tester
        approval = self._approval
        quick = tester.search_policy(approval, ONCE, f"workaround {label}")
        flakiness = replace(tester.flakiness, current=tester.flakiness.original)
        is_flaky = flakiness.current.is_flaky
        retries = flakiness.for_a_confirmation if is_flaky else self._experimenter.retries
        for policy in (quick, Policy(tester.timeouts.checkpoint, retries, True, quick.purpose)):
            if failure := tester.run(case, approval, policy, request).failure:
                return str(failure)
        return None


def _other_launches(launch: Launch) -> Iterator[tuple[str, Launch]]:
    whole = launch.global_size
    local = launch.local_size
    if local:
        axis = max(range(len(local)), key=local.__getitem__)
        nearby = (along(local, axis, size) for size in (2 * local[axis], local[axis] // 2))
        for sizes in dict.fromkeys([*nearby, (1,) * len(local)]):
            fits = 0 < math.prod(sizes) <= _LARGEST_SAFE_GROUP and sizes != local
            if fits and not any(size % each for size, each in zip(whole, sizes, strict=True)):
                yield (
                    f"Launch with the local size {shown(sizes)}",
                    replace(launch, local_size=sizes),
                )
    padded = along(whole, 0, whole[0] + (local or (1,))[0])
    if local and not launch.is_uniform:
        padded = tuple(count * each for count, each in zip(launch.group_counts, local, strict=True))
    yield f"Pad the global size to {shown(padded)}", replace(launch, global_size=padded)
