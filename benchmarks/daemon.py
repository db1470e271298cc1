"""A real daemon for a benchmark to watch."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sidecar.cli.client import Client
from sidecar.daemon.status import read_status
from sidecar.launch.fuzzer import tap_variables
from sidecar.model.campaign import Campaign
from sidecar.model.crash import Bug
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings
from sidecar.store.catalog import Catalog
from sidecar.store.database import Database


class Daemon:
    """Ready when its constructor returns."""

    def __init__(self, out: Path, words: Sequence[object], launcher: Sequence[str] = ()) -> None:
        self.campaign = Campaign.at(out)
        log = out.with_suffix(".log")
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as ear, log.open("ab") as file:
            ear.bind("")
            ear.settimeout(0.2)
            self.process = subprocess.Popen(
                [*launcher, sys.executable, "-m", "sidecar", "attach", out, *map(str, words)],
                env=os.environ | {"NOTIFY_SOCKET": f"@{ear.getsockname()[1:].decode()}"},
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
            heard = b""
            while heard != b"READY=1":
                if self.process.poll() is not None:
                    raise SetupError(f"The daemon did not start: {log.read_text()[-2000:]}")
                with contextlib.suppress(TimeoutError):
                    heard = ear.recv(4096)
        self.pid = self.process.pid
        self._database = Database(self.campaign.store, create=False)

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()
        self.process.terminate()
        self.process.wait()

    def tap_variables(self, dial: str | None = None) -> dict[str, str]:
        return tap_variables(self.campaign, {}, needs_mutator=True, dial=dial)

    def status(self) -> dict[str, Any]:
        return read_status(self._database, self.campaign)

    def bugs(self) -> list[Bug]:
        return Catalog(self._database, self.campaign).bugs()

    def wait_for(self, condition: Callable[[dict[str, Any]], object], pause: float = 0.05) -> None:
        while not condition(self.status()):
            if self.process.poll() is not None:
                raise SetupError("The daemon has ended.")
            time.sleep(pause)

    def settle(self) -> None:
        """Until all that is owed now is done, as `sidecar run` waits for it."""
        builds = tuple(Path(build["path"]) for build in self.status()["builds"])
        client = Client(Settings(out=self.campaign.out, builds=builds), None)
        with contextlib.closing(client):
            client.join(may_start=False)
            while client.settle(600):
                time.sleep(0.02)
