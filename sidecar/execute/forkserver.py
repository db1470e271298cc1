"""Runs inputs in children of a build: one for each input, or many in a harness or a loop.

A child is a run from a snapshot where that can be, and a fork otherwise. One that runs alone is
always a fork.
"""

import base64
import ctypes
import itertools
import mmap
import os
import random
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sidecar.bindings import disk, shim
from sidecar.bindings.snapshot import SnapshotTally
from sidecar.execute.executor import Executor, Workspace
from sidecar.execute.frames import mend_frames
from sidecar.execute.process import Server, ServerGone
from sidecar.execute.recipe import Recipe
from sidecar.execute.scratch import Places, make_places, remove, sweep
from sidecar.execute.startup import BY_HAND, start_server
from sidecar.model.errors import BuildError
from sidecar.model.snapshots import SnapshotUse
from sidecar.model.work import (
    FULL_BATCH_BYTES,
    MAX_BATCH_INPUTS,
    MAX_INPUT_BYTES,
    Ending,
    Failure,
    Ran,
)

# Made-up inputs, unlike enough that no one fault of the target's is likely to take them all.
PROBES = (b"\n", b"0 sidecar probe\n" * 4, base64.b85encode(random.Random(0).randbytes(4096)))

_ALONE_TIME_FACTOR = 2
_DETAILED_TIME_FACTOR = 10  # the slow unwinder runs at every allocation
_SERVER_DEATHS = 3  # in a row, before the input under way is blamed
_LINGER_MS = 250
_BRIEF_MS = 250
_NOTABLE_WARMUP_MS = 20
_KEPT_BYTES = 2 * FULL_BATCH_BYTES  # of the memory that a server shares, between batches


class ForkEngine:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._lock = threading.Lock()
        self._tally = SnapshotTally()

    def learn(self, **changes: Any) -> None:
        """Replaces the recipe with a changed one, for every thread."""
        with self._lock:
            self.recipe = replace(self.recipe, **changes)

    def count(self, tally: SnapshotTally) -> None:
        with self._lock:
            self._tally.add(tally)

    def open(self, workspace: Workspace) -> Executor:
        return ForkExecutor(self, workspace)

    def state(self) -> Mapping[str, Any]:
        with self._lock:
            use = self._tally.use() if self.recipe.uses_snapshots else SnapshotUse("fork")
        return use._asdict()


