"""One thing that the doctor looked at, and what it saw."""

import enum
from dataclasses import dataclass


class Level(enum.StrEnum):
    OK = "ok"
    WARNING = "warning"  # checks run, but miss something or tell less
    BLOCKER = "blocker"  # a build, or the taps, cannot work


@dataclass(frozen=True)
class Finding:
    topic: str  # a stable word, for scripts
    level: Level
    message: str
    remedy: str | None = None
    command: str | None = None  # for the user to run, as part of the remedy


def fine(topic: str, message: str) -> Finding:
    return Finding(topic, Level.OK, message)


def warning(topic: str, message: str, remedy: str, command: str | None = None) -> Finding:
    return Finding(topic, Level.WARNING, message, remedy, command)


def blocker(topic: str, message: str, remedy: str, command: str | None = None) -> Finding:
    return Finding(topic, Level.BLOCKER, message, remedy, command)
