import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.schedule.turns import LONGEST_TURN, deal, turn_seconds

pytestmark = pytest.mark.quick


@given(st.integers(1, 40), st.integers(1, 64), st.integers(100, 50_000))
def test_every_core_is_used_and_every_harness_gets_about_its_share(harnesses, cores, seconds):
    served, turn = dict.fromkeys(range(harnesses), 0), turn_seconds(harnesses, cores, seconds)
    assert seconds / turn == pytest.approx(round(seconds / turn))
    for _ in range(round(seconds / turn)):
        shares = deal(served, cores)
        assert sum(shares.values()) == cores
        for name, share in shares.items():
            served[name] += share * turn
    assert min(served.values()) > 0
    assert max(served.values()) - min(served.values()) <= turn * 1.001


def test_fuzzers_are_restarted_only_where_the_cores_do_not_divide():
    assert turn_seconds(2, 8, math.inf) == math.inf and turn_seconds(2, 8, 7200) == 7200
    assert turn_seconds(3, 8, math.inf) == LONGEST_TURN
