"""Opens a campaign's database, and holds its schema."""

import contextlib
import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from sidecar.model.errors import SetupError
from sidecar.store import soundness
from sidecar.store.facts import Fact, T
from sidecar.store.soundness import damaged

_BUSY_SECONDS = 20
_JOURNAL_BYTES = 4 << 20  # past which it is folded into the store
_KEPT_FREE_PAGES = 8192  # for the next records

# A column named `about` holds JSON, which carries file names that are not UTF-8.
_SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, about TEXT NOT NULL);
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
CREATE TABLE builds (name TEXT PRIMARY KEY, about TEXT NOT NULL);
CREATE TABLE taps (ring TEXT PRIMARY KEY, about TEXT NOT NULL);
CREATE TABLE timeline (
    time INTEGER PRIMARY KEY, executions INTEGER, patterns INTEGER, checked INTEGER);

CREATE TABLE owed (id INTEGER PRIMARY KEY, source TEXT NOT NULL, pattern BLOB, input BLOB NOT NULL);
CREATE TABLE saved (digest BLOB PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE bugs (
    id TEXT PRIMARY KEY, about TEXT NOT NULL, count INTEGER NOT NULL DEFAULT 0,
    last_seen REAL NOT NULL, muted INTEGER NOT NULL DEFAULT 0,
    suppressed INTEGER NOT NULL DEFAULT 0, unwritten INTEGER NOT NULL DEFAULT 1,
    announced INTEGER NOT NULL DEFAULT 0, shown_by_owed INTEGER NOT NULL DEFAULT 0,
    sampled INTEGER NOT NULL DEFAULT 0);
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

# By the format that they lead to. Commands that check no input work on any format as it is.
_UPGRADES = {
    2: """
CREATE TABLE suspects (
    id INTEGER PRIMARY KEY, build TEXT NOT NULL, saved INTEGER NOT NULL, source TEXT NOT NULL,
    input BLOB NOT NULL);
CREATE INDEX suspects_in_turn ON suspects (build, saved DESC, id);
CREATE TABLE fuzzer_crashes (
    digest BLOB PRIMARY KEY, owed INTEGER, file TEXT NOT NULL, shown INTEGER NOT NULL);
CREATE INDEX waiting_crashes ON fuzzer_crashes (owed) WHERE owed IS NOT NULL;
""",
    3: """
CREATE TABLE reproducers (
    id INTEGER PRIMARY KEY AUTOINCREMENT, bug TEXT NOT NULL, build TEXT NOT NULL,
    kind TEXT NOT NULL, way TEXT NOT NULL, caller TEXT NOT NULL, fixed INTEGER NOT NULL DEFAULT 0,
    informed INTEGER NOT NULL, about TEXT NOT NULL, input BLOB NOT NULL,
    UNIQUE (bug, build, kind, way));
""",
}


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}-{suffix}")


def _make(path: Path) -> None:
    """Creates a store by rename, so that one without its tables is always a damaged one."""
    unfinished = _beside(path, "new")
    for stale in (unfinished, _beside(unfinished, "journal"), _beside(path, "wal")):
        stale.unlink(missing_ok=True)
    try:
        with contextlib.closing(sqlite3.connect(unfinished, isolation_level=None)) as connection:
            connection.executescript(
                f"PRAGMA auto_vacuum = INCREMENTAL; BEGIN; {_SCHEMA}"
                f"{''.join(_UPGRADES.values())}"
                f"PRAGMA application_id = {soundness.APPLICATION_ID};"
                f"PRAGMA user_version = {soundness.FORMAT_VERSION};"
                "COMMIT; PRAGMA journal_mode = WAL;"
            )
        unfinished.rename(path)
    finally:
        unfinished.unlink(missing_ok=True)


