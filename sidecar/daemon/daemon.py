"""Supervises the daemon's parts: steps each in turn, in the one thread that owns the store."""

import os
import selectors
import signal
import sqlite3
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import structlog

from sidecar.bindings import heap
from sidecar.bindings.cpu import IdleMeter
from sidecar.check.results import ResultWriter
from sidecar.daemon.barrier import DrainBarrier
from sidecar.daemon.builds import Builds
from sidecar.daemon.clients import Clients
from sidecar.daemon.lock import CampaignLock
from sidecar.daemon.monitor import Monitor
from sidecar.daemon.notifications import Notifications
from sidecar.daemon.work import Work
from sidecar.execute.builds import inspect_builds
from sidecar.intake.intake import Intake
from sidecar.launch.campaign import own_target
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError, explain, is_of_the_disk
from sidecar.model.settings import LIMITS, Settings
from sidecar.model.target import Target
from sidecar.store.soundness import damaged

_TROUBLE_PAUSE_SECONDS = 1
_TROUBLE_OVER_SECONDS = 10
_FIXED_AT_START = ("out", "record", "broker", "campaign")
_OF_THE_BUILDS = {"builds", "args", "leaks", *LIMITS}

log = structlog.get_logger()


class Service(Protocol):
    """The seam for a process that runs beside the daemon, and adds inputs through its store."""

    trouble: str | None  # a warning for `status`

    def tend(self, settings: Settings, target: Target | None) -> None:
        """Starts, restarts or stops it, each second. Without a `target` it is not to run."""

    def close(self) -> None: ...


