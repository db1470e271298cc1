"""Campaigns that `sidecar run` did not start: attach, env, scripts, and what status offers."""

import os
import shlex
import shutil
import signal

import pytest
from support.campaigns import afl_fuzz
from support.commands import AFL_ENVIRONMENT
from support.unsaved import SEEDS, assert_tap_found, fuzzers, saved_inputs
from support.waiting import wait_for

# Trimming replaces saved inputs, and these tests count them.
UNTRIMMED = {"AFL_DISABLE_TRIM": "1"}


@pytest.fixture
def asan(programs):
    return programs.build("tabled.c", "asan-only", "-DFRAGILE")


@pytest.fixture
def fuzzer(shell, programs):
    """A shell line that fuzzes in work/, with every path relative. Our commands run above it."""
    shell.files("work/seeds", *SEEDS)
    shell.files("work/tables", b"table")
    shutil.copy(programs.build("tabled.c", "afl", "-DFRAGILE"), shell.folder / "work" / "target")

    def line(*options, seeds="seeds", out="../out", table="tables/0000"):
        words = afl_fuzz("./target", *options, args=(f"--table={table}", "@@"), seeds=seeds)
        words[words.index("-o") + 1] = str(out)
        return f"cd work && exec {shlex.join(words)}"

    return line


def start(shell, line, env=None):
    return shell.start("bash", "-c", line, env={**UNTRIMMED, **(env or {})})


def wait_for_crash(shell, instance):
    wait_for(lambda: list(shell.out.glob(f"{instance}/crashes/id:*")), f"a crash of {instance}")


def snapshot(*folders):
    paths = (path for folder in folders for path in (folder, *folder.rglob("*")))
    return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in paths}


def assert_each_saved_input_was_checked_once(shell):
    status = shell.status()
    assert (status["checked"], status["backlog"]) == (len(saved_inputs(shell)), 0)
    (bug,) = shell.bugs()
    assert (bug["function"], bug["plain_crashes"]) == ("fragile", True)
    assert bug["count"] == len(saved_inputs(shell, "crashes*"))


def test_once_checks_every_instance_of_a_running_campaign_and_changes_none(shell, fuzzer, asan):
    shell.files("work/others", b"0010 only two has this")
    running = [
        start(shell, fuzzer("-M", "one")),
        start(shell, fuzzer("-S", "two", seeds="others")),
    ]
    for process, name in zip(running, ("one", "two"), strict=True):
        wait_for_crash(shell, name)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
    before = snapshot(shell.out / "one", shell.out / "two", shell.folder / "work")

    done = shell.sidecar("attach", "out", "-w", asan, "--once", "--fail-on-bug", status=1)
    assert "fragile" in done.stdout
    assert snapshot(shell.out / "one", shell.out / "two", shell.folder / "work") == before
    status = shell.status()
    assert (status["checked"], status["backlog"]) == (len(saved_inputs(shell)), 0)
    assert [(f["name"], f["running"], f["tapped"]) for f in status["fuzzers"]] == [
        ("one", True, False),
        ("two", True, False),
    ]


def test_attach_follows_a_new_instance_and_a_resume_and_counts_nothing_twice(shell, fuzzer, asan):
    first = start(shell, fuzzer("-S", "one", "-s", "1"))
    wait_for_crash(shell, "one")
    daemon = shell.start("sidecar", "attach", "out", "-w", asan)
    shell.wait_for_bugs("fragile")
    assert first.stop() == 0

    shell.files("work/seeds", b"0000 only the new instance has this")
    later = [
        start(shell, fuzzer("-S", "one", "-s", "2", seeds="-")),
        start(shell, fuzzer("-S", "two", "-s", "3")),
    ]
    wait_for(lambda: list(shell.out.glob("one/crashes.*/id:*")), "the renamed folder")
    wait_for_crash(shell, "two")
    # After a fast resume, afl-fuzz does not save its old crash again.
    wait_for(lambda: "ready to roll" in later[0].output, "the resume")
    assert [process.stop() for process in later] == [0, 0]
    shell.wait_for_status(lambda now: now["checked"] >= len(saved_inputs(shell)))
    assert daemon.stop() == 0
    assert_each_saved_input_was_checked_once(shell)

    # The campaign has ended, so where it ran is no longer to be had from its processes.
    shell.sidecar("attach", "out", "-w", asan, "--once")
    assert_each_saved_input_was_checked_once(shell)


def test_once_finds_the_arguments_and_old_crashes_of_a_campaign_that_has_ended(shell, fuzzer, asan):
    for how in ({}, {"seeds": "-"}):
        shell.run("bash", "-c", fuzzer("-s", "1", "-E", "500", out="out", **how), env=UNTRIMMED)
    shell.out = shell.folder / "work" / "out"
    shutil.rmtree(shell.out / "default" / "crashes")
    assert saved_inputs(shell, "crashes.*")
    shell.sidecar("attach", "work/out", "-w", asan, "--once")
    assert_each_saved_input_was_checked_once(shell)


