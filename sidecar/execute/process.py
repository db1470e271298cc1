"""One process of a build under the shim: starts it, waits for its answers, and ends it."""

import contextlib
import ctypes
import errno
import fcntl
import mmap
import os
import re
import secrets
import select
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import xxhash

from sidecar.bindings import shim
from sidecar.bindings.files import SHIM, installed_file
from sidecar.execute.executor import Cancel
from sidecar.execute.scratch import Places
from sidecar.model.errors import Cancelled
from sidecar.model.work import MAX_INPUT_BYTES

_ADDR_NO_RANDOMIZE = 0x0040000
_EXIT_GRACE_SECONDS = 2
_EXEC_SECONDS = 0.5
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN)
_MAX_REPORT = 256 << 10
_STDERR_TAIL = 16 << 10
_FAMILY = "SIDECAR_FAMILY"  # in the environment of a server and of all that it starts
# A runtime that cannot lay out its memory may fault in its own signal handler without end.
_FAULT_LOOP = b"DEADLYSIGNAL\n"


class ServerGone(Exception):
    def __init__(self, how: str, status: int | None = None, stderr: str = "") -> None:
        super().__init__(how)
        self.status = status  # None if we gave up on it
        self.stderr = stderr


def sealed_memory(name: str, size: int) -> int:
    fd = os.memfd_create(name, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW | fcntl.F_SEAL_SHRINK)
    return fd


class Server:
    """A forkserver that is ready. native/shim/protocol.h has the protocol.

    The constructor and `go` may raise ServerGone or Cancelled, and it is then closed.
    """

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        places: Places,
        setup: shim.Setup,
        *,
        randomize: bool,
        seconds: float,
        cancel: Cancel | None,
    ) -> None:
        self._cancel, self._stderr, self._ready = cancel, b"", False
        self._alias: str | None = None  # under which the shim is loaded, if not its own name
        self._family = _family_prefix(places.root.parent) + secrets.token_hex(16)
        self._control, theirs = socket.socketpair()
        self.reports = sealed_memory("sidecar-reports", shim.REPORT_BYTES)
        with contextlib.ExitStack() as stack:
            stack.enter_context(theirs)
            memory = sealed_memory("sidecar-batch", ctypes.sizeof(shim.Shared) + MAX_INPUT_BYTES)
            stack.callback(os.close, memory)
            stack.callback(os.close, stdin := os.memfd_create("sidecar-input"))
            channels, library = (theirs.fileno(), memory, self.reports), installed_file(SHIM)
            passed = [*channels, *filter(None, [setup.source_fd])]
            try:
                self.memory = mmap.mmap(memory, 0)
                self.shared = shim.Shared.from_buffer(self.memory)
                self.shared.setup = setup
                if " " in library or ":" in library:  # LD_PRELOAD has no way to quote them
                    passed.append(stack.enter_context(open(library, "rb")).fileno())
                    library = self._alias = f"/proc/self/fd/{passed[-1]}"
                if not randomize:
                    stack.enter_context(_fixed_addresses())
                ours = {
                    "LD_PRELOAD": ":".join(filter(None, (library, environment.get("LD_PRELOAD")))),
                    "SIDECAR_SHIM": " ".join(map(str, channels)),
                    _FAMILY: self._family,
                }
                self._process = subprocess.Popen(
                    command,
                    env={**environment, **ours},
                    cwd=places.directory,
                    stdin=stdin,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    pass_fds=passed,
                    # Either keeps the terminal's Ctrl-C away.
                    start_new_session=bool(setup.background),
                    process_group=None if setup.background else 0,
                )
            except OSError as error:
                self._control.close()
                os.close(self.reports)
                if error.errno in _SHORTAGES:  # which is no fault of the build's
                    raise
                raise ServerGone(f"could not be run ({error.strerror})") from error
        assert self._process.stderr
        self._stderr_pipe = self._process.stderr
        os.set_blocking(self._stderr_pipe.fileno(), False)
        self._await_answer(time.monotonic() + seconds)
        self._ready = True

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def stderr(self) -> str:
        """The end of what it has printed since the last `go`."""
        return self._stderr.decode(errors="replace")

    def printed(self, begin: int, end: int) -> str:
        """Returns a part of its reports."""
        size = max(min(end - begin, _MAX_REPORT), 0)
        text = os.pread(self.reports, size, begin).decode(errors="surrogateescape")
        return (
            re.sub(rf"{self._alias}\b", lambda _: installed_file(SHIM), text)
            if self._alias
            else text
        )

    def go(self) -> None:
        """Has it run the batch in `memory`, and waits until it has."""
        self._stderr = b""
        try:
            self._control.send(b"\0", socket.MSG_NOSIGNAL)
        except OSError:
            raise self._gone() from None
        self._await_answer(None)

    def _read_stderr(self) -> bool:
        """Keeps the tail of what it has printed. Returns False at the pipe's end."""
        try:
            text = os.read(self._stderr_pipe.fileno(), 1 << 16)
        except BlockingIOError:
            return True
        self._stderr = (self._stderr + text)[-_STDERR_TAIL:]
        return bool(text)

    def _await_answer(self, deadline: float | None) -> None:
        waits, stderr_fd = select.poll(), self._stderr_pipe.fileno()
        waits.register(self._control, select.POLLIN)
        waits.register(stderr_fd, select.POLLIN)
        if self._cancel:
            waits.register(self._cancel.fd, select.POLLIN)
        looked_at = time.monotonic()
        while True:
            ready = dict(waits.poll(100))
            if self._cancel and self._cancel.fd in ready:
                self.close()
                raise Cancelled
            if stderr_fd in ready and not self._read_stderr():
                waits.unregister(stderr_fd)
            if self._control.fileno() in ready:
                with contextlib.suppress(OSError):
                    if self._control.recv(1):
                        return
                raise self._gone()
            if deadline is not None and self._stderr.count(_FAULT_LOOP) > 100:
                raise self._gone("faulted without end")
            if deadline is not None and time.monotonic() > deadline:
                raise self._gone("was not ready in time")
            if time.monotonic() - looked_at >= 0.1:
                looked_at = time.monotonic()
                self._process.send_signal(signal.SIGCONT)  # in case a target stopped its parent
                if self._process.returncode is not None:  # and a child holds the socket open
                    raise self._gone()

    def _gone(self, given_up: str | None = None) -> ServerGone:
        self._read_stderr()
        self._ready = not given_up  # else it is on its way out, and we want its status
        status = self.close()
        if given_up:
            return ServerGone(given_up, None, self.stderr)
        how = f"exited with status {status}"
        if status < 0:
            how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        return ServerGone(how, status, self.stderr)

    def close(self) -> int:
        """Ends it and all that it started, and returns its exit status."""
        self._control.close()
        os.close(self.reports)
        if self._ready:  # it gets a moment to kill its own children
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_GRACE_SECONDS)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        if not self._ready or self._process.returncode != 0:  # or it has done so itself
            _kill_family(self._family)
        self._stderr_pipe.close()
        return self._process.wait()


