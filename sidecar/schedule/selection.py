"""Decides which executions are owed, which are spare work, and how many to ask the taps for."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from sidecar.model.work import Execution, Input, Lane

_LANES = {8: Lane.NOVEL_8, 64: Lane.NOVEL_64, 0: Lane.REST}  # by the shortest new stretch

# Spare work goes by class, lowest first. A rank's is the length of its binary number.
SAMPLE_CLASS = 0  # first, so that it is the same sample however much else gets done
TIMEOUT_CLASS = 65  # last, since each may cost a whole timeout


@dataclass
class Selected:
    patterns: int = 0
    owed: dict[Lane, list[Input]] = field(default_factory=lambda: {x: [] for x in _LANES.values()})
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
    rest, spare = result.owed[Lane.REST], result.spare
    previous = None
    for data, _, rank, _, sampled, stretch, _, doubtful in executions:
        if rank == 1:
            result.patterns += not doubtful
            if check_all or not logged or data not in logged:
                result.owed[_LANES[stretch]].append(Input(data, source))
        elif check_all:
            rest.append(Input(data, source))
        elif data == previous:  # calibration, from a tap that publishes everything
            continue
        elif rank == 0:
            if max_rank > 1:
                spare.append((TIMEOUT_CLASS, Input(data, source)))
        elif sampled:
            spare.append((SAMPLE_CLASS, Input(data, source)))
        elif rank <= max_rank:
            spare.append((rank.bit_length(), Input(data, source)))
        previous = data
    return result


def refused_lanes(size: int, limit: int, *, was_full: bool) -> tuple[Lane, ...]:
    """Returns the lanes that a log of `size` bytes takes nothing more for.

    A full log stays so until a tenth of it is free, or it would stop and start at the edge.
    """
    if size > 2 * limit:
        return Lane.NOVEL_8, Lane.NOVEL_64, Lane.REST
    is_full = size > limit or (was_full and size >= 0.9 * limit)
    return (Lane.NOVEL_64, Lane.REST) if is_full else ()


@dataclass(frozen=True)
class SpareLevel:
    """How much spare work the taps send. Each level doubles the ranks and the random sample."""

    level: int = 3
    least_sample: float = 0  # what the sample's own share of CPU can check
    TOP = 12  # which takes every execution

    @property
    def max_rank(self) -> int:
        return 1 << self.level

    @property
    def sample(self) -> float:
        return max(2.0 ** (self.level - self.TOP) if self.level else 0, self.least_sample)

    def adjusted(self, *, has_idle_cpu: bool, queued_seconds: float) -> "SpareLevel":
        """Moves towards as much as gets done, since what is shed has cost the daemon's time."""
        if queued_seconds > 2 or not has_idle_cpu:
            return replace(self, level=max(self.level - 1, 0))
        if queued_seconds < 0.5:
            return replace(self, level=min(self.level + 1, self.TOP))
        return self
