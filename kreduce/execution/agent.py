"""Serves a controller over ssh from the device's machine, as `python -m kreduce.execution.agent`.

The agent keeps one worker, and ends when its connection does.
"""

import sys
import time
from contextlib import closing, suppress
from typing import IO

from kreduce import system
from kreduce.errors import StorageError
from kreduce.execution import frames, protocol
from kreduce.execution.process import Limits
from kreduce.execution.transport import LocalTransport

_PULSE_SECONDS = 1


def serve(incoming: IO[bytes], outgoing: IO[bytes]) -> None:
    """Runs each job that arrives, and sends back its observation."""
    outgoing.write(b"\n%s%d\n" % (frames.GREETING, protocol.VERSION))
    outgoing.flush()
    last_pulse = 0.0

    def pulse() -> None:
        """Sends an empty frame now and then, to show the controller that the agent is alive."""
        nonlocal last_pulse
        if time.monotonic() - last_pulse > _PULSE_SECONDS:
            last_pulse = time.monotonic()
            frames.write(outgoing, {}, {})

    def during_a_job() -> None:
        # The controller sends nothing during a job, so a readable stream means that it has hung up.
        if system.readable([incoming.fileno()], 0):
            raise BrokenPipeError
        pulse()

    if not (first := frames.read(incoming)):
        return
    try:
        with (
            system.scratch_folder() as scratch,
            closing(LocalTransport(scratch, first[0]["start"])) as transport,
        ):
            while frame := frames.read(incoming, on_bytes=pulse):
                order, inputs = frame
                transport.submit(order["job"], inputs, Limits(**order["limits"]))
                seen, blobs = frames.packed(transport.collect(during_a_job))
                frames.write(outgoing, {"seen": seen, "is_alive": transport.is_alive}, blobs)
    except StorageError as error:
        frames.write(outgoing, {"unwritable": str(error)}, {})


def main() -> None:
    with suppress(BrokenPipeError):
        serve(sys.stdin.buffer, sys.stdout.buffer)


if __name__ == "__main__":
    main()
