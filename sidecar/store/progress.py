"""How far each build and each fuzzer has come."""

import json
from collections import Counter
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace

from sidecar.model.build import BuildRecord
from sidecar.model.spans import Spans
from sidecar.store.database import Database

_TIMELINE_POINTS = 2000
MAX_ENDED_FUZZERS = 256  # that keep totals of their own
OTHER_FUZZERS = "(others)"
_ENDED = "ended "  # and an instance's name, in place of a ring's id
_TOTALS = ("executions", "lost", "shed", "oversize")


@dataclass(frozen=True)
class TapRecord:
    """One ring's own totals, so that storing them again never counts twice."""

    ring: str
    instance: str
    binary: str
    way: str
    pattern: str
    edges: int
    executions: int
    lost: int
    shed: int
    oversize: int


class Progress:
    def __init__(self, database: Database) -> None:
        self._database = database

    def builds(self) -> dict[str, BuildRecord]:
        records = {}
        for name, text in self._database.execute("SELECT name, about FROM builds ORDER BY name"):
            about = json.loads(text)
            about.update(
                done=Spans.of(about["done"]["ranges"]),
                sanitizers=tuple(about["sanitizers"]),
                command=tuple(about["command"]),
            )
            records[name] = BuildRecord(**about)
        return records

    def put_build(self, record: BuildRecord) -> None:
        about = json.dumps(vars(record), default=vars)
        self._database.execute("REPLACE INTO builds VALUES (?, ?)", (record.name, about))

    def taps(self) -> list[TapRecord]:
        """Ended ones first, and then by their last change."""
        rows = self._database.execute(
            "SELECT about FROM taps ORDER BY ring NOT LIKE ?, rowid", (f"{_ENDED}%",)
        )
        return [TapRecord(**json.loads(about)) for (about,) in rows]

    def executions(self) -> Counter[str]:
        """By fuzzer instance."""
        rows = self._database.execute(
            "SELECT about ->> 'instance', sum(about ->> 'executions') FROM taps GROUP BY 1"
        )
        return Counter(dict(rows))

    def put_tap(self, record: TapRecord) -> None:
        about = json.dumps(asdict(record))
        self._database.execute("REPLACE INTO taps VALUES (?, ?)", (record.ring, about))

    def fold_taps(self, live: Collection[str]) -> None:
        """Sum the rings that are gone for good into one record for each instance."""
        with self._database.transaction():
            gone = [tap for tap in self.taps() if tap.ring not in live]
            if all(tap.ring.startswith(_ENDED) for tap in gone):
                return
            newest_first = dict.fromkeys(tap.instance for tap in reversed(gone))
            named = set(list(newest_first)[:MAX_ENDED_FUZZERS])
            sums: dict[str, TapRecord] = {}
            for tap in gone:
                name = tap.instance if tap.instance in named else OTHER_FUZZERS
                before = sums.pop(name, None)
                totals = {key: getattr(tap, key) + getattr(before, key, 0) for key in _TOTALS}
                sums[name] = replace(tap, ring=_ENDED + name, instance=name, **totals)
                self._database.execute("DELETE FROM taps WHERE ring = ?", (tap.ring,))
            for tap in sums.values():
                self.put_tap(tap)

    def patterns(self) -> int:
        """Patterns that come again after a build has changed do not count twice."""
        counters = self._database.counters()
        return max(counters.get("patterns", 0), counters.get("most_patterns", 0))

    def restart_pattern_count(self) -> None:
        counters = self._database.counters()
        self._database.count("most_patterns", self.patterns() - counters.get("most_patterns", 0))
        self._database.count("patterns", -counters.get("patterns", 0))

    def timeline(self) -> list[tuple[int, int, int, int]]:
        """Time, executions, patterns and checked inputs."""
        return list(self._database.execute("SELECT * FROM timeline ORDER BY time"))

    def add_to_timeline(self, time: int, executions: int, patterns: int, checked: int) -> None:
        execute = self._database.execute
        execute("REPLACE INTO timeline VALUES (?, ?, ?, ?)", (time, executions, patterns, checked))
        points, first = execute("SELECT count(*), min(time) FROM timeline").fetchone()
        if points > _TIMELINE_POINTS:  # keep one point for each of half as many equal steps
            step = max((time - first) * 2 // _TIMELINE_POINTS, 2)
            execute(
                "DELETE FROM timeline WHERE time NOT IN "
                "(SELECT min(time) FROM timeline GROUP BY time / ?)",
                (step,),
            )
