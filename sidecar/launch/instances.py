"""The afl-fuzz instances under OUT, as their own files describe them.

Whether one is running is never asked of its lock: a probe could make a starting fuzzer give up.
"""

import contextlib
import itertools
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from sidecar.launch.afl_command import AflCommand
from sidecar.launch.processes import directory_of, read_text, variables_of, words_of
from sidecar.model.campaign import INSTANCE_PREFIX, Campaign
from sidecar.model.target import Target

_MOST_PLACES = 1000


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


def _is_fuzzer(pid: str) -> bool:
    """Tells whether a pid is still a fuzzer's, since pids are reused."""
    return pid.isdecimal() and any(word.startswith("-o") for word in words_of(pid)[1:])


def _places_with(out: Path, spelled: str) -> list[Path]:
    """Returns the working directories from which `spelled` may have meant `out`."""
    if os.path.isabs(spelled):
        return list(out.parents)
    parts = Path(os.path.normpath(spelled)).parts
    places = [out, *out.parents]
    with contextlib.suppress(OSError, IndexError):
        if ups := parts.count(".."):
            below = places[len(parts) - ups].glob("/".join("*" * ups))
            places += sorted(itertools.islice(below, _MOST_PLACES))
    return places


@dataclass(frozen=True)
class Instance:
    path: Path
    stats: dict[str, str]
    pid: int | None  # if it is running

    @classmethod
    def read(cls, path: Path) -> "Instance":
        stats = dict(re.findall(r"^(\w+) *: (.*)$", read_text(path / "fuzzer_stats"), re.MULTILINE))
        pid: str | None = stats.get("fuzzer_pid", "")
        if not _is_fuzzer(pid or ""):  # fuzzer_stats is written only after the dry run
            holders = []
            with contextlib.suppress(OSError):
                # By inode alone, since some file systems give another device here than to stat.
                lock = rf"(?m)^\d+: FLOCK .* (\d+) \w+:\w+:{path.stat().st_ino} "
                holders = re.findall(lock, read_text(Path("/proc/locks")))
            pid = next(filter(_is_fuzzer, holders), None)
        return cls(path, stats, int(pid) if pid else None)

    @property
    def is_fuzzing(self) -> bool:
        """Whether it is running and past its dry run, so that all its files are of this start."""
        return self.pid is not None and self.number("fuzzer_pid") == self.pid

    @property
    def started_ns(self) -> int:
        try:
            return (self.path / "cmdline").stat().st_mtime_ns
        except OSError:
            return 0

    def number(self, key: str) -> float | None:
        match = re.match(r"\d+(\.\d+)?", self.stats.get(key, ""))
        return float(match[0]) if match else None

    def has_tap(self, campaign: Campaign) -> bool:
        """Tells whether a running instance is tapped, even before its first run makes a ring."""
        if campaign.ring_prefix in read_text(Path(f"/proc/{self.pid}/maps")):
            return True
        told = variables_of(self.pid or 0).get("SIDECAR_CAMPAIGN")
        return not self.is_fuzzing and told == campaign.id

    def environment(self) -> dict[str, str]:
        """Returns the AFL_ variables that it was started with."""
        head = read_text(self.path / "fuzzer_setup").partition("# command line:")[0]
        return dict(re.findall(r"^(AFL_\w+)=(.*)$", head, re.MULTILINE))

    def variables(self, known: Target | None) -> dict[str, str]:
        """Returns its environment. Of one that has ended, only a part is recorded or `known`."""
        if live := variables_of(self.pid or 0):
            return live
        return {**(known.environment if known else {}), **self.environment()}

    def command(self) -> AflCommand | None:
        # fuzzer_setup has the options, but in `cmdline` the target's @@ is not yet replaced.
        target = read_text(self.path / "cmdline").removesuffix("\n")
        if not target:
            return None
        line = read_text(self.path / "fuzzer_setup").partition("# command line:\n")[2]
        quoted = re.findall(r"""'((?:[^']|'"'"')*)'(?: |$)""", line.removesuffix("\n"))
        words = [word.replace("'\"'\"'", "'") for word in quoted] or ["afl-fuzz"]
        return replace(AflCommand.parse(words), target=tuple(target.split("\n")))

    def directory(self, command: AflCommand, known: Target | None) -> Path:
        """Finds where it was started. afl-fuzz does not record that, so for one that has ended it
        is the place where most of its relative paths exist. `known`'s wins a tie."""
        if live := directory_of(self.pid or 0):
            return live
        out = self.path.parent
        spelled = command.value("o") or str(out)
        words = (*command.target, *command.values("i"))
        paths = [word.partition("=")[2] if word.startswith("-") else word for word in words]

        def fit(place: Path) -> tuple[bool, int]:
            leads_here = os.path.realpath(place / spelled) == str(out)
            return leads_here, sum(os.path.exists(place / path) for path in paths if path)

        remembered = [Path(known.directory)] if known and known.directory else []
        return max((*remembered, Path.cwd(), *_places_with(out, spelled)), key=fit)


def instances(campaign: Campaign) -> list[Instance]:
    folders = instance_folders(campaign)
    return [Instance.read(path) for path in folders if os.path.isdir(path / "queue")]


def campaign_target(campaign: Campaign, known: Target | None) -> Target | None:
    """Returns the target of a running instance, else of the one that was started last."""
    for instance in sorted(instances(campaign), key=lambda each: (not each.pid, -each.started_ns)):
        if command := instance.command():
            directory = instance.directory(command, known)
            target = command.as_target(directory, instance.variables(known))
            if directory_of(instance.pid or 0):
                return target
            is_known = known and known.directory == str(directory) and not known.is_guess
            return replace(target, is_guess=not is_known, withheld=known.withheld if known else ())
    return known
