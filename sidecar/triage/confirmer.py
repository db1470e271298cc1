"""Has a stock ASan build confirm what a light build found, and tell it in its own fuller words."""

import contextlib
from dataclasses import replace

from sidecar.model.crash import Crash, Fault
from sidecar.model.errors import BuildError
from sidecar.model.work import Input, Runner
from sidecar.triage.examiner import Checked, Examiner
from sidecar.triage.sightings import is_fatal

_MAX_REMEMBERED = 1 << 14
_UNCONFIRMED = (
    "Stock ASan shows nothing for this input. Its memory is laid out otherwise, and it looks only "
    "at the start of an unaligned access, so the fault may still be real."
)


class Confirmer:
    """`examiner` is the stock build's. Shared by threads, as that is."""

    def __init__(self, examiner: Examiner) -> None:
        self._examiner = examiner
        self._verdicts: dict[tuple[str, str], Fault] = {}  # the stock build's for a light one's
        self._doubts: dict[tuple[str, str], int] = {}  # how often one went unconfirmed

    def take_over(self, light: Checked, runner: Runner, plain: Runner | None) -> Checked:
        """Moves to its result all that the stock build shows too. The rest stays in `light`."""
        stock = Checked()
        with contextlib.suppress(BuildError):  # which the build's own jobs will meet and report
            noted: dict[int, Fault] = {}
            left = [crash for crash in light.crashes if not self._take(crash, stock, runner, plain)]
            for fault in (crash.fault for crash in left):
                noted[id(fault)] = replace(fault, notes=(*fault.notes, _UNCONFIRMED))
            light.crashes = [replace(crash, fault=noted[id(crash.fault)]) for crash in left]
            # The last step up from a heap that is too small.
            for stall in [each for each in light.stalls if each.kind == "out-of-memory"]:
                self._check(stall.input, stock, runner, plain)
                light.stalls.remove(stall)
        return stock

    def _take(self, crash: Crash, stock: Checked, runner: Runner, plain: Runner | None) -> bool:
        key = crash.fault.report.kind, crash.fault.signature.by_position
        known = self._verdicts.get(key)
        if known and not crash.verified:  # else it is the smallest input so far
            stock.crashes.append(Crash(known, crash.input, verified=False))
            return True
        if len(self._doubts) >= _MAX_REMEMBERED:
            self._doubts.clear()
            self._verdicts.clear()
        doubts = self._doubts.get(key, 0)
        if not known and doubts.bit_count() > 1:  # another input may show it; try ever more rarely
            self._doubts[key] = doubts + 1
            return False
        for shown in self._check(crash.input, stock, runner, plain):
            if is_fatal(shown.fault.report):
                self._verdicts[key] = shown.fault
                return True
        self._doubts[key] = doubts + 1
        return known is not None

    def _check(
        self, given: Input, stock: Checked, runner: Runner, plain: Runner | None
    ) -> list[Crash]:
        checked = self._examiner.check([given], runner, plain, leaks=False, slice_ms=0)
        stock.crashes += checked.crashes
        stock.stalls += checked.stalls
        return checked.crashes
