"""Decides, without writing, whether a database is a store that this release may use."""

import sqlite3
from pathlib import Path

from sidecar.model.errors import SetupError

FORMAT_VERSION = 3
APPLICATION_ID = 0x53444352

# Above this, reading the whole owed log would hold up every start and every question.
_READ_WHOLE_BYTES = 256 << 20
_TABLES_WITH_JSON = ("facts", "builds", "taps", "bugs", "evidence")


def damaged(path: Path, why: object) -> SetupError:
    return SetupError(
        f"{path} is damaged ({why}). It was left as it is. Move {path.parent} and its sidecar-* "
        "neighbours aside, and `sidecar attach` will check the saved inputs again."
    )


def check_length(path: Path) -> None:
    """Refuses a file that was cut short, which SQLite would pad, or take for a new one if empty."""
    size = path.stat().st_size
    if not size or size % 512:
        raise damaged(path, "it does not end with a whole page")


def check_content(connection: sqlite3.Connection, path: Path, *, trusted: bool) -> None:
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if application != APPLICATION_ID or version < 1:
        raise damaged(path, "it is not a store of ours")
    if version > FORMAT_VERSION:
        raise SetupError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "It was left as it is; upgrade fuzz-sidecar."
        )
    if trusted:
        return
    size = path.stat().st_size
    if size % connection.execute("PRAGMA page_size").fetchone()[0]:
        raise damaged(path, "it does not end with a whole page")
    scopes = ["1"]  # everything, up to the first fault
    if size > _READ_WHOLE_BYTES:
        tables = "SELECT quote(name) FROM sqlite_master WHERE type = 'table' AND name != 'owed'"
        scopes = [name for (name,) in connection.execute(tables)]
    for scope in scopes:
        (verdict,) = connection.execute(f"PRAGMA quick_check({scope})").fetchone()
        if verdict != "ok":
            raise damaged(path, verdict.splitlines()[-1])
    for table in _TABLES_WITH_JSON:
        if connection.execute(f"SELECT 1 FROM {table} WHERE NOT json_valid(about)").fetchone():
            raise damaged(path, f"a row of {table} cannot be read")
