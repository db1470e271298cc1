"""Makes an input smaller and plainer while it keeps some property."""

from collections.abc import Callable, Iterator

_FILLER = ord("0")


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


def improvements(data: bytes, holds: Callable[[bytes], bool]) -> Iterator[bytes]:
    """Yields ever better inputs, so the caller may stop at any of them."""
    before = None
    while data != before:
        before = data
        for step in (_without_blocks, _with_shorter_fields, _with_filler):
            for better in step(data, holds):
                yield (data := better)
