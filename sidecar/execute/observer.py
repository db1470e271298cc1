"""Runs one input to see what a build does with it: whether it reads it, and which code it runs."""

import ctypes
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sidecar.bindings import shim
from sidecar.execute.executor import Workspace
from sidecar.execute.forkserver import ForkEngine, ForkExecutor
from sidecar.execute.frames import listed_libraries
from sidecar.execute.process import Server
from sidecar.execute.recipe import Recipe
from sidecar.model.work import Ending, Failure

MAX_BYTES = shim.BREAKPOINTS_AT
_TIMEOUT_MS = 500  # at most; a run that takes longer tells nothing here, and is checked elsewhere
_FIRST_MAPPING = re.compile(r"(?m)^([0-9a-f]+)-\S+ \S+ 0+ \S+ \d+ +(/.*)$")

# By file: its functions' offsets from the file's start in memory, and their names.
Functions = Mapping[Path, Mapping[int, str]]


@dataclass(frozen=True)
class Observation:
    failure: Failure | None
    status: int  # of its exit
    has_read: bool
    stderr: str
    libraries: Sequence[Path]  # loaded at its end, or closed before
    reached: frozenset[str] | None  # among the functions asked for; None if that cannot be told
    missing: str = ""  # a relative path that it failed to find, and after which it opened no file
    went_on: bool = False  # to further functions, after that

    @property
    def has_finished(self) -> bool:
        """Whether the program ended by itself, without a fatal report."""
        failure = self.failure
        return not failure or (failure.ending is Ending.RETURNED and "==" not in failure.reports)


class Observer(ForkExecutor):
    def __init__(self, recipe: Recipe, workspace: Workspace) -> None:
        super().__init__(ForkEngine(replace(recipe, is_observed=True)), workspace)
        self._libraries: list[Path] = []

    def observe(self, data: bytes, functions: Functions | None = None) -> Observation:
        """Runs an input of up to MAX_BYTES, with a breakpoint on each of `functions`."""
        server = self._servers[False] = self._take_server(False)
        recipe = self._engine.recipe
        # A child that starts afresh has other addresses than its server.
        names = _locate(server, functions) if functions and not recipe.fresh_start else {}
        start = ctypes.sizeof(shim.Shared) + shim.BREAKPOINTS_AT
        points = (shim.Breakpoint * len(names))(*map(shim.Breakpoint, names))
        server.memory[start : start + ctypes.sizeof(points)] = bytes(points)
        request = shim.Request(
            timeout_ms=min(recipe.settings.timeout, _TIMEOUT_MS),
            warmup_ms=2 * (recipe.warmup_ms or 0) + len(names) // 20,
            memory_mb=recipe.settings.memory,
            observe=True,
            breakpoints=len(names),
        )
        self._libraries = []
        failure = next(iter(self._run([data], request, detailed=False).failures), None)
        if self._servers.get(False) is not server:  # it died, and took the answers along
            return Observation(
                failure or Failure(0, 0, Ending.SIGNALLED, 0, ""), 0, True, "", (), None
            )
        points = type(points).from_buffer_copy(server.memory, start)
        reached = frozenset(
            name for name, p in zip(names.values(), points, strict=True) if p.reached
        )
        # After a failure in the start-up, the entry itself is still to come.
        shared, hits = server.shared, sum(point.reached for point in points)
        return Observation(
            *(failure, shared.exit_status, bool(shared.input_read), server.stderr, self._libraries),
            reached=reached if names else None,
            missing=os.fsdecode(shared.missing),
            went_on=hits - shared.reached_before_open > (not shared.reached_before_open),
        )

    def _mend(self, text: str) -> str:
        assert self._places
        self._libraries += listed_libraries(
            text, self._places, self._engine.recipe.target.directory
        )
        return super()._mend(text)


def _locate(server: Server, functions: Functions) -> dict[int, str]:
    """Returns the names by their addresses in a server, in ascending order."""
    try:
        mappings = os.fsdecode(Path(f"/proc/{server.pid}/maps").read_bytes())
    except OSError:
        return {}
    starts = {path: int(start, 16) for start, path in reversed(_FIRST_MAPPING.findall(mappings))}
    located = [
        (start + offset, name)
        for file, names in functions.items()
        if (start := starts.get(os.path.realpath(file)))
        for offset, name in names.items()
    ]
    return dict(sorted(located)[: shim.BREAKPOINTS])
