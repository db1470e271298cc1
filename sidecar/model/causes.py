"""Groups bugs into causes, from their links and the user's corrections.

Each bug has at most one parent, and its cause is the root above it. So a bug that two causes reach
never makes them one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sidecar.model.crash import Bug

MERGED = "It was merged by hand."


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


def candidates(sightings: Mapping[str, Sequence[Sighting]]) -> dict[str, list[Join]]:
    """Returns the parents that each bug may have, the best first. The bugs come oldest first.

    A bug follows others only if it does so on every input: one that shows it by itself disproves
    that. Likewise it shares only an object that all of its inputs name.
    """
    age = {bug: number for number, bug in enumerate(sightings)}
    holders: defaultdict[str, list[str]] = defaultdict(list)
    found: dict[str, list[Join]] = {}
    for bug, seen in sightings.items():
        seen = [each for each in seen if bug not in each.follows]  # another build tells of those
        joins = found[bug] = []
        if all(each.follows for each in seen):
            votes = Counter(other for each in seen for other in each.follows)
            whys = {other: why for each in seen for other, why in each.follows.items()}
            ranked = sorted(votes, key=lambda other: (-votes[other], age.get(other, 0)))
            joins += (Join(other, whys[other]) for other in ranked)
        objects = [each.shares for each in seen if each.shares]
        for key, why in objects[0].items() if objects else ():
            if all(key in each for each in objects):
                joins += (Join(other, why) for other in holders[key][:8])
                holders[key].append(bug)
    return found


def join(
    parents: Mapping[str, Iterable[Join]], corrections: Mapping[str, Correction]
) -> dict[str, Join]:
    """Returns each symptom's cause. `parents` has every bug, with those that it may have."""
    chosen: dict[str, Join] = {}

    def root(bug: str) -> str:
        while bug in chosen:
            bug = chosen[bug].cause
        return bug

    for bug, (_, cause) in reversed(latest(corrections).items()):
        # A bug that is not here still connects those that the user merged with it.
        if cause and root(cause) != bug:
            chosen[bug] = Join(cause, MERGED)
    for bug in reversed(list(parents)):  # so that of two that follow each other, the older leads
        fitting = (each for each in parents[bug] if each.cause in parents)
        best = next((each for each in fitting if root(each.cause) != bug), None)
        if best and bug not in corrections:
            chosen[bug] = best
    leaders = {bug: bug for bug in parents}
    joins = {}
    for bug in parents:
        if (leader := leaders.setdefault(root(bug), bug)) != bug:
            joins[bug] = Join(leader, chosen[bug].why)
    return joins


def join_across(
    bugs: Mapping[str, Sequence[Join | None]], corrections: Mapping[str, Correction]
) -> dict[str, Join]:
    """Joins the bugs of several campaigns, given what each campaign says of each.

    One that lists a bug by itself disproves the others' join.
    """
    parents = {bug: [e for e in said if e] if all(said) else [] for bug, said in bugs.items()}
    return join(parents, corrections)


def as_causes(bugs: Sequence[Bug]) -> list[Bug]:
    """Puts each symptom under its cause, if that is among the bugs."""
    ids, symptoms = {bug.id for bug in bugs}, defaultdict(list)
    for bug in bugs:
        symptoms[bug.cause if bug.cause in ids else None].append(bug)
    return [replace(bug, symptoms=tuple(symptoms[bug.id])) for bug in symptoms[None]]
