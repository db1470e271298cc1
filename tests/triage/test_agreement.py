import pytest

from sidecar.model.crash import Frame, Report, Stack
from sidecar.triage.agreement import agrees

pytestmark = pytest.mark.quick


def stack(*lines, title=""):
    return Stack(title, tuple(Frame("t", 0, "f", "t.c", line) for line in lines))


HEAP = "Uninitialized value was created by a heap allocation"
REPORT = Report("msan", "", "", (stack(10, 20, 30), stack(5, 19, 30, title=HEAP)), "")


@pytest.mark.parametrize(
    ("error", "is_same"),
    [
        ([stack(10, 20, 30)], True),
        ([stack(3, 10, 20, 30)], True),  # the value was passed on
        ([stack(20, 30)], True),  # or returned
        ([stack(25, 30), stack(5, 19, 30)], True),
        ([stack(11, 20, 30)], False),
        ([stack(25, 30), stack(5, 24, 30)], False),  # another block from the same wrapper
        ([Stack("", (Frame("", 0, own=False), *stack(20, 30).frames))], False),  # a library's own
        ([stack()], False),
    ],
)
def test_only_the_same_place_or_block_confirms_a_report(error, is_same):
    assert agrees(REPORT, error) == is_same
