"""Brings the output tree up to date with the store. Safe to repeat after a kill."""

import contextlib
import hashlib
import os
from pathlib import Path

import structlog

from sidecar.model.campaign import Campaign
from sidecar.oracles.base import LEAK
from sidecar.report.describe import report_text
from sidecar.report.files import TreeWriter
from sidecar.report.instance import BuildInstances
from sidecar.store.bugs import BugWriter
from sidecar.store.catalog import Catalog
from sidecar.store.database import Database
from sidecar.store.facts import JOINS_ARE_STALE

log = structlog.get_logger()


class OutputTree:
    def __init__(self, database: Database, campaign: Campaign, scratch: Path | None = None) -> None:
        self.catalog = Catalog(database, campaign)
        self.artifact_prefixes: set[str] = set()  # libFuzzer's
        self._files = TreeWriter(campaign.out, scratch or campaign.scratch)
        self.instances = BuildInstances(database, campaign, self._files)

    def write_bugs(self) -> None:
        """Writes the files of the bugs and stalls that have changed."""
        catalog, write = self.catalog, self._files.file
        if catalog.database.fact(JOINS_ARE_STALE):
            with catalog.database.transaction():
                BugWriter(catalog.database).regroup()
        for bug, changes in catalog.unwritten():
            first, smallest = catalog.inputs(bug)
            write(bug.input, first)
            write(bug.smallest_input, smallest)
            for evidence in bug.evidence:
                contents = catalog.contents(bug, evidence)
                write(evidence.input, contents.input)
                write(evidence.report, report_text(bug, evidence, contents.report))
                kept = catalog.reproducer_inputs(bug, evidence)
                for each in evidence.reproducers:
                    if each.number in kept and each.input != evidence.input:
                        write(each.input, kept[each.number])
                if evidence.named_input:
                    write(evidence.named_input, contents.input)
                if evidence.history:
                    for number, data in enumerate(contents.history):
                        write(evidence.history / f"{number:06}", data)
                if evidence.crash_file:
                    write(evidence.crash_file, contents.input)
                    word = "leak" if evidence.kind == LEAK else "crash"
                    for prefix in self.artifact_prefixes:
                        _write_artifact(prefix + word, contents.input)
            listed = {each.input for evidence in bug.evidence for each in evidence.reproducers}
            for path in set(bug.input.parent.glob("reproducers/*.input")) - listed:
                path.unlink(missing_ok=True)
            catalog.mark_written(bug, changes)
        for stall in catalog.stalls(listed=False):
            contents = catalog.stall_contents(stall)
            write(stall.input, contents.input)
            write(stall.report, f"{stall.kind} on the {stall.build} build\n\n{contents.report}")
            catalog.mark_stall_written(stall)


def _write_artifact(stem: str, data: bytes) -> None:
    """Saves an input as libFuzzer would have. The folder is the user's, so a failure is logged."""
    path = Path(f"{stem}-{hashlib.sha1(data, usedforsecurity=False).hexdigest()}")
    unfinished = path.with_name(f".{path.name}")  # one name, so that a repeat after a kill takes it
    try:
        if not os.path.lexists(path):
            unfinished.write_bytes(data)
            unfinished.rename(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            unfinished.unlink()
        log.warning("cannot write an artifact", file=str(path), why=error.strerror)
