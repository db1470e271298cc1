"""Files results in a campaign's store, and keeps its output tree in step."""

import time
from collections.abc import Callable
from dataclasses import replace

import structlog

from sidecar.model.campaign import Campaign
from sidecar.model.crash import Signature
from sidecar.model.job import Given, Owed, Replay, Result, Spare
from sidecar.model.settings import LIMITS, Settings
from sidecar.report.tree import OutputTree
from sidecar.schedule.selection import SAMPLE_CLASS
from sidecar.store import facts
from sidecar.store.bugs import BugWriter
from sidecar.store.database import Database
from sidecar.store.progress import Progress

log = structlog.get_logger()


class ResultWriter:
    """Files results in a campaign whose lock the caller holds."""

    def __init__(self, database: Database, campaign: Campaign, settings: Settings) -> None:
        self._database, self._progress = database, Progress(database)
        self.tree = OutputTree(database, campaign)
        self.agreed_id: Callable[[Signature], str | None] = lambda _: None  # a router's
        database.set_fact(facts.STARTED, database.fact(facts.STARTED) or time.time())
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.bugs = BugWriter(self._database, settings.suppresses, lambda s: self.agreed_id(s))
        self._database.set_fact(facts.LIMITS, settings.model_dump(include=set(LIMITS)))
        self.tree.artifact_prefixes.update(filter(None, [settings.artifact_prefix]))

    def write(self, result: Result) -> None:
        """Stores a job's findings and its build's progress, in one transaction."""
        job, tag, checked = result.job, result.job.tag, result.checked
        if isinstance(tag, Replay):
            with self._database.transaction():
                fixed = self.bugs.record_replay(result.identity, tag, result.replayed)
            if fixed:
                log.info("bug is fixed", id=tag.bug)
            if ending := result.replayed.stall:
                log.warning(f"a replay ended in {ending}, and proves nothing", id=tag.bug)
            return

        result.bugs = {}
        with self._database.transaction():
            for identity, found in result.findings:
                for crashes in found.by_fault():
                    if bug := self.bugs.record(identity, crashes):
                        result.bugs.setdefault(bug, []).extend(crashes)
                    elif not self._database.count("unfiled", len(crashes)):
                        log.warning(
                            "the limit of distinct bugs is reached; new ones are only counted"
                        )
                for stall in found.stalls:
                    self.bugs.record_stall(identity.name, stall)

            record = self._progress.builds()[job.build]
            record = replace(
                record,
                checks=record.checks + checked.done,
                cpu_seconds=record.cpu_seconds + checked.cpu_seconds,
                spare_checks=record.spare_checks + checked.done * job.background,
                spare_cpu_seconds=record.spare_cpu_seconds + checked.cpu_seconds * job.background,
                **result.engine_state,
            )
            if isinstance(tag, Owed):
                record = replace(record, done=record.done.plus(tag.ids[: checked.done]))
            if not isinstance(tag, Given):  # which says nothing of the campaign or its builds
                record = replace(record, has_run_clean=record.has_run_clean or checked.clean > 0)
                classes = tag.classes if isinstance(tag, Spare) and result.bugs else ()
                sample = {
                    id(x) for c, x in zip(classes, job.inputs, strict=False) if c == SAMPLE_CLASS
                }
                for bug, crashes in result.bugs.items():
                    sampled = sum(id(crash.input) in sample for crash in crashes)
                    self.bugs.credit(bug, owed=not job.background, sampled=sampled)
            self._progress.put_build(record)
            if result.remote:
                self._database.count("lent", checked.done)

    def apply_suppressions(self) -> None:
        """Mutes and unmutes the bugs that are known already."""
        with self._database.transaction():
            self.bugs.apply_suppressions()
