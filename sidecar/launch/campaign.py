"""Finds out how a campaign's target is called, and keeps that in its store."""

import os
from dataclasses import asdict, replace
from pathlib import Path

from sidecar.launch.instances import campaign_target
from sidecar.launch.libfuzzer import LibFuzzerCommand
from sidecar.launch.processes import directory_of, running, variables_of, words_of
from sidecar.launch.target import target_from
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings
from sidecar.model.target import Target
from sidecar.store.database import Database
from sidecar.store.facts import TARGET
from sidecar.store.progress import Progress


def stored_target(database: Database) -> Target | None:
    return Target.from_json(database.fact(TARGET))


def store_target(database: Database, target: Target) -> None:
    """Stores a target that execute.environment has rid of its secrets."""
    database.set_fact(TARGET, asdict(target))


def own_target(settings: Settings) -> Target:
    """Returns the user's arguments, in the surroundings of this command."""
    args, directory = settings.args or (), settings.directory or Path.cwd()
    target = target_from(args, directory)
    if settings.corpus and args:
        target = LibFuzzerCommand.parse(args).as_target(None, directory, os.environ)
        target = replace(target, args=target.args if target.max_length else tuple(args))
    return replace(target, is_guess=True)


def find_target(database: Database, campaign: Campaign, settings: Settings) -> Target | None:
    """Takes an instance's target, else the stored one. The user's arguments replace its own."""
    stored, here = stored_target(database), str(settings.directory or Path.cwd())
    # Where a guess has not worked, the user may now be trying another folder.
    if stored and stored.is_guess and any(r.doubt for r in Progress(database).builds().values()):
        stored = replace(stored, directory=here)
    if settings.args is None:
        return campaign_target(campaign, stored)
    try:
        known = campaign_target(campaign, stored)
    except SetupError:
        known = None
    given = own_target(settings)
    if not known or not known.plain:
        return given
    name = Path(known.input_name).name
    return replace(known, args=given.args, mark=given.mark, input_name=name, implicit_file=False)


def libfuzzer_target(campaign: Campaign, binary: str) -> Target | None:
    """Returns the target of a running libFuzzer that feeds this campaign.

    Any of its processes will do: under -fork, the one that wrote to a ring may be gone already.
    """
    for pid in running(binary):
        # In this order, a process that ends meanwhile has no words.
        variables, directory, words = variables_of(pid), directory_of(pid), words_of(pid)
        if words and directory and variables.get("SIDECAR_CAMPAIGN") == campaign.id:
            return LibFuzzerCommand.parse(words[1:]).as_target(binary, directory, variables)
    return None
