"""Brings the files of bugs and stalls up to date with the store. Safe to repeat after a kill."""

import contextlib
import hashlib
import os
from collections.abc import Collection
from pathlib import Path

import structlog

from sidecar.model.crash import Bug, Evidence
from sidecar.output.describe import report_text
from sidecar.output.files import TreeWriter
from sidecar.store.catalog import Catalog

log = structlog.get_logger()


def write_evidence(catalog: Catalog, tree: TreeWriter, artifact_prefixes: Collection[str]) -> None:
    for bug in catalog.unwritten():
        first, smallest = catalog.inputs(bug)
        tree.file(bug.input, first)
        tree.file(bug.smallest_input, smallest)
        for evidence in bug.evidence:
            data = _write_piece(catalog, tree, bug, evidence)
            for prefix in artifact_prefixes if evidence.crash_file else ():
                _write_artifact(prefix, evidence, data)
        catalog.mark_written(bug)
    for stall in catalog.stalls(listed=False):
        contents = catalog.stall_contents(stall)
        tree.file(stall.input, contents.input)
        tree.file(stall.report, f"{stall.kind} on the {stall.build} build\n\n{contents.report}")
        catalog.mark_stall_written(stall)


def _write_piece(catalog: Catalog, tree: TreeWriter, bug: Bug, evidence: Evidence) -> bytes:
    contents = catalog.contents(bug, evidence)
    tree.file(evidence.input, contents.input)
    tree.file(evidence.report, report_text(bug, evidence, contents.report))
    if evidence.history:
        for number, data in enumerate(contents.history):
            tree.file(evidence.history / f"{number:06}", data)
    if evidence.crash_file:
        tree.file(evidence.crash_file, contents.input)
    return contents.input


def _write_artifact(prefix: str, evidence: Evidence, data: bytes) -> None:
    """Under the name that libFuzzer would have given it. The folder is the user's, and may fail."""
    word = "leak" if evidence.sanitizer == "lsan" else "crash"
    path = Path(f"{prefix}{word}-{hashlib.sha1(data, usedforsecurity=False).hexdigest()}")
    unfinished = path.with_name(f".{path.name}")  # one name, so that a repeat after a kill takes it
    try:
        if not os.path.lexists(path):
            unfinished.write_bytes(data)
            unfinished.rename(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            unfinished.unlink()
        log.warning("cannot write an artifact", file=str(path), why=error.strerror)
