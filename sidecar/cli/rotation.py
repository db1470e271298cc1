"""Runs harnesses in turns until the time is up, and then waits for their checks."""

import contextlib
import signal
import time
from collections.abc import Callable, Sequence

from sidecar.cli.findings import findings_in
from sidecar.cli.harness_run import HarnessRun
from sidecar.cli.terminal import print_line, spinner
from sidecar.cli.views import funnel
from sidecar.model.campaign import Harnesses
from sidecar.model.errors import SetupError
from sidecar.model.text import duration
from sidecar.project.record import FuzzRecord
from sidecar.schedule.turns import deal, turn_seconds

_LEAST_DRAIN_SECONDS = 10  # for each harness, whose daemon may have to start
_STARTING_SECONDS = 60  # for which a short turn waits for a fuzzer's first execution


class _Quit(BaseException):
    """We were told to end at once."""


def _quit(*_: object) -> None:
    raise _Quit


def fuzz_and_drain(
    runs: Sequence[HarnessRun],
    home: Harnesses,
    record: FuzzRecord,
    cores: int,
    seconds: float,
    drain: float,
) -> None:
    """Fuzzes, then waits for owed checks. Ctrl-C ends one of those, and SIGTERM both."""
    heeded = [
        n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) is not signal.SIG_IGN
    ]
    try:
        for number in heeded:
            signal.signal(number, _quit)
        with contextlib.suppress(KeyboardInterrupt), spinner("Starting") as tell:
            _take_turns(runs, home, record, cores, seconds, _Follower(home, tell).poll)
        for run in runs:
            run.stop()
        deadline, owed = time.monotonic() + drain, [run for run in runs if run.had_turn]
        for place, run in enumerate(owed if drain else ()):
            share = (deadline - time.monotonic()) / (len(owed) - place)
            run.drain(max(share, min(drain, _LEAST_DRAIN_SECONDS)))
            run.leave()
    except (KeyboardInterrupt, _Quit):
        pass
    finally:
        for number in (*heeded, signal.SIGINT):  # no fuzzer is to outlive us
            signal.signal(number, signal.SIG_IGN)
        for run in runs:
            run.leave()


def _take_turns(
    runs: Sequence[HarnessRun],
    home: Harnesses,
    record: FuzzRecord,
    cores: int,
    seconds: float,
    follow: Callable[[], None],
) -> None:
    # A harness that is new to OUT goes first, but does not catch up on all that it has missed.
    names = [run.harness.name for run in runs]
    least = min((record.served[name] for name in names if name in record.served), default=1)
    record.served |= {name: least - 1 for name in names if name not in record.served}
    left, able = seconds, list[HarnessRun]()
    while now_able := [run for run in runs if not run.trouble]:
        if left < 1 and all(run.had_turn for run in now_able):
            return
        if now_able != able:
            able, turn = now_able, turn_seconds(len(now_able), cores, left)
        # Those that have had no turn yet go first, however uneven earlier runs were.
        waiting = sorted(able, key=lambda run: record.served[run.harness.name])
        waiting.sort(key=lambda run: run.had_turn)
        shares = deal({run.harness.name: place for place, run in enumerate(waiting)}, cores)
        chosen = [run for run in able if run.harness.name in shares]
        for run in runs:
            if run in chosen:
                run.stop()
            else:
                run.leave()
        for run in chosen:
            run.start(shares[run.harness.name])
        began = time.monotonic()
        try:
            while all(run.is_fuzzing for run in chosen):
                age = time.monotonic() - began
                if age >= turn and (age > _STARTING_SECONDS or all(r.has_executed for r in chosen)):
                    break
                time.sleep(0.1)
                for run in chosen:
                    run.poll()
                follow()
        finally:
            taken = min(time.monotonic() - began, turn)
            for name, share in shares.items():
                record.served[name] += share * taken
            record.write(home)
        left -= taken


class _Follower:
    """Prints each bug as it is listed, and keeps the totals on the terminal up to date."""

    def __init__(self, home: Harnesses, tell: Callable[[str], None]) -> None:
        self._home, self._tell = home, tell
        self._began = self._due = time.monotonic()
        self._told: set[str] | None = None
        self.poll()

    def poll(self) -> None:
        if (now := time.monotonic()) < self._due:
            return
        bugs, age = [], now - self._began
        with contextlib.suppress(SetupError), findings_in(self._home.out, trusted=True) as found:
            bugs = found.bugs()
            self._tell(f"{duration(age)}: {funnel(found.status()).plain}")
        self._due = now + max(2, 100 * (time.monotonic() - now))
        for bug in bugs if self._told is not None else ():
            if bug.id not in (self._told or ()) and bug.state != "muted":
                doubt = " (doubtful)" * bug.is_doubtful
                print_line(f"{duration(age):>7}  {bug.id}  {bug.title}{doubt}")
        self._told = {*(self._told or ()), *(bug.id for bug in bugs)}
