"""The daemon's builds: which of them can work, and what a change to one of them sets off."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import structlog

from sidecar.checking.checker import Checker, name_builds, stock_asan
from sidecar.daemon.ledger import Ledger
from sidecar.execution.builds import inspect_build
from sidecar.execution.runner import BuildRunner
from sidecar.model.build import Build, Target, file_stamp
from sidecar.model.campaign import Campaign
from sidecar.model.errors import BuildError
from sidecar.model.settings import Settings
from sidecar.model.spans import Spans
from sidecar.model.work import Lane
from sidecar.output.instance import write_setup
from sidecar.selection.spare import SpareQueue
from sidecar.store.bugs import Replay
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog, lane_start
from sidecar.store.progress import BuildRecord, Progress

_RETRY_SECONDS = 60
_HOPELESS_AFTER = 32  # checks, of which none ran to its end

log = structlog.get_logger()


@dataclass(eq=False)
class Station:
    """One build's place in the daemon. It outlasts rebuilds."""

    build: Build
    record: BuildRecord  # as stored
    checker: Checker | None = None
    broken: str | None = None  # why it cannot be run
    retry_at: float = 0
    last_stamp: tuple[int, ...] = ()
    replays: list[Replay] = field(default_factory=list)
    spare: SpareQueue = field(default_factory=SpareQueue)

    seconds_each: float = 0.01  # for one check
    served: float = 0  # seconds of owed work, for taking turns
    spare_served: float = 0
    emptied_at: dict[Lane, float] = field(default_factory=dict)
    checks: int = 0  # by this checker
    jobs: int = 0  # owed

    @property
    def runs(self) -> bool:
        return self.checker is not None and not self.broken

    @property
    def is_working(self) -> bool:
        return self.runs and not self.record.suspended

    @property
    def is_hopeless(self) -> bool:
        return not self.record.has_run_clean and self.checks >= _HOPELESS_AFTER

    def backlog(self, held: dict[Lane, range]) -> int:
        return sum(self.record.done.missing(ids) for ids in held.values())


def with_gear(record: BuildRecord, checker: Checker) -> BuildRecord:
    switch = checker.recipe.switch
    return replace(record, **switch.gear._asdict()) if switch else record


