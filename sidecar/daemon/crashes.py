"""Gives the fuzzed binary the fuzzers' crashes that no sanitizer build repeats."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sidecar.check.checker import Checker, plain_build
from sidecar.check.results import ResultWriter
from sidecar.daemon.builds import Builds
from sidecar.execute.executor import Engines
from sidecar.model.build import PLAIN, file_stamp
from sidecar.model.errors import BuildChanged
from sidecar.model.job import Job, Replay, Result, Unexplained
from sidecar.model.settings import Settings
from sidecar.model.work import FuzzerCrash, Lane
from sidecar.store.database import Database
from sidecar.store.fuzzer_crashes import FuzzerCrashes
from sidecar.store.owed import OwedLog

_AT_ONCE = 16


class UnexplainedCrashes:
    """Makes the jobs of the build PLAIN, one at a time: those crashes, and replays of its bugs."""

    def __init__(
        self, database: Database, builds: Builds, writer: ResultWriter, engines: Engines
    ) -> None:
        self.checkers: dict[str, Checker] = {}  # its own, once it is needed
        self._database, self._builds, self._writer, self._engines = (
            database,
            builds,
            writer,
            engines,
        )
        self._crashes = FuzzerCrashes(database)
        self._replays: list[Replay] = []
        self._made_for: object = None

    def tend(self, settings: Settings) -> None:
        """Notices a rebuild of the fuzzed binary, if it has shown a bug."""
        if self._database.value("SELECT 1 FROM evidence WHERE build = ?", PLAIN):
            self._equip(settings)

    def left(self, below: int) -> int:
        """Counts some of what is due, among the saved inputs before the id `below`."""
        return len(self._replays) + len(self._look(below))

    def _look(self, below: float = math.inf) -> list[FuzzerCrash]:
        """Returns some crashes that every build has passed."""
        states = self._builds.states.values()
        if not self._crashes.waiting() or not all(state.has_checker for state in states):
            return []
        saved = OwedLog(self._database).held()[Lane.SAVED]
        passed = (state.record.done.first_gap(saved).start for state in states if state.runs)
        return self._crashes.due(int(min(saved.stop, below, *passed)), _AT_ONCE)

    def next_job(self, running: Sequence[Job], settings: Settings) -> Job | None:
        if any(job.build == PLAIN for job in running):
            return None
        if crashes := self._look():
            self._equip(settings)
        if self._replays:
            return Job(self._replays[0], PLAIN, (), False)
        if not crashes:
            return None
        job = Job(Unexplained(crashes), PLAIN, [crash.input for crash in crashes], False)
        if not self.checkers:
            self._list_unrun(job)
            return None
        return job

    def _equip(self, settings: Settings) -> None:
        target, checker = self._builds.target, self.checkers.get(PLAIN)
        stamp = target and target.plain and file_stamp(Path(target.plain))
        if (target, stamp) == self._made_for and (not checker or checker.is_current):
            return
        self.close()
        self._made_for, self._replays = (target, stamp), []
        if target and (build := plain_build(target, settings)):
            checker = self.checkers[PLAIN] = Checker(build, target, settings, self._engines)
            self._replays = self._writer.tree.catalog.replays_due(checker.identity)

    def _list_unrun(self, job: Job) -> None:
        """Lists crashes without the fuzzed binary, under the command of a build that was tried."""
        tried = next(iter(self._builds.checkers.values())).identity
        self._writer.write(Result(job, replace(tried, name=PLAIN)))

    def finished(self, result: Result) -> None:
        tag, error = result.job.tag, result.error
        if isinstance(error, BuildChanged | OSError):  # so it is tried again
            return
        self._replays = [each for each in self._replays if each != tag]
        if error and isinstance(tag, Unexplained):
            self._list_unrun(result.job)

    def close(self) -> None:
        while self.checkers:
            self.checkers.popitem()[1].close()
