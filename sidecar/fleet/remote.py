"""Checks the batches of boxes in a worker's check loop, and turns the results into answers."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sidecar.check.checker import Checker
from sidecar.execute.builds import inspect_builds
from sidecar.execute.executor import Engines
from sidecar.fleet.messages import Batch, Outcome
from sidecar.launch.target import target_from
from sidecar.model.errors import BuildError, SetupError
from sidecar.model.job import Checked, Given, Job, Proof, Result
from sidecar.model.settings import Settings
from sidecar.model.target import INPUT_MARK
from sidecar.model.work import Input

_MAX_SUFFIXES = 16

Answer = Callable[[Outcome | Exception], None]


@dataclass
class _Request:
    ticket: str
    inputs: Sequence[Input]
    answer: Answer
    checked: Checked = field(default_factory=Checked)


class RemoteChecker:
    """A check.loop.JobSource. Without arguments, it has each build for a file and for stdin."""

    def __init__(self, settings: Settings, engines: Engines, jobs: int) -> None:
        choices = [(), (INPUT_MARK,)] if settings.args is None else [settings.args]
        targets = [target_from(args, settings.directory or Path.cwd()) for args in choices]
        made = (Checker(b, t, settings, engines) for b in inspect_builds(settings) for t in targets)
        self.builds = {checker.identity.version: checker for checker in made}
        self.checkers = dict(self.builds)  # by build id and the suffix of the input file
        self._settings, self._engines, self._jobs = settings, engines, jobs
        self._waiting: deque[Job] = deque()
        self._requests: dict[object, _Request] = {}  # by tag
        self._doubts: dict[str, str | None] = {}  # by checker, once its proof is in

    def close(self) -> None:
        for checker in self.checkers.values():
            checker.close()

    def add(self, build: str, batch: Batch, answer: Answer) -> None:
        """Queues a batch. `answer` gets its outcome, or the reason why there is none."""
        if (name := build + batch.suffix) not in self.checkers:
            if len(self.checkers) > len(self.builds) + _MAX_SUFFIXES:
                answer(BuildError("Boxes have asked for too many kinds of input file."))
                return
            recipe = self.builds[build].recipe
            target = replace(recipe.target, input_name=f"input{batch.suffix}")
            self.checkers[name] = Checker(recipe.build, target, self._settings, self._engines)
        job = Job(Given(batch.box), name, [Input(*each) for each in batch.inputs], batch.leaks)
        self._requests[job.tag] = _Request(batch.ticket, job.inputs, answer)
        self._waiting.append(job)

    def next_job(self, running: Sequence[Job]) -> Job | None:
        """Returns the first batch, after the proof that its build reads its input here."""
        while self._waiting and len(running) < self._jobs:
            job = self._waiting[0]
            if job.build not in self._doubts:
                is_proving = any(isinstance(each.tag, Proof) for each in running)
                return None if is_proving else replace(job, tag=Proof(), inputs=())
            self._waiting.popleft()
            if not (doubt := self._doubts[job.build]):
                return job
            del self._doubts[job.build]  # it may be mended by the next batch
            self._requests.pop(job.tag).answer(BuildError(doubt))
        return None

    def file(self, result: Result) -> None:
        if not isinstance(result.job.tag, Proof):
            self._requests[result.job.tag].checked.add(result.checked)

    def finished(self, result: Result) -> None:
        if result.error and not isinstance(result.error, SetupError | OSError):
            raise result.error
        if isinstance(result.job.tag, Proof):
            self._doubts[result.job.build] = str(result.error or "") or result.proven.doubt
            return
        request, total = self._requests[result.job.tag], self._requests[result.job.tag].checked
        if not result.error and total.done < len(request.inputs):
            return
        del self._requests[result.job.tag]
        index = {id(each): number for number, each in enumerate(request.inputs)}
        by_fault = total.by_fault()
        outcome = Outcome.model_construct(
            ticket=request.ticket,
            done=total.done,
            clean=max(total.clean, 0),
            timeout=self._settings.timeout,
            memory=self._settings.memory,
            cpu_seconds=total.cpu_seconds,
            faults=[same[0].fault for same in by_fault],
            crashes=[
                (index[id(crash.input)], number, crash.verified)
                for number, same in enumerate(by_fault)
                for crash in same
            ],
            stalls=[(index[id(stall.input)], stall.kind, stall.report) for stall in total.stalls],
            suspects=[index[id(each)] for each in total.suspects],
        )
        request.answer(result.error or outcome)
