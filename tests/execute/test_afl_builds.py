"""Builds made by the installed afl-cc, whichever protocol it speaks, and UBSan builds that trap."""

import os
import subprocess

import pytest
from support.checking import LIBFUZZER, Bench, findings
from support.programs import TARGETS, tool

OVERFLOW = ("heap-buffer-overflow", "overflow")
LEAK = ("memory-leak", "lose")

# A sanitizer's variable, an input that it objects to, and how.
FAULTS = {
    "asan": ("AFL_USE_ASAN", b"H", OVERFLOW),
    "msan": ("AFL_USE_MSAN", b"M", ("use-of-uninitialized-value", "undefined")),
    "ubsan": ("AFL_USE_UBSAN", b"U", ("signed-integer-overflow", "wrap")),
}
# Its flags, and whether one child takes many inputs.
STYLES = {
    "main": ((), False),
    "deferred": (("-DDEFERRED",), False),
    "loop": (("-DLOOP",), True),
    "deferred-loop": (("-DLOOP", "-DDEFERRED"), True),
    "shared-loop": (("-DSHARED_LOOP", "-DDEFERRED"), True),
    "driver": (LIBFUZZER, True),
}
TRAPS = {
    b"a": ("signed-integer-overflow", "add"),
    b"s": ("signed-integer-overflow", "subtract"),
    b"m": ("signed-integer-overflow", "multiply"),
    b"n": ("signed-integer-overflow", "negate"),
    b"d": ("integer-divide-by-zero", "divide"),
    b"h": ("invalid-shift", "shift"),
    b"i": ("out-of-bounds-index", "look_up"),
    b"p": ("invalid-pointer-use", "follow"),
    b"r": ("invalid-null-argument", "pass"),
    b"b": ("invalid-value-load", "load"),
    b"z": ("invalid-builtin-use", "count"),
    b"f": ("float-cast-overflow", "convert"),
    b"o": ("pointer-overflow", "offset"),
    b"v": ("non-positive-vla-index", "reserve"),
}


def afl_build(programs, sanitizer, style, *flags, compiler=None, **env):
    env[FAULTS[sanitizer][0]] = "1"
    return programs.build("faults.c", "afl", *STYLES[style][0], *flags, compiler=compiler, env=env)


def assert_checked(path, sanitizer, style, folder, monkeypatch):
    _, bad, fault = FAULTS[sanitizer]
    monkeypatch.setenv("RUN_LOG", str(folder / "pids"))
    with Bench(path, folder) as bench:
        assert bench.build.sanitizers == (sanitizer,)
        assert bench.found(b"p" * 5000, b"p", b".", bad, b"p", bad) == [(3, *fault), (5, *fault)]
        if sanitizer == "asan":  # `b` fails only after an `a` in the same child
            ran = bench.executor.run([b"a", b"b"], leaks=False, slice_ms=60_000)
            assert len(ran.failures) == STYLES[style][1]
    assert len((folder / "pids").read_text().split()) == 3


