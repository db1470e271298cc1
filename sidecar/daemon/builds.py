"""Gives each build a checker, and follows rebuilds, failures and changes of the target."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import structlog

from sidecar.bindings.symbolizer import find_symbolizer
from sidecar.check.checker import Checker
from sidecar.check.results import ResultWriter
from sidecar.execute.builds import inspect_build, name_builds
from sidecar.execute.environment import for_campaign
from sidecar.execute.executor import Engines
from sidecar.launch.campaign import find_target, libfuzzer_target, own_target, store_target
from sidecar.launch.instances import instances
from sidecar.model.build import Build, BuildRecord, file_stamp
from sidecar.model.campaign import Campaign
from sidecar.model.errors import BuildError, SetupError
from sidecar.model.job import Proven
from sidecar.model.settings import Settings
from sidecar.model.spans import Spans
from sidecar.model.target import Target
from sidecar.schedule.builds import BuildState
from sidecar.schedule.scheduler import Scheduler
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog
from sidecar.store.progress import Progress
from sidecar.store.suspects import Suspects

_FIRST_PAUSE_SECONDS, _RETRY_SECONDS = 1, 60  # before a build is tried again, and at most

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
        self._stored: Target | None = None  # the last that was applied whole, with its secrets
        self._retry_at: dict[str, float] = {}  # for a build that is broken or in doubt
        self._pauses: dict[tuple[str, str], float] = {}
        self._stamps: dict[str, object] = {}  # at the last look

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
        self._store_target()

    def configure(self, builds: Sequence[Build], target: Target | None, settings: Settings) -> None:
        self._settings = settings
        self._replace(builds, target)
        self._store_target()

    def _store_target(self) -> None:
        # A libFuzzer that is followed through its corpus was presumably started here.
        if target := self.target or (own_target(self._settings) if self._settings.corpus else None):
            files = [
                file for checker in self.checkers.values() for file in checker.version.all_files
            ]
            files += [Path(target.plain)] if target.plain else []
            store_target(self._database, for_campaign(target, files))
        self._stored = self.target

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

    def _equip(self, state: BuildState, build: Build, *, anew: bool = False) -> None:
        """Makes a new checker. A build that has changed starts again from the saved inputs."""
        name, path = build.name, str(build.path)
        plugins = state.record.plugins if path == state.record.path else {}
        record = replace(
            state.record, path=path, sanitizers=build.sanitizers, active=True, plugins=plugins
        )
        if self.target is None and build.needs_arguments:
            self.save(state, record)
            state.build = build
            return
        target = self.target or own_target(self._settings)
        checker = Checker(build, target, self._settings, self._engines, plugins=plugins)
        identity, held = checker.identity, OwedLog(self._database).held()
        surroundings = checker.version.surroundings
        freed = [range(lane.start, ids.start) for lane, ids in held.items()]
        anew |= record.version != identity.version or any(map(record.done.missing, freed))
        anew |= record.surroundings not in ("", surroundings)
        if anew:
            if record.version:
                log.info("build starts again from the saved inputs", build=name)
            self._forget()
            done = Spans().plus(*freed)
            record = replace(record, done=done, has_run_clean=False, doubt=None, suspended=None)
            state.spare.clear()
            state.reads_nothing = False
        record = replace(
            record,
            version=identity.version,
            surroundings=surroundings,
            command=identity.command,
            suspended=record.suspended if state.reads_nothing else None,
            **checker.engine.state(),
        )
        self._writer.tree.instances.write_setup(record)
        with self._database.transaction():
            self.save(state, Suspects(self._database).remove_saved(record) if anew else record)
        if name in self.checkers:
            self._scheduler.router.drop(name)
            self.checkers[name].close()
        self.checkers[name] = checker
        state.build, state.has_checker, state.broken, state.checks = build, True, False, 0
        state.needs_proof, state.replays = True, self._writer.tree.catalog.replays_due(identity)
        self._retry_at.pop(name, None)

    def take_proof(self, state: BuildState, proven: Proven, *, had_samples: bool) -> None:
        """Stores a build's doubt. Once that clears, what it checked meanwhile is owed again."""
        name, record = state.build.name, state.record
        if record.doubt and not proven.doubt:
            log.info("build is no longer in doubt", build=name)
            self._equip(state, state.build, anew=True)
            return
        plugins = self.checkers[name].version.plugins
        self.save(state, replace(record, doubt=proven.doubt, plugins=plugins))
        if proven.doubt and proven.reads_nothing:
            self._suspend(state, proven.doubt)
        elif proven.doubt and proven.doubt != record.doubt:
            log.warning(f"build {name} is in doubt: {proven.doubt}")
        if proven.doubt or not had_samples:
            self._try_again_later(name, "proof")

    def _try_again_later(self, name: str, cause: str, longest: float = _RETRY_SECONDS) -> None:
        """Each time for one cause, the pause is twice as long."""
        if name not in self._retry_at:
            pause = min(self._pauses.get((name, cause), _FIRST_PAUSE_SECONDS), longest)
            self._retry_at[name], self._pauses[name, cause] = time.monotonic() + pause, 2 * pause

    def set_broken(self, state: BuildState, why: str, *, until_rebuilt: bool = False) -> None:
        name, state.broken = state.build.name, True
        if until_rebuilt:
            self._retry_at[name] = math.inf
        self._try_again_later(name, "start")
        self._scheduler.router.drop(name)
        self._suspend(state, why)

    def _suspend(self, state: BuildState, why: str) -> None:
        state.spare.clear()
        if state.record.suspended != why:
            self.save(state, replace(state.record, suspended=why))
            log.warning(f"build {state.build.name} is suspended: {why}")

    def judge(self, state: BuildState) -> None:
        """Suspends a build that fails on every input, and resumes one that no longer does."""
        build, record = state.build, state.record
        if self.checkers[build.name].symbols.failed and find_symbolizer():
            self._try_again_later(build.name, "symbolizer", 3600)  # to give those bugs their names
        if state.reads_nothing:
            return
        if record.has_run_clean and record.suspended and not state.broken:
            log.info("build works again", build=build.name)
            self._equip(state, build)
        elif state.is_hopeless:
            hint = "See its report in `sidecar bugs`, and check the target's arguments."
            if build.needs_instrumented_libraries:
                hint = "Check that every library is instrumented, the C++ library too."
            self._suspend(state, f"{build.path} fails on every input. {hint}")

    def notice_rebuilds(self) -> None:
        """Takes changed files once they have stood still since the last call, and makes retries."""
        for name, state in self.states.items():
            old, checker, before = state.build, self.checkers.get(name), self._stamps.get(name)
            stamp = file_stamp(old.path)
            stamps = self._stamps[name] = stamp, checker and checker.version.stamps()
            is_replaced = stamp != old.stamp
            if is_replaced and stamps == before:
                try:
                    build = inspect_build(old.path, reuse=self._settings.reuse)
                    if build.kind != name.partition("-")[0]:
                        raise BuildError(
                            f"{old.path} is now a {build.kind} build. Restart the daemon."
                        )
                except BuildError as error:
                    state.build = replace(old, stamp=stamp)
                    self.set_broken(state, str(error), until_rebuilt=True)
                else:
                    self._equip(state, replace(build, name=name))
            elif is_replaced or not checker or self._retry_at.get(name) == math.inf:
                continue
            elif not checker.is_current:  # a library is what has changed
                if stamps == before:
                    self._equip(state, old)
            elif time.monotonic() > self._retry_at.get(name, math.inf):
                del self._retry_at[name]
                if state.broken or checker.symbols.failed:
                    suspended = state.record.suspended  # until its next job has told
                    self._equip(state, old)
                    self.save(state, replace(state.record, suspended=suspended))
                state.needs_proof = True

    def find_target(self, settings: Settings) -> Target | None:
        return find_target(self._database, self._campaign, settings)

    @property
    def _may_adopt(self) -> bool:
        return not self._target_is_final and self._settings.args is None

    def adopt(self, target: Target | None) -> None:
        """Takes the target of a fuzzer that has no instance, unless one is settled already."""
        if target and self._may_adopt:
            self._change_target(target)
            self._target_is_final = True

    def follow_libfuzzer(self, binary: str) -> None:
        if self._may_adopt:
            self.adopt(libfuzzer_target(self._campaign, binary))

    def follow_target(self) -> None:
        """Takes the target's arguments anew, until an instance has been seen fuzzing."""
        if not self._target_is_final:
            with contextlib.suppress(SetupError):
                found = instances(self._campaign)
                if found and (target := self.find_target(self._settings)):
                    self._change_target(target)
                self._target_is_final = any(each.is_fuzzing for each in found)

    def _change_target(self, target: Target) -> None:
        if (
            target != self._stored
        ):  # which is set last, so a change that was cut short is made again
            self.configure([state.build for state in self.states.values()], target, self._settings)
