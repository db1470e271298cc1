"""What is owed and what is spare, and how much spare work to ask the taps for."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import xxhash

from sidecar.model.spans import Spans
from sidecar.model.work import Execution, Input, Lane

RARE_EDGE = 4  # an edge is rare until this many patterns have hit it

OLDEST_EVERY = 4  # jobs, so that the owed log is freed and nothing waits for ever
_MAX_SPANS = 256  # of the owed log, that a build has checked with gaps between

# A job and its child cost as much as a hundred checks of a harness, so a trickle waits for company.
_REST_SECONDS = {Lane.SAVED: 1, Lane.RARE: 3, Lane.REST: 3}

# Spare work goes by class, lowest first. A rank's is twice the length of its binary number.
SAMPLE_CLASS = 9  # between ranks 15 and 16
TIMEOUT_CLASS = 65  # last, since each may cost a whole timeout


@dataclass
class Sorted:
    patterns: int = 0
    owed: dict[Lane, list[Input]] = field(default_factory=lambda: {Lane.RARE: [], Lane.REST: []})
    spare: list[tuple[int, Input]] = field(default_factory=list)  # with its class


def sort_executions(
    executions: Iterable[Execution],
    source: str,
    *,
    max_rank: int,
    check_all: bool,
    logged: Collection[bytes] = (),
) -> Sorted:
    """`logged` holds inputs that are owed already."""
    result = Sorted()
    rare, rest, spare = result.owed[Lane.RARE], result.owed[Lane.REST], result.spare
    previous = None
    for data, _, rank, _, sampled, rarity, _ in executions:
        if rank == 1:
            result.patterns += 1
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


def fleet_keys(executions: Iterable[Execution], binary_id: int) -> dict[bytes, bytes]:
    """For the input of each new pattern, the name of that pattern on every box."""
    return {
        each.input: xxhash.xxh3_64_digest(b"%x %d" % (each.pattern, each.status), binary_id)
        for each in executions
        if each.rank == 1
    }


def next_ids(taken: Spans, held: range, batch: int, *, newest: bool) -> range:
    """What a build is to take from a lane. Under overload the oldest patterns are the least
    likely to hold a bug that is not known yet, so most jobs take the newest."""
    if newest and len(taken.ranges) < _MAX_SPANS:
        return taken.last_gap(held)[-batch:]
    return taken.first_gap(held)[:batch]


def next_lane(
    waiting: Mapping[Lane, int], rested: Mapping[Lane, float], batch: int, *, hurry: bool
) -> Lane | None:
    """Which lane a build is to take from now, given each one's inputs and the seconds since the
    build last took from it. `batch` inputs are enough to be worth a job at once."""
    at_once = hurry or sum(waiting.values()) >= batch
    due = (lane for lane in Lane if at_once or rested[lane] >= _REST_SECONDS[lane])
    return next((lane for lane in due if waiting.get(lane)), None)


@dataclass(frozen=True)
class Appetite:
    """Each level doubles the ranks and the random sample. The top one takes every execution."""

    level: int = 3
    TOP = 12

    @property
    def max_rank(self) -> int:
        return 1 << self.level

    @property
    def sample(self) -> float:
        return 2.0 ** (self.level - self.TOP) if self.level else 0.0

    def adjusted(self, *, has_idle_cpu: bool, queued_seconds: float) -> "Appetite":
        """Ask for about as much as gets done, since what is shed has cost the daemon's time."""
        if queued_seconds > 2 or (not has_idle_cpu and queued_seconds > 0.2):
            return Appetite(max(self.level - 1, 0))
        if has_idle_cpu and queued_seconds < 0.5:
            return Appetite(min(self.level + 1, self.TOP))
        return self
