"""Plays orders for owed work against a recording, with less CPU than the work needs.

Patterns arrive in their recorded order, in 100 rounds. Each round grants the same CPU time, which
goes to the waiting patterns that come first in the order. A check costs what it took in a child of
its own, since overload is the lot of programs that fork for each input.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.bench import Bench
from sidecar.schedule.scheduler import OLDEST_EVERY
from sidecar.schedule.selection import RARE_EDGE

_OURS = "lanes, mostly newest first (ours)"
_ROUNDS = 100
_BUDGETS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75)


@dataclass(frozen=True)
class Owed:
    edges: frozenset[int]
    length: int
    seconds: float
    sites: frozenset[object]


@dataclass(frozen=True)
class _Waiting:
    owed: Owed
    arrival: int
    rarity: int  # how many earlier patterns hit its rarest edge


def edges_of(bitmap: bytes) -> frozenset[int]:
    bits = int.from_bytes(bitmap, "little")
    return frozenset(edge for edge in range(bits.bit_length()) if bits >> edge & 1)


def _lane(each: _Waiting) -> int:
    """A fuzzer saves what has a new edge."""
    return (each.rarity > 0) + (each.rarity >= RARE_EDGE)


# Each gives a key, lowest first. `near` holds the edges that only failing checks have hit so far.
_ORDERS: dict[str, Callable[[_Waiting, set[int]], object]] = {
    "oldest first": lambda each, near: each.arrival,
    "newest first": lambda each, near: -each.arrival,
    "shortest input": lambda each, near: each.owed.length,
    "most edges": lambda each, near: -len(each.owed.edges),
    "near past bugs": lambda each, near: (near.isdisjoint(each.owed.edges), each.arrival),
    "rarest edge": lambda each, near: (each.rarity, each.arrival),
    "lanes, oldest first": lambda each, near: (_lane(each), each.arrival),
    _OURS: lambda each, near: (_lane(each), -each.arrival),
}


def _arrivals(stream: Sequence[Owed]) -> list[_Waiting]:
    hits: Counter[int] = Counter()
    waiting = []
    for arrival, owed in enumerate(stream):
        waiting.append(_Waiting(owed, arrival, min((hits[e] for e in owed.edges), default=255)))
        hits.update(owed.edges)
    return waiting


def _play(arrivals: list[_Waiting], name: str, budget: float) -> int:
    grant = budget * sum(each.owed.seconds for each in arrivals) / _ROUNDS
    waiting: list[_Waiting] = []
    failing, clean, sites, credit = set(), set(), set(), 0.0
    for turn in range(_ROUNDS):
        waiting += arrivals[turn * len(arrivals) // _ROUNDS : (turn + 1) * len(arrivals) // _ROUNDS]
        near, credit = failing - clean, credit + grant
        in_order = name == _OURS and turn % OLDEST_EVERY == 0
        order = _ORDERS["lanes, oldest first" if in_order else name]
        waiting.sort(key=lambda each, near=near, order=order: order(each, near), reverse=True)
        while waiting and credit > 0:
            owed = waiting.pop().owed
            credit -= owed.seconds
            sites |= owed.sites
            (failing if owed.sites else clean).update(owed.edges)
    return len(sites)


def compare(bench: Bench, streams: Sequence[Sequence[Owed]]) -> None:
    """Reports and plots the share of rank 1's sites, over all the streams together."""
    total = sum(len({site for owed in stream for site in owed.sites}) for stream in streams)
    arrivals = list(map(_arrivals, streams))
    bench.series("overload: share of the CPU that is needed", _BUDGETS, ".0%")
    curves = {
        name: [sum(_play(each, name, budget) for each in arrivals) / total for budget in _BUDGETS]
        for name in _ORDERS
    }
    for name, shares in curves.items():
        bench.series(f"sites found, {name}", shares, ".0%")
    _plot(bench, curves)


def _plot(bench: Bench, curves: dict[str, list[float]]) -> None:
    from matplotlib import pyplot, ticker

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(7, 3.8), layout="constrained")
    for name, shares in curves.items():
        axes.plot(_BUDGETS, shares, label=name, linewidth=3 if name == _OURS else 1.2)
    axes.set(
        xscale="log", xlabel="CPU spent, of what all owed checks need", ylabel="faulty sites found"
    )
    axes.set_xticks(_BUDGETS, [f"{budget:.0%}" for budget in _BUDGETS])
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize="small")
    figure.savefig(bench.work / "overload.svg", metadata={"Date": None})
