"""Gives each build a checker, and follows rebuilds, failures and changes of the target."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import structlog

from sidecar.check.checker import Checker
from sidecar.check.results import ResultWriter
from sidecar.execute.builds import inspect_build, name_builds
from sidecar.execute.executor import Engines
from sidecar.launch.campaign import find_target, store_target, stored_target
from sidecar.launch.instances import instances
from sidecar.model.build import Build, BuildRecord, Target, file_stamp
from sidecar.model.campaign import Campaign
from sidecar.model.errors import BuildError, SetupError
from sidecar.model.settings import Settings
from sidecar.model.spans import Spans
from sidecar.schedule.builds import BuildState
from sidecar.schedule.scheduler import Scheduler
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog
from sidecar.store.progress import Progress

_RETRY_SECONDS = 60

log = structlog.get_logger()


class Builds:
    """Keeps the scheduler's `builds` true. `forget` makes every pattern new again."""

    def __init__(
        self,
        database: Database,
        scheduler: Scheduler,
        writer: ResultWriter,
        engines: Engines,
        forget: Callable[[], None],
    ) -> None:
        self.states = scheduler.builds
        self.checkers: dict[str, Checker] = {}
        self.target: Target | None = None  # without one, only builds that need no arguments work
        self._database, self._scheduler, self._writer = database, scheduler, writer
        self._settings, self._campaign = scheduler.settings, Campaign.at(scheduler.settings.out)
        self._engines, self._forget = engines, forget
        self._target_is_final = False
        self._retry_at: dict[str, float] = {}
        self._stamps: dict[str, tuple[int, ...]] = {}  # at the last look

    def start(self, builds: Sequence[Build], target: Target | None) -> None:
        """Suspends the builds that do not start, or raises BuildError if none does."""
        self._target_is_final = target is not None
        self._replace(builds, target or self.find_target(self._settings))
        failures = {}
        for name, checker in self.checkers.items():
            try:
                checker.try_starting(self._campaign.scratch)
            except BuildError as error:
                failures[name] = error
        if len(failures) == len(self.states):
            raise next(iter(failures.values()))
        for name, failure in failures.items():
            self.set_broken(self.states[name], str(failure))
        store_target(self._database, self.target)

    def configure(self, builds: Sequence[Build], target: Target | None, settings: Settings) -> None:
        self._settings = settings
        self._replace(builds, target)
        store_target(self._database, target)

    def _replace(self, builds: Sequence[Build], target: Target | None) -> None:
        progress = Progress(self._database)
        records, self.target = progress.builds(), target
        self.close()
        self.states.clear()
        for build in name_builds(builds, records):
            record = records.pop(build.name, BuildRecord(build.name, str(build.path)))
            self.states[build.name] = BuildState(build, record)
        for record in records.values():
            progress.put_build(replace(record, active=False))
        for state in self.states.values():
            self._equip(state, state.build)

    def close(self) -> None:
        for name in list(self.checkers):
            self._scheduler.router.drop(name)
            self.checkers.pop(name).close()

    def save(self, state: BuildState, record: BuildRecord) -> None:
        Progress(self._database).put_build(record)
        state.record = record

    def _equip(self, state: BuildState, build: Build) -> None:
        """Makes a new checker. A build that has changed starts again from the saved inputs."""
        name, path = build.name, str(build.path)
        record = replace(state.record, path=path, sanitizers=build.sanitizers, active=True)
        if self.target is None and build.needs_arguments:
            self.save(state, record)
            state.build = build
            return
        checker = Checker(build, self.target or Target(), self._settings, self._engines)
        identity, held = checker.identity, OwedLog(self._database).held()
        freed = {lane: range(lane.start, ids.start) for lane, ids in held.items()}
        if record.version != identity.version or record.backlog(freed):
            if record.version:
                log.info("build starts again from the saved inputs", build=name)
            self._forget()
            done = Spans().plus(*freed.values())
            record = replace(record, version=identity.version, done=done, has_run_clean=False)
            state.spare.clear()
        record = replace(record, command=identity.command, suspended=None, **checker.engine.state())
        self._writer.tree.instances.write_setup(record)
        self.save(state, record)
        if name in self.checkers:
            self._scheduler.router.drop(name)
            self.checkers[name].close()
        self.checkers[name] = checker
        state.build, state.has_checker, state.broken, state.checks = build, True, False, 0
        state.replays = self._writer.bugs.replays_due(identity)

    def set_broken(self, state: BuildState, why: str, seconds: float = _RETRY_SECONDS) -> None:
        state.broken, self._retry_at[state.build.name] = True, time.monotonic() + seconds
        self._scheduler.router.drop(state.build.name)
        self._suspend(state, why)

    def _suspend(self, state: BuildState, why: str) -> None:
        state.spare.clear()
        if state.record.suspended != why:
            self.save(state, replace(state.record, suspended=why))
            log.warning(f"build {state.build.name} is suspended: {why}")

    def judge(self, state: BuildState) -> None:
        """Suspends a build that fails on every input, and resumes one that no longer does."""
        build, record = state.build, state.record
        if record.has_run_clean and record.suspended and not state.broken:
            log.info("build works again", build=build.name)
            self._equip(state, build)
        elif state.is_hopeless:
            hint = "See its report in `sidecar bugs`, and check the target's arguments."
            if build.needs_instrumented_libraries:
                hint = "Check that every library is instrumented, the C++ library too."
            self._suspend(state, f"{build.path} fails on every input. {hint}")

    def notice_rebuilds(self) -> None:
        """Takes a changed file once it has stood still since the last call."""
        for name, state in self.states.items():
            old, before = state.build, self._stamps.get(name)
            stamp = self._stamps[name] = file_stamp(old.path)
            if stamp == old.stamp:
                if state.broken and time.monotonic() > self._retry_at[name]:
                    state.broken = False  # its next job will tell
            elif stamp == before:
                try:
                    build = inspect_build(old.path, reuse=self._settings.reuse)
                    if build.kind != name.partition("-")[0]:
                        raise BuildError(
                            f"{old.path} is now a {build.kind} build. Restart the daemon."
                        )
                except BuildError as error:
                    state.build = replace(old, stamp=stamp)
                    self.set_broken(state, str(error), math.inf)
                else:
                    self._equip(state, replace(build, name=name))

    def find_target(self, settings: Settings) -> Target | None:
        return find_target(self._database, self._campaign, settings)

    def follow_target(self) -> None:
        """Takes the target's arguments anew, until an instance has been seen fuzzing."""
        if not self._target_is_final:
            with contextlib.suppress(SetupError):
                final = any(each.is_fuzzing for each in instances(self._campaign))
                # The stored one is written last, so a change that was cut short is made again.
                target = self.find_target(self._settings)
                if target and target != stored_target(self._database):
                    builds = [state.build for state in self.states.values()]
                    self.configure(builds, target, self._settings)
                self._target_is_final = final
