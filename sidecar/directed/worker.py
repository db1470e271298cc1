"""The directed worker's process, which the daemon starts and ends.

Its orders are one line of JSON on standard input, and it ends when that is closed. All else goes
through the store: it reads the saved inputs, adds suspects to the owed log, and keeps two facts,
`directed` for `status` and `directed_state` for its successor.
"""

import contextlib
import json
import os
import sqlite3
import sys
import threading
import time
import traceback
from dataclasses import asdict
from pathlib import Path

import xxhash

from sidecar.bindings import disk
from sidecar.directed.area import SEED_BYTES
from sidecar.directed.explorer import Explorer
from sidecar.directed.finds import Finds
from sidecar.directed.pruning import prune
from sidecar.directed.sites import find_sites
from sidecar.directed.targets import Lines, sample_of, site_hits
from sidecar.directed.tracer import Tracer, inspect_tracer
from sidecar.execute.builds import inspect_binary, inspect_build
from sidecar.execute.executor import Cancel, Workspace
from sidecar.model.campaign import Campaign
from sidecar.model.errors import BuildError, Cancelled, SetupError
from sidecar.model.settings import Settings
from sidecar.model.target import Target
from sidecar.model.work import Input, Lane
from sidecar.schedule.budget import Allowance
from sidecar.store import facts
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog
from sidecar.store.progress import Progress

_SOURCE = "directed"
_LEARNED_AT_ONCE = 32  # saved inputs between two turns
_MAX_WAITING_SECONDS = 1  # of owed checks, past which no target is pushed
_WHILE_CHECKS_LAG = 0.25  # of its share; a find is worth nothing until it is checked
_FIRST_COST = 0.001  # seconds for a check, until one has been made
_MAX_REMEMBERED = 1 << 18
_STATUS_SECONDS, _SAVE_SECONDS = 1, 15
_GRACE_SECONDS = 2
_REACHED_LISTED = 100
_COUNTS = ("executions", "sent", "cpu_seconds")


