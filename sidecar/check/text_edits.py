"""Proposes edits that shorten text. It knows no grammar: the target rejects what is wrong.

Each step takes a `Text`, and yields edits in any order. The `COARSE` steps yield a few for each
token. The `FINE` ones try all runs of a short input, and the shorter runs of a long one.
"""

import functools
import itertools
import re
import string
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from sidecar.check import brackets
from sidecar.check.brackets import Unit, is_separator, items

Span = tuple[int, int]
Change = tuple[int, int, bytes]  # a span, and what takes its place
Edit = Sequence[Change]  # in order, and apart from each other

_NAME = re.compile(rb"(?<![\w$])[A-Za-z_$][\w$]*")
_USED_NAME = re.compile(rb"(?<![\w$.])[A-Za-z_$][\w$]{1,7}(?=[.(])")
_ATTRIBUTE = re.compile(rb"""\s[\w:.-]+=(?:"[^"<>]*"|'[^'<>]*')""")
_BLANKS_AND_COMMENTS = tuple(
    re.compile(pattern)
    for pattern in (
        rb"(?<![\w$ \t])[ \t\r]+|(?<![ \t])[ \t\r]++(?![\w$])",
        rb"(?<=[;,{(\[>\n])\n",
        rb"(?<!:)//.*",
        rb"#.*",
        rb"[^\t\n -~]+",
    )
)
_SHORT_VALUES = (b"0", b"1", b"9", b"a", b'""', b"[]", b"{}", b"()", b"99")
_LITERALS = (b"0", b"9", b'""', b'"ab"', b"[]", b"[0,1]", b"({})")
_CLOSING_WORDS = (b"end", b"fi", b"done", b"esac", b"endif", b"END")
_RUNS = 3000  # about as many does a fine step try
_BORROWED_NAMES = 8
_LARGE = 1 << 16  # bytes, from which small groups wait until the input has shrunk


