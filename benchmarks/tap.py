"""The tap's share of afl-fuzz's time, in a whole campaign with the daemon beside it.

The time is taken around each of the tap's calls, so it includes the ring's creation and about one
reading of the clock for each call.
"""

import sys

from benchmarks import fuzzing
from benchmarks.bench import Bench
from benchmarks.targets import HERE, Stb, compile_once


def measure(bench: Bench) -> None:
    source = str(HERE / "tap_timer.c")
    timer = compile_once(bench.work / "tap_timer.so", ["cc", "-O2", "-shared", "-fPIC", source])
    for target in (Stb(bench.work, harness=False), Stb(bench.work, harness=True)):
        shares, costs = [], []
        for trial in bench.trials:
            with bench.scratch() as folder:
                ours = ["run", "-w", target.build("asan"), "-w", target.build("msan"), "--drain", 0]
                fuzzer = fuzzing.afl_command(target, folder / "out", 10 if bench.full else 4, trial)
                timed = ["env", f"AFL_CUSTOM_MUTATOR_LIBRARY={timer}", *fuzzer]
                fuzzing.run(
                    [sys.executable, "-m", "sidecar", *ours, "--", *timed],
                    {"TAP_TIMER_OUT": str(folder / "times")},
                )
                inside, whole, runs = map(int, (folder / "times").read_text().split())
            shares.append(inside / whole)
            costs.append(inside / runs)
        bench.report(f"{target.name}: share of the fuzzer's time", shares, ".2%")
        bench.report(f"{target.name}: ns for each execution", costs, ".0f")
