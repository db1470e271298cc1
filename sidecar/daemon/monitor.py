"""Works out rates and warnings, and publishes them: to the store, and to the builds' instances."""

import time
from collections import Counter, deque
from dataclasses import dataclass
from typing import Any

import structlog

from sidecar.daemon.intake import Intake
from sidecar.daemon.ledger import Ledger
from sidecar.daemon.roster import Roster
from sidecar.model.campaign import Campaign
from sidecar.model.text import counted
from sidecar.output.instance import append_plot, write_stats
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog
from sidecar.store.progress import Progress
from sidecar.triage.symbolizer import find_symbolizer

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
        self, database: Database, campaign: Campaign, intake: Intake, roster: Roster, ledger: Ledger
    ) -> None:
        self._database = database
        self._campaign = campaign
        self._intake = intake
        self._roster = roster
        self._ledger = ledger
        self._progress = Progress(database)
        self._owed = OwedLog(database)
        self._samples: deque[_Sample] = deque()
        self._published: dict[str, Any] = {}
        self._written: dict[str, tuple[float, object]] = {}  # when, and of what figures
        self._warned: set[str] = set()
        self.troubles: dict[str, str | None] = {}  # warnings that other parts set, and log
        self._has_symbolizer = find_symbolizer() is not None

    def update(self, *, leaving: bool = False) -> None:
        self._store_shed()
        now = self._sample()
        while len(self._samples) > 1 and now.time - self._samples[0].time > _WINDOW_SECONDS:
            self._samples.popleft()
        then = self._samples[0] if self._samples else now
        self._samples.append(now)
        span = max(now.time - then.time, 0.1)

        checks = {name: (total - then.checks[name]) / span for name, total in now.checks.items()}
        clearing = (then.backlog - now.backlog) / span
        tapped = {ring.instance for ring in self._intake.rings if ring.abandoned_at is None}
        live = {
            "fuzzers": {
                name: round((now.executions[name] - then.executions[name]) / span, 1)
                for name in sorted(tapped)
            },
            "builds": {name: round(rate, 1) for name, rate in checks.items()},
            "clears_in": round(now.backlog / clearing)
            if clearing > 0
            else None
            if now.backlog
            else 0,
            "max_rank": self._intake.max_rank,
            "warnings": self.warnings() + _flood_warnings(then, now),
        }
        if live != self._published:
            self._database.set_fact("live", live)
            self._published = live
        totals = (now.executions.total(), now.patterns, max(now.checks.values(), default=0))
        if self._is_due("timeline", totals, 0 if leaving else _TIMELINE_SECONDS, float("inf")):
            self._progress.add_to_timeline(int(time.time()), *totals)
        self._write_instances(checks, leaving)

    def _store_shed(self) -> None:
        # The same input is shed by each build, and counts once.
        if shed := max((station.spare.shed for station in self._roster), default=0):
            self._database.count("shed", shed)
            for station in self._roster:
                station.spare.shed = 0

    def _sample(self) -> _Sample:
        held = self._owed.held()
        return _Sample(
            time=time.monotonic(),
            executions=self._progress.executions(),
            patterns=self._progress.patterns(),
            checks=Counter({s.build.name: s.record.checks for s in self._roster}),
            backlog=max((s.backlog(held) for s in self._roster if s.is_working), default=0),
        )

    def warnings(self) -> list[str]:
        """What only a running daemon knows. Each is logged when it first appears."""
        found = []
        for station in self._roster:
            build = station.build
            if not station.checker:
                found.append(
                    f"{build.name} waits to learn the target's arguments from the first afl-fuzz "
                    "instance. To start at once, give them after `--`."
                )
            elif not station.checker.recipe.randomize:
                found.append(
                    f"{build.name} starts only with address randomisation off, so it is run that "
                    "way. The host is at fault; see `sidecar doctor`."
                )
            if build.oversized_buffer and "asan" in build.sanitizers:
                found.append(
                    f"{build.name} reads its input from AFL++'s 1 MiB buffer, where a read past "
                    "the end goes unseen. Copy the input into a malloc of its exact size."
                )
        if foreign := self._intake.rings.foreign:
            found.append(
                f"{counted(len(foreign), 'fuzzer')} started under another release of fuzz-sidecar "
                "cannot be read. Restart them to tap them again."
            )
        if not self._has_symbolizer:
            found.append(
                "llvm-symbolizer was not found, so bugs lack functions and lines. Install llvm."
            )
        for warning in found:
            if warning not in self._warned:
                log.warning(warning)
        self._warned = set(found)
        return [*filter(None, self.troubles.values()), *found]

    def _is_due(self, what: str, figures: object, if_changed: float, anyway: float) -> bool:
        when, before = self._written.get(what, (-1e9, None))
        due = time.monotonic() - when >= (anyway if figures == before else if_changed)
        if due:
            self._written[what] = time.monotonic(), figures
        return due

    def _write_instances(self, rates: dict[str, float], leaving: bool) -> None:
        for station in self._roster:
            name, record = station.build.name, station.record
            if not station.checker:
                continue
            figures = self._ledger.figures(record, rates[name])
            folder = self._campaign.instance(name)
            new_crash = self._is_due(f"crashes {name}", figures.crashes, 0, float("inf"))
            pause = 0 if leaving or new_crash else _STATS_SECONDS
            if self._is_due(f"stats {name}", figures, pause, _IDLE_STATS_SECONDS):
                write_stats(self._ledger.tree, folder, record, figures)
            pause = 0 if leaving else _PLOT_SECONDS
            if self._is_due(f"plot {name}", (record.checks, figures.crashes), pause, float("inf")):
                append_plot(folder, record, figures)


def _flood_warnings(then: _Sample, now: _Sample) -> list[str]:
    executions = now.executions.total() - then.executions.total()
    share = (now.patterns - then.patterns) / max(executions, 1)
    if executions < _FLOOD_EXECUTIONS or share < _FLOOD_SHARE:
        return []
    return [
        f"{min(share, 1):.0%} of executions have a new pattern. The target is probably unstable: "
        "its path depends on time, addresses, threads or earlier runs. "
        "Saved inputs and rare edges still go first."
    ]
