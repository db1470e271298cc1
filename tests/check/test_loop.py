"""The check loop and its checkers, on an executor that only pretends."""

import contextlib
import select
import threading
from dataclasses import replace

import pytest
from support.fakes import FakeEngine, FakeSymbols, fake_build

from sidecar.check.checker import Checker
from sidecar.check.given import GivenInputs, Outcome
from sidecar.check.loop import CheckLoop
from sidecar.check.results import ResultWriter
from sidecar.model.build import BuildRecord
from sidecar.model.campaign import Campaign
from sidecar.model.errors import BuildChanged, BuildError
from sidecar.model.job import Given, Job, Owed, Proven, Replay
from sidecar.model.settings import Settings
from sidecar.model.target import Target
from sidecar.model.work import Input
from sidecar.store.database import Database
from sidecar.store.progress import Progress

pytestmark = pytest.mark.quick

ASAN, LIGHT = fake_build(), fake_build("light", runtime="light")


def inputs_of(*contents):
    return [Input(data, "test") for data in contents]


class Jobs:
    """A source that starts its jobs one at a time."""

    def __init__(self, *jobs):
        self.waiting, self.results = list(jobs), []

    def next_job(self, running):
        return self.waiting.pop(0) if self.waiting and not running else None

    def finished(self, result):
        self.results.append(result)


class Site:
    """A real store and output tree."""

    def __init__(self, folder):
        self.campaign, self.checkers = Campaign.at(folder), {}
        self.campaign.home.mkdir()
        self.database = Database(self.campaign.store, create=True)
        self.settings = Settings(out=folder, builds=("t",))
        self.writer = ResultWriter(self.database, self.campaign, self.settings)

    def add(self, build, **how):
        Progress(self.database).put_build(BuildRecord(build.name, "t"))
        self.checkers[build.name] = checker = Checker(
            build, Target(), self.settings, lambda r: FakeEngine(r, **how), FakeSymbols()
        )
        return checker.engine

    def loop(self, source, file=None):
        loop = CheckLoop(source, self.checkers, file or self.writer.write, self.campaign.scratch)
        return contextlib.closing(loop)

    def run(self, source):
        with self.loop(source) as loop:
            loop.start_jobs()
            while loop.running:
                await_result(loop)
                loop.file_results()
                loop.start_jobs()
        return source

    def check(self, *contents):
        builds = [checker.build for checker in self.checkers.values()]
        return self.run(GivenInputs(inputs_of(*contents), builds, 1, Outcome())).outcome

    def bugs(self):
        self.writer.tree.write_bugs()
        return {bug.function: bug for bug in self.writer.tree.catalog.bugs()}

    def record(self):
        return Progress(self.database).builds()["asan"]


