"""Everything that it takes to check inputs on one version of one build."""

import contextlib
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import xxhash

from sidecar.execution import options
from sidecar.execution.builds import inspect_binary, inspect_build
from sidecar.execution.libraries import foreign_libraries
from sidecar.execution.recipe import Recipe
from sidecar.model.build import Build, Style, Target, file_stamp
from sidecar.model.errors import BuildError
from sidecar.model.settings import Settings
from sidecar.store.bugs import Witness
from sidecar.triage import signature
from sidecar.triage.confirmer import Confirmer
from sidecar.triage.examiner import Examiner


def inspect_builds(settings: Settings) -> list[Build]:
    builds = (inspect_build(path, reuse=settings.reuse) for path in settings.builds)
    return list({os.path.realpath(build.path): build for build in builds}.values())


def name_builds(
    builds: Sequence[Build], known: Mapping[str, str], reserved: Iterable[str] = ()
) -> list[Build]:
    """`known` maps paths to their names in the store. A second ASan build becomes asan-2."""
    builds = [replace(build, name=build.kind) for build in builds]
    names = {
        build.path: name
        for build in builds
        if (name := known.get(str(build.path), "")).partition("-")[0] == build.name
    }
    for build in builds:
        taken = {*names.values(), *reserved}
        numbered = (f"{build.name}-{number}" for number in range(2, len(taken) + 3))
        names.setdefault(build.path, next(n for n in (build.name, *numbered) if n not in taken))
    return [replace(build, name=names[build.path]) for build in builds]


def stock_asan(checkers: Iterable["Checker"]) -> "Checker | None":
    """The one that stands behind the light builds."""
    return next((each for each in checkers if each.build.kind == "asan"), None)


class Checker:
    def __init__(self, build: Build, target: Target, settings: Settings) -> None:
        self.build = build = build.fitted_to(target)
        self.recipe = Recipe(build, target, settings)
        self.examiner = Examiner(
            build, foreign_libraries(build), options.suppression_files(os.environ)
        )
        call = "" if build.style is Style.HARNESS else ascii(build.arguments(target))
        digest = xxhash.xxh3_64_hexdigest((build.fingerprint + call).encode())
        self.witness = Witness(
            name=build.name,
            version=f"{signature.VERSION}.{digest}",
            command=build.command(target),
            options={} if build.light else options.for_replay(os.environ, build.sanitizers),
            input_file=target.input_name
            if target.implicit_file and build.needs_arguments
            else None,
        )
        self.confirmer = Confirmer(self.examiner)  # of what light builds find

    @property
    def is_current(self) -> bool:
        """Once the file has changed, its symbols no longer fit the reports."""
        return file_stamp(self.build.path) == self.build.stamp

    @functools.cached_property
    def plain(self) -> Recipe | None:
        target, settings = self.recipe.target, self.recipe.settings
        if target.plain:
            with contextlib.suppress(BuildError):
                build = inspect_binary(Path(target.plain), reuse=settings.reuse)
                return Recipe(build, target, settings).through_main()
        return None

    def signed_by_other_rules(self, version: str) -> bool:
        return version.partition(".")[0] != str(signature.VERSION)

    def close(self) -> None:
        self.examiner.close()
