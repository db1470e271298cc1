"""Mirrors native/drain/drain.h; tests/bindings/test_layouts.py compares the two."""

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
from sidecar.bindings.shim import words

EVERY_RANK = 0xFFFFFFFF
MAX_EDGES = 16 << 20
NOVELTY_FILTER_BITS = 1 << 24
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
        *words("mode way"),
        ("binary", c_char * 1024),
        ("instance", c_char * 64),
    ]


class Tally(Structure):
    _fields_ = words("executions dropped recovered shed oversize", c_uint64) + words("edges pid")


class Dial(Structure):
    _fields_ = words("max_rank sample epoch lossless")


class Reader(Structure):
    _fields_ = [
        ("ring", c_void_p),
        *words("id capacity tail", c_uint64),
        ("origin", Origin),
        ("tally", Tally),
        ("fd", c_int32),
    ]


class Seen(Structure):
    _fields_ = [("slots", c_void_p), ("size", c_uint64), ("used", c_uint64)]


class Novelty(Structure):
    _fields_ = [
        ("filter_used", c_uint64),
        ("filter", c_uint8 * (NOVELTY_FILTER_BITS // 8)),
        ("values", c_uint8 * 32 * (MAX_EDGES // 8)),
    ]


class Entry(Structure):
    _fields_ = [
        ("pattern", c_uint64),
        *words("rank offset bitmap_size input_size"),
        ("status", c_uint8),
        ("sampled", c_bool),
        ("stretch", c_uint8),
        ("doubtful", c_bool),
    ]


# Unpacks many entries several times as fast as reading their attributes does.
ENTRY = struct.Struct("@QIIIIB?B?0Q")


class Fresh(Structure):
    _fields_ = [("key", c_uint64), ("count", c_uint32)]


class Batch(Structure):
    _fields_ = [
        ("end", c_uint64),
        *words("records count fresh_count"),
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
    """Returns the address of a mapping, which the caller keeps alive and in place."""
    return ctypes.addressof(c_char.from_buffer(memory))
