"""sidecar status"""

import contextlib
import json
import time
from pathlib import Path
from typing import Any

import click
from rich.live import Live

from sidecar.cli.options import PATH, json_option
from sidecar.cli.store import opened
from sidecar.cli.terminal import console, print_json
from sidecar.cli.views import status_screen
from sidecar.daemon.status import read_status
from sidecar.model.crash import Bug
from sidecar.model.text import printable
from sidecar.store.catalog import Catalog

_WATCH_SECONDS = 1
_FIXED_ROWS = 14


def _read(out: Path, *, trusted: bool = True) -> tuple[dict[str, Any], list[Bug]]:
    with opened(out, trusted=trusted) as (database, campaign):
        return read_status(database, campaign), Catalog(database, campaign).bugs()


@click.command()
@click.argument("out", type=PATH)
@click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C.")
@json_option
def status(out: Path, watch: bool, as_json: bool) -> None:
    """Show how a campaign is doing."""
    current, bugs = _read(out, trusted=False)
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            _watch_json(out) if as_json else _watch_screen(out)
    elif as_json:
        print_json(current)
    else:
        console().print(status_screen(current, bugs))
        _print_commands(current)


def _watch_json(out: Path) -> None:
    while True:
        print(json.dumps(_read(out)[0]), flush=True)
        time.sleep(_WATCH_SECONDS)


def _watch_screen(out: Path) -> None:
    screen = console()
    with Live(console=screen, screen=True, auto_refresh=False) as live:
        while True:
            current, bugs = _read(out)
            rows = (
                screen.height - _FIXED_ROWS - len(current["builds"]) - 2 * len(current["warnings"])
            )
            view = status_screen(
                current, bugs, rows=2 * rows if len(current["fuzzers"]) < 3 else rows
            )
            live.update(view, refresh=True) if screen.is_terminal else screen.print(view, "")
            time.sleep(_WATCH_SECONDS)


def _print_commands(current: dict[str, Any]) -> None:
    """Not through the console, whose wrapping would break them for pasting."""
    untapped = [fuzzer for fuzzer in current["fuzzers"] if fuzzer["commands"]]
    if not untapped:
        return
    print("\nA running afl-fuzz cannot be tapped, so only the inputs that it saves are checked.")
    if add := next(filter(None, (fuzzer["commands"]["add"] for fuzzer in untapped)), None):
        print(f"To add a tapped secondary:\n  {add}")
    for fuzzer in untapped:
        when = ", after stopping it" if fuzzer["running"] else ""
        print(
            f"To resume {printable(fuzzer['name'])} tapped{when}:\n  {fuzzer['commands']['resume']}"
        )
