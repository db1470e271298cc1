"""The target's arguments, made fit for a scratch directory."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from sidecar.model.build import INPUT_MARK, Target
from sidecar.model.errors import SetupError


def target_from(
    args: Sequence[str],
    directory: Path,
    *,
    plain: str | None = None,
    file: str | None = None,
    input_name: str = "input",
) -> Target:
    """Makes a Target. `file` is afl-fuzz's -f, and a check gets its own file of that name."""
    implicit = False
    if file:
        path = os.path.normpath(directory / file)
        args = [
            flag + (INPUT_MARK if value and os.path.normpath(directory / value) == path else value)
            for flag, value in map(_split, args)
        ]
        implicit = not any(INPUT_MARK in word for word in args)
        input_name = os.path.relpath(directory / file, directory) if implicit else Path(file).name
        if implicit and (os.path.isabs(file) or input_name.startswith("..")):
            raise SetupError(
                f"The target opens {file} by itself, and checks cannot share that file with the "
                "fuzzer. Pass it as an argument, or give -f a path inside the working directory."
            )
    if plain and os.sep not in plain:
        plain = shutil.which(plain) or plain
    return Target(
        args=tuple(_anchored(word, directory) for word in args),
        input_name=input_name,
        implicit_file=implicit,
        plain=os.path.normpath(directory / plain) if plain else None,
        directory=str(directory),
    )


def _split(word: str) -> tuple[str, str]:
    option, equals, value = word.partition("=")
    return (option + equals, value) if word.startswith("-") else ("", word)


def _anchored(word: str, directory: Path) -> str:
    """Makes an argument that names a file absolute. A bare word that happens to be a folder's name,
    or `.`, is more likely a subcommand or a filter."""
    option, value = _split(word)
    if not value or INPUT_MARK in word or os.path.isabs(value):
        return word
    path = os.path.join(directory, value)
    is_path = os.path.isfile(path) or (os.sep in value and os.path.exists(path))
    return option + os.path.normpath(path) if is_path else word
