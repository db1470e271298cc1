"""Tells the user of `sidecar run` what cannot wait for the end of the campaign."""

import contextlib
import sqlite3
import time

from sidecar.cli.store import opened
from sidecar.cli.terminal import say
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.store.progress import Progress

_UNSEEN_SECONDS = 15  # after which a fuzzer has surely run something


class Alarms:
    """`if_unseen` is the remedy for a tap that sees no execution, if there is to be a tap."""

    def __init__(self, campaign: Campaign, if_unseen: str | None, said: list[str]) -> None:
        self._campaign, self._if_unseen, self._said = campaign, if_unseen, set(said)
        self._began = self._due = time.monotonic()
        self._executions: int | None = None  # before our fuzzer's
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
            self._executions = executions.total() if self._executions is None else self._executions
            news = [each.suspended or each.doubt for each in records.values() if each.active]
            has_run = ended_well or age > _UNSEEN_SECONDS
            if self._if_unseen and has_run and executions.total() == self._executions:
                cause = "The tap has seen no execution, so only saved inputs are checked."
                news.append(f"{cause} {self._if_unseen}")
            for message in filter(None, news):
                if message not in self._said:
                    self._said.add(message)
                    say(message)
