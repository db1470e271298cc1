"""A campaign's store, for commands that work beside its daemon or without one."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from sidecar.model.campaign import Campaign, Harnesses
from sidecar.model.errors import SetupError
from sidecar.report.tree import OutputTree
from sidecar.store.bugs import BugWriter
from sidecar.store.database import Database


@contextlib.contextmanager
def opened(out: Path, *, trusted: bool = False) -> Iterator[tuple[Database, Campaign]]:
    campaign = Campaign.at(out)
    if Harnesses(campaign.out).file.is_file():
        raise SetupError(f"{out} holds a campaign for each harness. Give one of its folders.")
    if not campaign.store.exists() and Campaign(campaign.out.parent).store.exists():
        raise SetupError(f"{out} is inside a campaign. Give its folder, {campaign.out.parent}.")
    with contextlib.closing(Database(campaign.store, create=False, trusted=trusted)) as database:
        yield database, campaign


@contextlib.contextmanager
def changing(database: Database, campaign: Campaign) -> Iterator[BugWriter]:
    """Yields a writer for changes to known bugs, and then rewrites their files."""
    with database.transaction():
        yield BugWriter(database)
    # Not by way of the scratch folder, which a daemon empties when it starts and ends.
    OutputTree(database, campaign, scratch=campaign.home).write_bugs()
