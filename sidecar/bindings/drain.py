"""native/drain/drain.h, field for field. tests/test_layouts.py holds the two together."""

import ctypes
import enum
import functools
import mmap
import struct
from ctypes import (
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_int,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)

from sidecar.bindings.files import DRAIN, installed_file

EVERY_RANK = 0xFFFFFFFF
MAX_EDGES = 16 << 20
BATCH_ENTRIES = 16384
BATCH_BYTES = 8 << 20

WAYS = ("mutator", "patch", "libfuzzer")
MODES = ("simplify_trace", "unique_trace", "coverage_increase")


class Verdict(enum.IntEnum):
    READY = 0
    HALF_MADE = 1
    OTHER_VERSION = 2
    DAMAGED = 3


class Origin(Structure):
    _fields_ = [
        ("binary_id", c_uint64),
        ("mode", c_uint32),
        ("way", c_uint32),
        ("binary", c_char * 1024),
        ("instance", c_char * 64),
    ]


class Tally(Structure):
    _fields_ = [
        ("executions", c_uint64),
        ("dropped", c_uint64),
        ("recovered", c_uint64),
        ("shed", c_uint64),
        ("oversize", c_uint64),
        ("edges", c_uint32),
        ("pid", c_uint32),
    ]


class Dial(Structure):
    _fields_ = [
        ("max_rank", c_uint32),
        ("sample", c_uint32),
        ("epoch", c_uint32),
        ("lossless", c_uint32),
    ]


class Reader(Structure):
    _fields_ = [
        ("ring", c_void_p),
        ("id", c_uint64),
        ("capacity", c_uint64),
        ("tail", c_uint64),
        ("origin", Origin),
        ("tally", Tally),
        ("fd", c_int32),
    ]


class Seen(Structure):
    _fields_ = [("slots", c_void_p), ("size", c_uint64), ("used", c_uint64)]


class Entry(Structure):
    _fields_ = [
        ("pattern", c_uint64),
        ("rank", c_uint32),
        ("offset", c_uint32),
        ("bitmap_size", c_uint32),
        ("input_size", c_uint32),
        ("status", c_uint8),
        ("sampled", c_bool),
        ("rarity", c_uint8),
        ("doubtful", c_bool),
    ]


# Unpacks many entries several times as fast as reading their attributes does.
ENTRY = struct.Struct("@QIIIIB?B?0Q")


class Fresh(Structure):
    _fields_ = [("key", c_uint64), ("count", c_uint32)]


class Batch(Structure):
    _fields_ = [
        ("end", c_uint64),
        ("records", c_uint32),
        ("count", c_uint32),
        ("fresh_count", c_uint32),
        ("entries", Entry * BATCH_ENTRIES),
        ("fresh", Fresh * BATCH_ENTRIES),
        ("fresh_index", c_uint16 * (2 * BATCH_ENTRIES)),
        ("bytes", c_uint8 * BATCH_BYTES),
    ]


@functools.cache
def library() -> ctypes.CDLL:
    drain = ctypes.CDLL(installed_file(DRAIN))
    reader, seen, batch = POINTER(Reader), POINTER(Seen), POINTER(Batch)
    for name, result, arguments in (
        ("sc_drain_open", c_int, [reader, c_int]),
        ("sc_drain_close", None, [reader]),
        ("sc_drain_visit", c_int64, [reader, POINTER(Dial)]),
        ("sc_drain_peek", c_bool, [reader, seen, c_void_p, c_uint32, batch]),
        ("sc_drain_commit", None, [reader, seen, batch]),
        ("sc_seen_count", None, [seen]),
        ("sc_seen_copy", None, [seen, seen, c_uint64, c_uint64]),
    ):
        function = getattr(drain, name)
        function.restype, function.argtypes = result, arguments
    return drain


def address_of(memory: mmap.mmap) -> int:
    """Of a writable buffer, which the caller keeps alive and in place."""
    return ctypes.addressof(c_char.from_buffer(memory))
