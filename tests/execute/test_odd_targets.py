"""Targets that are built or behave oddly show their bugs, or are refused by name."""

import platform
import shutil

import pytest
from support.checking import LIBFUZZER, OWN_MAIN, Bench, findings

from sidecar.execute.builds import inspect_build
from sidecar.model.errors import BuildError
from sidecar.model.target import Target
from sidecar.model.work import Input

OVERFLOW = ("heap-buffer-overflow", "overflow")
UNDEFINED = ("signed-integer-overflow", "add")


@pytest.mark.parametrize(
    ("kind", "flags", "compiler"),
    [
        ("asan", (), None),
        ("msan", OWN_MAIN, None),
        ("asan", ("-std=c11", "-D_DEFAULT_SOURCE"), "gcc"),
    ],
    ids=["asan", "msan-harness", "gcc"],
)
def test_a_handler_of_its_own_hides_no_fault_and_may_deal_with_one(
    programs, tmp_path, kind, flags, compiler
):
    with Bench(programs.build("odd.c", kind, *flags, compiler=compiler), tmp_path) as bench:
        found = bench.found(b"G", b"S", b"A", b"J", b"G", b"J")
    wild = ("SEGV", "wild_write")
    assert found == [(1, *wild), (2, "ABRT", "complain"), (3, *wild), (5, *wild)]


@pytest.mark.parametrize("reuse", [True, False], ids=["called", "through-libfuzzer"])
def test_exit_in_a_harness_is_a_bug_as_it_is_to_libfuzzer(programs, tmp_path, reuse):
    with Bench(programs.build("odd.c", "asan", *LIBFUZZER), tmp_path, reuse=reuse) as bench:
        assert bench.found(b".", b"e", b"H") == [(1, "exit", "give_notice"), (2, *OVERFLOW)]


def test_under_afl_only_the_exit_status_that_it_is_told_of_is_a_bug(programs, tmp_path):
    harness, main = (programs.build("odd.c", "asan", *flags) for flags in (LIBFUZZER, ()))
    with Bench(harness, tmp_path, Target(fuzzer="afl")) as bench:
        assert bench.found(b"e", b"H") == [(1, *OVERFLOW)]
    for status, expected in ((3, [(0, "exit", "give_notice")]), (1, [])):
        with Bench(main, tmp_path, Target(fuzzer="afl", crash_status=status)) as bench:
            assert bench.found(b"e", b"H") == [*expected, (1, *OVERFLOW)]


@pytest.mark.parametrize("flags", [(), OWN_MAIN], ids=["main", "harness"])
def test_a_thread_that_a_constructor_starts_is_there_for_every_input(programs, tmp_path, flags):
    with Bench(programs.build("odd.c", "asan-only", "-DTHREAD", *flags), tmp_path) as bench:
        assert bench.found(b".", b"w", b".", b"w") == [(1, *OVERFLOW), (3, *OVERFLOW)]


@pytest.mark.parametrize("compiler", [None, "gcc"])
def test_the_processes_that_a_target_starts_or_leaves_behind_are_heard(
    programs, tmp_path, compiler
):
    with Bench(programs.build("odd.c", "asan", compiler=compiler), tmp_path) as bench:
        found = bench.found(b"x", b".", b"X", b"d", b".")
    assert found == [(index, *OVERFLOW) for index in (0, 2, 3)]


@pytest.mark.parametrize("compiler", [None, "gcc"])
def test_a_malloc_of_its_own_is_named(programs, tmp_path, compiler):
    source = tmp_path / "pool.c"
    source.write_text(
        "static char pool[1 << 20], *top = pool;\n"
        "void *malloc(unsigned long size) { return (top += size + 15 & -16) - size; }\n"
        "int main(void) { return 0; }\n"
    )
    assert inspect_build(programs.build(source, "asan", compiler=compiler)).hides_heap
    assert not inspect_build(programs.build("odd.c", "asan", compiler=compiler)).hides_heap


@pytest.mark.parametrize("flags", [(), OWN_MAIN], ids=["main", "harness"])
def test_a_plugin_that_is_closed_again_is_named_in_its_leaks(programs, tmp_path, flags):
    plugin = programs.build("plugin.c", "asan-only", "-shared", "-fPIC")
    shutil.copy(plugin, tmp_path / "libplugin.so")
    host = programs.build("host.c", "asan-only", *flags)
    with Bench(host, tmp_path, Target(directory=str(tmp_path))) as bench:
        found = bench.found(b".", b"G", b".", b"P", b"H", leaks=True)
    leaks = [(1, "memory-leak", "load_glyphs"), (3, "memory-leak", "load_palette")]
    assert found == [*leaks, (4, "heap-buffer-overflow", "read_row")]


