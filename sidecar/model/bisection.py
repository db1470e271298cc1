"""What `sidecar bisect` has found. It is stored and printed as JSON in this very form."""

from typing import Literal, TypedDict

Direction = Literal["introduced", "fixed"]
Outcome = Literal[
    "commit",  # this one made the change
    "candidates",  # one of several did
    "oldest",  # the bug is in the oldest commit that can be tested
    "uncommitted",  # the working tree did
]


class Commit(TypedDict):
    hash: str
    subject: str
    author: str
    date: str


class Skipped(TypedDict):
    hash: str
    reason: str


class Bisection(TypedDict):
    direction: Direction
    outcome: Outcome
    commit: str | None  # the hash, if one commit is known to have made the change
    commits: list[Commit]  # that one, the candidates with the newest first, or the oldest
    notes: list[str]
    tested: int
    skipped: list[Skipped]
    repository: str
    command: list[str]
    bisected_at: str
