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

from benchmarks.fixing import MODES_OF, FixedProgram, Run, Seen
from sidecar.triage import kinds

_FRAME = re.compile(r"(?m)^ +#(\d+) 0x\w+ in \S+ (/\S+?)(?::(\d+))?(?::\d+)?$")
_PLACELESS = ("SEGV", kinds.STACK_OVERFLOW)  # they end the run, and builds differ on their line
_ALIKE = 2  # how many inputs are labelled of those with the same report and the same acting fixes


@dataclass
class Label:
    bug: dict[str, Any]  # as `sidecar bugs --json` gives it
    causes: Counter[str] = field(default_factory=Counter)  # with their inputs, the first's first
    doubts: list[str] = field(default_factory=list)


def _filed_reports(bug: dict[str, Any]) -> Iterator[tuple[str, Seen, Path]]:
    """Yields each report in a bug's folder, with its build's sanitizer and its input."""
    for file in sorted(Path(bug["input"]).parent.rglob("*.input")):
        text = file.with_suffix(".txt").read_text(errors="replace")
        stack = re.split(r"(?m)^(?= +#0 )", text)[1:2]
        places = [(path, int(line or 0)) for _, path, line in _FRAME.findall("".join(stack))]
        seen = Seen.of(file.stem.rpartition(".")[2], places if bug["line"] else ())
        yield "msan" if "MemorySanitizer" in text else "asan", seen, file


def _counterpart(filed: Seen, run: Run) -> Seen | None:
    """Returns the report of a run that is the filed one."""
    if filed.kind in _PLACELESS and (same := [r for r in run.reports if r.kind == filed.kind]):
        return same[0]
    return max(filter(filed.shared_lines, run.reports), key=filed.shared_lines, default=None)


def _causes(program: FixedProgram, mode: str, file: Path, report: Seen, run: Run) -> list[str]:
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


def _label(program: FixedProgram, bug: dict[str, Any]) -> Label:
    """Labels a bug by the inputs in its folder."""
    label, filed = Label(bug), list(_filed_reports(bug))
    folder = Path(bug["input"]).parent
    files = (file for name in ("input", "smallest", "*.input") for file in folder.rglob(name))
    for file in {file.read_bytes(): file for file in files}.values():
        found: list[str] = []
        shown = False
        own = [each for each in filed if each[2].read_bytes() == file.read_bytes()]
        for sanitizer, seen, _ in own or filed:
            for mode in MODES_OF[sanitizer]:
                run = program.run(mode, file, ())
                if report := _counterpart(seen, run):
                    found += _causes(program, mode, file, report, run)
                    shown = True
                    break
        label.causes.update(list(dict.fromkeys(found)))
        if not found:
            label.doubts.append(f"{file.name}: {'no fix helps' if shown else 'does not repeat'}")
        for sanitizer in ("asan", "msan"):
            if left := program.run(sanitizer, file, program.causes).reports:
                label.doubts.append(f"{file.name}: with all fixes on, {left[0]}")
    return label


def label_bugs(
    program: FixedProgram, bugs: Sequence[dict[str, Any]], out: Path
) -> dict[str, Label]:
    """Labels each bug by its own inputs, and by those of the fuzzer's that show it too."""
    labels = {bug["id"]: _label(program, bug) for bug in bugs}
    filed = [(seen, labels[bug["id"]]) for bug in bugs for _, seen, _ in _filed_reports(bug)]
    tried: Counter[object] = Counter()
    for file in sorted((*out.glob("*/crashes/id:*"), *out.glob("*/queue/id:*"))):
        if file.parts[-3].startswith("sidecar"):  # copies of the bugs' own
            continue
        for sanitizer in ("asan", "msan"):
            run = program.run(sanitizer, file, ())
            for report in run.reports:
                most = max((report.shared_lines(seen) for seen, _ in filed), default=0)
                nearest = {id(b): b for seen, b in filed if report.shared_lines(seen) == most}
                tried[key := (report, frozenset(run.acting))] += 1
                if not most or len(nearest) > 1 or tried[key] > _ALIKE:
                    continue
                (label,) = nearest.values()
                label.causes.update(found := _causes(program, sanitizer, file, report, run))
                if not found:
                    label.doubts.append(f"{file.relative_to(out)}: no fix helps")
    return labels
