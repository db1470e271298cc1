"""What happens around a real daemon: processes die or stop, rings go, and disks fill."""

import contextlib
import os
import random
import shutil
import signal
import socket
from pathlib import Path

import pytest
from support.campaigns import afl_fuzz
from support.checking import OWN_MAIN, processes_of
from support.faults import Witnessed, children, descendants, witness_build
from support.unsaved import SEEDS, assert_tap_found
from support.waiting import wait_for

RING_HEADER_AND_RANKS = 4096 + (2 << 20)


@pytest.fixture
def asan(programs):
    return witness_build(programs, "asan")


@pytest.fixture
def campaign(shell):
    with Witnessed(shell) as campaign:
        yield campaign


@pytest.fixture
def run(shell, programs):
    """Starts `sidecar run` with the real afl-fuzz."""
    shell.files("seeds", *SEEDS)
    plain, asan = (programs.build("unsaved.c", kind) for kind in ("afl", "asan-only"))
    ours, theirs = ("sidecar", "run", "-w", asan, "--no-spare"), afl_fuzz(plain, "-s", "1")
    return lambda *flags, env=None: shell.start(*ours, *flags, "--", *theirs, env=env)


class Disk:
    """tests/targets/full_disk.c"""

    def __init__(self, shell, programs, folder):
        self._switch = shell.folder / "full"
        self.environment = {
            "LD_PRELOAD": str(programs.build("full_disk.c", "plain", "-shared", "-fPIC")),
            "FULL_FOLDER": str(folder),
            "FULL_SWITCH": str(self._switch),
        }

    def fill(self, free=""):
        self._switch.with_suffix(".new").write_text(str(free))
        self._switch.with_suffix(".new").rename(self._switch)

    def clear(self):
        self._switch.unlink()


def wait_for_more_executions(shell, more=50):
    before = shell.wait_for_status(lambda now: now["executions"])["executions"]
    return shell.wait_for_status(lambda now: now["executions"] > before + more, "executions")


def fuzzer_of(run):
    (pid,) = (p for p in children(run.pid) if "afl-fuzz" in Path(f"/proc/{p}/comm").read_text())
    return pid


def wait_for_fuzzing(shell):
    """By the fuzzer's own input file, so with or without a daemon or a ring."""
    seen = set()

    def changed():
        with contextlib.suppress(FileNotFoundError):
            seen.add((shell.out / "default" / ".cur_input").stat().st_mtime_ns)
        return len(seen) >= 10

    wait_for(changed, "the fuzzer to go on")


def test_a_killed_fuzzer_leaves_no_ring_and_its_executions_are_checked(shell, run):
    running = run()
    daemon = shell.wait_for_status(lambda now: now["running"])["pid"]
    fuzzer = wait_for(lambda: shell.rings() and fuzzer_of(running))
    wait_for_more_executions(shell, 600)
    segments = [row.split() for row in Path("/proc/sysvipc/shm").read_text().splitlines()]
    os.kill(fuzzer, signal.SIGKILL)
    for _, segment, _, _, creator, *_ in segments:
        if creator == str(fuzzer):  # afl-fuzz's own, which it had no chance to remove
            shell.run("ipcrm", "-m", segment, status=None)

    assert running.wait() == 128 + signal.SIGKILL
    assert_tap_found(shell)
    assert shell.status()["backlog"] == 0
    assert not shell.rings() and not Path(f"/proc/{daemon}").exists()


