"""The owed log: inputs that every build must check, numbered without gaps in each lane.

Saved inputs stay for good, once for each content, so that a new build can start from them. The
other lanes are freed from their start as the builds pass.
"""

import sqlite3
from collections.abc import Iterable, Sequence

import xxhash

from sidecar.model.work import Input, Lane
from sidecar.store.database import Database

_FREED_AT_ONCE = 200_000
ROW_OVERHEAD = 32  # bytes, roughly


class OwedLog:
    def __init__(self, database: Database) -> None:
        self._database, self._execute = database, database.execute

    def held(self) -> dict[Lane, range]:
        """Returns the ids that are in the log now."""
        counts = self._database.counters()
        return {
            lane: range(lane.start + counts[f"freed.{lane}"], lane.start + counts[f"logged.{lane}"])
            for lane in Lane
        }

    def size(self) -> int:
        """Returns the bytes in all lanes but SAVED."""
        return self._database.counters()["owed_bytes"]

    def append(
        self, lane: Lane, inputs: Sequence[Input], patterns: Sequence[bytes | None] = ()
    ) -> None:
        """Logs inputs. By their `patterns`, a fleet can tell that another box has checked them."""
        if not inputs:
            return
        with self._database.transaction():
            first = lane.start + self._database.count(f"logged.{lane}", len(inputs))
            self._database.execute_many(
                "INSERT INTO owed VALUES (?, ?, ?, ?)",
                (
                    (number, source, patterns[number - first] if patterns else None, data)
                    for number, (data, source) in enumerate(inputs, first)
                ),
            )
            if lane is not Lane.SAVED:
                size = sum(len(each.data) for each in inputs) + ROW_OVERHEAD * len(inputs)
                self._database.count("owed_bytes", size)

    def append_saved(self, inputs: Iterable[Input]) -> None:
        with self._database.transaction():
            new = []
            for each in inputs:
                digest = xxhash.xxh3_128_digest(each.data)
                if self._execute("INSERT OR IGNORE INTO saved VALUES (?)", (digest,)).rowcount:
                    new.append(each)
            self.append(Lane.SAVED, new)

    def read(self, ids: range, max_bytes: int) -> list[Input]:
        """Reads from the start of `ids` until it has `max_bytes`, and at least one input."""
        rows = self._execute(
            "SELECT input, source FROM owed WHERE id >= ? AND id < ? ORDER BY id",
            (ids.start, ids.stop),
        )
        inputs = []
        for row in rows:
            inputs.append(Input._make(row))
            max_bytes -= len(row[0])
            if max_bytes <= 0:
                break
        rows.close()
        if not inputs:
            raise sqlite3.DatabaseError(f"input {ids.start} is missing from the owed log")
        return inputs

    def patterns(self, ids: range) -> list[bytes | None]:
        question = "SELECT pattern FROM owed WHERE id >= ? AND id < ? ORDER BY id"
        return [pattern for (pattern,) in self._execute(question, (ids.start, ids.stop))]

    def free(self, lane: Lane, below: int) -> None:
        """Deletes the inputs before `below`, or only some, to keep the transaction short."""
        ids = self.held()[lane]
        ids = range(ids.start, min(below, ids.stop))[:_FREED_AT_ONCE]
        if not ids or lane is Lane.SAVED:
            return
        where, bounds = "FROM owed WHERE id >= ? AND id < ?", (ids.start, ids.stop)
        with self._database.transaction():
            size = self._database.value(f"SELECT total(length(input)) {where}", *bounds)
            self._execute(f"DELETE {where}", bounds)
            self._database.count(f"freed.{lane}", len(ids))
            self._database.count("owed_bytes", -int(size) - ROW_OVERHEAD * len(ids))