class Worker:
    def __init__(
        self, database: Database, settings: Settings, target: Target, stopping: threading.Event
    ) -> None:
        self._database, self._owed = database, OwedLog(database)
        self._settings, self._target, self._stopping = settings, target, stopping
        self._campaign = Campaign.at(settings.out)
        self._finds = Finds(self._campaign, settings.corpus)
        self._tracers: list[Tracer] = []
        self._next_saved = 0
        self._own: set[int] = set()  # hashes of inputs that need not be sent or learnt again
        self._allowance, self._accrued_at = Allowance(), time.monotonic()
        self._sent, self._charged = 0, 0.0
        self._checks_lag = False
        self._warning: str | None = None
        self._earlier = {key: (database.fact(facts.DIRECTED) or {}).get(key, 0) for key in _COUNTS}

    def close(self) -> None:
        for tracer in self._tracers:
            tracer.close()

    def _start(self, path: Path, kind: str, cancel: Cancel) -> Tracer:
        build = inspect_tracer(path, kind, reuse=self._settings.reuse)
        workspace = Workspace(self._campaign.scratch, cancel)
        self._tracers.append(Tracer(build, self._target, self._settings, workspace))
        return self._tracers[-1]

    def serve(self, cancel: Cancel) -> None:
        settings = self._settings
        assert settings.trace
        tracer = self._start(settings.trace, "trace", cancel)
        self._taint: Tracer | None = None
        if path := settings.taint:
            try:
                taint = self._start(path, "taint", cancel)
                if taint.graph.function_of != tracer.graph.function_of:
                    cause = f"{path} has other blocks than the trace build."
                    raise BuildError(cause, "Build both from the same source.")
                self._taint = taint
            except BuildError as why:
                self._warning = f"The directed worker does without its taint build: {why}"
        builds = (inspect_binary(path).fingerprint for path in (settings.trace, *settings.builds))
        version = xxhash.xxh3_64_hexdigest(ascii((*builds, settings.aim, settings.prune)).encode())
        state = self._database.fact(facts.DIRECTED_STATE)
        if state.get("version") != version:
            targets = self._choose_targets(tracer, settings.trace)
            state = {"version": version, "turns": {}, "targets": targets}
        self._targets = state["targets"]
        blocks = [own for _, own in self._targets]
        self._explorer = Explorer(tracer, self._taint, blocks, state["turns"])
        status_at = saved_at = 0.0
        try:
            while not self._stopping.is_set():
                self._step()
                if time.monotonic() > status_at + _STATUS_SECONDS:
                    status_at = time.monotonic()
                    self._store_status()
                if time.monotonic() > saved_at + _SAVE_SECONDS:
                    saved_at = time.monotonic()
                    self._save(state)
        finally:
            self._store_status()
            self._save(state)

    def _save(self, state: facts.Json) -> None:
        turns = state["turns"] | self._explorer.agenda.turns()
        self._database.set_fact(facts.DIRECTED_STATE, state | {"turns": turns})

    def _choose_targets(self, tracer: Tracer, trace: Path) -> list[tuple[facts.Json, list[int]]]:
        settings, lines = self._settings, Lines(trace)
        if not (sites := list(map(lines.aimed_at, settings.aim))):
            plain = trace
            # The fuzzed binary has less instrumentation, unless it is sanitized itself.
            with contextlib.suppress(BuildError):
                if self._target.plain and not inspect_binary(Path(self._target.plain)).sanitizers:
                    plain = Path(self._target.plain)
            sites = find_sites(plain, list(map(inspect_build, settings.builds)))
        blocks = {site: own for site in sites if (own := lines.blocks(site, tracer))}
        if settings.prune and not settings.aim:
            while not (ids := self._owed.held()[Lane.SAVED]):
                if self._stopping.wait(0.2):
                    raise Cancelled
            seeds = [each.data for each in self._owed.read(ids, 256 << 20)]
            traces = (tracer.trace(seed[:SEED_BYTES])[0] for seed in sample_of(seeds))
            blocks = {s: blocks[s] for s in prune(list(blocks), site_hits(blocks, traces)).kept}
        return [(asdict(site), sorted(own)) for site, own in blocks.items()]

    @property
    def _cpu_seconds(self) -> float:
        return time.process_time() + sum(tracer.cpu_seconds for tracer in self._tracers)

    def _step(self) -> None:
        now, used = time.monotonic(), self._cpu_seconds
        share = self._settings.directed_cpu * (_WHILE_CHECKS_LAG if self._checks_lag else 1)
        self._allowance.accrue(share, now - self._accrued_at)
        self._allowance.spend(used - self._charged)
        self._accrued_at, self._charged = now, used
        if not self._allowance or not disk.has_room(self._campaign.home, disk.FOR_LOGGING):
            self._stopping.wait(0.05)
            return
        held = self._owed.held()
        if unread := held[Lane.SAVED][self._next_saved :][:_LEARNED_AT_ONCE]:
            for data, _ in self._owed.read(unread, 1 << 30):
                if hash(data) not in self._own:
                    self._explorer.learn(data)
            self._next_saved += len(unread)
        if len(held[Lane.SAVED]) - self._next_saved > _LEARNED_AT_ONCE:
            return  # or it would find again what the campaign has
        builds = Progress(self._database).builds().values()
        costs = [
            (build.cpu_seconds / build.checks if build.checks else _FIRST_COST, build.done)
            for build in builds
            if build.active and not build.suspended
        ]
        waiting = sum(seconds * done.missing(held[Lane.NOVEL_8]) for seconds, done in costs)
        self._checks_lag = waiting > _MAX_WAITING_SECONDS
        found = self._explorer.take_turn(may_push=not self._checks_lag)
        if found is None:
            self._stopping.wait(0.2)
            return

        if len(self._own) > _MAX_REMEMBERED:
            self._own.clear()
        for data in found.new:  # which the daemon finds in the queue, and checks
            self._finds.add(data)
            self._own.add(hash(data))
        suspects = [data for data in dict.fromkeys(found.suspects) if hash(data) not in self._own]
        if suspects and not self._database.fact(facts.REFUSING):
            self._owed.append(Lane.NOVEL_8, [Input(data, _SOURCE) for data in suspects])
            self._own.update(map(hash, suspects))
            self._sent += len(suspects)
        checks = len(found.new) + len(suspects)  # that it causes, which are part of its share
        self._allowance.spend(checks * sum(seconds for seconds, _ in costs))

    def _store_status(self) -> None:
        covered = self._explorer.entered
        reached = [site for site, own in self._targets if not covered.isdisjoint(own)]
        counts = sum(tracer.runs for tracer in self._tracers), self._sent, self._cpu_seconds
        status = {
            "targets": len(self._targets),
            "reached": len(reached),
            "finds": self._finds.count,
            **{k: round(self._earlier[k] + n, 3) for k, n in zip(_COUNTS, counts, strict=True)},
            "taint": "dfsan" if self._taint else "inferred",
            "reached_sites": reached[:_REACHED_LISTED],
            "warning": self._warning,
        }
        self._database.set_fact(facts.DIRECTED, status)


def _await_end(stopping: threading.Event, cancel: Cancel) -> None:
    while os.read(0, 1):
        pass
    stopping.set()
    cancel.set()
    time.sleep(_GRACE_SECONDS)  # for the search for sites, which cannot be cancelled
    os._exit(0)


def main() -> int:
    """Runs the worker, and writes what went wrong to standard output."""
    orders = json.loads(sys.stdin.buffer.readline())
    settings, stopping, cancel = Settings(**orders["settings"]), threading.Event(), Cancel()
    target = Target.from_json(orders["target"]) or Target()
    threading.Thread(target=_await_end, args=(stopping, cancel), daemon=True).start()
    try:
        store = Campaign.at(settings.out).store
        with (
            contextlib.closing(Database(store, create=False, trusted=True)) as database,
            contextlib.closing(Worker(database, settings, target, stopping)) as worker,
        ):
            worker.serve(cancel)
    except Cancelled:
        pass
    except (SetupError, OSError, sqlite3.Error) as error:
        sys.stdout.buffer.write(os.fsencode(str(error))[:4000])
        return 2
    except Exception:
        print(f"An internal error; please report it. {traceback.format_exc()[-3000:]}")
        return 3
    return 0


if __name__ == "__main__":
    sys.exit(main())
