"""Runs inputs in forked children of a build: one for each input, or many in a harness or a loop."""

import ctypes
import itertools
import mmap
import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sidecar.bindings import disk, shim
from sidecar.execute.executor import Executor, Workspace
from sidecar.execute.process import Server, ServerGone
from sidecar.execute.recipe import Recipe
from sidecar.execute.scratch import remove, sweep
from sidecar.execute.startup import BY_HAND, start_server
from sidecar.model.errors import BuildError
from sidecar.model.work import (
    FULL_BATCH_BYTES,
    MAX_BATCH_INPUTS,
    MAX_INPUT_BYTES,
    Ending,
    Failure,
    Ran,
)

_ALONE_TIME_FACTOR = 2
_DETAILED_TIME_FACTOR = 10  # the slow unwinder runs at every allocation
_SERVER_DEATHS = 3  # in a row, before the input under way is blamed
_MAX_REPORT = 256 << 10
_KEPT_BYTES = 2 * FULL_BATCH_BYTES  # of the memory that a server shares, between batches


class ForkEngine:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._lock = threading.Lock()

    def learn(self, **changes: Any) -> None:
        """Replaces the recipe with a changed one, for every thread."""
        with self._lock:
            self.recipe = replace(self.recipe, **changes)

    def open(self, workspace: Workspace) -> Executor:
        return ForkExecutor(self, workspace)

    def state(self) -> Mapping[str, Any]:
        return {}


