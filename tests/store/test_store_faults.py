"""A store that cannot be trusted is refused, and left as it is."""

import contextlib
import random
import shutil
import sqlite3

import pytest
from support.campaigns import afl_fuzz
from support.commands import Shell
from support.faults import Witnessed, witness_build

from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.store import soundness
from sidecar.store.database import Database

PAGE = 4096


@pytest.fixture(scope="module")
def sound(programs, tmp_path_factory):
    """The store of a campaign with bugs and saved inputs."""
    shell = Shell(tmp_path_factory.mktemp("sound"))
    with contextlib.closing(shell), Witnessed(shell) as campaign:
        campaign.save("ab" + "." * 2000)
        campaign.finish(witness_build(programs, "asan"))
    return campaign.campaign.store


@pytest.fixture
def store(sound, shell):
    path = Campaign.at(shell.out).store
    path.parent.mkdir(parents=True)
    return shutil.copy(sound, path)


def change(store, statement):
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def spoil_page(store, table):
    ((page,),) = change(store, f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
    with store.open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(random.Random(1).randbytes(PAGE))


def make_foreign(store):
    store.unlink()
    change(store, "CREATE TABLE recipes (name)")


def leave_newer_in_journal(store):
    """As a newer daemon does that is killed."""
    journal = store.with_name(f"{store.name}-wal")
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as connection:
        connection.execute("PRAGMA user_version = 99")
        left = {path: path.read_bytes() for path in (store, journal)}
    for path, content in left.items():
        path.write_bytes(content)


def cut(store, size):
    store.write_bytes(store.read_bytes()[:size])


FAULTS = {
    "newer": lambda store: change(store, "PRAGMA user_version = 99"),
    "newer in its journal": leave_newer_in_journal,
    "truncated": lambda store: cut(store, -5 * PAGE),
    "truncated within a page": lambda store: cut(store, -512),
    "empty": lambda store: cut(store, 0),
    "garbage": lambda store: store.write_bytes(random.Random(1).randbytes(8 * PAGE)),
    "page of the log": lambda store: spoil_page(store, "owed"),
    "page of the evidence": lambda store: spoil_page(store, "bug_inputs"),
    "row": lambda store: change(store, "UPDATE builds SET about = substr(about, 9)"),
    "table missing": lambda store: change(store, "DROP TABLE taps"),
    "foreign": make_foreign,
}


def contents(store):
    """Of the file and its journal. The journal's index holds nothing of its own."""
    files = (path for path in store.parent.glob(f"{store.name}*") if "-shm" not in path.name)
    return {path.name: path.read_bytes() for path in files}


def expected(fault):
    return "upgrade fuzz-sidecar" if fault.startswith("newer") else "is damaged"


@pytest.mark.parametrize("fault", FAULTS)
def test_neither_a_reader_nor_a_writer_opens_it(store, fault):
    FAULTS[fault](store)
    before = contents(store)
    for create in (False, True):
        with pytest.raises(SetupError, match=expected(fault)):
            Database(store, create=create)
        assert contents(store) == before


@pytest.mark.parametrize("fault", ["newer in its journal", "page of the log"])
def test_every_command_says_so_in_one_line(shell, programs, store, fault):
    FAULTS[fault](store)
    before = contents(store)
    build, seeds = witness_build(programs, "asan"), shell.files("seeds", b"seed")
    fuzzer = afl_fuzz(programs.build("quiet.c", "afl"), seeds=seeds)
    for words in (
        ("attach", "out", "-w", build),
        ("run", "-w", build, "--", *fuzzer),
        ("status", "out"),
        ("bugs", "out"),
    ):
        said = shell.refuses(*words)
        assert str(store) in said and expected(fault) in said and "left as it is" in said
        assert contents(store) == before
    assert not (shell.out / "default").exists()


def test_a_store_too_large_to_read_whole_is_still_searched_outside_its_log(store, monkeypatch):
    monkeypatch.setattr(soundness, "_READ_WHOLE_BYTES", 0)
    Database(store, create=False).close()
    spoil_page(store, "bug_inputs")
    with pytest.raises(SetupError, match="is damaged"):
        Database(store, create=False)