@pytest.mark.parametrize(
    ("kind", "flags", "expected"),
    [
        ("asan", (), [(1, *UNDEFINED), (2, "memory-leak", "lose"), (4, *OVERFLOW)]),
        ("asan", OWN_MAIN, [(1, *UNDEFINED), (2, "memory-leak", "lose"), (4, *OVERFLOW)]),
        ("ubsan", OWN_MAIN, [(1, *UNDEFINED)]),
        ("msan", OWN_MAIN, [(3, "use-of-uninitialized-value", "use_unset")]),
    ],
    ids=["asan", "asan-harness", "ubsan", "msan"],
)
def test_a_runtime_whose_interface_the_linker_dropped_is_still_heard(
    programs, tmp_path, tmp_path_factory, kind, flags, expected
):
    script = tmp_path_factory.getbasetemp() / "exports.map"
    script.write_text("{ global: main; LLVMFuzzerTestOneInput; local: *; };")
    dropped = ("-ffunction-sections", "-Wl,--gc-sections", f"-Wl,--version-script={script}")
    with Bench(programs.build("odd.c", kind, *flags, *dropped), tmp_path) as bench:
        assert bench.found(b".", b"u", b"l", b"v", b"H" * (kind == "asan"), leaks=True) == expected


def test_fortify_source_under_msan_is_named_on_the_build_and_on_its_bugs(programs, tmp_path):
    source = tmp_path / "greet.c"
    source.write_text(
        "#include <stdio.h>\n#include <string.h>\n"
        "__attribute__((noinline)) void greet(const char *text, size_t size) {\n"
        '  char name[64]; memcpy(name, text, size); if (name[size / 2] == 33) puts("!"); }\n'
        'int main(void) { char t[32] = ""; if (fgets(t, 32, stdin)) greet(t, strlen(t)); }\n'
    )
    with Bench(programs.build(source, "msan", "-O2", "-D_FORTIFY_SOURCE=2"), tmp_path) as bench:
        (crash,) = bench.check(b"name").crashes
        assert "_FORTIFY_SOURCE" in "".join(bench.checker.warnings())
    assert "_FORTIFY_SOURCE" in "".join(crash.fault.notes)


def test_builds_that_cannot_work_are_refused_by_name(programs, tmp_path):
    bare = tmp_path / "bare.c"
    bare.write_text("void _start(void) { for (;;); }\n")
    stripped = ("-s", "-Wl,--exclude-libs,ALL")
    causes = {
        "minimal runtime": programs.build("odd.c", "ubsan", "-fsanitize-minimal-runtime"),
        "strip": programs.build("odd.c", "asan-only", *stripped),
    }
    if platform.machine() == "x86_64":
        causes["32-bit"] = programs.build(bare, "plain", "-m32", "-nostdlib", libraries=())
    for cause, path in causes.items():
        with pytest.raises(BuildError, match=cause):
            inspect_build(path)


def test_an_input_for_which_there_is_no_memory_does_not_pass_for_clean(
    programs, tmp_path, monkeypatch
):
    monkeypatch.setenv("ASAN_OPTIONS", "max_allocation_size_mb=1")
    with Bench(programs.build("odd.c", "asan", *LIBFUZZER), tmp_path) as bench:
        checked = bench.check(b".", b"H" * (2 << 20), b"H")
    assert findings(checked) == [(1, "out-of-memory", None), (2, *OVERFLOW)]
    assert checked.clean == 1


def test_a_target_that_hangs_on_a_newline_has_no_slow_start(programs, tmp_path):
    build = programs.build("odd.c", "asan")
    with Bench(build, tmp_path, timeout=100, startup_timeout=3_600_000) as bench:
        assert bench.found(b"t", b"H") == [(0, "timeout", None), (1, *OVERFLOW)]


def test_a_report_before_a_hang_is_confirmed_without_waiting_for_the_hang(programs, tmp_path):
    with Bench(programs.build("odd.c", "asan"), tmp_path, timeout=3_600_000) as bench:
        bench.check(b".")
        failure = bench.executor.run_alone(b"T", leaks=False, detailed=True, hangs=True)
    assert "runtime error: signed integer overflow" in failure.reports


def test_after_one_hang_the_next_are_cut_short_and_a_fault_before_one_is_filed(programs, tmp_path):
    inputs = [Input(data, str(n)) for n, data in enumerate((b".", b"t", b"T", b"t", b"H"))]
    with Bench(programs.build("odd.c", "asan"), tmp_path, timeout=200) as bench:
        checked = bench.checker.check(inputs, bench.executors, leaks=False, may_defer=True)
        assert [each.data for each in checked.suspects] == [b"t", b"T", b"t"]
        assert findings(checked) == [(2, *UNDEFINED), (4, *OVERFLOW)]
        last = bench.checker.check_suspect(inputs[2], bench.executors, leaks=False)
    assert findings(last) == [(2, *UNDEFINED), (2, "timeout", None)]
