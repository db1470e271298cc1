"""sidecar status"""

import contextlib
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from rich.console import RenderableType
from rich.live import Live

from sidecar.cli.fleet import fleet_screen, require_one, viewing
from sidecar.cli.options import PATH, fleet_view_options, json_option
from sidecar.cli.store import opened
from sidecar.cli.terminal import console, print_json
from sidecar.cli.views import status_screen
from sidecar.daemon.status import read_status
from sidecar.model.text import printable
from sidecar.store.catalog import Catalog

_WATCH_SECONDS = 1
_FIXED_ROWS = 14


# The status, and what shows it on so many rows.
_Look = tuple[dict[str, Any], Callable[[int], RenderableType]]


def _read(out: Path, *, trusted: bool) -> _Look:
    with opened(out, trusted=trusted) as (database, campaign):
        current, bugs = read_status(database, campaign), Catalog(database, campaign).bugs()

    def screen(height: int) -> RenderableType:
        notes = 2 * (len(current["warnings"]) + bool(current["fleet"]) + bool(current["directed"]))
        rows = height - _FIXED_ROWS - len(current["builds"]) - notes
        return status_screen(current, bugs, rows=2 * rows if len(current["fuzzers"]) < 3 else rows)

    return current, screen


@click.command()
@click.argument("out", type=PATH, required=False)
@click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C.")
@fleet_view_options
@json_option
def status(
    out: Path | None, watch: bool, broker: str | None, campaign: str | None, as_json: bool
) -> None:
    """Show how a campaign is doing. With --broker, a whole fleet, and OUT is not needed."""
    require_one(out, broker, campaign)

    def look(*, trusted: bool = True) -> _Look:
        if broker is not None:
            with viewing(broker, campaign) as view:
                current = view.status()
            return current, lambda _: fleet_screen(current)
        assert out
        return _read(out, trusted=trusted)

    current, screen = look(trusted=False)
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            _watch_json(look) if as_json else _watch_screen(look)
    elif as_json:
        print_json(current)
    else:
        console().print(screen(2000))
        _print_commands(current)


def _watch_json(look: Callable[[], _Look]) -> None:
    while True:
        print(json.dumps(look()[0]), flush=True)
        time.sleep(_WATCH_SECONDS)


def _watch_screen(look: Callable[[], _Look]) -> None:
    screen = console()
    with Live(console=screen, screen=True, auto_refresh=False) as live:
        while True:
            view = look()[1](screen.height)
            live.update(view, refresh=True) if screen.is_terminal else screen.print(view, "")
            time.sleep(_WATCH_SECONDS)


def _print_commands(current: dict[str, Any]) -> None:
    """Not through the console, whose wrapping would break them for pasting."""
    untapped = [fuzzer for fuzzer in current.get("fuzzers", ()) if fuzzer["commands"]]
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