def line_of(function):
    lines = (TARGETS / "traps.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f" void {function}(" in line)


def places(checked):
    signatures = (crash.fault.signature for crash in checked.crashes)
    return [(each.function, os.path.basename(each.file), each.line) for each in signatures]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("sanitizer", FAULTS)
def test_each_sanitizer_works_in_each_style(programs, tmp_path, monkeypatch, sanitizer, style):
    assert_checked(afl_build(programs, sanitizer, style), sanitizer, style, tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("sanitizer", "style"), [("asan", "shared-loop"), ("msan", "driver"), ("ubsan", "deferred")]
)
def test_an_lto_build_works(programs, tmp_path, monkeypatch, sanitizer, style):
    path = afl_build(programs, sanitizer, style, compiler="afl-clang-lto")
    assert_checked(path, sanitizer, style, tmp_path, monkeypatch)


@pytest.mark.parametrize("style", ["deferred", "shared-loop"])
def test_a_build_with_only_a_forkserver_works(programs, tmp_path, monkeypatch, style):
    """Releases before 4.31c ignore the variable, and make an ordinary build."""
    path = afl_build(programs, "asan", style, AFL_LLVM_ONLY_FSRV="1")
    assert_checked(path, "asan", style, tmp_path, monkeypatch)


def test_a_map_of_more_than_65536_edges_is_no_obstacle(programs, tmp_path, monkeypatch):
    """Unused guards stand for a large program, which would take long to compile."""
    header = tmp_path / "wide.h"
    header.write_text('__attribute__((used, section("__sancov_guards"))) unsigned wide[70000];\n')
    path = afl_build(programs, "asan", "shared-loop", "-include", header)
    said = subprocess.run([path], env={"AFL_DUMP_MAP_SIZE": "1"}, capture_output=True)
    assert int(said.stdout) > 65536
    assert_checked(path, "asan", "shared-loop", tmp_path, monkeypatch)


@pytest.mark.parametrize("style", ["deferred", "deferred-loop"])
def test_what_comes_before_afl_init_runs_once(programs, tmp_path, monkeypatch, style):
    monkeypatch.setenv("START_LOG", str(tmp_path / "starts"))
    path = programs.build("rounds.c", "afl", *STYLES[style][0], env={"AFL_USE_ASAN": "1"})
    with Bench(path, tmp_path) as bench:
        assert bench.found(*[b"."] * 10) == []
        assert (tmp_path / "starts").read_text() == "started\n"


def test_a_loop_that_runs_out_loses_no_input(programs, tmp_path):
    path = programs.build("rounds.c", "afl", "-DLOOP", "-DDEFERRED", env={"AFL_USE_ASAN": "1"})
    inputs = [each for clean in range(8) for each in (*[b"."] * clean, b"H")]
    with Bench(path, tmp_path) as bench:
        assert bench.found(*inputs) == [(i, *OVERFLOW) for i, x in enumerate(inputs) if x == b"H"]


@pytest.mark.parametrize("style", ["loop", "shared-loop", "driver"])
def test_without_reuse_each_input_has_a_child_and_a_leak_check(programs, tmp_path, style):
    with Bench(afl_build(programs, "asan", style), tmp_path, reuse=False) as bench:
        found = bench.found(b"a", b"b", b"L", b"H", b".", leaks=True)
    assert found == [(2, *LEAK), (3, *OVERFLOW)]


@pytest.mark.parametrize("style", ["shared-loop", "driver"])
def test_a_stripped_build_gets_its_input_even_if_a_file_is_named(programs, tmp_path, style):
    """Under afl-fuzz, these take shared memory whatever their arguments say."""
    path = tmp_path / "stripped"
    subprocess.run([tool("strip"), "-o", path, afl_build(programs, "asan", style)], check=True)
    with Bench(path, tmp_path, ("@@",)) as bench:
        assert [each[:2] for each in bench.found(b".", b"H", b".")] == [(1, OVERFLOW[0])]


def test_a_stripped_loop_still_takes_many_inputs_in_one_child(programs, tmp_path, monkeypatch):
    monkeypatch.setenv("RUN_LOG", str(tmp_path / "pids"))
    path, built = tmp_path / "stripped", afl_build(programs, "asan", "shared-loop")
    subprocess.run([tool("strip"), "-o", path, built], check=True)
    with Bench(path, tmp_path) as bench:
        assert bench.found(b"p", b"p") == []
    assert len(set((tmp_path / "pids").read_text().split())) == 1


def test_a_bug_of_a_shared_memory_harness_is_reproduced_by_its_command(programs, shell):
    build = afl_build(programs, "asan", "shared-loop")
    (bug,) = shell.json("check", "-w", build, shell.files("in", b"H"), "--", "@@", status=1)
    assert OVERFLOW[0] in shell.run("bash", "-c", bug["reproduce"], status=1).stderr


@pytest.mark.parametrize("compiler", ["clang-19", "clang"])
def test_a_trap_of_clangs_gives_the_check_and_its_line(programs, tmp_path, compiler):
    path = programs.build("traps.c", "ubsan", "-fsanitize-trap=all", compiler=compiler)
    with Bench(path, tmp_path) as bench:
        checked = bench.check(*TRAPS)
    assert findings(checked) == [(index, *each) for index, each in enumerate(TRAPS.values())]
    assert places(checked) == [(name, "traps.c", line_of(name)) for _, name in TRAPS.values()]


def test_afl_use_ubsan_gives_each_fault_its_line(programs, tmp_path):
    """4.04c and 4.21c make it trap; 5.02c links the runtime, whose kinds are finer."""
    with Bench(programs.build("traps.c", "afl", env={"AFL_USE_UBSAN": "1"}), tmp_path) as bench:
        checked = bench.check(*TRAPS)
    assert {crash.fault.report.sanitizer for crash in checked.crashes} == {"ubsan"}
    assert places(checked) == [(name, "traps.c", line_of(name)) for _, name in TRAPS.values()]


def test_a_trap_that_two_checks_share_gives_its_function_and_says_why(programs, tmp_path):
    with Bench(programs.build("traps.c", "ubsan", "-fsanitize-trap=all"), tmp_path) as bench:
        checked = bench.check(b"2")
    assert places(checked) == [("twice", "traps.c", None)]
    assert "share this trap" in checked.crashes[0].fault.notes[0]


@pytest.mark.parametrize("checks", ["undefined", "shift,signed-integer-overflow", "address,shift"])
def test_a_trap_of_gccs_gives_its_line(programs, tmp_path, checks):
    flags = (f"-fsanitize={checks}", "-fsanitize-undefined-trap-on-error")
    with Bench(programs.build("traps.c", "plain", *flags, compiler="gcc"), tmp_path) as bench:
        checked = bench.check(b".", b"h")
    assert findings(checked) == [(1, "undefined-behavior", "shift")]
    assert places(checked) == [("shift", "traps.c", line_of("shift"))]
    assert checked.crashes[0].fault.report.sanitizer == "ubsan"