@dataclass
class Text:
    data: bytes
    borrowed: Sequence[bytes] = ()  # names that may stand for an expression

    @functools.cached_property
    def tokens(self) -> list[Span]:
        return [token.span() for token in brackets.TOKEN.finditer(self.data)]

    @functools.cached_property
    def lines(self) -> list[Span]:
        return [line.span() for line in re.finditer(rb".*\n|.+", self.data)]

    @functools.cached_property
    def bodies(self) -> list[tuple[Unit, list[Unit]]]:
        """Each group with its body. A quote may be a bracket or not, so both readings count."""
        found: dict[tuple[int, int, int, int], tuple[Unit, list[Unit]]] = {}
        is_doubtful = b"'" in self.data and len(self.data) < _LARGE
        for quotes in (True, False) if is_doubtful else (True,):
            for group in brackets.read(self.data, quotes=quotes):
                body = group.body or []
                found.setdefault((group.start, *group.inside, len(body)), (group, body))
        return list(found.values())

    @functools.cached_property
    def names(self) -> dict[bytes, list[Span]]:
        places = defaultdict(list)
        for name in _NAME.finditer(self.data):
            places[name[0]].append(name.span())
        return places

    @property
    def reach(self) -> int:
        """The most units in a run that a fine step tries."""
        return max(_RUNS // max(len(self.tokens), 1), 2)

    def replacing(self, start: int, end: int, new: bytes = b"") -> Change:
        """Returns a change, with blanks where it would join two words."""
        before, after = self.data[max(start - 1, 0) : start], self.data[end : end + 1]
        new = b" " * _join(before, new[:1] or after) + new + b" " * _join(new[-1:], after)
        return start, end, new

    def keeping(self, outer: Span, inner: Span, last: bytes = b"") -> Edit:
        """Returns the edit that puts a part in the place of the whole, with `last` after it."""
        return self.replacing(outer[0], inner[0]), self.replacing(inner[1], outer[1], last)

    def inlining(self, name: bytes, definition: Span, new: bytes) -> Edit:
        """Returns the edit that drops a name's definition, and puts `new` for each use."""
        uses = (use for use in self.names[name] if not definition[0] <= use[0] < definition[1])
        return sorted([(*definition, b""), *(self.replacing(*use, new) for use in uses)])


def _join(left: bytes, right: bytes) -> bool:
    return bool(re.fullmatch(rb"[\w$]{2}", left + right))


def names_to_borrow(data: bytes) -> list[bytes]:
    """Returns short names of functions and objects, some of which the language may provide."""
    uses = Counter(_USED_NAME.findall(data))
    declared = re.findall(rb"\b(?:function|def|var|let|const|local) +(\w+)", data)
    assigned = re.findall(rb"\b(\w++) *=(?!=)", data)
    for word in (*declared, *assigned, *b"if for while switch catch function return with".split()):
        del uses[word]
    return sorted(uses, key=lambda name: (-uses[name], len(name)))[:_BORROWED_NAMES]


def _halves(count: int) -> Iterator[range]:
    """Yields all of so many things, their halves, the halves of those, and so on."""
    parts = [range(count)] * bool(count)
    for part in parts:
        yield part
        if middle := len(part) // 2:
            parts += (part[:middle], part[middle:])


def _runs(count: int, reach: int) -> Iterator[tuple[int, int]]:
    """Yields the first and last index of each run of up to `reach` things."""
    for first in range(count):
        for last in range(first, min(first + reach, count)):
            yield first, last


def _without_items(text: Text) -> Iterator[Edit]:
    """Removes runs of statements or list items at any depth, and large runs of lines."""
    for group, body in text.bodies:
        if len(text.data) >= _LARGE and group.end - group.start < len(text.data) >> 10:
            continue
        parts = items(body)
        if len(parts) == 1 and (group.text == b"(" or len(body) > 16):  # as in Lisp
            parts = [range(index, index + 1) for index in parts[0]]
        for run in _halves(len(parts)):
            first, last = parts[run[0]][0], parts[run[-1]][-1]
            if last + 1 < len(body):
                yield [(body[first].start, body[last + 1].start, b"")]
            elif first and body[first - 1].text == b",":  # the last item takes the comma before it
                yield [(body[first - 1].start, group.inside[1], b"")]
            else:
                yield [(body[first].start if first else group.inside[0], group.inside[1], b"")]
    for run in itertools.islice(_halves(len(text.lines)), 15):
        yield [(text.lines[run[0]][0], text.lines[run[-1]][1], b"")]

    # Deep nesting goes by halves too, along the largest group in each.
    chain = [text.bodies[0][0]]
    while inner := [unit for unit in chain[-1].body or () if unit.body is not None]:
        chain.append(max(inner, key=lambda unit: unit.end - unit.start))
    for run in _halves(len(chain) - 1):
        outer, kept = chain[run.start], chain[run.stop]
        yield text.keeping((outer.start, outer.end), (kept.start, kept.end))


def _without_blanks(text: Text) -> Iterator[Edit]:
    """Removes all blanks, all comments or all stray bytes at once, and each attribute of a tag."""
    for pattern in _BLANKS_AND_COMMENTS:
        yield [(*match.span(), b"") for match in pattern.finditer(text.data)]
    for match in _ATTRIBUTE.finditer(text.data):
        yield [(*match.span(), b"")]


def _without_lines(text: Text) -> Iterator[Edit]:
    """Removes lines, and unwraps a block that is indented under one."""
    data, lines = text.data, text.lines
    for run in _halves(len(lines)):
        yield [(lines[run[0]][0], lines[run[-1]][1], b"")]
    indents = [end - start - len(data[start:end].lstrip(b" \t")) for start, end in lines]
    for head, (outer, inner) in enumerate(itertools.pairwise(indents)):
        if inner > outer:
            below = range(head + 1, len(lines))
            block = range(head + 1, next((n for n in below if indents[n] < inner), len(lines)))
            dedents = [(lines[line][0], lines[line][0] + inner - outer, b"") for line in block]
            yield [(*lines[head], b""), *dedents]
            if block[-1] + 1 < len(lines):  # and the line that ends it, or calls it
                yield [(*lines[head], b""), *dedents, (*lines[block[-1] + 1], b"")]


def _around(body: Sequence[Unit]) -> Iterator[tuple[Unit, set[Span]]]:
    """Yields each group in a body, with the spans that may be the whole of its construct."""
    parts = items(body)
    for number, part in enumerate(parts):
        last = part[-1] - (len(part) > 1 and is_separator(body[part[-1]]))
        further = parts[min(number + 1, len(parts) - 1)][-1]  # an else, a catch or a call
        for index in part:
            if (group := body[index]).body is not None:
                head = body[max(index - 1, part[0])]
                spans = {(group.start, group.end), (head.start, group.end)}
                spans |= {(body[part[0]].start, body[end].end) for end in (index, last, further)}
                yield group, spans


def _unwrapped(text: Text) -> Iterator[Edit]:
    """Puts a group's body in the place of the group, with its head and its tail."""
    for _, body in text.bodies:
        for group, spans in _around(body):
            if group.text.startswith(b"<") and not group.body:
                yield [(group.inside[0] - 1, group.end, b"/>")]
            for span in spans:
                yield text.keeping(span, group.inside)
                if group.text == b"{" and group.body and span[1] < len(text.data):
                    yield text.keeping(span, group.inside, b";")


def _renamed(text: Text) -> Iterator[Edit]:
    """Shortens all uses of a name at once."""
    unused = [bytes([c]) for c in string.ascii_letters.encode() if bytes([c]) not in text.names]
    long_names = (places for name, places in text.names.items() if len(name) > 1)
    for places, letter in zip(long_names, itertools.cycle(unused)):
        yield [(*place, letter) for place in places]


def _without_runs(text: Text) -> Iterator[Edit]:
    """Removes any run of tokens and whole groups."""
    for _, body in text.bodies:
        for first, last in _runs(len(body), text.reach):
            yield [text.replacing(body[first].start, body[last].end)]


def _starts(body: Sequence[Unit], index: int) -> list[int]:
    """Returns where a name's definition may start: at a keyword before it, or at the name."""
    has_keyword = index and _NAME.fullmatch(body[index - 1].text)
    return [unit.start for unit in body[index - bool(has_keyword) : index + 1]]


def _with_values(text: Text) -> Iterator[Edit]:
    """Puts a variable's value in the place of its uses, and drops its definition."""
    for group, body in text.bodies:
        for index, name in enumerate(body[:-1]):
            if len(text.names.get(name.text, ())) < 2:
                continue
            rest = body[index + 1 : index + 1 + text.reach]
            if rest[0].text == b"=":
                value = list(itertools.takewhile(lambda unit: not is_separator(unit), rest[1:]))
                ends = [unit.end for unit in rest[len(value) : len(value) + 2]]
                definitions = list(itertools.product(_starts(body, index), ends))
            elif group.text in (b"(", b"[") and index == len(body) - 2 < 2:  # (define x 1), (x 1)
                value, definitions = rest, [(group.start, group.end)]
            else:
                continue
            for definition in definitions * bool(value):
                said = text.data[value[0].start : value[-1].end]
                for new in (said, b"(%b)" % said):
                    yield text.inlining(name.text, definition, new)


def _inlined(text: Text) -> Iterator[Edit]:
    """Puts a function in the place of its name, or its body in that of a call."""
    data = text.data
    arguments_at = {group.start: group for group, _ in text.bodies if group.text == b"("}
    for group, body in text.bodies:
        for index, (head, parameters, block) in enumerate(
            zip(body, body[1:], body[2:], strict=False)
        ):
            if (parameters.text, block.text) != (b"(", b"{"):
                continue
            if index > 1 and body[index - 1].text == b"=":  # f = function () {}
                name, start, whole = body[index - 2].text, _starts(body, index - 2)[0], b""
            else:
                name, start = head.text, _starts(body, index)[0]
                whole = data[start : head.start].rstrip() + data[parameters.start : block.end]
            for new in filter(None, (whole, *text.borrowed)) if name in text.names else ():
                yield text.inlining(name, (start, block.end), new)

            # A call follows the name, the function itself, or the brackets around that.
            calls = [(use, [(start, block.end, b"")]) for use in text.names.get(name, ())]
            calls = [(use, drop) for use, drop in calls if not start <= use[0] < block.end]
            calls += (((start, block.end), []), ((group.start, group.end), []))
            for (at, end), dropped in calls:
                arguments = arguments_at.get(end)
                if not arguments or arguments.start < start < arguments.end:
                    continue
                given = zip(_listed(data, parameters), _listed(data, arguments), strict=False)
                code = _substituted(data[slice(*block.inside)], dict(given))
                for new in (code, re.sub(rb"\breturn\b ?", b"", code).rstrip(b";")):
                    yield sorted([*dropped, text.replacing(at, arguments.end, new)])


def _with_literals(text: Text) -> Iterator[Edit]:
    """Keeps only one item or group, with a literal for the names that are set outside it."""
    for group, body in text.bodies:
        spans = {(body[part[0]].start, body[part[-1]].end) for part in items(body)}
        for start, end in (*spans, (group.start, group.end)):
            code = text.data[start:end]
            names = {name for name in _NAME.findall(code) if name in text.names}
            outer = sorted(name for name in names if text.names[name][0][0] < start)
            for chosen in (outer, *([name] for name in outer[: text.reach // 8])) if outer else ():
                for value in _LITERALS:
                    yield [(0, len(text.data), _substituted(code, dict.fromkeys(chosen, value)))]


def _listed(data: bytes, group: Unit) -> list[bytes]:
    body = group.body or []
    commas = [unit for unit in body if unit.text == b","]
    starts = [group.inside[0], *(comma.end for comma in commas)]
    ends = [*(comma.start for comma in commas), group.inside[1]]
    return [data[start:end].strip() for start, end in zip(starts, ends, strict=True)]


def _substituted(code: bytes, values: dict[bytes, bytes]) -> bytes:
    return _NAME.sub(lambda name: values.get(name[0], name[0]), code)


def _hoisted(text: Text) -> Iterator[Edit]:
    """Puts any run of a group's body in the place of its construct, or of the whole input."""
    reach = max(text.reach // 8, 1)
    for _, body in text.bodies:
        for first, last in _runs(len(body), reach):
            yield text.keeping((0, len(text.data)), (body[first].start, body[last].end))
        for group, spans in _around(body):
            inner = group.body or []
            runs = {(first, first) for first in range(len(inner))}
            runs |= {(part[0], part[-1] - is_separator(inner[part[-1]])) for part in items(inner)}
            runs |= {(first, len(inner) - 1) for first in range(min(len(inner), reach))}
            kept = {(inner[first].start, inner[last].end) for first, last in runs if first <= last}
            kept |= {unit.inside for unit in inner if unit.body}
            yield from itertools.starmap(text.keeping, itertools.product(spans, kept))
        for first, last in _runs(len(body), reach):
            for group in (unit for unit in body[first : last + 1] if unit.body):
                yield text.keeping((body[first].start, body[last].end), group.inside)


def _simplified(text: Text) -> Iterator[Edit]:
    """Replaces an expression by a short value, or by a name that the input has used."""
    for _, body in text.bodies:
        for first, last in _runs(len(body), max(text.reach // 8, 1)):
            run = body[first : last + 1]
            is_whole = all(u.body is not None or u.text[:1].isalnum() for u in (run[0], run[-1]))
            if is_whole and not any(map(is_separator, run)):
                names = text.borrowed if any(unit.body is not None for unit in run) else ()
                for value in (*_SHORT_VALUES, *names):
                    yield [text.replacing(run[0].start, run[-1].end, value)]


def _without_tokens(text: Text) -> Iterator[Edit]:
    """Removes any run of lines or tokens, balanced or not, and pairs that only a grammar knows."""
    data, tokens = text.data, text.tokens
    for parts in (text.lines, tokens):
        for first, last in _runs(len(parts), text.reach):
            yield [text.replacing(parts[first][0], parts[last][1])]
    for index, closer in enumerate(tokens):
        word, before = data[slice(*closer)], tokens[max(index - text.reach, 0) : index]
        if word in _CLOSING_WORDS:  # with its head, such as `if x then`
            heads = [(before[first][0], before[last][1]) for first, last in _runs(len(before), 10)]
            heads = [head for head in heads if _NAME.match(data, head[0])]
        else:
            heads = before[-(text.reach // 4 + 1) :]
        for head in heads:
            yield text.replacing(*head), text.replacing(*closer)
    for places in text.names.values():
        yield [(*place, b"") for place in places]


Step = Callable[[Text], Iterator[Edit]]
COARSE: tuple[Step, ...] = (_without_items, _without_blanks, _unwrapped, _without_lines, _renamed)
FINE: tuple[Step, ...] = (
    *(_with_values, _inlined, _without_runs, _hoisted),
    *(_simplified, _with_literals, _without_tokens),
)
