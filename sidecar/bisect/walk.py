"""Chooses the commits to try on the way back through a history, until one is of the wanted sort."""

import enum
import itertools
from collections.abc import Callable, Sequence


class Verdict(enum.Enum):
    GOOD = "good"  # the input runs clean
    BAD = "bad"  # it shows the bug
    SKIP = "skip"  # neither can be told


Judge = Callable[[str], Verdict]


def walk_back(
    line: Sequence[str], judge: Judge, wanted: Sequence[Verdict], spare: int
) -> tuple[str | None, str]:
    """Looks for a commit with a `wanted` verdict in `line`, which has the newest first.

    Returns it or None, and the oldest commit before it that has the verdict of the first.
    The steps double. If they find none, it looks for the place where that verdict ends, and then
    tries `spare` more commits in the widest gaps.
    """
    verdicts = {0: judge(line[0])}
    doubling = (min(1 << power, len(line) - 1) for power in range(len(line).bit_length() + 1))
    steps = list(dict.fromkeys(doubling))
    index = 0
    while verdicts[index] not in wanted:
        last = max(at for at, verdict in verdicts.items() if verdict is verdicts[0])
        gaps = [(a, b) for a, b in itertools.pairwise(sorted(verdicts)) if b - a > 1]
        # A good commit that is newer than a bad one is of no use, as the bug was in before it.
        gaps = [gap for gap in gaps if gap[0] >= last or Verdict.BAD in wanted]
        if steps:
            index = steps.pop(0)
        elif edge := next((gap for gap in gaps if gap[0] == last), None):
            index = sum(edge) // 2
        elif gaps and spare:
            index, spare = sum(max(gaps, key=lambda gap: gap[1] - gap[0])) // 2, spare - 1
        else:
            return None, line[last]
        verdicts[index] = judge(line[index])
    before = (at for at, verdict in verdicts.items() if verdict is verdicts[0] and at <= index)
    return line[index], line[max(before)]
