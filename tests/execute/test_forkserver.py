"""Unmodified sanitizer builds of each compiler and style, under the shim."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.checking import LIBFUZZER, OWN_MAIN, Bench, findings
from support.programs import tool

from sidecar.model.build import Style
from sidecar.model.target import Target

OVERFLOW = ("heap-buffer-overflow", "overflow")
UNDEFINED = ("use-of-uninitialized-value", "undefined")
WRAP = ("signed-integer-overflow", "wrap")
LEAK = ("memory-leak", "lose")

CLANGS = ("clang-19", "clang")
COMPILERS = (*CLANGS, "gcc")


@pytest.fixture
def harness(programs, tmp_path):
    with Bench(programs.build("faults.c", "asan", *LIBFUZZER), tmp_path) as bench:
        yield bench


@pytest.fixture
def run_log(tmp_path, monkeypatch):
    """Gives the pids that ran the input `p`."""
    monkeypatch.setenv("RUN_LOG", str(tmp_path / "pids"))
    return lambda: (tmp_path / "pids").read_text().split()


def stripped(path, folder):
    subprocess.run([tool("strip"), "-o", folder / "stripped", path], check=True)
    return folder / "stripped"


@pytest.mark.parametrize("flags", [(), OWN_MAIN], ids=["main", "harness"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_an_asan_and_ubsan_build_shows_each_of_its_faults(programs, tmp_path, compiler, flags):
    path = programs.build("faults.c", "asan", *flags, compiler=compiler)
    with Bench(path, tmp_path, ("@@",)) as bench:
        assert bench.build.sanitizers == ("asan", "ubsan")
        assert bench.found(b"H", b".", b"U", b"L", b"k", b"A", b"S", b"M", leaks=True) == [
            (0, *OVERFLOW),
            (2, *WRAP),
            (3, *LEAK),
            (5, "assertion-failure", "insist"),
            (6, "SEGV", "stray"),
        ]


@pytest.mark.parametrize("flags", [(), LIBFUZZER], ids=["main", "harness"])
@pytest.mark.parametrize("compiler", CLANGS)
def test_an_msan_build_shows_only_the_uninitialised_read(programs, tmp_path, compiler, flags):
    with Bench(
        programs.build("faults.c", "msan", *flags, compiler=compiler),
        tmp_path,
        Target(fuzzer="afl"),
    ) as bench:
        assert bench.build.sanitizers == ("msan",)
        checked = bench.check(b".", b"M", b"." * 5000, b"U", b"L", leaks=True)
    assert findings(checked) == [(1, *UNDEFINED)]
    assert "created by a heap allocation" in checked.crashes[0].fault.report.text


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_ubsan_build_shows_a_fault_that_it_survives(programs, tmp_path, compiler):
    with Bench(programs.build("faults.c", "ubsan", compiler=compiler), tmp_path) as bench:
        assert bench.build.sanitizers == ("ubsan",)
        assert bench.found(b".", b"U", b"L", b"S", leaks=True) == [(1, *WRAP), (3, "SEGV", "stray")]


@pytest.mark.parametrize("compiler", ["clang-19", "gcc"])
def test_a_build_with_the_leak_sanitizer_alone_shows_leaks(programs, tmp_path, compiler):
    path = programs.build("faults.c", "plain", "-fsanitize=leak", compiler=compiler)
    with Bench(path, tmp_path) as bench:
        assert bench.found(b".", b"L", b"k", leaks=True) == [(1, *LEAK)]


def test_a_ubsan_build_that_traps_names_the_check(programs, tmp_path):
    with Bench(programs.build("faults.c", "ubsan", "-fsanitize-trap=all"), tmp_path) as bench:
        assert bench.found(b".", b"U") == [(1, *WRAP)]


@pytest.mark.parametrize(
    "flags", [("-static-libasan", "-static-libubsan"), ("-no-pie",)], ids=["static", "no-pie"]
)
def test_gcc_builds_are_checked_however_they_are_linked(programs, tmp_path, flags):
    with Bench(
        programs.build("faults.c", "asan", *OWN_MAIN, *flags, compiler="gcc"), tmp_path
    ) as bench:
        found = bench.found(b".", b"H", b"U", b"L", leaks=True)
    assert found == [(1, *OVERFLOW), (2, *WRAP), (3, *LEAK)]


@pytest.mark.parametrize("flag", ["-DLOOP", "-DSHARED_LOOP", "-DDEFERRED"])
def test_an_afl_cc_build_is_checked_as_it_is(programs, tmp_path, flag):
    path = programs.build("faults.c", "afl", flag, env={"AFL_USE_ASAN": "1"})
    with Bench(path, tmp_path) as bench:
        found = bench.found(b".", b"H", b".", b"L", b".", leaks=True)
    assert found == [(1, *OVERFLOW), (3, *LEAK)]


@pytest.mark.parametrize("args", [("@@",), ()], ids=["file", "stdin"])
def test_a_main_gets_each_input_whole_and_in_a_child_of_its_own(programs, tmp_path, run_log, args):
    with Bench(programs.build("faults.c", "asan"), tmp_path, args) as bench:
        checked = bench.check(b"p" * 100_000, b"Eee", b"", b"p", b"a", b"b")
    assert findings(checked) == [(1, "heap-buffer-overflow", "peek")]
    assert " 3-byte region" in checked.crashes[0].fault.report.text
    assert len(run_log()) == 2


def test_a_harness_runs_many_inputs_in_one_child(run_log, harness):
    assert harness.found(*[b"p"] * 1000) == []
    assert len(run_log()) == 1000
    assert len(set(run_log())) == 1


def test_without_reuse_a_harness_gets_a_child_for_each_input(programs, tmp_path, run_log):
    with Bench(programs.build("faults.c", "asan", *LIBFUZZER), tmp_path, reuse=False) as bench:
        found = bench.found(b"p", b"H", b"p", b"L", leaks=True)
    assert found == [(1, *OVERFLOW), (3, *LEAK)]
    assert len(set(run_log())) == 2


def test_the_right_inputs_of_a_batch_are_blamed_and_the_rest_run_once(run_log, harness):
    inputs = [b"p"] * 5000
    inputs[0] = inputs[300] = inputs[301] = inputs[4999] = b"H"
    inputs[100], inputs[200] = b"U", b"x"
    assert harness.found(*inputs) == [
        (0, *OVERFLOW),
        (100, *WRAP),
        (200, "exit", "parse"),
        *((index, *OVERFLOW) for index in (300, 301, 4999)),
    ]
    assert len(run_log()) == inputs.count(b"p")


@pytest.mark.parametrize("data", [b"E", b"E" * 16, b"E" * 4096, b""], ids=len)
def test_a_read_just_past_the_input_is_caught(harness, data):
    [(index, _, function)] = harness.found(b"." * 8192, data, b".")
    assert (index, function) == (1, "peek")


def test_the_one_leaking_input_among_a_thousand_is_blamed(harness):
    inputs = [b"."] * 1000
    inputs[10], inputs[617], inputs[900] = b"k", b"L", b"k"
    assert harness.found(*inputs, leaks=True) == [(617, *LEAK)]
    assert harness.found(*inputs, leaks=False) == []


def test_a_new_crash_is_confirmed_alone_with_a_full_report(harness):
    [crash] = harness.check(b".", b"H").crashes
    assert crash.verified and not crash.fault.flaky
    assert crash.fault.signature.file.endswith("faults.c")
    allocation = crash.fault.report.stacks[1]
    assert {"overflow", "parse"} <= {frame.function for frame in allocation.frames}
    assert "libsidecar" not in crash.fault.report.text


def test_a_crash_that_needs_an_earlier_input_is_flaky_and_keeps_its_history(harness):
    [crash] = harness.check(b"a", b".", b"b").crashes
    assert crash.input.data == b"b"
    assert crash.fault.flaky and not crash.verified
    assert crash.fault.history == (b"a", b".")


def test_one_access_that_two_sanitizers_report_is_one_crash(harness):
    checked = harness.check(b"O")
    assert findings(checked) == [(0, "heap-buffer-overflow", "in_plain_sight")]
    assert "with insufficient space" in checked.crashes[0].fault.report.text


def test_undefined_behaviour_does_not_hide_the_memory_error_behind_it(harness):
    assert harness.found(b"B") == [(0, *OVERFLOW), (0, *WRAP)]


@pytest.mark.parametrize("flags", [(), LIBFUZZER], ids=["main", "harness"])
def test_under_afl_exit_1_is_a_finding_only_with_a_sanitizers_own_report(programs, tmp_path, flags):
    path = programs.build("faults.c", "asan", *flags)
    for data in (b"x", b"t", b"H"):
        (tmp_path / "input").write_bytes(data)
        assert subprocess.run([path, "input"], cwd=tmp_path, capture_output=True).returncode
    with Bench(path, tmp_path, Target(fuzzer="afl")) as bench:
        assert bench.found(b"x", b"t", b"o", b"H", leaks=True) == [(3, *OVERFLOW)]


@pytest.mark.parametrize("thread", [False, True], ids=["plain", "thread"])
@pytest.mark.parametrize(
    ("compiler", "flag"), [("clang-19", "-fsanitize=fuzzer"), ("gcc", "-DWITH_MAIN")]
)
def test_a_cxx_harness_is_initialized_once(programs, tmp_path, monkeypatch, compiler, flag, thread):
    if thread:
        monkeypatch.setenv("THREAD", "1")
    with Bench(
        programs.build("initialized.cc", "asan", flag, compiler=compiler), tmp_path
    ) as bench:
        assert bench.build.style is Style.HARNESS
        assert bench.found(b".", b"c", b"V", b"T", b".", leaks=True) == [
            (2, "heap-use-after-free", "shapes::Table::stale"),
            (3, "uncaught-exception", "parse"),
        ]


@pytest.mark.parametrize("flags", [(), LIBFUZZER], ids=["main", "harness"])
def test_a_stripped_build_is_checked_and_its_faults_stay_apart(programs, tmp_path, flags):
    with Bench(stripped(programs.build("faults.c", "asan", *flags), tmp_path), tmp_path) as bench:
        checked = bench.check(b".", b"H", b"E", b"U", b"L", leaks=True)
    assert [finding[:2] for finding in findings(checked)] == [
        (1, "heap-buffer-overflow"),
        (2, "heap-buffer-overflow"),
        (3, "signed-integer-overflow"),
        (4, "memory-leak"),
    ]
    assert len({crash.fault.signature.by_position for crash in checked.crashes}) == 4


def test_libfuzzers_own_cxx_library_casts_no_doubt_on_a_report_from_c(programs, tmp_path):
    with Bench(programs.build("faults.c", "msan", *LIBFUZZER), tmp_path) as bench:
        [crash] = bench.check(b"M").crashes
    assert crash.fault.notes == ()


def test_a_build_with_an_odd_path_is_symbolized(programs, tmp_path):
    folder = tmp_path / '"a" (b+0x1) \udcff'
    folder.mkdir()
    path = folder / "t: 1"
    shutil.copy(programs.build("faults.c", "asan"), path)
    with Bench(path, folder, ("@@",)) as bench:
        assert bench.found(b"H") == [(0, *OVERFLOW)]


def test_the_memory_for_a_large_input_is_given_back_and_can_be_used_again(harness):
    def shared_mb():
        return int(re.search(r"RssShmem:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10

    before = shared_mb()
    for _ in range(2):
        assert harness.found(bytes(20 << 20), b"H") == [(1, *OVERFLOW)]
        assert shared_mb() < before + 6
