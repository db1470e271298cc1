"""Whole campaigns side by side: plain afl-fuzz, sanitizer builds fuzzed themselves, -w, and us.

In one trial all get the same seed and number of executions, so those that fuzz the plain build do
much the same work. A rate is executions over wall time, as a share of plain afl-fuzz's. Our time
runs from the fuzzer's start, with the daemon ready, until all owed checks are done; with a core
free, only until the fuzzer ends, and the rest shows in the CPU time.
"""

import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import fuzzing, usage
from benchmarks.bench import Bench
from benchmarks.daemon import Daemon
from benchmarks.targets import Program, programs

_TARGETS = ("stb_image", "duktape", "nm", "objdump")
_FUZZED_SECONDS = 2


@dataclass
class Outcome:
    seconds: float = 0
    executions: int = 0  # of each fuzzer
    drain_seconds: float = 0
    checks: int = 0  # owed, on all builds together
    check_cpu: float = 0  # all that checking took, the daemon included
    daemon_cpu: float = 0
    spare_cpu: float = 0
    patterns: int = 0

    @property
    def rate(self) -> float:
        return self.executions / self.seconds


class Trial:
    def __init__(
        self, bench: Bench, target: Program, seed: int, length: Sequence[object] = (), core: int = 0
    ) -> None:
        self.target = target
        self._bench, self._seed, self._core = bench, seed, core
        self._length = length or ("-E", bench.executions(target.executions))

    def _fuzz(
        self,
        out: Path,
        *options: object,
        fuzzers: int = 1,
        kind: str = "afl",
        tap: dict | None = None,
    ) -> Outcome:
        """`check_cpu` is of the -w builds, as last seen before their fuzzer ended."""
        commands = [
            fuzzing.on_core(self._core + core)
            + fuzzing.afl_command(
                self._bench, self.target, out, self._seed + 100 * core,
                *("-S", f"f{core}", *self._length, *options), kind=kind,
            )
            for core in range(fuzzers)
        ]  # fmt: skip
        began, ends, seen = time.monotonic(), {}, {}
        with contextlib.ExitStack() as stack:
            variables = tap or (fuzzing.GO_ON_AFTER_UBSAN if self.target.always_undefined else {})
            running = [stack.enter_context(fuzzing.started(each, variables)) for each in commands]
            while len(ends) < fuzzers:
                time.sleep(0.02)
                for fuzzer in running:
                    if fuzzer.poll() is not None:
                        ends.setdefault(fuzzer.pid, time.monotonic() - began)
                    elif "-w" in options:
                        seen[fuzzer.pid] = seen.get(fuzzer.pid, Counter()) | usage.cpu_by_program(
                            fuzzer.pid
                        )
        instances = [out / f"f{core}" for core in range(fuzzers)]
        executions = sum(int(fuzzing.fuzzer_stats(each)["execs_done"]) for each in instances)
        plain = str(self.target.build(kind).resolve())
        return Outcome(
            seconds=sum(ends.values()) / fuzzers,
            executions=executions // fuzzers,
            checks=sum(map(_peer_checks, instances)),
            check_cpu=sum(s for by in seen.values() for path, s in by.items() if path != plain),
        )

    def alone(self, out: Path, fuzzers: int = 1) -> Outcome:
        return self._fuzz(out, fuzzers=fuzzers)

    def fuzzed(self, out: Path, sanitizer: str) -> Outcome:
        return self._fuzz(out, "-V", _FUZZED_SECONDS, kind=f"{sanitizer}-fuzzed")

    def peer(self, out: Path, fuzzers: int = 1) -> Outcome:
        return self._fuzz(out, *fuzzing.builds_of(self.target, "-peer"), fuzzers=fuzzers)

    def ours(self, out: Path, *flags: object, fuzzers: int = 1, confined: bool = False) -> Outcome:
        words = [*fuzzing.builds_of(self.target), *flags, "--", *self.target.args]
        with Daemon(out, words, fuzzing.on_core(self._core) if confined else ()) as daemon:
            own, below = usage.cpu_seconds(daemon.pid), usage.cpu_below(daemon.pid)
            outcome = self._fuzz(out, fuzzers=fuzzers, tap=daemon.tap_variables())
            ended = time.monotonic()
            daemon.settle()
            outcome.drain_seconds = time.monotonic() - ended
            outcome.daemon_cpu = usage.cpu_seconds(daemon.pid) - own
            outcome.check_cpu = outcome.daemon_cpu + usage.cpu_below(daemon.pid) - below
            status = daemon.status()
        builds = status["builds"]
        outcome.checks = sum(build["checks"] - build["spare_checks"] for build in builds)
        outcome.spare_cpu = sum(build["spare_cpu_seconds"] for build in builds)
        outcome.patterns = status["patterns"]
        return outcome


def _peer_checks(instance: Path) -> int:
    header, *_, last = (instance / "plot_data").read_text().splitlines()
    columns = zip(header.split(", "), last.split(", "), strict=False)
    return sum(int(value) for name, value in columns if name.startswith("sand_fsrv"))


def _drained_rate(outcome: Outcome) -> float:
    return outcome.executions / (outcome.seconds + outcome.drain_seconds)


def _figures(trial: Trial, folder: Path) -> dict[tuple[str, str], float]:
    plain = trial.alone(folder / "plain")
    one, peer = trial.ours(folder / "one", confined=True), trial.peer(folder / "peer")
    free = trial.ours(folder / "free")
    peers, both = trial.peer(folder / "peers", 2), trial.ours(folder / "both", fuzzers=2)
    asan, msan = (trial.fuzzed(folder / name, name) for name in ("asan", "msan"))
    peer_each, our_each = peer.check_cpu / peer.checks, one.check_cpu / one.checks
    more = {}
    if not trial.target.harness:
        light = ("-w", trial.target.build("light"))
        for name, flags in (("--leaks off", ("--leaks", "off")), ("a light build too", light)):
            other = trial.ours(folder / str(len(more)), *flags, confined=True)
            more[f"one core: us with {name}", ".0%"] = _drained_rate(other) / plain.rate
            ratio = other.check_cpu / other.checks / peer_each
            more[f"CPU for each check with {name}, over -w's", ".2f"] = ratio
    return more | {
        ("plain afl-fuzz, executions a second", ",.0f"): plain.rate,
        ("fuzzing the ASan+UBSan build", ".0%"): asan.rate / plain.rate,
        ("fuzzing the MSan build", ".0%"): msan.rate / plain.rate,
        ("one core: -w", ".0%"): peer.rate / plain.rate,
        ("one core: us, backlog drained", ".0%"): _drained_rate(one) / plain.rate,
        ("second core free: us", ".0%"): free.rate / plain.rate,
        ("second core free: us, backlog drained", ".0%"): _drained_rate(free) / plain.rate,
        ("second core free: cores that checks took", ".2f"): free.check_cpu / free.seconds,
        ("two fuzzers, two cores: -w", ".0%"): peers.rate / plain.rate,
        ("two fuzzers, two cores: us, backlog drained", ".0%"): _drained_rate(both) / plain.rate,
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
