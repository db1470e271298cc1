"""What has gone unchecked is said, and tells in the exit status. No crash of a fuzzer's is lost."""

import os
import shutil
import signal
import sys
from pathlib import Path

from support.campaigns import afl_fuzz
from support.waiting import wait_for

UNCHECKED = 4


def instance(shell, plain, *queue):
    folder = shell.files("out/default/queue", *queue).parent
    (folder / "cmdline").write_text(f"{plain}\n@@\n")
    return folder


def test_a_build_that_lacks_a_file_is_suspended_until_it_has_it(shell, programs):
    plain, asan = (
        programs.build("picky.c", "afl"),
        programs.build("picky.c", "asan-only", "-DFILES"),
    )
    work = shell.files("work")
    shell.files("seeds", b"H")
    command = afl_fuzz(plain, "-E", "10", seeds=shell.folder / "seeds")
    command[command.index("out")] = shell.out

    def run(*flags, status):
        words = ("env", "-C", work, "sidecar", "run", "-w", asan, *flags, "--", *command)
        return shell.run(*words, status=status)

    bare = run(status=0)
    assert 'saying "no table"' in bare.stderr
    assert "Not everything was checked: asan is suspended." in bare.stdout.splitlines()[-4:]
    run("--fail-on-bug", status=UNCHECKED)
    assert "asan is suspended" in shell.sidecar("bugs", "out").stdout
    shell.sidecar("attach", "out", "--once", status=UNCHECKED)

    daemon = shell.start("sidecar", "attach", "out")
    wait_for(lambda: "is suspended" in daemon.output)
    shell.files("work/data").joinpath("table").touch()
    (shell.folder / "above").touch()
    shell.wait_for_bugs("overflow")
    shell.wait_for_status(lambda now: not now["warnings"])


def test_a_build_of_another_program_is_in_doubt_but_still_checks(shell, programs):
    instance(shell, programs.build("picky.c", "afl"), b"a", b"u")
    done = shell.sidecar(
        "attach", "out", "-w", programs.build("odd.c", "asan"), "--once", status=UNCHECKED
    )
    assert "another program" in done.stdout and "asan is in doubt" in done.stdout.splitlines()[-1]
    assert [bug["function"] for bug in shell.bugs()] == ["add"]
    shell.sidecar("attach", "out", "--once", "--fail-on-bug", status=1)
    shell.sidecar("attach", "out", "--once", "--no-proof")


def test_a_saved_input_that_cannot_be_read_is_counted_and_tried_again(shell, programs):
    asan = programs.build("picky.c", "asan-only", "-DEMPTY")
    queue = instance(shell, "none", b"a", b"") / "queue"
    (queue / "loop").symlink_to("loop")
    with (queue / "huge").open("wb") as file:
        file.truncate(65 << 20)
    done = shell.sidecar("attach", "out", "-w", asan, "--once", status=UNCHECKED)
    assert "2 saved inputs could not be read" in done.stdout.splitlines()[-1]
    assert [bug["function"] for bug in shell.bugs()] == ["no_bytes"]
    said = shell.sidecar("check", "-w", asan, queue / "0000", queue / "huge", status=UNCHECKED)
    assert "huge was not checked" in said.stderr

    # Once, a file fails to open as it does when there are no descriptors left.
    program = (
        "import errno, sidecar.intake.folders as f, sidecar.cli.main as cli\n"
        "def fail(path, read=f.read_input, failed=set()):\n"
        "    if path not in failed:\n"
        "        failed.add(path); raise OSError(errno.EMFILE, 'Too many open files')\n"
        "    return read(path)\n"
        "f.read_input, f._RESCAN_SECONDS = fail, 0.1; cli.main()"
    )
    for name in ("loop", "huge"):
        (queue / name).unlink()
    (queue / "late").write_bytes(b"H")
    shell.start(sys.executable, "-c", program, "attach", "out")
    shell.wait_for_bugs("overflow")
    shell.wait_for_status(lambda now: not now["unread"])


