"""Answers the daemon's clients. control.py has the protocol."""

import contextlib
import os
import selectors
import sqlite3
import time
from pathlib import Path

from sidecar.daemon.barrier import DrainBarrier
from sidecar.daemon.builds import Builds
from sidecar.daemon.control import PROTOCOL, ControlServer, Message, Peer
from sidecar.daemon.monitor import Monitor
from sidecar.daemon.work import Work
from sidecar.intake.intake import Intake
from sidecar.model.campaign import Campaign
from sidecar.model.target import Target
from sidecar.model.work import Input
from sidecar.report.tree import OutputTree

_FIRST_CLIENT_SECONDS = 30


class Clients:
    """The `sidecar run` commands that use the daemon. With `for_clients`, one started it."""

    def __init__(
        self,
        campaign: Campaign,
        selector: selectors.BaseSelector,
        intake: Intake,
        builds: Builds,
        work: Work,
        tree: OutputTree,
        monitor: Monitor,
        for_clients: bool,
    ) -> None:
        self._campaign, self._intake, self._builds = campaign, intake, builds
        self._work = work
        self._tree, self._monitor, self._for_clients = tree, monitor, for_clients
        self._client_due = time.monotonic() + _FIRST_CLIENT_SECONDS
        self._said_last = False
        self.control = ControlServer(campaign, selector, self._answer)

    @property
    def have_all_left(self) -> bool:
        joined = any(peer.joined for peer in self.control.peers)
        unused = self._for_clients and not joined and time.monotonic() > self._client_due
        return unused or self._said_last

    @property
    def are_waiting(self) -> bool:
        return any(peer.left for peer in self.control.peers)

    def _answer(self, peer: Peer, request: Message) -> Message:
        if request["op"] == "join":
            return self._join(peer, request)
        if request["op"] == "settle":
            peer.left = peer.left or DrainBarrier(self._intake, self._builds, self._work).left
            return {"left": peer.left()}
        peer.joined, peer.left = False, None
        with contextlib.suppress(sqlite3.OperationalError):
            self._intake.store_tallies()  # for the client's summary
        self._said_last = self.have_all_left
        return {"last": self._said_last}

    def _join(self, peer: Peer, request: Message) -> Message:
        states, settings = self._builds.states.values(), self._intake.scheduler.settings
        ours = sorted(os.path.realpath(state.build.path) for state in states)
        who = f"The daemon with pid {os.getpid()} that serves {self._campaign.out}"
        if request["protocol"] != PROTOCOL:
            return {"error": f"{who} is of another release. Restart it."}
        if sorted(set(request["builds"])) != ours:
            flags = " ".join(f"-w {path}" for path in ours)
            return {"error": f"{who} has other builds: {flags}. Give the same, or stop it first."}
        peer.joined, self._client_due = True, 0
        if libfuzzer := Target.from_json(request.get("target")):
            self._builds.adopt(libfuzzer)
            self._intake.owed.append_saved([Input(b"", "libfuzzer")])  # it runs that first
        self._intake.follow(list(map(Path, request["corpus"])), request["artifact_prefix"])
        self._tree.artifact_prefixes.update(filter(None, [request["artifact_prefix"]]))
        suspended = [state.record.suspended for state in self._builds.states.values()]
        return {
            "pid": os.getpid(),
            "for_clients": self._for_clients,
            "settings": settings.model_dump(mode="json", include=set(request["asked"])),
            "dial": settings.first_dial,
            "warnings": [*filter(None, suspended), *self._monitor.warnings()],
        }
