"""The share of one core that is left to the fuzzer, under -w and beside us, once bugs are known.

In `campaigns` the first seconds weigh heavily, when nearly every bug is new and gets its report.
Here a campaign lasts 45 seconds (quick: 15). The share is taken within one run, as the time that
checks did not use, so the fuzzer's luck with slow inputs drops out. It counts our daemon and the
backlog's draining. It leaves out the tap, and likewise the hashing that -w does inside afl-fuzz.
"""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from benchmarks import fuzzing
from benchmarks.bench import Bench
from benchmarks.targets import programs
from benchmarks.trial import Trial


def measure(bench: Bench) -> None:
    fuzzing.require_peer(bench)
    length = ("-V", int((45 if bench.full else 15) * bench.length))
    for name in bench.targets or ["stb_image"]:
        values = defaultdict(list)
        for seed in bench.trials:
            trials = [
                Trial(bench, programs(bench.work)[name], seed, length, core) for core in (0, 1)
            ]
            with bench.scratch() as folder, ThreadPoolExecutor() as pool:
                running = pool.submit(trials[seed % 2].peer, folder / "peer")
                ours, peer = (
                    trials[1 - seed % 2].ours(folder / "one", confined=True),
                    running.result(),
                )
            for who, each in (("-w", peer), ("us", ours)):
                left = 1 - each.check_cpu / (each.seconds + each.drain_seconds)
                values[f"% left to the fuzzer: {who}"].append(100 * left)
                values[f"µs for each check: {who}"].append(each.check_cpu / each.checks * 1e6)
            ratio = ours.check_cpu / ours.checks / (peer.check_cpu / peer.checks)
            values["CPU for each check, ours in % of -w's"].append(100 * ratio)
        for what, each in values.items():
            bench.report(f"{name}: {what}", each, ",.0f")
