"""Applies the sanitizers' suppression files to symbolized reports.

A runtime that may not symbolize can match no function's name itself.
"""

import re

from sidecar.model.crash import Report
from sidecar.oracles import oracle_named
from sidecar.oracles.base import LEAK


class Suppressions:
    def __init__(self, rules: str = "") -> None:
        """Parses lines of CHECK:TEMPLATE, where a template knows `*`, `^` and `$`."""
        self._rules: dict[str, list[re.Pattern[str]]] = {}
        for line in rules.splitlines():
            check, _, template = line.strip().partition(":")
            if template:
                words = template.removeprefix("^").removesuffix("$").split("*")
                start, end = "^" * template.startswith("^"), "$" * template.endswith("$")
                pattern = re.compile(start + ".*".join(map(re.escape, words)) + end)
                self._rules.setdefault(check, []).append(pattern)

    def cover(self, report: Report) -> bool:
        """Matches a leak by any frame of its allocation, and anything else by its top frame."""
        check = (oracle_named(report.sanitizer).rule_names or {}).get(report.kind, report.kind)
        frames = report.frames if report.kind == LEAK else report.frames[:1]
        names = [name for f in frames for name in (f.function, f.file, f.module) if name]
        return any(rule.search(name) for rule in self._rules.get(check, ()) for name in names)
