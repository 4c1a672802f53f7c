"""Reaches a worker on another machine through the system's ssh."""

import queue
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from urllib.parse import unquote

from kreduce import system
from kreduce.errors import DriverError, InputError, StorageError
from kreduce.execution import frames, protocol
from kreduce.execution.process import Limits
from kreduce.execution.protocol import Ending, Job, Observation, Phase, Start
from kreduce.execution.transport import LocalTransport, Transport

_ADDRESS = re.compile(r"ssh://(?P<host>[^/]*)/?(?P<name>.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"(?P<login>(\w[\w.-]*@)?(\w[\w.-]*|\[[\da-fA-F:]+\]))(:(?P<port>\d+))?")
_SILENCE_SECONDS = 20  # The agent sends a frame every second while it receives or runs a job.
_CLOSING_SECONDS = 7  # This is longer than the agent waits for a worker that cannot be killed.
_SSH_OPTIONS = (
    "-oBatchMode=yes",
    "-oConnectTimeout=10",
    "-oServerAliveInterval=5",
    "-oServerAliveCountMax=3",
)
# The other machine runs this installation if it has it at the same path, or else that on its PATH.
_START_AGENT = (
    'if "$0" -c "import kreduce.execution" 2>/dev/null; '
    'then exec "$0" -m kreduce.execution.agent; fi; exec kreduce agent'
)
_NOT_FOUND = 127  # the shell's exit status for a missing command


def split_address(device: str | None) -> tuple[str | None, str | None]:
    """Splits a --device value into its host, if it has one, and the name of a device there."""
    if not (found := _ADDRESS.fullmatch((device or "").strip())):
        return None, device
    if not _HOST.fullmatch(found["host"]):
        raise InputError(f"--device {device}: not an address; write ssh://[USER@]HOST[:PORT]/NAME")
    return found["host"], unquote(found["name"]) or None


def _ssh_command(host: str) -> list[str]:
    parts = _HOST.fullmatch(host)
    if not (parts and shutil.which("ssh")):
        raise DriverError(f"ssh://{host}: there is no ssh command; apt-get install openssh-client")
    port = [f"-p{parts['port']}"] if parts["port"] else []
    login = re.sub(r"[][]", "", parts["login"])
    agent = shlex.join(["sh", "-c", _START_AGENT, sys.executable])
    return ["ssh", "-T", *_SSH_OPTIONS, *port, login, agent]


class RemoteTransport:
    """A transport to a worker on another machine, where agent.py runs the jobs."""

    def __init__(self, scratch: Path, start: Start, host: str) -> None:
        self.is_alive = True
        self._host = host
        self._errors = Path(tempfile.mkdtemp(dir=scratch)) / "errors"
        with self._errors.open("wb") as errors:
            self._ssh = system.start_process(
                _ssh_command(host),
                (),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        self._received: queue.SimpleQueue[frames.Frame | None] = queue.SimpleQueue()
        self._heard_at = time.monotonic()
        threading.Thread(target=self._receive, daemon=True).start()
        self._send({"start": start}, {})

    def _receive(self) -> None:
        """Queues the agent's frames, and then None when the connection ends."""
        assert self._ssh.stdout
        with self._ssh.stdout as stream, suppress(OSError, ValueError, KeyError):
            # A login script may print before the agent does.
            greeting = next((line for line in stream if line.startswith(frames.GREETING)), b"")
            version = greeting.removeprefix(frames.GREETING).strip().decode()
            if greeting and version != str(protocol.VERSION):
                refusal = f"its kreduce speaks protocol {version}, this one {protocol.VERSION}"
                self._received.put(({"refusal": f"{refusal}; install one release on both"}, {}))
            while frame := frames.read(stream, on_bytes=self._reset_silence_timer):
                self._received.put(frame)
        self._received.put(None)

    def _reset_silence_timer(self) -> None:
        self._heard_at = time.monotonic()

    def _send(self, header: Mapping[str, object], blobs: Mapping[str, bytes]) -> None:
        assert self._ssh.stdin
        with suppress(BrokenPipeError):  # If the connection is lost, `collect` reports that.
            frames.write(self._ssh.stdin, header, blobs)

    def submit(self, job: Job | None, inputs: Mapping[str, bytes], limits: Limits) -> None:
        self._send({"job": job, "limits": asdict(limits)}, inputs)

    def collect(self, heartbeat: Callable[[], None]) -> Observation:
        self._reset_silence_timer()
        while time.monotonic() - self._heard_at < _SILENCE_SECONDS:
            try:
                frame = self._received.get(timeout=0.1)
            except queue.Empty:
                heartbeat()
                continue
            if frame is None:
                break
            header, blobs = frame
            if "unwritable" in header:
                raise StorageError(f"ssh://{self._host}: {header['unwritable']}")
            if "refusal" in header:
                raise DriverError(f"ssh://{self._host}: {header['refusal']}")
            if "seen" in header:
                self.is_alive = header["is_alive"]
                return frames.unpacked(header["seen"], blobs)
        return self._lost()

    def _lost(self) -> Observation:
        said = self._errors.read_text(encoding="utf-8", errors="replace")
        self._hang_up(seconds=1)
        if self._ssh.returncode == _NOT_FOUND:
            raise DriverError(
                f"ssh://{self._host}: kreduce is not on its PATH; install it there too"
            )
        return Observation(Ending.LOST, Phase.INIT, "no answer from the host", stderr=said)

    def _hang_up(self, seconds: float) -> None:
        """Closes the connection, and waits for ssh to end before it kills it.

        The agent uses that time to end its worker, which must be gone before the next one starts.
        """
        assert self._ssh.stdin
        self.is_alive = False
        with suppress(OSError):
            self._ssh.stdin.close()
        try:
            self._ssh.wait(seconds)
        except subprocess.TimeoutExpired:
            system.kill_group(self._ssh.pid)
            self._ssh.wait()

    def close(self) -> None:
        self._hang_up(_CLOSING_SECONDS)
        shutil.rmtree(self._errors.parent, ignore_errors=True)


def transport_to(host: str | None, scratch: Path, start: Start) -> Transport:
    return RemoteTransport(scratch, start, host) if host else LocalTransport(scratch, start)
