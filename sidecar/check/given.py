"""Checks given inputs once on every build, without rings or an owed log: `sidecar check`."""

import contextlib
import math
import select
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

from sidecar.bindings.cpu import usable_cores
from sidecar.check.checker import Checker
from sidecar.check.loop import CheckLoop
from sidecar.check.results import ResultWriter
from sidecar.execute.builds import name_builds
from sidecar.execute.executor import Engines
from sidecar.model.build import Build, BuildRecord, Style, Target
from sidecar.model.campaign import Campaign
from sidecar.model.job import Given, Job, Result
from sidecar.model.settings import Settings
from sidecar.model.work import MAX_BATCH_INPUTS, Input
from sidecar.schedule.builds import reference_for
from sidecar.store.database import Database
from sidecar.store.progress import Progress

_CHUNK_BYTES = 16 << 20
_SOURCES_KEPT = 1000


class GivenInputs:
    """A source of jobs that hands each input to each build, and sums up what they show."""

    def __init__(self, inputs: Iterable[Input], builds: Sequence[Build], jobs: int) -> None:
        self.inputs = self.checks = 0
        self.crashes: Counter[str] = Counter()  # by bug
        self.sources: defaultdict[str, dict[str, None]] = defaultdict(dict)  # likewise, in order
        self.stalls: list[tuple[str, str, str]] = []  # kind, build, source
        self._unread, self._builds, self._jobs = iter(inputs), builds, jobs
        self._most = 64 if any(build.style is Style.MAIN for build in builds) else MAX_BATCH_INPUTS
        self._waiting: deque[Job] = deque()

    def next_job(self, running: Sequence[Job]) -> Job | None:
        if len(running) >= self._jobs:
            return None
        if not self._waiting:
            chunk, size = [], 0
            for each in self._unread:
                chunk.append(each)
                size += len(each.data)
                if len(chunk) == self._most or size > _CHUNK_BYTES:
                    break
            self.inputs += len(chunk)
            self._waiting += (
                Job(Given(), build.name, chunk, True, reference_for(build, self._builds))
                for build in self._builds
                if chunk
            )
        return self._waiting.popleft() if self._waiting else None

    def finished(self, result: Result) -> None:
        if result.error:
            raise result.error
        self.checks += result.checked.done
        for bug, crashes in result.bugs.items():
            self.crashes[bug] += len(crashes)
            kept = crashes[: max(_SOURCES_KEPT - len(self.sources[bug]), 0)]
            self.sources[bug] |= dict.fromkeys(crash.input.source for crash in kept)
        for identity, checked in result.findings:
            self.stalls += ((s.kind, identity.name, s.input.source) for s in checked.stalls)


def check_inputs(
    database: Database,
    settings: Settings,
    engines: Engines,
    builds: Sequence[Build],
    target: Target,
    inputs: Iterable[Input],
    on_progress: Callable[[int], None] = lambda _: None,
) -> GivenInputs:
    """Files what `inputs` show in the campaign, whose lock the caller holds."""
    campaign, progress = Campaign.at(settings.out), Progress(database)
    writer, records = ResultWriter(database, campaign, settings), progress.builds()
    builds = name_builds(builds, records, reserved=records)
    source = GivenInputs(inputs, builds, settings.jobs or math.ceil(usable_cores()))
    with contextlib.ExitStack() as stack:
        checkers = {}
        for build in builds:
            checker = checkers[build.name] = Checker(build, target, settings, engines)
            stack.callback(checker.close)
            # A build that a daemon knows keeps its record, and with it its place in the owed log.
            record = records.get(build.name) or BuildRecord(
                *(build.name, str(build.path), build.sanitizers, checker.identity.command),
                active=not any(record.done.ranges for record in records.values()),
            )
            progress.put_build(record)
            writer.tree.instances.write_setup(record)
        loop = CheckLoop(source, checkers, writer.write, campaign.scratch)
        stack.callback(loop.close)
        loop.start_jobs()
        while loop.running:
            select.select([loop.wakeup], [], [])
            loop.file_results()
            loop.start_jobs()
            writer.tree.write_bugs()
            on_progress(source.checks // len(builds))
    for name, record in progress.builds().items():
        if name in checkers:
            writer.tree.instances.write_stats(record, writer.tree.instances.figures(record, 0))
    return source
