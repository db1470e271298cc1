"""Opens a campaign's database, and holds its schema."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sidecar.model.errors import SetupError

FORMAT_VERSION = 1
_APPLICATION_ID = 0x53444352

# A column named `about` holds JSON, which carries file names that are not UTF-8.
_SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, about TEXT NOT NULL);
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
CREATE TABLE builds (name TEXT PRIMARY KEY, about TEXT NOT NULL);
CREATE TABLE taps (ring TEXT PRIMARY KEY, about TEXT NOT NULL);
CREATE TABLE timeline (
    time INTEGER PRIMARY KEY, executions INTEGER, patterns INTEGER, checked INTEGER);

CREATE TABLE owed (id INTEGER PRIMARY KEY, source TEXT NOT NULL, input BLOB NOT NULL);
CREATE TABLE saved (digest BLOB PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE bugs (
    id TEXT PRIMARY KEY, about TEXT NOT NULL, count INTEGER NOT NULL DEFAULT 0,
    last_seen REAL NOT NULL, muted INTEGER NOT NULL DEFAULT 0,
    suppressed INTEGER NOT NULL DEFAULT 0, unwritten INTEGER NOT NULL DEFAULT 1,
    announced INTEGER NOT NULL DEFAULT 0);
CREATE TABLE bug_inputs (bug TEXT PRIMARY KEY, first BLOB NOT NULL, smallest BLOB NOT NULL);
CREATE TABLE signatures (
    family TEXT, key TEXT, bug TEXT NOT NULL, has_text INTEGER NOT NULL, weak INTEGER NOT NULL,
    PRIMARY KEY (family, key));
CREATE TABLE evidence (
    bug TEXT, build TEXT, kind TEXT, version TEXT NOT NULL, flaky INTEGER NOT NULL,
    fixed INTEGER NOT NULL DEFAULT 0, listed INTEGER NOT NULL DEFAULT 0, crash_number INTEGER,
    about TEXT NOT NULL, report TEXT NOT NULL, input BLOB NOT NULL, history BLOB,
    PRIMARY KEY (bug, build, kind));
CREATE TABLE stalls (
    build TEXT, number INTEGER, kind TEXT NOT NULL, digest BLOB NOT NULL, source TEXT NOT NULL,
    listed INTEGER NOT NULL DEFAULT 0, report TEXT NOT NULL, input BLOB NOT NULL,
    PRIMARY KEY (build, number), UNIQUE (build, digest));
"""


class Database:
    """For one thread. Several processes may have it open; WAL mode keeps readers out of the way."""

    def __init__(self, path: Path, *, create: bool) -> None:
        self.path = path
        if not create and not path.is_file():
            raise SetupError(
                f"{path.parent.parent} holds no sidecar campaign. "
                "Give the OUT of `sidecar run` or `sidecar attach`."
            )
        try:
            self._connection = self._connect("rwc" if create else "rw")
            self._check_format(create)
        except sqlite3.OperationalError as error:
            raise SetupError(
                f"{path} cannot be opened ({error}). Check its permissions and the disk's space."
            ) from error
        except sqlite3.DatabaseError as error:
            raise damaged(path, error) from error
        self.execute = self._connection.execute
        self.execute_many = self._connection.executemany

    def _connect(self, mode: str) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode={mode}", uri=True, timeout=20, isolation_level=None
        )
        try:
            connection.execute("SELECT count(*) FROM sqlite_master")
        except sqlite3.OperationalError:
            # A reader needs the files beside the database, and cannot make them in a folder that
            # is not theirs. They are missing only if no daemon has it open.
            connection.close()
            if mode != "rw":
                raise
            return self._connect("ro&immutable=1")
        return connection

    def _check_format(self, create: bool) -> None:
        def ask(question: str) -> int:
            return int(self._connection.execute(question).fetchone()[0])

        if not ask("SELECT count(*) FROM sqlite_master"):
            if not create:
                raise SetupError(f"{self.path} is still empty. Try again once the daemon is up.")
            self._connection.executescript(
                "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN;"
                f"{_SCHEMA} PRAGMA application_id = {_APPLICATION_ID};"
                f"PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
            )
        if ask("PRAGMA application_id") != _APPLICATION_ID:
            raise damaged(self.path, "it is not a store of ours")
        if (version := ask("PRAGMA user_version")) > FORMAT_VERSION:
            raise SetupError(
                f"{self.path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
                "It was left as it is; upgrade fuzz-sidecar."
            )
        self._connection.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 33554432;"
            "PRAGMA secure_delete = OFF;"
        )

    def close(self) -> None:
        self._connection.close()

    @contextlib.contextmanager
    def transaction(self, *, writing: bool = True) -> Iterator[None]:
        """All or nothing. Inside another, it is part of that one."""
        if self._connection.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            self._connection.rollback()
            raise

    def give_back_space(self) -> None:
        """A little at a time, and only what the next records will not soon need."""
        if self.execute("PRAGMA freelist_count").fetchone()[0] > 8192:
            self._connection.executescript("PRAGMA incremental_vacuum(4096)")

    def fact(self, name: str, default: Any = None) -> Any:
        row = self.execute("SELECT about FROM facts WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else default

    def set_fact(self, name: str, value: object) -> None:
        self.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def counters(self) -> dict[str, int]:
        return dict(self.execute("SELECT name, value FROM counters"))

    def count(self, name: str, amount: int) -> int:
        """Returns the value before."""
        row = self.execute(
            "INSERT INTO counters VALUES (?1, ?2) "
            "ON CONFLICT (name) DO UPDATE SET value = value + ?2 RETURNING value",
            (name, amount),
        ).fetchall()
        return int(row[0][0]) - amount


def damaged(path: Path, why: object) -> SetupError:
    return SetupError(
        f"{path} is damaged ({why}). It was left as it is. Move {path.parent} and its sidecar-* "
        "neighbours aside, and `sidecar attach` will check the saved inputs again."
    )
