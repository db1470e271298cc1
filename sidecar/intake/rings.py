"""Finds a campaign's rings, reads them, and unlinks them. native/common/ring.h has the contract."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import time
from collections.abc import Iterator
from pathlib import Path

import posix_ipc
import structlog

from sidecar.bindings import drain
from sidecar.model.campaign import Campaign
from sidecar.model.text import printable
from sidecar.model.work import Execution
from sidecar.store.progress import TapRecord

SHM_FOLDER = "/dev/shm"
# libFuzzer's next short-lived process takes over a ring that is still there.
_LINGER_SECONDS = 3

log = structlog.get_logger()


class Buffer:
    """Where records land between a peek and its commit. One serves all rings."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, ctypes.sizeof(drain.Batch), mmap.MAP_PRIVATE)
        self.batch = drain.Batch.from_buffer(self._memory)

    def executions(self, *, bitmaps: bool) -> list[Execution]:
        memory, base, first = self._memory, drain.Batch.bytes.offset, drain.Batch.entries.offset
        entries = memory[first : first + self.batch.count * drain.ENTRY.size]
        executions = []
        for entry in drain.ENTRY.iter_unpack(entries):
            pattern, rank, offset, bits, size, status, sampled, stretch, doubtful = entry
            start = base + offset + bits
            bitmap = memory[start - bits : start] if bitmaps else b""
            data = memory[start : start + size]
            executions.append(
                Execution(data, pattern, rank, status, sampled, stretch, bitmap, doubtful)
            )
        return executions


class Ring:
    def __init__(self, name: str, fd: int, reader: drain.Reader) -> None:
        self.name = name
        self.fd = fd
        self._reader = reader
        self.abandoned_at: float | None = None
        self.damaged = False
        self._counted = 0  # executions
        origin = reader.origin
        self.capacity: int = reader.capacity
        self.binary_id: int = origin.binary_id
        self.binary = os.fsdecode(origin.binary)
        self.instance = printable(os.fsdecode(origin.instance))
        self.way = drain.WAYS[origin.way % len(drain.WAYS)]
        self.pattern = drain.MODES[origin.mode % len(drain.MODES)]

    def visit(self, dial: drain.Dial) -> int:
        """Sets the dial. Returns how many bytes are waiting."""
        waiting = -1 if self.damaged else drain.library().sc_drain_visit(self._reader, dial)
        self.damaged = waiting < 0
        return max(waiting, 0)

    def peek(self, seen: drain.Seen, novelty: int, max_rank: int, buffer: Buffer) -> bool:
        """Copies the next records into `buffer`. Returns whether there were any."""
        sound = drain.library().sc_drain_peek(self._reader, seen, novelty, max_rank, buffer.batch)
        self.damaged = not sound
        return bool(buffer.batch.records)

    def commit(self, seen: drain.Seen | None, buffer: Buffer) -> None:
        drain.library().sc_drain_commit(self._reader, seen, buffer.batch)

    @property
    def position(self) -> int:
        return int(self._reader.tail)

    def new_executions(self) -> int:
        """Counts those that visits have shown since the last call. The first call counts none."""
        before, self._counted = self._counted, self._reader.tally.executions
        return max(self._counted - before, 0) if before else 0

    def tally(self) -> TapRecord:
        """Returns the ring's totals as of the last visit."""
        tally = self._reader.tally
        return TapRecord(
            ring=f"{self._reader.id:016x}",
            instance=self.instance,
            binary=self.binary,
            way=self.way,
            pattern=self.pattern,
            edges=tally.edges,
            executions=tally.executions,
            lost=max(tally.dropped - tally.recovered, 0),
            shed=tally.shed,
            oversize=tally.oversize,
        )

    def close(self) -> None:
        drain.library().sc_drain_close(self._reader)
        os.close(self.fd)


@contextlib.contextmanager
def _try_lock(fd: int) -> Iterator[bool]:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        yield False
        return
    try:
        yield True
    finally:
        fcntl.flock(fd, fcntl.LOCK_UN)


def ring_files(campaign: Campaign) -> list[Path]:
    return sorted(Path(SHM_FOLDER).glob(f"{campaign.ring_prefix}*"))


def _unlink(name: str, fd: int) -> None:
    # Once it is unlinked, its name may be another ring's.
    if os.fstat(fd).st_nlink:
        with contextlib.suppress(posix_ipc.ExistentialError):
            posix_ipc.unlink_shared_memory(f"/{name}")


class Rings:
    def __init__(self, campaign: Campaign) -> None:
        self._prefix = campaign.ring_prefix
        self._open: dict[int, Ring] = {}  # by inode
        self._half_made_since: dict[int, float] = {}
        self.foreign: set[str] = set()  # rings of another release's tap

    def __iter__(self) -> Iterator[Ring]:
        return iter(list(self._open.values()))

    def discover(self, *, tidy: bool = False) -> None:
        """Opens new rings. With `tidy`, what a killed producer left half made goes at once."""
        self.foreign = set()
        half_made, self._half_made_since = self._half_made_since, {}
        with os.scandir(SHM_FOLDER) as entries:
            for entry in entries:
                if entry.name.startswith(self._prefix) and entry.inode() not in self._open:
                    since = 0 if tidy else half_made.get(entry.inode(), time.monotonic())
                    self._attach(entry.name, since)

    def _attach(self, name: str, since: float) -> None:
        try:
            fd = posix_ipc.SharedMemory(f"/{name}").fd
        except (posix_ipc.Error, OSError, ValueError):
            return
        about, reader = os.fstat(fd), drain.Reader()
        # Anyone can make a name in /dev/shm, and what is in a ring gets run.
        if about.st_uid != os.geteuid() or about.st_mode & 0o077:
            os.close(fd)
            return
        verdict = drain.library().sc_drain_open(reader, fd)
        if verdict == drain.Verdict.READY:
            ring = self._open[about.st_ino] = Ring(name, fd, reader)
            log.info("fuzzer tapped", instance=ring.instance, binary=ring.binary, way=ring.way)
            return
        with _try_lock(fd) as abandoned:
            stale = abandoned and time.monotonic() - since > _LINGER_SECONDS
            if verdict == drain.Verdict.DAMAGED:
                log.warning("damaged ring removed", ring=name)
                _unlink(name, fd)
            elif verdict == drain.Verdict.OTHER_VERSION and not abandoned:
                self.foreign.add(name)
            # A producer may have finished it between the look and the lock.
            elif stale and (verdict != drain.Verdict.HALF_MADE or not any(os.pread(fd, 8, 0))):
                _unlink(name, fd)
            else:
                self._half_made_since[about.st_ino] = since
        os.close(fd)

    def retire(self, dial: drain.Dial, *, linger: bool = True) -> list[TapRecord]:
        """Closes the rings that are damaged, or unlocked and drained. Returns their tallies."""
        now, tallies = time.monotonic(), []
        for inode, ring in list(self._open.items()):
            with _try_lock(ring.fd) as abandoned:
                ring.abandoned_at = (ring.abandoned_at or now) if abandoned else None
                lingers = linger and now - (ring.abandoned_at or now) <= _LINGER_SECONDS
                if not ring.damaged and (not abandoned or lingers or ring.visit(dial)):
                    continue
                if ring.damaged:
                    log.warning("damaged ring removed; its tap will make another", ring=ring.name)
                _unlink(ring.name, ring.fd)
            tallies.append(ring.tally())
            self._open.pop(inode).close()
        return tallies

    def close(self, *, unlink: bool = False) -> None:
        while self._open:
            _, ring = self._open.popitem()
            if unlink:
                _unlink(ring.name, ring.fd)
            ring.close()
