"""A check runs as the fuzzer runs its target, and so does every later command, from any folder."""

import contextlib
import platform
import shutil
import signal
from pathlib import Path

import pytest
from support.campaigns import afl_fuzz
from support.checking import LIBFUZZER
from support.commands import Shell
from support.programs import tool
from support.waiting import wait_for

from sidecar.launch.processes import running

SECRETS = {"SERVICE_TOKEN": "hunter-two", "UNRELATED": "hunter-three"}


@pytest.fixture
def work(shell):
    """A shell in the fuzzer's folder. `shell` is one above it, and knows none of its variables."""
    (folder := shell.folder / "work").mkdir()
    shell.out = folder / "out"
    with contextlib.closing(Shell(folder)) as work:
        yield work


def kinds(shell):
    return {bug["function"]: bug["kind"] for bug in shell.bugs()}


def test_afl_surroundings_reach_the_checks_and_outlast_the_fuzzer(shell, work, programs):
    def library(name):
        built = programs.build("plugin.c", "plain", "-shared", "-fPIC", f"-Wl,-soname,{name}")
        return built, shutil.copy(built, work.files("lib") / name)

    library("libdevice.so")
    flags = ("-DFILES", "-DVARIABLES", "-DPRELOADED", '-DSUFFIX=".png"', "-DLINKED")
    flags += (library("liblicence.so")[0],)
    plain, asan = (programs.build("picky.c", kind, *flags) for kind in ("afl", "asan-only"))
    for name in ("data/table", "../above", "state"):
        (work.folder / name).parent.mkdir(exist_ok=True)
        (work.folder / name).write_text("the fuzzer's")
    work.files("seeds", b"a", b"Hello", b"Longer than eight")
    variables = {
        "AFL_PRELOAD": "lib/libdevice.so",
        "LD_LIBRARY_PATH": "lib",
        "FLAVOUR": "mint",
        "AFL_TARGET_ENV": "DIALECT=old",
        "AFL_CRASH_EXITCODE": "42",
        **SECRETS,
    }
    command = afl_fuzz(plain, "-e", "png", "-G", "8", "-E", "20", "-s", "1")
    work.sidecar("run", "-w", asan, "--no-spare", "--", *command, env=variables)
    bug = next(each for each in shell.bugs() if each["function"] == "overflow")
    assert (work.folder / "state").read_text() == "the fuzzer's"
    assert not (work.folder / "litter").exists()
    stored = b"".join(f.read_bytes() for f in work.out.glob("sidecar*/**/*") if f.is_file())
    assert b"hunter-" not in stored

    assert "heap-buffer-overflow" in shell.run("sh", "-c", bug["reproduce"], status=1).stderr
    shell.sidecar("repro", work.out, bug["id"], status=1)
    assert "→ 1 byte" in shell.sidecar("minimize", work.out, bug["id"]).stdout
    tool("gdb")
    assert (
        " in overflow " in shell.sidecar("repro", work.out, bug["id"], "--gdb", status=None).stdout
    )
    work.files("out/default/queue", b"U", b"E")
    shell.sidecar("attach", work.out, "--once")
    overflows = dict.fromkeys(("overflow", "underflow"), "heap-buffer-overflow")
    assert kinds(shell) == {**overflows, "give_notice": "exit"}


def test_libfuzzer_surroundings_reach_the_checks_and_outlast_the_fuzzer(shell, work, programs):
    flags = ("-DOPTIONS", "-DEMPTY", "-DFILES")
    plain = programs.build("picky.c", "plain", *LIBFUZZER, *flags)
    asan = programs.build("picky.c", "asan-only", *LIBFUZZER, *flags)
    work.files("data").joinpath("table").touch()
    (shell.folder / "above").touch()
    work.files("corpus", b"H", b"Longer than eight")
    command = (plain, "--mode=x", "-max_len=8", "-runs=0", "corpus")
    work.sidecar(
        "run", "-o", "out", "-w", asan, "--", *command, "-ignore_remaining_args=1", "-depth=2"
    )
    assert kinds(shell).keys() == {"overflow", "no_bytes"}
    for bug in shell.bugs():
        assert f" in {bug['function']} " in shell.run("sh", "-c", bug["reproduce"], status=1).stderr

    work.files("corpus", b"U", b"Longer still")
    shell.sidecar("attach", work.out, "--once")
    assert kinds(shell).keys() == {"overflow", "no_bytes", "underflow"}


