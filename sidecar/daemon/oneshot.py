"""Checks given inputs once, on every build, without rings or an owed log."""

import contextlib
import itertools
import math
import select
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from sidecar.checking.checker import Checker, name_builds, stock_asan
from sidecar.checking.workers import Job, Pool, Result
from sidecar.daemon.ledger import Ledger
from sidecar.daemon.roster import with_gear
from sidecar.model.build import Build, Style, Target
from sidecar.model.campaign import Campaign
from sidecar.model.settings import Settings
from sidecar.model.work import MAX_BATCH_INPUTS, Input
from sidecar.output.instance import write_setup, write_stats
from sidecar.selection.budget import usable_cores
from sidecar.store.bugs import Witness
from sidecar.store.database import Database
from sidecar.store.progress import BuildRecord, Progress
from sidecar.triage.examiner import Checked

_CHUNK_BYTES = 16 << 20
_SOURCES_KEPT = 1000


@dataclass
class Outcome:
    inputs: int = 0
    crashes: dict[str, int] = field(default_factory=lambda: defaultdict(int))  # by bug
    sources: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    stalls: list[tuple[str, str, str]] = field(default_factory=list)  # kind, build, source


def _chunks(inputs: Iterable[Input], count: int) -> Iterator[list[Input]]:
    chunk: list[Input] = []
    size = 0
    for each in inputs:
        chunk.append(each)
        size += len(each.data)
        if len(chunk) == count or size > _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


class OneShot:
    """The caller holds the campaign's lock."""

    def __init__(self, database: Database, campaign: Campaign, settings: Settings) -> None:
        self._database = database
        self._campaign = campaign
        self._settings = settings
        self._progress = Progress(database)
        self.ledger = Ledger(database, campaign, settings)
        self._outcome = Outcome()

    def check(
        self,
        builds: Sequence[Build],
        target: Target,
        inputs: Iterable[Input],
        on_progress: Callable[[int], None],
    ) -> Outcome:
        records = self._progress.builds()
        named = name_builds(
            builds, {record.path: name for name, record in records.items()}, records
        )
        with contextlib.ExitStack() as stack:
            checkers = [
                stack.enter_context(contextlib.closing(Checker(b, target, self._settings)))
                for b in named
            ]
            for checker in checkers:
                self._enrol(
                    checker,
                    records.get(checker.build.name),
                    active=not any(r.done.ranges for r in records.values()),
                )
            pool = Pool(self._campaign.scratch)
            stack.callback(pool.stop)
            many = all(build.style is not Style.MAIN for build in builds)
            self._run(
                pool, checkers, _chunks(inputs, MAX_BATCH_INPUTS if many else 64), on_progress
            )
        self._write_stats([build.name for build in named])
        return self._outcome

    def _enrol(self, checker: Checker, record: BuildRecord | None, *, active: bool) -> None:
        """A build that a daemon knows keeps its record, and with it its place in the owed log."""
        build = checker.build
        if not record:
            record = BuildRecord(
                build.name,
                str(build.path),
                build.sanitizers,
                checker.witness.command,
                active=active,
            )
            self._progress.put_build(record)
        write_setup(self.ledger.tree, self._campaign.instance(build.name), record)

    def _run(
        self,
        pool: Pool,
        checkers: Sequence[Checker],
        chunks: Iterator[list[Input]],
        on_progress: Callable[[int], None],
    ) -> None:
        limit = self._settings.jobs or math.ceil(usable_cores())
        waiting: deque[Job] = deque()
        checks, stock = 0, stock_asan(checkers)
        while True:
            while len(pool.running) < limit:
                for chunk in itertools.islice(chunks, 0 if waiting else 1):
                    self._outcome.inputs += len(chunk)
                    waiting += (
                        Job(each, chunk, leaks=True, stock=stock if each.build.light else None)
                        for each in checkers
                    )
                if not waiting:
                    break
                pool.submit(waiting.popleft())
            if not pool.running:
                return
            select.select([pool.wakeup], [], [])
            for result in pool.results():
                self._take(result)
                checks += result.checked.done
                if rest := result.job.inputs[result.checked.done :]:
                    waiting.appendleft(replace(result.job, inputs=rest))
            on_progress(checks // len(checkers))

    def _take(self, result: Result) -> None:
        if result.error:
            raise result.error
        for witness, checked in result.findings:
            self._book(witness, checked)
        if (checker := result.job.checker).build.light:
            self._progress.put_build(
                with_gear(self._progress.builds()[checker.build.name], checker)
            )

    def _book(self, witness: Witness, checked: Checked) -> None:
        outcome = self._outcome
        with self._database.transaction():
            by_bug = self.ledger.record(witness, checked)
            record = self._progress.builds()[witness.name]
            cpu_seconds = record.cpu_seconds + checked.cpu_seconds
            self._progress.put_build(
                replace(record, checks=record.checks + checked.done, cpu_seconds=cpu_seconds)
            )
        self.ledger.write_files()
        for bug, crashes in by_bug.items():
            outcome.crashes[bug] += len(crashes)
            room = max(_SOURCES_KEPT - len(outcome.sources[bug]), 0)
            outcome.sources[bug] |= dict.fromkeys(crash.input.source for crash in crashes[:room])
        outcome.stalls += (
            (stall.kind, witness.name, stall.input.source) for stall in checked.stalls
        )

    def _write_stats(self, names: Sequence[str]) -> None:
        for name in names:
            record = self._progress.builds()[name]
            figures = self.ledger.figures(record, rate=0)
            write_stats(self.ledger.tree, self._campaign.instance(name), record, figures)