@dataclass
class Daemon:
    campaign: Campaign
    lock: CampaignLock
    selector: selectors.BaseSelector
    intake: Intake
    builds: Builds
    work: Work
    writer: ResultWriter
    monitor: Monitor
    notifications: Notifications
    clients: Clients
    services: Sequence[Service]

    def serve(self, *, once: bool = False, reread: Callable[[], Settings] | None = None) -> bool:
        """Runs until it is stopped; with `once`, until what is owed now is done, and returns True.

        SIGHUP takes new settings from `reread`. Without one it is a stop, unless under nohup.
        """
        signals: set[int] = set()
        heeds_hangup = reread or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
        for number in (signal.SIGINT, signal.SIGTERM, *[signal.SIGHUP] * bool(heeds_hangup)):
            signal.signal(number, lambda number, _: signals.add(number))
        stops = {signal.SIGINT, signal.SIGTERM, *[signal.SIGHUP] * (not reread)}
        out, scheduler, systemd = self.campaign.out, self.work.scheduler, self.notifications.systemd
        names = ", ".join(
            f"{name}={state.build.path}" for name, state in self.builds.states.items()
        )
        log.info("daemon started", out=out, builds=names, pid=os.getpid())
        if once and not self.builds.checkers:
            raise SetupError(
                f"{out} has no afl-fuzz instance to take the target's arguments from. "
                "Check the path, or give them after `--`."
            )
        barrier, meter = (
            DrainBarrier(self.intake, self.builds, self.work) if once else None,
            IdleMeter(),
        )
        chores: dict[Callable[[], None], float] = {
            self._discover: 0.4,
            lambda: scheduler.ration(*meter.lap(), self.intake.new_executions()): 0.5,
            self.intake.count_untapped: 5,
            lambda: self._keep_house(with_services=not once): 1,
            scheduler.router.tend: 2,
            self.notifications.tell_systemd: 5,
            heap.give_back: 10,
        }
        due, pause, troubled_at = dict.fromkeys(chores, 0.0), 0.0, None
        is_done = on_disk = False
        systemd.ready()
        while signals.isdisjoint(stops) and not self.clients.have_all_left:
            systemd.alive()
            try:
                for key, _ in self.selector.select(pause):
                    key.data()
                if reread and signal.SIGHUP in signals:
                    self._reload(reread, signals)
                pause = self._step(hurry=once or self.clients.are_waiting)
                for chore, seconds in chores.items():
                    if time.monotonic() >= due[chore]:
                        due[chore] = time.monotonic() + seconds
                        chore()
                if is_done := bool(barrier and not barrier.left()):
                    break
                if troubled_at and time.monotonic() - troubled_at > _TROUBLE_OVER_SECONDS:
                    troubled_at = None
                    log.info("writing works again" if on_disk else "it works again")
                    self.monitor.troubles["system"] = None
            except (OSError, sqlite3.OperationalError) as error:
                # Nothing was given up, so every step can be tried again.
                self._require_campaign()
                on_disk = is_of_the_disk(error)
                what = f"cannot write to {out}" if on_disk else "checks cannot go on"
                if not troubled_at:
                    log.error(f"{what}; waiting until it works", why=explain(error))
                troubled_at = time.monotonic()
                trouble = self.monitor.troubles["system"] = f"C{what[1:]}: {explain(error)}"
                systemd.status(trouble)
                time.sleep(_TROUBLE_PAUSE_SECONDS)
            except sqlite3.DatabaseError as error:
                raise damaged(self.campaign.store, error) from error
        systemd.stopping()
        return is_done

    def _step(self, *, hurry: bool) -> float:
        """Files results, takes inputs in and starts jobs. Returns how long to wait for more."""
        if self.work.file_results() and self.writer.tree.catalog.has_unlisted():
            self._publish()
        pressure = self.intake.step()
        self.work.start_jobs(hurry=hurry)
        if self.notifications.hook.is_busy:
            self.notifications.hook.step()
        if pressure > 1 / 8:
            return 0 if pressure == 1 else 0.01
        if pressure > 1 / 32 or hurry or self.work.scheduler.settings.wants_every_execution:
            return 0.05
        return 0.25 if pressure or not self.work.is_idle else 0.5

    def _discover(self) -> None:
        """Opens new rings. Their executions must not get an earlier fuzzer's arguments."""
        before = set(self.intake.rings)
        self.intake.rings.discover()
        if set(self.intake.rings) - before:
            self.builds.follow_target()
        # Old rings too: a libFuzzer that had just ended at the first look may be back in its ring.
        for binary in {ring.binary for ring in self.intake.rings if ring.way == "libfuzzer"}:
            self.builds.follow_libfuzzer(binary)

    def _keep_house(self, *, with_services: bool) -> None:
        self._require_campaign()
        self.intake.store_tallies()
        self.builds.follow_target()
        self.builds.notice_rebuilds()
        self.work.crashes.tend(self.work.scheduler.settings)
        scheduler, troubles = self.work.scheduler, self.monitor.troubles
        may_run = with_services and self.builds.checkers
        target = self.builds.target or own_target(scheduler.settings)
        for service in self.services:
            service.tend(scheduler.settings, target if may_run else None)
            troubles[service] = service.trouble
        troubles["router"] = scheduler.router.trouble
        self.work.free_log()
        self._publish()  # also what another process changed, such as an unmuted bug

    def _publish(self, *, leaving: bool = False) -> None:
        self.writer.tree.write_bugs()
        self.notifications.announce_bugs(leaving=leaving)
        self.monitor.update(leaving=leaving)

    def _require_campaign(self) -> None:
        if not self.lock.is_in_place():
            raise SetupError(
                f"{self.campaign.home} was removed or moved, so its daemon has stopped."
            )

    def _reload(self, reread: Callable[[], Settings], signals: set[int]) -> None:
        """Takes new settings whole or not at all: all that may refuse them comes first."""
        signals.discard(signal.SIGHUP)
        scheduler, builds, systemd = self.work.scheduler, self.builds, self.notifications.systemd
        systemd.reloading()
        try:
            settings = reread()
            changed = settings.differs_from(scheduler.settings)
            if fixed := [key for key in changed if key in _FIXED_AT_START]:
                raise SetupError(f"{fixed[0]} cannot change while the daemon runs. Restart it.")
            given = inspect_builds(settings) if _OF_THE_BUILDS.intersection(changed) else None
            target = builds.find_target(settings) if "args" in changed else builds.target
            self.notifications.configure(settings)

            self.writer.configure(settings)
            self.writer.apply_suppressions()
            if given:
                builds.configure(given, target, settings)
            self.intake.follow(settings.corpus, settings.artifact_prefix)
            scheduler.settings, self.monitor.troubles["reload"] = settings, None
            log.info("settings reloaded", changed=", ".join(changed) or "none")
        except SetupError as error:
            self.monitor.troubles["reload"] = f"The last reload was refused: {error}"
            log.error(f"the old settings stay: {error}")
        except BaseException:
            signals.add(signal.SIGHUP)  # the disk's fault, and not the settings'
            raise
        finally:
            systemd.ready()

    def finish(self) -> None:
        """Gives up the jobs under way, and stores all that is known."""
        self.work.loop.stop()
        if not self.lock.is_in_place():
            return
        self.work.file_results()
        taken_in, deadline = self.intake.mark(), time.monotonic() + 5
        while self.intake.step() and not taken_in() and time.monotonic() < deadline:
            pass
        for state in self.builds.states.values():
            state.spare.clear()
        self.intake.store_tallies(leaving=True)
        self.work.scheduler.log_is_full = False  # so that suspended builds keep their inputs
        self.work.free_log()
        self._publish(leaving=True)
        self.work.scheduler.router.tend()
        self.notifications.hook.finish()
        log.info("daemon stopped")
