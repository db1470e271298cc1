"""Whole campaigns side by side: plain afl-fuzz, sanitizer builds fuzzed themselves, -w, and us.

In one trial all get the same seed and number of executions, so those that fuzz the plain build do
much the same work. A rate is a share of plain afl-fuzz's. With a core free, it is also given
without the time that the backlog takes after the fuzzer has ended.
"""

from collections import defaultdict
from pathlib import Path

from benchmarks import fuzzing
from benchmarks.bench import Bench
from benchmarks.targets import programs
from benchmarks.trial import Trial

_TARGETS = ("stb_image", "duktape", "nm")


def _figures(trial: Trial, folder: Path) -> dict[tuple[str, str], float]:
    plain = trial.alone(folder / "plain")
    one, peer = trial.ours(folder / "one", confined=True), trial.peer(folder / "peer")
    free = trial.ours(folder / "free")
    peers, both = trial.peer(folder / "peers", 2), trial.ours(folder / "both", fuzzers=2)
    asan, msan = (trial.fuzzed(folder / name, name) for name in ("asan", "msan"))
    peer_each, our_each = peer.check_each, one.check_each
    return {
        ("plain afl-fuzz, executions a second", ",.0f"): plain.rate,
        ("fuzzing the ASan+UBSan build", ".0%"): asan.rate / plain.rate,
        ("fuzzing the MSan build", ".0%"): msan.rate / plain.rate,
        ("one core: -w", ".0%"): peer.rate / plain.rate,
        ("one core: us, backlog drained", ".0%"): one.drained_rate / plain.rate,
        ("second core free: us", ".0%"): free.rate / plain.rate,
        ("second core free: us, backlog drained", ".0%"): free.drained_rate / plain.rate,
        ("second core free: cores that checks took", ".2f"): free.check_cpu / free.seconds,
        ("two fuzzers, two cores: -w", ".0%"): peers.rate / plain.rate,
        ("two fuzzers, two cores: us, backlog drained", ".0%"): both.drained_rate / plain.rate,
        ("two fuzzers, two cores: spare work's share", ".1%"): both.spare_cpu / (2 * both.seconds),
        ("µs of CPU for each check: -w", ",.0f"): peer_each * 1e6,
        ("µs of CPU for each check: us, with the daemon", ",.0f"): our_each * 1e6,
        ("CPU for each check, ours over -w's", ".2f"): our_each / peer_each,
        ("checks, ours over -w's", ".2f"): one.checks / peer.checks,
        ("daemon's CPU over its builds', second core free", ".2f"): free.daemon_cpu
        / (free.check_cpu - free.daemon_cpu),
        ("executions with a new pattern", ".2%"): one.patterns / one.executions,
    }


def measure(bench: Bench) -> None:
    fuzzing.require_peer(bench)
    for name in bench.targets or _TARGETS:
        values = defaultdict(list)
        for seed in bench.trials:
            with bench.scratch() as folder:
                trial = Trial(bench, programs(bench.work)[name], seed)
                for key, value in _figures(trial, folder).items():
                    values[key].append(value)
        for (what, form), each in values.items():
            bench.report(f"{name}: {what}", each, form)
