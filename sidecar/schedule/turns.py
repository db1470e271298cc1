"""Shares cores and time among harnesses."""

import math
from collections.abc import Mapping

SHORTEST_TURN, LONGEST_TURN = 2, 600  # seconds


def deal(served: Mapping[str, float], cores: int) -> dict[str, int]:
    """Gives the cores to the harnesses that have had the least time, as evenly as can be."""
    each, extra = divmod(cores, len(served))
    neediest = sorted(served, key=served.__getitem__)[:cores]
    return {name: each + (place < extra) for place, name in enumerate(neediest)}


def turn_seconds(harnesses: int, cores: int, seconds: float) -> float:
    """Returns how long a turn lasts, so that `seconds` hold a whole number, and one for each."""
    if cores % harnesses == 0:
        return max(seconds, SHORTEST_TURN)
    if math.isinf(seconds):
        return LONGEST_TURN
    turns = math.ceil(harnesses / cores)
    even = harnesses // math.gcd(harnesses, cores)  # after so many, all have had the same
    if seconds / even >= LONGEST_TURN / 20:  # a start costs a second or more
        turns = even
    turns *= max(math.ceil(seconds / turns / LONGEST_TURN), 1)
    return max(seconds / turns, SHORTEST_TURN)
