"""Gives turns to the search in one trace or taint build. native/search/area.h has the contract."""

import array
import contextlib
import ctypes
import itertools
import math
import mmap
import os
import random
import re
import struct
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sidecar.bindings.files import SEARCH, installed_file
from sidecar.directed import area
from sidecar.directed.area import Task
from sidecar.directed.graph import Graph
from sidecar.execute.builds import inspect_binary
from sidecar.execute.executor import Workspace
from sidecar.execute.forkserver import ForkEngine
from sidecar.execute.process import sealed_memory
from sidecar.execute.recipe import Recipe
from sidecar.model.build import Build
from sidecar.model.errors import BuildError
from sidecar.model.settings import Settings
from sidecar.model.target import Target

_BATCH = [b""] * 1024  # the search makes the inputs
_SLICE_MS = 16
_TIMEOUT_MS = 250  # at most: a slow mutant is seldom worth the many that it displaces
_INFERRED_UNITS = 256
_FOUND = struct.Struct("=II")
_BLOCK_BYTES = ctypes.sizeof(area.Block)
_HITS_AT = area.Area.trace.offset + area.Trace.blocks.offset + area.Block.hits.offset


def inspect_tracer(path: Path, kind: str, *, reuse: bool) -> Build:
    """Reads a build, and refuses it unless it is of `kind`: trace or taint."""
    build = inspect_binary(path, reuse=reuse, flag=f"--{kind}")
    if build.runtime != kind:
        raise BuildError(
            f"{path} is not a {kind} build.", f"Build it with SIDECAR_BUILD={kind} CC=sidecar-cc."
        )
    return build


@dataclass(frozen=True)
class Probe:
    """A watch on the operands just before some blocks, or just after one."""

    before: tuple[int, ...] = ()
    after: int = 0


@dataclass
class FoundInputs:
    new: list[bytes] = field(default_factory=list)
    suspects: list[bytes] = field(default_factory=list)
    crashing: list[bytes] = field(default_factory=list)  # among the suspects