def test_the_commands_that_status_prints_work_when_pasted(shell, fuzzer, asan):
    private = {"AFL_TMPDIR": str(shell.files("it's private"))}
    untapped = start(shell, fuzzer("-M", "main", "-T", "it's mine"), private)
    daemon = shell.start("sidecar", "attach", "out", "-w", asan, "--no-spare")
    shell.wait_for_status(lambda now: now["checked"] and fuzzers(now)["main"]["running"])

    # As by somebody who has not put the command on PATH.
    ours, bare = shutil.which("sidecar"), {"PATH": os.defpath}
    said = shell.run(ours, "status", "out", env=bare).stdout
    assert "saved inputs only" in said
    lines = said.splitlines()
    add = lines[lines.index("To add a tapped secondary:") + 1]
    resume = lines[lines.index("To resume main tapped, after stopping it:") + 1]
    assert all(f"{name}=1" in resume for name in (*AFL_ENVIRONMENT, *UNTRIMMED))

    def paste(line, name):
        process = shell.start("bash", "-c", line, env=bare)

        def is_tapped(now):
            assert process.poll() is None
            return fuzzers(now).get(name, {}).get("executions")

        return fuzzers(shell.wait_for_status(is_tapped, name))

    now = paste(add, "tapped1")
    assert (now["main"]["tapped"], now["tapped1"]["tapped"]) == (False, True)
    shell.wait_for_bugs("new_pattern")
    assert_tap_found(shell)

    assert untapped.stop() == 0
    now = paste(resume, "main")
    assert now["main"]["tapped"] and not now["main"]["commands"]
    assert "'-M' 'main'" in (shell.out / "main" / "fuzzer_setup").read_text()
    assert shell.daemon_pid() == daemon.pid


def tapped(line):
    return f'eval "$(sidecar env out)" && {line}'


def test_a_fuzzer_tapped_by_env_may_end_before_any_daemon_starts(shell, fuzzer, asan):
    shell.run("bash", "-c", tapped(fuzzer("-s", "1", "-E", "600", out=shell.out)))
    assert len(shell.rings()) == 1
    shell.run("sh", "-c", 'cd work && exec sidecar attach ../out -w "$0" --once', asan)
    assert_tap_found(shell)
    assert shell.status()["executions"] >= 500 and not shell.rings()


def test_fuzzers_tapped_by_env_and_the_daemon_come_and_go_in_any_order(shell, fuzzer, asan):
    def executions(now, name):
        return fuzzers(now).get(name, {}).get("executions") or 0

    attach = ("sidecar", "attach", "out", "-w", asan, "--no-spare")
    daemon = shell.start(*attach)
    shell.wait_for_status(lambda now: "waits to learn" in "".join(now["warnings"]))
    one = start(shell, tapped(fuzzer("-M", "one", out=shell.out)))
    shell.wait_for_bugs("new_pattern")
    assert_tap_found(shell)
    assert daemon.stop(signal.SIGTERM) == 0

    two = start(shell, tapped(tapped(fuzzer("-S", "two"))))
    alone = shell.wait_for_status(lambda now: fuzzers(now).get("two", {}).get("running"))
    assert all(each["tapped"] for each in alone["fuzzers"])
    wait_for(lambda: "ready to roll" in two.output, "the dry run")
    assert "without a daemon" in "".join(alone["warnings"])
    assert one.stop() == 0

    daemon = shell.start(*attach)
    now = shell.wait_for_status(lambda now: executions(now, "two"))
    assert executions(now, "one") > executions(alone, "one")
    assert two.stop() == daemon.stop() == 0
    assert shell.status()["lost"] == 0 and not shell.rings()


def test_run_taps_a_scripts_fuzzers_and_takes_their_present_arguments(shell, fuzzer, asan):
    # An earlier try, whose arguments made the target do nothing.
    shell.run("bash", "-c", fuzzer("-S", "old", "-E", "1", table="absent"))
    main, secondary = (fuzzer(*role, "-s", "1", "-E", "600") for role in (("-Mone",), ("-Stwo",)))
    script = shell.folder / "afl-fuzz-all"
    script.write_text(f"#!/bin/sh\n({main}) &\n({secondary}) &\nwait\nexit 7\n")
    script.chmod(0o755)

    assert "-o" in shell.refuses("run", "-w", asan, "--", script)
    shell.sidecar("run", "-o", "out", "-w", asan, "--no-spare", "--", script, status=7)
    assert_tap_found(shell)
    now = fuzzers(shell.status())
    assert now["one"]["executions"] >= 500 and now["two"]["executions"] >= 500
    assert shell.daemon_pid() is None and not shell.rings()


def test_the_place_where_a_campaign_ran_is_remembered(shell, fuzzer, asan):
    # Nothing in this command leads back to work/ once the fuzzer has ended.
    line = fuzzer("-s", "1", "-E", "300", out=shell.out)
    shell.run("bash", "-c", line.replace("exec", f"exec sidecar run -w {asan} --no-spare --"))
    before = shell.status()["checked"]
    shell.sidecar("attach", "out", "-w", asan, "--once")
    assert shell.status()["checked"] == before
    assert f"--table={shell.folder}/work/" in (shell.out / "sidecar-asan" / "cmdline").read_text()


def test_an_instance_counts_as_running_during_its_dry_run(shell, fuzzer, asan):
    process = start(shell, fuzzer(out=shell.out))
    wait_for(lambda: list(shell.out.glob("default/fuzzer_stats")), "the dry run")
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    (shell.out / "default" / "fuzzer_stats").unlink()  # as it is until the dry run has ended
    shell.sidecar("attach", "out", "-w", asan, "--once")
    assert fuzzers(shell.status())["default"]["running"]
    assert f"--table={shell.folder}/work/" in (shell.out / "sidecar-asan" / "cmdline").read_text()


def test_attach_refuses_a_folder_that_is_no_campaign(shell, fuzzer, asan):
    shell.run("bash", "-c", fuzzer("-E", "1"))
    assert "Give the folder above" in shell.refuses("attach", "out/default", "-w", asan)
    assert "does not exist" in shell.refuses("attach", "absent", "-w", asan, "--once")
    assert "no afl-fuzz instance" in shell.refuses("attach", "work", "-w", asan, "--once")
    assert not (shell.folder / "work" / "sidecar").exists()
