"""Faulty accesses for tests/targets/matrix.c, each with a correct twin."""

import itertools

SIZES = (1, 8, 13, 16, 40, 100, 1001, 4096)
DISTANCES = (0, 1, 8, 24)  # in accesses' own widths for the first two, then in bytes
WIDTHS = {
    **{f"{how}-byte": 1 for how in ("read", "write")},
    "read-half": 2,
    "write-word": 4,
    "read-wide": 8,
    **dict.fromkeys(("read-memcpy", "read-memcmp", "read-fwrite"), 3),
    **dict.fromkeys(("write-memset", "write-strncpy", "write-snprintf", "write-fread"), 3),
}


def _case(*words):
    return " ".join(map(str, words)).encode()


def _bounds(region, size, way, width):
    aligned = 1 if width == 3 else width
    last = (size - width) // aligned * aligned
    for distance in DISTANCES:
        step = aligned * (distance + 1) if distance < 2 else distance + aligned
        yield _case(region, size, way, last + step), _case(region, size, way, last)
        yield _case(region, size, way, -step), _case(region, size, way, 0)


def pairs():
    """Each is a faulty input and its twin."""
    for size, (way, width) in itertools.product(SIZES, WIDTHS.items()):
        if width > size:
            continue
        for region in ("heap", "stack", "alloca", "global"):
            yield from _bounds(region, size, way, width)
        for region in ("freed", "moved"):
            yield _case(region, size, way, 0), _case("heap", size, way, 0)
    for size, way in itertools.product(SIZES, ("free", "realloc")):
        twin = _case("heap", size, way, 0)
        for fault in (("freed", 0), ("moved", 0), ("heap", 1), ("heap", -16)):
            yield _case(fault[0], size, way, fault[1]), twin
    for offset in (0, 1):
        yield _case("heap", 8, "free-foreign", offset), _case("heap", 8, "free", 0)
