"""Tells whether an error from Memcheck is the one that MSan reported."""

from collections.abc import Sequence

from sidecar.model.crash import Report, Stack


def _lines(stack: Stack) -> list[tuple[str | None, object]]:
    own = (frame for frame in stack.frames if frame.own and (frame.line or not frame.file))
    return [(frame.file, frame.line or frame.function) for frame in own]


def agrees(report: Report, error: Sequence[Stack]) -> bool:
    """Compares symbolized stacks. Another error of the same run confirms nothing.

    MSan stops where a value is passed or returned, and Memcheck only where it decides a branch. So
    Memcheck's place may be below MSan's or in a caller, or only the heap block may be the same.
    """
    ours, theirs = _lines(report.stacks[0]) if report.stacks else [], _lines(error[0])
    in_caller = bool(theirs) and error[0].frames[0].own and theirs[0] in ours[:2]
    if in_caller or (ours and ours[0] in theirs):
        return True
    if len(error) < 2 or not report.stacks or "heap allocation" not in report.stacks[-1].title:
        return False
    block = _lines(report.stacks[-1])[:3]  # past a wrapper of the allocator
    return bool(block) and block == _lines(error[-1])[:3]
