"""A fault of ours, or of a tool of ours, loses nothing and is told for what it is."""

import contextlib
import errno
import os
import sqlite3
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.programs import tool
from support.waiting import wait_for

from sidecar.bindings.symbolizer import Symbolizer
from sidecar.model.crash import Frame
from sidecar.model.errors import Cancelled, explain, is_of_the_disk
from sidecar.model.work import Input, Lane
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_a_bug_gets_its_names_under_its_id_once_the_symbolizer_works_again(shell, programs):
    (broken := shell.folder / "broken").touch()
    text = f'[ -e {broken} ] || exec {tool("llvm-symbolizer-19")} "$@"'
    variables = {"SIDECAR_SYMBOLIZER": script(shell.folder / "symbolizer", text)}
    shell.files("out/default/queue", b".", b"H")
    asan = programs.build("odd.c", "asan")
    shell.start("sidecar", "attach", "out", "-w", asan, "--", "@@", env=variables)
    bare = [bug["id"] for bug in shell.wait_for_bugs(None)]  # UBSan's report, and ASan's
    shell.wait_for_status(lambda now: "llvm-symbolizer has failed" in "".join(now["warnings"]))
    broken.unlink()
    wait_for(lambda: [bug["function"] for bug in shell.bugs()] == ["overflow"])
    assert shell.bugs()[0]["id"] in bare and shell.bugs()[0]["state"] == "open"
    shell.wait_for_status(lambda now: not now["warnings"])


def test_closing_does_not_wait_for_a_symbolizer_that_hangs(tmp_path, monkeypatch):
    asked = tmp_path / "asked"
    text = f"read question; : >{asked}; exec /bin/sleep 3600"
    monkeypatch.setenv("SIDECAR_SYMBOLIZER", script(tmp_path / "symbolizer", text))
    monkeypatch.setattr("sidecar.bindings.symbolizer._ANSWER_SECONDS", 3600)
    symbolizer = Symbolizer()
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(symbolizer.look_up, Frame(sys.executable, 0))
        wait_for(asked.exists)
        symbolizer.close()
        assert isinstance(answer.exception(), Cancelled)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("number", "words"),
    [
        (errno.ENOSPC, "disk"),
        (errno.EMFILE, "ulimit -n"),
        (errno.ENOMEM, "memory"),
        (errno.EAGAIN, "-u"),
    ],
)
def test_an_error_of_the_system_gets_its_own_remedy(number, words):
    error = OSError(number, os.strerror(number))
    assert words in explain(error).partition(". ")[2]
    assert is_of_the_disk(error) == ("disk" in explain(error)) == (number == errno.ENOSPC)


@pytest.mark.quick
def test_no_checkpoint_runs_unless_the_write_lock_is_held(tmp_path):
    """SQLite's WAL-reset bug needs a commit beside a checkpoint."""
    path, locked = tmp_path / "store", []
    with (
        contextlib.closing(Database(path, create=True)) as database,
        contextlib.closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as other,
    ):

        def try_writing(statement):
            if "checkpoint" in statement:
                try:
                    other.executescript("BEGIN IMMEDIATE; ROLLBACK")
                except sqlite3.OperationalError:
                    locked.append(True)
                else:
                    locked.append(False)

        assert database.value("PRAGMA wal_autocheckpoint") == 0
        database._connection.set_trace_callback(try_writing)
        for _ in range(20):
            OwedLog(database).append(Lane.REST, [Input(bytes(1 << 20), "test")])
            assert (tmp_path / "store-wal").stat().st_size < 6 << 20
        database.give_back_space(urgently=True)
        assert (tmp_path / "store-wal").stat().st_size < 64 << 10
    assert len(locked) > 3 and all(locked)


_AS_ANOTHER_USER = """
import os, sys, tempfile, encodings.utf_8_sig
import sidecar.cli.main as cli, sidecar.report.markdown, rich._emoji_codes
import sidecar.cli.commands.status, sidecar.cli.commands.report, sidecar.cli.commands.bugs
for words in (["status"], ["bugs"], ["report"]) * 2:
    sys.argv = ["sidecar", *words, os.environ["OUT"]]
    assert cli._run() == 0
    if words == ["report"] and not os.getuid():  # only now, as Python's own files may be root's
        os.setuid(65534)
"""


def test_another_user_reads_the_status_and_casr_finds_what_it_needs(shell, programs):
    with tempfile.TemporaryDirectory() as top:
        os.chmod(top, 0o755)
        shell.out = Path(top, "out")
        (queue := shell.out / "default" / "queue").mkdir(parents=True)
        (queue / "id:000000").write_bytes(b"H")
        daemon = shell.start(
            "sidecar", "attach", shell.out, "-w", programs.build("odd.c", "asan"), "--", "@@"
        )
        (bug,) = shell.wait_for_bugs("overflow")
        for is_running in (True, False):
            queue.parent.chmod(0)  # afl-fuzz keeps its instance to itself
            said = shell.run(
                sys.executable, "-c", _AS_ANOTHER_USER, env={"OUT": str(shell.out)}
            ).stdout
            queue.parent.chmod(0o700)
            assert said.count(f"For one in full: sidecar bugs {shell.out} {bug['id']}") == 2
            assert said.count("daemon running") == 2 * is_running
            daemon.stop()

        # casr-afl reads these two in every folder, and wants an ELF file as the first word.
        for folder in shell.out.glob("sidecar*"):
            program = (folder / "cmdline").read_text().split()[0]
            assert (
                Path(program).read_bytes().startswith(b"\x7fELF") and (folder / "crashes").is_dir()
            )
