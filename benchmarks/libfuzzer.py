"""libFuzzer's rate beside us, as a share of its plain rate: on one core, and with a second free.

The slow inputs that a campaign happens to find move its rate severalfold. So both arms follow one
campaign, for a minute each. It goes in steps of two seconds, or up to a crash. Each step is taken
twice from the same corpus and seed: plain, with the daemon stopped, and then tapped. Only the
tapped step adds to the corpus. The other figures are those of `share`.
"""

import itertools
import signal
import time

from benchmarks import fuzzing, usage
from benchmarks.bench import Bench
from benchmarks.cores import side_by_side
from benchmarks.daemon import Daemon
from benchmarks.targets import Program, programs
from benchmarks.trial import Outcome

_ONE, _FREE = "one core", "second core free"


def _campaign(
    bench: Bench, target: Program, core: int, seed: int, arm: str
) -> tuple[Outcome, Outcome]:
    """Returns the plain outcome and ours."""
    plain, ours = Outcome(), Outcome()
    with bench.scratch() as folder:
        (corpus := folder / "corpus").mkdir()

        def step(outcome: Outcome, number: int, tap: dict | None, *first: object) -> None:
            flags = (f"-seed={number}", "-max_total_time=1", *first, corpus, target.seeds())
            began = time.monotonic()
            outcome.executions += fuzzing.run_libfuzzer(target.build("libfuzzer"), flags, tap, core)
            outcome.seconds += time.monotonic() - began

        words = [*fuzzing.builds_of(target), "--corpus", corpus]
        with Daemon(folder / "out", words, fuzzing.on_core(core) if arm == _ONE else ()) as daemon:
            before = usage.cpu_with_all_below(daemon.pid)
            for number in itertools.count(1000 * seed):
                if ours.seconds >= bench.seconds:
                    break
                (discarded := folder / str(number)).mkdir()
                daemon.process.send_signal(signal.SIGSTOP)
                try:
                    step(plain, number, None, discarded)
                finally:
                    daemon.process.send_signal(signal.SIGCONT)
                step(ours, number, daemon.tap_variables())
            ended = time.monotonic()
            ours.cpu_while_fuzzing = usage.cpu_with_all_below(daemon.pid) - before
            daemon.settle()
            ours.drain_seconds = time.monotonic() - ended
    return plain, ours


def measure(bench: Bench) -> None:
    for name in bench.targets or ["stb_image"]:
        target, seeds = programs(bench.work)[name], bench.long_trials
        target.prepare("libfuzzer", "asan", "msan")
        done = side_by_side(
            lambda core, *key, target=target: _campaign(bench, target, core, *key),
            itertools.product(seeds, [_ONE]),
        )
        done |= {(seed, _FREE): _campaign(bench, target, 0, seed, _FREE) for seed in seeds}
        for arm in (_ONE, _FREE):
            what, pairs = f"{name}: {arm}", [done[seed, arm] for seed in seeds]
            bench.report(f"{what}: plain, a second", [plain.rate for plain, _ in pairs], ",.0f")
            bench.report(f"{what}: us", [ours.rate / plain.rate for plain, ours in pairs], ".0%")
            bench.report(f"{what}: drained", [o.drained_rate / p.rate for p, o in pairs], ".0%")
        ours = [done[seed, _ONE][1] for seed in seeds]
        left = [1 - each.cpu_while_fuzzing / each.seconds for each in ours]
        bench.report(f"{name}: {_ONE}: core left to the fuzzer", left, ".0%")
