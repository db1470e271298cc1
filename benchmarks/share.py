"""A harness's rate on one core, under -w and beside us, as a share of plain afl-fuzz's.

Each campaign lasts a minute. Those of one trial have the same seed, but a fuzzer's luck with slow
inputs still moves its rate. So the share of the core that checks leave to the fuzzer is given too,
which is taken within one run. It counts our daemon, and leaves out the tap and likewise the hashing
that -w does inside afl-fuzz. "Drained" adds the time that our backlog takes afterwards.
"""

from collections.abc import Callable
from pathlib import Path

from benchmarks import fuzzing
from benchmarks.bench import Bench
from benchmarks.cores import side_by_side
from benchmarks.targets import programs
from benchmarks.trial import Outcome, Trial

_ARMS: dict[str, Callable[[Trial, Path], Outcome]] = {
    "us": lambda trial, out: trial.ours(out, confined=True),
    "-w": lambda trial, out: trial.peer(out),
    "plain": lambda trial, out: trial.alone(out),
    "us, with origins": lambda trial, out: trial.ours(out, confined=True, msan="origins"),
    "-w, with origins": lambda trial, out: trial.peer(out, msan="origins"),
    "the fuzz build alone": lambda trial, out: trial.alone(out, kind="fuzz"),
}
_KINDS = ("afl", "asan", "msan", "asan-peer", "msan-peer", "fuzz", "origins", "origins-peer")


def measure(bench: Bench) -> None:
    fuzzing.require_peer(bench)
    targets = programs(bench.work)
    arms = {name: list(_ARMS) for name in bench.targets or ["stb_image"]}
    if not bench.targets:
        arms["duktape"] = list(_ARMS)[:3]
    for name in arms:
        targets[name].prepare(*_KINDS[: 5 if len(arms[name]) == 3 else None])

    def run(core: int, name: str, seed: int, arm: str) -> Outcome:
        with bench.scratch() as folder:
            trial = Trial(bench, targets[name], seed, ("-V", bench.seconds), core)
            return _ARMS[arm](trial, folder / "out")

    seeds = bench.long_trials
    done = side_by_side(run, ((n, seed, arm) for n in arms for seed in seeds for arm in arms[n]))
    for name in arms:
        plain = [done[name, seed, "plain"].rate for seed in seeds]
        bench.report(f"{name}: plain afl-fuzz, executions a second", plain, ",.0f")
        for arm in (each for each in arms[name] if each != "plain"):
            pairs = [(done[name, seed, arm], rate) for seed, rate in zip(seeds, plain, strict=True)]
            what, runs = f"{name}: {arm}", [run for run, _ in pairs]
            bench.report(what, [run.rate / rate for run, rate in pairs], ".0%")
            if runs[0].checks:
                left = [1 - run.cpu_while_fuzzing / run.seconds for run in runs]
                bench.report(f"{what}: core left to the fuzzer", left, ".0%")
                bench.report(
                    f"{what}: µs for each check", [r.check_each * 1e6 for r in runs], ",.0f"
                )
            if runs[0].patterns:
                drained = [run.drained_rate / rate for run, rate in pairs]
                bench.report(f"{what}: drained", drained, ".0%")
                owed = [run.backlog / run.patterns for run in runs]
                bench.report(f"{what}: patterns still owed at the end", owed, ".0%")
                sample = [run.spare_cpu / run.seconds for run in runs]
                bench.report(f"{what}: the sample's share of the core", sample, ".1%")
