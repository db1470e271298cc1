"""Plays orders and shares for owed work against recordings, with less CPU than the work needs.

Patterns arrive as they were recorded, in 100 rounds. Each round grants the same CPU time, which
goes to the waiting patterns that come first in the order. Every check of a campaign costs the mean.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.bench import Bench
from sidecar.schedule.scheduler import OLDEST_EVERY

_OURS = "local novelty (ours)"
_ROUNDS = 100
_BUDGETS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75)
_SHARES = (0, 0.01, 0.03, 0.1, 0.3, 1)
_LANES = ("a new 8-edge stretch", "a new 64-edge stretch", "the rest")


@dataclass(frozen=True)
class Owed:
    bitmap: bytes
    when: float  # from 0 to 1, by executions
    sites: frozenset[object]


@dataclass(frozen=True)
class Campaign:
    owed: Sequence[Owed]
    cpu_each: float  # to check one input on every build
    fuzzer_seconds: float


@dataclass(frozen=True)
class _Waiting:
    owed: Owed
    lane: int  # in _LANES
    rarity: int  # how many earlier patterns hit its rarest edge


# Each gives a key, lowest first.
_ORDERS: dict[str, Callable[[_Waiting], object]] = {
    "oldest first": lambda each: each.owed.when,
    "newest first": lambda each: -each.owed.when,
    "rarest edge": lambda each: (each.rarity, -each.owed.when),
    _OURS: lambda each: (each.lane, -each.owed.when),
}


def _arrivals(stream: Sequence[Owed]) -> list[_Waiting]:
    hits: Counter[tuple[int, int]] = Counter()
    seen: set[tuple[int, bytes]] = set()
    waiting = []
    for owed in stream:
        bitmap, lane = owed.bitmap, 2
        for width, novel in ((8, 1), (1, 0)):
            parts = ((at, bitmap[at : at + width]) for at in range(0, len(bitmap), width))
            if new := {part for part in parts if any(part[1])} - seen:
                seen |= new
                lane = novel
        edges = [
            (at, b) for at, byte in enumerate(bitmap) if byte for b in range(8) if byte >> b & 1
        ]
        waiting.append(_Waiting(owed, lane, min((hits[edge] for edge in edges), default=0)))
        hits.update(edges)
    return waiting


def _play(arrivals: Sequence[_Waiting], name: str, checks: float) -> set[object]:
    """Returns the sites that so many checks find."""
    rounds: list[list[_Waiting]] = [[] for _ in range(_ROUNDS)]
    for each in arrivals:
        rounds[min(int(each.owed.when / arrivals[-1].owed.when * _ROUNDS), _ROUNDS - 1)].append(
            each
        )
    waiting: list[_Waiting] = []
    sites: set[object] = set()
    credit = 0.0
    for turn, arrived in enumerate(rounds):
        waiting += arrived
        if name == _OURS and turn % OLDEST_EVERY == 0:
            waiting.sort(key=lambda each: (each.lane, each.owed.when), reverse=True)
        else:
            waiting.sort(key=_ORDERS[name], reverse=True)
        credit += checks / _ROUNDS
        while waiting and credit > 0:
            credit -= 1
            sites |= waiting.pop().owed.sites
    return sites


def _with_share(campaign: Campaign, arrivals: Sequence[_Waiting], share: float) -> int:
    """Counts the sites found in the fuzzer's CPU time, if checks have to come out of it too."""
    left, sites, done, credit, before = campaign.fuzzer_seconds, set(), 0, 0.0, 0.0
    waiting: tuple[list[Owed], ...] = ([], [], [])
    for each in arrivals:
        fuzzing = (each.owed.when - before) * campaign.fuzzer_seconds
        if fuzzing + done * campaign.cpu_each >= left:
            break
        left, done, before = left - fuzzing - done * campaign.cpu_each, 0, each.owed.when
        waiting[each.lane].append(each.owed)
        credit += share * fuzzing / campaign.cpu_each
        for lane, inputs in enumerate(waiting):
            while inputs and (lane == 0 or credit > 0):
                sites |= inputs.pop().sites
                done, credit = done + 1, credit - (lane > 0)
    return len(sites)


def compare(bench: Bench, campaigns: Sequence[Campaign]) -> None:
    """Reports on the sites that the owed patterns show, over all the campaigns together."""
    pairs = [(each, _arrivals(each.owed)) for each in campaigns]
    found: set[tuple[int, object]] = set()
    for lane, name in enumerate(_LANES):
        chosen = [(n, w) for n, (_, every) in enumerate(pairs) for w in every if w.lane == lane]
        new = {(n, site) for n, each in chosen for site in each.owed.sites} - found
        found |= new
        seconds = sum(campaigns[n].cpu_each for n, _ in chosen)
        bench.series(f"{name}: patterns, s, further sites", (len(chosen), seconds, len(new)), ".0f")
    bench.series("share of the CPU for the other two", _SHARES, ".0%")
    counts = [sum(_with_share(*pair, share) for pair in pairs) for share in _SHARES]
    bench.series("sites found at equal CPU", counts, "d")

    bench.series("overload: share of the CPU that is needed", _BUDGETS, ".0%")
    curves = {
        name: [
            sum(len(_play(each, name, budget * len(each))) for _, each in pairs) / len(found)
            for budget in _BUDGETS
        ]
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
