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
        """The directed worker's finds, where afl-fuzz looks for a sibling's."""
        return self.home / "queue"

    @property
    def snapshots(self) -> Path:
        """Where the fuzzed binaries under --snapshot keep their tallies, by instance."""
        return self.home / "snapshots"

    def bug_folder(self, bug_id: str) -> Path:
        return self.home / "bugs" / bug_id

    def instance(self, build_name: str) -> Path:
        return self.out / f"{INSTANCE_PREFIX}{build_name}"
