"""Runs the user's `on_new_bug` command, for one bug at a time, and never waits for it.

A bug is marked as handed over only when its command has ended. So a kill may repeat a call, but
never skips one.
"""

import contextlib
import json
import os
import signal
import subprocess
import time
from dataclasses import dataclass

import structlog

from sidecar.model.campaign import Campaign
from sidecar.model.crash import Bug
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings
from sidecar.report.describe import bug_json
from sidecar.store.catalog import Announced, Catalog
from sidecar.store.database import Database
from sidecar.store.facts import HOOK_FAILED_FOR

_LIMIT_SECONDS = 60
_FAREWELL_SECONDS = 10  # for all the bugs that are left when the daemon ends
_SAID_BYTES = 300

log = structlog.get_logger()


def check_command(settings: Settings) -> None:
    program = next(iter(settings.on_new_bug), None)
    if program and not (os.path.isfile(program) and os.access(program, os.X_OK)):
        raise SetupError(
            f"The on_new_bug command {program} is missing or not executable. "
            "Check its path and its mode."
        )


@dataclass
class _Call:
    bug: Bug
    process: subprocess.Popen[bytes]
    deadline: float
    said: bytes = b""

    def listen(self) -> None:
        assert self.process.stdout
        with contextlib.suppress(BlockingIOError):
            self.said = (self.said + os.read(self.process.stdout.fileno(), 1 << 20))[-_SAID_BYTES:]

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)


class Hook:
    def __init__(self, database: Database, campaign: Campaign, settings: Settings) -> None:
        self.settings = settings
        self._database = database
        self._catalog = Catalog(database, campaign)
        self._call: _Call | None = None

    @property
    def is_busy(self) -> bool:
        return self._call is not None

    def step(self) -> None:
        if self._call and not self._has_ended(self._call):
            return
        for bug in self._catalog.at_stage(Announced.LOGGED):
            if self.settings.on_new_bug and self._catalog.is_news(bug) and self._start(bug):
                return
            self._catalog.advance(bug, Announced.HANDED_OVER)

    def _start(self, bug: Bug) -> bool:
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("NOTIFY_SOCKET", "WATCHDOG_"))
        }
        # A file, since a pipe would hold us up if the command did not read.
        with open(os.memfd_create("bug"), "w+") as message:
            print(json.dumps(bug_json(bug)), file=message)
            message.seek(0)
            try:
                process = subprocess.Popen(
                    self.settings.on_new_bug,
                    stdin=message,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    cwd=self.settings.directory,
                    env=environment,
                    start_new_session=True,
                )
            except OSError as error:
                log.error("on_new_bug cannot be run", id=bug.id, why=str(error))
                self._database.set_fact(HOOK_FAILED_FOR, bug.id)
                return False
        assert process.stdout
        os.set_blocking(process.stdout.fileno(), False)
        self._call = _Call(bug, process, time.monotonic() + _LIMIT_SECONDS)
        return True

    def _has_ended(self, call: _Call) -> bool:
        status = call.process.poll()
        call.listen()
        if status is None:
            if time.monotonic() > call.deadline:
                call.kill()
                call.said = f"it was stopped after {_LIMIT_SECONDS} s".encode()
            return False
        self._catalog.advance(call.bug, Announced.HANDED_OVER)
        self._database.set_fact(HOOK_FAILED_FOR, call.bug.id if status else None)
        if status:
            said = call.said.decode(errors="replace").strip()
            log.warning("on_new_bug failed", id=call.bug.id, status=status, said=said)
        assert call.process.stdout
        call.process.stdout.close()
        self._call = None
        return True

    def finish(self) -> None:
        """Runs the calls that are due, for a few seconds. The next daemon does the rest."""
        deadline = time.monotonic() + _FAREWELL_SECONDS
        self.step()
        while self._call and time.monotonic() < deadline:
            time.sleep(0.02)
            self.step()
        if self._call:
            log.warning("on_new_bug was cut short, and runs again at the next start")

    def close(self) -> None:
        if self._call:
            self._call.kill()