_FRAGILE = """
#include <stdio.h>
#include <stdlib.h>
__attribute__((noinline)) void only_in_plain(void) {
#if !__has_feature(address_sanitizer) && !defined(FIXED)
  *(volatile int *)16 = 1;
#endif
  puts("");
}
__attribute__((noinline)) void everywhere(void) { *(volatile int *)16 = 1; }
int main(int argc, char **argv) {
  int byte = fgetc(fopen(argv[1], "r"));
  if (byte == 'P') only_in_plain();
  if (byte == 'E') everywhere();
  return 0;
}
"""


def test_every_crash_that_the_fuzzer_saved_is_listed(shell, programs):
    (source := shell.folder / "fragile.c").write_text(_FRAGILE)
    plain = shutil.copy(programs.build(source, "afl"), shell.folder / "t")
    crashes = instance(shell, plain, b"a", b"E") / "crashes"
    crashes.mkdir()
    for number, data in enumerate((b"E", b"P", b"Plain", b"once")):
        (crashes / f"id:{number:06},sig:11").write_bytes(data)
    shell.sidecar("attach", "out", "-w", programs.build(source, "asan-only"), "--once")

    def listed():
        return {b["function"]: (b["sanitizer"], b["kind"], b["state"]) for b in shell.bugs()}

    expected = {
        "everywhere": ("asan", "SEGV", "open"),
        "only_in_plain": ("none", "SEGV", "open"),
        None: ("none", "unrepeated-crash", "flaky"),
    }
    assert listed() == expected and len(shell.bugs()) == 3
    bugs = {bug["function"]: bug for bug in shell.bugs()}
    assert bugs["only_in_plain"]["count"] == 2 and Path(bugs[None]["input"]).read_bytes() == b"once"
    shell.sidecar("repro", "out", bugs["only_in_plain"]["id"], status=1)
    for form in ("html", "sarif"):
        assert bugs[None]["id"] in shell.sidecar("report", "out", "--format", form).stdout

    os.unlink(plain)
    shutil.copy(programs.build(source, "afl", "-DFIXED"), plain)
    shell.sidecar("attach", "out", "--once")
    assert listed() == expected | {"only_in_plain": ("none", "SEGV", "fixed")}


def test_hangs_go_last_are_shown_and_are_not_lost(shell, programs):
    instance(shell, "none", b".", *(b"t%d" % number for number in range(30)), b"H")
    asan = programs.build("odd.c", "asan")
    daemon = shell.start(
        "sidecar", "attach", "out", "-w", asan, "--timeout", "600", "--leaks", "off"
    )
    shell.wait_for_bugs("overflow")
    status = shell.wait_for_status(lambda now: now["builds"][0]["suspects"] >= 20)
    assert status["backlog"] >= 20 and "may hang" in "".join(status["warnings"])
    assert daemon.stop() == 0 and "saved inputs left" in daemon.output

    shell.sidecar("attach", "out", "--once", "--timeout", "10")
    (build,) = shell.status()["builds"]
    assert (build["checks"], build["timeouts"], build["backlog"]) == (32, 30, 0)


def test_a_build_that_only_hangs_has_checked_nothing(shell, programs):
    (source := shell.folder / "stuck.c").write_text(
        "int main(void) { for (volatile int i;;) i = 0; }"
    )
    flags = (
        "-w",
        programs.build(source, "asan-only"),
        "--timeout",
        "20",
        "--startup-timeout",
        "500",
    )
    queue = instance(shell, "none", b"a") / "queue"
    assert "on every input" in shell.sidecar("check", *flags, queue, status=UNCHECKED).stderr
    assert (
        "on every input"
        in shell.sidecar("attach", "out", *flags, "--once", status=UNCHECKED).stdout
    )


def test_a_run_that_was_started_with_an_ampersand_heeds_an_interrupt(shell, programs):
    shell.files("seeds", b"a")
    command = afl_fuzz(programs.build("picky.c", "afl"))
    words = (
        "sidecar",
        "run",
        "-w",
        programs.build("picky.c", "asan-only", "-DEMPTY"),
        "--",
        *command,
    )
    run = shell.start("env", "--ignore-signal=INT", *words)
    shell.wait_for_status(lambda now: now["executions"])
    assert run.stop(signal.SIGINT) == 0 and "checked →" in run.output
