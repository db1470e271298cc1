"""A report to paste into a tracker. Foreign text stands only in code spans and fences, where no
markup, link or @mention is live."""

import base64
import re
import textwrap
from collections.abc import Iterator

from sidecar.model.text import counted, printable, printable_lines
from sidecar.report.data import Entry, ReportData, hex_rows
from sidecar.report.describe import circumstances, directed_summary, facts

_HEX_BYTES = 256
_EMBEDDED_BYTES = 4096


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def span(text: str) -> str:
    text = printable(text) or " "
    padding = " " * ("`" in text)
    return f"{_ticks(text, 1)}{padding}{text}{padding}{_ticks(text, 1)}"


def _cell(text: str) -> str:
    """Makes a table cell. Bars split a table even in code spans, and no escape works everywhere."""
    return span(text.replace("|", "¦"))


def fence(text: str, language: str = "text") -> str:
    return f"{_ticks(text, 3)}{language}\n{printable_lines(text).rstrip()}\n{_ticks(text, 3)}"


def _section(entry: Entry, *, is_symptom: bool = False) -> Iterator[str]:
    bug, data = entry.bug, entry.smallest
    *lines, (_, command) = (*facts(bug, bug.lead), *circumstances(bug, bug.lead))
    heading = "### Symptom:" if is_symptom else "##"
    yield f"{heading} {span(bug.title)} ({bug.id}, {bug.state}{', doubtful' * bug.is_doubtful})"
    yield "\n".join(f"- **{label}:** {span(text)}" for label, text in lines)
    yield from ("To reproduce:", fence(command, "sh"))
    for evidence, text in entry.reports:
        yield from (f"On the {span(evidence.build)} build:", fence(text))
    yield f"The smallest input, {counted(len(data), 'byte')}:"
    yield fence("\n".join(hex_rows(data, _HEX_BYTES)))
    if len(data) <= _EMBEDDED_BYTES:
        encoded = textwrap.wrap(base64.b64encode(data).decode(), 76)
        yield fence("\n".join((f"base64 -d > {bug.id}.input <<'END-'", *encoded, "END-")), "sh")
    for symptom in entry.symptoms:
        yield from _section(symptom, is_symptom=True)


def render(report: ReportData) -> str:
    status, blocks = report.status, []
    if report.whole:
        blocks += [
            f"# Bugs in {span(status['out'])}",
            f"{counted(status['executions'], 'execution')}, "
            f"{counted(status['patterns'], 'pattern')}, "
            f"{status['checked']:,} checked, {counted(status['bugs'], 'bug')}.",
        ]
        blocks += (f"**Warning:** {span(warning)}" for warning in status["warnings"])
        if status["directed"]:
            blocks.append(directed_summary(status["directed"]))
        for title, bugs in report.tables:
            rows = (
                f"| {'└ ' * (bug is not cause)}{bug.id} | {bug.state} | {bug.worst.severity} "
                f"| {_cell(bug.title)} | {_cell(bug.place or '?')} | {bug.count:,} |"
                for cause in bugs
                for bug in cause.members
            )
            head = "| Id | State | Severity | What | Where | Crashes |"
            blocks += [f"{title}:"] * bool(title) + ["\n".join((head, "|---" * 6 + "|", *rows))]
    for entry in report.entries:
        blocks += _section(entry)
    if report.stalls:
        lines = (f"- {s.kind} on {span(s.build)}: {span(str(s.input))}" for s in report.stalls)
        blocks += ["## Not counted as bugs", "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"
