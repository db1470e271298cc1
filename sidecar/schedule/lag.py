"""Says in plain words how far the checks are behind, and what would help."""

import math
from typing import NamedTuple

from sidecar.model.text import counted, duration
from sidecar.schedule.budget import PATTERNS_SHARE

_NOTABLE_SECONDS = 2  # of CPU; less is only a batch that is filling


class Pace(NamedTuple):
    """What a running daemon knows of its backlog's course."""

    clears_in: float | None = None  # seconds, if it is shrinking
    cores_needed: float = 0  # to check patterns as fast as they come
    limited_by: str = "cores"  # or "share", "cpu" or "jobs"
    jobs: int = 1  # that may run at once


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
    cores = max(math.ceil(1.5 * pace.cores_needed), pace.jobs)
    if pace.limited_by == "share" and urgent < inputs / 2:
        flags = f"--cpu {cores}" + f" --jobs {cores}" * (cores > pace.jobs)
        return (
            f"{size} No core is idle, so the others get {PATTERNS_SHARE:.0%} of the fuzzers' CPU. "
            f"To catch up, stop a fuzzer or give the daemon {flags}."
        )
    if pace.limited_by == "cpu":
        return f"{size} To catch up, raise --cpu."
    more = f"raise --jobs from {pace.jobs}, " * (pace.limited_by == "jobs")
    return f"{size} To catch up, {more}stop a fuzzer or add a worker."
