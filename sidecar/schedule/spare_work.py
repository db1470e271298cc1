"""Chooses jobs of spare work, and asks the taps for as much of it as gets done."""

import math
from collections.abc import Sequence
from dataclasses import replace

from sidecar.model.job import Fund, Job, Result, Spare
from sidecar.schedule.budget import SAMPLE_SHARE, SHARE_SAVED_SECONDS, Budget
from sidecar.schedule.builds import BuildState
from sidecar.schedule.selection import SpareLevel

_SAMPLE_WAIT_SECONDS = 5  # for a batch to fill, as a job has a fixed cost
_OWED_TIMES = 3  # the sample's time, that waiting owed work gets before the sample goes again


class SpareWork:
    def __init__(self, budget: Budget) -> None:
        self.level = SpareLevel()
        self._budget = budget
        self._debt = 0.0  # seconds, to owed work

    @property
    def may_go_first(self) -> bool:
        """Whether the sample goes before owed work. Under a low --cpu it would leave none."""
        return self._debt <= 0

    def note_owed(self, seconds: float) -> None:
        self._debt -= seconds

    def sample_job(self, states: Sequence[BuildState], now: float) -> Job | None:
        """Returns a job on the sample's own share of CPU, which a busy machine has too."""
        due = [
            state
            for state in states
            if state.spare.sampled >= state.batch_size
            or (state.spare.sampled and now - state.sampled_at >= _SAMPLE_WAIT_SECONDS)
        ]
        if not due or not self._budget.has(Fund.SAMPLE):
            return None
        state = min(due, key=lambda each: each.sampled_at)
        state.sampled_at = now
        return _take(state, min(state.spare.sampled, state.batch_size), Fund.SAMPLE)

    def idle_job(self, states: Sequence[BuildState], running: Sequence[Job]) -> Job | None:
        """Returns a job for CPU that nothing else wants. Each build gets equal time."""
        ready = [state for state in states if state.spare]
        has_core = sum(job.background for job in running) < self._budget.idle_cores
        if not ready or not has_core or not self._budget.has(Fund.IDLE_SPARE):
            return None
        state = min(ready, key=lambda each: each.spare_served)
        for each in states:
            each.spare_served = max(each.spare_served, state.spare_served)
        return _take(state, state.batch_size, Fund.IDLE_SPARE)

    def account(self, state: BuildState, result: Result, cpu_seconds: float) -> None:
        """Learns what a check costs, and puts back the inputs that the job did not reach."""
        job, done = result.job, result.checked.done
        assert isinstance(job.tag, Spare)
        state.spare.add(list(zip(job.tag.classes, job.inputs, strict=True))[done:])
        state.sample_cpu_each = math.sqrt(state.sample_cpu_each * max(cpu_seconds / done, 1e-6))
        state.spare_served += cpu_seconds * job.background
        if not job.background:
            self._debt = _OWED_TIMES * result.seconds

    def adjust(self, takers: Sequence[BuildState], rate: float, fuzzing_cores: float) -> None:
        """Sets the level, for `rate` executions a second."""
        # By the build that has least left, so that a slow one does not starve a fast one.
        queued = [math.inf if s.spare.is_crowded else len(s.spare) * s.seconds_each for s in takers]
        self.level = self.level.adjusted(
            has_idle_cpu=self._budget.idle_cores > 0, queued_seconds=min(queued, default=math.inf)
        )
        cores, cost = SAMPLE_SHARE * fuzzing_cores, sum(s.sample_cpu_each for s in takers)
        waiting = min((s.spare.sampled for s in takers), default=0) * cost
        if not takers or waiting > cores * SHARE_SAVED_SECONDS:
            self.level = replace(self.level, least_sample=0)
        elif rate > 0:
            self.level = replace(self.level, least_sample=min(cores / cost / rate, 1))


def _take(state: BuildState, count: int, fund: Fund) -> Job:
    classes, inputs = zip(*state.spare.take(count), strict=True)
    return Job(Spare(classes), state.build.name, inputs, leaks=False, fund=fund)
