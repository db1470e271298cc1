"""Makes small valid inputs for the libraries that are fuzzed."""

import math
import struct
import subprocess
from collections.abc import Iterator

SCRIPTS = (
    b"function f(a, b) { for (var i = 0; i < a.length; i++) b += a[i] * 2.5e3; return b; }",
    b"try { x = {k: [1, '2', /t+(h|r)e{2}/g], get g() { return 0x1f; }}; } catch (e) { throw e; }",
    b"l: while (a ? b : !c) { switch (typeof d) { case '\\u00e9': break l; default: d >>>= 1; } }",
)


def _words(*values: int) -> bytes:
    return b"".join(struct.pack(">H", value & 0xFFFF) for value in values)


def fonts() -> Iterator[bytes]:
    """Yields a font with a triangle, a curve and their composite, with each of three maps."""
    box = _words(0, 0, 600, 700)
    steps = _words(0, 300, 300, 0, 700, -700)
    triangle, curve = (_words(1) + box + _words(2, 0) + on + steps for on in (b"\1\1\1", b"\1\0\1"))
    both = _words(-1) + box + _words(0x23, 1, 0, 0, 0x0B, 2, 50, 50, 0x2000)
    glyphs = [b"", triangle + b"\0", curve + b"\0", both]
    tables = {
        b"head": bytes(18) + _words(1000) + bytes(16) + box + bytes(10),
        b"hhea": _words(1, 0, 800, -200) + bytes(26) + _words(4),
        b"maxp": _words(0, 0x5000, 4),
        b"hmtx": _words(600, 0) * 4,
        b"kern": _words(0, 1, 0, 20, 1, 1, 6, 0, 0, 1, 2, -30),
        b"loca": _words(*(sum(map(len, glyphs[:count])) // 2 for count in range(5))),
        b"glyf": b"".join(glyphs),
    }
    for letters in (
        _words(4, 32, 0, 4, 4, 1, 0, 67, -1, 0, 65, -1, -64, 1, 0, 0),
        _words(6, 16, 0, 65, 3, 1, 2, 3),
        _words(12, 0, 0, 28, 0, 0, 0, 1, 0, 65, 0, 67, 0, 1),
    ):
        every = {b"cmap": _words(0, 1, 3, 1, 0, 12) + letters} | tables
        directory, body = _words(1, 0, len(every), 0, 0, 0), b""
        for tag, table in every.items():
            directory += tag + struct.pack(">III", 0, 12 + 16 * len(every) + len(body), len(table))
            body += table
        yield directory + body


def sounds() -> Iterator[bytes]:
    """Yields a short tone in Ogg Vorbis, in mono and in stereo."""
    tone = struct.pack("<1200h", *(int(9000 * math.sin(n * n / 900)) for n in range(1200)))
    for channels in ("1", "2"):
        command = [
            "oggenc",
            "-Q",
            "--raw",
            "-C",
            channels,
            "-R",
            "8000",
            "-q",
            "-1",
            "-s",
            "1",
            "-",
        ]
        yield subprocess.run(command, input=tone, capture_output=True, check=True).stdout
