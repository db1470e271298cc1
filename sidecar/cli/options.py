"""The flags that several commands share, and their way into Settings."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from pydantic import ValidationError

from sidecar.execution.builds import locate
from sidecar.model.crash import Bug
from sidecar.model.errors import SetupError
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

check_options: Callable[[Any], Any] = _all_of(
    builds_option,
    _setting(
        "--jobs",
        "Checks at a time.  [default: the cores that fuzzers leave]",
        type=int,
        metavar="N",
    ),
    _setting(
        "--leaks", "Which inputs get a leak check.", type=click.Choice(["off", "queue", "all"])
    ),
    _setting(
        "--suppress",
        "Mute bugs by function:GLOB or file:GLOB. May be repeated.",
        multiple=True,
        metavar="PATTERN",
    ),
    limit_options,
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
    click.option("--fail-on-bug", is_flag=True, help="Exit with 1 if a bug is open at the end."),
)


def given_settings(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, with absolute paths."""
    given = {
        key: value
        for key, value in flags.items()
        if value is not None and (value != () or key == "args")
    }
    for key, convert in (
        ("builds", lambda paths: tuple(locate(Path(path)) for path in paths)),
        ("corpus", lambda paths: tuple(Path(path).resolve() for path in paths)),
        ("artifact_prefix", lambda prefix: os.path.join(os.getcwd(), prefix)),
        ("record", lambda path: Path(path).absolute()),
        ("out", lambda path: Path(path).absolute()),
    ):
        if key in given:
            given[key] = convert(given[key])
    return given


def settings_from(flags: dict[str, Any]) -> Settings:
    given = given_settings(flags)
    if "builds" not in given:
        raise SetupError("No sanitizer build was given. Name one with -w, as in: -w ./target.asan")
    try:
        return Settings(**given)
    except ValidationError as error:
        problem = error.errors()[0]
        flag = f"--{str(problem['loc'][0]).replace('_', '-')}"
        why = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        raise SetupError(f"{flag} cannot be {problem['input']}: {why}.") from error


def replay_settings(limits: dict[str, Any], bug: Bug, flags: dict[str, Any]) -> Settings:
    """The flags that were given, over the campaign's own `limits`."""
    build = Path(bug.lead.command[0])
    return settings_from(limits | given_settings(flags) | {"out": ".", "builds": (build,)})
