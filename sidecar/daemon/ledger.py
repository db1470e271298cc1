"""Books what checks found, and keeps the output tree in step."""

import time
from collections import defaultdict
from collections.abc import Callable

import structlog

from sidecar.model.campaign import Campaign
from sidecar.model.crash import Crash, Signature, Stall
from sidecar.model.settings import LIMITS, Settings
from sidecar.model.work import Input, Lane
from sidecar.output.evidence import write_evidence
from sidecar.output.files import TreeWriter
from sidecar.output.instance import Figures
from sidecar.store.bugs import BugWriter, Replay, Witness
from sidecar.store.catalog import Catalog, Told
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog
from sidecar.store.progress import BuildRecord
from sidecar.triage.examiner import Checked, Replayed

log = structlog.get_logger()


class Ledger:
    def __init__(self, database: Database, campaign: Campaign, settings: Settings) -> None:
        self._database = database
        self.catalog = Catalog(database, campaign)
        self.tree = TreeWriter(campaign.out, campaign.scratch)
        self._started: float = database.fact("started") or time.time()
        database.set_fact("started", self._started)
        self.artifact_prefixes: set[str] = set()  # libFuzzer's
        self.agreed_id: Callable[[Signature], str | None] = lambda _: None  # a fleet's
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.writer = BugWriter(self._database, settings.suppresses, lambda s: self.agreed_id(s))
        self._database.set_fact("limits", settings.model_dump(include=set(LIMITS)))
        self.artifact_prefixes.update(filter(None, [settings.artifact_prefix]))

    def apply_suppressions(self) -> None:
        """To the bugs that are known already."""
        with self._database.transaction():
            self.writer.apply_suppressions()

    def record(self, witness: Witness, checked: Checked) -> dict[str, list[Crash]]:
        """Returns the crashes by bug."""
        by_bug: defaultdict[str, list[Crash]] = defaultdict(list)
        with self._database.transaction():
            for crashes in checked.by_fault():
                if self.writer.admits(crashes[0].fault):
                    by_bug[self.writer.record(witness, crashes)] += crashes
                elif not self._database.count("unfiled", len(crashes)):
                    log.warning("the limit of distinct bugs is reached; new ones are only counted")
            for stall in checked.stalls:
                self.writer.record_stall(witness.name, stall)
        return by_bug

    def record_replay(
        self, witness: Witness, replay: Replay, replayed: Replayed, *, new_rules: bool
    ) -> None:
        with self._database.transaction():
            was_fixed = self.writer.is_fixed(replay.bug)
            self.writer.record_replay(
                witness, replay, replayed.faults, new_rules=new_rules, whole=not replayed.stall
            )
            if replayed.stall:
                why = f"It is the input of bug {replay.bug}, on a changed build.\n"
                stall = Stall(replayed.stall, Input(replay.input, "replay"), why)
                self.writer.record_stall(witness.name, stall)
        if replayed.stall:
            log.warning(f"a replay ended in {replayed.stall}, and proves nothing", id=replay.bug)
        if self.writer.is_fixed(replay.bug) and not was_fixed:
            log.info("bug is fixed", id=replay.bug)

    @property
    def has_news(self) -> bool:
        """Whether there are files to write that should not wait, as a smaller input may."""
        return self.catalog.has_unlisted()

    def write_files(self) -> None:
        write_evidence(self.catalog, self.tree, self.artifact_prefixes)

    def figures(self, build: BuildRecord, rate: float) -> Figures:
        held = OwedLog(self._database).held()
        return Figures(
            started=self._started,
            saved_inputs=len(held[Lane.SAVED]),
            backlog=sum(map(build.done.missing, held.values())),
            crashes=self._database.counters().get(f"crashes.{build.name}", 0),
            hangs=self.catalog.stalls_kept(build.name),
            rate=rate,
        )

    def announce(self) -> None:
        """Log the bugs that nobody was told of. A kill may repeat one, but never skips it."""
        for bug in self.catalog.at_stage(Told.NOBODY):
            if not bug.muted:
                event = "bug is back" if bug.returned_at else "new bug"
                log.warning(
                    event, id=bug.id, kind=bug.lead.kind, function=bug.function, at=bug.place
                )
            self.catalog.advance(bug, Told.LOGGED)
