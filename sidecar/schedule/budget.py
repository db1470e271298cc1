"""How much CPU time each kind of work may take.

Saved inputs and the most novel patterns hold nearly all bugs, and are never held back. Other
patterns and the random sample each have a small share of the fuzzers' CPU. Beyond that, they and
all spare work get only what would be idle. docs/performance.md has the measurements for the shares.
"""

import math

from sidecar.model.job import Fund

PATTERNS_SHARE = 0.03
SAMPLE_SHARE = 0.015
SHARE_SAVED_SECONDS = 10  # so that a share is not lost while a batch fills

# Left unused on a busy machine. Work on idle CPU counts its own time as idle, so without a margin
# it would keep whatever it had once taken from the fuzzers.
_MARGIN_CORES = 0.15


class Allowance:
    """A balance of CPU seconds. A job starts while it is positive, and may overdraw it."""

    def __init__(self, saved_seconds: float = 0.5) -> None:
        self._seconds, self._saved_seconds = 0.0, saved_seconds

    def accrue(self, cores: float, seconds: float) -> None:
        most = cores * max(seconds, self._saved_seconds)
        self._seconds = min(self._seconds + cores * seconds, most)

    def spend(self, seconds: float) -> None:
        self._seconds -= seconds

    def __bool__(self) -> bool:
        return self._seconds > 0


class Budget:
    """An allowance for each fund, and one for all checks together."""

    def __init__(self) -> None:
        self.total = Allowance()
        self.idle_cores = 0.0
        self._funds = {
            Fund.PATTERNS: Allowance(SHARE_SAVED_SECONDS),
            Fund.SAMPLE: Allowance(SHARE_SAVED_SECONDS),
            Fund.IDLE_OWED: Allowance(),
            Fund.IDLE_SPARE: Allowance(),
        }
        self._idle_spent = 0.0

    def accrue(self, seconds: float, *, limit: float | None, fuzzing_cores: float) -> None:
        seconds = max(seconds, 1e-6)
        self.total.accrue(limit or math.inf, seconds)
        shares = {Fund.PATTERNS: PATTERNS_SHARE, Fund.SAMPLE: SAMPLE_SHARE}
        for fund, allowance in self._funds.items():
            cores = shares[fund] * fuzzing_cores if fund in shares else self.idle_cores
            allowance.accrue(cores, seconds)

    def note_idle(self, elapsed: float, idle_seconds: float) -> None:
        """Learns how much CPU is idle. A low priority alone would still slow the fuzzers."""
        unwanted = (idle_seconds + self._idle_spent) / max(elapsed, 0.1)
        self.idle_cores, self._idle_spent = max(unwanted - _MARGIN_CORES, 0), 0

    def has(self, fund: Fund) -> bool:
        return bool(self._funds[fund])

    def spend(self, fund: Fund, seconds: float) -> None:
        self._funds[fund].spend(seconds)
        if fund is Fund.IDLE_OWED:  # spare work gets what is left, and holds up nothing in turn
            self._funds[Fund.IDLE_SPARE].spend(seconds)
        if fund in (Fund.IDLE_OWED, Fund.IDLE_SPARE):
            self._idle_spent += seconds