def await_result(loop):
    assert select.select([loop.wakeup], [], [], 60)[0]


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A proof observes real processes, so here every build passes."""
    monkeypatch.setattr("sidecar.check.proof.prove", lambda *_: Proven(has_finished=True))
    site = Site(tmp_path)
    with contextlib.closing(site.database):
        yield site


def test_a_new_fault_is_confirmed_alone_and_after_a_few_samples_only_counted(site):
    engine = site.add(ASAN)
    site.check(b"fine", b"1 first", b"1 second", b"1 third!", b"2", *[b"1 and more"] * 10)
    assert {name: bug.count for name, bug in site.bugs().items()} == {"f1": 13, "f2": 1}
    assert engine.alone == [b"1 first", b"1 second", b"1 third!", b"2"]
    assert engine.open_executors == 0


def test_the_smallest_input_that_fails_alone_is_kept(site):
    site.add(ASAN)
    site.check(b"1 long", b"fine", b"1")
    bug = site.bugs()["f1"]
    assert (bug.input.read_bytes(), bug.smallest_input.read_bytes()) == (b"1 long", b"1")


def test_a_fault_that_needs_earlier_inputs_is_flaky_until_an_input_shows_it_alone(site):
    site.add(ASAN)
    site.check(b"a", b"b", b"H")
    bug = site.bugs()["f20"]
    assert bug.state == "flaky"
    assert [file.read_bytes() for file in sorted(bug.lead.history.iterdir())] == [b"a", b"b"]
    site.check(b"H alone too")
    assert site.bugs()["f20"].state == "open"


def test_a_fault_that_never_repeats_is_tried_again_ever_more_rarely(site):
    engine = site.add(ASAN)
    site.check(*(b"B%d" % number for number in range(200)))
    assert site.bugs()["f21"].count == 200 and len(set(engine.alone)) == 8


def test_a_timeout_counts_only_if_it_repeats_alone_and_is_no_bug(site):
    site.add(ASAN)
    assert site.check(b"S", b"T").stalls == [("timeout", "asan", "test")]
    assert not site.bugs()


def test_given_inputs_are_all_checked_though_a_slice_ends_early(site):
    engine, contents = site.add(ASAN, per_slice=3), [b"a%d" % number for number in range(200)]
    assert site.check(*contents).checks == 200 and engine.ran == contents


def test_of_an_owed_job_only_what_ran_is_marked_as_done(site):
    site.add(ASAN, per_slice=2)
    site.run(Jobs(Job(Owed(range(10, 15)), "asan", inputs_of(*[b"a"] * 5), False)))
    assert site.record().done.ranges == ((10, 12),) and site.record().checks == 2


def test_a_failed_job_files_nothing_and_the_loop_goes_on(site):
    site.add(ASAN, error=BuildError("It died."))
    jobs = (
        Job(Owed(range(n, n + 1)), "asan", inputs_of(x), False) for n, x in enumerate([b"!", b"1"])
    )
    failed, next_one = site.run(Jobs(*jobs)).results
    assert isinstance(failed.error, BuildError) and not next_one.error
    assert site.record().done.ranges == ((1, 2),)


def test_a_result_that_cannot_be_stored_is_kept_for_another_try(site):
    site.add(ASAN)
    failures = [OSError("the disk is full")]

    def file(result):
        if failures:
            raise failures.pop()
        site.writer.write(result)

    with site.loop(Jobs(Job(Given(), "asan", inputs_of(b"1"), False)), file) as loop:
        loop.start_jobs()
        await_result(loop)
        with pytest.raises(OSError):
            loop.file_results()
        assert loop.running and len(loop.file_results()) == 1 and not loop.running
    assert site.bugs()["f1"].count == 1


def test_the_result_of_a_build_that_has_been_replaced_is_not_filed(site):
    site.add(ASAN)
    with site.loop(Jobs(Job(Owed(range(1)), "asan", inputs_of(b"1"), False))) as loop:
        loop.start_jobs()
        site.add(replace(ASAN, fingerprint="rebuilt"))
        await_result(loop)
        (result,) = loop.file_results()
    assert isinstance(result.error, BuildChanged)
    assert not site.bugs() and not site.record().done.ranges


def test_an_executor_that_cannot_be_closed_fails_one_job_and_no_more(site):
    old = site.add(ASAN)
    old.close_error = OSError("it is stuck")
    source = Jobs(*(Job(Given(), "asan", inputs_of(b"a"), False) for _ in range(3)))
    with site.loop(source) as loop:
        for _ in range(3):
            loop.start_jobs()
            await_result(loop)
            loop.file_results()
            site.add(ASAN)
    assert [result.error for result in source.results] == [None, old.close_error, None]


def test_a_replay_on_a_rebuild_marks_only_what_is_gone_as_fixed(site):
    site.add(ASAN)
    site.check(b"1", b"2")
    site.add(replace(ASAN, fingerprint="rebuilt"), blind_to=b"1")
    due = site.writer.tree.catalog.replays_due(site.checkers["asan"].identity)
    assert all(isinstance(each, Replay) for each in due)
    site.run(Jobs(*(Job(each, "asan", (), True) for each in due)))
    assert {name: bug.state for name, bug in site.bugs().items()} == {"f1": "fixed", "f2": "open"}


def test_no_owner_is_given_the_input_of_another(site):
    site.add(ASAN)
    jobs = (Job(Given(owner), "asan", inputs_of(b"1 " + owner.encode()), False) for owner in "ab")
    results = site.run(Jobs(*jobs)).results
    assert [each.checked.crashes[0].fault.input.data for each in results] == [b"1 a", b"1 b"]


def on_light(*contents):
    return Job(Given(), "light", inputs_of(*contents), False, reference="asan")


def builds_of(bug):
    return [evidence.build for evidence in bug.evidence]


def test_the_stock_build_tells_what_it_confirms_and_the_rest_is_kept_with_a_note(site):
    site.add(LIGHT)
    stock = site.add(ASAN, blind_to=b"2")
    site.run(Jobs(on_light(b"fine", b"1 a", b"1 bb", b"2")))
    bugs = site.bugs()
    assert builds_of(bugs["f1"]) == ["asan"] and bugs["f1"].count == 2
    assert builds_of(bugs["f2"]) == ["light"] and "Stock ASan" in bugs["f2"].lead.notes[0]
    assert stock.ran == [b"1 a", b"1 bb", b"2"]


def test_the_stock_build_confirms_a_fault_that_first_shows_after_other_inputs(site):
    site.add(LIGHT)
    site.add(ASAN)
    site.run(Jobs(on_light(b"a", b"b", b"H"), on_light(b"H alone too")))
    bug = site.bugs()["f20"]
    assert builds_of(bug) == ["asan"] and (bug.state, bug.count) == ("open", 2)


def test_what_those_other_inputs_show_is_not_blamed_on_the_one_that_came_after(site):
    site.add(LIGHT, blind_to=b"u")
    site.add(ASAN)
    site.run(Jobs(on_light(b"u", b"H"), Job(Given(), "asan", [Input(b"u", "its own")], False)))
    bug = site.bugs()["f22"]
    assert (bug.count, bug.found_by) == (1, "its own")


def test_of_two_threads_that_meet_a_new_fault_at_once_the_evidence_is_one_inputs(site):
    engine, both = site.add(ASAN), threading.Barrier(2, timeout=60)
    run_alone = engine.run_alone
    engine.run_alone = lambda data, **how: (both.wait(), run_alone(data, **how))[1]
    jobs = [Job(Given(), "asan", inputs_of(data), False) for data in (b"1 longer", b"1")]
    source = Jobs()
    source.next_job = lambda _: jobs.pop() if jobs else None
    site.run(source)
    bug = site.bugs()["f1"]
    assert (bug.count, bug.state, bug.smallest_input.read_bytes()) == (2, "open", b"1")
    assert bug.lead.input.read_bytes() == bug.input.read_bytes() == bug.lead.crash_file.read_bytes()


def test_a_change_to_a_bug_while_its_files_are_written_is_written_next(site):
    site.add(ASAN)
    site.check(b"1 long")
    ((bug, changes),) = site.writer.tree.catalog.unwritten()
    site.writer.bugs.offer_smallest(bug.id, b"1")  # as `minimize` does, in another process
    site.writer.tree.catalog.mark_written(bug, changes)
    assert site.bugs()["f1"].smallest_input.read_bytes() == b"1"


def test_hangs_among_given_inputs_go_last(site):
    engine = site.add(ASAN, per_slice=2)
    outcome = site.check(b"T", b"S", b"a", b"1")
    assert engine.alone == [b"1", b"T", b"S"] and outcome.checks == 4
