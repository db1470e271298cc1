"""Finds what a crash may have in common with those of other inputs: the object that is at fault.

Sharing an object is not enough, as two bugs can overflow one buffer. Each key here also holds what
is wrong with the object, so that one change mends all crashes that have it.
"""

import os
import re
from collections.abc import Iterable, Iterator

import xxhash

from sidecar.model.crash import Frame, Link, Report, Stack, short_place
from sidecar.triage import kinds, names
from sidecar.triage.crash import TriagedCrash
from sidecar.triage.lookups import lookup_behind
from sidecar.triage.source import Place, Source, Statement, advanced, assignments, variables

_REGION = re.compile(r"is located (\d+) bytes (after|to the right of|inside of) (\d+)-byte region")
_VARIABLE = re.compile(r"'([^'\n]{1,200})'[^'\n]* <== Memory access")
_LEAVES = re.compile(r"\b(?:return|goto)\b")
_DISPATCHES = re.compile(r"\b(?:case|default|else\s+if)\b|==(?!\s*0\b)")
_COMPARES = re.compile(r"[=!<>]=|(?<![-<>])[<>](?![<>])")
_SCANS = re.compile(r"str(?:len|n?cpy|n?cat|r?chr|str|dup|n?cmp)|printf|puts")


def own_frames(frames: Iterable[Frame]) -> list[Frame]:
    return [frame for frame in frames if frame.own]


def _callers(stack: Stack) -> list[Frame]:
    """Returns the call that made or freed an object, and its caller's."""
    frames = own_frames(stack.frames)
    wrappers = (index for index, f in enumerate(frames) if not names.is_allocation_wrapper(f))
    start = next(wrappers, 0)
    return frames[start : start + 2]


def _link(why: str, *parts: object) -> Link:
    def plain(part: object) -> object:
        if isinstance(part, list):
            return [(os.path.basename(f.file or ""), f.line or f.offset) for f in part]
        return sorted(part) if isinstance(part, set) else part

    return Link(why, shared=xxhash.xxh3_64_hexdigest(ascii(list(map(plain, parts))).encode()))


def _at(frames: list[Frame]) -> str:
    return short_place(frames[0].file, frames[0].line) or frames[0].function or "?"


def shared_objects(crash: TriagedCrash, input_size: int, source: Source) -> Iterator[Link]:
    report, family = crash.report, kinds.family(crash.report.kind)
    frames = own_frames(report.frames)[crash.signature.depth :]
    place = Place.of(frames[0], source) if frames else None
    titled = {stack.title: _callers(stack) for stack in report.stacks[1:]}
    made = next((each for title, each in titled.items() if "allocated by" in title), [])
    freed = next((each for title, each in titled.items() if title.startswith("freed")), [])

    if report.kind == kinds.UNINITIALISED:
        for title, origin in titled.items():
            if "created by" in title and origin:
                why = f"Both use an uninitialised value of the object from {_at(origin)}."
                yield _link(why, title, origin)
    elif made and freed and not _may_have_strayed(frames, [made[0], *freed], source):
        why = f"Both use the object that {_at(made)} allocates, after {_at(freed)} frees it."
        yield _link(why, made[:1], freed)
    elif family == "lifetime" and (variable := _VARIABLE.search(report.text)):
        home = own_frames(report.stacks[-1].frames)[:1]
        yield _link(f"Both use `{variable[1]}` after its lifetime has ended.", variable[1], home)
    elif place and family in ("memory", "lifetime"):
        if call := lookup_behind(place, frames[0], source):
            why = f"Both use an offset as {call.partition('(')[0]} returns it, unchecked."
            yield _link(why, os.path.basename(frames[0].file or ""), call)
        # A bad index is bad for any array. A loop's counter is so only for one that is too short.
        loops = ";".join(each.text for each in place.statements if each.keyword == "for")
        index = set() if place.indexes & advanced(loops) else place.indexes
        yield from _unchecked(index or variables(place.operand, holders=False), place, frames[0])
        allocation = Place.of(made[0], source) if made and not freed else None
        if allocation and (region := _REGION.search(report.text)):
            is_input = int(region[3]) == input_size and len(made) == 1
            is_at_end = region[1] == "0" or region[2] == "inside of"
            if is_at_end and not is_input and _trusts_size(report, place, allocation):
                yield _link(f"The object from {_at(made)} is too short for both.", made)
    elif report.stated_file and (macro := _faulty_macro(report, source)):
        yield _link(f"Both are the arithmetic inside the macro {macro}.", macro, report.kind)
    elif place and report.kind == kinds.SIGNED_OVERFLOW:
        yield from _unchecked(variables(place.expression, holders=False), place, frames[0])


