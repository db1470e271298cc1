"""The flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from sidecar.model.settings import Settings

_F = TypeVar("_F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)


class WithTargetArguments(click.Command):
    """Hands what follows `--` to the command as `args`, which is None if there is no `--`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else None
        rest = super().parse_args(ctx, args[:split])
        ctx.params["args"] = None if split is None else tuple(args[split + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- ARGS]"]


def _setting(flag: str, text: str, **how: Any) -> Callable[[_F], _F]:
    """A flag that was not given is None, so that a file or the default can stand."""
    name = how.pop("name", flag.lstrip("-").replace("-", "_"))
    default = Settings.model_fields[name].default
    if default and not isinstance(default, bool):
        text += f"  [default: {default}]"
    return click.option(flag, name, help=text, default=None, **how)


def _all_of(*options: Callable[[Any], Any]) -> Callable[[_F], _F]:
    def decorate(function: _F) -> _F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


builds_option = click.option(
    "-w",
    "builds",
    multiple=True,
    type=PATH,
    metavar="BUILD",
    help="A sanitizer build. May be repeated.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

limit_options: Callable[[Any], Any] = _all_of(
    _setting(
        "--timeout", "Time for one check, not counting waits for a CPU.", type=int, metavar="MS"
    ),
    _setting("--startup-timeout", "Time for a build to get ready.", type=int, metavar="MS"),
    _setting("--memory", "Resident memory for one check.", type=int, metavar="MIB"),
    _setting(
        "--reuse/--no-reuse",
        "Run many inputs in one child of a harness (the default).",
        name="reuse",
    ),
)

broker_option: Callable[[Any], Any] = _setting(
    "--broker", "The Valkey or Redis server of a fleet.", metavar="URL"
)

fleet_view_options: Callable[[Any], Any] = _all_of(
    broker_option,
    click.option("--campaign", metavar="NAME", help="Only the fleet's boxes with this name."),
)

worker_options: Callable[[Any], Any] = _all_of(
    builds_option,
    _setting(
        "--jobs",
        "Checks at a time.  [default: the cores that fuzzers leave]",
        type=int,
        metavar="N",
    ),
    limit_options,
)

check_options: Callable[[Any], Any] = _all_of(
    worker_options,
    _setting(
        "--leaks", "Which inputs get a leak check.", type=click.Choice(["off", "queue", "all"])
    ),
    _setting(
        "--suppress",
        "Mute bugs by function:GLOB or file:GLOB. May be repeated.",
        multiple=True,
        metavar="PATTERN",
    ),
)

daemon_options: Callable[[Any], Any] = _all_of(
    check_options,
    _setting("--cpu", "The most CPU that checks may take.", type=float, metavar="CORES"),
    _setting(
        "--spare/--no-spare", "Check repeated patterns on idle CPU (the default).", name="spare"
    ),
    _setting("--publish", "Which executions the taps send.", type=click.Choice(["wanted", "all"])),
    _setting("--check", "Which executions are owed a check.", type=click.Choice(["new", "all"])),
    _setting(
        "--record", "Save every execution. This may slow the fuzzer.", type=PATH, metavar="FILE"
    ),
    _setting("--max-backlog", "Disk space for owed work.", type=int, metavar="MIB"),
    _setting(
        "--metrics", "Serve Prometheus metrics, on loopback by default.", metavar="[HOST:]PORT"
    ),
    _setting("--on-new-bug", "Run this with each new bug as JSON on its input.", metavar="COMMAND"),
    _setting("--trace", "Run a directed worker on this build.", type=PATH, metavar="BUILD"),
    _setting("--taint", "Its DataFlowSanitizer build.", type=PATH, metavar="BUILD"),
    _setting(
        "--aim",
        "Aim it here, and not at the sanitizers' checks. May be repeated.",
        multiple=True,
        metavar="FILE:LINE",
    ),
    _setting("--prune/--no-prune", "Aim only at cold, complex code (the default).", name="prune"),
    _setting("--directed-cpu", "Its share, with its checks.", type=float, metavar="CORES"),
    broker_option,
    _setting("--campaign", "The name under which boxes share their work.", metavar="NAME"),
    click.option("--fail-on-bug", is_flag=True, help="Exit with 1 if a bug is open at the end."),
)
