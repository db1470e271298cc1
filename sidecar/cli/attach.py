"""sidecar attach"""

from pathlib import Path
from typing import Any

import click

from sidecar.cli.options import PATH, WithTargetArguments, daemon_options, settings_from
from sidecar.cli.summary import print_summary
from sidecar.daemon import logs
from sidecar.daemon.service import Daemon
from sidecar.ingest.instances import instances
from sidecar.ingest.rings import SHM_FOLDER
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError


@click.command(cls=WithTargetArguments)
@click.argument("out", type=PATH)
@daemon_options
@click.option("--once", is_flag=True, help="End when what is owed now has been checked.")
@click.option(
    "--corpus",
    multiple=True,
    type=PATH,
    metavar="DIR",
    help="A libFuzzer corpus to follow. May be repeated.",
)
@click.option(
    "--artifact-prefix",
    metavar="PREFIX",
    help="libFuzzer's -artifact_prefix, to follow and to write to.",
)
def attach(once: bool, fail_on_bug: bool, **flags: Any) -> int:
    """Be the daemon of the campaign in OUT, in the foreground.

    ARGS are the target's arguments, with @@ for the input file. Without them, they are taken from
    the campaign.
    """
    settings = settings_from(flags)
    campaign = Campaign.at(settings.out)
    _check_folders(campaign, settings.corpus, must_exist=once and not settings.corpus)
    if once and settings.args is None and not settings.corpus and _is_untouched(campaign):
        raise SetupError(
            f"{campaign.out} has no afl-fuzz instance. Give the folder that is afl-fuzz's -o."
        )
    logs.configure()
    with Daemon(settings) as daemon:
        daemon.serve(once=once)
    has_open_bug = print_summary(campaign)
    return int(fail_on_bug and has_open_bug)


def _is_untouched(campaign: Campaign) -> bool:
    has_ring = any(Path(SHM_FOLDER).glob(f"{campaign.ring_prefix}*"))
    return not (has_ring or campaign.store.exists() or instances(campaign))


def _check_folders(campaign: Campaign, corpus: tuple[Path, ...], *, must_exist: bool) -> None:
    out = campaign.out
    if (out / "queue").is_dir() and (out / "cmdline").is_file():
        raise SetupError(f"{out} is one afl-fuzz instance. Give the folder above it, {out.parent}.")
    if must_exist and not out.is_dir():
        raise SetupError(f"{out} does not exist. Give the folder that is afl-fuzz's -o.")
    for folder in corpus:
        if not folder.is_dir():
            raise SetupError(
                f"The corpus {folder} is not a folder. Give the one that libFuzzer writes to."
            )
