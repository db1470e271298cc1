"""Works out rates and warnings, and publishes them: to the store, and to the builds' instances."""

import math
import time
from collections import Counter, deque
from dataclasses import dataclass
from typing import Any

import structlog

from sidecar.bindings.symbolizer import find_symbolizer
from sidecar.daemon.builds import Builds
from sidecar.intake.intake import Intake
from sidecar.model.text import counted
from sidecar.report.tree import OutputTree
from sidecar.store.database import Database
from sidecar.store.facts import LIVE
from sidecar.store.progress import Progress

_WINDOW_SECONDS = 15
_STATS_SECONDS = 5
_IDLE_STATS_SECONDS = 60
_PLOT_SECONDS = 60
_TIMELINE_SECONDS = 2
_FLOOD_SHARE, _FLOOD_EXECUTIONS = 0.5, 2000

log = structlog.get_logger()


@dataclass(frozen=True)
class _Sample:
    time: float
    executions: Counter[str]  # by fuzzer instance
    patterns: int
    checks: Counter[str]  # by build
    backlog: int


class Monitor:
    def __init__(
        self, database: Database, intake: Intake, builds: Builds, tree: OutputTree
    ) -> None:
        self._database, self._intake, self._builds = database, intake, builds
        self._instances, self._progress = tree.instances, Progress(database)
        self._samples: deque[_Sample] = deque()
        self._published: dict[str, Any] = {}
        self._written: dict[str, tuple[float, object]] = {}  # when, and of what figures
        self._warned: set[str] = set()
        self.troubles: dict[object, str | None] = {}  # warnings that other parts set, and log
        self._has_symbolizer = find_symbolizer() is not None

    def update(self, *, leaving: bool = False) -> None:
        states, held = self._builds.states.values(), self._intake.owed.held()
        # The same input is shed by each build, and counts once.
        if shed := max((state.spare.shed for state in states), default=0):
            self._database.count("shed", shed)
            for state in states:
                state.spare.shed = 0
        now = _Sample(
            time=time.monotonic(),
            executions=self._progress.executions(),
            patterns=self._progress.patterns(),
            checks=Counter({s.build.name: s.record.checks for s in states}),
            backlog=max((s.record.backlog(held) for s in states if s.is_working), default=0),
        )
        while len(self._samples) > 1 and now.time - self._samples[0].time > _WINDOW_SECONDS:
            self._samples.popleft()
        then = self._samples[0] if self._samples else now
        self._samples.append(now)
        span = max(now.time - then.time, 0.1)

        checks = {name: (total - then.checks[name]) / span for name, total in now.checks.items()}
        clearing = (then.backlog - now.backlog) / span
        tapped = {ring.instance for ring in self._intake.rings if ring.abandoned_at is None}
        warnings, executions = self.warnings(), now.executions.total() - then.executions.total()
        share = min((now.patterns - then.patterns) / max(executions, 1), 1)
        if executions >= _FLOOD_EXECUTIONS and share >= _FLOOD_SHARE:
            warnings.append(
                f"{share:.0%} of executions have a new pattern. The target is probably unstable: "
                "its path depends on time, addresses, threads or earlier runs. "
                "Saved inputs and the most novel patterns still go first."
            )
        cpu_each = sum(state.record.cpu_each for state in states if state.is_working)
        live = {
            "fuzzers": {
                name: round((now.executions[name] - then.executions[name]) / span, 1)
                for name in sorted(tapped)
            },
            "builds": {name: round(rate, 1) for name, rate in checks.items()},
            "clears_in": now.backlog and (round(now.backlog / clearing) if clearing > 0 else None),
            "cores_needed": round(cpu_each * max(now.patterns - then.patterns, 0) / span, 2),
            "limited_by": self._intake.scheduler.limited_by,
            "jobs": self._intake.scheduler.most_jobs,
            "warnings": warnings,
        }
        if live != self._published:
            self._database.set_fact(LIVE, live)
            self._published = live
        totals = (now.executions.total(), now.patterns, max(now.checks.values(), default=0))
        if self._is_due("timeline", totals, 0 if leaving else _TIMELINE_SECONDS):
            self._progress.add_to_timeline(int(time.time()), *totals)

        for name in self._builds.checkers:
            record = self._builds.states[name].record
            figures = self._instances.figures(record, checks[name])
            new_crash = self._is_due(f"crashes {name}", figures.crashes, 0)
            pause = 0 if leaving or new_crash else _STATS_SECONDS
            if self._is_due(f"stats {name}", figures, pause, _IDLE_STATS_SECONDS):
                self._instances.write_stats(record, figures)
            pause = 0 if leaving else _PLOT_SECONDS
            if self._is_due(f"plot {name}", (record.checks, figures.crashes), pause):
                self._instances.append_plot(record, figures)

    def warnings(self) -> list[str]:
        """Returns those that only a running daemon knows, and logs each when it first appears."""
        found = []
        for state in self._builds.states.values():
            build, checker = state.build, self._builds.checkers.get(state.build.name)
            if not checker:
                found.append(
                    f"{build.name} waits to learn the target's arguments from the first afl-fuzz "
                    "instance. To start at once, give them after `--`."
                )
            else:
                found += checker.warnings()
            if checker and checker.symbols.failed and self._has_symbolizer:
                found.append(
                    "llvm-symbolizer has failed, so some bugs lack functions and lines. It is "
                    "tried again; see `sidecar doctor`."
                )
        found += self._intake.follower.troubles.values()
        if foreign := self._intake.rings.foreign:
            found.append(
                f"{counted(len(foreign), 'fuzzer')} started under another release of fuzz-sidecar "
                "cannot be read. Restart them to tap them again."
            )
        if not self._has_symbolizer:
            found.append(
                "llvm-symbolizer was not found, so bugs lack functions and lines. Install llvm."
            )
        found = list(dict.fromkeys(found))
        for warning in found:
            if warning not in self._warned:
                log.warning(warning)
        self._warned = set(found)
        return [*filter(None, self.troubles.values()), *found]

    def _is_due(
        self, what: str, figures: object, if_changed: float, anyway: float = math.inf
    ) -> bool:
        when, before = self._written.get(what, (-1e9, None))
        due = time.monotonic() - when >= (anyway if figures == before else if_changed)
        if due:
            self._written[what] = time.monotonic(), figures
        return due
