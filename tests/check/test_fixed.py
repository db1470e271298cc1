"""A build is its executable and its libraries. Only its own program and surroundings fix a bug."""

import shutil

import pytest
from support.checking import LIBFUZZER
from support.waiting import wait_for

_HARNESS = """
#include <stddef.h>
#include <stdlib.h>
#ifdef LIBRARY
int parse_regex(const char *data, size_t size) { return size && *data == 'K' ? data[size] : 0; }
int decode_text(const char *data, size_t size) { return size ? *data : 0; }
#else
static int NAME(const char *data, size_t n) { return n && *data == 'K' ? data[n - BY] : 0; }
#endif
volatile int sink;
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  if (!getenv("CAREFUL_MODE")) sink = NAME(data, size);
  return 0;
}
"""


def states(shell):
    return {bug["function"]: bug["state"] for bug in shell.bugs()}


def install(program, path):
    shutil.copy(program, path.with_suffix(".new"))
    path.with_suffix(".new").rename(path)


@pytest.fixture
def harness(programs, shell):
    def harness(name, *flags, file="fuzz.c"):
        (source := shell.folder / file).write_text(_HARNESS)
        return programs.build(source, "asan-only", *LIBFUZZER, f"-DNAME={name}", *flags)

    return harness


@pytest.mark.parametrize("linked", [True, False], ids=["linked", "opened"])
def test_a_rebuilt_library_is_noticed(shell, programs, linked):
    def library(*flags):
        flags = ("-shared", "-fPIC", "-Wl,-soname,libplugin.so", *flags)
        return programs.build("plugin.c", "asan-only", *flags)

    path = shell.folder / "libplugin.so"
    install(library(), path)
    flags = ("-DLINKED", library(), "-Wl,-rpath,$ORIGIN") if linked else ()
    host = shutil.copy(programs.build("host.c", "asan-only", *flags), shell.folder)
    shell.files("out/default/queue", b".", b"H")
    daemon = shell.start("sidecar", "attach", "out", "-w", host, "--", "@@")
    shell.wait_for_bugs("read_row")

    install(library("-DFIXED"), path)
    wait_for(lambda: states(shell) == {"read_row": "fixed"})
    assert daemon.stop() == 0
    install(library(), path)
    shell.sidecar("attach", "out", "--once")
    assert states(shell) == {"read_row": "open"}


def test_another_program_fixes_nothing(shell, harness):
    (bug,) = shell.json(
        "check",
        "-o",
        "out",
        "-w",
        harness("parse_regex", "-DBY=0"),
        shell.files("in", b"K"),
        status=1,
    )
    other = harness("decode_text", "-DBY=1")
    assert "another program" in shell.sidecar("attach", "out", "-w", other, "--once").stderr
    (still,) = shell.bugs()
    assert still["state"] == "open" and "another program" in still["notes"][-1]
    assert "proves no fix" in shell.sidecar("repro", "out", bug["id"], "-w", other, status=4).stdout

    mended = harness("parse_regex", "-DBY=1", file="mended.c")
    shell.sidecar("attach", "out", "-w", mended, "--once")
    assert states(shell) == {"parse_regex": "fixed"}


def test_another_harness_of_the_same_library_fixes_nothing(shell, harness):
    regex, text = (
        harness(n, "-DLIBRARY", "-O0", file=f"{n}.c") for n in ("parse_regex", "decode_text")
    )
    shell.sidecar("check", "-o", "out", "-w", regex, shell.files("in", b"K"), status=1)
    shell.sidecar("attach", "out", "-w", text, "--once")
    assert states(shell) == {"parse_regex": "open"}


def test_a_rebuild_in_other_surroundings_is_replayed_in_those_of_the_bug(shell, harness):
    build = shell.folder / "t.asan"
    install(harness("parse_regex", "-DBY=0"), build)
    shell.sidecar("check", "-o", "out", "-w", build, shell.files("in", b"K"), status=1)
    install(harness("parse_regex", "-DBY=0", "-O0"), build)
    shell.sidecar("attach", "out", "--once", env={"CAREFUL_MODE": "1"})
    (bug,) = shell.bugs()
    assert bug["state"] == "open" and "CAREFUL_MODE" not in bug["reproduce"]


def test_a_build_that_lacks_the_sanitizer_fixes_nothing(shell, programs):
    build = shell.folder / "t.asan"
    install(programs.build("odd.c", "asan"), build)
    shell.sidecar("check", "-o", "out", "-w", build, shell.files("in", b"u"), status=1)
    install(programs.build("odd.c", "asan-only", "-DTHREAD"), build)
    shell.sidecar("attach", "out", "--once")
    assert states(shell) == {"add": "open"}
