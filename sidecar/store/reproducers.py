"""Keeps an input for each way in which a bug shows: by build, kind, callers and links."""

import json
from collections import defaultdict
from collections.abc import Collection

import xxhash

from sidecar.model.campaign import Campaign
from sidecar.model.crash import Fault, Reproducer
from sidecar.store.database import Database

# For each bug, build and kind. A new direct caller is worth more than a new way to a known one.
_MAX_WAYS, _MAX_CALLERS = 16, 64
_OF_EVIDENCE = "bug = ? AND build = ? AND kind = ?"

Key = tuple[str, str, str]  # a bug, a build and a kind


class Reproducers:
    """A store before format 3 has none."""

    def __init__(self, database: Database) -> None:
        self._execute, self._exist = database.execute, database.format >= 3

    def offer(self, key: Key, fault: Fault) -> bool:
        """Keeps a fault's input unless one like it is kept. Returns whether it did."""
        links = sorted(
            link.shared or (link.cause and link.cause.by_position) or "" for link in fault.links
        )
        informed = (
            2 * bool(fault.signature.by_text) + fault.compared
        )  # by the source, and by builds
        way = xxhash.xxh3_64_hexdigest(ascii((fault.callers, links, informed)).encode())
        caller = ascii(fault.callers[:1])
        question = f"SELECT way, caller FROM reproducers WHERE {_OF_EVIDENCE} AND NOT fixed"
        kept = dict(self._execute(question, key))
        # An input without links may disprove a join.
        is_wanted = caller not in kept.values() or not any(link.cause for link in fault.links)
        if way in kept or len(kept) >= (_MAX_CALLERS if is_wanted else _MAX_WAYS):
            return False
        if len(kept) >= _MAX_WAYS and list(kept.values()).count(caller) > 3:
            return False
        about = {"callers": fault.callers, "links": fault.links}
        self._execute(
            "INSERT INTO reproducers (bug, build, kind, way, caller, about, input, informed) "
            "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) "
            "ON CONFLICT DO UPDATE SET fixed = 0, about = ?6, input = ?7",
            (*key, way, caller, json.dumps(about, default=vars), fault.input.data, informed),
        )
        return True

    def retire(self, key: Key, *, but: Collection[bytes]) -> None:
        """Marks the inputs as fixed, before a replay offers those again that still show the bug."""
        rows = self._execute(f"SELECT id, input FROM reproducers WHERE {_OF_EVIDENCE}", key)
        for number, data in rows.fetchall():
            if data not in but:
                self._execute("UPDATE reproducers SET fixed = 1 WHERE id = ?", (number,))

    def forget_replaced(self, key: Key) -> None:
        """Deletes each fixed one whose input is kept again, as an edit has moved its callers."""
        self._execute(
            f"DELETE FROM reproducers WHERE {_OF_EVIDENCE} AND fixed AND input IN "
            f"(SELECT input FROM reproducers WHERE {_OF_EVIDENCE} AND NOT fixed)",
            key * 2,
        )

    def inputs(self, key: Key) -> dict[int, bytes]:
        """Returns them by their numbers."""
        question = f"SELECT id, input FROM reproducers WHERE {_OF_EVIDENCE}"
        return dict(self._execute(question, key)) if self._exist else {}

    def standing(self, bug: str) -> list[bytes]:
        question = "SELECT input FROM reproducers WHERE bug = ? AND NOT fixed ORDER BY id"
        return [data for (data,) in self._execute(question, (bug,))]

    def listed(self, campaign: Campaign, bugs: Collection[str]) -> dict[Key, list[Reproducer]]:
        found: dict[Key, list[Reproducer]] = defaultdict(list)
        question = (
            "SELECT id, bug, build, kind, r.fixed, r.about, r.input = e.input "
            "FROM reproducers AS r JOIN evidence AS e USING (bug, build, kind) "
            "WHERE bug IN (SELECT value FROM json_each(?)) ORDER BY id"
        )
        rows = self._execute(question, (json.dumps(list(bugs)),)) if self._exist and bugs else ()
        for number, bug, build, kind, fixed, about, is_evidence in rows:
            name = f"{build}.{kind}.input" if is_evidence else f"reproducers/{number:06}.input"
            callers, path = tuple(json.loads(about)["callers"]), campaign.bug_folder(bug) / name
            found[bug, build, kind].append(Reproducer(number, callers, path, bool(fixed)))
        return found