class ForkExecutor:
    """Keeps a quick and a detailed forkserver alive. `variables` go into their environment."""

    def __init__(
        self, engine: ForkEngine, workspace: Workspace, variables: Mapping[str, str] | None = None
    ) -> None:
        self._engine, self._workspace, self._variables = engine, workspace, variables or {}
        self._path = engine.recipe.build.path
        self._servers: dict[bool, Server] = {}  # by whether it is detailed
        self._places: Places | None = None
        self._kept: set[str] = set()  # the files in its directory that are no run's

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()
        if self._places:
            remove(self._places.root)
            self._places = None

    def start(self) -> None:
        self._servers[False] = self._take_server(False)

    def run(
        self, inputs: Sequence[bytes], *, leaks: bool, slice_ms: int, limit_ms: int | None = None
    ) -> Ran:
        timeout_ms = limit_ms or self._engine.recipe.settings.timeout
        return self._run_warm(inputs, leaks, timeout_ms, 1, detailed=False, slice_ms=slice_ms)

    def run_alone(
        self, data: bytes, *, leaks: bool, detailed: bool, hangs: bool = False
    ) -> Failure | None:
        factor = _DETAILED_TIME_FACTOR if detailed else _ALONE_TIME_FACTOR
        ran = self._run_warm(
            *([data], leaks, self._engine.recipe.settings.timeout, factor),
            detailed=detailed,
            thorough=True,
            linger_ms=_LINGER_MS * hangs,
        )
        return next(iter(ran.failures), None)

    def _run_warm(
        self,
        inputs: Sequence[bytes],
        leaks: bool,
        timeout_ms: int,
        factor: int,
        *,
        detailed: bool,
        **fields: int,
    ) -> Ran:
        """Runs a batch, so that start-up which each child repeats does not count against an input.

        That time is learnt from the first inputs that end. Only if none does are others tried.
        """
        while True:
            recipe = self._engine.recipe
            request = shim.Request(
                leaks=leaks and recipe.leaks,
                timeout_ms=timeout_ms * factor,
                warmup_ms=(recipe.warmup_ms or 0) * 2 * factor,
                memory_mb=recipe.settings.memory,
                **fields,
            )
            ran = self._run(inputs, request, detailed=detailed)
            # An empty input may well return before that start-up.
            known, taken = recipe.warmup_ms, self._warmup_ms(detailed) if inputs[0] else None
            if known is None and taken is None and any(map(_has_timed_out, ran.failures)):
                self._engine.learn(warmup_ms=(taken := self._try_warming_up()))
                if taken > _NOTABLE_WARMUP_MS:
                    continue
            # The input may have been a slow one. But without a long start-up, no other would end.
            elif taken is not None and (known is None or taken < known < recipe.settings.timeout):
                self._engine.learn(warmup_ms=taken)
            return ran

    def _warmup_ms(self, detailed: bool) -> int | None:
        server = self._servers.get(detailed)
        is_known = (
            server and server.shared.warmup_ms <= self._engine.recipe.settings.startup_timeout
        )
        return int(server.shared.warmup_ms) if server and is_known else None

    def _try_warming_up(self) -> int:
        """Tells a slow start from an input that hangs: only the first holds up every input."""
        settings = self._engine.recipe.settings
        brief = min(settings.timeout, _BRIEF_MS)
        for data, timeout_ms in (
            *((x, brief) for x in PROBES),
            (PROBES[1], settings.startup_timeout),
        ):
            trial = shim.Request(timeout_ms=timeout_ms, memory_mb=settings.memory)
            self._run([data], trial, detailed=False)
            if (taken := self._warmup_ms(False)) is not None:
                return taken
        return 0

    def _run(self, inputs: Sequence[bytes], request: shim.Request, *, detailed: bool) -> Ran:
        """Runs a batch, and then ever less of it while that kills the server or fills the disk."""
        scratch, deaths = self._workspace.scratch, 0
        while True:
            disk.require_room(scratch)
            server = self._take_server(detailed)
            try:
                ran = _run_batch(server, inputs, request, self._mend)
            except ServerGone as gone:
                if gone.status == shim.EXIT_UNDELIVERED:
                    self.close()  # a target may have spoilt the directory, so take a new one
                deaths = deaths + 1 if len(inputs) == 1 else 0
                if deaths == _SERVER_DEATHS:
                    return self._blame_for_death(gone)
                inputs = inputs[: max(min(server.shared.current, len(inputs) - 1), 1)]
                continue
            self._servers[detailed] = server
            self._engine.count(server.shared.tally)
            if not ran.done:
                raise BuildError(f"The forkserver of {self._path} ran no input.", BY_HAND)
            assert self._places
            filled = not disk.has_room(scratch, disk.FOR_ANYTHING)
            if not sweep(self._places.directory, self._kept):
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
            raise OSError(f"An input file cannot be written in {self._workspace.scratch}") from gone
        if gone.status == shim.EXIT_UNSTARTED:
            raise BuildError(f"{self._path} ends before it takes its input.", BY_HAND) from gone
        if gone.status is None or gone.status >= 0:
            raise BuildError(f"The forkserver of {self._path} {gone}.", BY_HAND) from gone
        return Ran(1, [Failure(0, 0, Ending.SIGNALLED, -gone.status, "")], 0)

    def _take_server(self, detailed: bool) -> Server:
        """Takes it out of the table, as one that raises has closed itself; or starts one."""
        if detailed in self._servers:
            return self._servers.pop(detailed)
        workspace = self._workspace
        if not self._places:
            self._places = make_places(workspace.scratch, self._engine.recipe.target)
        places = self._places

        def launch(recipe: Recipe) -> Server:
            return Server(
                recipe.command(places),
                {**recipe.environment(places, detailed=detailed), **self._variables},
                places,
                recipe.setup(places, detailed=detailed, background=workspace.background),
                randomize=recipe.randomize,
                seconds=recipe.settings.startup_timeout / 1000,
                cancel=workspace.cancel,
            )

        server, changes = start_server(self._engine.recipe, launch, workspace.scratch)
        self._engine.learn(**changes)
        input_name = places.input.relative_to(places.directory)
        self._kept = {*os.listdir(places.directory), input_name.parts[0]}
        return server

    def _mend(self, text: str) -> str:
        assert self._places
        return mend_frames(text, self._places, self._engine.recipe.target.directory)


def _has_timed_out(failure: Failure) -> bool:
    return failure.ending is Ending.TIMED_OUT


def _run_batch(
    server: Server, inputs: Sequence[bytes], request: shim.Request, mend: Callable[[str], str]
) -> Ran:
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

    # The server sets it last, when no child is left to scribble. A source may have had no input.
    done = min(max(shared.done, bool(shared.setup.source_path)), count)
    failures = [
        Failure(
            index=event.input,
            first_in_child=min(event.first_input, event.input),
            ending=Ending(event.ending % len(Ending)),
            signal=event.signal,
            reports=mend(server.printed(event.report_start, event.report_end)),
            stack=mend(server.printed(event.report_end, event.stack_end)),
            stderr=server.stderr,
        )
        for event in shared.events[: min(shared.event_count, MAX_BATCH_INPUTS)]
        if event.input < done
    ]
    return Ran(done, failures, shared.cpu_us / 1e6)
