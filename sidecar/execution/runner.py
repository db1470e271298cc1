"""Runs inputs on one build, keeping its forkservers alive."""

import contextlib
import os
import re
import signal
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sidecar.bindings import shim
from sidecar.execution import room
from sidecar.execution.forkserver import Cancel, Forkserver, ServerGone
from sidecar.execution.recipe import Recipe
from sidecar.execution.scratch import remove, sweep
from sidecar.execution.switching import Gear
from sidecar.model.build import Build, Style
from sidecar.model.errors import BuildError
from sidecar.model.text import printable
from sidecar.model.work import Ending, Failure, Ran

_ALONE_TIME_FACTOR = 2
_DETAILED_TIME_FACTOR = 10  # the slow unwinder runs at every allocation
_SERVER_DEATHS = 3  # in a row, before the input under way is blamed
_BY_HAND = "Check that it runs by hand."


class _Way(NamedTuple):
    """What a forkserver is started for."""

    detailed: bool
    gear: Gear | None = None


class BuildRunner:
    """A model.work.Runner for one thread. Raises BuildError if the build cannot be run, and
    OSError if the disk is too full for a run to mean anything."""

    def __init__(
        self,
        recipe: Recipe,
        scratch: Path,
        *,
        cancel: Cancel | None = None,
        background: bool = False,
    ) -> None:
        self._recipe = recipe
        self._scratch = scratch
        self._cancel = cancel
        self._background = background
        self._directory: Path | None = None
        self._servers: dict[_Way, Forkserver] = {}
        self._kept: set[str] = set()
        self._style = recipe.build.style  # of its servers

    def __enter__(self) -> "BuildRunner":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()
        if self._directory:
            remove(self._directory)
            self._directory = None

    def start(self) -> None:
        if (way := self._usual_way) not in self._servers:
            self._servers[way] = self._start(way)

    @property
    def _usual_way(self) -> _Way:
        return _Way(False, self._recipe.switch.gear if self._recipe.switch else None)

    def run(self, inputs: Sequence[bytes], *, leaks: bool, slice_ms: int) -> Ran:
        self._follow_style()
        request = self._request(leaks, 1)
        request.slice_ms = slice_ms
        return self._run(inputs, request, detailed=False)

    def run_alone(self, data: bytes, *, leaks: bool, detailed: bool) -> Failure | None:
        request = self._request(leaks, _DETAILED_TIME_FACTOR if detailed else _ALONE_TIME_FACTOR)
        request.thorough = True
        detailed |= self._recipe.build.light  # whose other server has another nonce for its tokens
        return next(iter(self._run([data], request, detailed=detailed).failures), None)

    def needs_main(self, data: bytes, *, leaks: bool) -> bool:
        recipe = self._recipe
        if recipe.build.skips_main:
            other = recipe.through_main()
            with BuildRunner(other, self._scratch, cancel=self._cancel) as runner:
                if not runner.run_alone(data, leaks=leaks, detailed=False):
                    recipe.target, recipe.build, recipe.warmup_ms = other.target, other.build, None
        return self._follow_style()

    def _follow_style(self) -> bool:
        """Returns whether it had changed, here or in another runner."""
        changed, self._style = self._style is not self._recipe.build.style, self._recipe.build.style
        if changed:
            self.close()
        return changed

    def _request(self, leaks: bool, time_factor: int) -> shim.Request:
        recipe = self._recipe
        if recipe.warmup_ms is None:
            recipe.warmup_ms = self._measure_warmup()
        return shim.Request(
            leaks=leaks and recipe.leaks,
            timeout_ms=recipe.settings.timeout * time_factor,
            warmup_ms=recipe.warmup_ms * 2 * time_factor,
            memory_mb=recipe.settings.memory,
        )

    def _measure_warmup(self) -> int:
        """Start-up that each child repeats must not count against its first input."""
        settings = self._recipe.settings
        request = shim.Request(timeout_ms=settings.startup_timeout, memory_mb=settings.memory)
        self._run([b"\n"], request, detailed=False)
        server = self._servers.get(self._usual_way)
        return server.warmup_ms if server and server.warmup_ms <= settings.startup_timeout else 0

    def _run(self, inputs: Sequence[bytes], request: shim.Request, *, detailed: bool) -> Ran:
        if not (switch := self._recipe.switch):
            return self._run_in(_Way(detailed), inputs, request)
        for way in [w for w in self._servers if w.gear and w.gear.heap_gb < switch.gear.heap_gb]:
            self._servers.pop(way).close()
        return switch.run(
            lambda gear, some: self._run_in(_Way(detailed, gear), some, request),
            inputs,
            may_sample=request.slice_ms > 0 and not self._background,
        )

    def _run_in(self, way: _Way, inputs: Sequence[bytes], request: shim.Request) -> Ran:
        deaths = 0
        while True:
            room.require_room(self._scratch)
            # Out of the table while it runs, as a server that raises has closed itself.
            server = self._servers.pop(way, None) or self._start(way)
            try:
                ran = server.run(inputs, request)
            except ServerGone as gone:
                if gone.status == shim.EXIT_UNDELIVERED:
                    self.close()  # a target may have spoilt the directory, so take a new one
                deaths = deaths + 1 if len(inputs) == 1 else 0
                if deaths == _SERVER_DEATHS:
                    return self._blame_for_death(gone)
                inputs = inputs[: min(max(gone.current, 1), max(len(inputs) - 1, 1))]
                continue
            self._servers[way] = server
            assert self._directory
            filled = not room.has_room(self._scratch, room.FOR_ANYTHING)
            if not sweep(self._directory, self._kept):
                self.close()
            room.require_room(self._scratch)
            if ran.failures:
                room.require_writable(self._scratch)
            # With room again after the sweep, it was the target's own files that filled the disk.
            if filled and ran.done > 1:
                inputs = inputs[: ran.done // 2]
            elif filled and ran.failures:
                return replace(ran, failures=[Failure(0, 0, Ending.OUT_OF_MEMORY, 0, "")])
            else:
                return ran

    def _blame_for_death(self, gone: ServerGone) -> Ran:
        room.require_writable(self._scratch)
        if gone.status == shim.EXIT_UNDELIVERED:
            raise OSError(f"cannot write an input file in {self._scratch}") from gone
        if gone.status is None or gone.status >= 0:
            raise BuildError(
                f"The forkserver of {self._recipe.build.path} {gone}.", _BY_HAND
            ) from gone
        return Ran(1, [Failure(0, 0, Ending.SIGNALLED, -gone.status, "")], 0)

    def _start(self, way: _Way) -> Forkserver:
        if not self._directory:
            self._scratch.mkdir(exist_ok=True)
            self._directory = Path(tempfile.mkdtemp(dir=self._scratch, prefix=""))
        recipe = self._recipe
        try:
            server = self._launch(way)
        except ServerGone as gone:
            server = self._start_another_way(gone, way)
        if server.threads > 1 and recipe.build.style is Style.HARNESS and not recipe.late_start:
            server.close()  # its children would lack the threads that it started
            recipe.late_start = True
            return self._start(way)
        self._kept = {*os.listdir(self._directory), Path(recipe.target.input_name).parts[0]}
        return server

    def _launch(self, way: _Way) -> Forkserver:
        assert self._directory
        variables = way.gear.variables() if way.gear else {}
        launch = self._recipe.launch(
            self._directory, variables, detailed=way.detailed, background=self._background
        )
        return Forkserver(launch, self._cancel)

    def _start_another_way(self, gone: ServerGone, way: _Way) -> Forkserver:
        recipe = self._recipe
        room.require_writable(self._scratch)
        if gone.status in (-signal.SIGKILL, -signal.SIGTERM):  # from outside, so not its own fault
            with contextlib.suppress(ServerGone):
                return self._launch(way)
        if recipe.randomize and _looks_like_layout_fault(gone):
            recipe.randomize = False
            with contextlib.suppress(ServerGone):
                return self._launch(way)
            recipe.randomize = True
        if (build := recipe.build).deferred and gone.status is not None:
            recipe.build = replace(build, deferred=False)  # it ends before its __AFL_INIT
            with contextlib.suppress(ServerGone):
                return self._launch(way)
            recipe.build = build
        raise _explain(recipe.build, gone) from gone


def _looks_like_layout_fault(gone: ServerGone) -> bool:
    """Older runtimes die at random where addresses have more than 28 random bits."""
    killed = gone.status is not None and gone.status < 0
    return killed or bool(re.search("DEADLYSIGNAL|FATAL|[Ss]hadow memory", gone.stderr))


def _explain(build: Build, gone: ServerGone) -> BuildError:
    lines = [line.strip() for line in gone.stderr.splitlines() if re.search(r"\w", line)]
    telling = [line for line in lines if re.search("Sanitizer: |error while loading", line)]
    said = f': "{printable((telling or lines[::-1])[0][:200])}"' if lines else ""
    if "MemorySanitizer: use-of-uninit" in gone.stderr:
        remedy = "MSan needs every library instrumented, the C++ library too."
    elif re.search("DEADLYSIGNAL|[Ss]hadow memory|unexpected memory mapping", gone.stderr):
        remedy = (
            "Turning address randomisation off did not help. If it fails by hand too, try "
            "`sysctl vm.mmap_rnd_bits=28` or a newer compiler."
        )
    elif "error while loading shared libraries" in gone.stderr:
        remedy = "Install that library, or name its folder in LD_LIBRARY_PATH."
    elif "not ready in time" in str(gone):
        remedy = "If its start-up is that slow, raise --startup-timeout."
    else:
        remedy = _BY_HAND
    return BuildError(f"{build.path} {gone} before it took an input{said}.", remedy)
