"""The whole fleet, as `status` and `bugs` show it."""

from collections.abc import Iterator
from typing import TypeVar

from sidecar.fleet import messages
from sidecar.fleet.broker import ALIVE_SECONDS, Broker
from sidecar.fleet.corrections import hear_corrections
from sidecar.fleet.messages import BoxNews, BugNews, Refused, WorkerNews
from sidecar.model.causes import Join, join_across
from sidecar.model.crash import SEVERITIES, STATES
from sidecar.store.facts import Json

_News = TypeVar("_News", BoxNews, BugNews, WorkerNews)

_TOTALS = ("executions", "patterns", "checked", "backlog", "skipped", "lent")
_FORGOTTEN_SECONDS = 7 * 86400


class View:
    """The fleet at one moment. `campaign` leaves out the boxes of all others."""

    def __init__(self, broker: Broker, campaign: str | None = None) -> None:
        self.broker = broker
        self.warnings: list[str] = []
        _, self._now = broker.greet(joining=False)
        self._every_box = dict(self._heard("boxes", BoxNews))
        self.boxes = {
            key: box
            for key, box in self._every_box.items()
            if campaign in (None, box.campaign) and box.at > self._now - _FORGOTTEN_SECONDS
        }

    def _heard(self, topic: str, kind: type[_News]) -> Iterator[tuple[str, _News]]:
        for key, raw in self.broker.hear(topic).items():
            try:
                yield key, messages.unpack(kind, raw)
            except Refused as why:
                if (warning := f"A message in the broker is left out: {why}") not in self.warnings:
                    self.warnings.append(warning)

    def is_running(self, news: BoxNews | WorkerNews) -> bool:
        return getattr(news, "running", True) and news.at >= self._now - ALIVE_SECONDS

    def forget_the_dead(self) -> None:
        workers = self._heard("workers", WorkerNews)
        self.broker.forget("workers", [key for key, each in workers if not self.is_running(each)])
        old = self._now - _FORGOTTEN_SECONDS
        self.broker.forget("boxes", [key for key, box in self._every_box.items() if box.at < old])

    def bugs(self) -> list[Json]:
        """Returns the causes, each with its `symptoms`, the most urgent first."""
        causes = [bug for bug in self.every_bug() if not bug["cause"]]
        return sorted(
            causes, key=lambda b: (STATES.index(b["state"]), SEVERITIES.index(b["severity"]))
        )

    def every_bug(self) -> list[Json]:
        """Merges the boxes' bugs. The paths are those on the first of a bug's `boxes`."""
        sightings: dict[tuple[str, str], list[tuple[BugNews, BoxNews]]] = {}
        for key, box in self.boxes.items():
            for _, bug in self._heard(f"bugs:{key}", BugNews):
                sightings.setdefault((box.campaign, bug.id), []).append((bug, box))
        bugs: dict[tuple[str, str], Json] = {}
        for key_of_bug, seen in sorted(sightings.items(), key=lambda each: each[1][0][0].found_at):
            seen.sort(key=lambda each: (STATES.index(each[0].state), each[0].found_at))
            lead, box = seen[0]
            together = {
                "count": sum(bug.count for bug, _ in seen),
                "found_at": min(bug.found_at for bug, _ in seen),
                "last_seen": max(bug.last_seen for bug, _ in seen),
                "campaign": box.campaign,
                "targets": sorted({box.target for _, box in seen if box.target}),
                "boxes": [box.name for _, box in seen],
            }
            alone: Json = {"cause": None, "why": None, "symptoms": []}
            bugs[key_of_bug] = lead.model_dump() | together | alone
        for campaign in {campaign for campaign, _ in bugs}:
            said = {
                key[1]: [Join(b.cause, b.why or "") if b.cause else None for b, _ in sightings[key]]
                for key in bugs
                if key[0] == campaign
            }
            for bug_id, join in join_across(said, hear_corrections(self.broker, campaign)).items():
                symptom, cause = bugs[campaign, bug_id], bugs[campaign, join.cause]
                symptom |= join._asdict()
                cause["symptoms"].append(symptom)
                cause["state"] = min(cause["state"], symptom["state"], key=STATES.index)
                cause["severity"] = min(
                    cause["severity"], symptom["severity"], key=SEVERITIES.index
                )
        return list(bugs.values())

    def status(self) -> Json:
        boxes = sorted(self.boxes.values(), key=lambda box: box.name)
        workers = [each for _, each in self._heard("workers", WorkerNews) if self.is_running(each)]
        return {
            "broker": str(self.broker.address),
            "running": any(map(self.is_running, boxes)),
            **{key: sum(getattr(box, key) for box in boxes) for key in _TOTALS},
            "bugs": len(self.bugs()),
            "boxes": [
                b.model_dump(exclude={"at"}) | {"running": self.is_running(b)} for b in boxes
            ],
            "workers": [each.model_dump(exclude={"at"}) for each in workers],
            "warnings": self.warnings,
        }