class Roster:
    def __init__(
        self, database: Database, campaign: Campaign, ledger: Ledger, forget: Callable[[], None]
    ) -> None:
        self._database = database
        self._campaign = campaign
        self._ledger = ledger
        self._forget = forget
        self._progress = Progress(database)
        self._owed = OwedLog(database)
        self._stations: dict[str, Station] = {}

    def __iter__(self) -> Iterator[Station]:
        return iter(self._stations.values())

    def station_of(self, checker: Checker) -> Station | None:
        """None if the build has since been replaced."""
        station = self._stations.get(checker.build.name)
        return station if station and station.checker is checker and checker.is_current else None

    @property
    def stock(self) -> Checker | None:
        return stock_asan(s.checker for s in self if s.checker and s.is_working)

    def relief_for(self, station: Station) -> Station | None:
        """The light build that takes the patterns and the spare work off a stock ASan build."""
        if (
            not station.checker
            or station.checker is not self.stock
            or self._settings.leaks == "all"
        ):
            return None
        return next((each for each in self if each.build.light and each.is_working), None)

    def credit_relieved(self) -> None:
        """So that the stock build goes on from there, should the light one be suspended."""
        for station in self:
            if light := self.relief_for(station):
                first = lane_start(Lane.RARE)
                passed = (range(max(low, first), high) for low, high in light.record.done.ranges)
                if (done := station.record.done.plus(*passed)) != station.record.done:
                    self._save(station, replace(station.record, done=done))

    def configure(self, builds: Sequence[Build], target: Target | None, settings: Settings) -> None:
        """Without a target, only the builds that need no arguments can work."""
        self.close()
        self._target, self._settings = target, settings
        records = self._progress.builds()
        named = name_builds(builds, {record.path: name for name, record in records.items()})
        self._stations = {
            build.name: Station(
                build, records.get(build.name, BuildRecord(build.name, str(build.path)))
            )
            for build in named
        }
        for name, record in records.items():
            if record.active and name not in self._stations:
                self._progress.put_build(replace(record, active=False))
        for station in self:
            self._equip(station)

    def close(self) -> None:
        for station in self:
            if station.checker:
                station.checker.close()

    def store(self, record: BuildRecord) -> None:
        """The caller gives it to the station once the transaction has held."""
        self._progress.put_build(record)

    def _save(self, station: Station, record: BuildRecord) -> None:
        self.store(record)
        station.record = record

    def _equip(self, station: Station) -> None:
        build = station.build
        record = replace(
            station.record, path=str(build.path), sanitizers=build.sanitizers, active=True
        )
        if self._target is None and build.needs_arguments:
            self._save(station, record)
            return
        checker = Checker(build, self._target or Target(), self._settings)
        freed = Spans.of((lane_start(lane), ids.start) for lane, ids in self._owed.held().items())
        missed = any(record.done.missing(range(*span)) for span in freed.ranges)
        if record.version != checker.witness.version or missed:
            if record.version:
                log.info("build starts again from the saved inputs", build=build.name)
            self._forget()
            record = replace(
                record, version=checker.witness.version, done=freed, has_run_clean=False
            )
            station.spare.clear()
        record = replace(record, command=checker.witness.command, suspended=None)
        record = with_gear(record, checker)
        write_setup(self._ledger.tree, self._campaign.instance(build.name), record)
        self._save(station, record)
        if station.checker:
            station.checker.close()
        station.checker, station.broken, station.checks = checker, None, 0
        station.replays = self._ledger.writer.replays_due(checker.witness)

    def try_starting(self) -> None:
        """Raises BuildError if not one build starts. Others that do not are suspended."""
        failures = {}
        for station in self:
            if station.checker:
                try:
                    with BuildRunner(station.checker.recipe, self._campaign.scratch) as runner:
                        runner.start()
                except BuildError as error:
                    failures[station] = error
        if len(failures) == len(self._stations):
            raise next(iter(failures.values()))
        for station, failure in failures.items():
            self.set_broken(station, str(failure))

    def set_broken(self, station: Station, why: str) -> None:
        station.broken, station.retry_at = why, time.monotonic() + _RETRY_SECONDS
        self._suspend(station, why)

    def _suspend(self, station: Station, why: str) -> None:
        station.spare.clear()
        if station.record.suspended != why:
            self._save(station, replace(station.record, suspended=why))
            log.warning(f"build {station.build.name} is suspended: {why}")

    def judge(self, station: Station) -> None:
        """After some checks: suspend a build that fails on everything, resume one that does not."""
        build, record = station.build, station.record
        if record.has_run_clean and record.suspended and not station.broken:
            log.info("build works again", build=build.name)
            self._equip(station)
        elif station.is_hopeless:
            hint = "See its report in `sidecar bugs`, and check the target's arguments."
            if "msan" in build.sanitizers:
                hint = "Check that every library is instrumented, the C++ library too."
            self._suspend(station, f"{build.path} fails on every input. {hint}")

    def notice_changes(self) -> None:
        for station in self:
            stamp, before = file_stamp(station.build.path), station.last_stamp
            station.last_stamp = stamp
            if stamp == station.build.stamp:
                if station.broken and time.monotonic() > station.retry_at:
                    station.broken = None  # its next job will tell
            elif stamp == before:  # the linker has finished with it
                self._take_rebuild(station, stamp)

    def _take_rebuild(self, station: Station, stamp: tuple[int, ...]) -> None:
        old = station.build
        try:
            build = inspect_build(old.path, reuse=self._settings.reuse)
            if build.name != old.name.partition("-")[0]:
                raise BuildError(f"{old.path} is now a {build.name} build. Restart the daemon.")
        except BuildError as error:
            station.build = replace(old, stamp=stamp)
            self.set_broken(station, str(error))
            station.retry_at = float("inf")
            return
        station.build = replace(build, name=old.name)
        try:
            self._equip(station)
        except BaseException:
            station.build = old  # so that it is noticed again
            raise