class Database:
    """One thread's connection. Several processes may have one; WAL keeps readers out of the way.

    To `create`, hold the campaign's lock. `trusted` skips the search for damaged pages, for those
    who open the same store again and again.
    """

    def __init__(self, path: Path, *, create: bool, trusted: bool = False) -> None:
        self.path = path
        if not create and not path.is_file():
            raise SetupError(
                f"{path.parent.parent} holds no sidecar campaign. "
                "Check the path, or start one there with `sidecar attach OUT -w BUILD`."
            )
        try:
            if not path.exists():
                _make(path)
            soundness.check_length(path)
            # A connection that may write would fold a killed daemon's journal into the file. Where
            # there is none, only such a connection removes the empty one that it makes.
            mode = "ro" if any(_beside(path, end).exists() for end in ("wal", "journal")) else "rw"
            with contextlib.closing(self._connect(mode, or_frozen=True)) as connection:
                soundness.check_content(connection, path, trusted=trusted)
            self._connection = self._connect("rw", or_frozen=not create)
            self._connection.executescript(
                f"PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = {_JOURNAL_BYTES};"
                "PRAGMA secure_delete = OFF; PRAGMA wal_autocheckpoint = 0;"
            )
            (found,) = self._connection.execute("PRAGMA user_version").fetchone()
            for version, script in _UPGRADES.items():
                if create and found < version:
                    self._connection.executescript(
                        f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {version}; COMMIT;"
                    )
            self.format: int = soundness.FORMAT_VERSION if create else found
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:  # such as a missing table
                raise damaged(path, error) from error
            raise SetupError(
                f"{path} cannot be opened ({error}). Check its permissions and the disk's space."
            ) from error
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise damaged(path, error) from error
        self.execute = self._connection.execute
        self.execute_many = self._connection.executemany

    def _connect(self, mode: str, *, or_frozen: bool = False) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?mode={mode}"
        connection = sqlite3.connect(uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None)
        try:
            connection.execute("PRAGMA user_version")
        except sqlite3.DatabaseError as error:
            connection.close()
            # A reader needs the files beside the database, and cannot make them in a folder that
            # is not theirs or on a full disk. They are missing only if no daemon has it open.
            if not or_frozen or not isinstance(error, sqlite3.OperationalError):
                raise
            return self._connect("ro&immutable=1")
        return connection

    def close(self) -> None:
        self._connection.close()

    @contextlib.contextmanager
    def transaction(self, *, writing: bool = True) -> Iterator[None]:
        """Commits all or nothing. Inside another transaction, it is part of that one."""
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
        if writing:
            self._checkpoint_if_due()

    def checkpoint(self) -> None:
        """Folds the journal into the store, unless another writer or the disk is in the way.

        SQLite before 3.51.3 can lose pages if one connection commits, and so starts the journal
        anew, while another begins a checkpoint: the "WAL-reset bug" of sqlite.org/wal.html. So no
        checkpoint is automatic, and a second connection holds the write lock over each. The one
        that SQLite makes when the last connection closes has the whole file locked.
        """
        with (
            contextlib.suppress(sqlite3.OperationalError),
            contextlib.closing(self._connect("rw")) as guard,
        ):
            guard.execute("PRAGMA busy_timeout = 100")
            guard.execute("BEGIN IMMEDIATE")
            self.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _checkpoint_if_due(self) -> None:
        with contextlib.suppress(OSError):
            if _beside(self.path, "wal").stat().st_size > _JOURNAL_BYTES:
                self.checkpoint()

    def give_back_space(self, *, urgently: bool) -> None:
        """Shrinks the file a little. Unless it is urgent, it keeps room for the next records."""
        if urgently:
            # In smaller steps, each of which passes through the journal before it frees anything.
            self._empty_journal()
            self._connection.executescript("PRAGMA incremental_vacuum(512)")
            self._empty_journal()
        elif self.value("PRAGMA freelist_count") > _KEPT_FREE_PAGES:
            self._connection.executescript("PRAGMA incremental_vacuum(4096)")
            self.checkpoint()  # which shortens the file
        else:
            self._checkpoint_if_due()

    def _empty_journal(self) -> None:
        """Cuts the journal short, by a write after a checkpoint, unless a reader is in the way."""
        self.checkpoint()
        self.execute("PRAGMA journal_size_limit = 0").fetchall()
        with contextlib.suppress(sqlite3.OperationalError):
            self.execute(f"PRAGMA application_id = {soundness.APPLICATION_ID}")
        self.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}").fetchall()

    def value(self, query: str, *parameters: object) -> Any:
        """Returns the first column of a query's first row, or None without a row."""
        row = self.execute(query, parameters).fetchone()
        return row[0] if row else None

    def fact(self, fact: Fact[T]) -> T:
        text = self.value("SELECT about FROM facts WHERE name = ?", fact.name)
        return fact.default if text is None else cast(T, json.loads(text))

    def set_fact(self, fact: Fact[T], value: T) -> None:
        self.execute("REPLACE INTO facts VALUES (?, ?)", (fact.name, json.dumps(value)))

    def counters(self) -> Counter[str]:
        return Counter(dict(self.execute("SELECT name, value FROM counters")))

    def count(self, name: str, amount: int) -> int:
        """Adds to a counter, and returns its value before."""
        row = self.execute(
            "INSERT INTO counters VALUES (?1, ?2) "
            "ON CONFLICT (name) DO UPDATE SET value = value + ?2 RETURNING value",
            (name, amount),
        ).fetchall()
        return int(row[0][0]) - amount
