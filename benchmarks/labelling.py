"""Labels a campaign's bugs with their causes, by switching fixes on and off.

A report's cause is the fix that alone makes it go away. Where several do, it is one that the report
needs, in that it stays with every other fix on; else the one that leaves the fewest reports; else
the one that acts first. Where none does, its causes are all the fixes that it needs. No rule that
groups bugs into entries has a part in this.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.fixing import MODES, FixedProgram, Run, Seen
from sidecar.triage import kinds

_FRAME = re.compile(r"(?m)^ +#\d+ 0x\w+ in \S+ (/\S+?)(?::(\d+))?(?::\d+)?$")
_PLACELESS = {"SEGV", kinds.STACK_OVERFLOW}  # they end the run, and builds differ on their line
_ALIKE = 2  # how many inputs are labelled of those with the same report and the same acting fixes


@dataclass
class Label:
    bug: dict[str, Any]  # as `sidecar bugs --json` gives it
    causes: Counter[str] = field(default_factory=Counter)  # with their inputs, the first's first
    doubts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Filed:
    """A report in a bug's folder."""

    bug: str
    sanitizer: str  # of its build
    seen: Seen
    input: bytes


def _filed_reports(bug: dict[str, Any]) -> Iterator[_Filed]:
    for file in map(Path, bug["reports"]):
        text = file.read_text(errors="replace")
        stack = "".join(re.split(r"(?m)^(?= +#0 )", text)[1:2])
        places = [(path, int(line or 0)) for path, line in _FRAME.findall(stack)]
        seen = Seen.of(file.stem.rpartition(".")[2], places if bug["line"] else ())
        sanitizer = "msan" if "MemorySanitizer" in text else "asan"
        yield _Filed(bug["id"], sanitizer, seen, file.with_suffix(".input").read_bytes())


def _nearest(report: Seen, filed: Sequence[_Filed]) -> list[_Filed]:
    """Returns the filed reports that share the most lines with this one, if they share any."""
    most = max((report.shared_lines(each.seen) for each in filed), default=0)
    return [each for each in filed if 0 < report.shared_lines(each.seen) == most]


def _repeat(
    program: FixedProgram, file: Path, wanted: Sequence[_Filed], filed: Sequence[_Filed]
) -> tuple[str, Seen, Run] | None:
    """Returns the first mode in which a file shows a wanted report, with that report and the run.

    A signal's line differs between builds, so its kind is enough for the filed report's own input.
    """
    for mode in MODES:
        here = [each for each in wanted if mode.startswith(each.sanitizer)]
        if not here:
            continue
        run = program.run(mode, file, ())
        loose = {e.seen.kind for e in here if e.input == file.read_bytes() or not e.seen.lines}
        alike = [
            report
            for report in run.reports
            if _nearest(report, here) and here[0].bug in {e.bug for e in _nearest(report, filed)}
        ]
        alike += [report for report in run.reports if report.kind in loose & _PLACELESS]
        if alike:
            return mode, alike[0], run
    return None


def _causes(program: FixedProgram, file: Path, mode: str, report: Seen, run: Run) -> list[str]:
    """Returns the causes of a report in `run`, which had no fix on."""

    def stays(again: Run) -> bool:
        return again.timed_out or report in again.reports

    def is_needed(cause: str) -> bool:
        return stays(program.run(mode, file, program.causes.keys() - {cause}))

    alone = {cause: program.run(mode, file, [cause]) for cause in run.acting}
    enough = [cause for cause, again in alone.items() if not stays(again)]
    if len(enough) > 1:
        enough.sort(key=lambda cause: (not is_needed(cause), len(alone[cause].reports)))
    if enough or stays(program.run(mode, file, program.causes)):
        return enough[:1]
    return list(filter(is_needed, run.acting))


def _label(program: FixedProgram, bug: dict[str, Any], filed: Sequence[_Filed]) -> Label:
    """Labels a bug by the inputs in its folder."""
    label, folder = Label(bug), Path(bug["input"]).parent
    reports = [each for each in filed if each.bug == bug["id"]]
    files: dict[bytes, Path] = {}
    for name in ("input", "smallest", "*.input"):
        for file in sorted(folder.rglob(name)):
            files.setdefault(file.read_bytes(), file)
    for content, file in files.items():
        # A filed report's input is labelled for each such report, and another for any of the bug's.
        choices = [[each] for each in reports if each.input == content] or [reports]
        shown = [each for wanted in choices if (each := _repeat(program, file, wanted, filed))]
        found = [cause for each in shown for cause in _causes(program, file, *each)]
        label.causes.update(list(dict.fromkeys(found)))
        if not found:
            label.doubts.append(f"{file.name}: {'no fix helps' if shown else 'does not repeat'}")
        for mode in ("asan", "msan"):
            for left in program.run(mode, file, program.causes).reports[:1]:
                label.doubts.append(f"{file.name}: {left.kind} {left.lines[:1]} with all fixes on")
    return label


def label_bugs(
    program: FixedProgram, bugs: Sequence[dict[str, Any]], out: Path
) -> dict[str, Label]:
    """Labels each bug by its own inputs, and by those of the fuzzer's that show it too."""
    filed = [each for bug in bugs for each in _filed_reports(bug)]
    labels = {bug["id"]: _label(program, bug, filed) for bug in bugs}
    tried: Counter[object] = Counter()
    for file in sorted((*out.glob("*/crashes/id:*"), *out.glob("*/queue/id:*"))):
        if file.parts[-3].startswith("sidecar"):  # copies of the bugs' own
            continue
        for mode in ("asan", "msan"):
            run = program.run(mode, file, ())
            for report in run.reports:
                nearest = {each.bug for each in _nearest(report, filed)}
                tried[key := (report, frozenset(run.acting))] += 1
                if len(nearest) != 1 or tried[key] > _ALIKE:
                    continue
                label = labels[nearest.pop()]
                label.causes.update(found := _causes(program, file, mode, report, run))
                if not found:
                    label.doubts.append(f"{file.relative_to(out)}: no fix helps")
    return labels
