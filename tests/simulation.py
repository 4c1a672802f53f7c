"""Simulates a device, a reference and a clock under the real executor, tester and search.

No worker process is started, so a test of the search's policy takes milliseconds.
"""

import threading
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from support import CPU, case_of, words

from kreduce.case.case import Edit
from kreduce.execution.budget import Budget
from kreduce.execution.executor import Executor
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.execution.requests import Request, Target
from kreduce.oracle.device_tester import DeviceTester
from kreduce.oracle.signature import Signature
from kreduce.oracle.timeouts import Timeouts
from kreduce.progress import Listener, ProgressTracker
from kreduce.reducer import rounds
from kreduce.reducer.best_case import BestCase, EndCheck
from kreduce.reducer.cache import VerdictCache
from kreduce.reducer.candidate import Candidate
from kreduce.reducer.pass_list import PASSES
from kreduce.reducer.prefetch import Prefetcher
from kreduce.reducer.problem import ReductionProblem
from kreduce.reducer.store import Store
from kreduce.storage.journal import Journal
from kreduce.syntax.source import Splice
from kreduce.validity.reference import Approval
from kreduce.validity.validator import Validator

HANG = Failure(Kind.HANG, Phase.RUNNING)
FOREVER = 1e9  # seconds
DELETING = [each for each in PASSES if each.name == "delete-statements"]


def calling(*functions):
    """Returns a case with one statement for each of these built-in functions."""
    body = "".join(f"{name}(0.f);" for name in functions)
    return case_of(f"kernel void k() {{ {body} }}", "global = [1]")


def sized(statements):
    """Returns a case with this many empty statements."""
    source = f"kernel void k(global int *out) {{ {';' * statements} }}"
    return case_of(source, "global = [1]\nargs.out = [9]")


def candidate(statements, base=None):
    """Returns a candidate whose case is `sized(statements)`."""
    base = base or sized(100)
    start = base.source.text.index(";")
    splice = Splice(start + statements, start + size_of(base))
    return Candidate(base, Edit((splice,)), DELETING[0])


def size_of(case_or_request):
    source = case_or_request.source
    return getattr(source, "text", source).count(";")


