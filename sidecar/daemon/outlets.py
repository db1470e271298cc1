"""Where the daemon's news goes besides its log: the user's command, Prometheus and systemd."""

from typing import TYPE_CHECKING

from sidecar.daemon.hook import Hook, check_command
from sidecar.daemon.notify import Notifier
from sidecar.daemon.status import read_status
from sidecar.model.campaign import Campaign
from sidecar.model.settings import Settings
from sidecar.model.text import counted
from sidecar.store.database import Database

if TYPE_CHECKING:
    from sidecar.daemon.metrics import MetricsServer


class Outlets:
    def __init__(self, database: Database, campaign: Campaign, settings: Settings) -> None:
        self._database, self._campaign = database, campaign
        self.hook = Hook(database, campaign, settings)
        self.systemd = Notifier()
        self._metrics: MetricsServer | None = None
        self._address: tuple[str, int] | None = None
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Raises SetupError, and then everything is as it was."""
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
        self._database.set_fact("hook_failed_for", None)  # it may have been mended

    def _serve(self, address: tuple[str, int] | None) -> None:
        if self._metrics:
            self._metrics.close()
        self._metrics = self._address = None
        if address:
            from sidecar.daemon.metrics import MetricsServer  # most daemons do without its imports

            self._metrics, self._address = MetricsServer(self._campaign, *address), address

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
