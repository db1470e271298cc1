"""Everything that a report shows, read from the store at one moment."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sidecar.model.crash import Bug, Evidence
from sidecar.report.describe import DOUBTFUL_TITLE
from sidecar.store.catalog import Catalog, KeptStall
from sidecar.store.facts import STARTED, Json
from sidecar.store.progress import Progress

_ROW_BYTES = 16


@dataclass(frozen=True)
class Entry:
    bug: Bug
    reports: Sequence[tuple[Evidence, str]]
    smallest: bytes
    symptoms: Sequence["Entry"] = ()


@dataclass(frozen=True)
class ReportData:
    status: Json  # as `status --json` has it
    entries: Sequence[Entry]
    whole: bool  # of the campaign, and not of some bugs
    stalls: Sequence[KeptStall]
    patterns: Sequence[tuple[float, int]]  # over time
    started: float
    made: float
    root: Path  # of the source

    @property
    def tables(self) -> list[tuple[str, list[Bug]]]:
        """The bugs under their titles, with the doubtful ones apart."""
        bugs = [entry.bug for entry in self.entries]
        parts = {"": False, DOUBTFUL_TITLE: True}.items()
        tables = [(title, [b for b in bugs if b.is_doubtful == which]) for title, which in parts]
        return [table for table in tables if table[1]]


def collect(
    catalogs: Mapping[str, Catalog], bugs: Sequence[Bug], status: Json, root: Path, *, whole: bool
) -> ReportData:
    """Reads the catalogs, which are by harness, or under "" for a campaign by itself."""

    def entry(bug: Bug) -> Entry:
        catalog = catalogs["".join(bug.harnesses[:1])]
        reports = [(each, catalog.contents(bug, each).report) for each in bug.evidence]
        return Entry(bug, reports, catalog.inputs(bug)[1], list(map(entry, bug.symptoms)))

    entries, now = list(map(entry, bugs)), time.time()
    stalls = [stall for each in catalogs.values() for stall in each.stalls()] if whole else []
    timelines = {name: Progress(each.database).timeline() for name, each in catalogs.items()}
    points = ((when, name, count) for name in catalogs for when, _, count, _ in timelines[name])
    latest, patterns = {}, []
    for when, name, count in sorted(points):
        latest[name] = count
        patterns.append((when, sum(latest.values())))
    started = min(each.database.fact(STARTED) or now for each in catalogs.values())
    return ReportData(status, entries, whole, stalls, patterns, started, now, root)


def hex_rows(data: bytes, limit: int) -> Iterator[str]:
    for start in range(0, min(len(data), limit), _ROW_BYTES):
        row = data[start : start + _ROW_BYTES]
        text = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        yield f"{start:06x}  {row[:8].hex(' '):23}  {row[8:].hex(' '):23}  {text}"
    if len(data) > limit:
        yield f"… and {len(data) - limit:,} more"
