"""Everything that a report shows, read from the store at one moment."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sidecar.model.campaign import Campaign
from sidecar.model.crash import Bug, Evidence
from sidecar.store.catalog import Catalog, KeptStall
from sidecar.store.database import Database
from sidecar.store.facts import STARTED
from sidecar.store.progress import Progress

_ROW_BYTES = 16


@dataclass(frozen=True)
class Entry:
    bug: Bug
    reports: Sequence[tuple[Evidence, str]]
    smallest: bytes


@dataclass(frozen=True)
class ReportData:
    status: Mapping[str, Any]  # as `status --json` has it
    entries: Sequence[Entry]
    whole: bool  # of the campaign, and not of some bugs
    stalls: Sequence[KeptStall]
    patterns: Sequence[tuple[float, int]]  # over time
    started: float
    made: float


def collect(
    database: Database,
    campaign: Campaign,
    bugs: Sequence[Bug],
    status: Mapping[str, Any],
    *,
    whole: bool,
) -> ReportData:
    catalog, now = Catalog(database, campaign), time.time()
    entries = [
        Entry(
            bug,
            [(evidence, catalog.contents(bug, evidence).report) for evidence in bug.evidence],
            catalog.inputs(bug)[1],
        )
        for bug in bugs
    ]
    return ReportData(
        status=status,
        entries=entries,
        whole=whole,
        stalls=catalog.stalls() if whole else (),
        patterns=[(when, patterns) for when, _, patterns, _ in Progress(database).timeline()],
        started=database.fact(STARTED) or now,
        made=now,
    )


def hex_rows(data: bytes, limit: int) -> Iterator[str]:
    for start in range(0, min(len(data), limit), _ROW_BYTES):
        row = data[start : start + _ROW_BYTES]
        text = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        yield f"{start:06x}  {row[:8].hex(' '):23}  {row[8:].hex(' '):23}  {text}"
    if len(data) > limit:
        yield f"… and {len(data) - limit:,} more"
