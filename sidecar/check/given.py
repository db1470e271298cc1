"""Checks given inputs once on every build, without rings or an owed log: `sidecar check`."""

import contextlib
import math
import select
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sidecar.bindings.cpu import usable_cores
from sidecar.check.checker import Checker
from sidecar.check.loop import CheckLoop
from sidecar.check.proof import SAMPLES
from sidecar.check.results import ResultWriter
from sidecar.execute.builds import name_builds
from sidecar.execute.environment import for_campaign
from sidecar.execute.executor import Engines
from sidecar.launch.campaign import store_target
from sidecar.model.build import Build, BuildRecord, Style
from sidecar.model.campaign import Campaign
from sidecar.model.job import Given, Job, Proof, Replay, Result
from sidecar.model.settings import Settings
from sidecar.model.target import Target
from sidecar.model.work import MAX_BATCH_INPUTS, Input
from sidecar.schedule.builds import never_finishes, reference_for
from sidecar.store.database import Database
from sidecar.store.progress import Progress
from sidecar.triage.signature import RULES_VERSION

_CHUNK_BYTES = 16 << 20
_SOURCES_KEPT = 1000


@dataclass
class Outcome:
    """What the inputs of one or more calls have shown."""

    inputs: int = 0
    checks: int = 0
    crashes: Counter[str] = field(default_factory=Counter)  # by bug
    sources: defaultdict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    stalls: list[tuple[str, str, str]] = field(default_factory=list)  # kind, build, source
    warnings: dict[str, None] = field(default_factory=dict)
    doubts: dict[str, None] = field(default_factory=dict)  # why some checks may prove nothing


class GivenInputs:
    """A source of jobs that proves each build, hands it each input, and sums up what they show."""

    def __init__(
        self, inputs: Iterable[Input], builds: Sequence[Build], jobs: int, outcome: Outcome
    ) -> None:
        self.outcome = outcome
        self.has_worked: set[str] = set()  # the builds on which a run has ended or shown a bug
        self._unread, self._builds, self._jobs = iter(inputs), builds, jobs
        self._most = 64 if any(build.style is Style.MAIN for build in builds) else MAX_BATCH_INPUTS
        self._waiting: deque[Job] = deque()
        self._suspects: deque[Job] = deque()
        self._replays: deque[Job] = deque()
        self._is_first = True

    def replay_first(self, build: str, replays: Iterable[Replay]) -> None:
        """Has old bugs replayed before any input, which would open new ones in their place."""
        self._replays.extend(Job(each, build, (), True) for each in replays)

    def next_job(self, running: Sequence[Job]) -> Job | None:
        if len(running) >= self._jobs or any(isinstance(job.tag, Replay) for job in running):
            return None
        if self._replays:
            return self._replays.popleft()
        if not self._waiting:
            chunk, size = [], 0
            for each in self._unread:
                chunk.append(each)
                size += len(each.data)
                if len(chunk) == self._most or size > _CHUNK_BYTES:
                    break
            self.outcome.inputs += len(chunk)
            for build in self._builds if chunk else ():
                reference = reference_for(build, self._builds)
                self._waiting.append(Job(Given(), build.name, chunk, True, reference))
                if self._is_first:
                    self._waiting.appendleft(Job(Proof(), build.name, chunk[:SAMPLES], False))
            self._is_first = False
        waiting = self._waiting or self._suspects
        return waiting.popleft() if waiting else None

    def finished(self, result: Result) -> None:
        if result.error:
            raise result.error
        job, checked, outcome = result.job, result.checked, self.outcome
        if checked.clean > 0 or result.bugs or result.proven.has_finished:
            self.has_worked.add(job.build)
        outcome.doubts |= dict.fromkeys(filter(None, [result.proven.doubt]))
        outcome.checks += checked.done - len(checked.suspects)
        for suspect in checked.suspects:
            self._suspects.append(replace(job, tag=Given(suspects=True), inputs=[suspect]))
        for bug, crashes in result.bugs.items():
            outcome.crashes[bug] += len(crashes)
            kept = crashes[: max(_SOURCES_KEPT - len(outcome.sources[bug]), 0)]
            outcome.sources[bug] |= dict.fromkeys(crash.input.source for crash in kept)
        for identity, found in result.findings:
            outcome.stalls += ((s.kind, identity.name, s.input.source) for s in found.stalls)


def check_inputs(
    database: Database,
    settings: Settings,
    engines: Engines,
    builds: Sequence[Build],
    groups: Iterable[tuple[Target, Iterable[Input]]],
    on_progress: Callable[[int], None] = lambda _: None,
) -> Outcome:
    """Files what each group of inputs shows in the campaign, whose lock the caller holds."""
    campaign, progress, outcome = Campaign.at(settings.out), Progress(database), Outcome()
    writer, records = ResultWriter(database, campaign, settings), progress.builds()
    builds = name_builds(builds, records, reserved=records)
    jobs = settings.jobs or math.ceil(usable_cores())
    for number, (target, inputs) in enumerate(groups):
        source = GivenInputs(inputs, builds, jobs, outcome)
        with contextlib.ExitStack() as stack:
            checkers = {}
            for build in builds:
                plugins = records[build.name].plugins if build.name in records else {}
                checkers[build.name] = Checker(build, target, settings, engines, plugins=plugins)
                stack.callback(checkers[build.name].close)
            if not number:
                _enrol(database, writer, checkers, target)
                for name, checker in checkers.items():
                    source.replay_first(name, _of_other_rules(writer, checker))
            loop = CheckLoop(source, checkers, writer.write, campaign.scratch)
            stack.callback(loop.close)
            loop.start_jobs()
            while loop.running:
                select.select([loop.wakeup], [], [])
                loop.file_results()
                loop.start_jobs()
                writer.tree.write_bugs()
                on_progress(outcome.checks // len(builds))
        for name, checker in checkers.items():
            outcome.warnings |= dict.fromkeys(checker.warnings())
            progress.put_build(replace(progress.builds()[name], plugins=checker.version.plugins))
            if name not in source.has_worked and any(stall[1] == name for stall in outcome.stalls):
                outcome.doubts[never_finishes(str(checker.build.path))] = None
    for build in builds:
        record = progress.builds()[build.name]
        writer.tree.instances.write_stats(record, writer.tree.instances.figures(record, 0))
    return outcome


def _of_other_rules(writer: ResultWriter, checker: Checker) -> list[Replay]:
    """Returns the evidence of a build whose signature another release has made."""
    due = writer.tree.catalog.replays_due(checker.identity)
    return [each for each in due if not each.version.startswith(f"{RULES_VERSION}.")]


def _enrol(
    database: Database, writer: ResultWriter, checkers: Mapping[str, Checker], target: Target
) -> None:
    """Stores the builds, and the target unless it is a fuzzer's, for the commands that follow."""
    progress = Progress(database)
    records = progress.builds()
    for name, checker in checkers.items():
        # A build that a daemon knows keeps its record, and with it its place in the owed log.
        record = records.get(name) or BuildRecord(
            *(name, str(checker.build.path), checker.build.sanitizers, checker.identity.command),
            active=not any(record.done.ranges for record in records.values()),
        )
        progress.put_build(record)
        writer.tree.instances.write_setup(record)
    if not target.plain and not any(record.version for record in records.values()):
        files = [file for checker in checkers.values() for file in checker.version.all_files]
        store_target(database, for_campaign(target, files))
