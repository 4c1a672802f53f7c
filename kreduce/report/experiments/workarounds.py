"""Looks for changes under which the user's whole kernel passes with the reference's output."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NotRequired, TypedDict

from kreduce.case.case import Case, Edit
from kreduce.case.launch import Launch
from kreduce.case.windows import along
from kreduce.errors import InputError
from kreduce.execution.protocol import Phase
from kreduce.inputs.files import Inputs
from kreduce.report.experiments.experimenter import Experimenter, NotRun
from kreduce.report.experiments.finding import Experiment, count_failures, experiment, passes
from kreduce.report.experiments.original import Original
from kreduce.report.experiments.patches import Patch, Patcher, UnpatchableError
from kreduce.report.experiments.rewrites import Rewrite, SurvivingCode, rewrites
from kreduce.report.experiments.setting import UNOPTIMIZED, option_changes
from kreduce.report.experiments.sizes import in_full_groups, shown
from kreduce.report.experiments.switches import tried_switches, with_options_of
from kreduce.syntax.lines import measures_of
from kreduce.syntax.source import Splice
from kreduce.validity.checks import TOO_BIG, Fault
from kreduce.validity.outputs import differences
from kreduce.validity.static import reads_the_group_shape

# Each patch that does not help costs a failing run of the whole kernel.
_MOST_FAILING_PATCHES = 8
_LARGEST_SAFE_GROUP = 256
_KINDS = "patch", "option", "switch", "launch"
_OF_A_MACRO = "that code comes out of a macro, so no patch was made"
_ONLY_THIS_LAUNCH = " It was checked on this launch only: "


class Workaround(TypedDict):
    """A workaround is a change to the original that has been seen to avoid the failure."""

    kind: str  # patch, option, switch or launch
    text: str
    summary: str  # the text for a vendor, without the user's names and places
    patch: NotRequired[str]
    directory: NotRequired[str]  # the folder in which `patch -p1` applies the patch
    options: NotRequired[list[str]]
    variables: NotRequired[dict[str, str]]  # of a switch, for the application's environment
    sizes: NotRequired[dict[str, list[int]]]


class NoBaselineError(Exception):
    """This says why there is nothing to verify a workaround against."""


class WorkaroundSearch:
    """This search tries patches, build options, switches and work sizes on the user's original."""

    def __init__(self, experimenter: Experimenter, whole: Original, scratch: Path) -> None:
        self._experimenter = experimenter
        self._whole = whole
        self._inputs = whole.inputs
        self._scratch = scratch
        self._tester = experimenter.open_tester
        self._tried: dict[str, list[Experiment]] = {kind: [] for kind in _KINDS}
        self._original = original = whole.case.expanded
        if experimenter.reads_binaries:
            raise NoBaselineError("under --oracle binary nothing is launched on the device")
        if original.launch is None:
            raise NoBaselineError("there is no launch to verify one with")
        self._launch = original.launch
        self._validator, approval = whole.calibrated(experimenter)
        if isinstance(approval, Fault) or not (
            expected := self._tester.expected(original, approval)
        ):
            raise NoBaselineError("no reference gives the original's output, to verify one with")
        if not whole.is_safe_for(experimenter):
            raise NoBaselineError("the original has a fault that could reset the GPU")
        if whole.baseline(experimenter) == "passes":
            raise NoBaselineError("the original passes on this device")
        self._expected = expected

    @property
    def tried(self) -> list[Experiment]:
        """Returns one entry for each change so far."""
        return [run for runs in self._tried.values() for run in runs]

    def searches(self) -> list[Iterator[Workaround]]:
        """Returns for each kind of change a search, which yields the first that works."""
        kinds = self.patches, self._options, self._switches, self._launches
        return [islice(kind(), 1) for kind in kinds]

    def patches(self) -> Iterator[Workaround]:
        """Yields each rewrite of the source that works."""
        tried = self._tried["patch"]
        program = self._original.program
        if self._inputs.programs:
            detail = "no patch is made for a case of several sources"
            tried.append(experiment("Patch it", "could not run", detail))
            return
        patcher = Patcher(program, self._inputs.unit.path)
        reduced = self._experimenter.case.expanded
        for rewrite in rewrites(SurvivingCode(program, reduced.program, self._experimenter.prober)):
            if count_failures(tried) >= _MOST_FAILING_PATCHES:
                return
            try:
                patch = patcher.patch(rewrite)
                diff = patch.diff
                tried.append(self._whole.memo.get(diff, partial(self._try_patch, rewrite, patch)))
            except (UnpatchableError, InputError):
                tried.append(experiment(rewrite.text, "could not run", _OF_A_MACRO))
                continue
            if passes(tried[-1]):
                doubt = f"{_ONLY_THIS_LAUNCH}{rewrite.doubt}."
                yield Workaround(
                    kind="patch",
                    text=f"{rewrite.text}." + doubt * bool(rewrite.doubt),
                    summary=f"{rewrite.summary}.",
                    patch=diff,
                    directory=str(patch.root),
                )

    @cached_property
    def _files(self) -> list[Path]:
        return self._inputs.files(self._experimenter.prober)

    def _try_patch(self, rewrite: Rewrite, patch: Patch) -> Experiment:
        experimenter = self._experimenter
        experimenter.progress.begin("looking for a workaround")
        functions = [Splice(0, 0, (rewrite.functions,))] * bool(rewrite.functions)
        case = self._original.edited(Edit((*functions, *rewrite.splices)))
        patched = patch.applied(self._inputs, self._files, self._scratch / "patched")
        # Most patches do not help. A CPU shows that sooner than a large kernel is validated.
        is_cheap = (
            experimenter.device.isolates_failures and not experimenter.tester.are_failures_costly
        )
        if is_cheap and not rewrite.moves_barriers:
            run = self._run(rewrite.text, case, patched, patch.diff)
            if not passes(run):
                return run
        # The patch must make the very change that the reference is shown.
        written = replace(case, source=patched.program(experimenter.prober).source)
        added = measures_of(rewrite.functions).code  # They may stand further down, in a header.
        if _without(written.code, added) != _without(case.code, added):
            return experiment(rewrite.text, "could not run", _OF_A_MACRO)
        refusal = self._refusal(rewrite.text, case)
        return refusal or self._run(rewrite.text, case, patched, patch.diff)

    def _options(self) -> Iterator[Workaround]:
        removable = dict.fromkeys(self._experimenter.case.options)
        for _, change, case in option_changes(self._original, removable):
            text = f"Build {change}"
            if self._works("option", text, case):
                yield Workaround(
                    kind="option", text=f"{text}.", summary=f"{text}.", options=list(case.options)
                )

    def _switches(self) -> Iterator[Workaround]:
        """Tries the driver's switch that cures the reduced case. The reference knows no switch."""
        if not (switch := tried_switches(self._experimenter).cure):
            return
        self._experimenter.progress.begin("looking for a workaround")
        text = f"{'Run' if switch.variables else 'Build'} with `{switch}`"
        case = with_options_of(switch, self._original)
        failure = self._experimenter.under(switch, lambda there: self._whole.failure(there, case))
        if not isinstance(failure, NotRun):
            run = experiment(text, "fails" if failure else "passes", failure or "")
            self._tried["switch"].append(run)
        if failure is None:
            yield Workaround(
                kind="switch",
                text=f"{text}.",
                summary=f"{text}.",
                options=list(case.options),
                variables=switch.variables,
            )

    def _launches(self) -> Iterator[Workaround]:
        if self._experimenter.failure.phase == Phase.BUILD:
            return
        for text, launch in _other_launches(self._launch):
            if self._works("launch", text, replace(self._original, launch=launch)):
                doubt = f"{_ONLY_THIS_LAUNCH}the kernel can see its work-group."
                sizes = {"global": list(launch.global_size), "local": list(launch.local_size or ())}
                full = f"{text}." + doubt * reads_the_group_shape(self._original.program)
                yield Workaround(kind="launch", text=full, summary=f"{text}.", sizes=sizes)

    def _works(self, kind: str, change: str, case: Case) -> bool:
        """Tells whether a changed original is valid, keeps its output and passes on the device."""
        self._experimenter.progress.begin("looking for a workaround")
        run = self._refusal(change, case) or self._run(change, case)
        self._tried[kind].append(run)
        return passes(run)

    def _refusal(self, change: str, case: Case) -> Experiment | None:
        """Says why the reference refuses a changed original, if it does."""
        options = tuple(each for each in case.options if each != UNOPTIMIZED)
        if replace(case, options=options).digest == self._original.digest:
            return None  # The reference never optimises, so it has seen just this.
        approval = self._validator.check_quickly(case)
        if isinstance(approval, Fault) and approval.check == TOO_BIG:
            # Unlike a candidate, a workaround may do much more work than the original.
            validator, approval = self._experimenter.references.calibrated(case, True, True)
            approval = self._validator.first_new(validator.inherited) or approval
        if isinstance(approval, Fault):
            return experiment(change, "is invalid", approval.text)
        terms = approval.expected or {}, self._expected, self._tester.tolerance
        if approval.share == 1 and differences(self._launch, *terms):
            return experiment(change, "is invalid", "it changes the expected output")
        return None

    def _run(
        self, change: str, case: Case, patched: Inputs | None = None, diff: str = ""
    ) -> Experiment:
        failure = self._whole.failure(self._experimenter, case, diff, patched)
        return experiment(change, "fails" if failure else "passes", failure or "")


def _without(code: str, part: str) -> list[str]:
    return code.replace(part, "", 1).split()


def _other_launches(launch: Launch) -> Iterator[tuple[str, Launch]]:
    """Yields launches with a nearby local size or a padded global size, each with its text."""
    whole = launch.global_size
    local = launch.local_size
    if local:
        axis = max(range(len(local)), key=local.__getitem__)
        nearby = (along(local, axis, size) for size in (2 * local[axis], local[axis] // 2))
        for sizes in dict.fromkeys([*nearby, (1,) * len(local)]):
            fits = 0 < math.prod(sizes) <= _LARGEST_SAFE_GROUP and sizes != local
            if fits and not any(size % each for size, each in zip(whole, sizes, strict=True)):
                text = f"Launch with the local size {shown(sizes)}"
                yield text, replace(launch, local_size=sizes)
    padded = along(whole, 0, whole[0] + (local or (1,))[0])
    if local and not launch.is_uniform:
        padded = in_full_groups(launch, local)
    yield f"Pad the global size to {shown(padded)}", replace(launch, global_size=padded)
