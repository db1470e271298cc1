"""What the daemon answers its clients. control.py has the protocol."""

import contextlib
import os
import selectors
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

from sidecar.daemon.control import PROTOCOL, ControlServer, Message, Peer
from sidecar.daemon.intake import Intake
from sidecar.daemon.ledger import Ledger
from sidecar.daemon.monitor import Monitor
from sidecar.daemon.roster import Roster
from sidecar.daemon.settlement import Settlement
from sidecar.model.campaign import Campaign

_FIRST_CLIENT_SECONDS = 30


class Reception:
    """With `for_clients`, `sidecar run` started the daemon, which ends when it has no client."""

    def __init__(
        self,
        campaign: Campaign,
        selector: selectors.BaseSelector,
        intake: Intake,
        roster: Roster,
        ledger: Ledger,
        monitor: Monitor,
        settlement: Callable[[], Settlement],
        *,
        for_clients: bool,
    ) -> None:
        self._campaign, self._intake, self._roster = campaign, intake, roster
        self._ledger, self._monitor, self._settlement = ledger, monitor, settlement
        self._for_clients = for_clients
        self._client_due = time.monotonic() + _FIRST_CLIENT_SECONDS
        self._said_last = False
        self.control = ControlServer(campaign, selector, self._answer)

    @property
    def is_forsaken(self) -> bool:
        joined = any(peer.joined for peer in self.control.peers)
        unused = self._for_clients and not joined and time.monotonic() > self._client_due
        return unused or self._said_last

    @property
    def has_waiting_client(self) -> bool:
        return any(peer.settlement for peer in self.control.peers)

    def _answer(self, peer: Peer, request: Message) -> Message:
        if request["op"] == "join":
            return self._join(peer, request)
        if request["op"] == "settle":
            peer.settlement = peer.settlement or self._settlement()
            return {"left": peer.settlement.left()}
        peer.joined, peer.settlement = False, None
        with contextlib.suppress(sqlite3.OperationalError):
            self._intake.keep_house()  # for the client's summary
        self._said_last = self.is_forsaken
        return {"last": self._said_last}

    def _join(self, peer: Peer, request: Message) -> Message:
        ours = sorted(os.path.realpath(station.build.path) for station in self._roster)
        who = f"The daemon with pid {os.getpid()} that serves {self._campaign.out}"
        if request["protocol"] != PROTOCOL:
            return {"error": f"{who} is of another release. Restart it."}
        if sorted(set(request["builds"])) != ours:
            flags = " ".join(f"-w {path}" for path in ours)
            return {"error": f"{who} has other builds: {flags}. Give the same, or stop it first."}
        peer.joined, self._client_due = True, 0
        self._intake.follower.follow(map(Path, request["corpus"]), request["artifact_prefix"])
        self._ledger.artifact_prefixes.update(filter(None, [request["artifact_prefix"]]))
        settings = self._intake.settings
        suspended = [station.record.suspended for station in self._roster]
        return {
            "pid": os.getpid(),
            "for_clients": self._for_clients,
            "settings": settings.model_dump(mode="json", include=set(request["asked"])),
            "dial": settings.first_dial,
            "warnings": [*filter(None, suspended), *self._monitor.warnings()],
        }
