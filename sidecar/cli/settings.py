"""From flags and a file to Settings: a flag wins over the file, and the file over the default."""

import contextlib
import difflib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from sidecar.cli.config import read_config
from sidecar.launch.target import target_from
from sidecar.model.crash import Bug
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings

# What people call a key when they think of its flag, or of afl-fuzz's.
_ALSO_CALLED = {"w": "builds", "o": "out", "output": "out", "arguments": "args"}
_PLAIN_WORDS = {
    "path_type": "it should be a path in quotes",
    "tuple_type": "it should be a list, in square brackets",
    "dict_type": "it should be a table",
    "too_short": "it should name at least one",
    "int_parsing": "it should be a whole number, without a unit",
    "bool_parsing": "it should be true or false",
}


def settings_from(flags: Mapping[str, Any], file: Path | None = None) -> Settings:
    """Merges flags and a file, and makes the paths absolute."""
    given = {  # click has None or () for a flag that was not given
        key: value
        for key, value in flags.items()
        if value is not None and (value != () or key == "args")
    }
    filed = read_config(file) if file else {}
    try:
        settings = Settings.model_validate(filed | given)
    except ValidationError as error:
        # A misspelt key leaves the right one missing too.
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        from_file = file and problem["loc"][0] not in given
        raise SetupError(_explain(problem, file if from_file else None)) from error
    start = Path.cwd() if not file else _absolute(settings.directory or ".", file.absolute().parent)
    if not start.is_dir():
        raise SetupError(f"{file}: directory is {start}, which is no folder. Make it first.")
    located = {
        key: _located(key, value, Path.cwd() if key in given else start)
        for key, value in settings
        if value and key in settings.model_fields_set
    }
    return settings.model_copy(update=located | ({"directory": start} if file else {}))


@contextlib.contextmanager
def scratch_settings(flags: Mapping[str, Any], file: Path | None = None) -> Iterator[Settings]:
    """Yields settings whose `out` is a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="sidecar-") as scratch:
        yield settings_from({**flags, "out": scratch}, file)


def replay_settings(limits: Mapping[str, Any], bug: Bug, flags: Mapping[str, Any]) -> Settings:
    """Returns the settings for replaying a bug: the given flags over the campaign's `limits`."""
    given = {key: value for key, value in flags.items() if value is not None}
    return settings_from({**limits, **given, "out": "/", "builds": bug.lead.command[:1]})


def _absolute(path: str | Path, start: Path) -> Path:
    return Path(os.path.normpath(start / os.path.expanduser(path)))


def _program(path: str | Path, start: Path) -> Path:
    """Finds a program in `start`, or else, for a bare name, on PATH."""
    near = _absolute(path, start)
    on_path = not near.exists() and os.sep not in str(path) and shutil.which(path)
    return Path(os.path.abspath(on_path)) if on_path else near


def _located(key: str, value: Any, start: Path) -> Any:
    match key:
        case "builds":
            return tuple(_program(path, start) for path in value)
        case "trace" | "taint":
            return _program(value, start)
        case "corpus":
            return tuple((start / os.path.expanduser(path)).resolve() for path in value)
        case "out" | "record":
            return start / os.path.expanduser(value)
        case "artifact_prefix":
            return os.path.join(start, os.path.expanduser(value))
        case "args":
            return target_from(value, start).args
        case "on_new_bug":
            return (str(_program(value[0], start)), *value[1:])
    return value


def _nearest(word: str, choices: Iterable[str]) -> str | None:
    word = word.strip().lower().replace("-", "_").strip("_")
    return next(iter(difflib.get_close_matches(word, list(choices), 1, 0.5)), None)


def _explain(problem: ErrorDetails, file: Path | None) -> str:
    key, value, kind = str(problem["loc"][0]), problem["input"], problem["type"]
    if kind == "missing":
        example = 'builds = ["t.asan"]' if key == "builds" else 'out = "out"'
        if file:
            return f"{file} has no {key}. Add a line such as {example}, above any [table]."
        if key == "out":
            return "No campaign was given. Name its output directory, or a file with --config."
        return "No sanitizer build was given. Name one with -w, as in: -w ./target.asan"
    if kind == "extra_forbidden":
        if isinstance(value, dict) and not Settings.model_fields.keys().isdisjoint(value):
            return (
                f"{file}: there is no table [{key}]. Remove that line; its keys belong at the top."
            )
        return f"{file}: there is no key {key}. {_hint_for_unknown(key)}"
    if key == "broker":  # whose value may hold a password
        return f"{file}: broker should be one URL, in quotes."
    why = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    why = _PLAIN_WORDS.get(kind, why)
    if kind == "literal_error" and (near := _nearest(str(value), re.findall(r"'(\w+)'", why))):
        why += f"; did you mean {near}"
    why += "?" if "did you mean" in why else "."
    if not file:
        return f"--{key.replace('_', '-')} cannot be {value}: {why}"
    if key == "fuzzers" and len(problem["loc"]) > 1:
        if (name := problem["loc"][1]) in Settings.model_fields:
            return f"{file}: {name} is no fuzzer. Move its line above [fuzzers]."
        key = f"fuzzers.{name}"
    return f"{file}: {key} cannot be {json.dumps(value, default=str, ensure_ascii=False)}: {why}"


def _hint_for_unknown(key: str) -> str:
    keys, spelled = Settings.model_fields, key.replace("-", "_")
    if spelled in ("once", "fail_on_bug", "drain", "config", "dry_run"):
        return f"Give the flag --{spelled.replace('_', '-')} instead."
    if spelled in ("no_spare", "no_reuse", "no_prune"):
        return f"Write {spelled[3:]} = false."
    if near := _nearest(key, [*keys, *_ALSO_CALLED]):
        return f"Did you mean {_ALSO_CALLED.get(near, near)}?"
    return f"The keys are {', '.join(keys)}."
