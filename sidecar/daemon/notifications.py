"""Sends the daemon's news to its log, the user's command, Prometheus and systemd."""

from typing import TYPE_CHECKING

import structlog

from sidecar.daemon.hook import Hook, check_command
from sidecar.daemon.status import read_status
from sidecar.daemon.systemd import Notifier
from sidecar.model.campaign import Campaign
from sidecar.model.settings import Settings
from sidecar.model.text import counted
from sidecar.store.catalog import Announced, Catalog
from sidecar.store.database import Database
from sidecar.store.facts import HOOK_FAILED_FOR

if TYPE_CHECKING:
    from sidecar.daemon.metrics import MetricsServer

log = structlog.get_logger()


class Notifications:
    def __init__(self, database: Database, campaign: Campaign, settings: Settings) -> None:
        self._database, self._campaign = database, campaign
        self.hook = Hook(database, campaign, settings)
        self.systemd = Notifier()
        self._metrics: MetricsServer | None = None
        self._address: tuple[str, int] | None = None
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Takes new settings, or raises SetupError and leaves everything as it was."""
        check_command(settings)
        before, wanted = self._address, settings.metrics_address
        if wanted != before:
            self._serve(None)  # first, as the new address may have the same port
            try:
                self._serve(wanted)
            except BaseException:
                self._serve(before)
                raise
        self.hook.settings = settings
        self._database.set_fact(HOOK_FAILED_FOR, None)  # it may have been mended

    def _serve(self, address: tuple[str, int] | None) -> None:
        if self._metrics:
            self._metrics.close()
        self._metrics = self._address = None
        if address:
            from sidecar.daemon.metrics import MetricsServer  # most daemons do without its imports

            self._metrics, self._address = MetricsServer(self._campaign, *address), address

    def announce_bugs(self, *, leaving: bool = False) -> None:
        """Logs the bugs that nobody was told of. A kill may repeat one, but never skips it."""
        catalog = Catalog(self._database, self._campaign)
        for bug in catalog.at_stage(Announced.NOT_YET, patient=not leaving):
            if catalog.is_news(bug):
                event = "bug is back" if bug.returned_at else "new bug"
                log.warning(
                    event, id=bug.id, kind=bug.lead.kind, function=bug.function, at=bug.place
                )
            catalog.advance(bug, Announced.LOGGED)
        self.hook.step()

    def tell_systemd(self) -> None:
        if not self.systemd:
            return
        status = read_status(self._database, self._campaign)
        bugs = counted(status["bugs_by_state"]["open"], "open bug")
        figures = (
            f"{counted(status['executions'], 'execution')}, {status['checked']:,} checked, "
            f"backlog {status['backlog']:,}, {bugs}."
        )
        self.systemd.status(" ".join((figures, *status["warnings"][:1])))

    def close(self) -> None:
        self.hook.close()
        self._serve(None)
