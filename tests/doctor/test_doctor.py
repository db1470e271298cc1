"""`sidecar doctor`: the host from made-up facts, and builds for real."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from support.campaigns import with_builds
from support.checking import LIBFUZZER
from support.layers import layered_msan_build
from support.programs import tool
from support.tap import Tap

from sidecar.doctor.builds import examine_build
from sidecar.doctor.facts import HostFacts, measure_random_bits
from sidecar.doctor.host import RING_BYTES, SMALL_RING_BYTES, judge_host
from sidecar.model.campaign import Campaign
from sidecar.model.settings import Settings
from sidecar.model.target import Target

HEALTHY = HostFacts(
    random_bits=28,
    can_fix_addresses=True,
    core_pattern="core",
    shm_free=RING_BYTES,
    symbolizer="/usr/bin/llvm-symbolizer",
    symbolizer_answers=True,
)


def troubles(findings):
    """By topic and level, all that each says. Each must have a remedy."""
    found = [each for each in findings if each.level != "ok"]
    assert all(each.remedy for each in found)
    return {(e.topic, e.level): f"{e.message} {e.remedy} {e.command}" for e in found}


def assert_only(found, topic, level, *words):
    assert list(found) == [(topic, level)], found
    assert all(word in found[topic, level] for word in words), found


@pytest.fixture
def examine(tmp_path):
    def examine(path, *args, **settings):
        settings = Settings(out=tmp_path / "scratch", builds=(path,), **settings)
        return troubles(examine_build(path, Target(args), settings))

    return examine


@pytest.mark.parametrize(
    "facts", [{}, {"random_bits": 0}, {"core_pattern": None}, {"core_pattern": "/var/a|b"}]
)
def test_a_healthy_host_has_no_trouble(facts):
    assert troubles(judge_host(replace(HEALTHY, **facts))) == {}


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"random_bits": 32}, ("aslr", "warning", "32", "vm.mmap_rnd_bits=28")),
        ({"random_bits": 29, "can_fix_addresses": False}, ("aslr", "warning", "does not let")),
        ({"random_bits": None}, ("aslr", "warning", "vm.mmap_rnd_bits=28")),
        ({"core_pattern": "|/bin/apport %p"}, ("core-pattern", "warning", "/bin/apport.", "=core")),
        ({"core_pattern": "|"}, ("core-pattern", "warning")),
        ({"shm_free": RING_BYTES - 1}, ("shm", "warning", "small ring", "--shm-size")),
        ({"shm_free": SMALL_RING_BYTES}, ("shm", "warning")),
        ({"shm_free": SMALL_RING_BYTES - 1}, ("shm", "blocker", "--shm-size")),
        ({"shm_free": None}, ("shm", "blocker", "tmpfs")),
        ({"symbolizer": None}, ("symbolizer", "warning", "not found", "install llvm")),
        ({"symbolizer_answers": False}, ("symbolizer", "warning", "no answer")),
    ],
)
def test_each_fault_of_a_host_has_its_remedy(facts, expected):
    assert_only(troubles(judge_host(replace(HEALTHY, **facts))), *expected)


@pytest.mark.parametrize(("ring_kb", "size"), [(None, RING_BYTES), (2048, SMALL_RING_BYTES)])
def test_the_room_asked_for_is_that_of_a_real_ring(shell, ring_kb, size):
    with Tap(Campaign.at(shell.out), ring_kb=ring_kb) as tap:
        tap.run(b"input", edges=[1])
        assert [ring.stat().st_size for ring in shell.rings()] == [size]


def test_random_bits_can_be_measured_without_root():
    """Where the setting cannot be read, it is at least within the kernel's bounds."""
    try:
        least = most = int(Path("/proc/sys/vm/mmap_rnd_bits").read_text())
    except OSError:
        least, most = 14, 33
    if Path("/proc/sys/kernel/randomize_va_space").read_text() == "0\n":
        least = most = 0
    assert least <= measure_random_bits() <= most


@pytest.mark.parametrize("kind", ["asan", "msan", "ubsan"])
def test_a_sound_build_has_no_trouble(programs, examine, kind):
    assert examine(programs.build("faults.c", kind), "@@") == {}


@pytest.mark.parametrize("flags", [(), LIBFUZZER], ids=["main", "harness"])
def test_a_build_without_debug_information_is_told(programs, examine, flags):
    found = examine(programs.build("faults.c", "asan", *flags, "-g0"))
    assert_only(found, "debug-info", "warning", "-g")


