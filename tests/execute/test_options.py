"""The user's environment: the sanitizers' options, and the symbolizer."""

import re

import pytest
from support.checking import Bench
from support.programs import tool

from sidecar.execute import options
from sidecar.oracles import ORACLES

OVERFLOW = ("heap-buffer-overflow", "overflow")


@pytest.fixture
def asan(programs):
    return programs.build("faults.c", "asan")


def merged(**user):
    variables = options.for_checks(user, leaks=True, detailed=False)
    return {name: options.parse(text) for name, text in variables.items()}


def test_the_users_keys_stay_in_their_own_variables():
    result = merged(ASAN_OPTIONS="redzone=64,detect_odr_violation=2", LSAN_OPTIONS="max_leaks=5")
    assert result["ASAN_OPTIONS"].items() >= {("redzone", "64"), ("detect_odr_violation", "2")}
    assert result["LSAN_OPTIONS"]["max_leaks"] == "5"
    assert "redzone" not in result["LSAN_OPTIONS"]


def test_a_default_in_one_variable_does_not_override_the_users_value_in_another():
    result = merged(ASAN_OPTIONS="allocator_may_return_null=0")
    values = {each.get("allocator_may_return_null") for each in result.values()}
    assert values == {"0", None}


@pytest.mark.parametrize("quoted", ["'/a b:c'", '"/a b:c"', "'/a \"b\"'", '"/it\'s b"'])
def test_a_quoted_value_survives_the_merge(quoted):
    result = merged(LSAN_OPTIONS=f"suppressions={quoted}")
    assert result["LSAN_OPTIONS"]["suppressions"] == quoted[1:-1]


def test_asan_and_lsan_options_both_take_effect(asan, tmp_path, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "allocator_may_return_null=0")
    monkeypatch.setenv("LSAN_OPTIONS", "report_objects=1")
    with Bench(asan, tmp_path) as bench:
        assert bench.found(b"o") == [(0, "allocation-size-too-big", "ask_too_much")]
        failure = bench.executor.run_alone(b"L", leaks=True, detailed=False)
    assert "Objects leaked above" in failure.reports


def test_options_that_would_hide_a_report_are_overruled(asan, tmp_path, monkeypatch):
    hiding = f"log_path={tmp_path}/log:exitcode=0:handle_segv=0:symbolize=1:color=always"
    for variable in (oracle.variable for oracle in ORACLES.values()):
        monkeypatch.setenv(variable, f"{hiding}:malloc_context_size=0:abort_on_error=1")
    with Bench(asan, tmp_path) as bench:
        assert bench.found(b"H", b"S", b"L", leaks=True) == [
            (0, *OVERFLOW),
            (1, "SEGV", "stray"),
            (2, "memory-leak", "lose"),
        ]
    assert not list(tmp_path.glob("log*"))


def test_the_user_can_turn_leak_checks_off(asan, tmp_path, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    with Bench(asan, tmp_path) as bench:
        assert bench.found(b"L", b"H", leaks=True) == [(1, *OVERFLOW)]


@pytest.mark.parametrize(
    ("variable", "rule", "left"),
    [
        ("LSAN_OPTIONS", "leak:^lo*e$", "wrap"),
        ("LSAN_OPTIONS", "leak:parse", "wrap"),
        ("UBSAN_OPTIONS", "signed-integer-overflow:wrap", "lose"),
    ],
)
def test_a_suppression_file_silences_a_function(asan, tmp_path, monkeypatch, variable, rule, left):
    (tmp_path / "known.supp").write_text(f"{rule}\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(variable, "suppressions=known.supp")
    with Bench(asan, tmp_path) as bench:
        assert [function for _, _, function in bench.found(b"L", b"U", leaks=True)] == [left]


def test_the_symbolizer_inherits_none_of_the_environment(asan, tmp_path, monkeypatch):
    wrapper = tmp_path / "symbolizer"
    real = tool("llvm-symbolizer-19")
    wrapper.write_text(f'#!/bin/sh\nexport -p > {tmp_path}/seen\nexec {real} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("SIDECAR_SYMBOLIZER", str(wrapper))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("ASAN_OPTIONS", "redzone=32")
    with Bench(asan, tmp_path) as bench:
        assert bench.found(b"H") == [(0, *OVERFLOW)]
    assert not re.search("LD_|SAN_OPTIONS", (tmp_path / "seen").read_text())


@pytest.mark.parametrize("symbolizer", ["/nonexistent", "false", "echo"])
def test_without_a_symbolizer_frames_keep_module_and_offset(
    asan, tmp_path, monkeypatch, symbolizer
):
    monkeypatch.setenv("SIDECAR_SYMBOLIZER", symbolizer)
    with Bench(asan, tmp_path) as bench:
        first, second = (crash.fault for crash in bench.check(b"H", b"E").crashes)
    assert first.signature.function is None
    assert re.search(rf"#0 0x\w+ \({re.escape(str(asan))}\+0x\w+\)", first.report.text)
    assert first.signature.by_position != second.signature.by_position
