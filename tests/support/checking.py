"""Checks inputs on a build inside the test's own process, as one of the daemon's workers does."""

import contextlib
import os
from pathlib import Path

from sidecar.check.checker import Checker
from sidecar.execute.builds import inspect_build
from sidecar.execute.executor import Executors, Workspace
from sidecar.model.job import Checked
from sidecar.model.settings import Settings
from sidecar.model.target import Target
from sidecar.model.work import Input
from sidecar.plugins import engine_for

LIBFUZZER = ("-DHARNESS", "-fsanitize=fuzzer")
OWN_MAIN = ("-DHARNESS", "-DWITH_MAIN")


class Bench:
    """An input's source is its index in the call of `check`. `args` may be a whole Target."""

    def __init__(self, path, folder, args=(), **settings):
        settings = Settings(out=folder, builds=(path,), **settings)
        self.build = inspect_build(path, reuse=settings.reuse)
        target = args if isinstance(args, Target) else Target(args)
        self.scratch = folder / "scratch"
        self.checker = Checker(self.build, target, settings, engine_for)
        self.executors = Executors(Workspace(self.scratch))

    @property
    def executor(self):
        return self.executors.of(self.checker.engine)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.executors.close()
        self.checker.close()

    def check(self, *contents, leaks=False):
        inputs = [Input(data, str(index)) for index, data in enumerate(contents)]
        total = Checked()
        while rest := inputs[total.done :]:
            total.add(self.checker.check(rest, self.executors, leaks=leaks))
        return total

    def found(self, *contents, leaks=False):
        return findings(self.check(*contents, leaks=leaks))


def findings(checked):
    """Sorted (index, kind, function) for each crash, and with no function for each stall."""
    crashes = [
        (int(crash.input.source), crash.fault.report.kind, crash.fault.signature.function)
        for crash in checked.crashes
    ]
    stalls = [(int(stall.input.source), stall.kind, None) for stall in checked.stalls]
    return sorted(crashes + stalls, key=lambda finding: finding[:2])


def processes_of(program):
    """The pids of the living processes that run `program`."""
    pids = []
    for link in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.path.samefile(link / "exe", program):
                pids.append(int(link.name))
    return pids
