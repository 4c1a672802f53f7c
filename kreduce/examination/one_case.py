"""Finds out what one case with its launch does, on the reference and on the device."""

from dataclasses import dataclass, replace
from functools import partial

from kreduce.case.case import Case
from kreduce.errors import InputError
from kreduce.examination.blame import Blame, Evidence, weigh, weigh_a_pass
from kreduce.examination.results import Behaviour, Examination
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.requests import ONCE, Policy, RetryLimit
from kreduce.execution.runs import Run
from kreduce.execution.simulator import INSTALL_OCLGRIND
from kreduce.inputs.files import Inputs
from kreduce.inputs.launch_errors import launch_error
from kreduce.inputs.probes import Prober
from kreduce.oracle.flakiness import FOR_AN_ORIGINAL, Rate
from kreduce.oracle.long_waits import can_wait_in_the_background, has_hung_at_once
from kreduce.oracle.tester import Tester
from kreduce.oracle.timeouts import CHECKPOINT_SECONDS
from kreduce.progress import ProgressTracker
from kreduce.reducer.store import SavedCase, Store
from kreduce.validity.checks import TOO_BIG, UNSUPPORTED, Fault
from kreduce.validity.dependence import can_harm_a_gpu
from kreduce.validity.reference import BROKEN, Approval
from kreduce.validity.references import References
from kreduce.validity.validator import Validator

_NOT_RUN_TO_ITS_END = ("build", "termination", UNSUPPORTED, TOO_BIG, BROKEN)
_BEHAVIOURS: dict[Blame | None, Behaviour] = {
    Blame.KERNEL: Behaviour.INVALID,
    Blame.REFERENCE: Behaviour.PASSES,
    Blame.UNDECIDED: Behaviour.UNDECIDED,
}


class LaunchError(InputError):
    """The device refuses the launch itself, as for a work-group that is too large."""


