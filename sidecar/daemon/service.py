"""The daemon: one thread that owns the store, and steps each part in turn."""

import contextlib
import os
import selectors
import shutil
import signal
import sqlite3
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import structlog

from sidecar.bindings import heap
from sidecar.checking.checker import Checker, inspect_builds
from sidecar.checking.workers import Pool
from sidecar.daemon.director import Director
from sidecar.daemon.dispatch import Dispatcher
from sidecar.daemon.intake import Intake
from sidecar.daemon.ledger import Ledger
from sidecar.daemon.lock import CampaignLock
from sidecar.daemon.monitor import Monitor
from sidecar.daemon.outlets import Outlets
from sidecar.daemon.reception import Reception
from sidecar.daemon.roster import Roster
from sidecar.daemon.settlement import Settlement
from sidecar.daemon.status import read_status
from sidecar.daemon.target import find_target, store_target
from sidecar.fleet.address import Address
from sidecar.ingest.instances import instances
from sidecar.model.build import Target
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.model.settings import LIMITS, Settings
from sidecar.store.database import Database, damaged
from sidecar.store.owed import OwedLog

if TYPE_CHECKING:
    from sidecar.fleet.member import Member

_TROUBLE_PAUSE_SECONDS = 1
_TROUBLE_OVER_SECONDS = 10
_FIXED_AT_START = ("out", "record", "broker", "campaign")
_OF_THE_ROSTER = ("builds", "args", "leaks", *LIMITS)

log = structlog.get_logger()


class _Every:
    def __init__(self, seconds: float, action: Callable[[], object]) -> None:
        self._seconds, self._action, self._due = seconds, action, 0.0

    def __call__(self) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._seconds
            self._action()


