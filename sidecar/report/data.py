"""Everything that a report shows, read from the store at one moment."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sidecar.model.campaign import Campaign
from sidecar.model.crash import Bug, Evidence
from sidecar.store.catalog import Catalog, KeptStall
from sidecar.store.database import Database
from sidecar.store.facts import STARTED, Json
from sidecar.store.progress import Progress

_ROW_BYTES = 16


@dataclass(frozen=True)
class Entry:
    bug: Bug
    reports: Sequence[tuple[Evidence, str]]
    smallest: bytes


@dataclass(frozen=True)
class ReportData:
    status: Json  # as `status --json` has it
    entries: Sequence[Entry]
    whole: bool  # of the campaign, and not of some bugs
    stalls: Sequence[KeptStall]
    patterns: Sequence[tuple[float, int]]  # over time
    started: float
    made: float


def collect(
    database: Database, campaign: Campaign, bugs: Sequence[Bug], status: Json, *, whole: bool
) -> ReportData:
    catalog, now = Catalog(database, campaign), time.time()
    entries = []
    for bug in bugs:
        reports = [(each, catalog.contents(bug, each).report) for each in bug.evidence]
        entries.append(Entry(bug, reports, catalog.inputs(bug)[1]))
    stalls = catalog.stalls() if whole else ()
    patterns = [(when, count) for when, _, count, _ in Progress(database).timeline()]
    return ReportData(status, entries, whole, stalls, patterns, database.fact(STARTED) or now, now)


def hex_rows(data: bytes, limit: int) -> Iterator[str]:
    for start in range(0, min(len(data), limit), _ROW_BYTES):
        row = data[start : start + _ROW_BYTES]
        text = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        yield f"{start:06x}  {row[:8].hex(' '):23}  {row[8:].hex(' '):23}  {text}"
    if len(data) > limit:
        yield f"… and {len(data) - limit:,} more"
