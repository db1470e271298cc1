"""The target's source text, where it is at hand and still what the binary was built from."""

import functools
import os
import stat
from dataclasses import replace

from sidecar.model.crash import EXCERPT_CONTEXT, Frame, Report, Stack

_MAX_BYTES = 32 << 20
_EXCERPTS = 8  # for each stack
_EXCERPT_COLUMNS = 300


@functools.lru_cache(maxsize=16)
def _read(path: str, _modified_ns: int) -> tuple[str, ...]:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return tuple(line.rstrip("\n") for line in file)


def source_lines(file: str | None, module: str) -> tuple[str, ...]:
    """Empty if the file is missing, or was changed after `module` was built."""
    try:
        about = os.stat(file or "")
        fit = stat.S_ISREG(about.st_mode) and about.st_size <= _MAX_BYTES
        if fit and about.st_mtime_ns <= os.stat(module).st_mtime_ns:
            return _read(file, about.st_mtime_ns)
    except (OSError, ValueError):
        pass
    return ()


def _with_excerpt(frame: Frame) -> Frame:
    lines = source_lines(frame.file, frame.module)
    if not frame.line or frame.line > len(lines):
        return frame
    around = lines[max(frame.line - EXCERPT_CONTEXT - 1, 0) : frame.line + EXCERPT_CONTEXT]
    return replace(frame, excerpt="\n".join(line[:_EXCERPT_COLUMNS] for line in around))


def _with_excerpts(stack: Stack) -> Stack:
    frames = list(stack.frames)
    for index in [index for index, frame in enumerate(frames) if frame.own][:_EXCERPTS]:
        frames[index] = _with_excerpt(frames[index])
    return replace(stack, frames=tuple(frames))


def with_excerpts(report: Report) -> Report:
    """They are kept with the bug, since the source may have changed when somebody reads it."""
    return replace(report, stacks=tuple(map(_with_excerpts, report.stacks)))
