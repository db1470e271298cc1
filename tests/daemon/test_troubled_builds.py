"""A daemon beside builds that fail on everything, die slowly, or cannot see their libraries."""

import resource

from support.campaigns import with_builds
from support.layers import layered_msan_build


def save(shell, *contents):
    """Adds to the queue of an afl-fuzz instance that is not running."""
    queue = shell.out / "default" / "queue"
    queue.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(contents, len(list(queue.iterdir()))):
        (shell.folder / "entry").write_bytes(content)
        (shell.folder / "entry").rename(queue / f"id:{number:06},orig:seed")


def attach(*builds, flags=()):
    return ["sidecar", "attach", "out", *with_builds(*builds), *flags, "--", "@@"]


def suspensions(status):
    return {build["name"]: build["suspended"] for build in status["builds"]}


def test_a_build_that_fails_on_every_input_is_suspended_and_the_others_go_on(programs, shell):
    msan = layered_msan_build(programs, shell.folder, inner="plain")
    save(shell, *(b".%d" % number for number in range(40)))
    daemon = shell.start(*attach(programs.build("faults.c", "asan"), msan), env={"ALWAYS": "1"})
    shell.wait_for_status(lambda status: suspensions(status).get("msan"), "the suspension")

    save(shell, b"H")
    bugs = shell.wait_for_bugs("overflow")
    assert sorted(bug["function"] for bug in bugs) == ["decode", "overflow"]
    suspended = suspensions(shell.status())
    assert suspended["asan"] is None
    assert "fails on every input" in suspended["msan"] and "instrumented" in suspended["msan"]
    assert daemon.stop() == 0
    assert daemon.output.count("warning build msan is suspended") == 1


def test_a_report_outranks_the_timeout_of_a_process_that_is_slow_to_die(programs, shell):
    save(shell, b".", b"H")
    command = attach(programs.build("lingering.c", "asan"), flags=("--once", "--timeout", "100"))
    shell.run(*command, env={"CORE_LOG": str(shell.folder / "limit")})
    (bug,) = shell.bugs()
    assert (bug["kind"], bug["state"]) == ("heap-buffer-overflow", "open")
    assert [build["timeouts"] for build in shell.status()["builds"]] == [0]
    # At a limit of 1 the kernel starts no handler. No process may raise its hard limit.
    allowed = {"1"} if resource.getrlimit(resource.RLIMIT_CORE)[1] else {"0", "1"}
    assert (shell.folder / "limit").read_text() in allowed


def test_an_msan_bug_names_only_the_uninstrumented_libraries_however_deep(programs, shell):
    save(shell, b".", b"Z")
    shell.run(*attach(layered_msan_build(programs, shell.folder, inner="plain"), flags=["--once"]))
    (bug,) = shell.bugs()
    assert (bug["kind"], bug["function"]) == ("use-of-uninitialized-value", "decode")
    (note,) = bug["notes"]
    assert "libinner.so" in note and "libouter" not in note and "libc." not in note
