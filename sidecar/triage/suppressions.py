"""The user's LSan and UBSan suppression files. A runtime that may not symbolize can match no
function's name, so their rules are applied again to the symbolized reports."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path

from sidecar.model.crash import Report
from sidecar.triage import kinds

# A rule names its check as -fsanitize= does. These are the kinds that go by another word.
_CHECK_OF = {
    kinds.LEAK: "leak",
    "dynamic-type-mismatch": "vptr",
    "function-type-mismatch": "function",
    "insufficient-object-size": "object-size",
    "invalid-bool-load": "bool",
    "invalid-enum-load": "enum",
    "invalid-null-argument": "nonnull-attribute",
    "invalid-null-return": "returns-nonnull-attribute",
    "invalid-shift-base": "shift-base",
    "invalid-shift-exponent": "shift-exponent",
    "misaligned-pointer-use": "alignment",
    "non-positive-vla-index": "vla-bound",
    "null-pointer-use": "null",
    "nullptr-after-nonzero-offset": "pointer-overflow",
    "nullptr-with-nonzero-offset": "pointer-overflow",
    "nullptr-with-offset": "pointer-overflow",
    "out-of-bounds-index": "bounds",
}


def _compile(template: str) -> re.Pattern[str]:
    """A template matches anywhere in a name, and knows `*`, `^` and `$`."""
    words = template.removeprefix("^").removesuffix("$").split("*")
    start, end = "^" * template.startswith("^"), "$" * template.endswith("$")
    return re.compile(start + ".*".join(map(re.escape, words)) + end)


class Suppressions:
    """A file that cannot be read is left to the runtime, which refuses to start with it."""

    def __init__(self, files: Iterable[str] = ()) -> None:
        self._rules: dict[str, list[re.Pattern[str]]] = {}
        for file in files:
            with contextlib.suppress(OSError):
                for line in Path(file).read_text(errors="surrogateescape").splitlines():
                    check, _, template = line.strip().partition(":")
                    if template:
                        self._rules.setdefault(check, []).append(_compile(template))

    def cover(self, report: Report) -> bool:
        """A leak goes by any frame of its allocation, undefined behaviour by the top one."""
        rules = self._rules.get(_CHECK_OF.get(report.kind, report.kind), ())
        frames = report.frames if report.kind == kinds.LEAK else report.frames[:1]
        names = [name for f in frames for name in (f.function, f.file, f.module) if name]
        return any(rule.search(name) for rule in rules for name in names)
