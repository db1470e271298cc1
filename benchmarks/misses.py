"""Faulty sites found on one core, of all that the fuzzer executed.

A campaign of a minute fuzzes the fuzz build beside us, and records every execution. All of those
are then checked, which gives the truth. Our bugs are read when the fuzzer ends, and again when the
backlog is done. The orders and shares in overload.py are played on the same recordings.
"""

import itertools
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_64_intdigest

from benchmarks import overload
from benchmarks.bench import Bench
from benchmarks.cores import side_by_side
from benchmarks.replaying import Site, replayer, sites_of
from benchmarks.targets import Program, programs
from benchmarks.trial import Outcome, Trial
from sidecar.intake.recording import read_records
from sidecar.model.job import Checked

_TARGETS = ("stb_truetype", "stb_vorbis", "stb_image")
_AT_ONCE = 20_000
# As reports name the kinds in toolchain.flavours.FUZZ_CHECKS.
_CHECKED_KINDS = {
    *("signed-integer-overflow", "invalid-shift-base", "invalid-shift-exponent"),
    *("integer-divide-by-zero", "out-of-bounds-index", "float-cast-overflow"),
    *("non-positive-vla-index", "invalid-builtin-use", "invalid-bool-load", "invalid-enum-load"),
    *("invalid-null-argument", "invalid-null-return"),
}


@dataclass
class _Truth:
    kinds: dict[Site, set[str]]
    owed: list[overload.Owed]


def _truth(bench: Bench, target: Program, recording: Path, executions: int) -> _Truth:
    truth, seen = _Truth({}, []), set()

    def note(checked: Checked) -> Checked:
        for fault in (crash.fault for crash in checked.crashes if not crash.fault.flaky):
            site = fault.signature.file, fault.signature.line
            truth.kinds.setdefault(site, set()).add(fault.report.kind)
        return checked

    records = enumerate(read_records(recording))
    with replayer(bench, target, "asan") as asan, replayer(bench, target, "msan") as msan:
        while some := list(itertools.islice(records, _AT_ONCE)):
            others = []
            for number, record in some:
                data = record["input"]
                if record["rank"] == 1:
                    # UBSan reports a place once in a child, so only this tells what shows what.
                    alone = [note(each.check([data])) for each in (asan, msan)]
                    sites = frozenset(sites_of(alone[0]) | sites_of(alone[1]))
                    truth.owed.append(overload.Owed(record["bitmap"], number / executions, sites))
                elif xxh3_64_intdigest(data) not in seen:
                    others.append(data)
                seen.add(xxh3_64_intdigest(data))
            note(asan.check(others))
            note(msan.check(others))
    recording.unlink()
    return truth


def measure(bench: Bench) -> None:
    targets, names, seeds = programs(bench.work), bench.targets or _TARGETS, bench.long_trials
    for name in names:
        targets[name].prepare("fuzz", "asan", "msan", "origins")
    with bench.scratch() as folder:

        def run(core: int, name: str, seed: int) -> Outcome:
            out = folder / f"{name}-{seed}"
            trial = Trial(bench, targets[name], seed, ("-V", bench.seconds), core)
            flags = ("--record", f"{out}.all")
            return trial.ours(out, *flags, confined=True, kind="fuzz", msan="origins")

        def check_all(_: int, name: str, seed: int) -> _Truth:
            recording = folder / f"{name}-{seed}.all"
            return _truth(bench, targets[name], recording, live[name, seed].executions)

        live = side_by_side(run, itertools.product(names, seeds))
        truths = side_by_side(check_all, live)

    for name in names:
        pairs = [(truths[name, seed].kinds, live[name, seed]) for seed in seeds]
        bench.series(f"{name}: executions", [ran.executions for _, ran in pairs], "d")
        bench.series(f"{name}: faulty sites", [len(kinds) for kinds, _ in pairs], "d")
        early = [len(kinds.keys() & ran.sites_while_fuzzing) for kinds, ran in pairs]
        bench.series("  found when the fuzzer ends", early, "d")
        bench.series("  found when drained", [len(k.keys() & ran.sites) for k, ran in pairs], "d")
        checked = [({s for s in k if k[s] & _CHECKED_KINDS}, ran.sites) for k, ran in pairs]
        bench.series("  of the fuzz build's kinds", [len(sites) for sites, _ in checked], "d")
        bench.series("  found of those", [len(sites & found) for sites, found in checked], "d")
        for kinds, ran in pairs:
            for file, line in kinds.keys() - ran.sites:
                print(f"    missed: {file}:{line}", *kinds[file, line])
    campaigns = [
        overload.Campaign(truths[key].owed, ran.batch_cpu_each, ran.seconds - ran.cpu_while_fuzzing)
        for key, ran in live.items()
    ]
    overload.compare(bench, campaigns)
