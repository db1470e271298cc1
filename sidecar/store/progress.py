"""How far each build and each fuzzer has come."""

import json
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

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
        self._database, self._execute = database, database.execute

    def builds(self) -> dict[str, BuildRecord]:
        records = {}
        for name, text in self._execute("SELECT name, about FROM builds ORDER BY name"):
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
        self._execute("REPLACE INTO builds VALUES (?, ?)", (record.name, about))

    def taps(self) -> list[TapRecord]:
        """Returns the records of ended fuzzers first, and then by their last change."""
        rows = self._execute(
            "SELECT about FROM taps ORDER BY ring NOT LIKE ?, rowid", (f"{_ENDED}%",)
        )
        return [TapRecord(**json.loads(about)) for (about,) in rows]

    def executions(self) -> Counter[str]:  # by fuzzer instance
        rows = self._execute(
            "SELECT about ->> 'instance', sum(about ->> 'executions') FROM taps GROUP BY 1"
        )
        return Counter(dict(rows))

    def put_tap(self, record: TapRecord) -> None:
        self._execute("REPLACE INTO taps VALUES (?, ?)", (record.ring, json.dumps(vars(record))))

    def fold_taps(self, live: Collection[str]) -> None:
        """Sums the rings that are gone for good into one record for each instance."""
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
                self._execute("DELETE FROM taps WHERE ring = ?", (tap.ring,))
            for tap in sums.values():
                self.put_tap(tap)

    def patterns(self) -> int:
        """Counts the patterns. Those that come again after a build has changed count once."""
        counters = self._database.counters()
        return max(counters["patterns"], counters["most_patterns"])

    def restart_pattern_count(self) -> None:
        counters = self._database.counters()
        self._database.count("most_patterns", self.patterns() - counters["most_patterns"])
        self._database.count("patterns", -counters["patterns"])

    def timeline(self) -> list[tuple[int, int, int, int]]:
        """Returns rows of time, executions, patterns and checked inputs."""
        return list(self._execute("SELECT * FROM timeline ORDER BY time"))

    def add_to_timeline(self, time: int, executions: int, patterns: int, checked: int) -> None:
        execute = self._execute
        execute("REPLACE INTO timeline VALUES (?, ?, ?, ?)", (time, executions, patterns, checked))
        points, first = execute("SELECT count(*), min(time) FROM timeline").fetchone()
        if points > _TIMELINE_POINTS:  # keep one point for each of half as many equal steps
            step = max((time - first) * 2 // _TIMELINE_POINTS, 2)
            execute(
                "DELETE FROM timeline WHERE time NOT IN "
                "(SELECT min(time) FROM timeline GROUP BY time / ?)",
                (step,),
            )
