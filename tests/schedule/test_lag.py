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
        (Pace(None, 0.5, "share"), "--cpu 0.6"),
        (Pace(None, 0, "share"), "--cpu 0.1"),
        (Pace(None, 2, "cpu"), "raise --cpu to 2.4"),
        (Pace(None, 2, "jobs"), "raise --jobs"),
        (Pace(None, 5, "cores"), "6 cores"),
    ],
)
def test_it_says_how_far_behind_and_what_would_help(pace, remedy):
    said = describe(12_000, 3, 40, pace)
    assert said.startswith("Checks are 12,000 inputs behind, about 40 s of CPU.") and remedy in said
