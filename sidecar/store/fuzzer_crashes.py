"""The crashes that fuzzers saved. Each waits here until some bug accounts for it."""

import xxhash

from sidecar.model.work import FuzzerCrash, Input, Lane
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog

WAITING = "waiting_crashes"  # a counter


class FuzzerCrashes:
    """Make each change inside a transaction."""

    def __init__(self, database: Database) -> None:
        self._database, self._execute = database, database.execute

    def add(self, crash: FuzzerCrash) -> None:
        """Logs it as a saved input, also if an earlier one had its content."""
        database, data = self._database, crash.input.data
        digest, log = xxhash.xxh3_128_digest(data), OwedLog(database)
        if database.value("SELECT 1 FROM fuzzer_crashes WHERE digest = ?", digest):
            return
        # We write a bug's input among libFuzzer's crashes, and so meet it again.
        is_ours = database.value("SELECT 1 FROM evidence WHERE input = ?", data)
        is_old = database.value("SELECT 1 FROM saved WHERE digest = ?", digest)
        number = None if is_ours else log.held()[Lane.SAVED].stop
        if is_old and not is_ours:
            log.append(Lane.SAVED, [crash.input])
        else:
            log.append_saved([crash.input])
        row = digest, number, crash.file, False
        self._execute("INSERT INTO fuzzer_crashes VALUES (?, ?, ?, ?)", row)
        database.count(WAITING, not is_ours)

    def waiting(self) -> int:
        return self._database.counters()[WAITING]

    def note_shown(self, data: bytes) -> None:
        change = "UPDATE fuzzer_crashes SET shown = 1 WHERE digest = ?"
        self._execute(change, (xxhash.xxh3_128_digest(data),))

    def settle(self, data: bytes) -> None:
        change = "UPDATE fuzzer_crashes SET owed = NULL WHERE digest = ? AND owed IS NOT NULL"
        self._database.count(
            WAITING, -self._execute(change, (xxhash.xxh3_128_digest(data),)).rowcount
        )

    def due(self, below: int, most: int) -> list[FuzzerCrash]:
        """Returns those that wait, among the saved inputs before the id `below`."""
        rows = self._execute(
            "SELECT input, source, file, shown FROM fuzzer_crashes JOIN owed ON id = owed "
            "WHERE owed IS NOT NULL AND owed < ? ORDER BY owed LIMIT ?",
            (below, most),
        )
        return [FuzzerCrash(Input(data, source), file, bool(s)) for data, source, file, s in rows]
