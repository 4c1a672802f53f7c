"""Runs on the device's machine, under ssh: `python -m kreduce.execution.agent`.

It keeps one worker, and ends with its connection.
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
    outgoing.write(b"\n%s%d\n" % (frames.GREETING, protocol.VERSION))
    outgoing.flush()
    last_pulse = 0.0

    def pulse() -> None:
        nonlocal last_pulse
        if time.monotonic() - last_pulse > _PULSE_SECONDS:
            last_pulse = time.monotonic()
            frames.write(outgoing, {}, {})

    def during_a_job() -> None:
        # Nothing is sent here during a job, so whatever can be read is the connection's end.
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
