"""Decides which check runs next, and takes in its result."""

import math
import time
import traceback
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import structlog

from sidecar.checking.workers import SLICE_SECONDS, Job, Pool, Result
from sidecar.daemon.ledger import Ledger
from sidecar.daemon.roster import Roster, Station, with_gear
from sidecar.execution import room
from sidecar.model.crash import Crash
from sidecar.model.errors import BuildError, Cancelled
from sidecar.model.settings import Settings
from sidecar.model.work import FULL_BATCH_BYTES, MAX_BATCH_INPUTS, Input, Lane
from sidecar.selection.budget import Allowance, IdleMeter, usable_cores
from sidecar.selection.policy import OLDEST_EVERY, SAMPLE_CLASS, Appetite, next_ids, next_lane
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog

if TYPE_CHECKING:
    from sidecar.fleet.exchange import Exchange

log = structlog.get_logger()


class Dispatcher:
    def __init__(
        self, database: Database, roster: Roster, ledger: Ledger, pool: Pool, settings: Settings
    ) -> None:
        self.settings = settings
        self.fuzzers = 0  # running on this machine
        self.exchange: Exchange | None = None  # a fleet's, which owed jobs then go through
        self._database = database
        self._owed = OwedLog(database)
        self._roster = roster
        self._ledger = ledger
        self._pool = pool
        self._results: deque[Result] = deque()  # not yet stored
        self._clock = 0.0  # of turns
        self._log_is_full = False
        self._cores = usable_cores()

        self._allowance, self._spare_allowance = Allowance(), Allowance()
        self._idle_meter, self._metered_at = IdleMeter(), time.monotonic()
        self._spare_cores = self._spare_seconds = 0.0
        self._accrued_at = time.monotonic()

    @property
    def is_idle(self) -> bool:
        return not (
            self._pool.running or self._results or (self.exchange and self.exchange.parcels)
        )

    def _spare_takers(self) -> list[Station]:
        return [s for s in self._roster if s.is_working and not self._roster.relief_for(s)]

    def offer_spare(self, work: Sequence[tuple[int, Input]]) -> None:
        if work:
            for station in self._spare_takers():
                station.spare.add(work)

    def adjust(self, appetite: Appetite) -> Appetite:
        """Measure the idle time, about twice a second."""
        now = time.monotonic()
        self._spare_cores = self._idle_meter.spare_cores(
            now - self._metered_at, self._spare_seconds
        )
        self._metered_at, self._spare_seconds = now, 0
        # By the build that has least left, so that a slow one does not starve a fast one.
        takers = self._spare_takers()
        queued = [math.inf if s.spare.is_crowded else len(s.spare) * s.seconds_each for s in takers]
        return appetite.adjusted(
            has_idle_cpu=self._spare_cores > 0, queued_seconds=min(queued, default=9)
        )

    def dispatch(self, *, hurry: bool) -> None:
        now = time.monotonic()
        self._allowance.accrue(self.settings.cpu or math.inf, max(now - self._accrued_at, 1e-6))
        self._spare_allowance.accrue(self._spare_cores, now - self._accrued_at)
        self._accrued_at = now
        self._roster.credit_relieved()
        held = self._owed.held()
        if self.exchange:
            self._fill(self.exchange, held, hurry)
        if not self._allowance:
            return
        limit = self.settings.jobs or max(math.ceil(self._cores) - self.fuzzers, 1)
        if self.settings.cpu:
            limit = min(limit, math.ceil(self.settings.cpu))
        while sum(not job.background for job in self._pool.running) < limit:
            if not (job := self._next_owed(held, hurry)):
                break
            self._pool.submit(job)
        while self._may_start_spare(limit) and not hurry and (job := self._next_spare()):
            self._pool.submit(job)

    def _fill(self, exchange: "Exchange", held: dict[Lane, range], hurry: bool) -> None:
        for parcel in list(exchange.parcels):
            station = self._roster.station_of(parcel.job.checker)
            if station and parcel.job.owed and not parcel.left:
                record = replace(station.record, done=station.record.done.plus(parcel.job.owed))
                with self._database.transaction():
                    self._roster.store(record)
                    self._database.count("skipped", parcel.skipped)
                station.record = record
            if not station or not station.runs or not parcel.left:
                exchange.drop(parcel)
        for station in self._in_turn():
            assert station.checker
            while exchange.has_room(station.checker):
                if not (job := self._owed_for(station, held, hurry)) or not job.owed:
                    break
                exchange.accept(job, self._owed.patterns(job.owed))

    def _job(self, station: Station, inputs: Sequence[Input], leaks: bool) -> Job:
        assert station.checker
        stock = self._roster.stock if station.build.light else None
        return Job(station.checker, inputs, leaks, stock=stock)

    def _may_start_spare(self, limit: int) -> bool:
        running = self._pool.running
        spare = sum(job.background for job in running)
        return bool(self._spare_allowance) and len(running) < limit and spare < self._spare_cores

    def _under_way(self, station: Station) -> list[Job]:
        away = (parcel.job for parcel in self.exchange.parcels) if self.exchange else ()
        jobs = (*self._pool.running, *(result.job for result in self._results), *away)
        return [job for job in jobs if job.checker is station.checker]

    def _in_turn(self) -> list[Station]:
        """Builds get equal time, not equal numbers of checks. None saves up turns while idle."""
        for station in self._roster:
            station.served = max(station.served, self._clock)
        able = (s for s in self._roster if s.runs and s.checker and s.checker.is_current)
        running: list[object] = [job.checker for job in self._pool.running]
        return sorted(able, key=lambda s: s.served + SLICE_SECONDS * running.count(s.checker))

    def _next_owed(self, held: dict[Lane, range], hurry: bool) -> Job | None:
        for station in self._in_turn():
            assert station.checker
            job = self._replay_for(station) or (
                self.exchange.next_job(station.checker)
                if self.exchange
                else self._owed_for(station, held, hurry)
            )
            if job:
                self._clock = station.served
                return job
        return None

    def _replay_for(self, station: Station) -> Job | None:
        assert station.checker
        started = [job.replay for job in self._under_way(station)]
        replay = next((each for each in station.replays if each not in started), None)
        if not replay:
            return None
        return Job(station.checker, [Input(replay.input, "replay")], True, replay=replay)

    @staticmethod
    def _batch_size(station: Station) -> int:
        return min(math.ceil(SLICE_SECONDS / station.seconds_each), MAX_BATCH_INPUTS)

    def _owed_for(self, station: Station, held: dict[Lane, range], hurry: bool) -> Job | None:
        taken = station.record.done.plus(
            *(job.owed for job in self._under_way(station) if job.owed)
        )
        size = self._batch_size(station)
        # A hopeless build still gets the saved inputs, any of which may show that it works.
        only_saved = station.is_hopeless or self._roster.relief_for(station)
        lanes = [Lane.SAVED] if only_saved else list(Lane)
        waiting, now = {lane: taken.missing(held[lane]) for lane in lanes}, time.monotonic()
        rested = {lane: now - station.emptied_at.get(lane, -math.inf) for lane in Lane}
        if (lane := next_lane(waiting, rested, size, hurry=hurry)) is None:
            return None
        station.jobs += 1
        # The first inputs show whether a build works, and a client waits for the old ones.
        in_order = hurry or self._log_is_full or not station.record.has_run_clean
        newest = not in_order and station.jobs % OLDEST_EVERY > 0
        ids = next_ids(taken, held[lane], size, newest=newest)
        inputs = self._owed.read(ids, FULL_BATCH_BYTES)
        if len(inputs) == waiting[lane]:
            station.emptied_at[lane] = now
        leaks = self.settings.leaks == "all" or lane is Lane.SAVED
        return replace(self._job(station, inputs, leaks), owed=ids[: len(inputs)])

    def _next_spare(self) -> Job | None:
        ready = [s for s in self._in_turn() if s.spare and s.is_working]
        if not ready:
            return None
        station = min(ready, key=lambda s: s.spare_served)
        for each in self._roster:
            each.spare_served = max(each.spare_served, station.spare_served)
        classes, inputs = zip(*station.spare.take(self._batch_size(station)), strict=True)
        return replace(
            self._job(station, inputs, self.settings.leaks == "all"), spare_classes=classes
        )

    def collect(self, results: Sequence[Result]) -> bool:
        """Returns whether there may be files to write. A result that cannot be stored is kept.

        Raises OSError for a check that met a full disk, whose work is still owed.
        """
        for result in results:
            self._allowance.spend(
                result.checked.cpu_seconds if result.job.background else result.seconds
            )
            self._results.append(result)
        self._results += self.exchange.step() if self.exchange else ()
        found = False
        while self._results:
            result = self._results[0]
            station, stock = self._roster.station_of(result.job.checker), result.job.stock
            if station and (not stock or self._roster.station_of(stock)):
                self._take(station, result)
            else:
                result.error = Cancelled()
            self._results.popleft()
            if self.exchange and result.job.lot:
                self.exchange.booked(result)
            if station and result.checked.done:
                self._roster.judge(station)
            found |= any(checked.crashes or checked.stalls for _, checked in result.findings)
            found |= bool(result.job.replay)
            if isinstance(result.error, OSError):
                raise result.error
        return found

    def _take(self, station: Station, result: Result) -> None:
        job, witness = result.job, result.job.checker.witness
        if result.error:
            self._take_error(station, job, result.error)
        elif job.replay:
            new_rules = job.checker.signed_by_other_rules(job.replay.version)
            self._ledger.record_replay(witness, job.replay, result.replayed, new_rules=new_rules)
            station.replays.remove(job.replay)
        else:
            self._take_checks(station, result)

    def _take_error(self, station: Station, job: Job, error: Exception) -> None:
        # A process in the idle class may miss its start-up time through no fault of the build's.
        if job.background or isinstance(error, OSError):
            station.spare.shed += len(job.inputs) * job.background
        elif isinstance(error, BuildError):
            self._roster.set_broken(station, str(error))
        else:
            log.error("internal error", where="".join(traceback.format_exception(error)))
            self._roster.set_broken(station, f"An internal error ({error!r}); please report it.")

    def _take_checks(self, station: Station, result: Result) -> None:
        job, checked = result.job, result.checked
        record = with_gear(station.record, job.checker)
        record = replace(
            record,
            done=record.done.plus(job.owed[: checked.done]) if job.owed else record.done,
            checks=record.checks + checked.done,
            cpu_seconds=record.cpu_seconds + checked.cpu_seconds,
            spare_checks=record.spare_checks + checked.done * job.background,
            spare_cpu_seconds=record.spare_cpu_seconds + checked.cpu_seconds * job.background,
            has_run_clean=record.has_run_clean or checked.clean > 0,
        )
        with self._database.transaction():
            for witness, found in result.findings:
                self._credit(job, self._ledger.record(witness, found))
            self._roster.store(record)
            if result.by_worker:
                self._database.count("lent", checked.done)
        station.record = record

        # A background job's own time includes its waits for a CPU.
        seconds = checked.cpu_seconds if job.background else result.seconds
        station.seconds_each = math.sqrt(station.seconds_each * max(seconds / checked.done, 1e-6))
        if job.owed and checked.done < len(job.inputs):  # its slice ran out, so there is no rest
            station.emptied_at.clear()
        if job.spare_classes:
            station.spare.add(list(zip(job.spare_classes, job.inputs, strict=True))[checked.done :])
            station.spare_served += seconds
            self._spare_seconds += seconds
            self._spare_allowance.spend(seconds)
        elif not result.by_worker:
            station.served += seconds
        station.checks += checked.done

    def _credit(self, job: Job, by_bug: Mapping[str, Sequence[Crash]]) -> None:
        classes = zip(job.spare_classes or (), job.inputs, strict=False) if by_bug else ()
        sample = {id(each) for kind, each in classes if kind == SAMPLE_CLASS}
        for bug, crashes in by_bug.items():
            sampled = sum(id(crash.input) in sample for crash in crashes)
            self._ledger.writer.credit(bug, owed=not job.background, sampled=sampled)

    def free_log(self, *, full: bool) -> None:
        """Free what every build has passed. When the log is full, suspended ones do not count."""
        self._log_is_full = full
        holders = [s for s in self._roster if s.is_working or not full]
        for lane, ids in self._owed.held().items():
            passed = min((s.record.done.first_gap(ids).start for s in holders), default=ids.start)
            if passed > ids.start:
                self._owed.free(lane, passed)
        short = not room.has_room(self._database.path.parent, 2 * room.FOR_LOGGING)
        self._database.give_back_space(urgently=short)
