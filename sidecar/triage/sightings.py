"""What one failed check shows: its reports, symbolized and signed."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sidecar.model.crash import Report, Signature
from sidecar.model.work import Failure
from sidecar.triage import kinds
from sidecar.triage.reader import ReportReader
from sidecar.triage.signature import sign
from sidecar.triage.source import source_lines
from sidecar.triage.suppressions import Suppressions

_MAX_REMEMBERED = 1 << 14

# All of a report that its signature depends on, found without parsing it.
_ESSENCE = re.compile(
    r"\+0x[0-9a-f]+\)|SUMMARY: \w+: [A-Za-z-]*|^\S+: runtime error: \w+|irect", re.M
)

Key = tuple[str, str, str | None, str]


def is_fatal(report: Report) -> bool:
    return report.stated_file is None and report.kind != kinds.LEAK


@dataclass(frozen=True)
class Sighting:
    report: Report
    signature: Signature
    stderr: str = ""
    after: "Sighting | None" = None  # the first of its run, if it is not that itself

    @property
    def key(self) -> Key:
        signature = self.signature
        return self.report.kind, signature.by_position, signature.by_text, signature.family

    def resembles(self, other: "Sighting") -> bool:
        """Where a wild access lands differs from run to run, and a quick stack may be cut short."""
        if self.signature.conclusive:
            return self.signature.by_position == other.signature.by_position
        return self.signature.family == other.signature.family

    @property
    def is_fatal(self) -> bool:
        return is_fatal(self.report)

    @property
    def is_at_our_buffer(self) -> bool:
        """Whether the shim itself allocated or freed the block in question."""
        return any(frame.is_shim for stack in self.report.stacks[1:] for frame in stack.frames[:2])


class Sighter:
    """Safe for several threads."""

    def __init__(self, reader: ReportReader, suppression_files: Sequence[str]) -> None:
        self._reader = reader
        self._suppressions = Suppressions(suppression_files)
        self._by_essence: dict[tuple[str, ...], list[Sighting]] = {}

    def fully(self, failure: Failure | None) -> list[Sighting]:
        if failure is None:
            return []
        reports = (
            self._reader.symbolize(raw, failure.stderr) for raw in self._reader.raw_reports(failure)
        )
        sightings = (
            Sighting(report, sign(report, source_lines), failure.stderr)
            for report in reports
            if not self._suppressions.cover(report)
        )
        return _merged(sightings)

    def quickly(self, failure: Failure) -> list[Sighting]:
        """As `fully`, but perhaps with the details of an earlier report just like this one."""
        essence = (str(failure.signal), *_ESSENCE.findall(failure.reports))
        if (sightings := self._by_essence.get(essence)) is None:
            if len(self._by_essence) >= _MAX_REMEMBERED:
                self._by_essence.clear()
            sightings = self._by_essence[essence] = [
                replace(each, report=replace(each.report, stacks=(), text=""))
                for each in self.fully(failure)
            ]
        return sightings


def _merged(sightings: Iterable[Sighting]) -> list[Sighting]:
    """UBSan and then ASan may report one access. That is one crash, named by the last report."""
    by_place: dict[object, Sighting] = {}
    for sighting in sightings:
        if earlier := by_place.get(sighting.key[1:]):
            text = f"{earlier.report.text}\n{sighting.report.text}"
            sighting = replace(sighting, report=replace(sighting.report, text=text))
        by_place[sighting.key[1:]] = sighting
    return list(by_place.values())


def as_trail(sightings: list[Sighting]) -> list[Sighting]:
    """Of one whole run. Leaks are reported last whenever they happened."""
    return [
        replace(each, after=sightings[0]) if index and each.report.kind != kinds.LEAK else each
        for index, each in enumerate(sightings)
    ]
