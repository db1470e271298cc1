"""`sidecar patch`, on made-up trees; and a real afl-fuzz that was built after it."""

import difflib
import os
import platform
import stat
import subprocess
from pathlib import Path

import pytest
from support import unsaved
from support.campaigns import afl_fuzz
from support.pairing import (
    SEEDS,
    build_with_cmplog,
    count_trims,
    fuzz,
    queue_of,
    read_journal,
    version_of,
)
from support.programs import tool

from sidecar.bindings.files import TAP, installed_file
from sidecar.toolchain.patch import FILE

# Nothing but the two anchors, and the few names that the hook uses.
SOURCE = """\
// Not UTF-8: caf\xe9
#include "afl-fuzz.h"
int once(struct state *afl, afl_forkserver_t *fsrv) {
  afl_fsrv_write_to_testcase(fsrv, "input", 5);
  int outcome = afl_fsrv_run_target(fsrv, afl->patience);
  return outcome;
}
"""
HEADER = """\
#include <stdlib.h>
typedef unsigned char u8;
enum { FSRV_RUN_OK, FSRV_RUN_TMOUT, FSRV_RUN_CRASH };
typedef struct {
  u8 *trace_bits, *shmem_fuzz;
  unsigned map_size, use_shmem_fuzz, *shmem_fuzz_len;
  char *out_file;
} afl_forkserver_t;
struct state { afl_forkserver_t fsrv; int stop_soon, patience; };
void afl_fsrv_write_to_testcase(afl_forkserver_t *, const void *, size_t);
int afl_fsrv_run_target(afl_forkserver_t *, int);
"""
LAYOUTS = {
    "plain": SOURCE,
    "wrapped call": SOURCE.replace("= afl", "=\n    afl").replace(", afl->", ",\n    afl->"),
    "CRLF": SOURCE.replace("\n", "\r\n"),
    "no last newline": SOURCE.rstrip(),
}


def make_tree(shell, source=SOURCE, version="++4.04c"):
    tree = shell.folder / "tree"
    for name, content in (
        (FILE, source),
        ("include/afl-fuzz.h", HEADER),
        ("include/config.h", f'# define VERSION  "{version}"\n'),
    ):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(content.encode("latin-1"))
    return tree


def snapshot(tree):
    return {file: file.read_bytes() for file in tree.rglob("*") if file.is_file()}


@pytest.mark.parametrize("layout", ["plain", "wrapped call", "CRLF"])
def test_the_patch_only_adds_at_most_20_lines_to_one_file_which_still_compiles(shell, layout):
    tree = make_tree(shell, LAYOUTS[layout], "++5.02c")
    (tree / FILE).chmod(0o640)
    before = snapshot(tree)
    shell.sidecar("patch", tree)

    after = snapshot(tree)
    old, new = (files.pop(tree / FILE).splitlines(keepends=True) for files in (before, after))
    changes = difflib.SequenceMatcher(None, old, new).get_opcodes()
    assert {change[0] for change in changes} == {"equal", "insert"}
    assert len(new) - len(old) <= 20
    assert len({line.endswith(b"\r\n") for line in new}) == 1
    assert after == before
    assert stat.S_IMODE((tree / FILE).stat().st_mode) == 0o640
    shell.run(tool("cc"), "-Wall", "-Wextra", "-Werror", "-I", tree / "include", "-c", tree / FILE)


def test_a_second_application_changes_nothing(shell):
    tree = make_tree(shell)
    shell.sidecar("patch", tree)
    once = snapshot(tree)
    assert "already" in shell.sidecar("patch", tree).stdout
    assert shell.sidecar("patch", tree, "--diff").stdout == ""
    assert snapshot(tree) == once


@pytest.mark.parametrize(
    "how",
    [
        {"version": "++4.03c"},
        {"version": "2.57b"},
        {"source": SOURCE.replace("afl-fuzz.h", "other.h")},
        {"source": SOURCE.replace("afl_fsrv_run_target", "run")},
        {"source": SOURCE + SOURCE.partition('.h"\n')[2]},
    ],
    ids=["too old", "not AFL++", "no include", "no call", "two calls"],
)
def test_an_unknown_tree_is_refused_untouched(shell, how):
    tree = make_tree(shell, **how)
    before = snapshot(tree)
    assert "left as it is" in shell.refuses("patch", tree)
    assert snapshot(tree) == before


def test_a_folder_without_the_sources_is_refused(shell):
    assert FILE in shell.refuses("patch", shell.folder)


