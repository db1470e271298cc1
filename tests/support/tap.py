"""Drives the real tap from Python: a stand-in fuzzer whose every execution a test chooses.

with Tap(Campaign.at(out)) as tap:
    tap.run(b"input", edges=[3, 17])
"""

import ctypes
import functools
import os
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from unittest import mock

import xxhash

from sidecar.bindings import drain
from sidecar.bindings.files import TAP, installed_file
from sidecar.model.work import Status

MAP_SIZE = 4096


class Region(ctypes.Structure):
    _fields_ = [("counters", c_char_p), ("size", c_size_t)]


@functools.cache
def library():
    tap = ctypes.CDLL(installed_file(TAP))
    for name, result, arguments in (
        ("sc_tap_open", c_void_p, [c_char_p, c_char_p, c_int]),
        ("sc_tap_close", None, [c_void_p]),
        ("sc_tap_take", None, [c_void_p, POINTER(Region), c_size_t]),
        ("sc_tap_offer", None, [c_void_p, c_void_p, c_size_t, c_int]),
        ("sc_kernel", c_void_p, [c_size_t]),
    ):
        function = getattr(tap, name)
        function.restype, function.argtypes = result, arguments
    return tap


def counters_of(edges, size=MAP_SIZE):
    """A coverage map in which each of `edges` was hit once. Edge 0 is AFL++'s sign of life."""
    counters = bytearray(size)
    for edge in edges:
        counters[edge] = 1
    return bytes(counters)


def bitmap_of(edges):
    """What a record holds for `edges`: little-endian bits, in as few 8-byte words as hold them."""
    bits = sum(1 << edge for edge in set(edges))
    return bits.to_bytes((bits.bit_length() + 63) // 64 * 8, "little")


def pattern_of(edges):
    return xxhash.xxh3_64_intdigest(bitmap_of(edges))


class Tap:
    """`ring_kb`, `dial` and `pattern` are the SIDECAR_ variables in native/tap/tap.h."""

    def __init__(
        self,
        campaign,
        *,
        binary="target",
        instance="default",
        way="patch",
        ring_kb=None,
        dial=None,
        pattern=None,
    ):
        wanted = {"CAMPAIGN": campaign.id, "RING_KB": ring_kb, "DIAL": dial, "PATTERN": pattern}
        variables = {f"SIDECAR_{name}": str(value or "") for name, value in wanted.items()}
        with mock.patch.dict(os.environ, variables):
            self._tap = library().sc_tap_open(
                os.fsencode(binary), os.fsencode(instance), drain.WAYS.index(way)
            )
        assert self._tap

    def take(self, *regions):
        """Each region is the bytes of a coverage map."""
        array = (Region * len(regions))(*(Region(region, len(region)) for region in regions))
        library().sc_tap_take(self._tap, array, len(regions))

    def offer(self, data, status=Status.OK):
        library().sc_tap_offer(self._tap, data, len(data), status)

    def run(self, data, edges, status=Status.OK):
        """One execution. `edges` are numbers from 1 to MAP_SIZE - 1."""
        self.take(counters_of(edges))
        self.offer(data, status)

    def close(self):
        if self._tap:
            library().sc_tap_close(self._tap)
        self._tap = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
