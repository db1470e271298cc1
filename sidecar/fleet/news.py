"""Keeps the fleet's news of this box, and this box's of the fleet, up to date."""

import socket
from collections.abc import Collection
from pathlib import Path

import xxhash

from sidecar.check.checker import Checker
from sidecar.daemon.status import read_status
from sidecar.fleet.broker import Broker
from sidecar.fleet.link import Link
from sidecar.fleet.messages import BoxNews, BugNews, BuildNews
from sidecar.model.campaign import Campaign
from sidecar.model.settings import Settings
from sidecar.model.text import printable
from sidecar.report.describe import bug_json
from sidecar.store.catalog import Catalog
from sidecar.store.causes import Causes
from sidecar.store.database import Database
from sidecar.store.facts import FLEET, STARTED
from sidecar.store.identity import Identities


def build_news(checkers: Collection[Checker]) -> list[BuildNews]:
    return [
        BuildNews(name=each.build.name, id=each.identity.version, file_id=each.build.fingerprint)
        for each in checkers
    ][:64]


class NewsWriter:
    def __init__(self, broker: Broker, database: Database, settings: Settings) -> None:
        self._database, self._campaign = database, Campaign.at(settings.out)
        self._name = printable(f"{socket.gethostname()}:{self._campaign.out}")[:4096]
        # Boxes made from one image share their names, but not the times when their stores began.
        box = xxhash.xxh3_64_hexdigest(f"{self._name} {database.fact(STARTED)}".encode())
        self.link = Link(broker, settings.campaign, box)
        self._bugs_seen: object = None

    def update(self, checkers: Collection[Checker]) -> None:
        link, catalog = self.link, Catalog(self._database, self._campaign)
        state = {
            "broker": str(link.broker.address),
            "campaign": link.campaign,
            "connected": bool(link.epoch),
            "worker_jobs": max(link.slots.values(), default=0),
        }
        if state != self._database.fact(FLEET):
            self._database.set_fact(FLEET, state)
        status = read_status(self._database, self._campaign)
        plain = next((each.recipe.target.plain for each in checkers), None)
        link.news = BoxNews(
            name=self._name,
            campaign=link.campaign,
            target=plain and printable(Path(plain).name),
            running=True,
            builds=build_news(checkers),
            **{key: status[key] for key in ("executions", "patterns", "checked", "backlog")},
            **{key: status["fleet"][key] for key in ("skipped", "lent")},
        )
        causes = Causes(self._database)
        causes.correct(link.fleet_corrections)
        link.corrections = causes.corrections()
        if (now := (catalog.crashes(), catalog.own_states(), causes.joins())) != self._bugs_seen:
            self._bugs_seen = now
            link.bugs = {bug.id: BugNews.of(bug_json(bug)) for bug in catalog.bugs()}
            keys: dict[str, list[str]] = {}
            for family, key, bug, has_text in Identities(self._database).all():
                keys.setdefault(bug + "+" * has_text, []).append(f"{family} {key}")
            link.bug_keys = keys