class Daemon:
    """A context manager. Entering raises SetupError; then `serve` runs it."""

    def __init__(
        self, settings: Settings, target: Target | None = None, *, for_clients: bool = False
    ) -> None:
        self._settings = settings
        self._target = target
        self._target_is_final = target is not None
        self._campaign = Campaign.at(settings.out)
        self._stopping = False
        self._troubled_at: float | None = None
        self._reload_asked = False
        self._for_clients = for_clients
        self._once = False

    def __enter__(self) -> "Daemon":
        with contextlib.ExitStack() as stack:
            try:
                self._open(stack)
            except (OSError, sqlite3.OperationalError) as error:
                raise SetupError(
                    f"Cannot set up {self._campaign.home}: {error}. "
                    "Check its permissions and the disk's space."
                ) from error
            except sqlite3.DatabaseError as error:
                raise damaged(self._campaign.store, error) from error
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _open(self, stack: contextlib.ExitStack) -> None:
        campaign, settings = self._campaign, self._settings
        builds = inspect_builds(settings)
        last = stack.enter_context(contextlib.ExitStack())
        self._lock = stack.enter_context(contextlib.closing(CampaignLock(campaign)))
        self._database = database = stack.enter_context(
            contextlib.closing(Database(campaign.store, create=True))
        )
        self._clear_scratch()
        stack.callback(self._clear_scratch)
        self._outlets = stack.enter_context(
            contextlib.closing(Outlets(database, campaign, settings))
        )
        self._ledger = Ledger(database, campaign, settings)
        self._intake = Intake(database, campaign, settings)
        stack.callback(
            self._quietly, lambda: self._intake.close(campaign_removed=not self._lock.is_in_place())
        )
        self._roster = stack.enter_context(
            contextlib.closing(Roster(database, campaign, self._ledger, self._intake.forget))
        )
        self._target = self._target or find_target(database, campaign, settings)
        self._roster.configure(builds, self._target, settings)
        self._roster.try_starting()
        store_target(database, self._target)
        self._ledger.apply_suppressions()
        self._monitor = Monitor(database, campaign, self._intake, self._roster, self._ledger)

        self._pool = Pool(campaign.scratch)
        self._dispatcher = Dispatcher(database, self._roster, self._ledger, self._pool, settings)
        self._selector = stack.enter_context(selectors.DefaultSelector())
        self._member = self._join_fleet(stack)
        stack.callback(self._quietly, self._finish)
        self._director = stack.enter_context(contextlib.closing(Director()))
        self._selector.register(self._pool.wakeup, selectors.EVENT_READ, lambda: None)
        self._reception = Reception(
            *(campaign, self._selector, self._intake, self._roster, self._ledger),
            *(self._monitor, self._settlement),
            for_clients=self._for_clients,
        )
        control = self._reception.control
        stack.callback(lambda: control.stop_listening(unlink=self._lock.is_in_place()))
        last.callback(control.hang_up)  # which tells a client that we are done
        self._chores = [
            _Every(0.4, self._discover),
            _Every(0.5, self._adjust),
            _Every(1, self._keep_house),
            _Every(2, self._tell_fleet),
            _Every(5, self._count_untapped),
            _Every(5, self._outlets.tell_systemd),
            _Every(10, heap.give_back),
        ]
        self._untapped = 0

    def _join_fleet(self, stack: contextlib.ExitStack) -> "Member | None":
        if not self._settings.broker:
            self._database.set_fact("fleet", None)
            return None
        Address(self._settings.broker)
        from sidecar.fleet.member import Member  # now that its library is known to be there

        member = Member(self._database, self._campaign, self._settings)
        stack.callback(member.close)
        self._selector.register(member.link.wakeup, selectors.EVENT_READ, member.woken)
        self._dispatcher.exchange = member.exchange
        self._pool.on_faults, self._ledger.agreed_id = member.link.name, member.link.id_of
        member.start(self._status, self._checkers())
        return member

    def _status(self) -> dict[str, Any]:
        return read_status(self._database, self._campaign)

    def _checkers(self) -> list[Checker]:
        return [station.checker for station in self._roster if station.checker]

    def _tell_fleet(self) -> None:
        if self._member:
            self._member.tell(self._status, self._checkers())
            self._monitor.troubles["fleet"] = self._member.link.trouble

    def _clear_scratch(self) -> None:
        if self._lock.is_in_place():
            shutil.rmtree(self._campaign.scratch, ignore_errors=True)

    def _quietly(self, action: Callable[[], None]) -> None:
        try:
            action()
        except (OSError, sqlite3.Error) as error:
            if self._lock.is_in_place():
                log.error("could not finish cleanly; no owed work is lost", why=str(error))

    def stop(self, *_: object) -> None:
        """Safe in a signal handler."""
        self._stopping = True

    def _ask_reload(self, *_: object) -> None:
        self._reload_asked = True

    def serve(self, *, once: bool = False, reread: Callable[[], Settings] | None = None) -> None:
        """Until it is stopped; with `once`, until what is owed now is done.

        SIGHUP takes new settings from `reread`. Without one it is a stop, unless under nohup.
        """
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.stop)
        if reread or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, self._ask_reload if reread else self.stop)
        names = ", ".join(f"{station.build.name}={station.build.path}" for station in self._roster)
        log.info("daemon started", out=self._campaign.out, builds=names, pid=os.getpid())
        if once and not any(station.checker for station in self._roster):
            raise SetupError(
                f"{self._campaign.out} has no afl-fuzz instance to take the target's arguments "
                "from. Check the path, or give them after `--`."
            )
        self._once = once
        settlement = self._settlement() if once else None
        pause, systemd = 0.0, self._outlets.systemd
        systemd.ready()
        while not self._stopping and not self._reception.is_forsaken:
            systemd.alive()
            try:
                for key, _ in self._selector.select(pause):
                    key.data()
                if reread and self._reload_asked:
                    self._reload(reread)
                pause = self._step(hurry=once or self._reception.has_waiting_client)
                if settlement and not settlement.left():
                    break
            except (OSError, sqlite3.OperationalError) as error:
                self._bear(error)
            except sqlite3.DatabaseError as error:
                raise damaged(self._campaign.store, error) from error
        systemd.stopping()

    def _reload(self, reread: Callable[[], Settings]) -> None:
        self._reload_asked = False
        self._outlets.systemd.reloading()
        try:
            changed = self._take_settings(reread())
            self._monitor.troubles["reload"] = None
            log.info("settings reloaded", changed=", ".join(changed) or "none")
        except SetupError as error:
            self._monitor.troubles["reload"] = f"The last reload was refused: {error}"
            log.error(f"the old settings stay: {error}")
        except BaseException:
            self._reload_asked = True  # the disk's fault, and not the settings'
            raise
        finally:
            self._outlets.systemd.ready()

    def _take_settings(self, settings: Settings) -> list[str]:
        """Whatever may raise SetupError comes before the first change."""
        changed = settings.differs_from(self._settings)
        if fixed := [key for key in changed if key in _FIXED_AT_START]:
            raise SetupError(f"{fixed[0]} cannot change while the daemon runs. Restart it.")
        builds = inspect_builds(settings) if {*changed} & {*_OF_THE_ROSTER} else None
        target = self._target
        if "args" in changed:
            target = find_target(self._database, self._campaign, settings)
        self._outlets.configure(settings)

        self._ledger.configure(settings)
        self._ledger.apply_suppressions()
        if builds:
            self._roster.configure(builds, target, settings)
            store_target(self._database, target)
        self._intake.follower.follow(settings.corpus, settings.artifact_prefix)
        self._settings = self._intake.settings = self._dispatcher.settings = settings
        self._target = target
        return changed

    def _bear(self, error: Exception) -> None:
        """A full disk, most likely. Nothing was given up, so every step can be tried again."""
        self._check_in_place()
        if self._troubled_at is None:
            log.error(
                f"cannot write to {self._campaign.out}; waiting until it works", why=str(error)
            )
        self._troubled_at = time.monotonic()
        self._outlets.systemd.status(f"Cannot write to {self._campaign.out}: {error}")
        time.sleep(_TROUBLE_PAUSE_SECONDS)

    def _check_in_place(self) -> None:
        if not self._lock.is_in_place():
            raise SetupError(
                f"{self._campaign.home} was removed or moved, so its daemon has stopped."
            )

    def _step(self, *, hurry: bool) -> float:
        """Returns how long to wait for the next step."""
        if self._dispatcher.collect(list(self._pool.results())) and self._ledger.has_news:
            self._publish()
            self._monitor.update()
        pressure = self._intake.step(self._dispatcher.offer_spare)
        self._dispatcher.dispatch(hurry=hurry)
        if self._outlets.hook.is_busy:
            self._outlets.hook.step()
        for chore in self._chores:
            chore()
        if pressure > 1 / 16:
            return 0 if pressure == 1 else 0.01
        if pressure > 1 / 128 or hurry or self._settings.wants_every_execution:
            return 0.05
        return 0.25 if pressure or not self._dispatcher.is_idle else 0.5

    def _publish(self) -> None:
        self._ledger.write_files()
        self._ledger.announce()
        self._outlets.hook.step()

    def _adjust(self) -> None:
        self._intake.appetite = self._dispatcher.adjust(self._intake.appetite)

    def _count_untapped(self) -> None:
        tapped = {ring.instance for ring in self._intake.rings}
        running = (each for each in instances(self._campaign) if each.pid)
        self._untapped = sum(each.path.name not in tapped for each in running)

    def _keep_house(self) -> None:
        self._check_in_place()
        self._intake.keep_house()
        live = sum(ring.abandoned_at is None for ring in self._intake.rings)
        self._dispatcher.fuzzers = live + self._untapped
        self._learn_target()
        self._roster.notice_changes()
        self._direct()
        self._dispatcher.free_log(full=self._intake.refusing)
        self._publish()  # also what another process changed, such as an unmuted bug
        self._monitor.update()
        if self._troubled_at and time.monotonic() - self._troubled_at > _TROUBLE_OVER_SECONDS:
            self._troubled_at = None
            log.info("writing works again")

    def _direct(self) -> None:
        knows_target = self._checkers() and not self._once
        self._director.tend(self._settings, (self._target or Target()) if knows_target else None)
        self._monitor.troubles["directed"] = self._director.trouble

    def _learn_target(self) -> None:
        """What an ended instance says holds only until one is seen fuzzing."""
        if self._target_is_final:
            return
        with contextlib.suppress(SetupError):
            final = any(each.is_fuzzing for each in instances(self._campaign))
            target = find_target(self._database, self._campaign, self._settings)
            if target and target != self._target:
                self._roster.configure(
                    [station.build for station in self._roster], target, self._settings
                )
                store_target(self._database, target)
                self._target = target
            self._target_is_final = final

    def _discover(self) -> None:
        """A new fuzzer's executions must not be checked with an earlier one's arguments."""
        before = set(self._intake.rings)
        self._intake.rings.discover()
        if set(self._intake.rings) - before:
            self._learn_target()

    def _settlement(self) -> Settlement:
        self._learn_target()
        return Settlement(self._intake, OwedLog(self._database), self._roster)

    def _finish(self) -> None:
        results = self._pool.stop()
        if not self._lock.is_in_place():
            return
        self._dispatcher.collect(results)
        taken_in = self._intake.mark()
        deadline = time.monotonic() + 5
        while (
            self._intake.step(self._dispatcher.offer_spare)
            and not taken_in()
            and time.monotonic() < deadline
        ):
            pass
        for station in self._roster:
            station.spare.clear()
        self._intake.keep_house(leaving=True)
        self._dispatcher.free_log(full=False)
        self._publish()
        self._monitor.update(leaving=True)
        self._tell_fleet()
        self._outlets.hook.finish()
        log.info("daemon stopped")
