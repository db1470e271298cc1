"""What the schedule knows of each build, and which build may stand in for which."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from sidecar.model.build import Build, BuildRecord
from sidecar.model.job import SLICE_SECONDS, Replay
from sidecar.model.work import MAX_BATCH_INPUTS, Lane
from sidecar.schedule.spare import SpareQueue

_HOPELESS_AFTER = 32  # checks, of which none ran to its end


@dataclass(eq=False)
class BuildState:
    """One build's place in the schedule. It outlasts rebuilds."""

    build: Build
    record: BuildRecord  # as stored
    has_checker: bool = False  # not while the target's arguments are unknown
    is_current: bool = True  # not while its file is being replaced
    broken: bool = False  # it cannot be run
    needs_proof: bool = False  # before any other job
    reads_nothing: bool = False  # as its last proof showed
    replays: list[Replay] = field(default_factory=list)
    spare: SpareQueue = field(default_factory=SpareQueue)

    seconds_each: float = 0.01  # for one check
    sample_cpu_each: float = 0.002  # for one of the random sample, with the daemon's part
    sampled_at: float = -math.inf
    served: float = 0  # seconds of owed work, for taking turns
    spare_served: float = 0
    emptied_at: dict[Lane, float] = field(default_factory=dict)
    checks: int = 0  # by its present checker
    jobs: int = 0  # owed

    @property
    def runs(self) -> bool:
        return self.has_checker and not self.broken

    @property
    def is_working(self) -> bool:
        return self.runs and not self.record.suspended

    @property
    def is_hopeless(self) -> bool:
        never_clean = not self.record.has_run_clean and self.checks >= _HOPELESS_AFTER
        return never_clean or self.reads_nothing

    @property
    def due_replays(self) -> list[Replay]:
        """None while the build is in doubt, as it could show no fix."""
        return [] if self.record.doubt else self.replays

    @property
    def batch_size(self) -> int:
        return min(math.ceil(SLICE_SECONDS / self.seconds_each), MAX_BATCH_INPUTS)


def never_finishes(path: str) -> str:
    return (
        f"{path} runs out of time or memory on every input. Check the target's arguments, or raise "
        "--timeout or --memory."
    )


def reference_for(build: Build, builds: Iterable[Build]) -> str | None:
    """Names the stock build that `build` stands in for, if it has a runtime of ours."""
    stock = (each.name for each in builds if not each.runtime and each.kind == build.sanitizers[0])
    return next(stock, None) if build.runtime else None
