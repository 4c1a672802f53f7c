"""Examines the user's own case, and chooses its launch where the user has left that open."""

from dataclasses import dataclass, replace

from kreduce.case.case import Case
from kreduce.errors import InputError
from kreduce.examination.large_case import LargeCaseExaminer
from kreduce.examination.launch_search import LaunchSearch, Tried, with_any_valid_launch
from kreduce.examination.results import Behaviour, Examination
from kreduce.execution.failures import Kind
from kreduce.execution.requests import Policy
from kreduce.syntax import lookalikes
from kreduce.validity.reference import Approval


@dataclass(frozen=True)
class Examiner(LargeCaseExaminer):
    """Examines the user's case. If it came without a launch, a failing one is searched for."""

    launch_search: LaunchSearch | None = None

    def examine(self) -> Examination:
        found = self._examine_with_any_launch()
        if found.failure and found.failure.kind == Kind.COMPILE:
            self._refuse_a_pasted_space(found.case)
        return found

    def _refuse_a_pasted_space(self, case: Case) -> None:
        """Preprocessing takes any kind of space for a plain one, but a driver need not."""
        pasted = lookalikes.in_code(self.inputs.text)
        if pasted and self.prober and self.prober.builds(case):
            line, complaint = pasted
            raise InputError(f"{self.inputs.settings.source}:{line}: this line {complaint}")

    def _examine_with_any_launch(self) -> Examination:
        case = self.cases[0]
        signature = self.tester.signature
        if case.launch is None and signature.needs_a_launch and not case.queries_binary:
            if not (self.inputs.launch_file and self._build_hangs_or_crashes(case)):
                return self._examine_guesses()
            if self.references and len(case.program.kernels) == 1:  # else another may be the cause
                case = with_any_valid_launch(self.references, case)
        if case.launch is None and self.references and signature.only_builds:
            case = with_any_valid_launch(self.references, case)
        return self._examine_with_any_local_size(case)

    def _build_hangs_or_crashes(self, case: Case) -> bool:
        """A captured build does so with no launch, and none may be easy to guess."""
        policy = Policy(self.tester.timeouts.checkpoint, is_fresh=False)
        as_written = self.inputs.as_written(case, self.prober)
        failure = self.tester.run(case, Approval(), policy, as_written).failure
        return failure is not None and failure.kind in (Kind.HANG, Kind.CRASH)

    def _examine_guesses(self) -> Examination:
        assert self.launch_search
        tried = Tried([case.kernel for case in self.cases])
        undecided = None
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
            # Guessed data must not convict the kernel, and a later guess may be clearer.
            tried.faults.update(found.own_faults[:1])
            if found.behaviour == Behaviour.UNDECIDED:
                undecided = undecided or found
        if undecided:
            return undecided
        found = Examination(Behaviour.PASSES, self.cases[0], self.tester, tried=tried)
        if not tried.valid:
            faults = tuple(fault for fault, _ in tried.faults.most_common(1))
            return replace(found, behaviour=Behaviour.UNTRIED, faults=faults)
        return self._with_another_failure(found, tried)

    def _with_another_failure(self, found: Examination, tried: Tried) -> Examination:
        """Adds a failure of a kind that was not asked for. It is blamed only on evidence too."""
        if not tried.other_case:
            return found
        if self.store:  # A reduction blames nobody for it, so it spares the device another failure.
            failure = next(iter(tried.other_failures.values()))
            return replace(found, behaviour=Behaviour.FAILS_OTHERWISE, failure=failure)
        other = self._examine(tried.other_case)
        if other.behaviour == Behaviour.FAILS_OTHERWISE:
            return replace(found, behaviour=other.behaviour, failure=other.failure)
        return other if other.behaviour in (Behaviour.FAILS, Behaviour.UNDECIDED) else found