class ForkExecutor:
    """Keeps a quick and a detailed forkserver alive. `variables` go into their environment."""

    def __init__(
        self, engine: ForkEngine, workspace: Workspace, variables: Mapping[str, str] | None = None
    ) -> None:
        self._engine, self._workspace, self._variables = engine, workspace, variables or {}
        self._servers: dict[bool, Server] = {}  # by whether it is detailed
        self._directory: Path | None = None
        self._kept: set[str] = set()  # the files there that are no run's

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()
        if self._directory:
            remove(self._directory)
            self._directory = None

    def start(self) -> None:
        self._servers[False] = self._take_server(False)

    def run(self, inputs: Sequence[bytes], *, leaks: bool, slice_ms: int) -> Ran:
        return self._run(inputs, self._request(leaks, 1, slice_ms=slice_ms), detailed=False)

    def run_alone(self, data: bytes, *, leaks: bool, detailed: bool) -> Failure | None:
        factor = _DETAILED_TIME_FACTOR if detailed else _ALONE_TIME_FACTOR
        ran = self._run([data], self._request(leaks, factor, thorough=True), detailed=detailed)
        return next(iter(ran.failures), None)

    def _request(self, leaks: bool, time_factor: int, **fields: int) -> shim.Request:
        recipe = self._engine.recipe
        settings, warmup_ms = recipe.settings, recipe.warmup_ms
        if warmup_ms is None:  # start-up that each child repeats must not count against its input
            trial = shim.Request(timeout_ms=settings.startup_timeout, memory_mb=settings.memory)
            self._run([b"\n"], trial, detailed=False)
            taken = self._servers[False].shared.warmup_ms if False in self._servers else 0
            warmup_ms = taken if taken <= settings.startup_timeout else 0
            self._engine.learn(warmup_ms=warmup_ms)
        return shim.Request(
            leaks=leaks and recipe.leaks,
            timeout_ms=settings.timeout * time_factor,
            warmup_ms=warmup_ms * 2 * time_factor,
            memory_mb=settings.memory,
            **fields,
        )

    def _run(self, inputs: Sequence[bytes], request: shim.Request, *, detailed: bool) -> Ran:
        """Runs a batch, and then ever less of it while that kills the server or fills the disk."""
        scratch, deaths = self._workspace.scratch, 0
        while True:
            disk.require_room(scratch)
            server = self._take_server(detailed)
            try:
                ran = _run_batch(server, inputs, request)
            except ServerGone as gone:
                if gone.status == shim.EXIT_UNDELIVERED:
                    self.close()  # a target may have spoilt the directory, so take a new one
                deaths = deaths + 1 if len(inputs) == 1 else 0
                if deaths == _SERVER_DEATHS:
                    return self._blame_for_death(gone)
                inputs = inputs[: max(min(server.shared.current, len(inputs) - 1), 1)]
                continue
            self._servers[detailed] = server
            assert self._directory
            filled = not disk.has_room(scratch, disk.FOR_ANYTHING)
            if not sweep(self._directory, self._kept):
                self.close()
            disk.require_room(scratch)
            if ran.failures:
                disk.require_writable(scratch)
            # With room again after the sweep, it was the target's own files that filled the disk.
            if filled and ran.done > 1:
                inputs = inputs[: ran.done // 2]
            elif filled and ran.failures:
                return replace(ran, failures=[Failure(0, 0, Ending.OUT_OF_MEMORY, 0, "")])
            else:
                return ran

    def _blame_for_death(self, gone: ServerGone) -> Ran:
        disk.require_writable(self._workspace.scratch)
        if gone.status == shim.EXIT_UNDELIVERED:
            raise OSError(f"cannot write an input file in {self._workspace.scratch}") from gone
        if gone.status is None or gone.status >= 0:
            path = self._engine.recipe.build.path
            raise BuildError(f"The forkserver of {path} {gone}.", BY_HAND) from gone
        return Ran(1, [Failure(0, 0, Ending.SIGNALLED, -gone.status, "")], 0)

    def _take_server(self, detailed: bool) -> Server:
        """Takes it out of the table, as one that raises has closed itself; or starts one."""
        if detailed in self._servers:
            return self._servers.pop(detailed)
        workspace, input_name = self._workspace, Path(self._engine.recipe.target.input_name)
        if not self._directory:
            workspace.scratch.mkdir(exist_ok=True)
            self._directory = Path(tempfile.mkdtemp(dir=workspace.scratch, prefix=""))
        directory = self._directory
        for folder in reversed(input_name.parents):  # but never a removed OUT
            (directory / folder).mkdir(exist_ok=True)

        def launch(recipe: Recipe) -> Server:
            return Server(
                recipe.command(directory),
                {**recipe.environment(detailed=detailed), **self._variables},
                directory,
                recipe.setup(directory, detailed=detailed, background=workspace.background),
                randomize=recipe.randomize,
                seconds=recipe.settings.startup_timeout / 1000,
                cancel=workspace.cancel,
            )

        server, changes = start_server(self._engine.recipe, launch, workspace.scratch)
        self._engine.learn(**changes)
        self._kept = {*os.listdir(directory), input_name.parts[0]}
        return server


def _run_batch(server: Server, inputs: Sequence[bytes], request: shim.Request) -> Ran:
    """Hands the server as many inputs as fit its memory, and reads back what became of them."""
    shared, start = server.shared, ctypes.sizeof(shim.Shared)
    ends = list(itertools.accumulate(map(len, inputs[:MAX_BATCH_INPUTS])))
    while ends[-1] > MAX_INPUT_BYTES:
        ends.pop()
    count = request.count = len(ends)
    server.memory[start : start + ends[-1]] = b"".join(inputs[:count])
    shared.ends[:count], shared.request, shared.current = ends, request, 0
    server.go()
    if start + ends[-1] > _KEPT_BYTES:
        server.memory.madvise(mmap.MADV_REMOVE, _KEPT_BYTES)

    def printed(begin: int, end: int) -> str:
        size = max(min(end - begin, _MAX_REPORT), 0)
        return os.pread(server.reports, size, begin).decode(errors="surrogateescape")

    done = min(max(shared.done, 1), count)
    failures = [
        Failure(
            index=event.input,
            first_in_child=min(event.first_input, event.input),
            ending=Ending(event.ending % len(Ending)),
            signal=event.signal,
            reports=printed(event.report_start, event.report_end),
            stack=printed(event.report_end, event.stack_end),
            stderr=server.stderr,
        )
        for event in shared.events[: min(shared.event_count, MAX_BATCH_INPUTS)]
        if event.input < done
    ]
    return Ran(done, failures, shared.cpu_us / 1e6)
