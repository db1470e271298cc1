"""A campaign's store, for commands that work beside its daemon or without one."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from sidecar.daemon.status import read_status
from sidecar.model.campaign import Campaign
from sidecar.model.crash import Bug
from sidecar.model.errors import SetupError
from sidecar.report.tree import OutputTree
from sidecar.store.bugs import BugWriter
from sidecar.store.catalog import Catalog
from sidecar.store.database import Database
from sidecar.store.facts import Json


@contextlib.contextmanager
def opened(out: Path, *, trusted: bool = False) -> Iterator[tuple[Database, Campaign]]:
    campaign = Campaign.at(out)
    if not campaign.store.exists() and Campaign(campaign.out.parent).store.exists():
        raise SetupError(f"{out} is inside a campaign. Give its folder, {campaign.out.parent}.")
    with contextlib.closing(Database(campaign.store, create=False, trusted=trusted)) as database:
        yield database, campaign


def status_and_bugs(out: Path, *, trusted: bool = False) -> tuple[Json, list[Bug]]:
    """Reads both as of one moment, or a check that ends in between would be in neither."""
    with opened(out, trusted=trusted) as (database, campaign), database.transaction(writing=False):
        return read_status(database, campaign), Catalog(database, campaign).bugs()


@contextlib.contextmanager
def changing(database: Database, campaign: Campaign) -> Iterator[BugWriter]:
    """Yields a writer for changes to known bugs, and then rewrites their files."""
    with database.transaction():
        yield BugWriter(database, suppresses=lambda *_: False)
    # Not by way of the scratch folder, which a daemon empties when it starts and ends.
    OutputTree(database, campaign, scratch=campaign.home).write_bugs()
