"""libFuzzer side by side: plain, on the ASan+UBSan build, and tapped beside us.

The method is that of `campaigns`. A crash ends a campaign early, and its rate is of what it ran.
"""

import time
from collections import defaultdict
from pathlib import Path

from benchmarks import fuzzing
from benchmarks.bench import Bench
from benchmarks.daemon import Daemon
from benchmarks.targets import Program, programs


def _rate(
    bench: Bench, target: Program, seed: int, kind: str, daemon: Daemon | None = None
) -> tuple[float, float]:
    """Until the fuzzer ends, and until the backlog is drained."""
    binary, tap = target.build(kind), daemon.tap_variables() if daemon else None
    runs = bench.executions(target.executions) // (1 if kind == "libfuzzer" else 4)
    began = time.monotonic()
    executed = fuzzing.run_libfuzzer(binary, target.seeds(), seed, runs, tap)
    ended = time.monotonic()
    if daemon:
        daemon.settle()
    return executed / (ended - began), executed / (time.monotonic() - began)


def _shares(bench: Bench, target: Program, seed: int, folder: Path) -> dict[str, float]:
    plain, _ = _rate(bench, target, seed, "libfuzzer")
    rates = {"fuzzing the ASan+UBSan build": _rate(bench, target, seed, "asan-libfuzzer")[0]}
    with Daemon(folder / "one", fuzzing.builds_of(target), fuzzing.on_core(0)) as daemon:
        rates["one core: us, backlog drained"] = _rate(bench, target, seed, "libfuzzer", daemon)[1]
    with Daemon(folder / "free", fuzzing.builds_of(target)) as daemon:
        rates["second core free: us"] = _rate(bench, target, seed, "libfuzzer", daemon)[0]
    return {"plain": plain} | {what: rate / plain for what, rate in rates.items()}


def measure(bench: Bench) -> None:
    for target in map(programs(bench.work).get, bench.targets or ("stb_image", "duktape")):
        if not target or not target.harness:
            continue
        values = defaultdict(list)
        for seed in bench.trials:
            with bench.scratch() as folder:
                for what, value in _shares(bench, target, seed, folder).items():
                    values[what].append(value)
        bench.report(f"{target.name}: plain, executions a second", values.pop("plain"), ",.0f")
        for what, shares in values.items():
            bench.report(f"{target.name}: {what}", shares, ".0%")
