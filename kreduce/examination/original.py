"""Finds out what the user's own case does, on the reference and on the device."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from kreduce.case.case import Case
from kreduce.errors import InputError
from kreduce.examination.launch_search import LaunchSearch, Tried, with_any_valid_launch
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.protocol import Observation, Phase
from kreduce.execution.requests import Policy, RetryLimit
from kreduce.execution.simulator import INSTALL_OCLGRIND
from kreduce.inputs.files import Inputs
from kreduce.inputs.launch_errors import launch_error
from kreduce.inputs.probes import Prober
from kreduce.oracle.flakiness import FOR_AN_ORIGINAL, Rate
from kreduce.oracle.tester import Tester
from kreduce.oracle.timeouts import CHECKPOINT_SECONDS
from kreduce.progress import ProgressTracker
from kreduce.reducer.store import SavedCase, Store
from kreduce.validity.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.reference import Approval
from kreduce.validity.references import Calibrated, References


class Behaviour(Enum):
    """What a case turns out to do."""

    FAILS = auto()
    FAILS_OTHERWISE = auto()  # than the oracle or --match asks
    PASSES = auto()
    SLOW = auto()
    INVALID = auto()
    UNDECIDED = auto()  # it fails, but the evidence does not say whose fault that is
    UNTRIED = auto()  # no guessed launch was valid


@dataclass(frozen=True)
class Examination:
    """What has been found out about a case."""

    behaviour: Behaviour
    case: Case
    tester: Tester  # calibrated on the case, and with its failure pinned
    failure: Failure | None = None
    faults: tuple[Fault, ...] = ()
    is_compared: bool = False  # its output was held against the reference's
    seconds: float = 0  # that it ran on the device
    launches: int = 1  # of which only the last can have failed
    observation: Observation | None = None  # of the last launch, unless that was replayed
    tried: Tried | None = None  # if a search for a launch found none
    early_rate: Rate | None = None  # of the short run before the long one, if it hung


class _LaunchError(InputError):
    pass


@dataclass(frozen=True)
class Examiner:
    """Examines the user's case. If it came without a launch, a failing one is searched for."""

    inputs: Inputs
    cases: list[Case]  # without a launch file, one for each kernel
    tester: Tester
    progress: ProgressTracker
    # These three are None under a script that is given neither a launch file nor a reference.
    references: References | None = None
    prober: Prober | None = None
    launch_search: LaunchSearch | None = None
    store: Store | None = None  # gets what is known before a run that may take the machine down
    retries_a_pass: bool = False  # an original that passes is launched again, as it may be flaky
    is_a_screening: bool = False  # a first look in a used worker, of which only a pass is trusted
    skips_long_wait: bool = False  # the original has been seen to fail under the long limit

    def examine(self) -> Examination:
        case = self.cases[0]
        signature = self.tester.signature
        if case.launch is None and signature.needs_a_launch and not case.queries_binary:
            if not (self.inputs.launch_file and self._build_hangs_or_crashes(case)):
                return self._examine_guesses()
            if self.references and len(case.program.kernels) == 1:  # else another may be the cause
                case = with_any_valid_launch(self.references, case)
        if case.launch is None and self.references and signature.only_builds:
            case = with_any_valid_launch(self.references, case)
        if not (self.prober and case.launch) or all(each.local_size for _, each in case.launches):
            return self._examine(case)
        # Drivers choose differently, so the device's choice is spelt out if the failure allows.
        try:
            found = self._examine(replace(case, launch=self.prober.with_local_sizes(case.launch)))
        except _LaunchError:  # this kernel allows less than the probe did
            return self._examine(case)
        if found.behaviour in (Behaviour.PASSES, Behaviour.FAILS_OTHERWISE):
            left_open = self._examine(case)
            if left_open.behaviour in (Behaviour.FAILS, Behaviour.SLOW):
                return left_open
        return found

    @property
    def retries(self) -> RetryLimit:
        """How long the original is launched while it passes."""
        settings = self.inputs.settings
        tries = settings.tries or 1
        is_launched = not (settings.script or self.tester.signature.reads_binaries)
        if self.retries_a_pass and is_launched and tries < FOR_AN_ORIGINAL.launches:
            return FOR_AN_ORIGINAL._replace(seconds=FOR_AN_ORIGINAL.seconds * tries)
        return RetryLimit(tries)

    def _build_hangs_or_crashes(self, case: Case) -> bool:
        """A captured build does so with no launch, and none may be easy to guess."""
        policy = Policy(self.tester.timeouts.checkpoint, is_fresh=False)
        as_written = self.inputs.as_written(case, self.prober)
        failure = self.tester.run(case, Approval(), policy, as_written).failure
        return failure is not None and failure.kind in (Kind.HANG, Kind.CRASH)

    def _examine_guesses(self) -> Examination:
        assert self.launch_search
        tried = Tried([case.kernel for case in self.cases])
        for guessed in self.launch_search.failing_launches(self.cases, tried):
            found = self._examine(guessed)
            if guessed.launch is None and found.behaviour == Behaviour.PASSES:
                raise InputError(
                    f"{self.inputs.settings.source}: Oclgrind cannot build it, so no launch can be "
                    "guessed; write a launch file with kreduce init"
                )
            does_not_build = found.failure and found.failure.kind == Kind.COMPILE
            if found.behaviour == Behaviour.FAILS or does_not_build:
                return found
        found = Examination(Behaviour.PASSES, self.cases[0], self.tester, tried=tried)
        if not tried.valid:
            faults = tuple(fault for fault, _ in tried.faults.most_common(1))
            return replace(found, behaviour=Behaviour.UNTRIED, faults=faults)
        if other := next(iter(tried.other_failures.values()), None):
            return replace(found, behaviour=Behaviour.FAILS_OTHERWISE, failure=other)
        return found

    def _examine(self, case: Case) -> Examination:
        """Calibrates a validator on a case, and runs the case if it is valid."""
        tester = self.tester
        approval: Approval | Fault = Approval()
        if self.references:
            self.progress.begin("checking the original on the reference")
            needs_output = tester.signature.wants(Kind.WRONG)
            validator, approval = self.references.calibrated(
                case, needs_output, self.is_a_screening
            )
            if isinstance(approval, Fault) and approval.check in ("build", UNSUPPORTED, TOO_BIG):
                validator, approval = self._after_refusal(self.references, case, approval)
            tester = tester.with_validator(validator)
            if isinstance(approval, Fault) and approval.check == "termination":
                return self._examine_long_loop(self.references, tester, case, approval)
        if isinstance(approval, Fault):
            return Examination(Behaviour.INVALID, case, tester, faults=(approval,))
        if approval.expected is None and tester.signature.kinds == frozenset({Kind.WRONG}):
            raise InputError(
                f"{self.inputs.paths[-1]}: no reference gives an output for a launch this big; "
                "make it smaller, or name another device with --reference"
            )
        tester = replace(tester, last_approved={case: approval})
        early_rate = self._save_early(self.store, tester, case, approval) if self.store else None
        found = self._run(tester, case, approval)
        return replace(found, faults=tester.validator.inherited, early_rate=early_rate)

    def _save_early(
        self, store: Store, tester: Tester, case: Case, approval: Approval
    ) -> Rate | None:
        """Saves a launch that was found, and a case that hangs under a short limit."""
        if case.launch and self.cases[0].launch is None and not tester.signature.only_builds:
            store.save_found_launch(self.inputs.with_flags(case))
        if case.launch and tester.signature.wants(Kind.HANG):
            self.progress.begin("running the original")
            run = tester.run(case, approval, Policy(tester.timeouts.checkpoint, self.retries))
            failure = run.failure
            if failure and failure.kind == Kind.HANG and tester.signature.accepts(failure):
                rate = Rate(1, run.launches)
                store.save_unless_resuming(SavedCase.of(tester, case, failure, rate))
                return rate
        return None

    def _run(self, tester: Tester, case: Case, approval: Approval) -> Examination:
        """Runs a case as the application builds it."""
        timeouts = tester.timeouts
        limits = (
            timeouts.checkpoint if self.is_a_screening or self.skips_long_wait else timeouts.long
        )
        self.progress.begin(f"running the original, for up to {limits.running:.0f} s")
        policy = Policy(limits, self.retries, is_fresh=not self.is_a_screening)
        run = tester.run(case, approval, policy, self.inputs.as_written(case, self.prober))
        if failure := run.failure:
            self._refuse_bad_launch(case, failure.code)
            if failure.kind == Kind.COMPILE and self.prober:
                self.prober.require_the_standard(self.inputs.paths[-1])
            behaviour = Behaviour.FAILS_OTHERWISE
            if tester.signature.accepts(failure):
                behaviour = Behaviour.FAILS
                tester = tester.pinning(failure)
            validator = tester.validator.after_failure(failure, case, approval)
            tester = replace(tester, validator=validator)  # its approval of the case still holds
        else:
            is_slow = run.seconds > (timeouts.timeout or CHECKPOINT_SECONDS)
            is_slow &= tester.signature.wants(Kind.HANG)
            behaviour = Behaviour.SLOW if is_slow else Behaviour.PASSES
        return Examination(
            behaviour,
            case,
            tester,
            failure,
            is_compared=bool(tester.expected(case, approval)),
            seconds=run.seconds,
            launches=run.launches,
            observation=run.observation,
        )

    def _refuse_bad_launch(self, case: Case, text: str) -> None:
        if error := launch_error(text, case):
            raise _LaunchError(f"{self.inputs.paths[-1]}: {error}")

    def _after_refusal(self, references: References, case: Case, fault: Fault) -> Calibrated:
        """The reference could not run the case. That is the user's error, or needs a stand-in."""
        source = self.inputs.settings.source
        place = fault.place or source
        self._refuse_bad_launch(case, fault.text)
        if fault.check == "build":
            built = self._run(self.tester, replace(case, launch=None), Approval())
            if built.failure and built.failure.phase == Phase.BUILD:
                raise InputError(f"{place}: {fault.text}; both compilers reject it, so correct it")
            fault = replace(fault, check=UNSUPPORTED)
        remedy = f"install Oclgrind ({INSTALL_OCLGRIND})"
        if references.has_simulator:
            remedy = "name another device with --reference"
            if (second := references.on_the_stand_in(case, fault)) is None:
                raise InputError(
                    f"{place}: Oclgrind cannot run this kernel ({fault.text}); {remedy}"
                )
            if isinstance(second[1], Approval):
                return second
            fault = second[1]
        raise InputError(
            f"{source}: it fails on the stand-in reference too ({fault}), so the "
            f"cause is unknown; {remedy}, or go on unguarded with --reference none"
        )

    def _examine_long_loop(
        self, references: References, tester: Tester, case: Case, loop: Fault
    ) -> Examination:
        """The reference is too slow to tell a long loop from an endless one; the device is not."""
        found = self._run(tester, case, Approval())
        endless = replace(found, behaviour=Behaviour.INVALID, faults=(loop,))
        if found.failure and found.failure.kind == Kind.HANG:
            return endless
        if found.behaviour == Behaviour.SLOW:
            return found
        # Either the loop is only long, or the device's optimiser has removed an endless one.
        if (second := references.on_the_stand_in(case, replace(loop, check=TOO_BIG))) is None:
            raise InputError(f"{loop}, though it does on the device; name another --reference")
        validator, approval = second
        if isinstance(approval, Fault):
            return endless
        return self._run(found.tester.with_validator(validator), case, approval)