def test_a_fuzzer_goes_on_beside_a_stopped_daemon_and_through_the_loss_of_its_ring(shell, run):
    running = run("--publish", "all", env={"SIDECAR_RING_KB": "4"})  # full after 100 executions
    daemon = wait_for_more_executions(shell, 1)["pid"]
    os.kill(daemon, signal.SIGSTOP)
    try:
        wait_for_fuzzing(shell)
        assert shell.json("status", "out")["running"]
    finally:
        os.kill(daemon, signal.SIGCONT)
    shell.wait_for_status(lambda now: now["shed"])

    def scribble(ring):
        with ring.open("r+b") as file:
            file.write(random.Random(1).randbytes(ring.stat().st_size))

    for harm in (Path.unlink, scribble):
        (ring,) = shell.rings()
        with ring.open("rb") as old:
            harm(ring)
            wait_for(lambda: not os.fstat(old.fileno()).st_nlink and shell.rings(), "a new ring")
        wait_for(lambda: len(shell.rings()) == 1)
        tapped = 2 + (harm is scribble)
        log = shell.out / "sidecar" / "daemon.log"
        wait_for(lambda: log.read_text().count("fuzzer tapped") == tapped)  # noqa: B023
        wait_for_more_executions(shell)

    shell.wait_for_bugs("new_pattern")
    assert running.stop() == 0
    assert "damaged ring removed" in log.read_text()
    assert shell.status()["executions"] < 1 << 32 and not shell.rings()


@pytest.mark.parametrize("part", ["records", "tally"])
def test_what_garbage_cost_a_ring_is_offered_again(shell, campaign, asan, part):
    campaign.tap.run(b"a", [4000])
    (ring,) = shell.rings()
    with ring.open("r+b") as file:
        # The tally follows `head`, which starts the first cache line after the origin.
        file.seek(RING_HEADER_AND_RANKS if part == "records" else 1152 + 8)
        file.write(b"\x7f" * 40)
    daemon = campaign.attach(asan)
    wait_for(lambda: "damaged ring removed" in daemon.output)
    wait_for(lambda: campaign.tap.run(b"a", [4000]) or campaign.functions() == ["bug_a"])
    assert shell.wait_for_status(lambda now: now["executions"])["executions"] < 10_000
    assert daemon.stop() == 0


def test_a_killed_forkserver_is_replaced_and_nothing_is_blamed(shell, campaign, asan):
    daemon = campaign.attach(asan, flags=["--timeout", "600000", "--jobs", "1"])

    def kill_server():
        (server,) = set(children(daemon.pid)) & set(processes_of(asan))
        os.kill(server, signal.SIGKILL)

    campaign.gate.touch()
    campaign.execute("..")
    (held,) = campaign.execute("G")
    campaign.execute(".a")
    wait_for(lambda: held in campaign.runs("asan"))
    kill_server()
    wait_for(lambda: campaign.runs("asan").count(held) == 2)
    campaign.gate.unlink()
    shell.wait_for_bugs("bug_a")

    shell.wait_for_status(lambda now: now["backlog"] == 0)
    for server in set(children(daemon.pid)) & set(processes_of(asan)):  # idle, this time
        os.kill(server, signal.SIGKILL)
    campaign.execute(".b")
    shell.wait_for_bugs("bug_b")
    campaign.wait_for_runs("asan")
    assert daemon.stop() == 0
    assert campaign.functions() == ["bug_a", "bug_b"]
    assert not shell.status()["warnings"] and not descendants(shell)


@pytest.mark.parametrize("together", [False, True], ids=["daemon", "daemon and forkserver"])
def test_what_a_build_starts_before_main_ends_after_a_kill(shell, campaign, programs, together):
    unruly = programs.build("unruly.c", "asan-only")
    daemon = campaign.attach(unruly, env={"HELPER": "1"})
    campaign.execute(".")
    shell.wait_for_status(lambda now: now["checked"])
    if together:
        daemon.send_signal(signal.SIGSTOP)
        for server in children(daemon.pid):
            os.kill(server, signal.SIGKILL)
    daemon.stop(signal.SIGKILL)
    if together:
        assert descendants(shell)
        campaign.finish(unruly)
    wait_for(lambda: not descendants(shell), "the helper to end", seconds=20)


