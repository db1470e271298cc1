"""Makes a daemon's parts, joins them, and closes them in the opposite order."""

import contextlib
import selectors
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

import structlog

from sidecar.bindings.cpu import usable_cores
from sidecar.check.checker import Checker
from sidecar.check.results import ResultWriter
from sidecar.daemon.builds import Builds
from sidecar.daemon.clients import Clients
from sidecar.daemon.daemon import Daemon, Service
from sidecar.daemon.lock import CampaignLock
from sidecar.daemon.monitor import Monitor
from sidecar.daemon.notifications import Notifications
from sidecar.daemon.work import Work
from sidecar.execute.builds import inspect_builds
from sidecar.execute.executor import Engine
from sidecar.execute.recipe import Recipe
from sidecar.execute.scratch import remove
from sidecar.intake.intake import Intake
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError, explain
from sidecar.model.settings import Settings
from sidecar.model.target import Target
from sidecar.schedule.router import Router
from sidecar.schedule.scheduler import Scheduler
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog
from sidecar.store.soundness import damaged
from sidecar.store.suspects import Suspects

log = structlog.get_logger()


class Plugins(Protocol):
    """What sidecar/plugins.py provides."""

    def engine_for(self, recipe: Recipe) -> Engine: ...

    def router_for(
        self, database: Database, settings: Settings, checkers: Mapping[str, Checker]
    ) -> Router: ...

    def services(self) -> Sequence[Service]: ...


@contextlib.contextmanager
def started(
    settings: Settings, plugins: Plugins, target: Target | None = None, *, for_clients: bool = False
) -> Iterator[Daemon]:
    """Yields a daemon that is ready to serve, or raises SetupError."""
    campaign, given = Campaign.at(settings.out), inspect_builds(settings)
    with contextlib.ExitStack() as last, contextlib.ExitStack() as stack:
        try:
            stack.callback((lock := CampaignLock(campaign)).close)
            stack.callback((database := Database(campaign.store, create=True)).close)

            def clear_scratch() -> None:
                if lock.is_in_place():
                    remove(campaign.scratch)

            def quietly(action: Callable[[], None]) -> None:
                try:
                    action()
                except (OSError, sqlite3.Error) as error:
                    if lock.is_in_place():
                        log.error("could not finish cleanly; no owed work is lost", why=str(error))

            clear_scratch()
            stack.callback(clear_scratch)
            stack.callback((notifications := Notifications(database, campaign, settings)).close)
            writer = ResultWriter(database, campaign, settings)
            scheduler = Scheduler(
                settings, OwedLog(database), usable_cores(), Suspects(database).first
            )
            intake = Intake(database, campaign, scheduler)
            stack.callback(quietly, lambda: intake.close(campaign_removed=not lock.is_in_place()))
            builds = Builds(database, scheduler, writer, plugins.engine_for, intake.forget)
            stack.callback(builds.close)
            builds.start(given, target)
            writer.apply_suppressions()

            router = scheduler.router = plugins.router_for(database, settings, builds.checkers)
            stack.callback(router.close)
            writer.agreed_id = router.agreed_id
            stack.callback(
                (work := Work(database, scheduler, builds, writer, plugins.engine_for)).loop.close
            )
            selector = stack.enter_context(selectors.DefaultSelector())
            for wakeup in filter(None, (work.loop.wakeup, router.wakeup)):
                selector.register(wakeup, selectors.EVENT_READ, lambda: None)
            monitor = Monitor(database, intake, builds, writer.tree)
            clients = Clients(
                campaign, selector, intake, builds, work, writer.tree, monitor, for_clients
            )
            last.callback(clients.control.hang_up)  # which tells a client that we are done
            daemon = Daemon(
                *(campaign, lock, selector, intake, builds, work, writer),
                *(monitor, notifications, clients, plugins.services()),
            )
            stack.callback(quietly, daemon.finish)
            for service in daemon.services:
                stack.callback(service.close)
            stack.callback(lambda: clients.control.stop_listening(unlink=lock.is_in_place()))
        except (OSError, sqlite3.OperationalError) as error:
            raise SetupError(f"Cannot set up {campaign.home}. {explain(error)}") from error
        except sqlite3.DatabaseError as error:
            raise damaged(campaign.store, error) from error
        yield daemon
