"""Where a campaign keeps things."""

import os
from dataclasses import dataclass
from pathlib import Path

import xxhash

INSTANCE_PREFIX = "sidecar-"


@dataclass(frozen=True)
class Campaign:
    out: Path

    @classmethod
    def at(cls, out: str | Path) -> "Campaign":
        """Resolves `out`, so that all its spellings give one campaign, even before it exists."""
        return cls(Path(os.path.realpath(out)))

    @property
    def id(self) -> str:
        return xxhash.xxh3_64_hexdigest(os.fsencode(self.out))

    @property
    def ring_prefix(self) -> str:
        return f"fuzz-sidecar.{os.geteuid()}.{self.id}."

    @property
    def home(self) -> Path:
        return self.out / "sidecar"

    @property
    def store(self) -> Path:
        return self.home / "store.sqlite"

    @property
    def seen(self) -> Path:
        return self.home / "seen"

    @property
    def lock(self) -> Path:
        return self.home / "lock"

    @property
    def socket(self) -> Path:
        return self.home / "socket"

    @property
    def log(self) -> Path:
        return self.home / "daemon.log"

    @property
    def scratch(self) -> Path:
        return self.home / "scratch"

    @property
    def queue(self) -> Path:
        """The directed worker's finds and late seeds, where afl-fuzz looks for a sibling's."""
        return self.home / "queue"

    @property
    def seeds(self) -> Path:
        return self.home / "seeds"

    @property
    def dictionary(self) -> Path:
        return self.home / "dictionary"

    @property
    def snapshots(self) -> Path:
        """Where the fuzzed binaries under --snapshot keep their tallies, by instance."""
        return self.home / "snapshots"

    def bug_folder(self, bug_id: str) -> Path:
        return self.home / "bugs" / bug_id

    def instance(self, build_name: str) -> Path:
        return self.out / f"{INSTANCE_PREFIX}{build_name}"


@dataclass(frozen=True)
class Harnesses:
    """The output directory of `sidecar fuzz`, which holds a campaign for each harness."""

    out: Path

    @property
    def file(self) -> Path:
        return self.out / "sidecar-fuzz.json"

    def campaigns(self) -> dict[str, Campaign]:
        """Returns those that have a store, by the names of their harnesses."""
        folders = sorted(self.out.iterdir()) if self.file.is_file() else ()
        return {each.name: Campaign.at(each) for each in folders if Campaign(each).store.is_file()}
