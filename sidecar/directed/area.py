"""Mirrors native/common/trace.h and native/search/area.h; tests/bindings/test_layouts.py compares
the two sides."""

import enum
from ctypes import Structure, c_uint8, c_uint32, c_uint64

from sidecar.bindings.shim import words

MAX_BLOCKS = 1 << 22
MAX_CALLS = 1 << 16
PROBES = 256
FOCUS = 1
LOGGED = 512
FRESH = 64
COMPARED = 32
SEEN, TARGET = 1, 2

SEED_BYTES = 128 << 10
FOUND_BYTES = 32 << 20
WORK_BYTES = 192 << 10
POSITIONS = 256
UNITS = 1024
FOUND_NEW, FOUND_SUSPECT, FOUND_CRASH = 1, 2, 4


class Task(enum.IntEnum):
    DESCRIBE = 0
    RUN = 1
    TAINT = 2
    INFER = 3
    SOLVE = 4
    PUSH = 5


class Block(Structure):
    _fields_ = [("strikes", c_uint32), *words("hits flags before after", c_uint8)]


class Operands(Structure):
    _fields_ = [
        *words("a b", c_uint64),
        *words("use width labels", c_uint8),
        *words("left right", c_uint8 * COMPARED),
    ]


class Probe(Structure):
    _fields_ = [("digest", c_uint64), *words("passes labels")]


class Call(Structure):
    _fields_ = words("site callee", c_uint64)


class Trace(Structure):
    _fields_ = [
        *words("label_start label_unit is_new struck logged fresh_count"),
        ("fresh", c_uint32 * FRESH),
        ("call_count", c_uint32),
        ("probes", Probe * PROBES),
        ("log", Operands * LOGGED),
        ("call_slots", c_uint32 * (2 * MAX_CALLS)),
        ("calls", Call * MAX_CALLS),
        ("blocks", Block * MAX_BLOCKS),
    ]


class Order(Structure):
    _fields_ = [
        ("random", c_uint64),
        *words("task size turn goal random_tries probes unit position_count held_count"),
        *words("positions held", c_uint32 * POSITIONS),
    ]


class Found(Structure):
    _fields_ = words("size why")


class Answer(Structure):
    _fields_ = words("finished runs failures found_bytes under_way ready resume_at")


class Area(Structure):
    _fields_ = [
        ("order", Order),
        ("answer", Answer),
        ("scratch", c_uint64 * (WORK_BYTES // 8)),
        ("depends", c_uint8 * (UNITS // 8) * PROBES),
        *words("seed input", c_uint8 * SEED_BYTES),
        ("trace", Trace),
        ("found", c_uint8 * FOUND_BYTES),
    ]
