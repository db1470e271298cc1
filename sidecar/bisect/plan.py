"""Works out what to build for a bug: in which repository and folder, with which command."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sidecar.bisect.git import Git, repository_of
from sidecar.model.build import PLAIN
from sidecar.model.crash import Bug, Evidence
from sidecar.model.errors import SetupError
from sidecar.oracles import ORACLES
from sidecar.oracles.asan import ORACLE as ASAN
from sidecar.project.record import FUZZ, BuildRecipe, read_recipe
from sidecar.project.tree import redirect

_MAX_SCRIPT_BYTES = 1 << 20


@dataclass(frozen=True)
class Plan:
    """All paths are the user's own, and real."""

    repository: Path
    tree: Path  # what is copied for a build; it may lie in the repository, around it or apart
    folder: Path  # in it, where the command runs
    aliases: dict[str, Path]  # other names by which a command may know these folders
    recipe: BuildRecipe
    kind: str
    evidence: Evidence
    program: Path  # where the command may be expected to put it; else its name is looked for
    is_program_given: bool


def make_plan(
    bug: Bug,
    builds: Path | None,
    command: Sequence[str],
    source: Path | None,
    program: Path | None,
) -> Plan:
    """`builds` is the folder that `sidecar fuzz` ran on. The rest is as the user gave it."""
    evidence, recorded, kind = _choose_evidence(bug, builds)
    if not command and not recorded:
        raise SetupError(
            f"{evidence.command[0]} was not made by `sidecar build`, or its record is gone. Put "
            f"the command that builds it after `--`, as in: sidecar bisect OUT {bug.id} -- make"
        )
    recipe = BuildRecipe(source="", command=[]) if not recorded else recorded.model_copy()
    built_in = Path(recorded.source) if recorded else None
    if command:
        recipe.command = list(command)
        recipe.variables = recipe.variables | BuildRecipe.own_flags()
    if source and not source.is_dir():
        raise SetupError(f"{source} is no folder. Give --repo the project's git repository.")
    source = source and source.resolve()
    repository = repository_of(source) if source else _find_repository(bug, evidence, built_in)
    if not repository:
        raise SetupError(
            f"{source or bug.file or 'The source of ' + bug.id} is in no git repository. "
            "Give --repo the project's."
        )
    Git(repository).run("rev-parse", "--git-dir")  # for git's own words on one that it refuses
    if not Git(repository).resolve("HEAD"):
        raise SetupError(f"{repository} has no commit yet, so there is nothing to bisect.")

    here, aliases = Path.cwd(), {}
    if command:
        inside = (each for each in (source, here, built_in) if each)
        folder = next((each for each in inside if each.is_relative_to(repository)), repository)
        tree = folder if folder == built_in else repository
    else:
        assert built_in
        tree = folder = built_in
        named = (*recipe.command, *recipe.variables.values())
        is_related = built_in.is_relative_to(repository) or repository.is_relative_to(built_in)
        if not is_related and not any(names_folder(word, repository) for word in named):
            # Another clone, or the same one after a move.
            top = repository_of(built_in)
            same_place = repository / built_in.relative_to(top) if top else repository
            tree = folder = source if source and source != repository else same_place
            aliases[str(built_in)] = folder
    through_link = os.environ.get("PWD", "")
    if os.path.isabs(through_link) and Path(through_link).resolve() == here:
        for spelled, real in zip(
            (Path(through_link), *Path(through_link).parents), (here, *here.parents), strict=False
        ):
            if spelled != real and spelled.resolve() == real and real.is_relative_to(repository):
                aliases[str(spelled)] = real
    _refuse_foreign_scripts(recipe.command, repository, tree)

    shown_by = Path(evidence.command[0])
    expected = shown_by.parent.resolve() / shown_by.name
    if program:  # as the user would name it from here, or else from where the command runs
        start = here if here.is_relative_to(tree) else folder
        expected = Path(os.path.normpath(start / program))
    return Plan(
        *(repository, tree, folder, aliases, recipe, kind, evidence, expected),
        is_program_given=bool(program),
    )


def _choose_evidence(bug: Bug, builds: Path | None) -> tuple[Evidence, BuildRecipe | None, str]:
    """Returns the report to look for, how its build was made if that is known, and its kind."""
    choices: list[tuple[Evidence, BuildRecipe | None, str]] = []
    for evidence in bug.evidence:
        folder = Path(evidence.command[0]).resolve().parent
        recipe = read_recipe(folder.parent) or (read_recipe(builds) if builds else None)
        if recipe and folder.name in recipe.kinds:
            choices.append((evidence, recipe, folder.name))
        elif evidence.build == PLAIN:
            choices.append((evidence, None, PLAIN))
        else:
            own = (evidence.build.partition("-")[0], evidence.sanitizer)
            stock = (name for name in own if name in ORACLES and ORACLES[name].flags)
            choices.append((evidence, None, next(stock, ASAN.name)))  # which includes LSan
    # The most telling comes first already.
    return min(choices, key=lambda each: (not each[1], each[2] in (FUZZ, PLAIN)))


def _find_repository(bug: Bug, evidence: Evidence, built_in: Path | None) -> Path | None:
    """Returns that of the bug's file, or the superproject if the program is built there."""
    frames = (frame for stack in evidence.stacks for frame in stack.frames if frame.own)
    names = (bug.file, *(frame.file for frame in frames))
    files = [Path(name).resolve() for name in names if name and os.path.isabs(name)]
    program = Path(evidence.command[0]).resolve()
    if built_in:  # a library from elsewhere is not built by the command
        top = repository_of(built_in) or built_in
        places = [*(each for each in files if each.is_relative_to(top)), built_in, *files]
    else:
        places = [*files, program, Path.cwd()]
    repository = next(filter(None, map(repository_of, places)), None)
    while repository:
        outer = Git(repository).ask("rev-parse", "--show-superproject-working-tree")
        parts = [built_in] if built_in else [*files, program]
        if not outer or not any(
            each.is_relative_to(outer) and not each.is_relative_to(repository) for each in parts
        ):
            break
        repository = Path(outer)
    return repository


def names_folder(text: str, folder: Path) -> bool:
    return redirect(text, {str(folder): Path()}) != text


def script_text(path: Path) -> str:
    """Returns a small text file's content, and nothing for any other."""
    if not os.path.isfile(path) or path.stat().st_size > _MAX_SCRIPT_BYTES:
        return ""
    content = path.read_bytes()
    return "" if b"\0" in content else os.fsdecode(content)


def _refuse_foreign_scripts(command: Sequence[str], repository: Path, tree: Path) -> None:
    """Refuses a script from elsewhere that would build in the user's own checkout."""
    words = (word for each in command for word in (each, *re.split(r"[\s;&|'\"]+", each)))
    for path in (Path(word) for word in words if os.path.isabs(word)):
        is_foreign = not any(map(path.resolve().is_relative_to, (repository, tree)))
        is_script = path.suffix in ("", ".sh", ".bash", ".mk") and os.access(path, os.R_OK)
        if is_foreign and is_script and names_folder(script_text(path), repository):
            raise SetupError(
                f"{path} names {repository}, so it would build your checkout and not each commit. "
                "Let it build in the folder in which it is started."
            )
