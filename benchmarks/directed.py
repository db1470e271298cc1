"""Time to exposure of stb_image's faults, with and without the directed worker.

Every arm is afl-fuzz with CmpLog and a daemon with ASan+UBSan and MSan builds, all confined to one
core, so all have equal CPU. As in the paper, the clock starts once the targets are chosen.
A fault is a bug id. One that a trial misses counts as found when the trial ends, which understates
each arm's lead. Left out are faults that the seeds show, and those that come after another in the
run that found them, as one bad input may leave a trail of ten.
"""

import os
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from queue import SimpleQueue

from benchmarks import fuzzing
from benchmarks.bench import Bench
from benchmarks.daemon import Daemon
from benchmarks.replaying import replayer
from benchmarks.targets import Program, programs

_BASE = "undirected"


def _arms(target: Program) -> dict[str, list[object]]:
    trace, taint = ([f"--{kind}", target.build(kind)] for kind in ("trace", "taint"))
    return {
        _BASE: [],
        "directed": [*trace, *taint],
        "no pruning": [*trace, *taint, "--no-prune"],
        "no taint": trace,
    }


def _exposures(
    bench: Bench, target: Program, flags: list[object], seed: int, core: int, seconds: int
) -> dict[str, float]:
    words, confined = [*fuzzing.builds_of(target), *flags], fuzzing.on_core(core)
    with bench.scratch() as folder, Daemon(folder / "out", words, confined) as daemon:
        shutil.copytree(target.seeds(), folder / "out/seeds/queue")
        daemon.wait_for(lambda now: now["directed"] or not flags, 0.02)
        began = time.time()
        options = ("-c", target.build("cmplog"), "-V", seconds)
        installed = replace(bench, afl_fuzz="afl-fuzz")  # CmpLog needs afl-cc's own release
        fuzzer = fuzzing.afl_command(installed, target, folder / "out", seed, *options)
        syncing = {"AFL_NO_SYNC": "", "AFL_SYNC_TIME": "1"}
        fuzzing.run(confined + fuzzer, daemon.tap_variables() | syncing)
        return {
            f"{bug.place} {bug.id}": min(max(bug.found_at - began, 0.1), seconds)
            for bug in daemon.bugs()
            if bug.state == "open" and not any("first shows" in note for note in bug.lead.notes)
        }


def _in_seeds(bench: Bench, target: Program) -> set[int | None]:
    seeds, lines = [path.read_bytes() for path in target.seeds().iterdir()], set()
    for kind in ("asan", "msan"):
        with replayer(bench, target, kind) as way:
            lines |= {crash.fault.signature.line for crash in way.check(seeds).crashes}
    return lines


def measure(bench: Bench) -> None:
    target = programs(bench.work)["stb_image"]
    arms, seconds = _arms(target), int((45 if bench.full else 15) * bench.length)
    shown = {f":{line} " for line in _in_seeds(bench, target)}
    target.build("cmplog")
    free: SimpleQueue[int] = SimpleQueue()
    for core in range(len(os.sched_getaffinity(0))):
        free.put(core)

    def trial(arm: str, seed: int) -> dict[str, float]:
        core = free.get()
        try:
            return _exposures(bench, target, arms[arm], seed, core, seconds)
        finally:
            free.put(core)

    with ThreadPoolExecutor(free.qsize()) as pool:
        jobs = {(a, seed): pool.submit(trial, a, seed) for seed in bench.trials for a in arms}
        times = {key: job.result() for key, job in jobs.items()}
    faults = sorted({f for each in times.values() for f in each if not any(s in f for s in shown)})
    medians = {
        fault: {
            arm: statistics.median(times[arm, seed].get(fault, seconds) for seed in bench.trials)
            for arm in arms
        }
        for fault in faults
    }
    # Where no arm finds it in most trials, the medians say nothing.
    medians = {fault: row for fault, row in medians.items() if min(row.values()) < seconds}
    print(f"  median seconds, of at most {seconds}: {', '.join(arms)}")
    for fault, row in medians.items():
        bench.series(fault, list(row.values()), ".1f")
    for arm in arms:
        found = [len(times[arm, seed].keys() & faults) for seed in bench.trials]
        bench.report(f"{arm}: faults found, of {len(faults)}", found, ".0f")
    for arm in list(arms)[1:]:
        gains = [row[_BASE] / row[arm] for row in medians.values()]
        bench.report(f"{arm}: times as fast, geometric mean", [statistics.geometric_mean(gains)])
        bench.report(f"{arm}: faults on which it loses", [sum(gain < 1 for gain in gains)], ".0f")
