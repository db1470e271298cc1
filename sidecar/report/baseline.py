"""A baseline: the known bugs, one on a line. Only the id counts; the rest is for people."""

import re
from collections.abc import Iterable
from pathlib import Path

from sidecar.model.crash import Bug
from sidecar.model.errors import SetupError
from sidecar.model.text import printable

HEAD = b"# Known bugs, for `sidecar fuzz --baseline`. Each line: id, file, function, kind.\n"
_ID = re.compile(r"[0-9a-fA-F]{10}")


def lines_for(bugs: Iterable[Bug], root: Path) -> bytes:
    """Leaves out all that changes while a bug stays: its line, its count and the checkout."""
    rows = set()
    for bug in bugs:
        file = Path(bug.file or "?")
        name = file.relative_to(root) if file.is_relative_to(root) else file.name
        rows.add((str(name), bug.function or "?", bug.id, bug.lead.kind))
    lines = (f"{id_}  {file}  {function}  {kind}" for file, function, id_, kind in sorted(rows))
    return "".join(f"{printable(line)}\n" for line in lines).encode()


def read_baseline(path: Path) -> set[str]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise SetupError(
            f"The baseline {path} cannot be read: {error.strerror}. Write one with "
            "`sidecar baseline OUT -o FILE`; an empty file knows no bug."
        ) from error
    ids = set()
    for number, line in enumerate(text.split("\n"), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        if words[0] in ("<<<<<<<", "=======", ">>>>>>>"):
            raise SetupError(f"{path}, line {number}: a merge conflict is left. Keep both sides.")
        if not _ID.fullmatch(words[0]):
            raise SetupError(
                f"{path}, line {number}: a baseline's line begins with a bug's id of ten hex "
                f"digits, and not with {words[0][:30]}. Mend it, in UTF-8, or write it again with "
                "`sidecar baseline`."
            )
        ids.add(words[0].lower())
    return ids
