"""What is owed and what is spare. No process is started here."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.checking import LIBFUZZER
from support.commands import AS_IF_IDLE
from support.tap import Tap
from support.waiting import wait_for

from sidecar.model.campaign import Campaign
from sidecar.model.spans import Spans
from sidecar.model.work import Execution, Input, Lane, Status
from sidecar.selection import budget
from sidecar.selection.budget import Allowance
from sidecar.selection.policy import RARE_EDGE, Appetite, next_ids, next_lane, sort_executions
from sidecar.selection.spare import SpareQueue


def execution(data, rank, *, rarity=255, sampled=False):
    return Execution(data, 0, rank, Status.OK if rank else Status.TIMEOUT, sampled, rarity, b"")


def owed(work, lane):
    return [each.data for each in work.owed[lane]]


def spare_in_order(executions, max_rank):
    queue = SpareQueue()
    queue.add(sort_executions(executions, "f", max_rank=max_rank, check_all=False).spare)
    return [each.data for _, each in queue.take(100)]


def test_rank_one_is_owed_and_goes_first_if_it_hits_a_rare_edge():
    executions = [execution(b"common", 1), execution(b"rare", 1, rarity=RARE_EDGE - 1)]
    work = sort_executions([*executions, execution(b"again", 2)], "f", max_rank=1, check_all=False)
    assert (owed(work, Lane.RARE), owed(work, Lane.REST)) == ([b"rare"], [b"common"])
    assert work.patterns == 2 and not work.spare


def test_spare_work_goes_by_rank_with_timeouts_last():
    executions = [
        execution(b"timeout", 0),
        execution(b"100", 100),
        execution(b"sample", 5000, sampled=True),
        execution(b"unwanted", 5000),
        execution(b"2", 2),
    ]
    assert spare_in_order(executions, max_rank=128) == [b"2", b"sample", b"100", b"timeout"]


def test_calibration_is_no_spare_work():
    assert spare_in_order([execution(b"same", rank) for rank in range(1, 8)], max_rank=8) == []


def test_check_all_owes_everything():
    executions = [execution(b"a", 1), execution(b"a", 2), execution(b"b", 0)]
    work = sort_executions(executions, "f", max_rank=1, check_all=True)
    assert owed(work, Lane.REST) == [b"a", b"a", b"b"] and work.patterns == 1


def test_a_full_spare_queue_sheds_its_highest_ranks():
    queue, large = SpareQueue(), bytes(128 << 10)
    queue.add([(9, Input(large, "high"))] * 100)
    queue.add([(2, Input(large, "low"))] * 10)
    assert queue.shed == 110 - len(queue) > 0
    assert [each.source for _, each in queue.take(10)] == ["low"] * 10


def test_large_inputs_crowd_a_spare_queue_and_leave_it_in_small_batches():
    queue = SpareQueue()
    queue.add([(2, Input(bytes(1 << 20), "f"))] * 7)
    assert queue.is_crowded
    assert [len(queue.take(100)) for _ in range(5)] == [2, 2, 2, 1, 0]
    assert not queue.is_crowded and not queue.shed


def test_appetite_grows_on_an_idle_machine_and_vanishes_on_a_full_one():
    appetite = Appetite()
    for _ in range(30):
        appetite = appetite.adjusted(has_idle_cpu=True, queued_seconds=0)
    assert appetite.sample == 1
    for _ in range(30):
        appetite = appetite.adjusted(has_idle_cpu=False, queued_seconds=1)
    assert (appetite.max_rank, appetite.sample) == (1, 0)


def test_an_overdrawn_allowance_is_paid_back_and_idle_time_is_not_saved_up():
    allowance = Allowance()
    for _ in range(1000):
        allowance.accrue(0.5, 0.1)
    allowance.spend(1)
    allowance.accrue(0.5, 1)
    assert not allowance
    allowance.accrue(0.5, 1)
    assert allowance


_RANGES = st.builds(range, st.integers(0, 40), st.integers(0, 40))


@given(st.lists(_RANGES), _RANGES.filter(len))
def test_spans_behave_as_a_set_of_ids(batches, within):
    spans, done = Spans().plus(*batches), {number for batch in batches for number in batch}
    missing = [number for number in within if number not in done]
    gap = spans.first_gap(within)
    assert spans.missing(within) == len(missing)
    assert list(gap) == missing[: len(gap)] and gap.stop not in missing
    assert bool(gap) == bool(missing)


def test_status_tells_how_much_of_the_sample_owed_work_would_have_missed(shell, programs):
    build = programs.build("faults.c", "asan-only", *LIBFUZZER)
    shell.start(*AS_IF_IDLE, "attach", "out", "-w", build, "--publish", "all")
    serials = itertools.count()
    with Tap(Campaign.at(shell.out)) as tap:

        def run_until(first_byte, condition):
            def step():
                for serial in itertools.islice(serials, 3000):
                    tap.run(b"%s%d" % (first_byte if serial % 16 == 0 else b".", serial), [1])
                return (now := shell.status()) and condition(now) and now

            return wait_for(step, "the sample")

        assert run_until(b"H", lambda now: now["sample_crashes"])["sample_missed"] == 0
        status = run_until(b"S", lambda now: now["sample_missed"])
    assert 0 < status["sample_missed"] < 1 and status["builds"][0]["spare_checks"]
    assert "missed by owed work alone" in shell.sidecar("status", "out").stdout


def test_a_pattern_whose_input_was_just_saved_is_not_owed_twice():
    executions = [execution(b"saved", 1), execution(b"other", 1)]
    work = sort_executions(executions, "f", max_rank=1, check_all=False, logged={b"saved"})
    assert work.patterns == 2 and owed(work, Lane.REST) == [b"other"]


def test_a_trickle_waits_for_company_and_a_lone_input_or_a_backlog_does_not():
    trickle, just, long_ago = (
        {Lane.SAVED: 1, Lane.REST: 5},
        dict.fromkeys(Lane, 0),
        dict.fromkeys(Lane, 60),
    )
    assert next_lane(trickle, just, 100, hurry=False) is None
    assert next_lane(trickle, just | {Lane.REST: 60}, 100, hurry=False) is Lane.REST
    assert next_lane(trickle, long_ago, 100, hurry=False) is Lane.SAVED
    assert next_lane(trickle, just, 100, hurry=True) is Lane.SAVED
    assert next_lane(trickle | {Lane.REST: 9999}, just, 100, hurry=False) is Lane.SAVED


def test_idle_time_is_measured_and_what_spare_work_took_counts_as_idle(monkeypatch):
    readings = iter([0, 0.65, 0.65, 0.65])
    monkeypatch.setattr(budget, "_idle_seconds", lambda: next(readings))
    monkeypatch.setattr(budget, "usable_cores", lambda: 1e6)
    meter = budget.IdleMeter()
    cores = [meter.spare_cores(1, spent) for spent in (0, 0.65, 0)]
    assert cores == pytest.approx([0.5, 0.5, 0])


@given(st.lists(st.tuples(st.integers(0, 40), st.booleans()), max_size=40))
def test_taking_the_newest_or_the_oldest_checks_each_id_once(steps):
    done, held, taken = Spans(), range(100, 100), []
    for arrivals, newest in [*steps, *[(0, True)] * 250]:
        held = range(100, held.stop + arrivals)
        ids = next_ids(done, held, 8, newest=newest)
        left = sorted(set(held) - set(taken))
        assert not left or (ids[-1] == left[-1] if newest else ids[0] == left[0])
        taken += ids
        done = done.plus(ids)
    assert sorted(taken) == list(held)
