"""`sidecar run`'s side of the control socket: finds the campaign's daemon, or starts one."""

import contextlib
import json
import os
import select
import socket
import subprocess
import sys
import time
from dataclasses import asdict

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from sidecar.cli.terminal import console
from sidecar.daemon.control import PROTOCOL, Message, socket_address
from sidecar.daemon.lock import holder
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings
from sidecar.model.target import Target

_ANSWER_SECONDS = 60
_LOCAL = {"out", "builds", "corpus", "artifact_prefix"}  # not for comparing with the daemon's


class DaemonGone(Exception):
    """The connection to the daemon was lost."""


class Client:
    def __init__(self, settings: Settings, target: Target | None) -> None:
        self._settings = settings
        self._target = target
        self._campaign = Campaign.at(settings.out)
        self._socket: socket.socket | None = None
        self._started: subprocess.Popen[bytes] | None = None
        self.welcome: Message = {}

    def join(self, *, may_start: bool = True) -> bool:
        """Connects to the daemon, starting one if need be and allowed. Returns whether it did."""
        settings = self._settings
        patience = _ANSWER_SECONDS + len(settings.builds) * settings.startup_timeout / 500
        deadline = time.monotonic() + patience
        while not self._try_joining():
            if not may_start:
                return False
            if (pid := holder(self._campaign)) is None:
                self._start_daemon()
            elif time.monotonic() > deadline:
                raise SetupError(
                    f"The daemon with pid {pid} holds {self._campaign.out} but does not answer. "
                    "Let it continue, or stop it."
                )
            else:
                time.sleep(0.05)  # it is starting or ending
        return True

    def _try_joining(self) -> bool:
        settings, target = self._settings, self._target
        self.close()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_ANSWER_SECONDS)
        try:
            with socket_address(self._campaign) as address:
                self._socket.connect(address)
            self.welcome = self._ask(
                op="join",
                protocol=PROTOCOL,
                builds=[os.path.realpath(path) for path in settings.builds],
                corpus=[str(path) for path in settings.corpus],
                artifact_prefix=settings.artifact_prefix,
                target=asdict(target) if target and target.fuzzer == "libfuzzer" else None,
                asked=sorted(settings.model_fields_set - _LOCAL),
            )
        except (OSError, DaemonGone):
            self.close()
            return False
        if "error" in self.welcome:
            raise SetupError(self.welcome["error"])
        return True

    def overruled(self) -> list[str]:
        """Returns the requested settings that differ in a daemon that was already running."""
        ours = self._settings.model_dump(mode="json")
        theirs = self.welcome["settings"] | {"snapshot": ours["snapshot"]}  # no daemon's concern
        return [key for key, value in theirs.items() if ours[key] != value]

    def _start_daemon(self) -> None:
        if self._started:
            self._started.poll()
        orders = {
            "settings": self._settings.with_secrets(),
            "target": self._target and asdict(self._target),
        }
        # -P, or a folder named sidecar in the working directory would be taken for the package.
        self._started = daemon = subprocess.Popen(
            [sys.executable, "-P", "-m", "sidecar.cli.detached"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert daemon.stdin and daemon.stdout
        with daemon.stdout:
            with contextlib.suppress(BrokenPipeError), daemon.stdin:
                daemon.stdin.write(json.dumps(orders, default=str).encode())
            complaint = os.fsdecode(daemon.stdout.read()).strip()
        if complaint:
            with contextlib.suppress(subprocess.TimeoutExpired):
                if daemon.wait(1) == 2:
                    raise SetupError(complaint)
                raise RuntimeError(f"the daemon did not start: {complaint}")

    def _ask(self, timeout: float = _ANSWER_SECONDS, **request: object) -> Message:
        if not self._socket:
            raise DaemonGone
        answer = b""
        try:
            self._socket.settimeout(timeout)
            self._socket.sendall(f"{json.dumps(request)}\n".encode(), socket.MSG_NOSIGNAL)
            while not answer.endswith(b"\n"):
                if not (more := self._socket.recv(1 << 16)):
                    raise ConnectionResetError
                answer += more
        except BaseException as error:
            self.close()  # a late answer would be taken for the next one
            if isinstance(error, OSError):
                raise DaemonGone from error
            raise
        return dict(json.loads(answer))

    @property
    def is_connected(self) -> bool:
        return bool(self._socket and not select.select([self._socket], [], [], 0)[0])

    def settle(self, timeout: float) -> int:
        """Returns what is left of the work that was owed at the first call."""
        return int(self._ask(timeout, op="settle")["left"])

    def leave(self) -> None:
        """Disconnects. If that ends the daemon, waits until it has shut down."""
        with contextlib.suppress(DaemonGone, OSError):
            if self._ask(10, op="leave")["last"] and self._socket:
                self._socket.settimeout(_ANSWER_SECONDS)
                self._socket.recv(1)
                if self._started and self._started.pid == self.welcome["pid"]:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        self._started.wait(5)
        self.close()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None


def wait_for_owed(client: Client, seconds: float, *, interruptible: bool = True) -> bool:
    """Waits until the work owed now is done, the time is up, or Ctrl-C. Returns whether it is.

    Unless the wait is `interruptible` by itself, Ctrl-C is left to the caller.
    """
    deadline = time.monotonic() + seconds
    screen = console(stderr=True)
    columns = (
        TextColumn("Checking what is owed"),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("Ctrl-C leaves it for later"),
    )
    bar = Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal)
    with contextlib.suppress(*[KeyboardInterrupt] * interruptible), bar:
        task, most = bar.add_task(""), 0
        while (remaining := deadline - time.monotonic()) > 0:
            try:
                left = client.settle(max(remaining, 1))
            except DaemonGone:
                if time.monotonic() < deadline:
                    client.join()
                continue
            if not left:
                return True
            most = max(most, left)
            bar.update(task, total=most, completed=most - left)
            time.sleep(0.1)
    return False
