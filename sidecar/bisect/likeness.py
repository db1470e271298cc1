"""Tells whether a fault at another commit is a known bug, whose code may have moved or changed.

A bug's id does not outlast a new name for its file or function, or an edit of its line.
"""

import difflib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sidecar.model.crash import Frame
from sidecar.triage import kinds
from sidecar.triage.names import is_accessor, short_name

_ALIKE = 0.7  # of the tokens of two pieces of source
_TOKEN = re.compile(r"/\*.*?(?:\*/|$)|//.*|(\w+|\S)")


def tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token]


@dataclass(frozen=True)
class Site:
    """A fault, as far as two commits can be compared."""

    kind: str
    severity: str  # which tells a read from a write
    function: str
    path: str
    offset: int | None  # of the line in its function
    line: list[str]  # its tokens, if the source was at hand
    context: list[str]  # those of the lines around it too
    callers: list[str]
    call: "Site | None" = None  # for a fault in an accessor, the call that chose the bounds

    @property
    def file(self) -> str:
        return os.path.basename(self.path)

    @classmethod
    def of(
        cls,
        kind: str,
        severity: str,
        frames: Sequence[Frame],
        function: str | None,
        called_from: str | None = None,
    ) -> "Site":
        """`function` and `called_from` are as triage has them."""
        own = [frame for frame in frames if frame.own] or [Frame("", 0)]
        names, name = [short_name(each.function or "") for each in own], short_name(function or "")
        index = names.index(name) if name in names else 0
        frame, above = own[index], own[index + 1 :]
        is_access = kinds.family(kind) in ("memory", "lifetime")
        in_accessor = above and is_access and (called_from or is_accessor(frame))
        return cls(
            *(kind, severity, name, frame.file or ""),
            offset=frame.line - frame.function_line if frame.line and frame.function_line else None,
            line=tokens(dict(frame.excerpt_lines).get(frame.line or 0, "")),
            context=tokens(frame.excerpt or ""),
            callers=names[index + 1 :],
            call=cls.of(kind, severity, above, above[0].function) if in_accessor else None,
        )


def _likeness(first: Sequence[str], second: Sequence[str]) -> float:
    return difflib.SequenceMatcher(None, first, second, autojunk=False).ratio() if first else 0


def _are_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    return _likeness(first, second) >= _ALIKE


def _shape(line: Sequence[str]) -> list[str]:
    """Returns the tokens without the names."""
    return ["_" if token.isidentifier() else token for token in line]


def is_same_bug(
    bug: Site, fault: Site, read: Callable[[str], Sequence[str]], defines: Callable[[str], bool]
) -> bool:
    """At the fault's commit, `read` gives a file's lines and `defines` looks for a function."""
    while bug.call and fault.call:
        bug, fault = bug.call, fault.call

    def is_elsewhere() -> bool:
        """Tells whether another line than the fault's is the bug's, as it is or once was."""
        best = max((_likeness(bug.line, tokens(line)) for line in read(fault.path)), default=0)
        return best >= _ALIKE and best > _likeness(bug.line, fault.line)

    families = {kinds.family(bug.kind), kinds.family(fault.kind)}
    is_freed = kinds.UNINITIALISED in (bug.kind, fault.kind) and "lifetime" in families
    if len(families) > 1 and not is_freed:
        return False
    same_report = (bug.kind, bug.severity) == (fault.kind, fault.severity)
    has_text = bool(bug.line and fault.line)

    if bug.function == fault.function:
        if not has_text:
            return same_report
        if bug.line == fault.line:
            return True
        return (same_report or _are_alike(bug.line, fault.line)) and not is_elsewhere()

    if bug.function in fault.callers or fault.function in bug.callers:  # moved into a helper
        if has_text and bug.line == fault.line:
            return True
        if same_report and _are_alike(bug.line, fault.line) and not is_elsewhere():
            return True
    if defines(bug.function):  # so this is no other name for it
        return False
    if bug.kind == kinds.STACK_OVERFLOW:  # which has no one line
        return bug.file == fault.file or _are_alike(bug.context, fault.context)
    same_way = bug.callers[:1] == fault.callers[:1]
    if not has_text:
        return same_report and bug.offset == fault.offset and (same_way or bug.file == fault.file)
    if bug.line == fault.line:
        return same_way or bug.file == fault.file or _are_alike(bug.context, fault.context)
    is_reworded = _shape(bug.line) == _shape(fault.line) or _are_alike(bug.line, fault.line)
    return same_report and is_reworded and _are_alike(_shape(bug.context), _shape(fault.context))
