"""The single values that a store keeps, each with its type and its default."""

from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")
Json = dict[str, Any]


class Fact(NamedTuple, Generic[T]):
    name: str
    default: T


STARTED = Fact[float]("started", 0)  # the campaign's first daemon
LIMITS = Fact[Json]("limits", {})  # of its checks, for replays by hand
TARGET = Fact[Json | None]("target", None)
EPOCH = Fact[int]("epoch", 0)  # of the taps' rank tables
REFUSING = Fact[bool]("refusing", False)  # the owed log is full
OPEN_SINCE_BOOT = Fact[str | None]("open_since_boot", None)  # its id, until a clean stop
DIRECTED_STATE = Fact[Json]("directed_state", {})  # for the next directed worker
FOLLOWED = Fact[Json]("followed", {})  # libFuzzer's corpora and artifact prefixes

# Of store.causes, each by the id of a bug.
JOINS = Fact[Json]("joins", {})
JOINS_ARE_STALE = Fact[bool]("joins_are_stale", False)
CORRECTIONS = Fact[Json]("corrections", {})
AWAITING_CAUSE = Fact[Json]("awaiting_cause", {})  # since when its cause may be about to be filed

# For `status`.
UNREAD = Fact[Json]("unread", {})  # of the saved inputs: their `count`, and the `first` with why
RECORDING_FAULT = Fact[str | None]("recording_fault", None)
LIVE = Fact[Json]("live", {})
HOOK_FAILED_FOR = Fact[str | None]("hook_failed_for", None)
FLEET = Fact[Json | None]("fleet", None)
DIRECTED = Fact[Json | None]("directed", None)
