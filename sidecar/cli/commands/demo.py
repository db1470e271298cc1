"""Builds and fuzzes a parser with planted bugs."""

import contextlib
import os
import re
import subprocess
import time
from pathlib import Path

import click
from rich.live import Live

from sidecar.cli.client import Client, wait_for_owed
from sidecar.cli.options import path_option
from sidecar.cli.store import opened
from sidecar.cli.summary import print_summary
from sidecar.cli.terminal import console, plain, print_bold, shown
from sidecar.cli.views import funnel
from sidecar.daemon.status import read_status
from sidecar.launch.fuzzer import UNATTENDED, fuzzer_environment, plan
from sidecar.model.campaign import Campaign
from sidecar.model.causes import as_causes
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings
from sidecar.report.describe import shell_line
from sidecar.store.catalog import Catalog
from sidecar.toolchain.demo import build_commands, prepare

_PLANTED_BUGS = 3
_SECONDS = 50


@click.command()
@path_option("-o OUT", "The output directory.", "out", default="sidecar-demo", show_default=True)
def demo(out: Path) -> int:
    """Fuzz a small parser whose three bugs never crash its plain build."""
    campaign = Campaign.at(out)
    folder = campaign.home / "demo"
    if not folder.is_dir() and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise SetupError(f"{out} is in use. Give the demo a new folder with -o.")
    commands = build_commands()
    print_bold(f"Building a parser three ways in {shown(folder)}:")
    for command in commands:
        print(f"  {shell_line(command)}")
    prepare(folder, commands)

    builds = (folder / "sprite.asan", folder / "sprite.msan")
    seeds, plain_build = str(folder / "seeds"), str(folder / "sprite")
    words = ["afl-fuzz", "-i", seeds, "-o", str(campaign.out), "--", plain_build, "@@"]
    print_bold("Fuzzing the plain build, and checking on the other two, as this would:")
    print(
        "  sidecar run -w sprite.asan -w sprite.msan -- afl-fuzz -i seeds -o OUT -- ./sprite @@\n"
    )
    launch = plan(words, None, {})
    client = Client(Settings(out=campaign.out, builds=builds), launch.target)
    with contextlib.closing(client):
        client.join()
        inherited = {k: v for k, v in os.environ.items() if not re.search("^AFL_|SAN_OPTIONS", k)}
        environment = fuzzer_environment(launch, inherited | UNATTENDED, None)
        _fuzz(launch.words, environment, campaign, folder / "afl-fuzz.log")
        wait_for_owed(client, 5)
        client.leave()
    print_summary(campaign, drained=True)
    return 0


def _fuzz(words: list[str], environment: dict[str, str], campaign: Campaign, log: Path) -> None:
    with log.open("wb") as output:
        fuzzer = subprocess.Popen(
            words, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        with contextlib.suppress(KeyboardInterrupt):
            _follow(fuzzer, campaign)
        if fuzzer.poll():
            raise SetupError(f"afl-fuzz gave up. Its reason is at the end of {log}.")
    finally:
        fuzzer.terminate()
        fuzzer.wait()


def _follow(fuzzer: subprocess.Popen[bytes], campaign: Campaign) -> None:
    screen, began = console(), time.monotonic()
    told: set[str] = set()
    with opened(campaign.out) as (database, _), Live(console=screen, transient=True) as live:
        while len(told) < _PLANTED_BUGS and fuzzer.poll() is None:
            if (elapsed := time.monotonic() - began) > _SECONDS:
                return
            time.sleep(0.25)
            live.update(funnel(read_status(database, campaign)))
            for bug in as_causes(Catalog(database, campaign).bugs()):
                if bug.id not in told:
                    told.add(bug.id)
                    screen.print(plain(f"{elapsed:5.1f} s  {bug.lead.sanitizer:5}  {bug.title}"))
