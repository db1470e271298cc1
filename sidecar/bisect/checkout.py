"""Puts any commit's files into a worktree of our own, with what the user has not committed.

The worktree belongs to a repository of our own too, which reads the user's objects. So the user's
repository gets no new ref, worktree or object, and none of its hooks or filters runs.
"""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from sidecar.bisect.git import Git, GitError
from sidecar.execute.scratch import remove
from sidecar.project.tree import LONG_AGO, is_elf, is_left_out

# With the lists of their dependencies, which name files that another commit may lack.
_OBJECTS = (".o", ".lo", ".la", ".gch", ".pch", ".d", ".dep", ".depend", ".Po", ".Plo")
_INSTRUMENTED = re.compile(rb"__(afl|sanitizer|[a-z]+san)_")


def share(original: Git, folder: Path) -> Git:
    """Makes a repository with the objects and tags of another.

    `git clone --shared` would copy a shallow one, and would leave out what no branch reaches.
    """
    folder.mkdir(parents=True, exist_ok=True)
    git, theirs = Git(folder, is_private=True), original.path("--git-common-dir")
    hashes = original.run("rev-parse", "--show-object-format")
    git.run("init", "--quiet", "--template=", f"--object-format={hashes}")
    (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(theirs / "objects"))
    if (theirs / "shallow").exists():
        shutil.copyfile(theirs / "shallow", folder / ".git/shallow")
    # For a build that asks `git describe` for its version.
    tags = original.run("for-each-ref", "--format=create %(refname) %(objectname)", "refs/tags")
    git.run("update-ref", "--stdin", given=tags and f"{tags}\n")
    return git


