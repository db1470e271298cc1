"""The patterns that the campaign has seen, in a mapped file that outlives the daemon.

Losing the file costs repeated checks and nothing else, so a doubtful one is simply started anew.
"""

import ctypes
import mmap
import os
from collections.abc import Collection
from pathlib import Path

import structlog

from sidecar.bindings import drain

_FIRST_SLOTS = 1 << 16
MAX_SLOTS = 1 << 27  # 1 GiB; past three quarters of it, new patterns begin to evict old ones
_SLOT_BYTES = 8
_COPY_SLOTS = 1 << 20
_MAX_BINARIES = 16  # whose stretches are remembered when no fuzzer runs them

log = structlog.get_logger()


def _map(path: Path, slots: int | None) -> mmap.mmap:
    """Maps the file, made anew if `slots` is given."""
    fd = os.open(path, os.O_RDWR | (os.O_CREAT | os.O_TRUNC if slots else 0), 0o666)
    try:
        # Without reserved blocks, a full disk would mean SIGBUS.
        os.posix_fallocate(fd, 0, slots * _SLOT_BYTES if slots else os.fstat(fd).st_size)
        return mmap.mmap(fd, 0)
    finally:
        os.close(fd)


def _table(memory: mmap.mmap) -> drain.Seen:
    return drain.Seen(slots=drain.address_of(memory), size=len(memory) // _SLOT_BYTES)


class SeenPatterns:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._next_path = path.with_suffix(".new")
        self._next_path.unlink(missing_ok=True)
        size = path.stat().st_size if path.exists() else 0
        sound = size >= _FIRST_SLOTS * _SLOT_BYTES and size.bit_count() == 1
        self._memory = _map(path, None if sound else _FIRST_SLOTS)
        self.table = _table(self._memory)
        drain.library().sc_seen_count(self.table)
        self._novelty: dict[int, mmap.mmap] = {}
        self._said_full = False

    def close(self) -> None:
        self._memory.flush()
        self._memory.close()

    def novelty(self, binary_id: int) -> int:
        """Returns the address of a binary's known stretches. Each daemon starts with none."""
        if binary_id not in self._novelty:
            memory = mmap.mmap(-1, ctypes.sizeof(drain.Novelty), mmap.MAP_PRIVATE)
            self._novelty[binary_id] = memory
        return drain.address_of(self._novelty[binary_id])

    def limit_binaries(self, in_use: Collection[int]) -> None:
        unused = [binary_id for binary_id in self._novelty if binary_id not in in_use]
        for binary_id in unused[:-_MAX_BINARIES]:
            self._novelty.pop(binary_id).close()

    def forget(self) -> None:
        self._replace(_FIRST_SLOTS, keep=False)
        self._novelty.clear()

    def make_room(self) -> None:
        """Grows the table if one more batch would crowd it."""
        crowded = self.table.used + drain.BATCH_ENTRIES > self.table.size * 3 // 4
        if crowded and self.table.size < MAX_SLOTS:
            self._replace(self.table.size * 2, keep=True)
        elif crowded and not self._said_full:
            self._said_full = True
            log.warning(
                "the table of seen patterns is full, so some will be checked twice",
                patterns=self.table.used,
            )

    def _replace(self, slots: int, *, keep: bool) -> None:
        try:
            memory = _map(self._next_path, slots)
        except OSError:
            self._next_path.unlink(missing_ok=True)
            raise
        table = _table(memory)
        for first in range(0, self.table.size if keep else 0, _COPY_SLOTS):
            count = min(_COPY_SLOTS, self.table.size - first)
            drain.library().sc_seen_copy(table, self.table, first, count)
            self._memory.madvise(mmap.MADV_DONTNEED, first * _SLOT_BYTES, count * _SLOT_BYTES)
        self._next_path.replace(self._path)
        self._memory.close()
        self._memory, self.table = memory, table
