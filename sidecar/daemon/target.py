"""Where the daemon learns how the target is called."""

from dataclasses import asdict, replace
from pathlib import Path

from sidecar.ingest.instances import campaign_target
from sidecar.ingest.target import target_from
from sidecar.model.build import Target
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings
from sidecar.store.database import Database


def target_of(fields: dict[str, object] | None) -> Target | None:
    return Target.of(fields) if fields else None


def stored_target(database: Database) -> Target | None:
    return target_of(database.fact("target"))


def find_target(database: Database, campaign: Campaign, settings: Settings) -> Target | None:
    """The user's word first, then the campaign's instances, then what the last daemon knew."""
    if settings.args is None:
        return campaign_target(campaign, stored_target(database))
    try:
        known = campaign_target(campaign, stored_target(database)) or Target()
    except SetupError:
        known = Target()
    given = target_from(settings.args, settings.directory or Path.cwd())
    name = Path(known.input_name).name
    return replace(given, plain=known.plain, directory=known.directory, input_name=name)


def store_target(database: Database, target: Target | None) -> None:
    if target:
        database.set_fact("target", asdict(target))
