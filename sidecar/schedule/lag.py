"""Says in plain words how far the checks are behind, and what would help."""

import math
from dataclasses import dataclass

from sidecar.model.text import counted, duration
from sidecar.schedule.budget import PATTERNS_SHARE

_NOTABLE_SECONDS = 2  # of CPU; less is only a batch that is filling


@dataclass(frozen=True)
class Pace:
    """What a running daemon knows of its backlog's course."""

    clears_in: float | None  # seconds, if it is shrinking
    cores_needed: float  # to check patterns as fast as they come
    limited_by: str  # "share", "cpu", "jobs" or "cores"


def describe(inputs: int, urgent: int, cpu_seconds: float, pace: Pace | None) -> str | None:
    """Describes a backlog of `inputs`, or returns None if it is too small to matter."""
    if cpu_seconds < _NOTABLE_SECONDS:
        return None
    size = f"Checks are {counted(inputs, 'input')} behind, about {duration(cpu_seconds)} of CPU."
    if not pace:
        return f"{size} They wait for a daemon: start one with `sidecar attach`."
    size += f" {urgent:,} of them are saved inputs or the most novel patterns, which go first."
    if pace.clears_in is not None:
        return f"{size} They should catch up in {duration(pace.clears_in)}."
    # With some to spare, or the backlog would only stop growing.
    cores = f"{max(math.ceil(pace.cores_needed * 12), 1) / 10:g}"
    remedy = {
        "share": f"No core is idle, so the others get {PATTERNS_SHARE:.0%} of the fuzzers' CPU. "
        f"To catch up, stop a fuzzer or allow more with --cpu {cores}.",
        "cpu": f"To catch up, raise --cpu to {cores} or more.",
        "jobs": "To catch up, raise --jobs.",
        "cores": f"Catching up takes about {cores} cores: stop some fuzzers, or add workers.",
    }
    return f"{size} {remedy[pace.limited_by]}"
