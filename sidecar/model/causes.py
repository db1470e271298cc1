"""Groups bugs into causes, from their links and the user's corrections.

Each bug has at most one parent, and its cause is the root above it. So a bug that two causes reach
never makes them one.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sidecar.model.crash import Bug

MERGED = "It was merged by hand."
_MAX_HOLDERS = 8  # of one object, that a later bug may be put under


class Join(NamedTuple):
    cause: str
    why: str


class Correction(NamedTuple):
    """The user's word on one bug. The latest stands."""

    at: float
    cause: str | None  # None if it is no other bug's symptom


class Sighting(NamedTuple):
    """The links of one input that shows a bug."""

    follows: Mapping[str, str]  # why, by each bug that leads to it
    shares: Mapping[str, str]  # why, by the key of each object


def corrections_from(stored: Mapping[str, Sequence[object]]) -> dict[str, Correction]:
    return {bug: Correction._make(fields) for bug, fields in stored.items()}


def latest(*sets: Mapping[str, Correction]) -> dict[str, Correction]:
    pairs = (pair for each in sets for pair in each.items())
    return dict(sorted(pairs, key=lambda pair: (pair[1].at, pair[1].cause or "")))


def candidates(sightings: Mapping[str, Sequence[Sighting]]) -> list[tuple[str, Join]]:
    """Returns the bugs, which come oldest first, with each possible parent, the best first.

    A bug follows others only if it does so on every input: one that shows it by itself disproves
    that. Likewise it shares only an object that all of its inputs name.
    """
    age = {bug: number for number, bug in enumerate(sightings)}
    holders: defaultdict[str, list[str]] = defaultdict(list)
    following: list[tuple[str, Join]] = []
    sharing: list[tuple[str, Join]] = []
    for bug, seen in sightings.items():
        # Where another build shows this very bug, that build's sighting tells, if there is one.
        seen = [each for each in seen if bug not in each.follows] or [
            Sighting({b: why for b, why in each.follows.items() if b != bug}, each.shares)
            for each in seen
        ]
        if all(each.follows for each in seen):
            votes = Counter(other for each in seen for other in each.follows)
            whys = {other: why for each in seen for other, why in each.follows.items()}
            ranked = sorted(votes, key=lambda other: (-votes[other], age.get(other, 0)))
            # In front, so that of two that follow each other the older leads.
            following[:0] = ((bug, Join(other, whys[other])) for other in ranked)
        objects = [each.shares for each in seen if each.shares]
        for key, why in objects[0].items() if objects else ():
            if all(key in each for each in objects):
                sharing += ((bug, Join(other, why)) for other in holders[key][:_MAX_HOLDERS])
                holders[key].append(bug)
    return following + sharing


def join(
    bugs: Collection[str],
    parents: Sequence[tuple[str, Join]],
    corrections: Mapping[str, Correction],
) -> dict[str, Join]:
    """Returns each symptom's cause. A bug gets the first of its `parents` that makes no cycle."""
    chosen: dict[str, Join] = {}

    def root(bug: str) -> str:
        while bug in chosen:
            bug = chosen[bug].cause
        return bug

    for bug, (_, cause) in reversed(latest(corrections).items()):
        # A bug that is not here still connects those that the user merged with it.
        if cause and root(cause) != bug:
            chosen[bug] = Join(cause, MERGED)
    # A bug that was split off does not take its former cause along.
    split = {(bug, parent.cause) for bug, parent in parents if bug in corrections}
    for bug, parent in parents:
        is_free = bug not in chosen and bug not in corrections and (parent.cause, bug) not in split
        if is_free and parent.cause in bugs and root(parent.cause) != bug:
            chosen[bug] = parent
    leaders, joins = {bug: bug for bug in bugs}, {}
    for bug in bugs:
        if (leader := leaders.setdefault(root(bug), bug)) != bug:
            joins[bug] = Join(leader, chosen[bug].why)
    return joins


def join_across(
    bugs: Mapping[str, Sequence[Join | None]], corrections: Mapping[str, Correction]
) -> dict[str, Join]:
    """Joins the bugs of several campaigns, given what each campaign says of each.

    One that lists a bug by itself disproves the others' join.
    """
    parents = [(bug, each) for bug, said in bugs.items() if all(said) for each in said if each]
    return join(bugs, parents, corrections)


def as_causes(bugs: Sequence[Bug]) -> list[Bug]:
    """Puts each symptom under its cause, if that is among the bugs."""
    ids, symptoms = {bug.id for bug in bugs}, defaultdict(list)
    for bug in bugs:
        symptoms[bug.cause if bug.cause in ids else None].append(bug)
    return [replace(bug, symptoms=tuple(symptoms[bug.id])) for bug in symptoms[None]]
