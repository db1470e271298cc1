"""Runs a campaign's daemon in the foreground."""

import json
import signal
import sys
from pathlib import Path
from typing import Any

import click

from sidecar import plugins
from sidecar.cli.options import PATH, WithTargetArguments, daemon_options, path_option
from sidecar.cli.preflight import check_fuzzers, check_paths
from sidecar.cli.settings import settings_from
from sidecar.cli.store import opened
from sidecar.cli.summary import UNCHECKED, print_summary
from sidecar.daemon import logs
from sidecar.daemon.wiring import started
from sidecar.intake.rings import ring_files
from sidecar.launch.instances import instances
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings
from sidecar.store.facts import LIMITS
from sidecar.store.progress import Progress


@click.command(cls=WithTargetArguments)
@click.argument("out", type=PATH, required=False)
@path_option(
    "--config FILE", "Take settings from this TOML file, and again on SIGHUP. Flags win over it."
)
@click.option("--dry-run", is_flag=True, help="Check the settings, print them as JSON, and end.")
@daemon_options
@click.option("--once", is_flag=True, help="End when what is owed now has been checked.")
@path_option("--corpus DIR", "A libFuzzer corpus to follow. May be repeated.", multiple=True)
@click.option(
    "--artifact-prefix",
    metavar="PREFIX",
    help="libFuzzer's -artifact_prefix, to follow and to write to.",
)
def attach(config: Path | None, dry_run: bool, once: bool, fail_on_bug: bool, **flags: Any) -> int:
    """Be the daemon of the campaign in OUT, in the foreground.

    ARGS are the target's arguments, with @@ for the input file. Without them, they are taken from
    the campaign, as the builds are without -w.
    """
    if config:
        signal.signal(signal.SIGHUP, lambda *_: None)  # an early reload must not be the end

    def read() -> Settings:
        settings = settings_from(flags if config else _with_stored_builds(flags), config)
        _check_out(settings, once=once)
        check_paths(settings, config)
        return settings

    settings = read()
    if dry_run:
        check_fuzzers(settings, config)
        indent = 2 if sys.stdout.isatty() else None
        print(json.dumps(settings.model_dump(), indent=indent, default=str))
        return 0
    logs.configure()
    with started(settings, plugins) as daemon:
        drained = daemon.serve(once=once, reread=read if config else None)
    verdict = print_summary(Campaign.at(settings.out), drained=drained)
    return 1 if fail_on_bug and verdict.has_open_bug else UNCHECKED * (once and verdict.has_gaps)


def _with_stored_builds(flags: dict[str, Any]) -> dict[str, Any]:
    """Takes the builds that the campaign had last, with their limits, if the flags name none."""
    if flags["builds"] or not flags["out"] or not Campaign.at(flags["out"]).store.exists():
        return flags
    with opened(flags["out"]) as (database, _):
        builds = tuple(each.path for each in Progress(database).builds().values() if each.active)
        limits = database.fact(LIMITS)
    return flags | {k: v for k, v in limits.items() if flags.get(k) is None} | {"builds": builds}


def _check_out(settings: Settings, *, once: bool) -> None:
    campaign = Campaign.at(settings.out)
    out = campaign.out
    if (out / "queue").is_dir() and (out / "cmdline").is_file() and not campaign.store.exists():
        raise SetupError(f"{out} is one afl-fuzz instance. Give the folder above it, {out.parent}.")
    if not once or settings.corpus:
        return
    if not out.is_dir():
        raise SetupError(f"{out} does not exist. Give the folder that is afl-fuzz's -o.")
    has_ring = bool(ring_files(campaign))
    if settings.args is None and not (has_ring or campaign.store.exists() or instances(campaign)):
        raise SetupError(f"{out} has no afl-fuzz instance. Give the folder that is afl-fuzz's -o.")
