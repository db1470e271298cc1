"""One build's spare work. It lives in memory, and the least promising is shed first."""

from collections import defaultdict, deque
from collections.abc import Iterable

from sidecar.model.work import FULL_BATCH_BYTES, Input
from sidecar.schedule.selection import SAMPLE_CLASS, TIMEOUT_CLASS

_MAX_INPUTS = 50_000
_MAX_BYTES = 8 << 20
_MAX_TIMEOUTS = 4


class SpareQueue:
    def __init__(self) -> None:
        self._classes: defaultdict[int, deque[Input]] = defaultdict(deque)
        self._bytes = 0
        self.shed = 0

    def __len__(self) -> int:
        return sum(map(len, self._classes.values()))

    @property
    def sampled(self) -> int:
        return len(self._classes[SAMPLE_CLASS])

    @property
    def is_crowded(self) -> bool:
        """Whether it is half full, as large inputs make it long before they are much work."""
        return self._bytes > _MAX_BYTES // 2

    def add(self, work: Iterable[tuple[int, Input]]) -> None:
        for kind, each in work:
            self._classes[kind].append(each)
            self._bytes += len(each.data)
        for kind, queue in sorted(self._classes.items(), reverse=True):
            most = _MAX_TIMEOUTS if kind == TIMEOUT_CLASS else _MAX_INPUTS
            while queue and (
                len(queue) > most or len(self) > _MAX_INPUTS or self._bytes > _MAX_BYTES
            ):
                self._bytes -= len(queue.popleft().data)
                self.shed += 1

    def take(self, count: int) -> list[tuple[int, Input]]:
        """Removes and returns one batch, of at most `count` inputs."""
        taken: list[tuple[int, Input]] = []
        size = 0
        for kind in sorted(self._classes):
            queue = self._classes[kind]
            while queue and len(taken) < count and size < FULL_BATCH_BYTES:
                taken.append((kind, each := queue.popleft()))
                size += len(each.data)
        self._bytes -= size
        return taken

    def clear(self) -> None:
        self.shed += len(self)
        self._classes.clear()
        self._bytes = 0
