"""Mends the frames whose module the symbolizer could not find, in what a run has reported."""

import os
import re
from pathlib import Path

from sidecar.execute.scratch import Places

_LIBRARY = re.compile(r"(?m)^sidecar: library ([0-9a-f]+) ([0-9a-f]+) ([0-9a-f]+) (.*)\n")
_FRAME = re.compile(r"(?m)^( *#\d+ 0x([0-9a-f]+) +)\((?:<unknown module>|(.+)\+(0x[0-9a-f]+))\)")
_RELATIVE = re.compile(r" \([^/<\s]\S*\+0x")


def listed_libraries(text: str, places: Places, directory: str | None) -> list[Path]:
    """Returns the libraries that the shim has listed; see native/shim/modules.h."""
    paths = (line[4] for line in _LIBRARY.finditer(text) if os.sep in line[4])
    return [Path(_real(path, places, directory)) for path in dict.fromkeys(paths)]


def mend_frames(text: str, places: Places, directory: str | None) -> str:
    """Names the libraries that were closed, or were opened by way of the working directory."""
    text = text.replace("(<null>+0x0)", "(<unknown module>)")  # as a quick server prints it
    if not ("sidecar: library" in text or str(places.root) in text or _RELATIVE.search(text)):
        return text
    listed = [(*(int(n, 16) for n in line[:3]), line[3]) for line in _LIBRARY.findall(text)]

    def mend(frame: re.Match[str]) -> str:
        module, offset, pc = frame[3], frame[4], int(frame[2], 16)
        for start, end, bias, path in () if module else listed:
            if start <= pc < end:
                module, offset = path, hex(pc - bias)
        return f"{frame[1]}({_real(module, places, directory)}+{offset})" if module else frame[0]

    return _FRAME.sub(mend, _LIBRARY.sub("", text))


def _real(path: str, places: Places, directory: str | None) -> str:
    # A runtime leaves out a leading ./, and the kernel's own library is in no folder.
    if not directory or (os.sep not in path and not os.path.isfile(places.directory / path)):
        return path
    if path.startswith(f"{places.root}/"):
        path = os.path.relpath(path, places.directory)
    return path if os.path.isabs(path) else os.path.normpath(os.path.join(directory, path))
