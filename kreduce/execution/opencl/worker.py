"""This is the worker's main program, whose arguments are `LIFELINE MESSAGES MODE [DEVICE]`.

MODE is `list`, `warm` (one context for all jobs), `fork` (a new process for each job) or `once`.
DEVICE is the identity of the device to use, as JSON.
Each line on standard input asks it to run the job file in its folder.
"""

import json
import mmap
import os
import re
import subprocess
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kreduce import system
from kreduce.execution import icd, protocol
from kreduce.execution.protocol import Ending, Job, Listing, Message

if TYPE_CHECKING:
    from kreduce.execution.opencl.calls import DeviceContext

_LONGEST_CODE = 400  # A message must cross the pipe in one piece.
_SLOT_BYTES = 1 << 16
_TAIL_BYTES = 4096


def main(lifeline: int, messages: int, mode: str, arguments: list[str]) -> None:
    system.die_with_controller(lifeline)
    system.forbid_core_dumps()
    from kreduce.execution.opencl import calls

    say = partial(protocol.say, messages)
    listed = calls.list_devices()
    if mode == "list":
        devices = [asdict(device) for device, _ in listed]
        listing = Listing(devices=devices, load_errors=list(icd.load_errors()))
        Path(protocol.LOG_FILE).write_text(json.dumps(listing), encoding="utf-8")
        say({"ending": Ending.DONE})
        return
    identity = tuple(json.loads(arguments[0]))
    handles = [handle for device, handle in listed if device.identity == identity]
    if not handles:
        say({"ending": Ending.ABSENT, "code": "; ".join(icd.load_errors())[:_LONGEST_CODE]})
        return
    if mode == "fork":
        calls.warm_up(handles[0])
    context = calls.DeviceContext(handles[0], say)
    for _ in [""] if mode == "once" else sys.stdin:
        job = json.loads(Path(protocol.JOB_FILE).read_text(encoding="utf-8"))
        if mode != "fork":
            say(_run(context, job))
            continue
        # Only this process says how a forked one has ended, since that may be killed at any time.
        slot = mmap.mmap(-1, _SLOT_BYTES)  # memory that the two share
        work = partial(_run_and_store, context, job, slot)
        is_enough = partial(_findings_match, job["stops_at"])
        if (status := system.run_forked(work, job["environment"], is_enough)) is None:
            status = _run_in_a_new_worker(job, (lifeline, messages), arguments)
        elif not status:
            say(json.loads(slot[:].rstrip(b"\0")))
        if status:
            say({"ending": Ending.DIED, "code": system.describe_exit(status)})


def _findings_match(pattern: str) -> bool:
    """Tells whether the simulator's last findings match the pattern, if there is one."""
    with Path(protocol.FINDINGS_FILE).open("rb") as findings:
        findings.seek(max(findings.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        tail = findings.read().decode(errors="replace")
    return bool(pattern and re.search(pattern, tail, re.MULTILINE))


def _run(context: "DeviceContext", job: Job) -> Message:
    ending = context.run(job)
    system.flush_c_streams()  # What the driver printed belongs to this job.
    return ending


def _run_and_store(context: "DeviceContext", job: Job, slot: mmap.mmap) -> None:
    slot.write(json.dumps(_run(context, job)).encode())


def _run_in_a_new_worker(job: Job, pipes: tuple[int, int], arguments: list[str]) -> int:
    """Runs the job in a new process, where a worker cannot fork, and returns the exit status."""
    numbers = (str(system.shared_number(each)) for each in pipes)
    command = [
        sys.executable,
        "-m",
        "kreduce.execution.opencl.worker",
        *numbers,
        "once",
        *arguments,
    ]
    streams = {"stdin": subprocess.DEVNULL, "stdout": sys.stdout, "stderr": sys.stderr}
    process = system.start_process(command, pipes, env=os.environ | job["environment"], **streams)
    status = process.wait()
    system.kill_group(process.pid)
    return status


if __name__ == "__main__":
    lifeline, messages = (system.inherited(int(number)) for number in sys.argv[1:3])
    main(lifeline, messages, sys.argv[3], sys.argv[4:])
    os._exit(0)  # Releasing a failing driver's objects can hang.
