"""Reads a configuration file, as editors on any system save it."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from sidecar.model.errors import SetupError

_MAX_BYTES = 1 << 20
_REPLACEMENT_MARK = rb"\xef\xbf\xbd|\xfd\xff|\xff\xfd"  # where a file itself holds U+FFFD


def read_config(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(
            f"{path} cannot be read: {error.strerror}. Check its name and permissions."
        ) from error
    if len(content) > _MAX_BYTES:
        raise SetupError(f"{path} is too large for a configuration. Check its name.")
    text = content.decode(json.detect_encoding(content), "replace")
    text = re.sub(r"\r+\n?", "\n", text.lstrip("\ufeff").rstrip("\x1a"))
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SetupError(f"{path} is not valid TOML: {error}. {_remedy(text, error)}") from error
    # An old editor's accents do no harm in a comment, but would make a path another.
    for key, value in table.items():
        if "\ufffd" in f"{key}{value}" and not re.search(_REPLACEMENT_MARK, content):
            raise SetupError(f"{path}: {key} is not UTF-8. Save the file so.")
    return table


def _remedy(text: str, error: Exception) -> str:
    place = re.search(r"at line (\d+)", str(error))
    lines = text.rstrip("\n").split("\n")
    line = lines[min(int(place[1]), len(lines)) - 1 if place else -1].strip()
    if re.search("broker|://", line):  # it may hold a password
        return 'Write that line with straight quotes, as in: broker = "redis://host"'
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return f"Use straight quotes in: {line}"
    if re.search("[\u00a0\u200b\ufeff]", line):
        return f"Remove the invisible character from: {line!a}"
    is_boolean = re.fullmatch(r"\w+\s*=\s*(True|False|TRUE|FALSE|yes|no|on|off)", line)
    if is_boolean and "leaks" not in line:
        return f"Write true or false in: {line}"
    if re.fullmatch(r"""[\w-]+\s*=\s*\[?[^\s\d"'\[][^"']*""", line):
        return f"Put quotes around text in: {line}"
    return f"Correct: {line[:200]}"
