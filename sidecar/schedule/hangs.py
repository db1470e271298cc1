"""Keeps inputs that hang from holding up the others.

Once a build has met a hang, its checks get a short limit. An input that outlasts it is a suspect:
it waits, and is later run with the whole time.
"""

import math

SHARE = 0.1  # of a core, for suspects that do hang
_OVERDUE_SECONDS = 30  # after which they get that share even while other work waits
_LEAST_LIMIT_MS = 10
_TIMES_TYPICAL = 8


class ShortLimit:
    """The time for a first run on one build. A leak check takes longer, and has its own."""

    def __init__(self, timeout_ms: int) -> None:
        self._timeout_ms = timeout_ms
        self._has_hung = False
        self._typical_ms: dict[bool, float] = {}

    def get(self, *, leaks: bool) -> int:
        if not self._has_hung:
            return self._timeout_ms
        limit_ms = max(
            self._typical_ms.get(leaks, 0) * _TIMES_TYPICAL, _LEAST_LIMIT_MS * (1 + 4 * leaks)
        )
        return min(math.ceil(limit_ms), self._timeout_ms)

    def learn(self, *, leaks: bool, runs: int, hangs: int, cpu_seconds: float) -> None:
        self._has_hung |= hangs > 0
        if runs and not hangs:
            each_ms = cpu_seconds * 1000 / runs
            self._typical_ms[leaks] = (each_ms + 3 * self._typical_ms.get(leaks, each_ms)) / 4


class SuspectsTurn:
    """When suspects may run next."""

    def __init__(self) -> None:
        self._due = -math.inf

    def rest(self, now: float) -> None:
        """Notes that there are none, so that the first has not been waiting."""
        self._due = max(self._due, now)

    def charge(self, now: float, seconds: float, *, hung: bool) -> None:
        self._due = now + seconds * (1 / SHARE - 1) * hung

    def is_due(self, now: float) -> bool:
        return now >= self._due

    def is_overdue(self, now: float) -> bool:
        self._due = now if self._due == -math.inf else self._due
        return now >= self._due + _OVERDUE_SECONDS
