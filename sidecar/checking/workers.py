"""Threads that wait on forkservers. They share nothing with the main loop but jobs and results."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sidecar.checking.checker import Checker
from sidecar.execution.forkserver import Cancel
from sidecar.execution.process import end_leftovers
from sidecar.execution.runner import BuildRunner
from sidecar.model.crash import Fault
from sidecar.model.errors import Cancelled
from sidecar.model.work import Input, Lane
from sidecar.store.bugs import Replay, Witness
from sidecar.store.owed import lane_of
from sidecar.triage.examiner import Checked, Replayed

SLICE_SECONDS = 0.2  # of a batch, and so about the longest that more urgent work waits
_IDLE_SECONDS = 120  # after which a worker's forkservers end


@dataclass(eq=False)
class Job:
    checker: Checker
    inputs: Sequence[Input]
    leaks: bool
    # What it is, by which of these is set.
    owed: range | None = None
    spare_classes: Sequence[int] | None = None
    replay: Replay | None = None
    lot: object = None  # a fleet's, of whose owed job it is a part
    stock: Checker | None = None  # that confirms what a light build finds

    @property
    def background(self) -> bool:
        return self.spare_classes is not None

    @property
    def lane(self) -> Lane:
        assert self.owed
        return lane_of(self.owed.start)


@dataclass
class Result:
    job: Job
    checked: Checked = field(default_factory=Checked)
    confirmed: Checked = field(default_factory=Checked)  # by the job's stock build
    replayed: Replayed = field(default_factory=Replayed)
    error: Exception | None = None
    seconds: float = 0
    by_worker: bool = False  # of a fleet, on another machine

    @property
    def findings(self) -> list[tuple[Witness, Checked]]:
        stock = [(self.job.stock.witness, self.confirmed)] if self.job.stock else []
        return [*stock, (self.job.checker.witness, self.checked)]


class _Worker(threading.Thread):
    def __init__(self, pool: "Pool", background: bool) -> None:
        super().__init__(daemon=True)
        self.background = background
        self.inbox: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._pool = pool
        self._runners: dict[str, tuple[Checker, BuildRunner]] = {}
        self.start()

    def run(self) -> None:
        while True:
            try:
                job = self.inbox.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                self._close_runners()
                continue
            if job is None:
                self._close_runners()
                return
            began, result = time.monotonic(), Result(job)
            try:
                self._do(result)
                found = (crash.fault for _, each in result.findings for crash in each.crashes)
                self._pool.on_faults((*found, *result.replayed.faults))
            except Exception as error:
                result.error = error
            result.seconds = time.monotonic() - began
            self._pool.deliver(self, result)

    def _close_runners(self) -> None:
        while self._runners:
            self._runners.popitem()[1][1].close()

    def _runner(self, checker: Checker) -> BuildRunner:
        owner, runner = self._runners.get(checker.build.name, (None, None))
        if runner and owner is checker:
            return runner
        if runner:
            runner.close()
        pool = self._pool
        runner = BuildRunner(
            checker.recipe, pool.scratch, cancel=pool.cancel, background=self.background
        )
        self._runners[checker.build.name] = checker, runner
        return runner

    def _do(self, result: Result) -> None:
        job, pool = result.job, self._pool
        examiner, runner = job.checker.examiner, self._runner(job.checker)
        if job.replay:
            result.replayed = examiner.examine_alone(job.inputs[0], runner)
            return
        # It starts a process only if asked to run something, which is rare.
        recipe = job.checker.plain
        plain = BuildRunner(recipe, pool.scratch, cancel=pool.cancel) if recipe else None
        try:
            slice_ms = int(SLICE_SECONDS * 1000)
            result.checked = examiner.check(
                job.inputs, runner, plain, leaks=job.leaks, slice_ms=slice_ms
            )
            if job.stock and (result.checked.crashes or result.checked.stalls):
                stock = self._runner(job.stock)
                result.confirmed = job.stock.confirmer.take_over(result.checked, stock, plain)
        finally:
            if plain:
                plain.close()


class Pool:
    """Starts a worker whenever a job finds none idle; how many jobs run is the caller's to decide.

    Spare work has workers of its own, since a process cannot return from the idle class.
    Nobody else may be running checks in `scratch`.
    """

    def __init__(self, scratch: Path) -> None:
        end_leftovers(scratch)
        self.scratch = scratch
        self.cancel = Cancel()
        self.wakeup = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)  # readable with results
        self.running: list[Job] = []
        self.on_faults: Callable[[Iterable[Fault]], None] = lambda _: None  # in a worker's thread
        self._workers: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._results: queue.SimpleQueue[tuple[_Worker, Result]] = queue.SimpleQueue()

    def submit(self, job: Job) -> None:
        # The one that worked last, so that surplus workers fall idle and end their forkservers.
        worker = next((w for w in reversed(self._idle) if w.background == job.background), None)
        if worker:
            self._idle.remove(worker)
        else:
            self._workers.append(worker := _Worker(self, job.background))
        self.running.append(job)
        worker.inbox.put(job)

    def deliver(self, worker: _Worker, result: Result) -> None:
        self._results.put((worker, result))
        os.eventfd_write(self.wakeup, 1)

    def results(self) -> Iterator[Result]:
        try:
            os.eventfd_read(self.wakeup)
        except BlockingIOError:
            return
        while not self._results.empty():
            worker, result = self._results.get()
            self._idle.append(worker)
            self.running.remove(result.job)
            if not isinstance(result.error, Cancelled):
                yield result

    def stop(self) -> list[Result]:
        """Give up the jobs under way. Returns the results that were ready."""
        self.cancel.set()
        for worker in self._workers:
            worker.inbox.put(None)
        for worker in self._workers:
            worker.join()
        results = list(self.results())
        self.cancel.close()
        os.close(self.wakeup)
        return results
