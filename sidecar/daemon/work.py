"""Feeds the check loop from the schedule, and carries out what the schedule decides."""

import time
import traceback
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace

import structlog

from sidecar.bindings import disk
from sidecar.check.loop import CheckLoop
from sidecar.check.results import ResultWriter
from sidecar.daemon.builds import Builds
from sidecar.daemon.crashes import UnexplainedCrashes
from sidecar.execute.executor import Engines
from sidecar.model.build import PLAIN
from sidecar.model.campaign import Campaign
from sidecar.model.errors import BuildChanged, BuildError
from sidecar.model.job import Job, Owed, Proof, Replay, Result, Routed
from sidecar.schedule.scheduler import Scheduler
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog

log = structlog.get_logger()


class Work:
    """The daemon's check.loop.JobSource."""

    def __init__(
        self,
        database: Database,
        scheduler: Scheduler,
        builds: Builds,
        writer: ResultWriter,
        engines: Engines,
    ) -> None:
        self.scheduler, self._database, self._builds = scheduler, database, builds
        self._campaign = Campaign.at(scheduler.settings.out)
        self.crashes = UnexplainedCrashes(database, builds, writer, engines)
        self.loop = CheckLoop(
            self,
            ChainMap(builds.checkers, self.crashes.checkers),
            writer.write,
            self._campaign.scratch,
            scheduler.router.name_faults,
        )

    @property
    def is_idle(self) -> bool:
        return not self.loop.running and not self.scheduler.router.held()

    def start_jobs(self, *, hurry: bool) -> None:
        scheduler, builds = self.scheduler, self._builds
        for job, skipped in scheduler.router.settled():
            assert isinstance(job.tag, Owed)
            state = builds.states[job.build]
            with self._database.transaction():
                self._database.count("skipped", skipped)
                builds.save(state, replace(state.record, done=state.record.done.plus(job.tag.ids)))
        for name, checker in builds.checkers.items():
            state = builds.states[name]
            state.is_current = checker.is_current
            if (done := scheduler.credit(state)) != state.record.done:
                builds.save(state, replace(state.record, done=done))
        scheduler.begin_round(time.monotonic(), [*self.loop.running], hurry=hurry)
        self.loop.start_jobs()

    def next_job(self, running: Sequence[Job]) -> Job | None:
        scheduler = self.scheduler
        is_free = scheduler.has_free_core(running)
        job = self.crashes.next_job(running, scheduler.settings) if is_free else None
        return job or scheduler.next_job(running)

    def file_results(self) -> bool:
        """Returns whether any found something. Raises OSError for a check that met a full disk."""
        return any(
            isinstance(result.job.tag, Replay) or result.bugs or checked.crashes or checked.stalls
            for result in self.loop.file_results(self.scheduler.router.results())
            for _, checked in result.findings
        )

    def finished(self, result: Result) -> None:
        job, error, state = result.job, result.error, self._builds.states.get(result.job.build)
        self.scheduler.account(result)
        if isinstance(job.tag, Routed):
            self.scheduler.router.finished(result)
        if job.build == PLAIN:
            self.crashes.finished(result)
        if isinstance(error, OSError):
            raise error
        if state and not error and isinstance(job.tag, Proof):
            has_samples = any(each.data for each in job.inputs)
            self._builds.take_proof(state, result.proven, had_samples=has_samples)
        elif state and not error:
            state.record = result.record or state.record
            self._builds.judge(state)
        # A process in the idle class may miss its start-up time through no fault of the build's.
        elif state and error and not job.background and not isinstance(error, BuildChanged):
            why = str(error)
            if not isinstance(error, BuildError):
                log.error("internal error", where="".join(traceback.format_exception(error)))
                why = f"An internal error ({error!r}); please report it."
            self._builds.set_broken(state, why)

    def free_log(self) -> None:
        """Deletes the inputs that every build has passed."""
        owed = OwedLog(self._database)
        for lane, below in self.scheduler.passed(owed.held()).items():
            owed.free(lane, below)
        short = not disk.has_room(self._campaign.home, 2 * disk.FOR_LOGGING)
        self._database.give_back_space(urgently=short)
