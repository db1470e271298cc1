"""Reads text of any language as tokens and bracketed groups.

Quotes, comments and tags count as brackets. One without a partner is a token like any other, so
every input can be read, and nothing here recurses.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

TOKEN = re.compile(rb"[\w$]+|[\x80-\xff]+|\\.|[^ \t\r]")
_TOKEN_OR_MARK = re.compile(rb"/\*|\*/|<!--|-->|" + TOKEN.pattern)
_TAG = re.compile(rb"<(/?)([\w:.-]+)[^<>]*?(/?)>")
_CLOSERS = {b"(": b")", b"[": b"]", b"{": b"}", b"/*": b"*/", b"<!--": b"-->"}
_STRINGS = {
    b'"': re.compile(rb'(?:\\.|[^"\\\n])*+"'),
    b"'": re.compile(rb"(?:\\.|[^'\\\n])*+'"),
    b"`": re.compile(rb"(?s)(?:\\.|[^`\\])*+`"),
}
_STRAY_OPENERS = 3  # that a closer may pass on the way to its own


@dataclass(slots=True, eq=False, repr=False)
class Unit:
    """A token, or a group from its opener to its closer. Offsets count bytes."""

    start: int
    end: int
    text: bytes  # the token, or the group's opener
    body: "list[Unit] | None" = None
    inside: tuple[int, int] = (0, 0)  # what lies between a group's brackets


def read(data: bytes, *, quotes: bool) -> list[Unit]:
    """Returns the input as a group without brackets, and then every group, outer ones first.

    Without `quotes` they are plain tokens, as in Lisp or prose. Blanks are no tokens; newlines are.
    """
    closed_tags = {tag[2] for tag in _TAG.finditer(data) if tag[1]}
    units: list[Unit] = []
    groups: list[Unit] = []
    waiting: list[tuple[bytes, int]] = []  # each opener's closer, and its own index in `units`
    string = None  # the index in `waiting` of an open quote
    at = 0
    while token := _TOKEN_OR_MARK.search(data, at):
        (start, at), text = token.span(), token[0]
        closer = _CLOSERS.get(text)
        tag = _TAG.match(data, start) if text == b"<" else None
        if tag and (tag[3] or tag[2] in closed_tags):
            at, text = tag.end(), b"<%b%b>" % (tag[1], tag[2])
            closer = None if tag[1] or tag[3] else b"</%b>" % tag[2]

        depth = None
        if string is not None and text == waiting[string][0]:
            depth, string = string, None
        elif string is None and quotes and text in _STRINGS and _STRINGS[text].match(data, at):
            closer, string = text, len(waiting)
        elif not closer:
            floor = max(len(waiting) - _STRAY_OPENERS - 2, -1 if string is None else string)
            near = range(len(waiting) - 1, floor, -1)
            depth = next((each for each in near if waiting[each][0] == text), None)

        if depth is None:
            if closer:
                waiting.append((closer, len(units)))
            units.append(Unit(start, at, text))
        else:
            index = waiting[depth][1]
            group = units[index]
            group.body, group.inside, group.end = units[index + 1 :], (group.end, start), at
            del units[index + 1 :], waiting[depth:]
            groups.append(group)
    return [Unit(0, len(data), b"", units, (0, len(data))), *reversed(groups)]


def items(units: Sequence[Unit]) -> list[range]:
    """Splits a group's body into statements or list items, each with the separator after it."""
    ends = []
    for index, unit in enumerate(units):
        following = units[index + 1].text if index + 1 < len(units) else b""
        is_block = unit.body is not None and unit.text[:1] in b"{<"
        is_last = is_separator(unit) or (is_block and following not in (b";", b",", b"(", b"."))
        if not following or (is_last and following != b"\n"):
            ends.append(index + 1)
    return list(map(range, [0, *ends], ends))


def is_separator(unit: Unit) -> bool:
    return unit.text in (b";", b",", b"\n")
