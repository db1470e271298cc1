"""Files results in a campaign's store, and keeps its output tree in step."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import structlog

from sidecar.model.build import BuildIdentity
from sidecar.model.campaign import Campaign
from sidecar.model.crash import Crash, Signature
from sidecar.model.job import Given, Owed, Proof, Replay, Result, Spare, Suspect, Unexplained
from sidecar.model.settings import LIMITS, Settings
from sidecar.report.tree import OutputTree
from sidecar.schedule.selection import SAMPLE_CLASS
from sidecar.store import facts
from sidecar.store.bugs import BugWriter
from sidecar.store.database import Database
from sidecar.store.fuzzer_crashes import FuzzerCrashes
from sidecar.store.progress import Progress
from sidecar.store.suspects import Suspects
from sidecar.triage.unrepeated import unrepeated

log = structlog.get_logger()


class ResultWriter:
    """Files results in a campaign whose lock the caller holds."""

    def __init__(self, database: Database, campaign: Campaign, settings: Settings) -> None:
        self._database, self._progress = database, Progress(database)
        self._crashes, self._suspects = FuzzerCrashes(database), Suspects(database)
        self.tree = OutputTree(database, campaign)
        self.agreed_id: Callable[[Signature], str | None] = lambda _: None  # a router's
        database.set_fact(facts.STARTED, database.fact(facts.STARTED) or time.time())
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.bugs = BugWriter(self._database, settings.suppresses, lambda s: self.agreed_id(s))
        self._max_suspect_bytes = settings.max_backlog << 20
        self._database.set_fact(facts.LIMITS, settings.model_dump(include=set(LIMITS)))
        self.tree.artifact_prefixes.update(filter(None, [settings.artifact_prefix]))

    def write(self, result: Result) -> None:
        """Stores a job's findings and its build's progress, in one transaction."""
        tag = result.job.tag
        if isinstance(tag, Replay):
            self._write_replay(tag, result)
            return
        result.bugs = {}
        with self._database.transaction():
            for identity, found in result.findings:
                for crashes in found.by_fault():
                    self._file(identity, crashes, result)
            if isinstance(tag, Unexplained):
                self._list_unrepeated(tag, result)
            elif not isinstance(tag, Proof):
                self._write_progress(result)

    def _write_replay(self, tag: Replay, result: Result) -> None:
        with self._database.transaction():
            fixed = self.bugs.record_replay(result.identity, tag, replayed := result.replayed)
        if fixed:
            log.info("bug is fixed", id=tag.bug)
        elif replayed.stall:
            log.warning(f"a replay ended in {replayed.stall}, and proves nothing", id=tag.bug)
        elif replayed.doubt and not replayed.faults:
            log.warning(f"a clean replay proves no fix: {replayed.doubt}", id=tag.bug)

    def _file(self, identity: BuildIdentity, crashes: Sequence[Crash], result: Result) -> None:
        if bug := self.bugs.record(identity, crashes):
            result.bugs.setdefault(bug, []).extend(crashes)
        elif not self._database.count("unfiled", len(crashes)):
            log.warning("the limit of distinct bugs is reached; new ones are only counted")
        if result.job.saved and self._crashes.waiting():
            # A report after which the program goes on is not yet the fuzzer's crash.
            is_fatal = crashes[0].fault.report.is_fatal
            for crash in crashes:
                (self._crashes.settle if is_fatal else self._crashes.note_shown)(crash.input.data)

    def _list_unrepeated(self, tag: Unexplained, result: Result) -> None:
        checked = result.checked
        repeated = {crash.input for crash in checked.crashes}
        for crash in tag.crashes[: checked.done or None]:  # none is done if it could not be run
            if crash.input not in repeated and not crash.shown:
                earlier = self._database.count("unrepeated", 1)
                fault = unrepeated(crash, earlier, plain_was_run=checked.done > 0)
                self._file(result.identity, [Crash(fault, crash.input, False)], result)
            self._crashes.settle(crash.input.data)

    def _write_progress(self, result: Result) -> None:
        job, tag, checked = result.job, result.job.tag, result.checked
        for identity, found in result.findings:
            for stall in found.stalls:
                self.bugs.record_stall(identity.name, stall)
        record, done = self._progress.builds()[job.build], checked.done - len(checked.suspects)
        is_spare = isinstance(tag, Spare)
        record = replace(
            record,
            checks=record.checks + done,
            cpu_seconds=record.cpu_seconds + checked.cpu_seconds,
            spare_checks=record.spare_checks + done * is_spare,
            spare_cpu_seconds=record.spare_cpu_seconds + checked.cpu_seconds * is_spare,
            **result.engine_state,
        )
        if isinstance(tag, Owed):
            record = replace(record, done=record.done.plus(tag.ids[: checked.done]))
        if isinstance(tag, Suspect):
            record = self._suspects.remove(record, tag.id)
        if not isinstance(tag, Given):  # which says nothing of the campaign or its builds
            record = replace(record, has_run_clean=record.has_run_clean or checked.clean > 0)
            if checked.suspects and is_spare:  # not worth the whole time
                self._database.count("shed", len(checked.suspects))
            elif checked.suspects:
                record = self._suspects.add(
                    record, checked.suspects, saved=job.saved, max_bytes=self._max_suspect_bytes
                )
            classes = tag.classes[: checked.done] if isinstance(tag, Spare) else ()
            sample = {id(x) for c, x in zip(classes, job.inputs, strict=False) if c == SAMPLE_CLASS}
            if sample:
                ran = sample.difference(map(id, checked.suspects))
                self._database.count(f"sampled.{job.build}", len(ran))
            for bug, crashes in result.bugs.items():
                sampled = sum(id(crash.input) in sample for crash in crashes)
                self.bugs.credit(bug, owed=not is_spare, sampled=sampled)
        self._progress.put_build(record)
        result.record = record
        if result.remote:
            self._database.count("lent", checked.done)

    def apply_suppressions(self) -> None:
        """Mutes and unmutes the bugs that are known already."""
        with self._database.transaction():
            self.bugs.apply_suppressions()
