"""FuZZan's dynamic switching: which mode and heap a light build runs with.

The paper counts accesses and goes by a threshold. Here the same few inputs run in each mode and the
CPU time decides, which needs no tuning and covers the tokens too.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sidecar.model.errors import SetupError
from sidecar.model.work import Ending, Ran

MODES = ("shadow", "tokens", "tree", "tokens-lite")
_CANDIDATES = MODES[:3]  # lite misses short overflows, so it is never chosen
_HEAPS_GB = (1, 4, 8, 16)

_STEP = 8  # inputs that each mode runs in turn
_SAMPLE = 48  # inputs in all
_FIRST_PAUSE, _LONGEST_PAUSE = 4000, 1 << 20  # checks between samples
_OUT_OF_THE_RACE = 1.5  # times the best
_WORTH_A_CHANGE = 0.95


class Gear(NamedTuple):
    mode: str
    heap_gb: int

    def variables(self) -> dict[str, str]:
        return {"SIDECAR_LIGHT_MODE": self.mode, "SIDECAR_LIGHT_HEAP": str(self.heap_gb)}


Attempt = Callable[[Gear, Sequence[bytes]], Ran]


def _exhausts_heap(ran: Ran) -> bool:
    return any("LightSanitizer: heap-exhausted" in failure.reports for failure in ran.failures)


def _stalls(ran: Ran) -> bool:
    return any(each.ending in (Ending.TIMED_OUT, Ending.OUT_OF_MEMORY) for each in ran.failures)


class Switch:
    """Shared by the runners of one build. `forced` is a mode that stays."""

    def __init__(self, forced: str | None = None) -> None:
        self.gear = Gear(forced or _CANDIDATES[0], _HEAPS_GB[0])
        self._forced = forced
        self._sampling = threading.Lock()
        self._checks = self._due = 0
        self._pause = _FIRST_PAUSE // 2
        self._begin_sample()

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "Switch":
        forced = environment.get("SIDECAR_LIGHT_MODE") or None
        if forced and forced not in MODES:
            raise SetupError(
                f"SIDECAR_LIGHT_MODE is {forced}. Set it to one of {', '.join(MODES)}."
            )
        return cls(forced)

    def _begin_sample(self) -> None:
        self._seconds = dict.fromkeys(_CANDIDATES, 0.0)
        self._sampled = 0

    def run(self, attempt: Attempt, inputs: Sequence[bytes], *, may_sample: bool) -> Ran:
        """Runs at least the first input. A batch that exhausts the heap runs again on the next."""
        due = may_sample and not self._forced and self._checks >= self._due
        while True:
            gear = self.gear
            ran = attempt(gear, inputs[:_STEP] if due else inputs)
            if not _exhausts_heap(ran) or gear.heap_gb == _HEAPS_GB[-1]:
                break
            larger = _HEAPS_GB[_HEAPS_GB.index(gear.heap_gb) + 1]
            self.gear = self.gear._replace(heap_gb=max(larger, self.gear.heap_gb))
        self._checks += ran.done
        if due and not _stalls(ran) and self._sampling.acquire(blocking=False):
            try:
                return self._sample(attempt, gear, inputs[: ran.done], ran)
            finally:
                self._sampling.release()
        return ran

    def _sample(self, attempt: Attempt, gear: Gear, inputs: Sequence[bytes], ran: Ran) -> Ran:
        """Returns `ran`, with what the other modes' runs cost."""
        spent = ran.cpu_seconds
        for mode in self._seconds:
            other = ran if mode == gear.mode else attempt(gear._replace(mode=mode), inputs)
            self._seconds[mode] += other.cpu_seconds * ran.done / other.done
            spent += other.cpu_seconds * (other is not ran)
        self._sampled += ran.done
        limit = min(self._seconds.values()) * _OUT_OF_THE_RACE
        self._seconds = {m: s for m, s in self._seconds.items() if s <= limit or m == gear.mode}
        if self._sampled >= _SAMPLE or len(self._seconds) == 1:
            self._decide()
        return Ran(ran.done, ran.failures, spent)

    def _decide(self) -> None:
        seconds, mode = self._seconds, self.gear.mode
        best = min(seconds, key=seconds.__getitem__)
        changes = seconds[best] < seconds.get(mode, 0) * _WORTH_A_CHANGE
        if changes:
            self.gear = self.gear._replace(mode=best)
        self._pause = _FIRST_PAUSE if changes else min(2 * self._pause, _LONGEST_PAUSE)
        self._due = self._checks + self._pause
        self._begin_sample()
