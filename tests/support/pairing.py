"""Fuzzes tests/targets/paired.c, and sets what the tap published beside what the target got."""

import functools
import re
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import xxhash

from sidecar.intake.recording import read_records
from support.programs import tool

SEEDS = (b"a seed that is long enough for some trimming to be done", b"another one, as long or so")
CMPLOG_EDGES = set(range(192, 256))
FATES = ("ok", "crash", "timeout")


def version_of(afl_fuzz):
    banner = subprocess.run([tool(afl_fuzz), "-h"], capture_output=True, text=True).stdout
    return tuple(map(int, re.search(r"afl-fuzz\+\+(\d+)\.(\d+)", banner).groups()))


def build_with_cmplog(programs, afl_fuzz):
    """The target, and a CmpLog build with other edges. A release takes only its own such builds."""
    beside = Path(tool(afl_fuzz)).with_name("afl-clang-fast")
    build = functools.partial(
        programs.build,
        *("paired.c", "afl", "-DSHARED_LOOP"),
        compiler=str(beside) if beside.exists() else None,
    )
    return build(), build("-DCMPLOG", env={"AFL_LLVM_CMPLOG": "1"})


def edges_of(data):
    return {128 + data[0] % 32, 160 + data[-1] % 32}


def edges_in(record):
    bits = int.from_bytes(record["bitmap"], "little")
    return {edge for edge in range(128, 256) if bits >> edge & 1}


@dataclass
class Run:
    data: bytes  # what the target received
    fate: str
    status: str  # this and the next are the tap's word
    edges: set[int]

    @property
    def is_paired(self):
        return self.edges == edges_of(self.data)


def read_journal(path):
    content, offset = path.read_bytes(), 0
    while offset < len(content):
        fate, size = struct.unpack_from("<II", content, offset)
        offset += 8 + size
        yield content[offset - size : offset], FATES[fate]


def fuzz(shell, programs, *command, hangs=False, executions=2000, cmplog_runs=0, env=None):
    """`command` is afl-fuzz, its further options, `--` and the target. Returns the runs.

    Asserts that the tap published exactly the inputs that the target received, in their order,
    and at most `cmplog_runs` runs of the CmpLog build.
    """
    shell.files("seeds", *SEEDS)
    shell.files("hangs", *[b""] * 3 * hangs)
    build = programs.build("paired.c", "ubsan", "-DHARNESS", "-DWITH_MAIN")
    split = command.index("--")
    options = ("-i", "seeds", "-o", "out", "-s", 1, "-E", executions, "-t", 400 if hangs else 20000)
    shell.sidecar(
        *("run", "-w", build, "--record", "recording", "--no-spare", "--"),
        *(*command[:split], *options, *command[split:]),
        env={"AFL_HANG_TMOUT": "450", **(env or {})},
    )
    published = list(read_records(shell.folder / "recording"))
    records = [record for record in published if not edges_in(record) & CMPLOG_EDGES]
    assert len(published) - len(records) <= cmplog_runs
    journal = list(read_journal(shell.folder / "journal"))
    # afl-fuzz cuts its last run short, at any point.
    count = max(len(journal), len(records)) - 1
    assert count > executions / 2
    assert [record["input"] for record in records[:count]] == [data for data, _ in journal[:count]]

    runs = []
    for record, (data, fate) in zip(records[:count], journal, strict=False):
        assert record["pattern"] == xxhash.xxh3_64_intdigest(record["bitmap"])
        runs.append(Run(data, fate, record["status"], edges_in(record)))
    return runs


def queue_of(shell, out="out"):
    return [file.read_bytes() for file in sorted((shell.folder / out).glob("default/queue/id:*"))]


def count_trims(runs):
    """Runs of a seed with four bytes cut out, which is how trimming goes."""
    cuts = {seed[:at] + seed[at + 4 :] for seed in SEEDS for at in range(4, len(seed), 4)}
    return sum(run.data in cuts for run in runs)
