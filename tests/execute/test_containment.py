"""Targets that start badly or behave badly cost one check, and leave nothing behind."""

import os
import platform
import shutil
from pathlib import Path

import pytest
from support.checking import OWN_MAIN, Bench, findings, processes_of
from support.waiting import wait_for

from sidecar.model.errors import BuildError

OVERFLOW = ("heap-buffer-overflow", "overflow")


@pytest.fixture(params=[(), OWN_MAIN], ids=["main", "harness"])
def unruly(request, programs, tmp_path):
    """A copy, so that its processes are this test's alone."""
    path = Path(shutil.copy(programs.build("unruly.c", "asan-only", *request.param), tmp_path))
    yield path
    wait_for(lambda: not processes_of(path), "the target's processes to end", seconds=10)


@pytest.fixture
def starting(programs, tmp_path, monkeypatch):
    path = programs.build("startup.c", "asan-only", *OWN_MAIN)

    def bench(mode, **settings):
        monkeypatch.setenv("STARTUP", mode)
        return Bench(path, tmp_path, **settings)

    yield bench
    assert not processes_of(path)


def test_a_hang_is_no_bug_and_the_next_input_runs(unruly, tmp_path):
    with Bench(unruly, tmp_path, timeout=100) as bench:
        checked = bench.check(b"l", b"z", b"i", b"p", b"H")
    assert findings(checked) == [*((index, "timeout", None) for index in range(4)), (4, *OVERFLOW)]
    assert " in spin " in checked.stalls[0].report


def test_a_slow_input_that_ends_when_given_more_time_is_no_hang(programs, tmp_path):
    with Bench(programs.build("unruly.c", "asan-only", *OWN_MAIN), tmp_path, timeout=200) as bench:
        assert bench.found(b".", b"n", b"H") == [(2, *OVERFLOW)]


def test_a_target_that_eats_memory_is_stopped_at_the_limit(unruly, tmp_path):
    with Bench(unruly, tmp_path, memory=128, timeout=60_000) as bench:
        assert bench.found(b".", b"m", b"H") == [(1, "out-of-memory", None), (2, *OVERFLOW)]


@pytest.mark.parametrize("helper", [False, True], ids=["alone", "helper"])
def test_what_an_input_starts_ends_with_its_batch(unruly, tmp_path, monkeypatch, helper):
    if helper:
        monkeypatch.setenv("HELPER", "1")
    with Bench(unruly, tmp_path) as bench:
        assert bench.found(b".") == []
        before = processes_of(unruly)
        assert len(before) == 1 + helper + (platform.machine() == "x86_64")  # and the snapshot
        assert bench.found(b"f", b"d", b"e", b".") == []
        assert processes_of(unruly) == before


def test_a_target_that_closes_its_descriptors_is_still_reported(unruly, tmp_path):
    with Bench(unruly, tmp_path) as bench:
        found = bench.found(b"c", b"C", b".", b"H")
    assert found == [(index, *OVERFLOW) for index in (0, 1, 3)]


def test_a_target_that_stops_itself_or_its_parent_holds_nothing_up(unruly, tmp_path):
    with Bench(unruly, tmp_path) as bench:
        assert bench.found(b"s", b"P", b"H") == [(2, *OVERFLOW)]


def test_a_target_that_kills_its_parent_is_blamed_and_its_daemon_ends(unruly, tmp_path):
    with Bench(unruly, tmp_path) as bench:
        found = bench.found(b"H", b".", b"K", b".", b"H")
    assert found == [(0, *OVERFLOW), (2, "KILL", None), (4, *OVERFLOW)]


def test_a_target_writes_in_a_scratch_directory_that_is_swept(unruly, tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    with Bench(unruly, tmp_path, ("@@",)) as bench:
        assert bench.found(b"w", b"H") == [(1, *OVERFLOW)]
        assert not list(tmp_path.rglob("litter*"))
    assert not os.listdir(bench.scratch)
    assert not os.listdir()


def test_a_target_that_removes_its_directory_gets_another(unruly, tmp_path):
    with Bench(unruly, tmp_path, ("@@",)) as bench:
        assert bench.found(b"W", b"H", b"W") == [(1, *OVERFLOW)]
        assert bench.found(b"H") == [(0, *OVERFLOW)]


def test_only_the_tail_of_endless_output_is_kept(programs, tmp_path):
    with Bench(programs.build("unruly.c", "asan-only"), tmp_path, timeout=20) as bench:
        failure = bench.executor.run_alone(b"p", leaks=False, detailed=True)
    assert 0 < len(failure.stderr) <= 16 << 10


@pytest.mark.parametrize("mode", ["slow", "lazy"])
def test_a_slow_start_up_does_not_count_against_quick_runs(starting, mode):
    with starting(mode, timeout=100) as bench:
        assert bench.executor.run([b"."] * 10, leaks=False, slice_ms=600_000).failures == []


def test_a_start_up_that_never_ends_names_its_own_timeout(starting):
    with starting("never", startup_timeout=200) as bench, pytest.raises(BuildError) as error:
        bench.check(b".")
    assert "--startup-timeout" in str(error.value)


def test_a_build_that_exits_at_start_up_is_quoted(starting):
    with starting("refuse") as bench, pytest.raises(BuildError) as error:
        bench.check(b".")
    assert 'status 3 before it took an input: "no licence file"' in str(error.value)


@pytest.mark.parametrize("mode", ["layout", "loop"])
def test_a_build_that_dies_of_random_addresses_is_run_without_them(starting, mode):
    with starting(mode) as bench:
        assert bench.found(b".", b"H") == [(1, *OVERFLOW)]
        assert not bench.checker.recipe.randomize
    with starting("") as bench:
        bench.executor.start()
        assert bench.checker.recipe.randomize


def test_a_build_that_faults_without_end_is_cut_off_with_advice(starting):
    with starting("endless", startup_timeout=600_000) as bench, pytest.raises(BuildError) as error:
        bench.check(b".")
    message = str(error.value)
    assert "faulted without end" in message and "vm.mmap_rnd_bits" in message
    assert message.count("DEADLYSIGNAL") == 1 and "\n" not in message
