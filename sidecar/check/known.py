"""Decides when a fault that was confirmed once is worth running alone again."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sidecar.model.crash import Fault
from sidecar.oracles.base import LEAK
from sidecar.triage.crash import TriagedCrash

_MAX_WAYS, _MAX_CALLERS = 32, 64
_SAMPLED = (2, 3, 16, 256, 4096)  # sightings, since a quick report lacks objects and other builds
_YOUNG = 8  # sightings


class Way(NamedTuple):
    """How a run came to a crash."""

    callers: tuple[str, ...]
    first: object  # the key of the run's first crash


def ways_of(crashes: Sequence[TriagedCrash]) -> dict[object, Way]:
    """Returns them by the keys of one run's crashes."""
    return {crash.key: Way(crash.callers, crashes[0].key) for crash in crashes}


@dataclass
class Known:
    fault: Fault
    smallest: int
    sightings: Counter[bool]  # by whether the input was the first in its child
    ways: set[Way] = field(default_factory=set)

    @property
    def is_young(self) -> bool:
        return self.sightings.total() < _YOUNG

    def sight(self, crash: TriagedCrash, way: Way, *, is_first: bool) -> bool:
        """Counts a crash, and tells whether to confirm it. `is_first` is of its child's inputs."""
        # The quick stack of a leak may end in an allocation wrapper, with any caller behind it.
        if crash.report.kind == LEAK and not crash.signature.conclusive:
            return True
        # Another input may repeat a flaky fault, so try ever more rarely. One that failed first in
        # its child most likely does, so those are counted apart.
        self.sightings[is_first] += 1
        if self.fault.flaky:
            return self.sightings[is_first].bit_count() == 1
        if way not in self.ways:
            direct = {each.callers[:1] for each in self.ways}
            is_new_caller = way.callers[:1] not in direct and len(direct) < _MAX_CALLERS
            if is_new_caller or len(self.ways) < _MAX_WAYS:
                self.ways.add(way)
                return True
        return self.sightings.total() in _SAMPLED
