"""A build is its executable and its libraries. Only its own program and surroundings fix a bug."""

import os
import shutil
from pathlib import Path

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


_CALLERS = """
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
volatile int sink;
static void width_of(const char *text, int scale) {
  int n = 0;
  while (text[n]) n++;
  sink = n * scale;
}
static void show(int room, int scale) {
  char *text = memcpy(calloc(room, 1), "abcd", 4);
  width_of(text, scale);
  free(text);
}
static void title(void) { show(TITLE); }
static void footer(void) { show(FOOTER); }
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  if (size && *data == 't') title();
  if (size && *data == 'f') footer();
  return 0;
}
"""
_SOUND = "5,1"


@pytest.fixture
def callers(programs, shell):
    def callers(title, footer):
        (source := shell.folder / "callers.c").write_text(_CALLERS)
        flags = ("-O0", f"-DTITLE={title}", f"-DFOOTER={footer}")
        install(programs.build(source, "asan", *LIBFUZZER, *flags), shell.folder / "t.asan")
        return shell.folder / "t.asan"

    return callers


@pytest.mark.parametrize("fault", ["4,1", "5,1<<30"], ids=["asan", "ubsan"])
def test_a_bug_stays_open_until_every_caller_is_mended(shell, callers, fault):
    inputs = shell.files("in", b"t", b"title", b"t.", b"t..", b"footer")
    (bug,) = shell.json("check", "-o", "out", "-w", callers(fault, fault), inputs, status=1)
    assert {each["callers"][1] for each in bug["reproducers"]} == {"title", "footer"}

    shell.sidecar("export", "out", bug["id"], "-o", "handed")
    half = callers(_SOUND, fault)
    shell.run("sh", "handed/reproduce.sh", half, status=1)
    said = shell.sidecar("repro", "out", bug["id"], "-w", half, status=1).stdout
    assert "this one still shows it" in said
    shell.sidecar("attach", "out", "--once")
    (bug,) = shell.bugs()
    assert bug["state"] == "open"
    assert {Path(bug[key]).read_bytes() for key in ("input", "smallest_input")} == {b"footer"}

    shell.sidecar("repro", "out", bug["id"], "-w", callers(_SOUND, _SOUND))
    shell.sidecar("attach", "out", "--once")
    assert states(shell) == {"width_of": "fixed"}


def test_a_cause_is_open_while_a_symptom_shows(shell, callers):
    inputs = shell.files("in", b"t", b"f")
    words = ("check", "-o", "out", "-w", callers("4,1", "5,1<<30"), inputs)
    cause, symptom = (bug["id"] for bug in shell.json(*words, status=1))
    shell.sidecar("merge", "out", cause, symptom)
    shell.sidecar("export", "out", cause, "-o", "handed")
    half = callers(_SOUND, "5,1<<30")
    assert symptom in shell.sidecar("repro", "out", cause, "-w", half, status=1).stdout
    shell.run("sh", "handed/reproduce.sh", half, status=1)
    shell.sidecar("attach", "out", "--once", "--fail-on-bug", status=1)
    (entry,) = shell.json("bugs", "out")
    assert (entry["id"], entry["state"], Path(entry["input"]).read_bytes()) == (cause, "open", b"f")


def test_a_muted_bug_that_is_fixed_and_returns_is_told_again(shell, callers):
    shell.files("out/default/queue", b".", b"t")
    shell.sidecar("attach", "out", "-w", callers("4,1", _SOUND), "--once")
    shell.sidecar("mute", "out", shell.bugs()[0]["id"])
    callers("4,2", _SOUND)
    assert "bug is back" not in shell.sidecar("attach", "out", "--once", "--fail-on-bug").stderr
    callers(_SOUND, _SOUND)
    assert "bug is fixed" in shell.sidecar("attach", "out", "--once").stderr
    assert states(shell) == {"width_of": "fixed"}
    callers("4,1", _SOUND)
    assert "bug is back" in shell.sidecar("attach", "out", "--once").stderr
    assert states(shell) == {"width_of": "open"}


_ORIGINS = """
#include <stdio.h>
#include <stdlib.h>
static char *decode_png(void) { return PNG; }
static char *decode_gif(void) { return malloc(1); }
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  char *pixel = size && *data == 'p' ? decode_png() : size ? decode_gif() : calloc(1, 1);
  if (*pixel) puts("bright");
  free(pixel);
  return 0;
}
"""


def test_each_origin_of_an_uninitialised_value_is_a_bug_and_is_fixed_by_itself(shell, programs):
    def build(png):
        (source := shell.folder / "origins.c").write_text(_ORIGINS)
        flags = (*LIBFUZZER, "-O0", f"-DPNG={png}")
        install(programs.build(source, "msan", *flags), shell.folder / "t.msan")
        return shell.folder / "t.msan"

    inputs = shell.files("in", *[b"p" * n for n in range(1, 6)], b"g")
    found = shell.json("check", "-o", "out", "-w", build("malloc(1)"), inputs, status=1)
    assert [bug["count"] for bug in found] == [5, 1]
    build("calloc(1,1)")
    shell.sidecar("attach", "out", "--once")
    assert [bug["state"] for bug in shell.bugs()] == ["fixed", "open"]


_ACCESSOR = """
#include <stddef.h>
volatile int sink;
static int pair(const char *p) { return p[0] << 8 | p[1]; }
static void width(const char *data) { sink = pair(data + 1); }
static void height(const char *data) { sink = pair(data + 2); }
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  if (size && *data == 'w') width(data);
  if (size && *data == 'h') height(data);
  return 0;
}
"""


def test_a_source_that_is_edited_after_the_build_neither_fixes_nor_opens_a_bug(shell, programs):
    (source := shell.folder / "pair.c").write_text(_ACCESSOR)
    build, inputs = shell.folder / "t.asan", shell.files("out/default/queue", b".", b"w", b"h")
    install(programs.build(source, "asan", *LIBFUZZER, "-O0"), build)
    found = shell.json("check", "-o", "out", "-w", build, inputs, status=1)
    assert [bug["called_from"].split()[0] for bug in found] == ["width", "height"]
    install(programs.build(source, "asan", *LIBFUZZER, "-O0", "-fPIC", "-DOTHER"), build)
    os.utime(build, (1, 1))
    shell.sidecar("attach", "out", "--once")
    assert {(b["id"], b["state"]) for b in shell.bugs()} == {(b["id"], "open") for b in found}
