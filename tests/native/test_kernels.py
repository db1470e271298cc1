"""From a coverage map to a pattern."""

import bisect
import ctypes
import itertools
import platform
import random
import struct
import subprocess
from ctypes import CFUNCTYPE, c_char_p, c_size_t, c_uint64, c_void_p
from pathlib import Path

import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st
from support import tap
from support.programs import TARGETS, tool
from support.rings import Bench

NATIVE = TARGETS.parent.parent / "native"
BLOCK = 64
BUCKET_STARTS = (1, 2, 3, 4, 8, 16, 32, 128)


class Kernel(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("usable", c_void_p),
        ("pack", CFUNCTYPE(None, c_void_p, c_size_t, c_void_p)),
        ("hash", CFUNCTYPE(c_uint64, c_char_p, c_size_t)),
    ]


def kernels():
    addresses = itertools.takewhile(bool, map(tap.library().sc_kernel, itertools.count()))
    return {kernel.name.decode(): kernel for kernel in map(Kernel.from_address, addresses)}


def packed(counters):
    bits = sum(1 << edge for edge, hits in enumerate(counters) if hits)
    return bits.to_bytes(-(-len(counters) // BLOCK) * 8, "little")


def random_map(chance, size):
    density = chance.choice((0, 0.01, 0.5, 1))
    return bytes(chance.randint(1, 255) if chance.random() < density else 0 for _ in range(size))


def maps(sizes):
    return st.builds(random_map, st.integers(0, 2**32).map(random.Random), sizes)


@pytest.fixture(scope="module")
def take():
    """Returns what the tap publishes for the regions of a map."""
    benches = {}

    def take(*regions, **how):
        key = tuple(how.items())
        if key not in benches:
            bench = Bench()
            benches[key] = bench, bench.tap(**how)
            bench.visit(max_rank=2**32 - 1)
        bench, fuzzer = benches[key]
        fuzzer.take(*regions)
        fuzzer.offer(b"input")
        (execution,) = bench.drain()
        return execution

    yield take
    for bench, _ in benches.values():
        bench.__exit__()


def test_the_fastest_kernel_that_the_processor_has_comes_first():
    flags = Path("/proc/cpuinfo").read_text().split()
    vector = [name for flag, name in (("avx2", "avx2"), ("asimd", "neon")) if flag in flags]
    assert list(kernels()) == [*vector, "scalar"]


@given(maps(st.integers(0, 40).map(lambda blocks: blocks * BLOCK)), st.integers(0, 31))
def test_every_kernel_packs_as_the_reference_does_at_any_alignment(counters, shift):
    memory = ctypes.create_string_buffer(bytes(shift) + counters)
    guard = b"\xa5" * 8
    for name, kernel in kernels().items():
        bits = ctypes.create_string_buffer(guard * (len(counters) // BLOCK + 1))
        kernel.pack(ctypes.addressof(memory) + shift, len(counters) // BLOCK, bits)
        assert bits.raw[:-1] == packed(counters) + guard, name


def lone_hits():
    """Every count at every place in a block."""
    for place in range(BLOCK):
        yield b"".join(bytes(place) + bytes([hits]) + bytes(63 - place) for hits in range(256))


def test_every_kernel_sees_every_count_at_every_place():
    bits = ctypes.create_string_buffer(256 * 8)
    for counters, (name, kernel) in itertools.product(lone_hits(), kernels().items()):
        kernel.pack(counters, 256, bits)
        assert bits.raw == packed(counters), name


@given(maps(st.integers(0, 260) | st.integers(0, 5000)))
def test_every_kernel_hashes_as_the_xxhash_package_does(data):
    for name, kernel in kernels().items():
        assert kernel.hash(data, len(data)) == xxhash.xxh3_64_intdigest(data), name


def test_the_neon_kernel_agrees_with_the_scalar_one_and_the_reference(tmp_path):
    native = platform.machine() == "aarch64"
    # A cross compiler does not search the host's headers, and needs only this one of them.
    (tmp_path / "xxhash.h").symlink_to("/usr/include/xxhash.h")
    sources = (TARGETS / "kernels.c", NATIVE / "tap/kernel.c", NATIVE / "tap/kernel_neon.c")
    compiler, program = tool("cc" if native else "aarch64-linux-gnu-gcc"), tmp_path / "kernels"
    flags = ("-static", "-O2", "-Wall", "-Wextra", "-Werror", "-I", NATIVE, "-isystem", tmp_path)
    subprocess.run([compiler, *flags, *sources, "-o", program], check=True)
    chance = random.Random(1)
    sizes = (*range(260), *(chance.randrange(5000) for _ in range(60)), 65536)
    cases = [*lone_hits(), *(random_map(chance, size) for size in sizes)]

    output = subprocess.check_output(
        [program] if native else [tool("qemu-aarch64"), program],
        input=b"".join(struct.pack("<I", len(case)) + case for case in cases),
    )

    assert output.decode().splitlines() == [
        f"{name} {xxhash.xxh3_64_hexdigest(case)} {packed(case[: len(case) & -BLOCK]).hex()}"
        for case in cases
        for name in ("neon", "scalar")
    ]


@given(maps(st.integers(1, 3000)), st.integers(0, 70000))
def test_a_pattern_is_the_hash_of_the_edges_whatever_the_padding(take, counters, padding):
    edges = [edge for edge, hits in enumerate(counters) if hits and edge]
    execution = take(counters + bytes(padding))
    assert (execution.bitmap, execution.pattern) == (tap.bitmap_of(edges), tap.pattern_of(edges))


def test_byte_0_is_an_edge_only_for_libfuzzer(take):
    assert take(b"\1\1").pattern == take(b"\0\1").pattern
    assert take(b"\1\1", way="libfuzzer").bitmap == tap.bitmap_of([0, 1])


@given(st.lists(maps(st.integers(1, 200)), min_size=1, max_size=5))
def test_each_region_starts_on_a_word(take, regions):
    joined = b"".join(region + bytes(-len(region) % BLOCK) for region in regions)
    for pattern in ("simplify_trace", "unique_trace"):
        how = {"way": "libfuzzer", "pattern": pattern}
        apart, together = take(*regions, **how), take(joined, **how)
        assert (apart.bitmap, apart.pattern) == (together.bitmap, together.pattern)


def test_unique_trace_tells_counts_apart_by_the_buckets_of_afl(take):
    patterns = [take(bytes([0, hits]), pattern="unique_trace").pattern for hits in range(256)]
    firsts = [hits for hits in range(1, 256) if patterns[hits] != patterns[hits - 1]]
    assert firsts == list(BUCKET_STARTS)
    assert len(set(patterns)) == len(BUCKET_STARTS) + 1


@given(maps(st.integers(2, 4000)), st.integers(0, 2**32), st.integers(0, 255), st.integers(0, 999))
def test_unique_trace_changes_just_when_a_bucket_does(take, counters, place, hits, padding):
    edge = 1 + place % (len(counters) - 1)
    changed = counters[:edge] + bytes([hits]) + counters[edge + 1 :] + bytes(padding)
    before, after = (take(each, pattern="unique_trace").pattern for each in (counters, changed))
    same = bisect.bisect(BUCKET_STARTS, hits) == bisect.bisect(BUCKET_STARTS, counters[edge])
    assert (before == after) == same
