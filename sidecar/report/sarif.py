"""A report in SARIF 2.1.0, for code scanning. A fixed bug is left out, which closes its alert."""

import json
import os
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import quote

from sidecar.model.crash import Bug
from sidecar.model.text import printable
from sidecar.report.data import ReportData
from sidecar.report.describe import reproduce_command, timestamp
from sidecar.store.facts import Json

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LEVELS = {"high": "error", "medium": "warning", "low": "note"}
_ROOT = "SRCROOT"


def _message(text: str) -> Json:
    """Makes a message, escaping brackets, which would be a link, and braces, a placeholder."""
    escaped = re.sub(r"[\\\[\]]", r"\\\g<0>", printable(text))
    return {"text": escaped.replace("{", "{{").replace("}", "}}")}


def _artifact(file: str) -> Json:
    """Locates a file, relative to the working directory if it can, as services expect."""
    path = Path(file)
    if path.is_absolute() and not path.is_relative_to(Path.cwd()):
        return {"uri": path.as_uri()}
    return {"uri": quote(os.fsencode(os.path.relpath(path))), "uriBaseId": _ROOT}


def _location(file: str | None, line: int | None, function: str | None) -> Json:
    location: Json = {}
    if file:
        region = {"region": {"startLine": line}} if line else {}
        location["physicalLocation"] = {"artifactLocation": _artifact(file), **region}
    if function:
        location["logicalLocations"] = [
            {"fullyQualifiedName": printable(function), "kind": "function"}
        ]
    return location


def _result(bug: Bug, rules: list[str]) -> Json:
    lead = bug.lead
    stacks: list[Json] = []
    for evidence in bug.evidence:
        for stack in evidence.stacks:
            title = _message(f"{stack.title or 'The fault'} ({evidence.build} build)")
            frames = [
                {"location": _location(f.file, f.line, f.function), "module": printable(f.module)}
                for f in stack.shown_frames
            ]
            if (shown := {"message": title, "frames": frames}) not in stacks:
                stacks.append(shown)
    return {
        "ruleId": lead.kind,
        "ruleIndex": rules.index(lead.kind),
        "level": _LEVELS[lead.severity],
        "message": _message(
            f"{bug.title}: {lead.summary}. Severity {lead.severity}: {lead.severity_reason}."
        ),
        "locations": [_location(bug.file, bug.line, bug.function)],
        "stacks": stacks,  # unique, by the schema
        "partialFingerprints": {"sidecarBugId/v1": bug.id},
        "occurrenceCount": max(bug.count, 1),
        "provenance": {
            "firstDetectionTimeUtc": timestamp(bug.found_at),
            "lastDetectionTimeUtc": timestamp(bug.last_seen),
        },
        "attachments": [
            {"description": _message("The input"), "artifactLocation": _artifact(str(bug.input))}
        ],
        "suppressions": [{"kind": "external"}] if bug.muted else [],
        "properties": {
            "sanitizer": lead.sanitizer,
            "state": bug.state,
            "reproduce": reproduce_command(lead),
        },
    }


def render(report: ReportData) -> str:
    bugs = [entry.bug for entry in report.entries if entry.bug.state != "fixed"]
    rules = sorted({bug.lead.kind for bug in bugs})
    driver = {
        "name": "fuzz-sidecar",
        "version": metadata.version("fuzz-sidecar"),
        "rules": [
            {"id": kind, "shortDescription": _message(kind.replace("-", " "))} for kind in rules
        ],
    }
    run = {
        "tool": {"driver": driver},
        "originalUriBaseIds": {_ROOT: {"uri": Path.cwd().as_uri().removesuffix("/") + "/"}},
        "results": [_result(bug, rules) for bug in bugs],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"
