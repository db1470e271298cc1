"""Decides which executions are owed, which are spare work, and how many to ask the taps for."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from sidecar.model.work import Execution, Input, Lane

RARE_EDGE = 4  # an edge is rare until this many patterns have hit it

# Spare work goes by class, lowest first. A rank's is twice the length of its binary number.
SAMPLE_CLASS = 9  # between ranks 15 and 16
TIMEOUT_CLASS = 65  # last, since each may cost a whole timeout


@dataclass
class Selected:
    patterns: int = 0
    owed: dict[Lane, list[Input]] = field(default_factory=lambda: {Lane.RARE: [], Lane.REST: []})
    spare: list[tuple[int, Input]] = field(default_factory=list)  # with its class


def select(
    executions: Iterable[Execution],
    source: str,
    *,
    max_rank: int,
    check_all: bool,
    logged: Collection[bytes] = (),
) -> Selected:
    """Sorts executions into lanes and classes. `logged` holds inputs that are owed already."""
    result = Selected()
    rare, rest, spare = result.owed[Lane.RARE], result.owed[Lane.REST], result.spare
    previous = None
    for data, _, rank, _, sampled, rarity, _, doubtful in executions:
        if rank == 1:
            result.patterns += not doubtful
            if check_all or not logged or data not in logged:
                (rare if rarity < RARE_EDGE else rest).append(Input(data, source))
        elif check_all:
            rest.append(Input(data, source))
        elif data == previous:  # calibration, from a tap that publishes everything
            continue
        elif rank == 0:
            if max_rank > 1:
                spare.append((TIMEOUT_CLASS, Input(data, source)))
        elif rank <= max_rank:
            spare.append((2 * rank.bit_length(), Input(data, source)))
        elif sampled:
            spare.append((SAMPLE_CLASS, Input(data, source)))
        previous = data
    return result


def refused_lanes(size: int, limit: int, *, was_full: bool) -> tuple[Lane, ...]:
    """Returns the lanes that a log of `size` bytes takes nothing more for.

    A full log stays so until a tenth of it is free, or it would stop and start at the edge.
    """
    if size > 2 * limit:
        return Lane.RARE, Lane.REST
    return (Lane.REST,) if size > limit or (was_full and size >= 0.9 * limit) else ()


@dataclass(frozen=True)
class SpareLevel:
    """How much spare work the taps send. Each level doubles the ranks and the random sample."""

    level: int = 3
    TOP = 12  # which takes every execution

    @property
    def max_rank(self) -> int:
        return 1 << self.level

    @property
    def sample(self) -> float:
        return 2.0 ** (self.level - self.TOP) if self.level else 0.0

    def adjusted(self, *, has_idle_cpu: bool, queued_seconds: float) -> "SpareLevel":
        """Moves towards as much as gets done, since what is shed has cost the daemon's time."""
        if queued_seconds > 2 or (not has_idle_cpu and queued_seconds > 0.2):
            return SpareLevel(max(self.level - 1, 0))
        if has_idle_cpu and queued_seconds < 0.5:
            return SpareLevel(min(self.level + 1, self.TOP))
        return self
