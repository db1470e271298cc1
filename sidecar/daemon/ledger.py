"""Books what checks found, and keeps the output tree in step."""

import time
from collections import defaultdict
from collections.abc import Iterator

from sidecar.model.campaign import Campaign
from sidecar.model.crash import Bug, Crash
from sidecar.model.settings import Settings
from sidecar.model.work import Lane
from sidecar.output.evidence import write_evidence
from sidecar.output.files import TreeWriter
from sidecar.output.instance import Figures
from sidecar.store.bugs import BugWriter, Witness
from sidecar.store.catalog import Catalog
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog
from sidecar.store.progress import BuildRecord
from sidecar.triage.examiner import Checked


class Ledger:
    def __init__(self, database: Database, campaign: Campaign, settings: Settings) -> None:
        self._database = database
        self.catalog = Catalog(database, campaign)
        self.tree = TreeWriter(campaign.out, campaign.scratch)
        self._started: float = database.fact("started") or time.time()
        database.set_fact("started", self._started)
        self.artifact_prefixes: set[str] = set()  # libFuzzer's
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.writer = BugWriter(self._database, settings.suppresses)
        self.artifact_prefixes.update(filter(None, [settings.artifact_prefix]))

    def record(self, witness: Witness, checked: Checked) -> dict[str, list[Crash]]:
        """Returns the crashes by bug."""
        by_fault: defaultdict[int, list[Crash]] = defaultdict(list)
        for crash in checked.crashes:
            by_fault[id(crash.fault)].append(crash)
        by_bug: defaultdict[str, list[Crash]] = defaultdict(list)
        with self._database.transaction():
            for crashes in by_fault.values():
                by_bug[self.writer.record(witness, crashes)] += crashes
            for stall in checked.stalls:
                self.writer.record_stall(witness.name, stall)
        return by_bug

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

    def news(self) -> Iterator[Bug]:
        """The bugs that nobody was told of. A kill may repeat one, but never skips it."""
        for bug in self.catalog.unannounced():
            if not bug.muted:
                yield bug
            self.catalog.mark_announced(bug)
