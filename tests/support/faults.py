"""A campaign whose inputs a test chooses, on builds that write down every input they are given."""

import contextlib
import itertools
import os
from pathlib import Path

from sidecar.model.campaign import Campaign
from support.campaigns import with_builds
from support.checking import OWN_MAIN
from support.tap import Tap
from support.waiting import wait_for

_MARK = "WITNESS"


def witness_build(programs, name, kind="asan-only", flags=OWN_MAIN):
    return programs.build("witness.c", kind, f'-DBUILD="{name}"', *flags)


def descendants(shell):
    """The pids of the living processes that inherited the campaign's environment."""
    mark, found = f"{_MARK}={shell.folder}/".encode(), []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark in (process / "environ").read_bytes():
                found.append(int(process.name))
    return found


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]


class Witnessed:
    """tests/targets/witness.c says what an input does. `tap` stands in for a fuzzer."""

    def __init__(self, shell, **tap):
        self.shell = shell
        self.campaign = Campaign.at(shell.out)
        self.environment = {_MARK: str(shell.folder / "witness")}
        self.gate = shell.folder / "witness.gate"
        self.tap = Tap(self.campaign, **tap)
        self.sent = set()
        # Pairs from two small sets, so that soon no edge is rare.
        self._patterns = (
            (1 + number % 8, 10 + number // 8 % 64, 100 + number // 512)
            for number in itertools.count()
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tap.close()

    def command(self, *builds, flags=()):
        return ["attach", self.shell.out, *with_builds(*builds), "--no-spare", *flags, "--", "@@"]

    def attach(self, *builds, flags=(), env=None):
        words = self.command(*builds, flags=flags)
        daemon = self.shell.start("sidecar", *words, env={**self.environment, **(env or {})})
        wait_for(lambda: "daemon started" in daemon.output or daemon.poll() is not None)
        assert daemon.poll() is None, daemon.output
        return daemon

    def finish(self, *builds, status=0):
        self.shell.sidecar(
            *self.command(*builds, flags=["--once"]), env=self.environment, status=status
        )

    def _next(self, first):
        name = f"{first}{len(self.sent)}"
        self.sent.add(name)
        return name

    def execute(self, firsts, *, size=0):
        """One execution with a new pattern for each of `firsts`. Returns the inputs' names."""
        names = [self._next(first) for first in firsts]
        for name in names:
            self.tap.run(name.encode().ljust(size), next(self._patterns))
        return set(names)

    def save(self, firsts):
        """The same for queue entries."""
        queue = self.shell.out / "default" / "queue"
        queue.mkdir(parents=True, exist_ok=True)
        names = [self._next(first) for first in firsts]
        for name in names:
            (queue / ".unfinished").write_text(name)
            os.rename(queue / ".unfinished", queue / f"id:{name[1:]:0>6}")
        return set(names)

    def runs(self, build):
        """The names of the inputs that a build was given, in order."""
        path = self.shell.folder / f"witness.{build}"
        return path.read_text().split() if path.exists() else []

    def wait_for_runs(self, build, names=None):
        wait_for(lambda: (names or self.sent) <= set(self.runs(build)), f"the checks on {build}")

    def functions(self):
        return sorted(bug["function"] for bug in self.shell.bugs())
