"""The text of systemd's units, fitted to this installation and to each campaign."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from sidecar.bindings.files import installed_file
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings
from sidecar.model.text import printable

CONFIG_FOLDER = Path("/etc/fuzz-sidecar")
_PROGRAM = "/usr/bin/sidecar"  # as the shipped units have it
_DROP_IN = "sidecar.conf"
_HEAD = "# Written by `sidecar service install`, which replaces it."


def _quoted(text: str) -> str:
    if printable(text) != text or "\\" in text or '"' in text:
        raise SetupError(f"systemd cannot be given the path {text}. Choose a plainer one.")
    text = text.replace("%", "%%")
    return f'"{text}"' if " " in text or "'" in text else text


def templates(command: Sequence[str], user: str | None) -> Iterator[tuple[str, str]]:
    """Yields each unit file's name and text. `command` starts sidecar."""
    for path in sorted(Path(installed_file("systemd")).iterdir()):
        text = path.read_text().replace(_PROGRAM, " ".join(map(_quoted, command)))
        yield path.name, text.replace("User=fuzz", f"User={user or 'fuzz'}")


def unit_names(name: str, settings: Settings) -> list[str]:
    """Returns the daemon's unit, and then each fuzzer's."""
    return [f"fuzz-sidecar@{name}", *(f"fuzz-sidecar-afl@{name}.{f}" for f in settings.fuzzers)]


def drop_ins(name: str, settings: Settings, user: str) -> Iterator[tuple[str, str]]:
    daemon, *fuzzers = unit_names(name, settings)
    folders = [os.path.realpath(settings.out), "/tmp", "/var/tmp"]
    folders += (os.path.dirname(p) for p in (settings.record, settings.artifact_prefix) if p)
    folders += map(str, settings.corpus[:1] if settings.trace else ())
    mounts = f"RequiresMountsFor={_quoted(folders[0])}"
    sandbox = (
        "ProtectSystem=strict",
        "ProtectHome=read-only",
        *(f"ReadWritePaths={_quoted(f'-{folder}')}" for folder in folders),
    )
    lines = (_HEAD, "[Unit]", mounts, "", "[Service]", f"User={user}", *sandbox)
    yield f"{daemon}.service.d/{_DROP_IN}", "\n".join((*lines, ""))
    for fuzzer in fuzzers:
        unit = ("[Unit]", f"Wants={daemon}.service", f"After={daemon}.service", mounts)
        service = ("[Service]", f"User={user}", f"EnvironmentFile=-{CONFIG_FOLDER}/{name}.env")
        yield f"{fuzzer}.service.d/{_DROP_IN}", "\n".join((_HEAD, *unit, "", *service, ""))
