"""Prints the variables that tap a fuzzer."""

import os
from pathlib import Path

import click

from sidecar.launch.fuzzer import tap_variables
from sidecar.launch.snapshots import snapshot_variables
from sidecar.model.campaign import Campaign
from sidecar.report.describe import shell_word


@click.command()
@click.argument("out", type=click.Path(path_type=Path, readable=False))
@click.option(
    "--patched",
    is_flag=True,
    help="Leave out the custom mutator, for a patched afl-fuzz with MOpt.",
)
@click.option(
    "--publish",
    type=click.Choice(["all", "record"]),
    help="Publish from the first execution on, for a daemon with --publish all, --check all or "
    "--record.",
)
@click.option("--snapshot", is_flag=True, help="Run afl-fuzz's target from a snapshot, not a fork.")
def env(out: Path, patched: bool, publish: str | None, snapshot: bool) -> None:
    """Print the export lines that tap fuzzers started by other means.

    \b
    eval "$(sidecar env OUT)"
    """
    campaign = Campaign.at(out)
    variables = tap_variables(campaign, os.environ, needs_mutator=not patched, dial=publish)
    if snapshot:
        variables |= snapshot_variables(campaign, os.environ)
    for name, value in variables.items():
        print(f"export {name}={shell_word(value)}")
