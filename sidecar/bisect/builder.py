"""Builds the one program that shows a bug, at any commit."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sidecar.bisect.checkout import Checkout, files_in
from sidecar.bisect.git import GitError
from sidecar.bisect.plan import Plan, script_text
from sidecar.execute.builds import inspect_binary
from sidecar.execute.scratch import remove
from sidecar.model.errors import BuildError
from sidecar.project import libcxx
from sidecar.project.build import KindBuild
from sidecar.project.programs import new_binaries
from sidecar.project.tree import redirect
from sidecar.toolchain.flavours import FLAVOURS
from sidecar.toolchain.libcxx import folder_for

_SCRIPTS = re.compile(r"(GNU)?[Mm]akefile.*|CMakeLists\.txt|.*\.(sh|bash|mk|cmake|py|ninja)")
# By the kind of a report, the checks that -fsanitize=undefined leaves out.
_EXTRA_CHECKS = {
    "unsigned-integer-overflow": "unsigned-integer-overflow",
    "float-divide-by-zero": "float-divide-by-zero",
    "implicit-": "implicit-conversion",
}
_NAMES_SHOWN = 5


class NotBuilt(Exception):
    """A commit that gives no program. The message says why, to follow "it"."""


@dataclass(frozen=True)
class Built:
    program: Path
    is_guess: bool  # it has another name than the bug's
    libraries: list[Path]  # the folders of those that were built with it


class Builder:
    """Works in `scratch`, and gives up on a build after `seconds`. `tell` hears how one goes."""

    def __init__(
        self, plan: Plan, scratch: Path, seconds: float, tell: Callable[[str], None]
    ) -> None:
        self._plan, self._seconds, self._tell = plan, seconds, tell
        repository, tree = plan.repository, plan.tree
        top = tree if repository.is_relative_to(tree) else repository
        mirrors = {top: scratch / "source" / (top.name or "root")}
        mirrors[repository] = mirrors[top] / repository.relative_to(top)
        if not tree.is_relative_to(top):
            mirrors[tree] = scratch / "apart" / tree.name
        self.checkout = Checkout(repository, mirrors, scratch)
        self._source = self.checkout.mirror_of(tree)

        recipe = plan.recipe.model_copy(update={"source": str(self._source)})
        self.build = build = KindBuild(recipe, scratch, plan.kind, plan.folder.relative_to(tree))
        build.more_flags += [
            f"-fsanitize={check}"
            for start, check in _EXTRA_CHECKS.items()
            if plan.evidence.kind.startswith(start)
        ]
        spellings = {str(each): each for each in (repository, tree)} | plan.aliases
        self._places = {name: self._place_of(path) for name, path in spellings.items()}
        recipe.command = [redirect(word, self._places) for word in recipe.command]
        recipe.variables = {k: redirect(v, self._places) for k, v in recipe.variables.items()}
        (scratch / "tmp").mkdir()
        recipe.variables["TMPDIR"] = str(scratch / "tmp")  # for what a killed compiler leaves

    def _place_of(self, path: Path) -> Path:
        """Returns what stands for one of the user's paths in a build."""
        if path.is_relative_to(self._plan.tree):
            return self.build.copy / path.relative_to(self._plan.tree)
        return self.checkout.mirror_of(path)

    def make(self, commit: str, kept: list[Path]) -> Built:
        """Builds a commit from nothing, with the user's `kept` files. Raises NotBuilt."""
        build = self.build
        build.log.write_text("")
        try:
            self.checkout.prepare(commit, self._plan.tree, kept)
        except GitError as error:
            raise NotBuilt(f"cannot be checked out: {error}") from error
        if os.path.realpath(self._source) != str(self._source) or self._source.is_file():
            raise NotBuilt(f"has no folder {self._plan.tree.name}")
        self._source.mkdir(parents=True, exist_ok=True)
        self._redirect_scripts()
        self._run()
        if build.uses_cxx and not build.has_libcxx and self._can_use_libcxx():
            build.has_libcxx = True
            self._run()
        if build.failure and not build.made_nothing:
            lines = build.log.read_text(errors="replace").strip().splitlines()
            complaints = (line for line in lines if re.search(r"error:|undefined ref", line))
            said = next(complaints, lines[-1] if lines else build.failure)
            raise NotBuilt(f"does not build: {said.replace(f'{build.copy}/', '').strip()[:200]}")
        return self._find_program()

    def _redirect_scripts(self) -> None:
        """Leads the paths to the user's checkout that scripts hold into the build's copy."""
        for path in files_in(self._source):
            if path.is_symlink() or not (_SCRIPTS.fullmatch(path.name) or os.access(path, os.X_OK)):
                continue
            text = script_text(path)
            if any(name in text.replace("\\ ", " ") for name in self._places):
                about = path.stat()
                path.chmod(about.st_mode | 0o200)
                path.write_bytes(os.fsencode(redirect(text, self._places)))
                os.utime(path, ns=(about.st_atime_ns, about.st_mtime_ns))

    def _can_use_libcxx(self) -> bool:
        if not (FLAVOURS[self._plan.kind].needs_libcxx and self._plan.recipe.libcxx):
            return False
        return os.path.isdir(folder_for(libcxx.compilers()[1]))

    def _run(self) -> None:
        build = self.build
        remove(build.products)
        build.failure = None
        try:
            build.start()
            while not build.poll():
                if build.seconds > self._seconds:
                    raise NotBuilt(f"does not build within {self._seconds:g} s (--build-timeout)")
                self._tell(f"building, {build.seconds:.0f} s: {build.last_line()[:50]}")
                time.sleep(0.05)
        finally:
            build.stop()

    def _find_program(self) -> Built:
        """Finds it by its path, else by its name, else as the only one that could be meant."""
        plan, build = self._plan, self.build
        binaries = new_binaries(build.root / "out", build.copy, build.root / "work")
        libraries = list(dict.fromkeys(path.parent for path in binaries if ".so" in path.suffixes))
        programs = list(filter(_is_program, binaries))
        name = plan.program.name
        exact = [path for path in programs if path.name == name]
        if plan.program.is_relative_to(plan.tree):
            place = self._place_of(plan.program)
            exact = [path for path in programs if path == place.resolve()] or exact
        if len(exact) != 1 and not plan.is_program_given and _is_program(build.products / name):
            exact = [build.products / name]  # as `sidecar build` has named it
        if len(exact) == 1:
            return Built(exact[0], False, libraries)

        # Such as t.asan, t_asan or asan-t for t. Of a copy in $OUT and its original, the first.
        by_name = {path.name: path for path in reversed(programs)}
        words = rf"(?:^|[._-])(?:{'|'.join(FLAVOURS)})(?:$|[._-])"
        bare = [p for n, p in by_name.items() if re.sub(words, "", n) == re.sub(words, "", name)]
        guesses = bare or list(by_name.values())
        if len(guesses) == 1 and not exact and not plan.is_program_given:
            return Built(guesses[0], True, libraries)
        made = [os.path.relpath(path, build.copy) for path in exact or programs]
        listed = ", ".join(made[:_NAMES_SHOWN]) + ", …" * (len(made) > _NAMES_SHOWN)
        if exact:
            raise NotBuilt(f"builds several programs named {name}: {listed} (--program)")
        raise NotBuilt(f"builds no {name}" + f", but {listed} (--program)" * bool(made))


def _is_program(path: Path) -> bool:
    if path.name.startswith("lt-") or not os.access(path, os.X_OK):  # libtool's second copy
        return False
    try:
        inspect_binary(path)
    except BuildError:
        return False
    return True
