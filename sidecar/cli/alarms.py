"""Tells the user of `sidecar run` what cannot wait for the end of the campaign."""

import contextlib
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator

from sidecar.cli.store import opened
from sidecar.cli.terminal import say
from sidecar.launch import snapshots
from sidecar.launch.fuzzer import Launch
from sidecar.launch.instances import instances
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.store.progress import Progress

_UNSEEN_SECONDS = 15  # after which a fuzzer has surely run something
_UNLOADED = "its target has not loaded the engine. Let AFL_PRELOAD reach it"
_HINT = "The fuzzed binary forks for each input. With --snapshot it may be several times as fast."


class Alarms:
    def __init__(
        self, campaign: Campaign, launch: Launch, said: list[str], prefix: str = ""
    ) -> None:
        self._prefix = prefix
        self._campaign, self._launch, self._said = campaign, launch, set(said)
        self._began = self._due = time.monotonic()
        self._began_ns = time.time_ns()
        self._earlier: Counter[str] | None = None  # executions before our fuzzer's
        self.poll()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def poll(self, *, ended_well: bool = False) -> None:
        """Says what is new. A fuzzer that has `ended_well` has run something."""
        age = time.monotonic() - self._began
        self._due = time.monotonic() + min(1 + age / 10, 30)
        with contextlib.suppress(SetupError, OSError, sqlite3.Error):
            with opened(self._campaign.out, trusted=True) as (database, _):
                records, executions = Progress(database).builds(), Progress(database).executions()
            self._earlier = executions if self._earlier is None else self._earlier
            news = [each.suspended or each.doubt for each in records.values() if each.active]
            has_run = ended_well or age > _UNSEEN_SECONDS
            if self._launch.if_unseen and has_run and executions.total() == self._earlier.total():
                cause = "The tap has seen no execution, so only saved inputs are checked."
                news.append(f"{cause} {self._launch.if_unseen}")
            news += self._about_snapshots(executions - self._earlier, age)
            for message in filter(None, news):
                if message not in self._said:
                    self._said.add(message)
                    say(self._prefix + message)

    def _about_snapshots(self, executions: Counter[str], age: float) -> Iterator[str]:
        for instance in instances(self._campaign):
            name, use = instance.path.name, snapshots.use_of(self._campaign, instance)
            if instance.started_ns < self._began_ns:
                continue
            if use and use.engine == "fork":
                yield snapshots.falls_back(name, use.fallback_reason or "")
            elif use or not executions[name]:
                continue
            elif self._launch.snapshot:
                yield snapshots.falls_back(name, _UNLOADED)
            elif snapshots.would_pay(instance, self._launch.target, executions[name] / age):
                yield _HINT
