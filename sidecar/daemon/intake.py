"""Moves executions from the rings, and saved inputs from their folders, into the owed log."""

import resource
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

import structlog

from sidecar.bindings import drain
from sidecar.execution import room
from sidecar.ingest.folders import Follower
from sidecar.ingest.recording import Recorder
from sidecar.ingest.rings import Buffer, Ring, Rings
from sidecar.model.campaign import Campaign
from sidecar.model.settings import Settings
from sidecar.model.work import Input, Lane
from sidecar.selection.policy import Appetite, fleet_keys, sort_executions
from sidecar.selection.seen import SeenPatterns
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog
from sidecar.store.progress import Progress, TapRecord

# For each step, so that no ring or folder keeps the loop from its other duties.
_BATCHES = 4
_FILES, _FILE_BYTES = 1000, 16 << 20
_DESCRIPTORS = 8192  # one for each of 1,024 rings, and those of the forkservers

log = structlog.get_logger()


def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _allow_every_ring() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS)), hard))


class Intake:
    def __init__(self, database: Database, campaign: Campaign, settings: Settings) -> None:
        _allow_every_ring()
        self.settings = settings
        self.appetite = Appetite()
        self.rings = Rings(campaign)
        self._database = database
        self._home = campaign.home
        self._owed = OwedLog(database)
        self._progress = Progress(database)
        self._recorder = Recorder(settings.record) if settings.record else None
        self._buffer = Buffer()
        self._just_saved: set[bytes] = set()  # a queue entry comes through its ring too
        self._seen = SeenPatterns(campaign.seen)
        self.follower = Follower(campaign)
        self.follower.follow(settings.corpus, settings.artifact_prefix)
        self._tallies: dict[str, TapRecord] = {}  # as stored
        self._retired: list[TapRecord] = []
        self._has_folded = False
        self._waiting_bytes: int | None = None  # that the disk had no room for
        self.refusing: bool = database.fact("refusing", False)

        self._epoch: int = database.fact("epoch", 0)
        # A kill keeps the order of our writes. A power cut does not: the table of seen patterns
        # may have reached the disk without the log.
        if not self._epoch or database.fact("open_since_boot") not in (None, _boot_id()):
            self.forget()
        database.set_fact("open_since_boot", _boot_id())

    def forget(self) -> None:
        """Every pattern is new again."""
        self._seen.forget()
        with self._database.transaction():
            self._progress.restart_pattern_count()
            self._raise_epoch()

    def _raise_epoch(self) -> None:
        epoch = 1 + secrets.randbelow(2**32 - 1)  # a ring may remember an earlier store's
        self._database.set_fact("epoch", epoch)
        self._epoch = epoch

    @property
    def max_rank(self) -> int:
        return self.appetite.max_rank if self.settings.spare else 1

    def _dial(self) -> drain.Dial:
        share = self.appetite.sample if self.settings.spare else 0
        return drain.Dial(
            max_rank=drain.EVERY_RANK if self.settings.wants_every_execution else self.max_rank,
            sample=min(int(share * 2**32), 2**32 - 1),
            epoch=self._epoch,
            lossless=self._recorder is not None,
        )

    def step(self, offer_spare: Callable[[Sequence[tuple[int, Input]]], None]) -> float:
        """Returns how full the fullest ring was, from 0 to 1; or 1 if more is waiting anywhere."""
        if self._waiting_bytes is not None and not self._has_room(self._waiting_bytes):
            return 0
        self.follower.poll()
        if self.follower.pending:
            taken, inputs = self.follower.peek(_FILES, _FILE_BYTES)
            if not self._has_room(sum(len(each.data) for each in inputs)):
                return 0
            self._owed.append_saved(inputs)
            self._just_saved = {each.data for each in inputs}
            self.follower.drop(taken)
        pressure, dial = float(self.follower.pending > 0), self._dial()
        for ring in self.rings:
            waiting = ring.visit(dial)
            goal = ring.position + waiting
            for _ in range(_BATCHES):
                if ring.position >= goal or not self._drain_batch(ring, offer_spare):
                    break
            if self._waiting_bytes is not None:
                return 0
            behind = ring.position < goal and not ring.damaged
            pressure = max(pressure, behind or waiting / ring.capacity)
        return pressure

    def _has_room(self, size: int) -> bool:
        """Inputs are written twice, as they pass through the journal. After a wait it asks for
        more, so that it does not stop and start at the edge."""
        was_waiting = self._waiting_bytes is not None
        reserve = room.FOR_LOGGING * 5 // 4 if was_waiting else room.FOR_LOGGING
        has_room = room.has_room(self._home, reserve, 2 * size)
        self._waiting_bytes = None if has_room else size
        if not has_room and not was_waiting:
            log.warning(f"the disk of {self._home} is nearly full; new work waits for room")
        elif has_room and was_waiting:
            log.info("the disk has room again")
        return has_room

    def _drain_batch(
        self, ring: Ring, offer_spare: Callable[[Sequence[tuple[int, Input]]], None]
    ) -> bool:
        seen, check_all = self._seen, self.settings.check == "all"
        seen.make_room()
        max_rank = drain.EVERY_RANK if check_all or self._recorder else self.max_rank
        if not ring.peek(seen.table, seen.edge_hits(ring.binary_id), max_rank, self._buffer):
            return False
        executions = self._buffer.executions(bitmaps=self._recorder is not None)
        work = sort_executions(
            executions,
            ring.instance,
            max_rank=self.max_rank,
            check_all=check_all,
            logged=self._just_saved,
        )

        # Log it, then mark it seen, then free the ring: a kill in between repeats work at worst.
        if work.patterns or check_all:
            if not self._has_room(sum(len(x.data) for lane in work.owed.values() for x in lane)):
                return False
            self._apply_limit()
            with self._database.transaction():
                if self.refusing:
                    past_all = self._owed.size() > 2 * self._limit
                    lanes = (Lane.RARE, Lane.REST) if past_all else (Lane.REST,)
                    self._database.count("refused", sum(len(work.owed.pop(x)) for x in lanes))
                else:
                    self._database.count("patterns", work.patterns)
                shared = self.settings.broker and not check_all
                keys = fleet_keys(executions, ring.binary_id) if shared else None
                for lane, inputs in work.owed.items():
                    self._owed.append(lane, inputs, [keys[x.data] for x in inputs] if keys else ())
        if self._recorder:
            self._recorder.add(executions, ring.instance, ring.binary_id)
        ring.commit(None if self.refusing else seen.table, self._buffer)
        offer_spare(work.spare)
        return True

    def mark(self) -> Callable[[], bool]:
        """Returns a test of whether all that exists now has been taken in."""
        self.rings.discover()
        self.follower.poll(thoroughly=True)
        dial = self._dial()
        goals = {ring: ring.position + ring.visit(dial) for ring in self.rings}
        return lambda: (
            not self.follower.pending
            and all(ring.position >= goals.get(ring, 0) or ring.damaged for ring in self.rings)
        )

    def keep_house(self, *, leaving: bool = False) -> None:
        self.rings.discover(tidy=leaving)
        self._retired += self.rings.retire(self._dial(), linger=not leaving)
        for ring in self.rings:  # or one that was just found would seem to start from nothing
            ring.visit(self._dial())
        live = [ring.tally() for ring in self.rings]
        changed = [tally for tally in live if self._tallies.get(tally.ring) != tally]
        # A ring may also have gone while no daemon ran.
        fold = bool(self._retired) or not self._has_folded
        if changed or fold or self.follower.oversize:
            with self._database.transaction():
                for tally in (*self._retired, *changed):
                    self._progress.put_tap(tally)
                if fold:
                    self._progress.fold_taps({tally.ring for tally in live})
                self._database.count("oversize", self.follower.oversize)
        if fold:
            self._seen.limit_binaries({ring.binary_id for ring in self.rings})
        self._has_folded = True
        self._tallies = {tally.ring: tally for tally in live}
        self._retired, self.follower.oversize = [], 0
        self._apply_limit()

    @property
    def _limit(self) -> int:
        return self.settings.max_backlog << 20

    def _apply_limit(self) -> None:
        size = self._owed.size()
        if not self.refusing and size > self._limit:
            self._database.set_fact("refusing", True)
            self.refusing = True
            log.warning(
                "the owed log is full; only saved inputs and rare patterns are added. "
                "Give the daemon more cores, or raise --max-backlog"
            )
        elif self.refusing and size < self._limit * 0.9:
            self._raise_epoch()  # so that the taps offer again what was refused
            self._database.set_fact("refusing", False)
            self.refusing = False
            log.info("the owed log has room again")

    def close(self, *, campaign_removed: bool) -> None:
        self.rings.close(unlink=campaign_removed)
        self.follower.close()
        self._seen.close()
        if self._recorder:
            self._recorder.close()
        self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self._database.set_fact("open_since_boot", None)
