"""The afl-fuzz instances under OUT, as their own files describe them.

Whether one is running is never asked of its lock: a probe could make a starting fuzzer give up.
"""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from sidecar.ingest.afl_command import AflCommand
from sidecar.model.build import Target
from sidecar.model.campaign import INSTANCE_PREFIX, Campaign


def is_reserved(name: str) -> bool:
    return name == "sidecar" or name.startswith(INSTANCE_PREFIX)


def instance_folders(campaign: Campaign) -> list[Path]:
    try:
        entries = list(os.scandir(campaign.out))
    except OSError:
        return []
    return sorted(
        Path(entry.path)
        for entry in entries
        if entry.name[0] != "." and not is_reserved(entry.name) and entry.is_dir()
    )


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


@dataclass(frozen=True)
class Instance:
    path: Path
    stats: dict[str, str]
    pid: int | None  # if it is running

    @classmethod
    def read(cls, path: Path) -> "Instance":
        stats = dict(re.findall(r"^(\w+) *: (.*)$", _read(path / "fuzzer_stats"), re.MULTILINE))
        pid = stats.get("fuzzer_pid", "")
        # A pid may have been given to another program since.
        alive = pid.isdecimal() and "\0-o" in _read(Path("/proc", pid, "cmdline"))
        return cls(path, stats, int(pid) if alive else None)

    def number(self, key: str) -> float | None:
        match = re.match(r"\d+(\.\d+)?", self.stats.get(key, ""))
        return float(match[0]) if match else None

    def has_tap(self, campaign: Campaign) -> bool:
        """For one that is running."""
        return campaign.ring_prefix in _read(Path(f"/proc/{self.pid}/maps"))

    def environment(self) -> dict[str, str]:
        """The AFL_ variables that it was started with."""
        head = _read(self.path / "fuzzer_setup").partition("# command line:")[0]
        return dict(re.findall(r"^(AFL_\w+)=(.*)$", head, re.MULTILINE))

    def command(self) -> AflCommand | None:
        # fuzzer_setup has the options, but in `cmdline` the target's @@ is not yet replaced.
        target = _read(self.path / "cmdline").removesuffix("\n")
        if not target:
            return None
        line = _read(self.path / "fuzzer_setup").partition("# command line:\n")[2]
        quoted = re.findall(r"""'((?:[^']|'"'"')*)'(?: |$)""", line.removesuffix("\n"))
        command = AflCommand.parse(
            [word.replace("'\"'\"'", "'") for word in quoted] or ["afl-fuzz"]
        )
        return AflCommand(command.program, command.options, tuple(target.split("\n")))

    def directory(self, command: AflCommand) -> Path:
        """Where it was started. For one that has ended, that is worked out from its -o."""
        if self.pid:
            with contextlib.suppress(OSError):
                return Path(os.readlink(f"/proc/{self.pid}/cwd"))
        out = self.path.parent
        for candidate in (Path.cwd(), *out.parents):
            leads_here = os.path.realpath(candidate / (command.value("o") or out)) == str(out)
            if leads_here and (candidate / command.target[0]).exists():
                return candidate
        return Path.cwd()


def instances(campaign: Campaign) -> list[Instance]:
    folders = instance_folders(campaign)
    return [Instance.read(path) for path in folders if (path / "queue").is_dir()]


def campaign_target(campaign: Campaign) -> Target | None:
    """From a running instance if there is one, else from the one that was started last."""
    started = [each for each in instances(campaign) if (each.path / "cmdline").is_file()]
    started.sort(key=lambda each: (not each.pid, -(each.number("start_time") or 0)))
    for instance in started:
        if command := instance.command():
            return command.as_target(instance.directory(command))
    return None
