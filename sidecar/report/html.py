"""A report as one page that needs no other file and runs no script."""

import base64
from collections.abc import Sequence
from importlib import resources

import jinja2
from markupsafe import Markup

from sidecar.model.text import counted, duration, printable_lines
from sidecar.report.data import ReportData, hex_rows
from sidecar.report.describe import circumstances, directed_summary, facts, timestamp

_WIDTH, _HEIGHT = 480, 110
_HEX_BYTES = 1024
_EMBEDDED_BYTES = 1 << 20


def _chart(
    title: str, points: Sequence[tuple[float, int]], start: float, end: float, *, steps: bool
) -> dict[str, object]:
    top = max((value for _, value in points), default=0)
    corners = [(start, 0)]
    for when, value in points:
        corners += [(when, corners[-1][1]), (when, value)][not steps :]
    corners.append((end, corners[-1][1]))
    across, up = _WIDTH / (end - start), _HEIGHT / max(top, 1)
    line = " ".join(  # SVG points
        f"{max(when - start, 0) * across:.1f},{_HEIGHT - value * up:.1f}" for when, value in corners
    )
    return {"title": title, "top": top, "line": line}


def _as_text(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable_lines(value)
    return value


def _download(data: bytes) -> str | None:
    if len(data) > _EMBEDDED_BYTES:
        return None
    return f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"


def render(report: ReportData) -> str:
    found = sorted(entry.bug.found_at for entry in report.entries)
    start = report.started
    end = max(start + 1, *found, *(when for when, _ in report.patterns[-1:]), start)
    bugs = [(when, number) for number, when in enumerate(found, 1)]
    environment = jinja2.Environment(
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=counted, timestamp=timestamp, download=_download)
    template = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    return environment.from_string(template).render(
        report=report,
        charts=[
            _chart("Patterns", report.patterns, start, end, steps=False),
            _chart("Bugs", bugs, start, end, steps=True),
        ],
        directed_summary=directed_summary,
        width=_WIDTH,
        height=_HEIGHT,
        span=duration(end - start),
        lines=lambda bug: facts(bug, bug.lead) + circumstances(bug, bug.lead),
        hex=lambda data: "\n".join(hex_rows(data, _HEX_BYTES)),
    )
