"""Past each limit of docs/limits.md there is a count or a message, and the daemon goes on."""

import contextlib
import resource
import signal
import sys

import pytest
from support.faults import Witnessed, witness_build
from support.tap import Tap
from support.waiting import wait_for

from sidecar.store.database import Database
from sidecar.store.progress import MAX_ENDED_FUZZERS, OTHER_FUZZERS, Progress, TapRecord


@pytest.fixture
def asan(programs):
    return witness_build(programs, "asan")


@pytest.fixture
def campaign(shell):
    with Witnessed(shell) as campaign:
        yield campaign


def attach_with(campaign, change, *builds):
    """A daemon in which a limit that takes too long to reach has been lowered."""
    program = f"import sidecar.cli.commands.attach, sidecar.cli.main as cli; {change}; cli.main()"
    words = campaign.command(*builds)
    return campaign.shell.start(sys.executable, "-c", program, *words, env=campaign.environment)


def test_a_full_log_refuses_with_a_count_and_asks_again_once_it_has_room(shell, campaign, asan):
    flags = ["--max-backlog", "1", "--timeout", "600000", "--jobs", "1"]
    campaign.gate.touch()
    campaign.save("G")
    daemon = campaign.attach(asan, flags=flags)
    campaign.execute("." * 512, size=4096)
    status = shell.wait_for_status(lambda now: now["backlog"] + now["refused"] == 513)
    assert 0 < status["refused"] < 256 and "--max-backlog" in "".join(status["warnings"])
    assert daemon.output.count("the owed log is full") == 1

    def bug():
        """Each stretch of its edges is well known."""
        campaign.tap.run(b"a", (1, 10, 18, 100))

    bug()
    shell.wait_for_status(lambda now: now["refused"] == status["refused"] + 1)
    saved = campaign.save("b")

    daemon.stop(signal.SIGKILL)
    campaign.gate.unlink()
    daemon = campaign.attach(asan, flags=flags)
    wait_for(lambda: "has room again" in daemon.output)
    wait_for(lambda: bug() or "bug_a" in campaign.functions(), "the refused pattern")
    assert saved <= set(campaign.runs("asan"))


def test_the_space_that_every_build_has_passed_is_given_back(shell, campaign, asan):
    campaign.gate.touch()
    campaign.save("G")
    campaign.attach(asan, flags=["--timeout", "600000", "--jobs", "1"])
    for sent in range(12, 97, 12):
        campaign.execute("." * 12, size=1 << 20)
        shell.wait_for_status(lambda now, sent=sent: now["patterns"] == sent)
    store = campaign.campaign.store
    assert store.stat().st_size > 80 << 20
    campaign.gate.unlink()
    wait_for(lambda: store.stat().st_size < 40 << 20, "the store to shrink")
    campaign.wait_for_runs("asan")


def test_inputs_past_the_size_limits_are_counted(shell, campaign, asan):
    campaign.execute("a", size=4 << 20)
    campaign.execute("b", size=(4 << 20) + 1)
    campaign.save(".")
    with (shell.out / "default" / "queue" / "id:huge").open("wb") as file:
        file.truncate((64 << 20) + 1)
    campaign.finish(asan, status=4)
    status = shell.status()
    assert status["oversize"] == 2 and "size limits" in "".join(status["warnings"])
    assert campaign.functions() == ["bug_a"]


def test_a_flood_of_bugs_is_counted_and_known_ones_go_on(shell, campaign, asan):
    daemon = attach_with(campaign, "sidecar.store.bugs.MAX_BUGS = 2", asan)
    campaign.execute("ab")
    shell.wait_for_bugs("bug_a", "bug_b")
    campaign.execute("cdca")
    status = shell.wait_for_status(lambda now: now["checked"] == 6)
    assert status["unfiled"] == 3 and "limit of distinct bugs" in "".join(status["warnings"])
    assert {bug["function"]: bug["count"] for bug in shell.bugs()} == {"bug_a": 2, "bug_b": 1}
    assert daemon.output.count("limit of distinct bugs") == 1


def test_more_rings_than_the_usual_descriptors_are_read_and_leave_one_record(shell, campaign, asan):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as stack:
        for edge in range(1, 21):
            stack.enter_context(Tap(campaign.campaign, ring_kb=4)).run(b".", [edge])
        lower = f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (24, {hard}))"
        daemon = attach_with(campaign, lower, asan)
        shell.wait_for_status(lambda now: now["checked"] == 20)
    campaign.tap.close()
    assert daemon.stop() == 0
    with contextlib.closing(Database(campaign.campaign.store, create=False)) as database:
        assert [tap.executions for tap in Progress(database).taps()] == [20]


def test_the_totals_of_ended_fuzzers_take_bounded_room(tmp_path):
    def tally(ring, instance):
        return TapRecord(ring, instance, "target", "patch", "edges", 9, 10, 1, 2, 3)

    with contextlib.closing(Database(tmp_path / "store", create=True)) as database:
        progress = Progress(database)
        progress.put_tap(tally("live", "main"))
        for number in range(400):
            progress.put_tap(tally(f"{number:x}", f"pod{number}"))
            if number % 50 == 49:
                progress.fold_taps({"live"})
        taps = progress.taps()
    assert len(taps) == MAX_ENDED_FUZZERS + 2
    assert sum(tap.executions for tap in taps) == 4010 and sum(tap.lost for tap in taps) == 401
    assert {"main", "pod399", OTHER_FUZZERS} <= {tap.instance for tap in taps}


def test_a_build_that_could_not_start_for_a_while_takes_up_its_work(shell, campaign, asan):
    marker = shell.folder / "witness.broken"
    campaign.attach(asan)
    marker.touch()
    campaign.execute(".a")
    shell.wait_for_status(lambda now: now["builds"][0]["suspended"])
    marker.unlink()
    shell.wait_for_bugs("bug_a")
    shell.wait_for_status(lambda now: not now["builds"][0]["suspended"])
