"""The daemon's end of one forkserver. native/shim/protocol.h has the protocol."""

import ctypes
import fcntl
import itertools
import mmap
import os
import select
import signal
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sidecar.bindings import shim
from sidecar.execution import process
from sidecar.model.errors import Cancelled
from sidecar.model.work import (
    FULL_BATCH_BYTES,
    MAX_BATCH_INPUTS,
    MAX_INPUT_BYTES,
    Ending,
    Failure,
    Ran,
)

_STDERR_TAIL = 16 << 10
_MAX_REPORT = 256 << 10
_KEPT_BYTES = 2 * FULL_BATCH_BYTES  # of the memory that it shares, between batches
# A runtime that cannot lay out its memory may fault in its own signal handler without end.
_FAULT_LOOP = b"DEADLYSIGNAL\n"


class Cancel:
    """Once set, ends every wait for a forkserver that was given it."""

    def __init__(self) -> None:
        self.fd = os.eventfd(0, os.EFD_CLOEXEC)

    def set(self) -> None:
        os.eventfd_write(self.fd, 1)

    def close(self) -> None:
        os.close(self.fd)


class ServerGone(Exception):
    def __init__(self, how: str, status: int | None, stderr: str, current: int) -> None:
        super().__init__(how)
        self.status = status  # None if we gave up on it
        self.stderr = stderr
        self.current = current  # the input that was under way


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    environment: Mapping[str, str]
    directory: Path
    setup: shim.Setup
    timeout_seconds: float
    randomize: bool


def sealed_memory(name: str, size: int) -> int:
    fd = os.memfd_create(name, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW | fcntl.F_SEAL_SHRINK)
    return fd


class Forkserver:
    """Raises ServerGone or Cancelled from the constructor and from `run`, and is then closed."""

    def __init__(self, launch: Launch, cancel: Cancel | None) -> None:
        self._cancel = cancel
        self._stderr = b""
        self._ready = False
        self._control, theirs = socket.socketpair()
        self._reports = sealed_memory("sidecar-reports", shim.REPORT_BYTES)
        memory = sealed_memory("sidecar-batch", ctypes.sizeof(shim.Shared) + MAX_INPUT_BYTES)
        stdin = os.memfd_create("sidecar-input")
        try:
            self._memory = mmap.mmap(memory, 0)
            self._shared = shim.Shared.from_buffer(self._memory)
            self._shared.setup = launch.setup
            self._process = process.spawn(
                launch.command,
                launch.environment,
                launch.directory,
                stdin=stdin,
                channels=(theirs.fileno(), memory, self._reports),
                also_passed=[fd] if (fd := launch.setup.search_fd) else [],
                background=bool(launch.setup.background),
                randomize=launch.randomize,
            )
        except OSError as error:
            self._control.close()
            os.close(self._reports)
            raise ServerGone(f"could not be run ({error.strerror})", None, "", 0) from error
        finally:
            theirs.close()
            os.close(memory)
            os.close(stdin)
        assert self._process.stderr
        self._stderr_fd = self._process.stderr.fileno()
        os.set_blocking(self._stderr_fd, False)
        self._await_byte(time.monotonic() + launch.timeout_seconds)
        self._ready = True
        self.threads: int = self._shared.threads

    @property
    def warmup_ms(self) -> int:
        """The least time that a child's first input took in the last batch."""
        return int(self._shared.warmup_ms)

    def run(self, inputs: Sequence[bytes], request: shim.Request) -> Ran:
        ends = list(itertools.accumulate(map(len, inputs[:MAX_BATCH_INPUTS])))
        while ends[-1] > MAX_INPUT_BYTES:
            ends.pop()
        count = request.count = len(ends)
        start = ctypes.sizeof(shim.Shared)
        self._memory[start : start + ends[-1]] = b"".join(inputs[:count])
        self._shared.ends[:count] = ends
        self._shared.request = request
        self._shared.current = 0
        self._stderr = b""
        try:
            self._control.send(b"\0", socket.MSG_NOSIGNAL)
        except OSError:
            raise self._gone() from None
        self._await_byte(None)
        if start + ends[-1] > _KEPT_BYTES:
            self._memory.madvise(mmap.MADV_REMOVE, _KEPT_BYTES)

        done = min(max(self._shared.done, 1), count)
        events = self._shared.events[: min(self._shared.event_count, MAX_BATCH_INPUTS)]
        failures = [self._failure(event) for event in events if event.input < done]
        return Ran(done, failures, self._shared.cpu_us / 1e6)

    def _failure(self, event: shim.Event) -> Failure:
        return Failure(
            index=event.input,
            first_in_child=min(event.first_input, event.input),
            ending=Ending(event.ending % len(Ending)),
            signal=event.signal,
            reports=self._read_reports(event.report_start, event.report_end),
            stack=self._read_reports(event.report_end, event.stack_end),
            stderr=self._stderr.decode(errors="replace"),
        )

    def _read_reports(self, start: int, end: int) -> str:
        if end <= start:
            return ""
        text = os.pread(self._reports, min(end - start, _MAX_REPORT), start)
        return text.decode(errors="surrogateescape")

    def _read_stderr(self) -> bool:
        """Returns False at its end."""
        try:
            text = os.read(self._stderr_fd, 1 << 16)
        except BlockingIOError:
            return True
        self._stderr = (self._stderr + text)[-_STDERR_TAIL:]
        return bool(text)

    def _await_byte(self, deadline: float | None) -> None:
        waits = select.poll()
        waits.register(self._control, select.POLLIN)
        waits.register(self._stderr_fd, select.POLLIN)
        if self._cancel:
            waits.register(self._cancel.fd, select.POLLIN)
        looked_at = time.monotonic()
        while True:
            ready = dict(waits.poll(100))
            if self._cancel and self._cancel.fd in ready:
                self.close()
                raise Cancelled
            if self._stderr_fd in ready and not self._read_stderr():
                waits.unregister(self._stderr_fd)
            if self._control.fileno() in ready:
                break
            if deadline is not None and self._stderr.count(_FAULT_LOOP) > 100:
                raise self._gone("faulted without end")
            if deadline is not None and time.monotonic() > deadline:
                raise self._gone("was not ready in time")
            if time.monotonic() - looked_at >= 0.1:
                looked_at = time.monotonic()
                self._process.send_signal(signal.SIGCONT)  # in case a target stopped its parent
                if self._process.returncode is not None:  # and a child holds the socket open
                    raise self._gone()
        try:
            answered = self._control.recv(1)
        except OSError:
            answered = b""
        if not answered:
            raise self._gone()

    def _gone(self, how: str | None = None) -> ServerGone:
        self._read_stderr()
        self._ready = how is None  # it is on its way out, and we want its status
        status = self.close()
        stderr = self._stderr.decode(errors="replace")
        if how:
            return ServerGone(how, None, stderr, 0)
        return ServerGone(process.describe_exit(status), status, stderr, self._shared.current)

    def close(self) -> int:
        self._control.close()
        os.close(self._reports)
        return process.end(self._process, patiently=self._ready)
