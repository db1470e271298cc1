"""One campaign in each of several ways, all with the same seed and length.

A rate is executions over wall time. Our time runs from the fuzzer's start, with the daemon ready,
until all owed checks are done.
"""

import contextlib
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import fuzzing, usage
from benchmarks.bench import Bench
from benchmarks.daemon import Daemon
from benchmarks.replaying import Site
from benchmarks.targets import Program
from sidecar.launch.instances import Instance
from sidecar.launch.snapshots import snapshot_variables, use_of
from sidecar.model.campaign import Campaign

_FUZZED_SECONDS = 2


@dataclass
class Outcome:
    began: float = 0  # the time of day
    seconds: float = 0
    executions: int = 0  # of each fuzzer
    drain_seconds: float = 0
    checks: int = 0  # owed, on all builds together
    check_cpu: float = 0  # all that checking took, the daemon included
    cpu_while_fuzzing: float = 0  # the part of that before the fuzzer ended
    startup_cpu: float = 0  # of the daemon, before the fuzzer began
    batch_cpu_each: float = 0  # for one input, in all builds together and without the daemon
    backlog: int = 0  # when the fuzzer ended
    sites_while_fuzzing: set[Site] = field(default_factory=set)  # of the bugs that were listed
    sites: set[Site] = field(default_factory=set)
    daemon_cpu: float = 0
    spare_cpu: float = 0
    patterns: int = 0
    stability: float = 0  # of the first fuzzer, in per cent
    fallbacks: float = 0  # the share of its executions, with snapshots
    check_fallbacks: float = 0  # and the greatest of a build's

    @property
    def rate(self) -> float:
        return self.executions / self.seconds

    @property
    def drained_rate(self) -> float:
        return self.executions / (self.seconds + self.drain_seconds)

    @property
    def check_each(self) -> float:
        return self.check_cpu / self.checks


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
        snapshot: bool = False,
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
        campaign, folder = Campaign.at(out), out.with_suffix(".cwd")  # for files that they write
        folder.mkdir()
        began, ends, seen = time.time(), {}, {}
        with contextlib.ExitStack() as stack:
            variables = tap or (fuzzing.GO_ON_AFTER_UBSAN if self.target.always_undefined else {})
            variables = variables | (snapshot_variables(campaign, {}) if snapshot else {})
            running = [
                stack.enter_context(fuzzing.started(each, variables, folder)) for each in commands
            ]
            while len(ends) < fuzzers:
                time.sleep(max((time.time() - began) / 300, 0.02))
                for fuzzer in running:
                    if fuzzer.poll() is not None:
                        ends.setdefault(fuzzer.pid, time.time() - began)
                    elif "-w" in options:
                        seen[fuzzer.pid] = seen.get(fuzzer.pid, Counter()) | usage.cpu_by_program(
                            fuzzer.pid
                        )
        instances = [out / f"f{core}" for core in range(fuzzers)]
        executions = sum(int(fuzzing.fuzzer_stats(each)["execs_done"]) for each in instances)
        plain = str(self.target.build(kind).resolve())
        use = use_of(campaign, first := Instance.read(instances[0]))
        check_cpu = sum(s for by in seen.values() for path, s in by.items() if path != plain)
        return Outcome(
            began=began,
            stability=first.number("stability") or 0,
            fallbacks=use.fallback_share if use else 1,
            seconds=sum(ends.values()) / fuzzers,
            executions=executions // fuzzers,
            checks=sum(map(_peer_checks, instances)),
            check_cpu=check_cpu,
            cpu_while_fuzzing=check_cpu,
        )

    def alone(
        self, out: Path, fuzzers: int = 1, *, snapshot: bool = False, kind: str = "afl"
    ) -> Outcome:
        return self._fuzz(out, fuzzers=fuzzers, snapshot=snapshot, kind=kind)

    def fuzzed(self, out: Path, sanitizer: str) -> Outcome:
        return self._fuzz(out, "-V", _FUZZED_SECONDS, kind=f"{sanitizer}-fuzzed")

    def peer(
        self, out: Path, fuzzers: int = 1, *, snapshot: bool = False, msan: str = "msan"
    ) -> Outcome:
        builds = fuzzing.builds_of(self.target, "-peer", msan)
        return self._fuzz(out, *builds, fuzzers=fuzzers, snapshot=snapshot)

    def ours(
        self,
        out: Path,
        *flags: object,
        fuzzers: int = 1,
        confined: bool = False,
        snapshot: bool = False,
        kind: str = "afl",
        msan: str = "msan",
        drain: bool = True,
    ) -> Outcome:
        words = [*fuzzing.builds_of(self.target, msan=msan), *flags, "--", *self.target.args]
        with Daemon(out, words, fuzzing.on_core(self._core) if confined else ()) as daemon:
            own, below = usage.cpu_seconds(daemon.pid), usage.cpu_below(daemon.pid)
            tap = daemon.tap_variables("record" if "--record" in flags else None)
            outcome = self._fuzz(out, fuzzers=fuzzers, tap=tap, snapshot=snapshot, kind=kind)
            ended, outcome.startup_cpu = time.monotonic(), own + below
            outcome.cpu_while_fuzzing = usage.cpu_with_all_below(daemon.pid) - own - below
            outcome.backlog = daemon.status()["backlog"]
            outcome.sites_while_fuzzing = _sites(daemon)
            if drain:
                daemon.settle()
            outcome.drain_seconds = time.monotonic() - ended
            outcome.daemon_cpu = usage.cpu_seconds(daemon.pid) - own
            outcome.check_cpu = outcome.daemon_cpu + usage.cpu_below(daemon.pid) - below
            status, outcome.sites = daemon.status(), _sites(daemon)
        builds = status["builds"]
        outcome.checks = sum(build["checks"] - build["spare_checks"] for build in builds)
        outcome.batch_cpu_each = sum(b["cpu_seconds"] / max(b["checks"], 1) for b in builds)
        outcome.spare_cpu = sum(build["spare_cpu_seconds"] for build in builds)
        outcome.check_fallbacks = max(build["fallback_share"] for build in builds)
        outcome.patterns = status["patterns"]
        return outcome


def _sites(daemon: Daemon) -> set[Site]:
    return {(bug.file, bug.line) for bug in daemon.bugs()}


def _peer_checks(instance: Path) -> int:
    header, *_, last = (instance / "plot_data").read_text().splitlines()
    columns = zip(header.split(", "), last.split(", "), strict=False)
    return sum(int(value) for name, value in columns if name.startswith("sand_fsrv"))
