"""The inputs that ran long on a build, until it has given each the whole time."""

from collections.abc import Sequence
from dataclasses import replace

from sidecar.model.build import BuildRecord
from sidecar.model.work import Input
from sidecar.store.database import Database
from sidecar.store.owed import ROW_OVERHEAD


class Suspects:
    """Each change returns the build's record with its new counts, for the same transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self, record: BuildRecord, inputs: Sequence[Input], *, saved: bool, max_bytes: int
    ) -> BuildRecord:
        """Past `max_bytes` it keeps only saved inputs, and counts the others as timeouts."""
        database = self._database
        if not saved and database.counters()["suspect_bytes"] > max_bytes:
            database.count(f"timeout.{record.name}", len(inputs))
            return record
        rows = ((record.name, saved, source, data) for data, source in inputs)
        database.execute_many("INSERT INTO suspects VALUES (NULL, ?, ?, ?, ?)", rows)
        database.count("suspect_bytes", sum(len(each.data) + ROW_OVERHEAD for each in inputs))
        return _counted(record, len(inputs), len(inputs) * saved)

    def first(self, build: str, but: Sequence[int]) -> tuple[int, Input, bool] | None:
        """Returns the id, the input, and whether it is a saved one. Those come first."""
        rows = self._database.execute(
            "SELECT id, input, source, saved FROM suspects WHERE build = ? "
            "ORDER BY saved DESC, id LIMIT ?",
            (build, len(but) + 1),
        ).fetchall()
        found = ((number, Input(data, source), bool(s)) for number, data, source, s in rows)
        return next((each for each in found if each[0] not in but), None)

    def remove(self, record: BuildRecord, number: int) -> BuildRecord:
        return self._delete(record, "id = ?", number)

    def remove_saved(self, record: BuildRecord) -> BuildRecord:
        """For a build that starts again from the saved inputs."""
        return self._delete(record, "build = ? AND saved", record.name)

    def _delete(self, record: BuildRecord, condition: str, value: object) -> BuildRecord:
        change = f"DELETE FROM suspects WHERE {condition} RETURNING length(input), saved"
        gone = self._database.execute(change, (value,)).fetchall()
        self._database.count("suspect_bytes", -sum(size + ROW_OVERHEAD for size, _ in gone))
        return _counted(record, -len(gone), -sum(saved for _, saved in gone))


def _counted(record: BuildRecord, more: int, saved: int) -> BuildRecord:
    return replace(
        record, suspects=record.suspects + more, saved_suspects=record.saved_suspects + saved
    )