@contextlib.contextmanager
def _fixed_addresses() -> Iterator[None]:
    """Turns address randomisation off for the processes that this thread starts meanwhile."""
    personality = ctypes.CDLL(None).personality
    before = personality(ctypes.c_ulong(0xFFFFFFFF))
    personality(ctypes.c_ulong(before | _ADDR_NO_RANDOMIZE))
    try:
        yield
    finally:
        personality(ctypes.c_ulong(before))


def can_fix_addresses() -> bool:
    """Tells whether randomisation can be turned off, which a container may forbid."""
    with _fixed_addresses():
        now = ctypes.CDLL(None).personality(ctypes.c_ulong(0xFFFFFFFF))
    return bool(now != -1 and now & _ADDR_NO_RANDOMIZE)


def _family_prefix(scratch: Path) -> str:
    return xxhash.xxh3_128_hexdigest(os.fsencode(scratch))


def kill_leftovers(scratch: Path) -> None:
    """Kills what servers in `scratch` left behind when they died together with their daemon."""
    _kill_family(_family_prefix(scratch))


def _environment_of(pid: str) -> bytes | None:
    """Returns a process's variables, or None in the middle of its `exec`, when it has none yet."""
    process = Path("/proc", pid)
    environment = (process / "environ").read_bytes()
    if environment or not os.path.exists(process / "exe"):
        return environment
    # With its arguments in place, the `exec` may have ended since the first read.
    return (process / "environ").read_bytes() if (process / "cmdline").read_bytes() else None


def _kill_family(family: str) -> None:
    """Kills processes by their environment, since they may have left a dead server's group."""
    mark = f"{_FAMILY}={family}".encode()
    killed: set[str] = set()
    patience = time.monotonic() + _EXEC_SECONDS
    while True:  # until none of them has forked meanwhile
        before, is_unsure = len(killed), False
        for pid in filter(str.isdigit, set(os.listdir("/proc")) - killed):
            with contextlib.suppress(OSError):
                environment = _environment_of(pid)
                if environment is None:
                    is_unsure = True
                elif mark in environment:
                    os.kill(int(pid), signal.SIGKILL)
                    killed.add(pid)
        if is_unsure and time.monotonic() < patience:
            time.sleep(0.001)
        elif len(killed) == before:
            return