@pytest.mark.parametrize("free", [0, ""], ids=["full", "quota"])
def test_a_full_disk_is_waited_out_and_is_no_bug(shell, programs, campaign, asan, free):
    disk = Disk(shell, programs, shell.out)
    manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)  # gets a beat for each step
    manager.bind("")
    manager.settimeout(90)
    told = {"NOTIFY_SOCKET": f"@{manager.getsockname()[1:].decode()}", "WATCHDOG_USEC": "4"}
    daemon = campaign.attach(asan, flags=["--timeout", "600000"], env=disk.environment | told)
    # The disk fills while a batch is under way whose later inputs abort if they cannot write.
    campaign.gate.touch()
    campaign.save("Gwwa")
    campaign.wait_for_runs("asan", {"G0"})
    disk.fill(free)
    campaign.gate.unlink()
    campaign.execute(".wb")
    with manager:
        while b"Cannot write" not in manager.recv(4096):
            pass
        for _ in range(5):  # enough steps for it to have tried again
            manager.recv(4096)
    if free == 0:
        assert "nearly full" in shell.sidecar("status", "out", env=disk.environment).stdout

    disk.clear()
    campaign.wait_for_runs("asan")
    shell.wait_for_status(lambda now: now["checked"] == len(campaign.sent))
    assert daemon.stop() == 0
    assert campaign.functions() == ["bug_a", "bug_b"]
    assert daemon.output.count("cannot write") == 1 >= daemon.output.count("nearly full")
    assert not list(shell.out.rglob(".*"))


def test_checks_go_on_where_the_log_may_not_grow(shell, programs, campaign, asan):
    disk = Disk(shell, programs, shell.out)
    daemon = campaign.attach(asan, flags=["--timeout", "600000"], env=disk.environment)
    campaign.gate.touch()
    campaign.execute("Ga")
    shell.wait_for_status(lambda now: now["patterns"] == 2)
    disk.fill(16 << 20)
    campaign.execute("b")
    wait_for(lambda: "nearly full" in daemon.output)
    campaign.gate.unlink()
    shell.wait_for_bugs("bug_a")
    assert shell.status()["patterns"] == 2
    disk.clear()
    shell.wait_for_bugs("bug_b")
    assert "cannot write" not in daemon.output


def test_a_fuzzer_goes_on_without_shared_memory_and_takes_what_room_comes(shell, programs, run):
    shm = Disk(shell, programs, "/dev/shm/fuzz-sidecar.")
    shm.fill(1 << 20)
    running = run(env=shm.environment)
    wait_for(lambda: "cannot make a ring" in running.output)
    wait_for_fuzzing(shell)
    assert shell.wait_for_status(lambda now: now["checked"] >= len(SEEDS))["executions"] == 0

    shm.fill(5 << 20)
    shell.wait_for_bugs("new_pattern")
    (ring,) = shell.rings()
    assert ring.stat().st_size == RING_HEADER_AND_RANKS + (2 << 20)
    assert running.stop() == 0
    assert running.output.count("cannot make a ring") == 1 and not shell.rings()


def remove_out(shell):
    """In one step, since those who write in it make `rm -r` fail."""
    shutil.rmtree(shell.out.rename(shell.folder / "removed"), ignore_errors=True)


def test_a_daemon_whose_out_is_removed_says_so_and_does_not_make_it_again(shell, campaign, asan):
    daemon = campaign.attach(asan)
    campaign.execute("a")
    shell.wait_for_bugs("bug_a")
    campaign.execute("bcdefg")
    wait_for(lambda: shutil.rmtree(shell.out, ignore_errors=True) or not shell.out.exists())
    assert daemon.wait() == 2
    assert "was removed" in daemon.output and "Traceback" not in daemon.output
    assert not shell.out.exists() and not shell.rings() and not descendants(shell)


