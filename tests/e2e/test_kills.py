"""Whenever the daemon is killed, the next one ends with what an undisturbed one would have."""

import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest
from support.commands import Shell
from support.faults import Witnessed, descendants, witness_build
from support.waiting import wait_for

KILLS = 100
BUGS = "abcdefghijklmnop"

# The function that a phase starts with, the files whose steps count from there, and about how many
# steps it has. support/warm.py does the counting.
PHASES = {
    "starting": ("started", ("database.py", "seen.py", "intake.py", "daemon/builds.py"), 400),
    "launching": ("Server.__init__", ("forkserver.py", "process.py"), 60),
    "draining": ("Intake._drain_batch", ("intake.py", "owed.py", "database.py", "rings.py"), 80),
    "checking": ("_run_batch", ("forkserver.py", "process.py", "loop.py"), 100),
    "confirming": ("Checker._confirm", ("forkserver.py", "symbolizer.py", "checker.py"), 200),
    "storing": ("ResultWriter.write", ("bugs.py", "database.py", "results.py"), 60),
    "writing": ("Catalog.contents", ("files.py", "tree.py"), 120),
    "stopping": ("Daemon.finish", ("daemon.py", "rings.py", "owed.py", "files.py"), 150),
}


class Warm(subprocess.Popen):
    def __init__(self, shell, builds, environment):
        super().__init__(
            [sys.executable, "-P", Path(__file__).parents[1] / "support" / "warm.py", *builds],
            cwd=shell.folder,
            env=shell.environment(environment),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.log = shell.folder / "daemons.log"

    def start(self, words, **kill):
        orders = {"words": words, "log": self.log, **kill}
        print(json.dumps(orders, default=str), file=self.stdin, flush=True)
        return int(self.stdout.readline())

    def status(self):
        return int(self.stdout.readline())


def symbolizers(folder):
    """They have no environment, so those of our daemons are told by where they were started."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.readlink(process / "cwd") == str(folder):
                found.append(process.name)
    return found


def tree(out):
    """The files of bugs, by name less the number that depends on the order of discovery."""
    files = [*out.glob("sidecar/bugs/*/*"), *out.glob("sidecar-*/crashes/*")]
    return sorted((file.parent.name, file.name.split(",", 1)[-1]) for file in files)


def essence(bugs):
    keys = ("id", "sanitizer", "kind", "function", "line", "state")
    return sorted(tuple(bug[key] for key in keys) for bug in bugs)


@contextlib.contextmanager
def trickle(campaign):
    """New patterns, all the while."""
    done = threading.Event()

    def feed():
        while not done.wait(0.02):
            campaign.execute(".")

    thread = threading.Thread(target=feed)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.timeout(900)
def test_a_hundred_kills_lose_nothing_and_leave_nothing(shell, programs):
    builds = (witness_build(programs, "asan"), witness_build(programs, "msan", "msan"))
    artifacts = shell.files("artifacts")
    flags = ["--once", "--leaks", "off", "--artifact-prefix", f"{artifacts}/"]
    chance, kills, firsts = random.Random(5), Counter(), ""
    fresh = iter(BUGS)

    with Witnessed(shell) as campaign, Warm(shell, builds, campaign.environment) as warm:
        words = campaign.command(*builds, flags=flags)
        for phase in itertools.cycle(PHASES):
            if kills.total() == KILLS:
                break
            # A new bug has files to write, and a known one is confirmed again by each daemon.
            crash = next(fresh, "") if phase == "writing" else "M" if phase == "confirming" else ""
            firsts += crash
            campaign.execute(f"..{crash}")
            campaign.save(".")
            after, places, steps = PHASES[phase]
            with trickle(campaign):
                warm.start(words, after=after, places=places, countdown=chance.randint(1, steps))
                status = warm.status()
            assert status in (0, -signal.SIGKILL), warm.log.read_text()[-3000:]
            kills[phase] += bool(status)
            # At every moment, and not only once a later daemon has tidied up.
            for bug in shell.bugs():
                assert Path(bug["input"]).read_text() in campaign.sent
                assert all("SUMMARY" in Path(report).read_text() for report in bug["reports"])
            for file in shell.out.glob("sidecar-*/crashes/*"):
                assert file.read_text() in campaign.sent
        assert min(kills[phase] for phase in PHASES) >= 8, kills

        wait_for(lambda: descendants(shell) == [warm.pid], "the forkservers to end by themselves")
        campaign.tap.close()
        warm.start(words)
        assert warm.status() == 0

    assert set(campaign.runs("asan")) == set(campaign.runs("msan")) == campaign.sent
    status = shell.json("status", "out")
    assert status["backlog"] == status["lost"] == 0
    assert status["executions"] == len(campaign.sent) - len(os.listdir(shell.out / "default/queue"))

    (shell.folder / "calm").mkdir()
    with contextlib.closing(Shell(shell.folder / "calm")) as calm, Witnessed(calm) as undisturbed:
        undisturbed.execute(firsts)
        undisturbed.save("..")
        undisturbed.tap.close()
        undisturbed.finish(*builds)
        assert essence(shell.bugs()) == essence(calm.bugs())
        assert len(calm.bugs()) == len(set(firsts)) > 8
        assert tree(shell.out) == tree(calm.out)
        assert sorted(os.listdir(shell.out / "sidecar")) == sorted(os.listdir(calm.out / "sidecar"))

    for folder in shell.out.glob("sidecar-*/crashes"):
        numbers = sorted(int(file.name[3:9]) for file in folder.iterdir())
        assert numbers == list(range(len(numbers)))
    assert len(os.listdir(artifacts)) >= len(set(firsts))
    assert not [*shell.out.rglob(".*"), *artifacts.glob(".*"), *shell.rings()]
    assert not descendants(shell)
    wait_for(lambda: not symbolizers(shell.folder), "the symbolizers to end")
