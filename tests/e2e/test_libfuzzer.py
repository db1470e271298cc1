"""`sidecar run` with the real libFuzzer."""

import hashlib
import shlex
import shutil
from pathlib import Path

import pytest
from support.campaigns import with_builds
from support.programs import TARGETS

from sidecar.intake.recording import read_records

QUIET_BUGS = {"overflow", "uninitialised", "wrap"}
HARNESS = ("-DHARNESS", "-fsanitize=fuzzer")


@pytest.fixture
def run(programs, shell):
    shell.files("corpus", b"seed")
    builds = [programs.build("quiet.c", kind, *HARNESS) for kind in ("asan", "msan")]
    return ["sidecar", "run", *with_builds(*builds), "-o", "out"]


def functions(shell):
    return {bug["function"] for bug in shell.bugs()}


def test_bugs_reach_the_output_tree_and_the_artifact_folder(shell, programs, run):
    found = shell.files("found")
    fuzzer = programs.build("quiet.c", "libfuzzer")
    shell.run(*run, "--", fuzzer, "-runs=50000", "-seed=1", "-artifact_prefix=found/t-", "corpus")
    assert functions(shell) == QUIET_BUGS
    status = shell.status()
    assert status["executions"] >= 50000 and status["patterns"] <= 6
    assert [fuzzer["tap"] for fuzzer in status["fuzzers"]] == ["libfuzzer"]
    inputs = [Path(bug["input"]).read_bytes() for bug in shell.bugs()]
    names = {f"t-crash-{hashlib.sha1(data).hexdigest()}": data for data in inputs}
    assert {file.name: file.read_bytes() for file in found.iterdir()} == names


def test_each_pattern_is_paired_with_its_own_input(shell, programs, run):
    fuzzer = programs.build("quiet.c", "libfuzzer")
    shell.run(*run, "--record", "all", "--", fuzzer, "-runs=20000", "-seed=1")
    paths = {}
    for record in read_records(shell.folder / "all"):
        data = record["input"]
        path = "short" if len(data) < 2 else chr(data[0]) if data[0] in b"HMU" else "other"
        paths.setdefault(record["pattern"], set()).add(path)
    assert sorted(map(sorted, paths.values())) == [["H"], ["M"], ["U"], ["other"], ["short"]]


@pytest.mark.parametrize("flags", [("-fork=2",), ("-jobs=4", "-workers=2")], ids=["fork", "jobs"])
def test_every_process_of_a_parallel_run_is_tapped(shell, programs, run, flags):
    fuzzer = programs.build("quiet.c", "libfuzzer")
    shell.run(*run, "--no-spare", "--", fuzzer, *flags, "-runs=50000", "corpus")
    assert functions(shell) == QUIET_BUGS
    assert shell.status()["executions"] >= (200000 if "-jobs=4" in flags else 50000)
    assert shell.status()["patterns"] <= 6 and not shell.rings()


def test_a_cxx_harness_in_a_static_library_with_its_parser_in_a_shared_one(shell, run):
    (shell.folder / "harness.cc").write_text(
        "#include <string>\n"
        'extern "C" int library(const char *, size_t);\n'
        'extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {\n'
        "  return library(std::string(data, size).data(), size);\n}\n"
    )
    cover = ("-O1", "-fsanitize=fuzzer-no-link")
    library = ("-DHARNESS", "-DLLVMFuzzerTestOneInput=library", "-fPIC", "-shared")
    shell.run("clang-19", *cover, *library, TARGETS / "quiet.c", "-o", "libquiet.so")
    shell.run("sidecar-c++", *cover, "-Werror", "-c", "harness.cc")
    shell.run("ar", "rc", "libharness.a", "harness.o")
    shell.run("sidecar-c++", "-fsanitize=fuzzer", "libharness.a", "./libquiet.so", "-s", "-o", "t")
    # With no corpus folder, only the tap can have brought these.
    shell.run(*run, "--no-spare", "--", "./t", "-runs=100000", "-seed=1")
    assert functions(shell) == QUIET_BUGS


def test_the_printed_link_flags_tap_a_binary_of_another_build_system(shell, run):
    flags = shlex.split(shell.run("sidecar-cc", "--print-tap-flags").stdout)
    shell.run("clang", *flags, "-O1", *HARNESS, TARGETS / "quiet.c", "-o", "t")
    shell.run("./t", "-runs=1000")
    assert not shell.rings()
    shell.run(*run, "--", "./t", "-runs=50000", "-seed=1")
    assert functions(shell) == QUIET_BUGS


def test_an_untapped_binary_is_followed_through_its_corpus(shell, programs, run):
    fuzzer = programs.build("quiet.c", "plain", *HARNESS)
    assert "no tap and no corpus" in shell.refuses(*run[1:], "--", fuzzer)
    done = shell.run(*run, "--", fuzzer, "-runs=50000", "-seed=1", "corpus")
    assert "has no tap" in done.stderr
    assert functions(shell) == QUIET_BUGS and shell.status()["executions"] == 0


def test_attach_follows_a_corpus_once(shell, run):
    shell.files("corpus", b"Heed")
    shell.sidecar("attach", "out", *run[2:-2], "--corpus", "corpus", "--once")
    assert functions(shell) == {"overflow"}
    assert sorted(file.name for file in (shell.folder / "corpus").iterdir()) == ["0000", "0001"]


def test_a_crash_of_the_fuzzer_itself_is_explained_and_its_status_passed_on(shell, programs):
    source = shutil.copy(TARGETS / "drive.h", shell.folder).replace("drive.h", "loud.c")
    Path(source).write_text(
        '#include "drive.h"\nstatic void parse(const uint8_t *data, size_t size) {\n'
        "  if (size && data[0] == 'X') *(volatile int *)sink = 1;\n}\n"
    )
    fuzzer, asan = programs.build(source, "libfuzzer"), programs.build(source, "asan", *HARNESS)
    own = shell.run(fuzzer, "-seed=1", "-exact_artifact_path=/dev/null", status=None).returncode
    shell.sidecar("run", "-w", asan, "-o", "out", "--", fuzzer, "-seed=1", status=own)
    (bug,) = shell.bugs()
    assert own != 0 and (bug["line"], bug["plain_crashes"]) == (3, True)
