"""Follows a bad value through the source, from one stack of a run to a later one.

It goes out of the first stack's functions, along the function that both stacks share, and into
those of the later one. What other functions do on the way is not seen.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from sidecar.model.crash import Frame
from sidecar.triage.names import ENTRIES, short_name
from sidecar.triage.source import Place, Source, advanced, assignments, values, variables

MASK = re.compile(r"[\w)\]]\s*&\s*[\dA-Z(]")
RESULT = "_result_"  # stands for the value of the faulty expression, which has no name


def _name(frame: Frame) -> str:
    return short_name(frame.function or "")


def shared_depth(first: Sequence[Frame], later: Sequence[Frame]) -> int:
    """Counts the calls that two stacks are both inside, from the outermost on."""
    depth = 0
    for ours, theirs in zip(first[::-1], later[::-1], strict=False):
        if _name(ours) != _name(theirs):
            break
        depth += 1
        if ours.line and theirs.line and ours.line != theirs.line:
            break
    return depth


def entered_like(first: list[Frame], later: list[Frame]) -> list[Frame]:
    """Gives one stack the other's outer frames, if only one of them was run through `main`."""
    if {_name(frame) for frame in (*first[-1:], *later[-1:])} != set(ENTRIES):
        return first
    inside = {_name(frame): index for index, frame in enumerate(later)}
    for index, frame in reversed(list(enumerate(first))):
        if _name(frame) in inside:
            return [*first[: index + 1], *later[inside[_name(frame)] + 1 :]]
    return first


def reads(text: str, bad: set[str]) -> set[str]:
    """Returns the bad variables in a value. A mask makes any value as good as another."""
    return set() if MASK.search(text) else values(text) & bad


def _run(place: Place, start: int, stop: int, bad: set[str]) -> set[str]:
    """Returns the variables that are bad after some statements of a function."""
    bad = set(bad)
    for index in range(start, stop):
        statement = place.statements[index]
        is_loop = statement.keyword in ("for", "while")
        for each in assignments(statement.text):
            if reads(each.value, bad):
                bad.add(each.target)
            elif each.replaces:
                bad.discard(each.target)
        if is_loop and values(statement.text) & bad:  # it counts too far
            bad |= advanced(f"{statement.text};{place.body(index)}")
    return bad


def _leave(place: Place, bad: set[str], *, spoils: bool) -> set[str]:
    """Returns what is bad after a statement. One that `spoils` makes what it assigns bad."""
    return bad | {each.target for each in assignments(place.text) if spoils}


def _outlasting(place: Place, bad: set[str]) -> set[str]:
    """Returns the members and globals, which mean the same in another function."""
    named = bad - {RESULT}
    return {n for n in named if n.startswith(".") or not place.is_local(n.removesuffix("[]"))}


def carried(
    first: Sequence[Frame], later: Sequence[Frame], bad: set[str], source: Source, most_calls: int
) -> tuple[Place, set[str]] | None:
    """Returns the place of `later`'s top frame, and the variables that are bad there.

    `bad` are those at `first`'s top frame, with RESULT if its expression gives a wrong value.
    It is followed out of and into no more than `most_calls`, since each makes a mistake likelier.
    """
    depth = shared_depth(first, later)
    out_of, into = first[: len(first) - depth + 1], later[: len(later) - depth + 1][::-1]
    if not depth or len(out_of) + len(into) - 2 > most_calls:
        return None
    outward = [place for frame in out_of if (place := Place.of(frame, source))]
    inward = [place for frame in into if (place := Place.of(frame, source))]
    if len(outward) < len(out_of) or len(inward) < len(into):
        return None

    for frame, place, caller in zip(out_of, outward, outward[1:], strict=False):
        spoils, rest = RESULT in bad, place.statements[place.index :]
        left = _leave(place, bad - {RESULT}, spoils=spoils)
        left = _run(place, place.index + 1, len(place.statements), left)
        returns = [each for each in rest if re.search(r"\breturn\b", each.text)]
        is_returned = any(values(s.text) & left or (spoils and s is rest[0]) for s in returns)
        passed = zip(place.parameters, caller.arguments(_name(frame)), strict=False)
        reached = (text for name, text in passed if {name, f"{name}[]"} & (bad | left))
        given = [variables(text, holders=False) for text in reached]
        bad = _outlasting(place, bad | left).union(*(each for each in given if len(each) == 1))
        bad |= {RESULT} if is_returned else set()

    here, there = outward[-1], inward[0]
    if here.index != there.index:
        bad = _leave(here, bad - {RESULT}, spoils=RESULT in bad)
        bad = _run(here, here.index + 1, there.index, bad)
    elif here.column is not None:
        inward[0] = _with_result(there, here.column)

    for frame, caller, place in zip(into[1:], inward, inward[1:], strict=False):
        passed = zip(place.parameters, caller.arguments(_name(frame)), strict=False)
        bad = _outlasting(caller, bad) | {name for name, text in passed if values(text) & bad}
        bad = _run(place, 1, place.index, bad)
    return inward[-1], bad


def _with_result(place: Place, column: int) -> Place:
    """Writes RESULT into a statement, beside the expression at `column`."""
    text, own = place.text, place.column
    if own == column:
        return place
    column = len(re.sub(r"(?:[\w.]|->)*$", "", text[:column]))
    mark = f" {RESULT} + "
    statements = list(place.statements)
    statements[place.index] = replace(
        statements[place.index], text=text[:column] + mark + text[column:]
    )
    moved = own + len(mark) if own is not None and own >= column else own
    return Place(tuple(statements), place.index, moved)
