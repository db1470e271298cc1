"""The seam for ways to run a build. sidecar/plugins.py chooses among them."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from sidecar.execute.recipe import Recipe
from sidecar.model.work import Failure, Ran


class Cancel:
    """A flag that, once set, ends every wait of the executors that were given it."""

    def __init__(self) -> None:
        self.fd = os.eventfd(0, os.EFD_CLOEXEC)

    def set(self) -> None:
        os.eventfd_write(self.fd, 1)

    def close(self) -> None:
        os.close(self.fd)


@dataclass(frozen=True)
class Workspace:
    scratch: Path  # in which each executor makes a folder of its own
    cancel: Cancel | None = None
    background: bool = False  # take only CPU time that nobody else wants


class Executor(Protocol):
    """Runs inputs on one build, for one thread.

    It raises BuildError if the build cannot be run, OSError if the disk is too full for a run to
    mean anything, and Cancelled. It may be used again after any of them.
    """

    def start(self) -> None:
        """Starts the build now, which the first run would otherwise do."""

    def run(
        self, inputs: Sequence[bytes], *, leaks: bool, slice_ms: int, limit_ms: int | None = None
    ) -> Ran:
        """Runs the first input and those after it, as cheaply as can be, until the slice is over.

        Each input below `done` that has no failure ran clean. `limit_ms` replaces the timeout.
        """

    def run_alone(
        self, data: bytes, *, leaks: bool, detailed: bool, hangs: bool = False
    ) -> Failure | None:
        """Runs one input in a fresh process, with more time. `detailed` asks for whole stacks.

        One that `hangs` is stopped soon after its last report.
        """

    def close(self) -> None:
        """Ends its processes, and removes its files."""


class Engine(Protocol):
    """One way to run one build. Threads share it, and each opens an executor of its own."""

    @property
    def recipe(self) -> Recipe:
        """The build's recipe, with what the executors have learnt by trying it."""

    def open(self, workspace: Workspace) -> Executor: ...

    def state(self) -> Mapping[str, Any]:
        """Returns what `status` is to show, as fields of model.build.BuildRecord."""


Engines = Callable[[Recipe], Engine]


class Executors:
    """One thread's executors, each opened at its first use."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._open: dict[Engine, Executor] = {}

    def of(self, engine: Engine) -> Executor:
        if engine not in self._open:
            self._open[engine] = engine.open(self.workspace)
        return self._open[engine]

    def close(self, *, but: Collection[Engine] = ()) -> None:
        for engine in [engine for engine in self._open if engine not in but]:
            self._open.pop(engine).close()
