"""Shows the status of a campaign or a fleet, once or live."""

import contextlib
import json
import time
from pathlib import Path

import click
from rich.console import RenderableType
from rich.live import Live

from sidecar.cli.findings import status_and_bugs
from sidecar.cli.fleet import fleet_screen, require_one, viewing
from sidecar.cli.options import PATH, fleet_view_options, json_option
from sidecar.cli.terminal import console, print_json
from sidecar.cli.views import status_screen
from sidecar.model.crash import Bug
from sidecar.model.text import printable
from sidecar.store.facts import Json

_WATCH_SECONDS = 1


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

    def read(*, trusted: bool = True) -> tuple[Json, list[Bug]]:
        if broker is not None:
            with viewing(broker, campaign) as view:
                return view.status(), []
        assert out
        return status_and_bugs(out, trusted=trusted)

    def render(current: Json, bugs: list[Bug], height: int) -> RenderableType:
        return status_screen(current, bugs, height) if broker is None else fleet_screen(current)

    current, bugs = read(trusted=False)
    screen = console()
    if watch and as_json:
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                print(json.dumps(read()[0]), flush=True)
                time.sleep(_WATCH_SECONDS)
    elif watch:
        live = Live(console=screen, screen=True, auto_refresh=False)
        with contextlib.suppress(KeyboardInterrupt), live:
            while True:
                page = render(*read(), screen.height)
                live.update(page, refresh=True) if screen.is_terminal else screen.print(page, "")
                time.sleep(_WATCH_SECONDS)
    elif as_json:
        print_json(current)
    else:
        screen.print(render(current, bugs, 2000))
        _print_commands(current)


def _print_commands(current: Json) -> None:
    """Prints how to tap the untapped fuzzers, without wrapping, so that it can be pasted."""
    untapped = [fuzzer for fuzzer in current.get("fuzzers", ()) if fuzzer["commands"]]
    if not untapped:
        return
    print("\nA running afl-fuzz cannot be tapped, so only the inputs that it saves are checked.")
    if add := next(filter(None, (fuzzer["commands"]["add"] for fuzzer in untapped)), None):
        print(f"To add a tapped secondary:\n  {add}")
    for fuzzer in untapped:
        when = ", after stopping it" if fuzzer["running"] else ""
        resume = fuzzer["commands"]["resume"]
        print(f"To resume {printable(fuzzer['name'])} tapped{when}:\n  {resume}")
