"""Starts a build under the shim, and ends it."""

import contextlib
import ctypes
import os
import secrets
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import xxhash

from sidecar.bindings.files import SHIM, installed_file
from sidecar.model.build import Build, Style

_ADDR_NO_RANDOMIZE = 0x0040000
_EXIT_GRACE_SECONDS = 2
_FAMILY = "SIDECAR_FAMILY"  # in the environment of a server and of all that it starts


class Server(subprocess.Popen[bytes]):
    family: str


def base_environment(build: Build, user: Mapping[str, str]) -> dict[str, str]:
    """The user's environment, made fit for a scratch directory and rid of any fuzzer's state."""
    environment = {
        name: value
        for name, value in user.items()
        if not name.startswith(("__AFL_", "SIDECAR_", "AFL_DUMP_MAP", "NOTIFY_SOCKET", "WATCHDOG_"))
    }
    if search_path := environment.get("LD_LIBRARY_PATH"):
        folders = (f if f.startswith("$") else os.path.abspath(f) for f in search_path.split(":"))
        environment["LD_LIBRARY_PATH"] = ":".join(folders)
    if build.style is Style.LOOP:
        environment["__AFL_PERSISTENT"] = "1"
    if build.deferred:
        environment["__AFL_DEFER_FORKSRV"] = "1"
    return environment


@contextlib.contextmanager
def _fixed_addresses() -> Iterator[None]:
    """A personality belongs to one thread, and is inherited by the processes that it starts."""
    personality = ctypes.CDLL(None).personality
    before = personality(ctypes.c_ulong(0xFFFFFFFF))
    personality(ctypes.c_ulong(before | _ADDR_NO_RANDOMIZE))
    try:
        yield
    finally:
        personality(ctypes.c_ulong(before))


def can_fix_addresses() -> bool:
    """A container's system-call filter may forbid it."""
    with _fixed_addresses():
        now = ctypes.CDLL(None).personality(ctypes.c_ulong(0xFFFFFFFF))
    return bool(now != -1 and now & _ADDR_NO_RANDOMIZE)


def spawn(
    command: Sequence[str],
    environment: Mapping[str, str],
    directory: Path,
    *,
    stdin: int,
    channels: tuple[int, int, int],
    also_passed: Sequence[int],
    background: bool,
    randomize: bool,
) -> Server:
    shim = installed_file(SHIM)
    with contextlib.ExitStack() as stack:
        passed = [*channels, *also_passed]
        if " " in shim or ":" in shim:  # LD_PRELOAD has no way to quote them
            passed.append(stack.enter_context(open(shim, "rb")).fileno())
            shim = f"/proc/self/fd/{passed[-1]}"
        if not randomize:
            stack.enter_context(_fixed_addresses())
        preload = ":".join(filter(None, (shim, environment.get("LD_PRELOAD"))))
        descriptors = " ".join(map(str, channels))
        family = _clan(directory.parent) + secrets.token_hex(16)
        server = Server(
            command,
            env={
                **environment,
                "LD_PRELOAD": preload,
                "SIDECAR_SHIM": descriptors,
                _FAMILY: family,
            },
            cwd=directory,
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=passed,
            # Either keeps the terminal's Ctrl-C away.
            start_new_session=background,
            process_group=None if background else 0,
        )
        server.family = family
        return server


def _clan(scratch: Path) -> str:
    """How the family of every server in `scratch` starts."""
    return xxhash.xxh3_128_hexdigest(os.fsencode(scratch))


def end_leftovers(scratch: Path) -> None:
    """Of servers that were killed together with their daemon."""
    _kill_family(_clan(scratch))


def _kill_family(family: str) -> None:
    """A server that died could not end the processes that had left its group."""
    mark = f"{_FAMILY}={family}".encode()
    killed: set[str] = set()
    while True:  # until none of them has forked meanwhile
        before = len(killed)
        for pid in filter(str.isdigit, set(os.listdir("/proc")) - killed):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as environment:
                if mark in environment.read():
                    os.kill(int(pid), signal.SIGKILL)
                    killed.add(pid)
        if len(killed) == before:
            return


def end(process: Server, *, patiently: bool) -> int:
    """A server that was ready gets a moment to kill its own children. Returns the exit status."""
    if patiently:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_EXIT_GRACE_SECONDS)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    _kill_family(process.family)
    if process.stderr:
        process.stderr.close()
    return process.wait()


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
