"""Asks git about a repository. Nothing here writes to the user's."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from sidecar.model.errors import SetupError

# They would lead git, ours or a build's, to the user's repository from any folder.
_LOCATING = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
    *("GIT_NAMESPACE", "GIT_PREFIX", "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE", "GIT_CONFIG"),
)
_SETTINGS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")


class GitError(SetupError):
    """A command of git that failed, or something that it cannot find."""


def require_git() -> None:
    """Checks for git, and takes the variables that locate a repository out of this process."""
    if not shutil.which("git"):
        raise SetupError("git was not found. On Debian: apt-get install git")
    for name in _LOCATING:
        os.environ.pop(name, None)


@dataclass(frozen=True)
class Git:
    folder: Path
    is_private: bool = False  # one of ours, which the user's settings do not reach

    def command(self, *words: str) -> list[str]:
        return ["git", "-C", str(self.folder), *_SETTINGS, *words]

    @property
    def environment(self) -> dict[str, str]:
        variables = dict(os.environ)
        if self.is_private:
            variables = {k: v for k, v in variables.items() if not k.startswith("GIT_")}
            variables |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        # Or `git status` would refresh the index.
        return variables | {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}

    def run(self, *words: str, given: str = "") -> str:
        """Returns a command's output, less the last newline. Raises GitError if it fails."""
        done = subprocess.run(
            self.command(*words),
            env=self.environment,
            input=os.fsencode(given),
            capture_output=True,
        )
        if done.returncode:
            said = " ".join(os.fsdecode(done.stderr).split())[:400]
            raise GitError(f"git {words[0]} failed in {self.folder}: {said}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def ask(self, *words: str) -> str | None:
        """Returns a command's output, or None if it fails."""
        try:
            return self.run(*words)
        except GitError:
            return None

    def resolve(self, revision: str) -> str | None:
        """Returns the hash of the commit that a revision names."""
        found = self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", revision)
        return found and self.ask("rev-parse", "--verify", "--quiet", f"{found}^{{commit}}")

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", older, newer) is not None

    def commits(self, *words: str) -> list[str]:
        return self.run("rev-list", *words).split()

    def path(self, flag: str) -> Path:
        """Returns the folder that a flag of `git rev-parse` asks for, such as --git-dir."""
        return self.folder / self.run("rev-parse", flag)

    def entries(self, commit: str) -> dict[str, tuple[str, str]]:
        """Returns the type and the hash of each file and submodule in a commit, by its path."""
        listing = self.run("ls-tree", "-r", "-z", "--full-tree", commit).split("\0")[:-1]
        pairs = (line.split("\t", 1) for line in listing)
        return {path: (about.split()[1], about.split()[2]) for about, path in pairs}

    def changed_files(self) -> list[str]:
        """Returns the tracked files that differ from HEAD."""
        words = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
        return [line[3:] for line in self.run(*words).split("\0") if line]


def repository_of(path: Path) -> Path | None:
    """Returns the top of the working tree that holds a path, which need not exist."""
    real = Path(os.path.realpath(path))
    return next((each for each in (real, *real.parents) if os.path.exists(each / ".git")), None)
