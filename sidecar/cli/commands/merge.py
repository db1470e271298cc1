"""Lets the user correct which bugs are one cause."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import click

from sidecar.cli.findings import findings_in
from sidecar.cli.fleet import fleet_bug, require_one, viewing
from sidecar.cli.options import fleet_view_options
from sidecar.cli.store import changing, opened
from sidecar.cli.terminal import console
from sidecar.cli.views import bug_rows
from sidecar.model.causes import Correction
from sidecar.model.errors import SetupError
from sidecar.report.describe import bug_json
from sidecar.store.causes import Causes
from sidecar.store.facts import Json

# Takes the chosen bugs, and returns the new cause, or None, of each bug that changes.
_Decide = Callable[[Sequence[Json]], Mapping[str, str | None]]


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="OUT CAUSE ID...")
@fleet_view_options
def merge(words: tuple[str, ...], broker: str | None, campaign: str | None) -> None:
    """List bugs, with their symptoms, as symptoms of CAUSE. With --broker, without OUT."""

    def decide(bugs: Sequence[Json]) -> Mapping[str, str | None]:
        cause, *others = bugs
        members = (each for bug in others for each in (bug, *bug["symptoms"]))
        changes = {each["id"]: cause["id"] for each in members if each["id"] != cause["id"]}
        if not changes:
            raise SetupError("Give the id of the cause, and then those of its symptoms.")
        # If its own cause is among them, the two change places.
        return changes | ({cause["id"]: None} if cause["cause"] in changes else {})

    _correct(words, broker, campaign, decide)


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="OUT ID...")
@fleet_view_options
def split(words: tuple[str, ...], broker: str | None, campaign: str | None) -> None:
    """List a symptom as a cause, or all symptoms of a cause. With --broker, without OUT."""

    def decide(bugs: Sequence[Json]) -> Mapping[str, str | None]:
        return {each["id"]: None for bug in bugs for each in bug["symptoms"] or [bug]}

    _correct(words, broker, campaign, decide)


def _correct(
    words: Sequence[str], broker: str | None, campaign: str | None, decide: _Decide
) -> None:
    out, ids = (Path(words[0]), words[1:]) if broker is None else (None, words)
    require_one(out, broker, campaign)
    if not ids:
        raise click.UsageError("Give the ids of bugs after OUT.")
    if out:
        changed, causes = _correct_campaigns(out, ids, decide)
    else:
        changed, causes = _correct_fleet(broker or "", campaign, ids, decide)
    members = ((cause, {each["id"] for each in (cause, *cause["symptoms"])}) for cause in causes)
    console().print(bug_rows([cause for cause, own in members if own & changed]))


def _stamped(
    changes: Mapping[str, str | None], known: Mapping[str, Correction]
) -> dict[str, Correction]:
    """Dates corrections after all that are known, whatever the clocks of other boxes say."""
    now = max([time.time(), *(each.at + 0.001 for each in known.values())])
    return {bug: Correction(now, cause) for bug, cause in changes.items()}


def _correct_campaigns(
    out: Path, ids: Sequence[str], decide: _Decide
) -> tuple[set[str], list[Json]]:
    with findings_in(out) as found:
        chosen = [bug_json(found.bug(given)) for given in ids]
        corrections = _stamped(changes := decide(chosen), found.corrections)
        folders = [catalog.campaign.out for catalog in found.catalogs.values()]
    for folder in folders:
        with opened(folder, trusted=True) as store, changing(*store):
            Causes(store[0]).correct(corrections)
    with findings_in(out, trusted=True) as found:
        return {*changes, *(bug["id"] for bug in chosen)}, list(map(bug_json, found.bugs()))


def _correct_fleet(
    broker: str, campaign: str | None, ids: Sequence[str], decide: _Decide
) -> tuple[set[str], list[Json]]:
    with viewing(broker, campaign) as view:
        from sidecar.fleet.corrections import exchange_corrections, hear_corrections

        every = view.every_bug()
        found = [fleet_bug(every, given) for given in ids]
        campaigns = set.intersection(*({bug["campaign"] for bug in each} for each in found))
        if len(campaigns) != 1:
            raise SetupError(
                "The bugs are in several campaigns. Give those of one, and name it with --campaign."
            )
        (name,) = campaigns
        chosen = [bug for each in found for bug in each if bug["campaign"] == name]
        corrections = _stamped(changes := decide(chosen), hear_corrections(view.broker, name))
        exchange_corrections(view.broker, name, corrections)
        causes = [bug for bug in view.bugs() if bug["campaign"] == name]
        return {*changes, *(bug["id"] for bug in chosen)}, causes