@dataclass(frozen=True)
class CaseExaminer:
    """Validates a case, runs it as far as that is safe, and says whose fault a failure is."""

    inputs: Inputs
    cases: list[Case]  # without a launch file, one for each kernel
    tester: Tester
    progress: ProgressTracker
    # These two are None under a script that is given neither a launch file nor a reference.
    references: References | None = None
    prober: Prober | None = None
    store: Store | None = None  # gets what is known before a run that may take the machine down
    retries_a_pass: bool = False  # an original that passes is launched again, as it may be flaky
    is_a_screening: bool = False  # a first look in a used worker, of which only a pass is trusted
    skips_long_wait: bool = False  # the original has been seen to fail under the long limit
    puts_off_long_wait: bool = False  # the caller makes the examination's `long_run`, if it has one
    is_a_part: bool = False  # of the user's case, so its source may not be the file's

    @property
    def retries(self) -> RetryLimit:
        """How long the original is launched while it passes."""
        settings = self.inputs.settings
        tries = settings.tries or 1
        is_launched = not (settings.script or self.tester.signature.reads_binaries)
        if self.retries_a_pass and is_launched and tries < FOR_AN_ORIGINAL.launches:
            return FOR_AN_ORIGINAL._replace(seconds=FOR_AN_ORIGINAL.seconds * tries)
        return RetryLimit(tries)

    def _examine(self, case: Case) -> Examination:
        """Calibrates a validator on a case, runs the case if that is safe, and weighs a failure."""
        if not (references := self.references):
            return self._run_approved(self.tester.validator, case, Approval())
        self.progress.begin("checking the original on the reference")
        needs_output = self.tester.signature.wants(Kind.WRONG)
        validator, outcome = references.calibrated(case, needs_output, is_lenient=True)
        if isinstance(outcome, Fault) and outcome.check == "termination":
            patient = references.with_long_loops(case)
            if not (isinstance(patient[1], Fault) and patient[1].check in _NOT_RUN_TO_ITS_END):
                validator, outcome = patient
        if isinstance(outcome, Approval):
            return self._run_approved(validator, case, outcome)
        if outcome.check == "termination":
            return self._examine_long_loop(references, validator, case, outcome)
        if outcome.check in _NOT_RUN_TO_ITS_END:
            return self._examine_without_oclgrind(references, case, outcome)
        return self._examine_unsafe(validator, case, (outcome,))

    def _run_approved(self, validator: Validator, case: Case, approval: Approval) -> Examination:
        """Runs a case that a reference has seen to its end, though it may have faults."""
        own = tuple(validator.own_faults(case, approval))
        if own and not self._may_launch(validator, case, approval):
            return self._examine_unsafe(validator, case, own)
        if approval.expected is None and self.tester.signature.kinds == frozenset({Kind.WRONG}):
            raise InputError(
                f"{self.inputs.paths[-1]}: no reference gives an output for a launch this big; "
                "make it smaller, or name another device with --reference"
            )
        tester = replace(self.tester.with_validator(validator), last_approved={case: approval})
        early = None
        if self.store and not own:
            early = self._save_early(self.store, tester, case, approval)
        if early and (found := self._before_the_long_run(tester, case, approval, early)):
            return found
        found = self._closer(self._run(tester, case, approval, is_invalid=bool(own)))
        if found.whole:
            return found
        if found.failure and (checked := validator.with_more_checks(case)):
            validator, approval = checked
            own = tuple(validator.own_faults(case, approval))
            found = replace(found, tester=found.tester.with_validator(validator), approval=approval)
        return replace(self._weighed(found, approval, own), early=early)

    def _will_zoom(self, validator: Validator, case: Case, failure: Failure) -> bool:
        """Whether `_closer` will look for a part of the case that has this failure."""
        return False

    def _closer(self, whole: Examination) -> Examination:
        """Lets a subclass look at where in a case its failure lies."""
        return whole

    def _before_the_long_run(
        self, tester: Tester, case: Case, approval: Approval, early: Run
    ) -> Examination | None:
        """Returns what the early run shows, if a search can begin on that alone."""
        may_put_off = self.puts_off_long_wait and not self.skips_long_wait
        if not (
            may_put_off and has_hung_at_once(tester, early) and can_wait_in_the_background(tester)
        ):
            return None
        if early.failure and self._will_zoom(tester.validator, case, early.failure):
            return None
        found = self._weighed(self._found_in(early, tester, case, approval), approval, ())
        if found.behaviour != Behaviour.FAILS:
            return None
        policy = Policy(replace(tester.timeouts.long, gives_way=True), self.retries)
        as_written = self.inputs.as_written(case, self.prober)
        long_run = partial(tester.run, case, approval, policy, as_written)
        return replace(found, early=early, long_run=long_run)

    @property
    def _is_on_a_cpu(self) -> bool:
        """Whether a stray access or an endless loop can harm only its own worker."""
        tested = self.references and self.references.tested
        return bool(tested and tested.isolates_failures and not self.inputs.settings.script)

    def _may_launch(self, validator: Validator, case: Case, approval: Approval) -> bool:
        """Whether a case with faults may run. It is not known where a script would run it."""
        run = validator.variants_for(approval)
        return self._is_on_a_cpu or not (
            self.inputs.settings.script or can_harm_a_gpu(run, case, validator.disallowed)
        )

    def _weighed(
        self, found: Examination, approval: Approval, own: tuple[Fault, ...]
    ) -> Examination:
        """Adds whose fault the failure is. `own` are the faults that make the case invalid."""
        validator = found.tester.validator
        if found.failure:
            validator = validator.after_failure(found.failure, found.case, approval)
            # Its approval of the case still holds.
            found = replace(found, tester=replace(found.tester, validator=validator))
        evidence = Evidence(Blame.KERNEL, faults=own) if own else None
        if self.references and self.prober and found.failure:
            self.progress.begin("weighing the evidence")
            evidence = weigh(
                self.references, self.prober, validator, found.case, approval, found.failure, own
            )
        elif self.references and not own and found.behaviour == Behaviour.PASSES:
            evidence = weigh_a_pass(self.references, validator, found.case, approval)
        faults = tuple(
            dict.fromkeys((*(evidence.faults if evidence else ()), *own, *validator.inherited))
        )
        is_own = self.references and not self.references.is_independent(validator.expected_from)
        found = replace(
            found, faults=faults, evidence=evidence, is_compared_with_itself=bool(is_own)
        )
        if evidence and evidence.blame == Blame.REFERENCE:
            found = replace(found, failure=None, can_be_reduced=False, notes=())
        return replace(
            found, behaviour=_BEHAVIOURS.get(evidence.blame if evidence else None, found.behaviour)
        )

    def _save_early(
        self, store: Store, tester: Tester, case: Case, approval: Approval
    ) -> Run | None:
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
            return run
        return None

    def _run(
        self, tester: Tester, case: Case, approval: Approval, is_invalid: bool = False
    ) -> Examination:
        """Runs a case as the application builds it. An invalid one gets no retries."""
        timeouts = tester.timeouts
        limits = (
            timeouts.checkpoint if self.is_a_screening or self.skips_long_wait else timeouts.long
        )
        self.progress.begin(f"running the original; a launch gets {limits.running:.0f} s")
        policy = Policy(
            limits, ONCE if is_invalid else self.retries, is_fresh=not self.is_a_screening
        )
        as_written = None if self.is_a_part else self.inputs.as_written(case, self.prober)
        with tester.executor.naming_launches("the original"):
            run = tester.run(case, approval, policy, as_written)
        return self._found_in(run, tester, case, approval)

    def _found_in(self, run: Run, tester: Tester, case: Case, approval: Approval) -> Examination:
        if failure := run.failure:
            self._refuse_bad_launch(case, failure.code)
            if failure.kind == Kind.COMPILE and self.prober:
                self.prober.require_the_standard(self.inputs.paths[-1])
            behaviour = Behaviour.FAILS_OTHERWISE
            if tester.signature.accepts(failure):
                behaviour = Behaviour.FAILS
                tester = tester.pinning(failure)
        else:
            is_slow = run.seconds > (tester.timeouts.timeout or CHECKPOINT_SECONDS)
            is_slow &= tester.signature.wants(Kind.HANG)
            behaviour = Behaviour.SLOW if is_slow else Behaviour.PASSES
        return Examination(
            behaviour,
            case,
            tester,
            failure,
            approval=approval,
            can_be_reduced=behaviour == Behaviour.FAILS,
            is_compared=bool(tester.expected(case, approval)),
            seconds=run.seconds,
            launches=run.launches,
            observation=run.observation,
        )

    def _refuse_bad_launch(self, case: Case, text: str) -> None:
        if error := launch_error(text, case):
            raise LaunchError(f"{self.inputs.paths[-1]}: {error}")

    def _examine_unsafe(
        self, validator: Validator, case: Case, own: tuple[Fault, ...]
    ) -> Examination:
        """A case with these faults cannot be validated, but it may still break the compiler."""
        found = Examination(Behaviour.INVALID, case, self.tester.with_validator(validator))
        if not self.inputs.settings.script:
            tried = self._run_unapproved(case)
            if tried.failure and tried.failure.is_in_the_compiler:
                return self._weighed(tried, Approval(), own)
            found = replace(found, failure=tried.failure)
        return replace(found, faults=own, evidence=Evidence(Blame.KERNEL, faults=own))

    def _run_unapproved(self, case: Case) -> Examination:
        """Runs a case that no reference has seen to its end. On a GPU it is only built."""
        assert self.references
        case = case if self._is_on_a_cpu else replace(case, launch=None)
        tester = self.tester.with_validator(self.references.for_the_compiler(case))
        return self._run(tester, case, Approval(), is_invalid=True)

    def _examine_without_oclgrind(
        self, references: References, case: Case, fault: Fault
    ) -> Examination:
        """The reference could not run the case. That is the user's error, or needs a stand-in."""
        place = fault.place or self.inputs.settings.source
        self._refuse_bad_launch(case, fault.text)
        if fault.check == "build":
            built = self._run(self.tester, replace(case, launch=None), Approval(), is_invalid=True)
            if built.failure and built.failure.kind == Kind.COMPILE:
                raise InputError(f"{place}: {fault.text}; both compilers reject it, so correct it")
        if references.is_named:
            name = "Oclgrind" if references.has_simulator else "the reference"
            remedy = "name another device with --reference"
            raise InputError(f"{place}: {name} cannot run this kernel ({fault.text}); {remedy}")
        is_harmful = False
        for are_independent in (True, False):
            for validator, outcome in references.on_stand_ins(case, fault, are_independent):
                if isinstance(outcome, Approval):
                    return self._run_approved(validator, case, outcome)
                is_harmful |= outcome.check == BROKEN
            if is_harmful and not self._is_on_a_cpu:
                break
        return self._examine_unvalidated(references, case, fault)

    def _examine_unvalidated(self, references: References, case: Case, why: Fault) -> Examination:
        """No reference has seen the case end. Only a CPU runs it, and a GPU only builds it."""
        found = Examination(Behaviour.UNDECIDED, case, self.tester)
        if not self.inputs.settings.script:
            found = self._run_unapproved(case)
            # That it has ended says nothing of its output, which nothing can be compared with.
            is_enough = found.case.launch and not self.tester.signature.wants(Kind.WRONG)
            is_enough = is_enough or found.behaviour == Behaviour.SLOW
            if found.failure.is_in_the_compiler if found.failure else is_enough:
                return self._weighed(found, Approval(), ())
        remedy = "Name a driver that can with --reference"
        if not references.has_simulator:
            remedy = f"Install Oclgrind ({INSTALL_OCLGRIND})"
        elif why.check == TOO_BIG:
            remedy = "Give the launch less work, name a CPU driver with --reference"
        reasons = (
            f"No reference can run it to its end ({why}), so it is unknown what it should do.",
            f"{remedy}, or go on without checks of validity with --reference none.",
        )
        evidence = Evidence(Blame.UNDECIDED, reasons)
        return replace(
            found, behaviour=Behaviour.UNDECIDED, evidence=evidence, can_be_reduced=False
        )

    def _examine_long_loop(
        self, references: References, validator: Validator, case: Case, loop: Fault
    ) -> Examination:
        """Oclgrind is too slow to tell a long loop from an endless one; a CPU driver is not."""
        too_long = replace(loop, check=TOO_BIG)
        is_endless = False
        for are_independent in (True,) if self._is_on_a_cpu else (True, False):
            for other, outcome in references.on_stand_ins(case, too_long, are_independent):
                if isinstance(outcome, Approval):
                    return self._run_approved(other, case, outcome)
                is_endless |= outcome.check == BROKEN
            if is_endless and not self._is_on_a_cpu:
                return self._examine_unsafe(validator, case, (loop,))
        if not self._is_on_a_cpu:
            return self._examine_unvalidated(references, case, too_long)
        found = self._run(self.tester, case, Approval(), is_invalid=True)
        if found.behaviour == Behaviour.SLOW:
            return found
        if found.failure and found.failure.is_in_the_compiler:
            return self._examine_unsafe(validator, case, (loop,))
        if found.failure and found.failure.kind == Kind.HANG:
            # Most such loops are endless, so the long wait is not made a second time.
            references = replace(references, limits=self.tester.timeouts.checkpoint)
        elif references.is_named:
            raise InputError(f"{loop}, though it does on the device; name another --reference")
        # The device's optimiser may have removed an endless loop, or have made one.
        for other, outcome in references.on_stand_ins(case, too_long, are_independent=False):
            if isinstance(outcome, Approval):
                return self._run_approved(other, case, outcome)
        evidence = Evidence(Blame.KERNEL, faults=(loop,))
        tester = self.tester.with_validator(validator)
        return Examination(Behaviour.INVALID, case, tester, found.failure, (loop,), evidence)
