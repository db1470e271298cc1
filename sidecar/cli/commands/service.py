"""Installs systemd's units, and starts a fuzzer for one."""

import os
import pwd
import re
import signal
import sys
from pathlib import Path

import click

from sidecar.cli.options import path_option
from sidecar.cli.preflight import blaming, plan_named
from sidecar.cli.settings import settings_from
from sidecar.cli.terminal import print_line, say
from sidecar.launch.fuzzer import fuzzer_environment
from sidecar.model.errors import SetupError
from sidecar.report.files import write_whole
from sidecar.toolchain.units import CONFIG_FOLDER, drop_ins, templates, unit_names

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
_ROOT = Path("/")


@click.group(invoke_without_command=True)
@click.pass_context
def service(context: click.Context) -> None:
    """Run campaigns under systemd."""
    if not context.invoked_subcommand:
        raise click.UsageError("Say what to do: install.")


@service.command()
@path_option("--root DIR", "Write below DIR, as for a package.", default=_ROOT)
@click.option("--user", metavar="NAME", help="Whom they run as.  [default: the owner of each OUT]")
@click.option("--program", metavar="PATH", help="Where sidecar will be.  [default: where it is]")
def install(root: Path, user: str | None, program: str | None) -> None:
    """Write the units, and a drop-in for each campaign in /etc/fuzz-sidecar. It starts nothing."""
    if user is not None and not _NAME.fullmatch(user):
        raise SetupError(f"--user cannot be {user}. Give the name of a user.")
    if program and not os.path.isabs(program):
        raise SetupError(
            f"--program cannot be {program}. Give the absolute path that it will have."
        )
    script = Path(sys.argv[0]).absolute()
    own = [str(script)] if script.name == "sidecar" else [sys.executable, "-P", "-m", "sidecar"]
    files = dict(templates([program] if program else own, user))
    configs, units = root / CONFIG_FOLDER.relative_to(_ROOT), []
    for config in sorted(configs.glob("[!.]*.toml")):
        if not _NAME.fullmatch(config.stem):
            raise SetupError(f"{config} cannot name a unit. Use letters, digits, _ and - alone.")
        settings = settings_from({}, config)
        if not settings.out.is_dir() and root == _ROOT:
            raise SetupError(f"{config}: {settings.out} does not exist. Make it, as its user.")
        files.update(drop_ins(config.stem, settings, user or _owner(settings.out)))
        units += unit_names(config.stem, settings)

    os.umask(0o022)
    for name, text in files.items():
        path = root / "etc/systemd/system" / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, text)
        except OSError as error:
            raise SetupError(
                f"Cannot write {path}: {error.strerror}. Run it as root, or give --root."
            ) from error
        print_line(f"Wrote {path}")
    configs.mkdir(exist_ok=True)

    if not program and root == _ROOT and (closed := _root_only_folder()):
        say(
            f"Only root can enter {closed}, so the units cannot start this installation. "
            "Install fuzz-sidecar where all can read it, such as /opt, with the system's Python."
        )
    if units:
        print(f"\nTo start:\n  systemctl daemon-reload\n  systemctl enable --now {' '.join(units)}")
    elif root == _ROOT:
        print(f"\nNext, describe a campaign in {CONFIG_FOLDER}/NAME.toml, and run this again.")


def _root_only_folder() -> Path | None:
    needed = (Path(sys.argv[0]), Path(sys.executable), Path(__file__))
    folders = (folder for path in needed for folder in path.resolve().parents)
    return next((f for f in folders if not f.stat().st_uid and not f.stat().st_mode & 0o011), None)


def _owner(out: Path) -> str:
    uid = out.stat().st_uid if out.is_dir() else 0
    if not uid:
        raise SetupError(f"{out} belongs to no ordinary user. Give it to one, or use --user.")
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


@service.command(hidden=True)
@click.argument("instance", metavar="NAME.FUZZER")
@path_option("--config FILE", "In place of NAME's own.")
def fuzz(instance: str, config: Path | None) -> None:
    """Become one of a campaign's [fuzzers], tapped. This is what fuzz-sidecar-afl@ runs."""
    name, _, fuzzer = instance.rpartition(".")
    config = config or CONFIG_FOLDER / f"{name}.toml"
    settings = settings_from({}, config)
    if not settings.fuzzers.get(fuzzer):
        known = ", ".join(f"{name}.{each}" for each in settings.fuzzers) or "none"
        raise SetupError(f"{config} has no command for {instance} under [fuzzers]. It has {known}.")
    os.chdir(settings.directory or ".")
    with blaming(config, f"fuzzers.{fuzzer}"):
        launch, variables = plan_named(fuzzer, settings)
    for warning in launch.warnings:
        say(warning)
    environment = fuzzer_environment(launch, os.environ | variables, settings.first_dial)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(launch.words[0], launch.words, environment)
