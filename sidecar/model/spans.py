"""Sets of consecutive ids, such as the part of the owed log that a build has checked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Spans:
    """A sorted set of half-open ranges that do not touch. Batches may finish out of order."""

    ranges: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, ranges: Iterable[Sequence[int]]) -> "Spans":
        merged: list[tuple[int, int]] = []
        for start, stop in sorted(map(tuple, ranges)):
            if merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(merged[-1][1], stop)
            elif start < stop:
                merged.append((start, stop))
        return cls(tuple(merged))

    def plus(self, *more: range) -> "Spans":
        return Spans.of([*self.ranges, *((ids.start, ids.stop) for ids in more)])

    def first_gap(self, within: range) -> range:
        """Returns the first missing range, or else an empty one at the end of `within`."""
        start = within.start
        for low, high in self.ranges:
            if low > start:
                return range(min(start, within.stop), min(low, within.stop))
            start = max(start, high)
        return range(min(start, within.stop), within.stop)

    def last_gap(self, within: range) -> range:
        """Returns the last missing range, or else an empty one."""
        stop = within.stop
        for low, high in reversed(self.ranges):
            if high < stop:
                return range(max(high, within.start), stop)
            stop = min(stop, low)
        return range(within.start, stop)

    def missing(self, within: range) -> int:
        overlaps = (min(high, within.stop) - max(low, within.start) for low, high in self.ranges)
        return len(within) - sum(overlap for overlap in overlaps if overlap > 0)