@pytest.mark.parametrize("layout", ["plain", "CRLF", "no last newline"])
def test_git_applies_the_diff_with_the_same_result(shell, layout):
    tree = make_tree(shell, LAYOUTS[layout])
    before = snapshot(tree)
    shell.run("sh", "-c", "sidecar patch tree --diff > hook.diff")
    assert snapshot(tree) == before
    shell.run(tool("git"), "-C", tree, "apply", shell.folder / "hook.diff")
    applied = snapshot(tree)
    shell.sidecar("patch", make_tree(shell, LAYOUTS[layout]))
    assert snapshot(tree) == applied != before


@pytest.fixture(scope="module")
def patched():
    """Debian's AFL++ with the hook, unless SIDECAR_TEST_PATCHED_AFL names another."""
    if path := os.environ.get("SIDECAR_TEST_PATCHED_AFL"):
        return tool(path)
    script = Path(__file__).parents[2] / "scripts/build-patched-afl"
    # The lock is for pytest's other processes.
    done = subprocess.run([tool("flock"), script.parent, script], capture_output=True, text=True)
    if done.returncode == os.EX_UNAVAILABLE:
        pytest.skip("the Debian mirror serves no source of AFL++; set SIDECAR_TEST_PATCHED_AFL")
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def assert_exact(shell, runs):
    assert [run for run in runs if not run.is_paired or run.status != run.fate] == []
    assert [fuzzer["tap"] for fuzzer in shell.status()["fuzzers"]] == ["patch"]


def test_a_patched_fuzzer_gives_each_run_its_own_map_and_status(shell, programs, patched):
    target = programs.build("paired.c", "afl")
    runs = fuzz(shell, programs, patched, "--", target, "@@", hangs=True)
    assert_exact(shell, runs)
    assert count_trims(runs)
    assert {run.status for run in runs} == {"ok", "crash", "timeout"}


def test_a_patched_fuzzer_is_tapped_under_mopt_and_cmplog(shell, programs, patched):
    target, cmplog = build_with_cmplog(programs, patched)
    runs = fuzz(shell, programs, patched, "-L", 0, "-c", cmplog, "--", target, executions=5000)
    assert_exact(shell, runs)
    assert count_trims(runs)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="snapshots need x86-64")
def test_a_patched_fuzzer_runs_its_target_from_a_snapshot(shell, programs, patched):
    shell.files("seeds", *unsaved.SEEDS)
    plain, asan = (programs.build("unsaved.c", kind) for kind in ("afl", "asan-only"))
    fuzzer = [patched, *afl_fuzz(plain, "-s", 1, "-E", 600)[1:]]
    shell.sidecar("run", "--snapshot", "-w", asan, "--", *fuzzer)
    unsaved.assert_tap_found(shell)
    (fuzzer,) = shell.status()["fuzzers"]
    assert (fuzzer["engine"], fuzzer["stability"]) == ("snapshot", 100)


def test_the_mutator_is_silent_in_a_patched_fuzzer(shell, programs, patched):
    target = programs.build("paired.c", "afl", "-DLOOP")
    both = {"AFL_CUSTOM_MUTATOR_LIBRARY": installed_file(TAP)}
    assert_exact(shell, fuzz(shell, programs, patched, "--", target, env=both))


def test_a_patched_fuzzer_publishes_what_a_users_library_sends_itself(shell, programs, patched):
    sender = programs.build("fixer.c", "plain", "-shared", "-fPIC", "-DSEND")
    (shell.folder / "sent").touch()
    command = (patched, "--", programs.build("paired.c", "afl"), "sent")
    env = {"AFL_CUSTOM_MUTATOR_LIBRARY": str(sender)}
    assert_exact(shell, fuzz(shell, programs, *command, executions=500, env=env))


def test_the_hook_changes_nothing_of_what_the_fuzzer_does(shell, programs, patched):
    # With one seed, the first entry's inputs follow from -s alone. Later ones depend on timing.
    target = programs.build("paired.c", "afl", "-DLOOP")
    shell.files("seeds", SEEDS[0])
    ways = {
        "untapped": (patched, {}),
        "no-library": (patched, {"SIDECAR_TAP": "/no/such/tap.so"}),
        "no-campaign": (patched, {"SIDECAR_TAP": installed_file(TAP)}),
    }
    if version_of("afl-fuzz") == version_of(patched):
        ways["stock"] = ("afl-fuzz", {})
    journals = []
    for out, (fuzzer, env) in ways.items():
        options = ("-i", "seeds", "-o", out, "-s", 1, "-E", 100, "-t", 20000)
        done = shell.run(fuzzer, *options, "--", target, env=env)
        assert "sidecar:" not in done.stdout + done.stderr and queue_of(shell, out)
        journals.append(list(read_journal(shell.folder / "journal"))[:90])
        (shell.folder / "journal").unlink()
    assert journals == [journals[0]] * len(ways)
