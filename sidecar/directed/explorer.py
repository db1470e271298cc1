"""Runs the search one turn at a time. It knows no store and no files."""

import itertools
import time
from collections.abc import Collection, Mapping

from sidecar.directed import area
from sidecar.directed.agenda import Agenda, Aim, Entry
from sidecar.directed.area import Task
from sidecar.directed.tracer import FoundInputs, Probe, Tracer

_RANDOM_TRIES = 30  # in an entry's first turn, as in the paper. Later ones get more.
_TURN_RUNS, _TURN_SECONDS = 600, 0.03  # a turn lasts as long as the longer of these takes
_ANALYSED_SEEDS = 2048
_MEASURING_SHARE, _PUSHING_SHARE = 0.1, 0.25  # of the time


class Explorer:
    """The search for one program. Without `taint`, it infers the bytes that reach a branch."""

    def __init__(
        self,
        tracer: Tracer,
        taint: Tracer | None,
        targets: Collection[Collection[int]],
        turns: Mapping[str, int],
    ) -> None:
        self.agenda = Agenda(tracer.graph, targets, turns)
        self.entered: set[int] = set()  # blocks, also by runs that crashed
        self._tracer, self._taint = tracer, taint
        self._positions: dict[bytes, dict[Probe, list[int]]] = {}
        self._measure_at = 0.0
        self._push_credit = 0.0  # seconds
        tracer.mark_targets({block for own in targets for block in own})

    def learn(self, seed: bytes) -> None:
        if len(seed) <= area.SEED_BYTES:
            hits, ended = self._tracer.trace(seed)
            self._tracer.add_new_calls()
            self.entered.update(hits)
            if ended:
                self.agenda.cover(hits, seed)

    def take_turn(self, *, may_push: bool) -> FoundInputs | None:
        """Works on the next entry, if there is one. Pushing at a target makes many suspects."""
        if self.agenda.is_stale and time.monotonic() >= self._measure_at:
            began = time.process_time()
            self.agenda.measure()
            self._measure_at = time.monotonic() + (time.process_time() - began) / _MEASURING_SHARE
        pushing = may_push and self._push_credit > 0
        entry = self.agenda.take(target=pushing)
        if not entry and may_push:
            entry = self.agenda.take(target=not pushing)
        if not entry:
            return None
        before = self._tracer.cpu_seconds
        try:
            return self._work_on(entry)
        finally:
            self.agenda.put(entry)
            share = _PUSHING_SHARE - (entry.aim is Aim.TARGET)
            self._push_credit += share * (self._tracer.cpu_seconds - before)
            self._push_credit = max(min(self._push_credit, 1), -1)

    def _probe(self, aim: Aim, block: int) -> Probe:
        if aim is Aim.TARGET:
            return Probe(after=block)
        return Probe(tuple(self._tracer.graph.successors[block]) if aim is Aim.BRANCH else (block,))

    @property
    def _turn_seconds(self) -> float:
        return max(_TURN_SECONDS, _TURN_RUNS * self._tracer.seconds_each)

    def _work_on(self, entry: Entry) -> FoundInputs:
        seed, focus = entry.seed, self._probe(entry.aim, entry.block)
        # The bytes that choose a function on the way are held, unless the choice is what varies.
        needed = self._tracer.graph.needed_callees(entry.block) if entry.aim != Aim.CALLEE else ()
        callees = [self._probe(Aim.CALLEE, callee) for callee in needed][: area.PROBES // 2]
        by_chance = self._analyse(seed, [focus, *callees])
        known = self._positions[seed]
        held = {offset for callee in callees for offset in known[callee]}
        if known[focus] and held.issuperset(known[focus]):  # one byte may do both jobs
            held.difference_update(known[focus])
        ways = self.agenda.open_ways(entry.block) if entry.aim is Aim.BRANCH else []
        found = self._tracer.search(
            Task.PUSH if entry.aim is Aim.TARGET else Task.SOLVE,
            seed,
            focus,
            [offset for offset in known[focus] if offset not in held],
            sorted(held),
            seconds=self._turn_seconds,
            turn=entry.turns,
            goal=ways[0] if len(ways) == 1 else 0,
            random_tries=_RANDOM_TRIES * min(1 + entry.turns, 16),
        )
        entry.turns += 1
        found.new += by_chance.new
        found.suspects += by_chance.suspects
        for data in (*found.new, *found.crashing[:2]):
            self.learn(data)
        return found

    def _analyse(self, seed: bytes, needed: list[Probe]) -> FoundInputs:
        """Finds the bytes that reach each probe, and those of the seed's other entries for free."""
        if len(self._positions) > _ANALYSED_SEEDS:
            self._positions.clear()
        known = self._positions.setdefault(seed, {})
        if all(probe in known for probe in needed):
            return FoundInputs()
        others = (e for e in self.agenda.entries.values() if any(s is seed for s in e.seeds))
        wanted = dict.fromkeys((*needed, *(self._probe(each.aim, each.block) for each in others)))
        probes = list(itertools.islice((p for p in wanted if p not in known), area.PROBES - 1))
        positions, found = (self._taint or self._tracer).positions(
            seed, probes, by_labels=bool(self._taint), seconds=10 * self._turn_seconds
        )
        known.update(zip(probes, positions, strict=True))
        return found
