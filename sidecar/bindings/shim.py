"""Mirrors native/shim/protocol.h; tests/bindings/test_layouts.py compares the two."""

from ctypes import Structure, c_char, c_uint32, c_uint64
from typing import Any

from sidecar.model.work import MAX_BATCH_INPUTS

REPORT_BYTES = 8 << 20
EXIT_UNDELIVERED = 125

# The fields of Setup that hold the address of something in a runtime.
RUNTIME_SYMBOLS = {
    "set_report_fd": "__sanitizer_set_report_fd",
    "poison": "__asan_poison_memory_region",
    "allocated_bytes": "__sanitizer_get_current_allocated_bytes",
    "leak_check": "__lsan_do_recoverable_leak_check",
    "ubsan_handler": "__ubsan_handle_nonnull_arg",
    "afl_connected": "__afl_connected",
}
TABLE_SYMBOLS = ("_ZN11__sanitizerL8theDepotE", "_ZN11__sanitizerL5depotE")
TABLES = len(TABLE_SYMBOLS)


def words(names: str, kind: type = c_uint32) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Setup(Structure):
    _fields_ = [
        *words("harness initialize", c_uint64),
        *((field, c_uint64) for field in RUNTIME_SYMBOLS),
        *words("table_starts table_ends", c_uint64 * TABLES),
        *words("style deferred late_start background keep_stderr nice source_fd"),
        *words("input_path source_path", c_char * 1024),
    ]


class Request(Structure):
    _fields_ = words("count leaks thorough timeout_ms warmup_ms memory_mb slice_ms")


class Event(Structure):
    _fields_ = words("input first_input ending signal report_start report_end stack_end")


class Shared(Structure):
    _fields_ = [
        ("setup", Setup),
        ("request", Request),
        *words("threads done event_count warmup_ms"),
        ("cpu_us", c_uint64),
        *words("current retired report_start"),
        ("ends", c_uint32 * MAX_BATCH_INPUTS),
        ("events", Event * MAX_BATCH_INPUTS),
    ]