def _may_have_strayed(frames: list[Frame], lifetime: list[Frame], source: Source) -> bool:
    """Tells whether an access may have hit a freed object by chance: it has a variable offset, and
    nothing on its way is named as that object is where it is allocated or freed."""
    places = [Place.of(frame, source) for frame in frames[:3]]
    if not places or not places[0] or len(variables(places[0].operand, holders=False)) < 2:
        return False
    used = [variables(each.operand) - each.indexes for each in places if each]
    known = (Place.of(frame, source) for frame in lifetime)
    own = (variables(each.text, holders=False) for each in known if each)
    return _bare(set().union(*own)).isdisjoint(_bare(set().union(*used)))


def _bare(found: set[str]) -> set[str]:
    return {each.lstrip(".") for each in found}


def _faulty_macro(report: Report, source: Source) -> str | None:
    """Names the macro at UBSan's place, if its arguments compute nothing themselves."""
    frames = own_frames(report.frames)
    place = Place.of(frames[0], source) if frames and frames[0].column else None
    call = place and re.fullmatch(r"\s*([A-Z][A-Z0-9_]+)\s*\((.*)\)", place.operand, re.DOTALL)
    is_plain = call and not re.search(r"[-+*/%<(]", re.sub(r"->|\[[^]]*\]", "", call[2]))
    is_arithmetic = re.search("overflow|shift", report.kind)
    return call[1] if call and is_plain and is_arithmetic else None


def _unchecked(operands: set[str], place: Place, frame: Frame) -> Iterator[Link]:
    if operands and place.column is not None:  # without it, they are the whole statement's
        named = ", ".join(f"`{each}`" for each in sorted(_bare(operands)))
        why = f"Both depend on {named} alone, and no check stands between them."
        function = os.path.basename(frame.file or ""), frame.function
        yield _link(why, function, operands, _stretch(place, operands))


def _stretch(place: Place, operands: set[str]) -> tuple[str, ...]:
    """Returns the code before the stretch in which one check of some operands would cover a place.

    A stretch ends where the function may leave or dispatch, or gives them a new value. Unless one
    is a cursor, which steps through every branch, it also ends at a comparison or with its block.
    """
    statements, own = place.statements, place.statements[place.index]
    is_cursor = advanced(";".join(s.text for s in statements if s.keyword != "for")) & operands

    def ends_it(statement: Statement) -> bool:
        text, changes = statement.text, assignments(statement.text)
        if any(e.target in operands and (e.replaces or variables(e.value)) for e in changes):
            return True
        if _LEAVES.search(text) or _DISPATCHES.search(text):
            return True
        is_check = statement.keyword == "if" and _COMPARES.search(text)
        return not is_cursor and bool(is_check or statement.blocks != own.blocks)

    end = place.index
    if not _DISPATCHES.search(own.text.partition("==")[0]):
        end = next((index for index in range(end - 1, 0, -1) if ends_it(statements[index])), 0)
    return tuple(" ".join(each.text.split()) for each in statements[: end + 1])


def _trusts_size(report: Report, access: Place, allocation: Place) -> bool:
    """Tells whether an access goes by the size that its object was meant to have, so that the
    fault is the object's: by the allocation's own variables, a constant, or a terminator."""
    indexes, statement = access.indexes, access.statements[access.index]
    callee = next((each.function for each in report.frames if not each.own), None)
    is_scan = statement.keyword in ("for", "while") and not re.search("[^-]>|<", statement.text)
    if report.access == "read" and (is_scan or _SCANS.search(callee or "")):
        return True
    size = _bare(variables(allocation.operand, holders=False))
    if not indexes:
        return not size and "->" in access.operand and "(" not in access.operand
    for each in access.statements[: access.index]:
        loop = each.keyword == "for" and re.search(r";\s*(\w+)\s*<([^=;][^;]*);", each.text)
        if loop and loop[1] in indexes:
            indexes = indexes - {loop[1]} | variables(loop[2], holders=False)
    return _bare(indexes) <= size
