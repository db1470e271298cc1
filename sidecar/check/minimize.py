"""Makes an input smaller and plainer while it keeps some property."""

import re
from collections.abc import Callable, Iterator, Sequence

import xxhash

from sidecar.check.text_edits import COARSE, FINE, Change, Edit, Step, Text, names_to_borrow

_FILLER = ord("0")
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\x7f\udc80-\udcff]")
_STRAY_SHARE = 0.25  # of its characters, up to which an input is text


def _block_sizes(length: int) -> Iterator[int]:
    """Yields halving sizes, and each from four down, since records come in threes too."""
    size = 1 << max(length - 1, 1).bit_length()
    while size > 1:
        size = size // 2 if size > 4 else size - 1
        yield size


def _without_blocks(data: bytes, holds: Callable[[bytes], bool]) -> Iterator[bytes]:
    for size in _block_sizes(len(data)):
        # From the end, where the bytes that nothing has read yet are.
        end = len(data)
        while end > 0:
            shorter = data[: max(end - size, 0)] + data[end:]
            if shorter and holds(shorter):
                yield (data := shorter)
                end -= size
            else:
                end -= size if size > 4 else 1


def _with_shorter_fields(data: bytes, holds: Callable[[bytes], bool]) -> Iterator[bytes]:
    """Shortens a field together with the byte before it that gives its length."""
    at = 0
    while at < len(data):
        length = cut = data[at]
        while cut and at + length < len(data):
            kept = data[at + 1 : at + 1 + length - cut]
            shorter = data[:at] + bytes([len(kept)]) + kept + data[at + 1 + length :]
            if holds(shorter):
                yield (data := shorter)
                length -= cut
            cut = min(cut // 2, length)
        at += 1


def _with_filler(data: bytes, holds: Callable[[bytes], bool]) -> Iterator[bytes]:
    for size in _block_sizes(len(data)):
        for start in range(0, len(data), size):
            filler = bytes([_FILLER]) * len(data[start : start + size])
            plainer = data[:start] + filler + data[start + size :]
            if plainer != data and holds(plainer):
                yield (data := plainer)


def _stray_share(data: bytes) -> float:
    """Returns the share of controls and of bytes that are no UTF-8. The filler does not count."""
    characters = data.decode(errors="surrogateescape").replace(chr(_FILLER), "")
    return len(_NOT_TEXT.findall(characters)) / max(len(characters), 1)


def _with_plain_words(data: bytes, holds: Callable[[bytes], bool]) -> Iterator[bytes]:
    """Fills only the stray bytes and the long words of a text, which so keeps its syntax."""
    for match in re.finditer(rb"[^\t\n -~]|[A-Za-z0-9]{8,}", data):
        head, tail = data[: match.start()], data[match.end() :]
        # A name may not start with a digit.
        for kept in (b"", match[0][:1]):
            plainer = head + kept.ljust(len(match[0]), bytes([_FILLER])) + tail
            if plainer == data:
                break
            if holds(plainer):
                yield (data := plainer)
                break


def _saving(edit: Edit) -> int:
    return sum(end - start - len(new) for start, end, new in edit)


def _edited(data: bytes, changes: Sequence[Change]) -> bytes:
    parts: list[bytes] = []
    at = 0
    for start, end, new in sorted(changes):
        parts += (data[at:start], new)
        at = end
    return b"".join((*parts, data[at:]))


def _with_edits(text: Text, step: Step, holds: Callable[[bytes], bool]) -> Iterator[bytes]:
    """Tries a step's edits, the largest first, and keeps each that holds.

    It stops at half the size, since larger edits that have failed may hold by then.
    """
    edits = [edit for edit in step(text) if _saving(edit) > 0]
    edits.sort(key=lambda edit: (_saving(edit), edit[0][0]), reverse=True)
    made: list[Change] = []
    changed = bytearray(len(text.data))
    for edit in edits:
        if any(changed.find(1, start, end) >= 0 for start, end, _ in edit):
            continue
        shorter = _edited(text.data, [*made, *edit])
        if shorter and holds(shorter):
            yield shorter
            if len(shorter) <= len(text.data) // 2:
                return
            made += (change for change in edit if change[0] < change[1])
            for start, end, _ in edit:
                changed[start:end] = b"\1" * (end - start)


def _as_text(data: bytes, holds: Callable[[bytes], bool], names: list[bytes]) -> Iterator[bytes]:
    """Takes the steps for text until none helps. After a gain, the cheapest come first again."""
    while _stray_share(data) <= _STRAY_SHARE:
        text = Text(start := data, names)
        for step in (*COARSE, *FINE):
            for data in _with_edits(text, step, holds):
                yield data
            if data != text.data:
                if step in FINE or len(data) <= len(start) // 2:
                    break
                text = Text(data, names)
            if step is COARSE[-1] and len(data) < len(start) * 0.9:
                break
        if data == start:
            return


def improvements(
    data: bytes, holds: Callable[[bytes], bool], tick: Callable[[], None] = lambda: None
) -> Iterator[bytes]:
    """Yields ever better inputs, so the caller may stop at any of them.

    `holds` gets no input twice. `tick` is called for every candidate, a repeated one too.
    """
    tried = {xxhash.xxh3_128_digest(data)}
    names = names_to_borrow(data)

    def is_better(candidate: bytes) -> bool:
        tick()
        if (key := xxhash.xxh3_128_digest(candidate)) in tried:
            return False  # one that held was taken, and the best so far is no worse
        tried.add(key)
        return holds(candidate)

    def as_text(data: bytes, holds: Callable[[bytes], bool]) -> Iterator[bytes]:
        return _as_text(data, holds, names)

    def with_filler(data: bytes, holds: Callable[[bytes], bool]) -> Iterator[bytes]:
        is_text = _stray_share(data) <= _STRAY_SHARE
        for plainer in _with_plain_words(data, holds) if is_text else ():
            yield (data := plainer)
        if _stray_share(data):  # it needs such bytes, so it may be binary after all
            yield from _with_filler(data, holds)

    before = None
    while data != before:
        before = data
        # Text may show only once a block of noise is gone.
        for step in (as_text, _without_blocks, as_text, _with_shorter_fields, with_filler):
            for better in step(data, is_better):
                yield (data := better)
