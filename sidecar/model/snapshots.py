"""How far a build or a fuzzed binary gets with snapshots."""

from typing import NamedTuple


class SnapshotUse(NamedTuple):
    engine: str  # "snapshot" or "fork"
    fallback_share: float = 0  # of the inputs that were meant for a snapshot, those that got a fork
    fallback_reason: str | None = None  # the main one
