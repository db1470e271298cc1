"""Sets of consecutive ids."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.model.spans import Spans

pytestmark = pytest.mark.quick

_RANGES = st.builds(range, st.integers(0, 40), st.integers(0, 40))


@given(st.lists(_RANGES), _RANGES.filter(len))
def test_spans_behave_as_a_set_of_ids(batches, within):
    spans, done = Spans().plus(*batches), {number for batch in batches for number in batch}
    missing = [number for number in within if number not in done]
    gap = spans.first_gap(within)
    assert spans.missing(within) == len(missing)
    assert list(gap) == missing[: len(gap)] and gap.stop not in missing
    assert bool(gap) == bool(missing)
