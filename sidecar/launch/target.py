"""Reads the target's arguments and surroundings from a fuzzer's own."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from sidecar.bindings.files import SNAPSHOT
from sidecar.model.errors import SetupError
from sidecar.model.target import INPUT_MARK, LIBRARY_PATH, PRELOAD, Target

_ASSIGNMENT = re.compile(r"""(\w+)=(?:"([^"]*)"|'([^']*)'|([^ ]*))""")  # in AFL_TARGET_ENV


def target_from(
    args: Sequence[str],
    directory: Path,
    variables: Mapping[str, str] | None = None,
    *,
    plain: str | None = None,
    file: str | None = None,
    input_name: str = "input",
) -> Target:
    """Makes a Target. `variables` are the fuzzer's, by default our own.

    `file` is afl-fuzz's -f, and a check gets its own file of that name.
    """
    variables = os.environ if variables is None else variables
    mark = variables.get("AFL_INPUT_PLACEHOLDER") or INPUT_MARK
    if not any(mark in word for word in args):
        mark = INPUT_MARK
    elif not any(INPUT_MARK in word.replace(mark, "") for word in args):
        args, mark = [word.replace(mark, INPUT_MARK) for word in args], INPUT_MARK
    implicit = False
    if file:
        path = os.path.normpath(directory / file)
        args = [
            flag + (mark if value and os.path.normpath(directory / value) == path else value)
            for flag, value in map(_split, args)
        ]
        implicit = not any(mark in word for word in args)
        input_name = os.path.relpath(directory / file, directory) if implicit else Path(file).name
        if implicit and (os.path.isabs(file) or input_name.startswith("..")):
            raise SetupError(
                f"The target opens {file} by itself, and checks cannot share that file with the "
                "fuzzer. Pass it as an argument, or give -f a path inside the working directory."
            )
    if plain and os.sep not in plain:
        plain = shutil.which(plain) or plain
    preload = re.sub(rf"(^|[: ])[^: ]*/{SNAPSHOT}(?=$|[: ])", "", variables.get("AFL_PRELOAD", ""))
    stated = {PRELOAD: preload} if preload else {}
    for name, *spellings in _ASSIGNMENT.findall(variables.get("AFL_TARGET_ENV", "")):
        stated[name] = "".join(spellings)
    status = re.fullmatch(r"\s*[-+]?\d{1,3}", variables.get("AFL_CRASH_EXITCODE", ""))
    return Target(
        args=tuple(word if mark in word else _anchored(word, directory) for word in args),
        input_name=input_name,
        implicit_file=implicit,
        plain=os.path.normpath(directory / plain) if plain else None,
        directory=str(directory),
        mark=mark,
        crash_status=int(status[0]) % 256 if status else None,
        environment=_with_absolute_libraries(variables, directory),
        stated=_with_absolute_libraries(stated, directory),
    )


def positive(text: str | None) -> int | None:
    return int(text) or None if text and re.fullmatch(r"[0-9]{1,18}", text) else None


def _with_absolute_libraries(variables: Mapping[str, str], directory: Path) -> dict[str, str]:
    def absolute(path: str) -> str:
        return path if path.startswith("$") else os.path.normpath(directory / path)

    changed = dict(variables)
    if folders := variables.get(LIBRARY_PATH):
        changed[LIBRARY_PATH] = ":".join(map(absolute, folders.split(":")))
    if files := re.findall("[^: ]+", variables.get(PRELOAD, "")):  # a bare name is searched for
        paths = (absolute(file) if os.sep in file else file for file in files)
        changed[PRELOAD] = (
            ":".join(paths) if not re.search("[: ]", str(directory)) else " ".join(files)
        )
    return changed


def _split(word: str) -> tuple[str, str]:
    option, equals, value = word.partition("=")
    return (option + equals, value) if word.startswith("-") else ("", word)


def _anchored(word: str, directory: Path) -> str:
    """Makes an argument that names a file absolute. A bare word that happens to be a folder's name,
    or `.`, is more likely a subcommand or a filter."""
    option, value = _split(word)
    if not value or os.path.isabs(value):
        return word
    path = os.path.join(directory, value)
    is_path = os.path.isfile(path) or (os.sep in value and os.path.exists(path))
    return option + os.path.normpath(path) if is_path else word
