"""Keeps which bug is a symptom of which, as the reproducers' links and the user's word have it."""

import enum
import json
import time
from collections import defaultdict
from collections.abc import Mapping

from sidecar.model import causes
from sidecar.model.causes import Correction, Join, Sighting
from sidecar.model.crash import Signature
from sidecar.store import facts
from sidecar.store.database import Database
from sidecar.store.identity import Identities


class Muted(enum.IntEnum):
    """The column `muted` of a bug."""

    NO = 0
    ALONE = 1  # by a release that knew no causes
    WITH_SYMPTOMS = 2
    BY_ITS_CAUSE = 3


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
            rows = self._execute("SELECT id, muted, suppressed FROM bugs ORDER BY rowid")
            silence = {bug: (Muted(muted), bool(suppressed)) for bug, muted, suppressed in rows}
            sightings, awaiting = self._sightings()
            parents = causes.candidates({bug: sightings[bug] for bug in silence})

            def may_join(bug: str, cause: str) -> bool:
                """A bug that was silenced by itself does not take an open one with it."""
                muted, suppressed = silence.get(cause, (Muted.NO, False))
                return any(silence[bug]) or not (muted is Muted.ALONE or suppressed)

            parents = {b: [j for j in js if may_join(b, j.cause)] for b, js in parents.items()}
            before, corrections = self.joins(), self.corrections()
            joins = causes.join(parents, corrections)
            for bug, (muted, _) in silence.items():
                inherits = bug in joins and silence[joins[bug].cause][0] is Muted.WITH_SYMPTOMS
                if muted is (Muted.NO if inherits else Muted.BY_ITS_CAUSE):
                    self._inherit(bug, Muted.BY_ITS_CAUSE if inherits else Muted.NO)
                if joins.get(bug) != before.get(bug):
                    self._execute("UPDATE bugs SET unwritten = unwritten + 1 WHERE id = ?", (bug,))
                if bug in before and bug not in joins and bug not in corrections:
                    self._execute("UPDATE bugs SET announced = 0 WHERE id = ?", (bug,))
            since = self._database.fact(facts.AWAITING_CAUSE)
            self._database.set_fact(
                facts.AWAITING_CAUSE, {bug: since.get(bug, time.time()) for bug in awaiting}
            )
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
        # Fixed ones count only if all are. Likewise those that no other build was asked about.
        question = (
            "SELECT bug, about FROM (SELECT *, min(fixed) OVER (PARTITION BY bug) AS all_fixed, "
            "max(compared) OVER (PARTITION BY bug, build, kind, fixed) AS any_compared FROM "
            "(SELECT id, bug, build, kind, fixed, compared, about FROM reproducers)) "
            "WHERE fixed = all_fixed AND compared = any_compared ORDER BY id"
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
