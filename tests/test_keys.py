"""Stored keys keep their values. Those below were computed by release 0.1.0."""

from unittest.mock import Mock

import pytest
from support import write_case

from kreduce.execution.process import Limits
from kreduce.execution.protocol import Device
from kreduce.execution.requests import Policy, RetryLimit, Target
from kreduce.execution.runs import Run
from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings
from kreduce.oracle.device_tester import DeviceTester
from kreduce.oracle.signature import Signature
from kreduce.oracle.timeouts import Timeouts
from kreduce.validity.reference import Approval

SOURCE = """\
kernel void fill(global int *o) {}
kernel void k(read_only image2d_t picture, sampler_t s, global int *o) {}
"""
LAUNCH = """
format = 2
buffers.o = { type = "int", count = 2 }

[[step]]
kernel = "fill"
program = 2
global = [2]
args.o.buffer = "o"

[[step]]
kernel = "k"
global = [2]
args = { picture = { size = [2, 2] }, s = { filter = "linear" }, o.buffer = "o" }
"""


@pytest.fixture
def case(tmp_path):
    """It has every class that is part of a key: an image, a sampler and a separate build."""
    prober = Mock(macros=lambda names: {}, with_macros_expanded=lambda source: source)
    return Inputs.read(Settings(write_case(tmp_path, SOURCE, LAUNCH))).cases(prober)[0]


def test_a_case_keeps_its_digest(case):
    assert case.digest == "82c95cdf4c1cecf6bcac4f2438006e011d19bc94b8a04b7d8f4b46ef45cfaeef"


def test_a_run_keeps_its_key_in_the_journal(case):
    executor = Mock(**{"run.return_value": Run(None)})
    target = Target(Device("simulated", "none", "1", "CPU"))
    tester = DeviceTester(executor, Signature(), Timeouts(None, 0), target, 0)
    tester.run(case, Approval(), Policy(Limits(3, 20, 0), RetryLimit(30, 1), True, "experiment"))
    *_, key = executor.run.call_args.args
    assert key == "ea1d8438d4cc4fb040fa9f1d0e0902faec4ffab40174a1ff068b9c36040068ba"