def _check_out(original: Git, git: Git, commit: str) -> None:
    """Fills an empty worktree, and its submodules from those that the user has."""
    git.run("update-ref", "--no-deref", "HEAD", commit)
    git.run("read-tree", commit)
    try:
        git.run("checkout-index", "--all", "--force", "--index")
    except GitError as error:
        if "unable to read sha1 file" not in str(error):
            raise
        raise GitError("This clone lacks its files. Give --repo one without --filter.") from error
    asked = ("config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    pairs = (each.partition("\n") for each in (git.ask(*asked) or "").split("\0"))
    names = {path: key.removeprefix("submodule.").removesuffix(".path") for key, _, path in pairs}
    for path, (kind, wanted) in git.entries(commit).items():
        if kind != "commit":
            continue
        # Git keeps a submodule by its name, also once it has been moved or removed.
        by_name = original.path("--git-dir") / "modules" / names.get(path, path)
        homes = [(original.folder / path, ".git"), (by_name, "HEAD")]
        sources = [Git(home) for home, mark in homes if (home / mark).exists()]
        if not sources:  # the user builds without it
            continue
        source = next((each for each in sources if each.resolve(wanted)), None)
        if not source:
            raise GitError(f"The submodule {path} lacks {wanted[:12]}; run `git fetch` in it.")
        _check_out(source, share(source, git.folder / path), wanted)


def _tracked(original: Git) -> set[Path]:
    """Returns the files of the user's HEAD, with those of its submodules."""
    paths = set()
    for name, (kind, _) in original.entries("HEAD").items():
        path = original.folder / name
        paths.add(path)
        if kind == "commit" and (path / ".git").exists():
            paths |= _tracked(Git(path))
    return paths


def files_in(top: Path, but: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """Yields files and links, less git's own and those for which `but` holds."""
    if top.is_symlink() or top.is_file():
        yield top
    elif top.is_dir() and os.access(top, os.R_OK | os.X_OK):
        for path in top.iterdir():
            if path.name != ".git" and not but(path):
                yield from files_in(path, but)


class Checkout:
    """`mirrors` maps each of the user's folders that a build needs to its place in our scratch
    folder. The repository is one of them."""

    def __init__(self, repository: Path, mirrors: dict[Path, Path], scratch: Path) -> None:
        self.original, self._mirrors, self._scratch = Git(repository), mirrors, scratch
        self.git = share(self.original, mirrors[repository])
        self.tracked = _tracked(self.original)
        self._stems = {path.stem for path in self.tracked}
        self._folders = {path.parent for path in self.tracked}
        self._is_unwanted = functools.cache(self._is_ours_or_compiled)

    def mirror_of(self, path: Path) -> Path:
        top = next(each for each in self._mirrors if path.is_relative_to(each))
        return self._mirrors[top] / path.relative_to(top)

    def prepare(self, commit: str, tree: Path, kept: list[Path]) -> None:
        """Makes the mirrors hold a commit. Raises GitError if a part of it is missing.

        Files in `tree` that HEAD lacks are added where the commit has none. The files and folders
        in `kept` replace the commit's.
        """
        for mirror in self._mirrors.values():
            self._empty(mirror)
        _check_out(self.original, self.git, commit)
        for path in kept:
            self._empty(self.mirror_of(path))
            self._copy(files_in(path, self._is_unwanted))
        # With one time, make finds no file that came with the commit out of date.
        now = self.git.folder.stat().st_mtime_ns
        for path in files_in(self.git.folder):
            if path.is_symlink() and (end := path.readlink()).is_absolute():
                path.unlink()
                self._link(path, end)
            os.utime(path, ns=(now, now), follow_symlinks=False)
        untracked = (each for each in files_in(tree, self._is_unwanted) if each not in self.tracked)
        self._copy(untracked)

    def _empty(self, path: Path) -> None:
        """Removes a file or a folder, but for our repository in it."""
        if self.git.folder.is_relative_to(path):
            for each in path.iterdir():
                if each != self.git.folder / ".git":
                    self._empty(each)
        elif self._is_behind_link(path):
            return
        elif path.is_dir() and not path.is_symlink():
            remove(path)
        elif os.path.lexists(path):
            path.unlink()

    def _is_behind_link(self, path: Path) -> bool:
        """Tells whether a commit has a link in place of a folder, which may lead anywhere."""
        return os.path.realpath(path.parent) != str(path.parent)

    def _copy(self, paths: Iterator[Path]) -> None:
        """Copies files as old ones, so that make replaces those that it has generated."""
        for path in paths:
            target = self.mirror_of(path)
            if os.path.lexists(target) or self._is_behind_link(target):
                continue
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                if path.is_symlink():
                    self._link(target, path)
                else:
                    shutil.copy(path, target)
                    os.utime(target, (LONG_AGO, LONG_AGO))
            except (FileExistsError, NotADirectoryError, FileNotFoundError, PermissionError):
                continue  # the commit has a file in place of its folder, or it cannot be had

    def _link(self, link: Path, end: Path) -> None:
        """Makes a link to where `end` leads, or to the mirror of that."""
        real = Path(os.path.realpath(end))
        is_mirrored = any(map(real.is_relative_to, self._mirrors))
        link.symlink_to(self.mirror_of(real) if is_mirrored else real)

    def _is_ours_or_compiled(self, path: Path) -> bool:
        """Tells whether something is ours, or was compiled from today's source."""
        if path in self.tracked or path.is_symlink():
            return False
        if path == self._scratch or is_left_out(path):
            return True
        if path.is_dir():  # a build folder of autoconf's
            has_status = os.path.exists(path / "config.status")
            return has_status and not os.path.exists(path / "configure")
        if not path.is_file() or not os.access(path, os.R_OK):
            return True
        if path.suffix == ".a":  # `ar r` would keep its members; another project's is needed
            members = subprocess.run(["ar", "t", path], capture_output=True).stdout
            return any(name.split(".")[0] in self._stems for name in os.fsdecode(members).split())
        if os.access(path, os.X_OK) and ".so" not in path.suffixes and is_elf(path):
            # A plain program in a folder of its own may be a tool that the build needs.
            return path.parent in self._folders or bool(_INSTRUMENTED.search(path.read_bytes()))
        return path.name.endswith(_OBJECTS)