class Clock:
    """Shows a time that only a test or a simulated run moves on."""

    now = 0.0

    def __call__(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class PowerCut(BaseException):
    """Ends a simulated command at once. `boot` sees to it that the journal learns nothing."""


class Launched(NamedTuple):
    request: Request
    limits: Limits
    is_fresh: bool
    is_ahead: bool  # a thread of the prefetcher made it


class SimulatedRunner:
    """Stands in for a device's workers. `behave` says what each request does.

    It returns an observation, or the seconds that the launch takes on the clock, or one of these
    words, which take no time: "passes", "hangs", "crashes", "wedges" (it hangs, and so does all
    else until a health check), "does nothing" (in a dead context) or "cuts the power".
    """

    def __init__(self, behave, clock):
        self.behave = behave
        self.clock = clock
        self.launched = []
        self.pauses = []
        self.outages = 0
        self.is_dead = False
        self.on_power_cut = lambda: None

    def make_ready(self, fresh):
        pass

    def check_health(self):
        self.outages += self.is_dead
        self.is_dead = False

    def pause(self, seconds):
        self.pauses.append(seconds)

    def run(self, request, limits, fresh):
        is_ahead = threading.current_thread() is not threading.main_thread()
        self.launched.append(Launched(request, limits, fresh, is_ahead))
        what = "hangs" if self.is_dead else self.behave(request)
        self.is_dead |= what == "wedges"
        seconds = {Phase.RUNNING: 0.001}
        match what:
            case Observation():
                return what
            case "passes" | "does nothing":
                is_suspect = what == "does nothing"
                return Observation(Ending.DONE, Phase.READ, seconds=seconds, is_suspect=is_suspect)
            case "hangs" | "wedges":
                return Observation(Ending.TIMEOUT, Phase.RUNNING, seconds=seconds)
            case "crashes":
                return Observation(Ending.DIED, Phase.RUNNING, "SIGSEGV", seconds=seconds)
            case "cuts the power":
                self.on_power_cut()
                raise PowerCut
        seconds = {Phase.RUNNING: min(what, limits.running)}
        self.clock.sleep(seconds[Phase.RUNNING])
        if what > limits.running:
            return Observation(Ending.TIMEOUT, Phase.RUNNING, seconds=seconds)
        return Observation(Ending.DONE, Phase.READ, seconds=seconds)


class _Pool(NamedTuple):
    runner: Callable[[Target], SimulatedRunner]


@dataclass(frozen=True)
class SimulatedValidator(Validator):
    """Returns the approval or the fault that `decide` gives for a case."""

    decide: Callable

    def check(self, case):
        return self.decide(case)


class _MemoryFolder:
    """Stands in for the output folder. It lists the sizes that were saved, and each set-aside."""

    can_resume = False

    def __init__(self):
        self.events = []

    def save(self, case, failure_table, label=""):
        self.events.append(size_of(case))

    def set_aside(self):
        self.events.append("set aside")

    def withdraw_vendors_files(self):
        pass


class Simulation(Listener):
    """One command on a simulated machine. `start` sets up a search, as a session does."""

    def __init__(
        self,
        behave,
        decide=lambda case: Approval(seconds=0),
        device=CPU,
        journal=None,
        jobs=1,
        budget=None,
        max_failures=None,
        kinds=None,
    ):
        self.warnings = []
        self.accepted = []
        self.clock = Clock()
        self.progress = ProgressTracker(self, self.clock)
        self.budget = Budget(self.progress, budget, max_failures)
        self.runner = SimulatedRunner(behave, self.clock)
        self.executor = Executor(_Pool(lambda target: self.runner), self.progress, self.budget)
        self.journal = journal or Journal()
        self.executor.resume_from(self.journal, device)
        self.tester = DeviceTester(
            self.executor,
            Signature(kinds and frozenset(kinds)),
            Timeouts(None, 0),
            Target(device),
            0,
            validator=SimulatedValidator(decide),
        )
        self.cache = VerdictCache(self.journal)
        self.prefetcher = Prefetcher(jobs, self.budget)
        self.folder = _MemoryFolder()
        self.store = Store(self.folder, self.progress, lambda kind: {})

    def warn(self, text):
        self.warnings.append(text)

    def start(
        self,
        original,
        failure=HANG,
        rate=None,
        earlier=None,
        end_check=lambda tester, case, failure: None,
        is_enough=lambda case: False,
    ):
        """`earlier` is the case that an earlier command has left in the folder."""

        def on_accepted(case, failure):
            self.accepted.append(case)
            return is_enough(case)

        tester = self.tester.pinning(failure)
        self.store.earlier = earlier
        parts = self.cache, self.prefetcher
        limits = self.progress, self.budget
        self.best = BestCase(
            tester.failing_at(rate) if rate else tester,
            original,
            failure,
            self.store,
            *parts,
            self.journal,
            *limits,
            [EndCheck(end_check, "simulated")],
        )
        self.problem = ReductionProblem(self.best, *parts, *limits, on_accepted)
        return self

    def after_refusals(self, count=9):
        """Shows the prefetcher so many candidates that do not win, so that it works ahead."""
        for _ in range(count):
            self.prefetcher.make(candidate(0))
        return self

    def consider(self, *sizes):
        """Offers a case of each size in turn, and returns whether each became the best."""
        return [self.problem.consider(sized(size), "a-pass") for size in sizes]

    def search(self, passes=DELETING):
        with closing(self.prefetcher):
            return rounds.search(self.problem, self.best, passes, self.progress, self.budget)

    @property
    def sources_run(self):
        return [words(each.request.source) for each in self.runner.launched]

    @property
    def sizes_run(self):
        return [size_of(each.request) for each in self.runner.launched]


@contextmanager
def boot(path, name, behave, **terms):
    """Yields a simulation with its journal at `path`, in the machine's boot of this name.

    A power cut ends the block, and leaves the journal as it was on the disk at that moment.
    """
    on_disk = []
    try:
        with closing(Journal(path, "job", name)) as journal:
            simulation = Simulation(behave, journal=journal, **terms)
            simulation.runner.on_power_cut = lambda: on_disk.append(path.read_bytes())
            yield simulation
    except PowerCut:
        path.write_bytes(on_disk[0])
