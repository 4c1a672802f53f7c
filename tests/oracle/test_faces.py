"""Each way in which a GPU shows a hang or a sickness, simulated by the fault-injecting driver."""

import time
from dataclasses import replace

import pytest
from support import GPU, case_of

from kreduce.errors import DeviceLostError
from kreduce.execution import catalog
from kreduce.execution.budget import Budget
from kreduce.execution.executor import Executor
from kreduce.execution.failures import Failure, Kind
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Ending, Observation, Phase
from kreduce.execution.recovery import Recovery
from kreduce.execution.requests import Target
from kreduce.execution.runner_pool import RunnerPool
from kreduce.oracle.classification import failure_in
from kreduce.oracle.device_tester import DeviceTester
from kreduce.oracle.signature import Signature
from kreduce.oracle.tester import VerdictKind
from kreduce.oracle.timeouts import Timeouts
from kreduce.progress import ProgressTracker

LAUNCH = "global = [1]\nargs.p.count = 1"
BAD = case_of("kernel void k(global float4 *p) { *p = round(*p); }", LAUNCH)
GOOD = case_of("kernel void k(global float4 *p) { *p = 1; }", LAUNCH)
LIMITS = Limits(running=1.5, other=6, memory=4 << 30)


@pytest.fixture
def new_tester(faulty_driver, scratch, tmp_path):
    executors = []

    def make(recover=None, **settings):
        settings = {"bug": "round", "delay": 0.7, "hold": 8, "state": tmp_path, **settings}
        environment = {f"FAULTY_{name.upper()}": str(value) for name, value in settings.items()}
        driver = catalog.Driver(faulty_driver, environment=environment)
        device = catalog.find_devices(scratch, driver)[0]
        recovery = Recovery(recover)
        recovery.pause = lambda seconds: time.sleep(seconds / 50)
        progress = ProgressTracker()
        executors.append(Executor(RunnerPool(scratch, recovery), progress, Budget(progress)))
        target = Target(device, environment=tuple(environment.items()))
        return DeviceTester(executors[-1], Signature(), Timeouts(None, 4 << 30), target, 0)

    yield make
    for executor in executors:
        executor.close()


def is_paced(tester):
    return tester.executor.is_reset_by_failures(tester.device)


@pytest.mark.parametrize(
    "face",
    ["never", "error:-36", "error:-5", "error:-9999", "status:-777", "abort:amd", "abort:intel",
     "abort:macos", "blocks", "unkillable"],
)  # fmt: skip
def test_every_face_is_the_same_hang(new_tester, face):
    tester = new_tester(face=face)
    assert tester.test(BAD, LIMITS).failure == Failure(Kind.HANG, Phase.RUNNING)
    assert is_paced(tester) == (face not in ("never", "unkillable"))
    assert tester.test(GOOD).kind == VerdictKind.PASSES


@pytest.mark.parametrize("face", ["abort:macos", "error:-5"])
def test_a_cpu_has_no_watchdog(new_tester, face):
    tester = new_tester(face=face, device="cpu")
    assert (tester.test(BAD, LIMITS).failure.kind, is_paced(tester)) == (Kind.CRASH, False)


def test_an_abort_s_place_is_heard_even_if_the_driver_does_not_flush(new_tester, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    failure = new_tester(face="abort:intel", device="cpu", delay=0).test(BAD, LIMITS).failure
    assert failure.message == "Abort was called at 268 line in file: drm_neo.cpp"


def test_the_same_code_at_once_is_a_crash(new_tester):
    failure = new_tester(face="immediate:-36").test(BAD, LIMITS).failure
    assert (failure.kind, failure.code) == (Kind.CRASH, "clFinish: INVALID_COMMAND_QUEUE")


@pytest.mark.parametrize("sickness", ["1", "silent"])
def test_a_sick_device_gives_no_verdict(new_tester, tmp_path, sickness):
    """Dead, it would make the good kernel crash; silent, it would let the bad one pass."""
    dead = tmp_path / "dead"
    tester = new_tester(f"rm '{dead}'", wedge=sickness)
    assert tester.test(GOOD).kind == VerdictKind.PASSES
    dead.touch()
    if sickness == "silent":
        assert tester.test(BAD).failure.kind == Kind.HANG
    else:
        assert tester.test(GOOD).kind == VerdictKind.PASSES
    assert not dead.exists()


def test_without_a_cure_the_device_is_lost(new_tester):
    with pytest.raises(DeviceLostError, match="known-good"):
        new_tester(wedge=1).test(BAD)


@pytest.mark.parametrize(
    ("ending", "phase", "ran", "said", "kind"),
    [
        (Ending.TIMEOUT, Phase.READ, 2, "", Kind.HANG),
        (
            Ending.DIED,
            Phase.RUNNING,
            0,
            "HW Exception by GPU node-1 (x) reason :GPU Hang",
            Kind.HANG,
        ),
        (
            Ending.DIED,
            Phase.RUNNING,
            9,
            "Memory access fault by GPU node-1 Reason: Page",
            Kind.CRASH,
        ),
        (Ending.DIED, Phase.RUNNING, 0.01, "", Kind.CRASH),  # though an earlier launch was slow
    ],
)
def test_signs_are_weighed(ending, phase, ran, said, kind):
    seconds = {Phase.RUNNING: 9, Phase.READ: 20}
    seen = Observation(
        ending, phase, "SIGABRT", stderr=said, seconds=seconds, last_launch_seconds=ran
    )
    failure = failure_in(seen, GPU, None, None, 0)
    assert (failure.kind, failure.phase) == (kind, Phase.RUNNING)


ROCM = "AMD Accelerated Parallel Processing"
QUEUE_ERROR = ":0:rocdevice.cpp :2614: 10245 us: [tid:0x7f] Device::callbackQueue aborting with"


@pytest.mark.parametrize(
    ("platform", "said", "kind"),
    [
        ("Apple", "", Kind.HANG),
        ("Apple", "Assertion failed: (size > 0), function map", Kind.CRASH),
        ("Intel", "Abort was called at 268 line in file:\n./os_interface/linux/drm.cpp", Kind.HANG),
        ("Intel", "Abort was called at 41 line in file:\n./kernel/kernel.cpp", Kind.CRASH),
        (ROCM, "", Kind.CRASH),
        (ROCM, f"{QUEUE_ERROR} status: 0x100f", Kind.CRASH),
        (ROCM, f"{QUEUE_ERROR} error : HSA_STATUS_ERROR_MEMORY_FAULT: Agent attempted", Kind.CRASH),
        (ROCM, "Callback: Queue 0x7f aborting with error : HSA_STATUS_ERROR_EXCEPTION", Kind.CRASH),
        (ROCM, "HW Exception by GPU node-1 (Agent handle: 0x5) reason :GPU Hang", Kind.HANG),
    ],
)
def test_a_late_abort_on_a_gpu_is_a_hang_only_without_another_reason(platform, said, kind):
    timing = {"seconds": {Phase.RUNNING: 5}, "last_launch_seconds": 5}
    seen = Observation(Ending.DIED, Phase.RUNNING, "SIGABRT", stderr=said, **timing)
    assert failure_in(seen, replace(GPU, platform=platform), None, None, 0).kind == kind
