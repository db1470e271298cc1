"""Campaigns on one core with and without snapshots, against plain afl-fuzz and against -w.

The programs have a plain `main`. Each fuzzer runs for a minute, and then our backlog is drained.
The campaign whose checks fork is shorter, as draining it takes far longer. The CPU of our checks is
all that the daemon and its children use: leak checks, confirmations and triage too.
"""

import statistics
from collections import defaultdict
from pathlib import Path

from benchmarks import fuzzing
from benchmarks.bench import Bench
from benchmarks.targets import programs
from benchmarks.trial import Trial

_TARGETS = ("nm", "objdump", "tcpdump", "tiffsplit", "infotocap")
_SECONDS = 60


def _figures(trial: Trial, short: Trial, folder: Path) -> dict[tuple[str, str], float]:
    plain, peer = trial.alone(folder / "plain"), trial.peer(folder / "peer")
    ours = trial.ours(folder / "ours", confined=True, snapshot=True)
    unflagged = trial.ours(folder / "unflagged", confined=True)
    forked = short.ours(folder / "forked", "--no-reuse", confined=True)
    plain_engine = trial.alone(folder / "plain-engine", snapshot=True)
    peer_engine = trial.peer(folder / "peer-engine", snapshot=True)
    return {
        ("plain afl-fuzz, executions a second", ",.0f"): plain.rate,
        ("us with --snapshot, over plain", ".2f"): ours.drained_rate / plain.rate,
        ("us with --snapshot, over -w", ".2f"): ours.drained_rate / peer.rate,
        ("us without the flag, over plain", ".2f"): unflagged.drained_rate / plain.rate,
        ("us without the flag, over -w", ".2f"): unflagged.drained_rate / peer.rate,
        ("-w, over plain", ".2f"): peer.rate / plain.rate,
        ("-w with the engine, over plain", ".2f"): peer_engine.rate / plain.rate,
        ("plain with the engine, over plain", ".2f"): plain_engine.rate / plain.rate,
        ("µs of CPU for each check: us", ",.0f"): ours.check_each * 1e6,
        ("µs of CPU for each check: us with --no-reuse", ",.0f"): forked.check_each * 1e6,
        ("µs of CPU for each check: -w", ",.0f"): peer.check_each * 1e6,
        ("CPU for each check, over --no-reuse's", ".2f"): ours.check_each / forked.check_each,
        ("CPU for each check, over -w's", ".2f"): ours.check_each / peer.check_each,
        ("daemon's share of that CPU", ".2f"): ours.daemon_cpu / ours.check_cpu,
        ("share of executions with a new pattern", ".3f"): ours.patterns / ours.executions,
        ("share of executions that fall back", ".4f"): ours.fallbacks,
        ("share of checks that fall back, at most", ".4f"): ours.check_fallbacks,
        ("stability, plain", ".2f"): plain.stability,
        ("stability, with --snapshot", ".2f"): ours.stability,
    }


def measure(bench: Bench) -> None:
    fuzzing.require_peer(bench)
    medians, seconds = defaultdict(list), int(_SECONDS * bench.length)
    for name in bench.targets or _TARGETS:
        values, target = defaultdict(list), programs(bench.work)[name]
        for seed in bench.trials:
            trial, short = (Trial(bench, target, seed, ("-V", n)) for n in (seconds, seconds // 2))
            with bench.scratch() as folder:
                for key, value in _figures(trial, short, folder).items():
                    values[key].append(value)
        for (what, form), each in values.items():
            bench.report(f"{name}: {what}", each, form)
            medians[what].append(statistics.median(each))
    for what, each in medians.items():
        if ", over " in what:
            bench.report(f"geometric mean: {what}", [statistics.geometric_mean(each)])
