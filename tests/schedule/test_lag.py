"""What `status` says of a backlog."""

import pytest

from sidecar.schedule.lag import Pace, describe

pytestmark = pytest.mark.quick


def test_a_batch_that_is_filling_is_no_news():
    assert describe(40, 40, 0.1, Pace(None, 0.5, "share")) is None


@pytest.mark.parametrize(
    ("pace", "remedy"),
    [
        (None, "sidecar attach"),
        (Pace(300, 0.1, "share"), "catch up in 5 min"),
        (Pace(None, 0.1, "share"), "the daemon --cpu 1."),
        (Pace(None, 0.1, "share", jobs=7), "the daemon --cpu 7."),
        (Pace(None, 2, "share"), "--cpu 3 --jobs 3."),
        (Pace(None, 2, "cpu"), "raise --cpu"),
        (Pace(None, 2, "jobs", jobs=2), "raise --jobs from 2"),
        (Pace(None, 5, "cores"), "catch up, stop a fuzzer"),
    ],
)
def test_it_says_how_far_behind_and_what_would_help(pace, remedy):
    said = describe(12_000, 3, 40, pace)
    assert said.startswith("Checks are 12,000 inputs behind, about 40 s of CPU.") and remedy in said


def test_the_share_is_not_blamed_for_work_that_it_does_not_bound():
    assert "--cpu" not in describe(12_000, 12_000, 40, Pace(None, 0.1, "share"))