class Tracer:
    """One running build. It raises BuildError, OSError and Cancelled as an Executor does."""

    def __init__(
        self, build: Build, target: Target, settings: Settings, workspace: Workspace
    ) -> None:
        self.runs, self.cpu_seconds = 0, 0.0
        self.seconds_each = math.inf  # for a run, in the batch where they were quickest
        self._fd = sealed_memory("sidecar-search", ctypes.sizeof(area.Area))
        self._memory = mmap.mmap(self._fd, 0)
        self._area = area.Area.from_buffer(self._memory)
        self._blocks = self._area.trace.blocks
        self._calls_read = self.load_address = 0
        self._random = random.Random()
        settings = settings.model_copy(update={"timeout": min(settings.timeout, _TIMEOUT_MS)})
        recipe = Recipe(build.fitted_to(target), target, settings, nice=0, warmup_ms=0)
        recipe = replace(recipe, source_path=installed_file(SEARCH), source_fd=self._fd)
        self._path, self._executor = build.path, ForkEngine(recipe).open(workspace)
        try:
            self.graph = self._describe()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._executor.close()
        os.close(self._fd)

    def _describe(self) -> Graph:
        self._turn(Task.DESCRIBE, b"")
        self.load_address, *words = array.array("Q", self._output() or bytes(8))
        tables: tuple[list[int], list[int]] = [], []
        at = 0
        for table in itertools.cycle(tables):
            if at >= len(words):
                break
            table += words[at + 1 : at + 1 + words[at]]
            at += 1 + words[at]
        if not tables[0] or not tables[1]:
            raise BuildError(
                f"{self._path} has no control-flow tables.",
                "Compile every file with SIDECAR_BUILD set, not only the link.",
            )
        return Graph(*tables)

    def _output(self) -> bytes:
        size = min(self._area.answer.found_bytes, area.FOUND_BYTES)
        return self._memory[area.Area.found.offset : area.Area.found.offset + size]

    def _turn(self, task: Task, seed: bytes, seconds: float = math.inf, **order: int) -> None:
        shared = self._area
        shared.answer = area.Answer()
        shared.order.task, shared.order.size = task, len(seed)
        shared.order.random = self._random.getrandbits(64)
        for name in ("turn", "goal", "random_tries", "probes", "unit", "held_count"):
            setattr(shared.order, name, order.get(name, 0))
        ctypes.memmove(shared.seed, seed, len(seed))
        batch = _BATCH if task > Task.RUN else _BATCH[:1]
        while not shared.answer.finished and seconds > 0:
            runs = shared.answer.runs
            spent = self._executor.run(batch, leaks=False, slice_ms=_SLICE_MS).cpu_seconds
            self.cpu_seconds += spent
            self.runs += (done := min(max(shared.answer.runs - runs, 0), len(batch)))
            self.seconds_each = min(self.seconds_each, spent / done if done else math.inf)
            seconds -= max(spent, _SLICE_MS / 4000)
            if not done:  # a target has written over the search's state
                break

    def _found(self) -> FoundInputs:
        output, found, at = self._output(), FoundInputs(), 0
        while at + _FOUND.size <= len(output):
            size, why = _FOUND.unpack_from(output, at)
            start = at + _FOUND.size
            at = start + min(size, area.SEED_BYTES)
            data = output[start:at]
            found.new += [data] * bool(why & area.FOUND_NEW)
            found.suspects += [data] * bool(why & area.FOUND_SUSPECT)
            found.crashing += [data] * bool(why & area.FOUND_CRASH)
        return found

    def mark_targets(self, blocks: Collection[int]) -> None:
        for block in blocks:
            self._blocks[block].flags |= area.TARGET

    def trace(self, seed: bytes) -> tuple[dict[int, int], bool]:
        """Runs a seed. Returns the hits by block, and whether the run came to its end."""
        column = slice(_HITS_AT, _HITS_AT + len(self.graph) * _BLOCK_BYTES, _BLOCK_BYTES)
        self._memory[column] = bytes(len(self.graph))
        self._turn(Task.RUN, seed)
        hits = self._memory[column]
        blocks = (hit.start() for hit in re.finditer(rb"[^\0]", hits))
        return {block: hits[block] for block in blocks}, not self._area.answer.failures

    def add_new_calls(self) -> None:
        """Adds to the graph the indirect calls that were first made since the last time."""
        trace, first = self._area.trace, self._calls_read
        self._calls_read = min(trace.call_count, area.MAX_CALLS)
        for call in trace.calls[first : self._calls_read]:
            site, callee = call.site + self.load_address, call.callee + self.load_address
            self.graph.add_call(site % 2**64, callee % 2**64)

    @contextlib.contextmanager
    def _probing(self, probes: Sequence[Probe]) -> Iterator[None]:
        def place(probe: Probe, number: int) -> None:
            self._blocks[probe.after].after = number
            for block in probe.before:
                self._blocks[block].before = number

        for number, probe in enumerate(probes, area.FOCUS):
            place(probe, number)
        try:
            yield
        finally:
            for probe in probes:
                place(probe, 0)

    def positions(
        self, seed: bytes, probes: Sequence[Probe], *, by_labels: bool, seconds: float
    ) -> tuple[list[list[int]], FoundInputs]:
        """Finds the offsets of the bytes that reach each of up to PROBES - 1 probes."""
        unit = math.ceil(max(len(seed), 1) / (area.UNITS if by_labels else _INFERRED_UNITS))
        task = Task.TAINT if by_labels else Task.INFER
        with self._probing(probes):
            self._turn(task, seed, seconds, probes=len(probes) + 1, unit=unit)
        positions = []
        for row in self._area.depends[1 : len(probes) + 1]:
            bits = f"{int.from_bytes(row, 'little'):b}"[::-1]
            starts = (bit.start() * unit for bit in re.finditer("1", bits))
            offsets = (at for start in starts for at in range(start, min(start + unit, len(seed))))
            positions.append(list(offsets))
        return positions, self._found()

    def search(
        self,
        task: Task,
        seed: bytes,
        focus: Probe,
        positions: Sequence[int],
        held: Sequence[int],
        *,
        seconds: float,
        **order: int,
    ) -> FoundInputs:
        if (surplus := len(positions) - area.POSITIONS) > 0:
            positions = positions[self._random.randint(0, surplus) :][: area.POSITIONS]
        held = held[: area.POSITIONS]
        self._area.order.positions[: len(positions)] = positions
        self._area.order.position_count = len(positions)
        self._area.order.held[: len(held)] = held
        with self._probing([focus]):
            self._turn(task, seed, seconds, probes=2, held_count=len(held), **order)
        return self._found()
