"""Keeps which bug is a symptom of which, as the reproducers' links and the user's word have it."""

import enum
import json
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from sidecar.model import causes
from sidecar.model.causes import Correction, Join, Sighting
from sidecar.model.crash import Signature
from sidecar.store import facts
from sidecar.store.database import Database
from sidecar.store.identity import Identities

AWAITING_SECONDS = 10  # for which a bug is not announced, since it may yet prove a symptom


class Muted(enum.IntEnum):
    """The column `muted` of a bug."""

    NO = 0
    ALONE = 1  # by a release that knew no causes
    WITH_SYMPTOMS = 2
    BY_ITS_CAUSE = 3


class _State(NamedTuple):
    muted: Muted
    suppressed: bool
    fixed: bool

    def may_lead(self, symptom: "_State") -> bool:
        """A bug that was silenced by itself does not take an open one with it."""
        is_silenced = self.muted is Muted.ALONE or self.suppressed
        return not is_silenced or bool(symptom.muted or symptom.suppressed)

    def muted_under(self, cause: "_State | None") -> Muted:
        """A symptom is muted with its cause, and stays so if only that is fixed."""
        if self.muted in (Muted.ALONE, Muted.WITH_SYMPTOMS):
            return self.muted
        if not cause or self.fixed:
            return Muted.NO
        if cause.fixed:
            return self.muted
        return Muted.BY_ITS_CAUSE if cause.muted is Muted.WITH_SYMPTOMS else Muted.NO


class Causes:
    def __init__(self, database: Database) -> None:
        self._database, self._execute = database, database.execute

    def joins(self) -> dict[str, Join]:
        """Returns the cause of each symptom."""
        return {bug: Join(*fields) for bug, fields in self._database.fact(facts.JOINS).items()}

    def corrections(self) -> dict[str, Correction]:
        return causes.corrections_from(self._database.fact(facts.CORRECTIONS))

    def correct(self, corrections: Mapping[str, Correction]) -> None:
        """Takes those that are later than what it has."""
        if causes.latest(self.corrections(), corrections) != self.corrections():
            with self._database.transaction():
                merged = causes.latest(self.corrections(), corrections)
                self._database.set_fact(facts.CORRECTIONS, merged)
                self.mark_stale()

    def mark_stale(self) -> None:
        self._database.set_fact(facts.JOINS_ARE_STALE, True)

    def update(self) -> bool:
        """Groups the bugs anew, if something has changed. Returns whether it had."""
        if not self._database.fact(facts.JOINS_ARE_STALE):
            return False
        with self._database.transaction():
            rows = self._execute(
                "SELECT id, muted, suppressed, min(fixed) FROM bugs JOIN evidence ON bug = id "
                "GROUP BY id ORDER BY bugs.rowid"
            )
            bugs = {bug: _State(Muted(muted), *rest) for bug, muted, *rest in rows}
            before, corrections = self.joins(), self.corrections()
            sightings, awaiting = self._sightings()
            # A fixed bug has no new evidence, and its old keys may not fit the new ones.
            parents = [(bug, j) for bug, j in before.items() if bug in bugs and bugs[bug].fixed]
            parents += [
                (bug, parent)
                for bug, parent in causes.candidates({bug: sightings[bug] for bug in bugs})
                if parent.cause in bugs and bugs[parent.cause].may_lead(bugs[bug])
            ]
            joins = causes.join(bugs, parents, corrections)

            since, now = self._database.fact(facts.AWAITING_CAUSE), time.time()
            for bug, state in bugs.items():
                cause = bugs[joins[bug].cause] if bug in joins else None
                if (muted := state.muted_under(cause)) is not state.muted:
                    self._inherit(bug, muted)
                if joins.get(bug) != before.get(bug):
                    self._execute("UPDATE bugs SET unwritten = unwritten + 1 WHERE id = ?", (bug,))
                if bug in before and not cause and bug not in corrections:
                    self._execute("UPDATE bugs SET announced = 0 WHERE id = ?", (bug,))
                    since[bug] = now  # the next replay may join it again
            kept = {bug: at for bug, at in since.items() if at > now - AWAITING_SECONDS}
            waits = {bug: at for bug, at in kept.items() if bug not in joins}
            waits |= {bug: since.get(bug, now) for bug in awaiting}
            self._database.set_fact(facts.AWAITING_CAUSE, waits)
            self._database.set_fact(facts.JOINS, joins)
            self._database.set_fact(facts.JOINS_ARE_STALE, False)
        return True

    def _inherit(self, bug: str, muted: Muted) -> None:
        self._execute("UPDATE bugs SET muted = ? WHERE id = ?", (muted, bug))
        if muted:
            unlisted = "UPDATE evidence SET crash_number = NULL WHERE bug = ? AND NOT listed"
            self._execute(unlisted, (bug,))

    def _sightings(self) -> tuple[defaultdict[str, list[Sighting]], set[str]]:
        """Returns each bug's sightings, and the bugs that follow a fault which is not filed yet."""
        identities, awaiting = Identities(self._database), set()
        sightings: defaultdict[str, list[Sighting]] = defaultdict(list)
        # Fixed ones count only if all are. Likewise those that were made knowing less.
        question = (
            "SELECT bug, about FROM (SELECT *, min(fixed) OVER (PARTITION BY bug) AS all_fixed, "
            "max(informed) OVER (PARTITION BY bug, build, kind, fixed) AS most_informed FROM "
            "(SELECT id, bug, build, kind, fixed, informed, about FROM reproducers)) "
            "WHERE fixed = all_fixed AND informed = most_informed ORDER BY id"
        )
        for bug, text in self._execute(question) if self._database.format >= 3 else ():
            follows, shares = dict[str, str](), dict[str, str]()
            for link in json.loads(text)["links"]:
                if link["shared"]:
                    shares[link["shared"]] = link["why"]
                elif cause := identities.find(Signature(**link["cause"])):
                    follows.setdefault(cause, link["why"])
                else:
                    awaiting.add(bug)
            sightings[bug].append(Sighting(follows, shares))
        return sightings, awaiting
