"""A daemon's membership of a fleet."""

import contextlib
import os
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import xxhash

from sidecar.checking.checker import Checker
from sidecar.fleet.address import Address
from sidecar.fleet.broker import Broker
from sidecar.fleet.exchange import Exchange, build_id
from sidecar.fleet.link import Link
from sidecar.fleet.messages import BoxNews, BugNews, BuildNews
from sidecar.model.campaign import Campaign
from sidecar.model.settings import Settings
from sidecar.model.text import printable
from sidecar.output.describe import bug_json
from sidecar.store.catalog import Catalog
from sidecar.store.database import Database
from sidecar.store.identity import Identities

Json = dict[str, Any]


def build_news(checker: Checker) -> BuildNews:
    build = checker.build
    return BuildNews(name=build.name, id=build_id(checker), file_id=build.fingerprint)


class Member:
    def __init__(self, database: Database, campaign: Campaign, settings: Settings) -> None:
        assert settings.broker
        self._database, self._catalog = database, Catalog(database, campaign)
        self._name = printable(f"{socket.gethostname()}:{campaign.out}")[:4096]
        # Boxes made from one image share their names, but not the times when their stores began.
        box = xxhash.xxh3_64_hexdigest(f"{self._name} {database.fact('started')}".encode())
        self.link = Link(Broker(Address(settings.broker)), settings.campaign, box)
        self.exchange = Exchange(self.link)
        self._bugs_seen: object = None

    def close(self) -> None:
        if news := self.link.news:
            self.link.news = news.model_copy(update={"running": False})
        self.link.close()

    def woken(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.eventfd_read(self.link.wakeup)

    def start(self, read_status: Callable[[], Json], checkers: Sequence[Checker]) -> None:
        """With a short wait, or a box's first jobs would be done without the fleet."""
        self.tell(read_status, checkers)
        self.link.start()

    def tell(self, read_status: Callable[[], Json], checkers: Sequence[Checker]) -> None:
        """Brings the store's word on the fleet up to date, and the fleet's on this box."""
        link = self.link
        state = {
            "broker": str(link.broker.address),
            "campaign": link.campaign,
            "connected": bool(link.epoch),
            "worker_jobs": max(link.slots.values(), default=0),
        }
        if state != self._database.fact("fleet"):
            self._database.set_fact("fleet", state)
        status = read_status()
        plain = next((each.recipe.target.plain for each in checkers), None)
        self.link.news = BoxNews(
            name=self._name,
            campaign=self.link.campaign,
            target=plain and printable(Path(plain).name),
            running=True,
            builds=list(map(build_news, checkers))[:64],
            **{key: status[key] for key in ("executions", "patterns", "checked", "backlog")},
            **{key: status["fleet"][key] for key in ("skipped", "lent")},
        )
        if (now := (self._catalog.crashes(), status["bugs_by_state"])) != self._bugs_seen:
            self._bugs_seen = now
            self.link.bugs = {bug.id: BugNews.of(bug_json(bug)) for bug in self._catalog.bugs()}
            keys: dict[str, list[str]] = {}
            for family, key, bug, has_text in Identities(self._database).all():
                keys.setdefault(bug + "+" * has_text, []).append(f"{family} {key}")
            self.link.bug_keys = keys