def test_a_stripped_harness_is_told_that_it_is_slow(programs, examine, tmp_path):
    built = programs.build("faults.c", "asan", *LIBFUZZER)
    subprocess.run([tool("strip"), "-o", tmp_path / "stripped", built], check=True)
    assert list(examine(tmp_path / "stripped")) == [
        ("debug-info", "warning"),
        ("harness", "warning"),
    ]


def test_a_raw_shared_memory_harness_is_warned_of(programs, examine):
    path = programs.build(
        "faults.c", "afl", "-DSHARED_LOOP", "-DDEFERRED", env={"AFL_USE_ASAN": "1"}
    )
    assert_only(examine(path), "harness", "warning", "exact size")


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("refuse", ("blocker", "no licence file", "by hand")),
        ("endless", ("blocker", "vm.mmap_rnd_bits=28")),
        ("layout", ("warning", "randomisation off")),
    ],
)
def test_a_build_that_does_not_start_is_explained(programs, examine, monkeypatch, mode, expected):
    monkeypatch.setenv("STARTUP", mode)
    assert_only(examine(programs.build("startup.c", "asan")), "start", *expected)


def test_a_build_that_hangs_on_every_input_blocks(programs, examine, tmp_path):
    (tmp_path / "sleep").write_text("z")
    found = examine(
        programs.build("unruly.c", "asan"),
        str(tmp_path / "sleep"),
        timeout=20,
        startup_timeout=1500,
    )
    assert_only(found, "start", "blocker", "timeout", "arguments")


def test_msan_is_warned_of_an_uninstrumented_library(programs, examine, tmp_path, monkeypatch):
    path = layered_msan_build(programs, tmp_path, inner="plain")
    assert_only(examine(path), "libraries", "warning", ": libinner.so.")
    monkeypatch.setenv("ALWAYS", "1")
    assert "use-of-uninitialized-value in decode" in examine(path)["start", "blocker"]


def test_the_libraries_that_count_are_those_the_loader_finds(
    programs, examine, tmp_path, monkeypatch
):
    monkeypatch.setenv("ALWAYS", "1")
    (tmp_path / "instrumented").mkdir()
    layered_msan_build(programs, tmp_path / "instrumented", inner="msan")
    path = layered_msan_build(programs, tmp_path, inner="plain")
    (tmp_path / "libinner.so").unlink()
    assert "LD_LIBRARY_PATH" in examine(path)["start", "blocker"]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", "instrumented")
    assert examine(path) == {}


def test_warnings_exit_0_and_fit_80_columns(programs, shell):
    shutil.copy(programs.build("faults.c", "asan", "-g0"), shell.folder / "t.asan")
    env = {"SIDECAR_SYMBOLIZER": "false", "ASAN_OPTIONS": "redzone=64:symbolize=1"}
    said = shell.sidecar("doctor", "-w", "t.asan", "--", "@@", env=env).stdout
    assert max(map(len, said.splitlines())) <= 80
    for words in ("gives no answer", "Remedy: ", "redzone=64", "Nothing blocks a campaign"):
        assert words in " ".join(said.split())
    assert [path.name for path in shell.folder.iterdir()] == ["t.asan"]


def test_a_blocker_exits_1_and_the_other_builds_are_examined_too(programs, shell):
    builds = ("missing", programs.build("faults.c", "plain"), programs.build("faults.c", "asan"))
    said = shell.json("doctor", *with_builds(*builds), status=1)
    assert said["ok"] is False
    missing, plain, asan = (build["findings"] for build in said["builds"])
    assert "does not exist" in missing[0]["message"] and "-fsanitize" in plain[0]["remedy"]
    assert {finding["level"] for finding in asan} == {"ok"}


def test_the_merged_options_are_shown_with_what_was_overruled(shell):
    env = {"ASAN_OPTIONS": "redzone=64:abort_on_error=1", "LSAN_OPTIONS": "max_leaks=5"}
    said = shell.json("doctor", env=env)
    asan, lsan = (said["options"][variable] for variable in env)
    assert (asan["redzone"], asan["abort_on_error"], lsan["max_leaks"]) == ("64", "0", "5")
    messages = [finding["message"] for finding in said["host"]]
    assert "Overruled in your ASAN_OPTIONS: abort_on_error=1." in messages
    assert "abort_on_error=0" in shell.sidecar("doctor", "-v", env=env).stdout
    short = shell.sidecar("doctor", env=env).stdout
    assert "abort_on_error=0" not in short and "Overruled" in short


@pytest.mark.parametrize("words", [("-w",), ("t.asan",), ("-w", "t.asan", "--timeout", "0")])
def test_a_usage_error_exits_2(shell, words):
    shell.refuses("doctor", *words)