@pytest.mark.parametrize("found", ["running", "between jobs", "between starts"])
def test_a_libfuzzer_that_something_else_started_tells_its_own_surroundings(
    shell, work, programs, found
):
    plain = programs.build("picky.c", "libfuzzer", "-DOPTIONS", "-DVARIABLES")
    asan = programs.build("picky.c", "asan-only", *LIBFUZZER, "-DOPTIONS", "-DVARIABLES")
    work.files("corpus", b"H")
    script = f'eval "$(sidecar env out)" && exec {plain} --mode=x -depth=2 -only_ascii=1 -max_len=1'
    variables = {"DIALECT": "old", "FLAVOUR": "mint"}

    def start():
        return work.start("sh", "-c", f"{script} -fork=1 -ignore_crashes=1 corpus", env=variables)

    if found == "between starts":
        work.run("sh", "-c", f"{script} -runs=0 corpus", env=variables)
    else:
        fuzzer = start()
    if found == "between jobs":
        wait_for(shell.rings)
        fuzzer.send_signal(signal.SIGSTOP)
        wait_for(lambda: running(str(plain)) == [fuzzer.pid], "its job to end")
    daemon = shell.start("sidecar", "attach", work.out, "-w", asan)
    wait_for(lambda: "fuzzer tapped" in daemon.output)
    if found == "between starts":
        start()
    elif found == "between jobs":
        wait_for(lambda: "build starts again" in daemon.output, "the surroundings to be taken")
        fuzzer.send_signal(signal.SIGCONT)
    shell.wait_for_bugs("overflow")


_CAPITALS = """
#include <ctype.h>
#include <stddef.h>
void *afl_custom_init(void *afl, unsigned seed) { return "state"; }
void afl_custom_deinit(void *state) {}
size_t afl_custom_post_process(void *state, char *data, size_t size, char **out) {
  *out = data;
  data[0] = data[0] == 'U' ? '.' : toupper(data[0]);
  return size;
}
"""


def ended_instance(shell, target, variables, *options):
    folder = shell.files("out/default/queue").parent
    words = " ".join(f"'{word}'" for word in ("afl-fuzz", *options, "-o", "out", "--", *target))
    lines = "".join(f"{name}={value}\n" for name, value in variables.items())
    (folder / "fuzzer_setup").write_text(
        f"# environment variables:\n{lines}# command line:\n{words}\n"
    )
    (folder / "cmdline").write_text("".join(f"{word}\n" for word in target))
    return folder


def test_saved_inputs_are_checked_as_a_post_processor_delivered_them(shell, programs):
    (source := shell.folder / "capitals.c").write_text(_CAPITALS)
    library = programs.build(source, "plain", "-shared", "-fPIC")
    variables = {"AFL_CUSTOM_MUTATOR_LIBRARY": library, "AFL_INPUT_PLACEHOLDER": "%%"}
    plain = programs.build("picky.c", "afl")
    queue = ended_instance(shell, (plain, "a@@b", "%%"), variables, "-r", "5", "-G", "8") / "queue"
    for number, data in enumerate((b"h", b"U", b"longer than eight")):
        (queue / f"id:{number:06},orig:seed").write_bytes(data)
    asan = programs.build("picky.c", "asan-only", "-DEMPTY")
    shell.sidecar("attach", "out", "-w", asan, "--once")
    assert kinds(shell).keys() == {"overflow"}

    (queue / "id:000003,orig:seed").touch()
    ended_instance(shell, (plain, "a@@b", "%%"), {**variables, "AFL_PYTHON_MODULE": "missing"})
    assert "does not run outside afl-fuzz" in shell.sidecar("attach", "out", "--once").stderr
    assert "no_bytes" in kinds(shell)


def test_check_gives_each_file_its_own_extension(shell, programs):
    asan = programs.build("picky.c", "asan-only", '-DSUFFIX=".png"')
    (shell.folder / "a.png").write_bytes(b"H")
    (shell.folder / "b.txt").write_bytes(b"U")
    (bug,) = shell.json("check", "-o", "out", "-w", asan, "a.png", "b.txt", "--", "@@", status=1)
    assert " in overflow " in shell.run("sh", "-c", bug["reproduce"], status=1).stderr
    assert (
        "not a picture" in shell.sidecar("check", "-w", asan, "b.txt", "--", "@@", status=4).stderr
    )


_DRIVEN = """
#include <stddef.h>
#include <stdlib.h>
static char *volatile table;
int LLVMFuzzerRunDriver(int *, char ***, int (*)(const char *, size_t));
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  volatile char entry = table && size && *data == 'H' ? table[8] : 0;
  return 0;
}
int main(int argc, char **argv) {
  table = calloc(8, 1);
  return LLVMFuzzerRunDriver(&argc, &argv, LLVMFuzzerTestOneInput);
}
"""


def test_a_tap_that_sees_nothing_is_named_and_the_drivers_main_still_runs(shell, programs):
    (source := shell.folder / "driven.c").write_text(_DRIVEN)
    runtime = shell.run("clang-19", "-print-runtime-dir").stdout.strip()
    (archive,) = Path(runtime).parent.glob(f"*/libclang_rt.fuzzer_no_main-{platform.machine()}.a")
    flags = ("-fsanitize=fuzzer-no-link", archive, "-lstdc++")
    tap = shell.run("sidecar-cc", "--print-tap-flags").stdout.split()
    plain, asan = (
        programs.build(source, "plain", *flags, *tap),
        programs.build(source, "asan-only", *flags),
    )
    done = shell.sidecar(
        "run", "-o", "out", "-w", asan, "--", plain, "-runs=9", shell.files("in", b"H")
    )
    assert "seen no execution" in done.stderr and "LLVMFuzzerRunDriver" in done.stderr
    assert kinds(shell) == {"LLVMFuzzerTestOneInput": "heap-buffer-overflow"}
