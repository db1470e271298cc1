"""Faulty sites found, of all that the fuzzer executed, on stb_image.

One trial records every execution of a campaign and checks them all, which gives the truth. The same
seed then runs again under -w and beside us. What -w saved is explained by our builds, which go on
after a UBSan report, so one file may count for several sites. The other policies, and the orders in
overload.py, are played on the recording.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks import fuzzing, overload
from benchmarks.bench import Bench
from benchmarks.replaying import Replayer, first_of_each, record, replayer
from benchmarks.targets import programs
from benchmarks.trial import Trial
from sidecar.cli.store import opened
from sidecar.model.crash import Crash
from sidecar.store.catalog import Catalog

Site = tuple[str | None, int | None]  # a file and a line
Records = Sequence[dict[str, Any]]


def _sites_of(crashes: Iterable[Crash]) -> set[Site]:
    return {(c.fault.signature.file, c.fault.signature.line) for c in crashes if not c.fault.flaky}


class _Oracle:
    """Both builds, each in a thread."""

    def __init__(self, replayers: Sequence[Replayer]) -> None:
        self._replayers = replayers

    def sites(self, inputs: Iterable[bytes]) -> set[Site]:
        distinct = list(dict.fromkeys(inputs))
        with ThreadPoolExecutor() as pool:
            results = pool.map(lambda each: each.check(distinct), self._replayers)
            return _sites_of(crash for checked in results for crash in checked.crashes)

    def each_alone(self, records: Records) -> list[overload.Owed]:
        """UBSan reports a place once in a process, so only this tells which input shows what."""
        with ThreadPoolExecutor() as pool:
            results = pool.map(lambda r: [r.check([e["input"]]) for e in records], self._replayers)
            by_input = list(zip(*results, strict=True))
        return [
            overload.Owed(
                edges=overload.edges_of(each["bitmap"]),
                length=len(each["input"]),
                seconds=sum(one.cpu_seconds for one in checked),
                sites=frozenset(_sites_of(crash for one in checked for crash in one.crashes)),
            )
            for each, checked in zip(records, by_input, strict=True)
        ]


def _up_to_rank(records: Records, highest: int) -> Records:
    ranks: Counter[bytes] = Counter()
    chosen = []
    for each in first_of_each(records, "input"):
        ranks[each["bitmap"]] += 1
        if ranks[each["bitmap"]] <= highest:
            chosen.append(each)
    return chosen


def _policies(records: Records, seed: int) -> dict[str, Records]:
    first = _up_to_rank(records, 1)
    return {
        "rank 1": first,
        "ranks 1 to 8": _up_to_rank(records, 8),
        "new hit counts": first_of_each(records, "pattern"),
        "rank 1 and 5% at random": [
            *first,
            *random.Random(seed).sample(records, len(records) // 20),
        ],
        "ranks 1 to 128": _up_to_rank(records, 128),
    }


def _ours(out: Path) -> set[Site]:
    with opened(out) as store:
        return {(bug.file, bug.line) for bug in Catalog(*store).bugs()}


def _live(trial: Trial, oracle: _Oracle, folder: Path) -> dict[str, set[Site]]:
    trial.peer(folder / "peer")
    trial.ours(folder / "one", confined=True)
    trial.ours(folder / "free")
    return {
        "-w": oracle.sites(map(Path.read_bytes, folder.glob("peer/*/crashes/id:*"))),
        "us, one core": _ours(folder / "one"),
        "us, second core free": _ours(folder / "free"),
    }


def measure(bench: Bench) -> None:
    fuzzing.require_peer(bench)
    target = programs(bench.work)["stb_image"]
    found, checked, truths, owed = defaultdict(list), defaultdict(list), [], []
    with ExitStack() as stack:
        oracle = _Oracle(
            [stack.enter_context(replayer(bench, target, k)) for k in ("asan", "msan")]
        )
        for seed in bench.trials:
            records = record(bench, target, seed, bench.executions(target.executions))
            truth = oracle.sites(each["input"] for each in records)
            truths.append(len(truth))
            with bench.scratch() as folder:
                for who, sites in _live(Trial(bench, target, seed), oracle, folder).items():
                    found[who].append(len(sites & truth))
                    checked[f"{who}: sites outside the recording"].append(len(sites - truth))
            for name, chosen in _policies(records, seed).items():
                found[name].append(len(oracle.sites(each["input"] for each in chosen) & truth))
                checked[f"{name}: % of executions checked"].append(100 * len(chosen) / len(records))
            owed.append(oracle.each_alone(_up_to_rank(records, 1)))
    bench.series("sites in all, by trial", truths, "d")
    for who, counts in found.items():
        bench.series(f"{who} ({sum(counts) / sum(truths):.0%})", counts, "d")
    for what, values in checked.items():
        bench.report(what, values, ".1f")
    overload.compare(bench, owed)
