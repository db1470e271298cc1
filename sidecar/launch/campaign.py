"""Finds out how a campaign's target is called, and keeps that in its store."""

from dataclasses import asdict, replace
from pathlib import Path

from sidecar.launch.instances import campaign_target
from sidecar.launch.target import target_from
from sidecar.model.build import Target
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings
from sidecar.store.database import Database
from sidecar.store.facts import TARGET


def stored_target(database: Database) -> Target | None:
    return Target.from_json(database.fact(TARGET))


def find_target(database: Database, campaign: Campaign, settings: Settings) -> Target | None:
    """Takes the user's arguments, else those of an instance, else what the last daemon knew."""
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
        database.set_fact(TARGET, asdict(target))