def test_run_leaves_nothing_when_out_is_removed(shell, run):
    running = run()
    daemon = wait_for_more_executions(shell, 1)["pid"]
    fuzzer = fuzzer_of(running)
    # Held still, or it might die of the loss before its tap has made a ring that nobody reads.
    os.kill(fuzzer, signal.SIGSTOP)
    shutil.rmtree(shell.out.joinpath("sidecar").rename(shell.folder / "home"), ignore_errors=True)
    wait_for(lambda: not Path(f"/proc/{daemon}/fd/0").exists(), "the daemon to end")
    os.kill(fuzzer, signal.SIGCONT)
    wait_for(shell.rings, "the tap's next ring")
    remove_out(shell)
    running.stop()
    assert "Traceback" not in running.output
    assert not shell.out.exists() and not shell.rings()


def test_a_second_attach_is_refused_with_the_first_ones_pid(shell, campaign, asan):
    first = campaign.attach(asan)
    assert f"pid {first.pid} " in shell.refuses(*campaign.command(asan))
    campaign.execute("a")
    shell.wait_for_bugs("bug_a")
    assert first.stop() == 0


def test_a_replaced_or_added_build_is_given_the_saved_inputs(shell, programs, campaign, asan):
    path = Path(shutil.copy(asan, shell.folder))
    saved = campaign.save("...Ma")
    daemon = campaign.attach(path)
    shell.wait_for_bugs("bug_a")
    path.unlink()
    shutil.copy(witness_build(programs, "rebuilt"), path)
    campaign.wait_for_runs("rebuilt", saved)
    assert daemon.stop() == 0

    before = campaign.runs("rebuilt")
    campaign.finish(path, witness_build(programs, "msan", "msan"))
    assert set(campaign.runs("msan")) == saved
    assert campaign.functions() == ["bug_a", "undefined"]
    assert campaign.runs("rebuilt").count(".2") == before.count(".2")  # no sample of a proof


def test_unruly_targets_are_contained_and_the_daemon_goes_on(shell, campaign, programs):
    unruly = programs.build("unruly.c", "asan-only", *OWN_MAIN)
    daemon = campaign.attach(unruly, flags=["--timeout", "200", "--memory", "96"])
    campaign.execute("lzipsmfdewWPcC.H")
    status = shell.wait_for_status(lambda now: now["checked"] == len(campaign.sent))
    (build,) = status["builds"]
    # On a slow machine, the eater of memory may run out of time first.
    assert build["timeouts"] >= 4 and build["timeouts"] + build["out_of_memory"] == 5
    assert [(bug["function"], bug["count"]) for bug in shell.wait_for_bugs("overflow")] == [
        ("overflow", 3)
    ]
    servers = children(daemon.pid)
    snapshots = [each for server in servers for each in children(server)[:1]]
    assert set(descendants(shell)) <= {daemon.pid, *servers, *snapshots}
    assert daemon.stop() == 0
    assert not descendants(shell) and not (shell.out / "sidecar" / "scratch").exists()


@pytest.mark.parametrize("folder", ["records", "out"])
def test_a_recording_on_a_full_disk_stalls_no_fuzzer_and_doubles_no_work(
    shell, programs, run, folder
):
    shell.files("records")
    disk = Disk(shell, programs, shell.folder / folder)
    variables = {**disk.environment, "SIDECAR_RING_KB": "4"}
    fuzzing = run("--record", f"{folder}/recording", env=variables)
    wait_for_more_executions(shell)
    disk.fill(4 << 20)

    def written_at():
        with contextlib.suppress(FileNotFoundError):  # afl-fuzz makes it anew for each input
            return (shell.out / "default" / ".cur_input").stat().st_mtime_ns

    for _ in range(300):  # far more than the ring holds
        before = wait_for(written_at)
        wait_for(lambda before=before: written_at() not in (None, before))
    if folder == "records":
        shell.wait_for_status(lambda now: "The recording lacks" in "".join(now["warnings"]))
    disk.clear()
    wait_for_more_executions(shell)
    assert fuzzing.stop() == 0
    status, saved = shell.status(), len(list(shell.out.glob("default/*/id:*")))
    assert status["checked"] <= status["patterns"] + 2 * saved + 1
