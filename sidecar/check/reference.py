"""Has a stock build confirm what its stand-in found, and tell it in its own, fuller words."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from sidecar.model.crash import Crash, Fault
from sidecar.model.errors import BuildError
from sidecar.model.job import Checked
from sidecar.model.work import Input

_MAX_REMEMBERED = 1 << 14


class Confirmer:
    """Confirms on one stock build, whose sanitizer is called `title`. Threads share it."""

    def __init__(self, title: str) -> None:
        self._unconfirmed = (
            f"Stock {title} shows nothing for this input. Its memory is laid out otherwise, and it "
            "looks only at the start of an unaligned access, so the fault may still be real."
        )
        self._verdicts: dict[tuple[str, str], Fault] = {}  # the stock build's for a stand-in's
        self._doubts: dict[tuple[object, ...], int] = {}  # how often one went unconfirmed

    def take_over(self, found: Checked, check: Callable[..., Checked]) -> Checked:
        """Moves all that the stock build shows too from `found` to the result.

        `check` takes inputs and an `owner`, and runs them on the stock build.
        """
        stock = Checked()

        def show(given: Input, history: Sequence[bytes] = ()) -> Fault | None:
            # What the history shows is left out, and must not become known under its name.
            before = [Input(data, "history") for data in history]
            checked = check([*before, given], owner="history" * bool(history))
            stock.crashes += (crashes := [each for each in checked.crashes if each.input is given])
            stock.stalls += (each for each in checked.stalls if each.input is given)
            return next((each.fault for each in crashes if each.fault.report.is_fatal), None)

        with contextlib.suppress(BuildError):  # which the build's own jobs will meet and report
            left = [crash for crash in found.crashes if not self._take(crash, stock, show)]
            noted = {
                id(fault): replace(fault, notes=(*fault.notes, self._unconfirmed))
                for fault in (crash.fault for crash in left)
            }
            found.crashes = [replace(crash, fault=noted[id(crash.fault)]) for crash in left]
            # The last step up from a heap that is too small.
            for stall in [each for each in found.stalls if each.kind == "out-of-memory"]:
                show(stall.input)
                found.stalls.remove(stall)
        return stock

    def _take(self, crash: Crash, stock: Checked, show: Callable[..., Fault | None]) -> bool:
        """Tells whether the stock build has the crash's fault, and then adds it to `stock`."""
        fault = crash.fault
        key = fault.report.kind, fault.signature.by_position
        known = self._verdicts.get(key)
        if known and not crash.verified:  # else it is the smallest input, or the first to repeat
            stock.crashes.append(Crash(known, crash.input, verified=False))
            return True
        if len(self._doubts) >= _MAX_REMEMBERED:
            self._doubts.clear()
            self._verdicts.clear()
        doubts = self._doubts.get((key, fault.flaky), 0)
        if known or doubts.bit_count() <= 1:  # another input may show it; try ever more rarely
            shown = show(crash.input)
            if not shown and fault.history:  # it failed only after those, and may here too
                shown = show(fault.input, fault.history)
            if shown:
                self._verdicts[key] = shown
                return True
        self._doubts[key, fault.flaky] = doubts + 1
        return known is not None
