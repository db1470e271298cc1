"""Campaigns on one core with and without snapshots, against plain afl-fuzz and against -w.

The programs have a plain `main`. Each fuzzer runs for a minute, and then our backlog is drained.
The campaign whose checks fork is shorter, as draining it takes far longer. The CPU of our checks is
all that the daemon and its children use: leak checks, confirmations and triage too. To compare
bugs, the queue and the crashes of the campaign with --snapshot are checked again, both ways.
"""

import json
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks import fuzzing
from benchmarks.bench import Bench
from benchmarks.targets import Program, programs
from benchmarks.trial import Trial

_TARGETS = ("nm", "objdump", "tcpdump", "tiffsplit", "infotocap")
_SECONDS = 60


def _bugs(target: Program, out: Path, *flags: str) -> set[str]:
    inputs = [*out.glob("f0/queue"), *out.glob("*/crashes")]
    words = ["check", "--json", *flags, *fuzzing.builds_of(target), *inputs, "--", *target.args]
    done = subprocess.run([sys.executable, "-m", "sidecar", *map(str, words)], capture_output=True)
    return {bug["id"] for bug in json.loads(done.stdout)}


def _figures(trial: Trial, short: Trial, folder: Path) -> dict[tuple[str, str], float]:
    plain, peer = trial.alone(folder / "plain"), trial.peer(folder / "peer")
    ours = trial.ours(folder / "ours", confined=True, snapshot=True)
    unflagged = trial.ours(folder / "unflagged", confined=True)
    forked = short.ours(folder / "forked", "--no-reuse", confined=True)
    plain_engine = trial.alone(folder / "plain-engine", snapshot=True)
    peer_engine = trial.peer(folder / "peer-engine", snapshot=True)
    bugs, of_forks = (_bugs(trial.target, folder / "ours", f) for f in ("--reuse", "--no-reuse"))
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
        ("bugs that snapshots and forks both list", ".0f"): len(bugs & of_forks),
        ("bugs that only one of them lists", ".0f"): len(bugs ^ of_forks),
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
