"""Adds the hook in afl_patch/ to a tree of AFL++'s sources.

The lines around the hook change from release to release, so a context diff would not last. Two
anchors do: the file's first include, and its one call that runs the target.
"""

import difflib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from sidecar.bindings.files import installed_file
from sidecar.model.errors import SetupError

FILE = "src/afl-fuzz-run.c"

_INCLUDE = re.compile(r'^#\s*include\s+"afl-fuzz\.h".*\n', re.MULTILINE)
_RUN = re.compile(r"(\w+)\s*=\s*afl_fsrv_run_target\s*\(\s*fsrv\s*,[^;]*\bafl\b[^;]*;.*\n")
_VERSION = re.compile(r'#\s*define\s+VERSION\s+"\+\+(\d+)\.(\d+)')
_OLDEST = (4, 4)
_NO_NEWLINE = "\n\\ No newline at end of file\n"


@dataclass(frozen=True)
class Patch:
    path: Path
    before: str
    after: str

    def diff(self) -> str:
        before, after = (re.findall(r".*\n|.+", text) for text in (self.before, self.after))
        lines = difflib.unified_diff(before, after, f"a/{FILE}", f"b/{FILE}")
        return "".join(line if line.endswith("\n") else line + _NO_NEWLINE for line in lines)


def _read(path: Path, tree: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError as error:
        raise SetupError(
            f"{tree} is not a tree of AFL++'s sources: {path.relative_to(tree)} cannot be read "
            f"({error.strerror}). Give the folder that holds src/ and include/."
        ) from error


def prepare(tree: Path) -> Patch:
    """Computes the patch without applying it. If the hook is there, `after` equals `before`."""
    path = tree / FILE
    text = _read(path, tree)
    if "sidecar_ran(" in text:
        return Patch(path, text, text)
    version = _VERSION.search(_read(tree / "include/config.h", tree))
    includes, runs = list(_INCLUDE.finditer(text)), list(_RUN.finditer(text))
    known = version and (int(version[1]), int(version[2])) >= _OLDEST
    if not known or len(includes) != 1 or len(runs) != 1 or includes[0].end() > runs[0].start():
        raise SetupError(
            f"{tree} is not a release of AFL++ that the patch knows (4.04c and later), and was "
            "left as it is. Stock afl-fuzz can be tapped without the patch."
        )
    folder = Path(installed_file("afl_patch"))
    hook = (folder / "hook.c").read_text()
    call = (folder / "call.c").read_text().replace("RESULT", runs[0][1])
    if "\r\n" in text:
        hook, call = hook.replace("\n", "\r\n"), call.replace("\n", "\r\n")
    first, second = includes[0].end(), runs[0].end()
    return Patch(path, text, text[:first] + hook + text[first:second] + call + text[second:])
