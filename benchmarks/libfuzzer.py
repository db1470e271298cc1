"""libFuzzer's rate on one core: plain, and tapped beside us.

Each campaign lasts a minute. After a crash libFuzzer starts again from its corpus, with the next
seed. The figures are those of `share`. With a second core free, nothing else runs.
"""

import contextlib
import itertools
import time

from benchmarks import fuzzing, usage
from benchmarks.bench import Bench
from benchmarks.cores import side_by_side
from benchmarks.daemon import Daemon
from benchmarks.targets import Program, programs
from benchmarks.trial import Outcome

_PLAIN, _ONE, _FREE = "plain", "one core: us", "second core free: us"


def _campaign(bench: Bench, target: Program, core: int, seed: int, arm: str) -> Outcome:
    with bench.scratch() as folder, contextlib.ExitStack() as stack:
        (corpus := folder / "corpus").mkdir()
        daemon, outcome = None, Outcome()
        if arm != _PLAIN:
            words = [*fuzzing.builds_of(target), "--corpus", corpus]
            launcher = fuzzing.on_core(core) if arm == _ONE else ()
            daemon = stack.enter_context(Daemon(folder / "out", words, launcher))
            before = usage.cpu_with_all_below(daemon.pid)
        began = time.monotonic()
        for number in itertools.count(1000 * seed):
            if (left := round(bench.seconds - outcome.seconds)) <= 0:
                break
            flags = (f"-seed={number}", f"-max_total_time={left}", corpus, target.seeds())
            tap = daemon.tap_variables() if daemon else None
            outcome.executions += fuzzing.run_libfuzzer(target.build("libfuzzer"), flags, tap, core)
            outcome.seconds = time.monotonic() - began
        if daemon:
            outcome.cpu_while_fuzzing = usage.cpu_with_all_below(daemon.pid) - before
            daemon.settle()
            outcome.drain_seconds = time.monotonic() - began - outcome.seconds
        return outcome


def measure(bench: Bench) -> None:
    for name in bench.targets or ["stb_image"]:
        target, seeds = programs(bench.work)[name], bench.long_trials
        target.prepare("libfuzzer", "asan", "msan")
        done = side_by_side(
            lambda core, *key, target=target: _campaign(bench, target, core, *key),
            itertools.product(seeds, (_PLAIN, _ONE)),
        )
        done |= {(seed, _FREE): _campaign(bench, target, 0, seed, _FREE) for seed in seeds}
        plain = {seed: done[seed, _PLAIN].rate for seed in seeds}
        bench.report(f"{name}: plain, executions a second", list(plain.values()), ",.0f")
        for arm in (_ONE, _FREE):
            bench.report(f"{name}: {arm}", [done[s, arm].rate / plain[s] for s in seeds], ".0%")
            drained = [done[s, arm].drained_rate / plain[s] for s in seeds]
            bench.report(f"{name}: {arm}, drained", drained, ".0%")
        left = [1 - done[s, _ONE].cpu_while_fuzzing / done[s, _ONE].seconds for s in seeds]
        bench.report(f"{name}: {_ONE}: core left to the fuzzer", left, ".0%")
