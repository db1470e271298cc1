"""Moves executions from the rings, and saved inputs from their folders, into the owed log."""

import resource
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

import structlog
from xxhash import xxh3_64_digest

from sidecar.bindings import disk, drain
from sidecar.intake.folders import Follower
from sidecar.intake.recording import Recorder
from sidecar.intake.rings import Buffer, Ring, Rings
from sidecar.intake.seen import SeenPatterns
from sidecar.launch.campaign import stored_target
from sidecar.launch.instances import instances
from sidecar.model.campaign import Campaign
from sidecar.model.text import printable
from sidecar.model.work import Lane
from sidecar.schedule.scheduler import Scheduler
from sidecar.schedule.selection import refused_lanes, select
from sidecar.store import facts
from sidecar.store.database import Database
from sidecar.store.fuzzer_crashes import FuzzerCrashes
from sidecar.store.owed import OwedLog
from sidecar.store.progress import Progress, TapRecord

# For each step, so that no ring or folder keeps the loop from its other duties.
_BATCHES = 4
_FILES, _FILE_BYTES = 1000, 16 << 20
_DESCRIPTORS = 8192  # one for each of 1,024 rings, and those of the forkservers

log = structlog.get_logger()


class Intake:
    def __init__(self, database: Database, campaign: Campaign, scheduler: Scheduler) -> None:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS)), hard))
        settings = scheduler.settings
        self.rings = Rings(campaign)
        self.scheduler = scheduler
        self._database = database
        self._campaign = campaign
        self.owed = OwedLog(database)
        self._progress = Progress(database)
        self._recorder = Recorder(settings.record) if settings.record else None
        self._buffer = Buffer()
        self._just_saved: set[bytes] = set()  # a queue entry comes through its ring too
        self._seen = SeenPatterns(campaign.seen)
        self.follower = Follower(campaign)
        followed = database.fact(facts.FOLLOWED)
        self.follower.corpora.update(map(Path, followed.get("corpora", ())))
        self.follower.artifact_prefixes.update(followed.get("artifact_prefixes", ()))
        self.follow(settings.corpus, settings.artifact_prefix)
        self._is_stuck = False  # on a full disk, when no fuzzer may wait for us
        self._unread: facts.Json | None = None  # as stored
        self._unrecorded = 0  # since the last tally
        database.set_fact(facts.RECORDING_FAULT, None)
        self._tallies: dict[str, TapRecord] = {}  # as stored
        self._retired: list[TapRecord] = []
        self._has_folded = False
        self._untapped = 0
        self._waiting_bytes: int | None = None  # that the disk had no room for
        scheduler.log_is_full = database.fact(facts.REFUSING)

        # A kill keeps the order of our writes. A power cut does not: the table of seen patterns
        # may have reached the disk without the log.
        self._epoch = database.fact(facts.EPOCH)
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        if not self._epoch or database.fact(facts.OPEN_SINCE_BOOT) not in (None, boot):
            self.forget()
        database.set_fact(facts.OPEN_SINCE_BOOT, boot)

    def follow(self, corpora: Sequence[Path], artifact_prefix: str | None) -> None:
        """Adds libFuzzer's folders, also for later daemons."""
        if not corpora and not artifact_prefix:
            return
        follower = self.follower
        follower.follow(corpora, artifact_prefix)
        followed = {
            "corpora": sorted(map(str, follower.corpora)),
            "artifact_prefixes": sorted(follower.artifact_prefixes),
        }
        self._database.set_fact(facts.FOLLOWED, followed)

    def forget(self) -> None:
        """Makes every pattern new again."""
        self._seen.forget()
        with self._database.transaction():
            self._progress.restart_pattern_count()
            self._raise_epoch()

    def _raise_epoch(self) -> None:
        epoch = 1 + secrets.randbelow(2**32 - 1)  # a ring may remember an earlier store's
        self._database.set_fact(facts.EPOCH, epoch)
        self._epoch = epoch

    def _dial(self) -> drain.Dial:
        level, settings = self.scheduler.spare_level, self.scheduler.settings
        return drain.Dial(
            max_rank=drain.EVERY_RANK if settings.wants_every_execution else level.max_rank,
            sample=min(int(level.sample * 2**32), 2**32 - 1),
            epoch=self._epoch,
            lossless=bool(self._recorder and not self._recorder.fault and not self._is_stuck),
        )

    def step(self) -> float:
        """Takes in some inputs. Returns how full the fullest ring was, or 1 if more is waiting."""
        try:
            pressure = self._take_in()
        except BaseException:
            self._is_stuck = True
            raise
        self._is_stuck = self._waiting_bytes is not None
        return pressure

    def _take_in(self) -> float:
        if self._waiting_bytes is not None and not self._has_room(self._waiting_bytes):
            return 0
        self.follower.poll()
        if self.follower.pending:
            saved = self.follower.peek(_FILES, _FILE_BYTES, stored_target(self._database))
            if not self._has_room(sum(len(each.data) for each in saved.all)):
                return 0
            with self._database.transaction():
                self.owed.append_saved(saved.inputs)
                for crash in saved.crashes:
                    FuzzerCrashes(self._database).add(crash)
            self._just_saved = {each.data for each in saved.all}
            self.follower.drop(saved.taken)
        pressure, dial = float(self.follower.pending > 0), self._dial()
        for ring in self.rings:
            waiting = ring.visit(dial)
            goal = ring.position + waiting
            for _ in range(_BATCHES):
                if ring.position >= goal or not self._drain_batch(ring):
                    break
            if self._waiting_bytes is not None:
                return 0
            behind = ring.position < goal and not ring.damaged
            pressure = max(pressure, behind or waiting / ring.capacity)
        return pressure

    def _has_room(self, size: int) -> bool:
        """Tells whether the disk can take `size` bytes twice, as they pass through the journal.

        After a wait it asks for more, so that it does not stop and start at the edge.
        """
        was_waiting = self._waiting_bytes is not None
        reserve = disk.FOR_LOGGING * 5 // 4 if was_waiting else disk.FOR_LOGGING
        home = self._campaign.home
        has_room = disk.has_room(home, reserve, 2 * size)
        self._waiting_bytes = None if has_room else size
        if not has_room and not was_waiting:
            log.warning(f"the disk of {home} is nearly full; new work waits for room")
        elif has_room and was_waiting:
            log.info("the disk has room again")
        return has_room

    def _drain_batch(self, ring: Ring) -> bool:
        """Logs what is owed of a ring's next records. Returns whether it read any."""
        scheduler, seen, buffer = self.scheduler, self._seen, self._buffer
        check_all, max_rank = scheduler.settings.check == "all", scheduler.spare_level.max_rank
        seen.make_room()
        wanted = drain.EVERY_RANK if check_all or self._recorder else max_rank
        if not ring.peek(seen.table, seen.novelty(ring.binary_id), wanted, buffer):
            return False
        executions = buffer.executions(bitmaps=self._recorder is not None)
        work = select(
            executions,
            ring.instance,
            max_rank=max_rank,
            check_all=check_all,
            logged=self._just_saved,
        )

        # Log it, then mark it seen, then free the ring: a kill in between repeats work at worst.
        if work.patterns or any(work.owed.values()):
            if not self._has_room(sum(len(x.data) for lane in work.owed.values() for x in lane)):
                return False
            refused = self._apply_limit()
            keys = {  # the name of each pattern on every machine, for a router
                each.input: xxh3_64_digest(b"%x %d" % (each.pattern, each.status), ring.binary_id)
                for each in (executions if scheduler.settings.broker and not check_all else ())
                if each.rank == 1 and not each.doubtful
            }
            with self._database.transaction():
                if refused:
                    self._database.count("refused", sum(len(work.owed.pop(x)) for x in refused))
                else:
                    self._database.count("patterns", work.patterns)
                for lane, inputs in work.owed.items():
                    patterns = [keys.get(x.data) for x in inputs] if keys else ()
                    self.owed.append(lane, inputs, patterns)
        if self._recorder and not self._recorder.add(executions, ring.instance, ring.binary_id):
            self._unrecorded += len(executions)
        ring.commit(None if scheduler.log_is_full else seen.table, buffer)
        scheduler.offer_spare(work.spare)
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

    def store_tallies(self, *, leaving: bool = False) -> None:
        """Stores the rings' counts, and retires the rings of fuzzers that have ended."""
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
        self._store_troubles()
        self._apply_limit()
        self.scheduler.fuzzers = self._untapped + sum(not ring.abandoned_at for ring in self.rings)

    def _store_troubles(self) -> None:
        database, unread = self._database, self.follower.unread
        first = next((printable(f"{path}: {why}") for path, why in unread.items()), None)
        # A file that is tried again is in neither list for a moment.
        if (
            now := {"count": len(unread), "first": first}
        ) != self._unread and not self.follower.pending:
            database.set_fact(facts.UNREAD, now)
            self._unread = now
            if first:
                log.warning(f"saved inputs go unchecked: {first}", count=len(unread))
        if self._recorder and self._unrecorded:
            with database.transaction():
                if not database.fact(facts.RECORDING_FAULT):
                    log.warning(f"executions are not recorded: {self._recorder.last_fault}")
                database.count("unrecorded", self._unrecorded)
                database.set_fact(facts.RECORDING_FAULT, self._recorder.last_fault)
            self._unrecorded = 0

    def new_executions(self) -> int:
        return sum(ring.new_executions() for ring in self.rings)

    def count_untapped(self) -> None:
        tapped = {ring.instance for ring in self.rings}
        running = (each for each in instances(self._campaign) if each.pid)
        self._untapped = sum(each.path.name not in tapped for each in running)

    def _apply_limit(self) -> tuple[Lane, ...]:
        """Returns the lanes that the log has no room for, and stores whether there are any."""
        scheduler = self.scheduler
        limit = scheduler.settings.max_backlog << 20
        size = self.owed.size()
        refused = refused_lanes(size, limit, was_full=scheduler.log_is_full)
        scheduler.log_is_half_full = size > limit // 2
        if bool(refused) != scheduler.log_is_full:
            if not refused:
                self._raise_epoch()  # so that the taps offer again what was refused
            self._database.set_fact(facts.REFUSING, bool(refused))
            scheduler.log_is_full = bool(refused)
            if refused:
                log.warning(
                    "the owed log is full; only saved inputs and the most novel patterns are "
                    "added. Give the daemon more cores, or raise --max-backlog"
                )
            else:
                log.info("the owed log has room again")
        return refused

    def close(self, *, campaign_removed: bool) -> None:
        self.rings.close(unlink=campaign_removed)
        self.follower.close()
        self._seen.close()
        if self._recorder:
            self._recorder.close()
        self._database.checkpoint()
        self._database.set_fact(facts.OPEN_SINCE_BOOT, None)
