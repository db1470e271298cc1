"""Makes a build look like one more afl-fuzz instance, for afl-whatsup, afl-plot and CASR."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from sidecar.model.build import BuildRecord
from sidecar.model.campaign import Campaign
from sidecar.model.work import Lane
from sidecar.report.describe import shell_line
from sidecar.report.files import TreeWriter
from sidecar.store.catalog import Catalog
from sidecar.store.database import Database
from sidecar.store.facts import STARTED
from sidecar.store.owed import OwedLog

_PLOT_HEADER = (
    "# relative_time, cycles_done, cur_item, corpus_count, pending_total, pending_favs, map_size, "
    "saved_crashes, saved_hangs, max_depth, execs_per_sec, total_execs, edges_found\n"
)


@dataclass(frozen=True)
class Figures:
    started: float  # the campaign's first daemon
    saved_inputs: int
    backlog: int
    crashes: int
    hangs: int
    rate: float


class BuildInstances:
    def __init__(self, database: Database, campaign: Campaign, files: TreeWriter) -> None:
        self._database, self._campaign, self._files = database, campaign, files

    def write_setup(self, build: BuildRecord) -> None:
        folder, files = self._campaign.instance(build.name), self._files
        line = shell_line(build.command)
        files.folder(folder / "crashes")
        files.folder(folder / "hangs")
        files.file(folder / "cmdline", words := "".join(f"{word}\n" for word in build.command))
        # casr-afl takes every folder in OUT for an instance, and fails on one without these two.
        files.folder(self._campaign.home / "crashes")
        files.file(self._campaign.home / "cmdline", words)
        files.file(folder / "fuzzer_setup", f"# environment variables:\n# command line:\n{line}\n")

    def figures(self, build: BuildRecord, rate: float) -> Figures:
        database, held = self._database, OwedLog(self._database).held()
        return Figures(
            started=database.fact(STARTED),
            saved_inputs=len(held[Lane.SAVED]),
            backlog=build.backlog(held),
            crashes=database.counters()[f"crashes.{build.name}"],
            hangs=Catalog(database, self._campaign).stalls_kept(build.name),
            rate=rate,
        )

    def write_stats(self, build: BuildRecord, figures: Figures) -> None:
        folder, now = self._campaign.instance(build.name), time.time()
        # afl-whatsup runs this file as shell, divides by execs_done and corpus_count, and lets a
        # missing key inherit the value of the instance before.
        stats = {
            "start_time": int(figures.started),
            "last_update": int(now),
            "run_time": max(int(now - figures.started), 1),
            "fuzzer_pid": os.getpid(),
            "cycles_done": 0,
            "cycles_wo_finds": 0,
            "time_wo_finds": 0,
            "execs_done": max(build.checks, 1),
            "execs_per_sec": f"{figures.rate:.2f}",
            "execs_ps_last_min": f"{figures.rate:.2f}",
            "corpus_count": max(figures.saved_inputs, 1),
            "corpus_favored": 0,
            "corpus_found": 0,
            "corpus_imported": 0,
            "corpus_variable": 0,
            "max_depth": 0,
            "cur_item": 0,
            "pending_favs": 0,
            "pending_total": 0,
            "stability": "100.00%",
            "bitmap_cvg": "0.00%",
            "saved_crashes": figures.crashes,
            "saved_hangs": figures.hangs,
            "last_find": 0,
            "last_crash": _last_change(folder / "crashes", figures.crashes),
            "last_hang": _last_change(folder / "hangs", figures.hangs),
            "exec_timeout": 0,
            "edges_found": 0,
            "total_edges": 0,
            "afl_banner": re.sub(r"[^A-Za-z0-9_.+-]", "_", os.path.basename(build.path)),
            "afl_version": "fuzz-sidecar",
            "target_mode": "default",
            "sidecar_backlog": figures.backlog,
        }
        lines = (f"{key:18}: {value}\n" for key, value in stats.items())
        self._files.file(folder / "fuzzer_stats", "".join(lines))

    def append_plot(self, build: BuildRecord, figures: Figures) -> None:
        row = (
            f"{int(time.time() - figures.started)}, 0, 0, {max(figures.saved_inputs, 1)}, "
            f"{figures.backlog}, 0, 0.00%, {figures.crashes}, {figures.hangs}, 0, "
            f"{figures.rate:.2f}, {build.checks}, 0\n"
        )
        with (self._campaign.instance(build.name) / "plot_data").open("ab", buffering=0) as plot:
            length = plot.tell()
            text = (row if length else _PLOT_HEADER + row).encode()
            if plot.write(text) != len(text):
                plot.truncate(length)


def _last_change(folder: Path, files: int) -> int:
    return int(folder.stat().st_mtime) if files and folder.exists() else 0
