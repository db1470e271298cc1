"""Takes this machine's paths, names and secrets out of text that is to leave it."""

import contextlib
import os
import pwd
import re
import socket
import tempfile
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from sidecar.execute.environment import is_secret
from sidecar.model.crash import Frame
from sidecar.model.text import printable

REDACTED = "REDACTED"
SHORTEST_SECRET = 6  # a shorter value would be found in any text

_PLAIN = r"""[^\s/:;,='"`()<>|*]"""  # a character of a file's name
_START = r"(?:(?<![\w./)\]*<>~}-])|(?<=\s-[A-Za-z])|(?<=^-[A-Za-z])|(?<=file://))"
_EVERYWHERE = re.compile(r"/dev/(?!shm/)|/proc/self/")  # the same on any machine
_SYSTEM_HEADER = re.compile(r"/usr/(?:local/)?include/(.+)")
_ASSERTION = re.compile(r"(Assertion [`'].*' failed)")
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])([\w-]++)(["']?[ \t]*(?:=(?!=)|:)[ \t]*)("[^"\n]*"|'[^'\n]*'|\S+)"""
)
_OUR_FRAME = re.compile(r"libsidecar|__wrap_LLVMFuzzer|\bnative/(link|shim|light|snapshot)/")
_FRAME_NUMBER = re.compile(r"( *#)(\d+)( 0x.*)")
_LAST_OUTPUT = re.compile(r"(?m)^(?=The program's last output on standard error:$)")


def _either(words: Iterable[str]) -> str:
    """Returns a pattern for any of the words, the longest first."""
    return "|".join(map(re.escape, sorted(set(words), key=len, reverse=True))) or "(?!)"


def is_shared(folder: Path) -> bool:
    """Tells whether a folder is, or lies above, a home or the place for temporary files."""
    places = (Path.home(), Path(tempfile.gettempdir()), Path("/tmp"), Path("/usr"))
    is_home = folder.parent == Path("/home") or folder == Path("/home")
    return is_home or any(place.is_relative_to(folder) for place in places)


def _source_names(frames: Sequence[Frame], root: Path) -> dict[str, str]:
    """Returns the short name of each source file: from the root, or else its base name."""
    own = {os.path.normpath(frame.file) for frame in frames if frame.file and frame.own}
    project = [Path(file) for file in own if os.path.isabs(file) and not _SYSTEM_HEADER.match(file)]
    if project and (is_shared(root) or not any(file.is_relative_to(root) for file in project)):
        root = Path(os.path.commonpath([file.parent for file in project]))
    names = {}
    for file in {frame.file for frame in frames if frame.file}:
        path = Path(os.path.normpath(file))
        if str(path) in own and path.is_relative_to(root) and not is_shared(root):
            names[file] = str(path.relative_to(root))
        elif header := _SYSTEM_HEADER.match(str(path)):
            names[file] = header[1]
        elif str(path) in own and not path.is_absolute() and path.parts[0] != "..":
            names[file] = str(path)
        else:
            names[file] = path.name
    return names


def _path_pattern(known: Collection[str], sources: Iterable[str]) -> re.Pattern[str]:
    """Matches a path: a relative one of `sources`, one of two parts or more, or a known one."""
    parts = {part for path in known for part in path.split("/")}
    odd = _either(part for part in parts if part and not re.fullmatch(f"{_PLAIN}+", part))
    # A blank may belong to an unknown folder's name too, if a slash follows it soon.
    part = rf"(?:(?:{odd}){_PLAIN}*|{_PLAIN}++(?:(?: {_PLAIN}++){{1,3}}(?=/{_PLAIN}))?)"
    relative = _either(file for file in sources if "/" in file and file[0] != "/")
    beginnings = (
        rf"{_START}(?:~|\.\.(?:/\.\.)*)?/{part}/+{part}",
        rf"(?:{_either(path for path in known if path.count('/') > 1)})(?![\w-])",
        rf"{_START}(?:{_either(known)})(?![\w-])",
    )
    return re.compile(
        rf"(?m){_START}(?:{relative})(?!{_PLAIN})|(?:{'|'.join(beginnings)})(?:/+{part})*"
    )


class Scrubber:
    """Cleans the texts of one bug.

    `frames` name its source files, which become relative to `root`. `places` are other paths
    that may occur, and tell where a name with blanks ends. Any other path keeps its last part.
    """

    def __init__(
        self, frames: Sequence[Frame], root: Path, places: Iterable[str], secrets: Iterable[str]
    ) -> None:
        self._root, self._sources = root, _source_names(frames, root)
        known = {*places, *self._sources, *(frame.module for frame in frames)}
        known |= {str(root), str(Path.home()), os.getcwd(), tempfile.gettempdir()}
        paths = {each for each in known if os.path.isabs(each)}
        paths |= {*map(os.path.realpath, paths), *map(os.path.normpath, paths)}
        paths |= set(map(printable, paths))
        folders = {str(up) for path in paths for up in (Path(path), *Path(path).parents)}
        folders = {each for each in folders if not re.match("/(dev|usr|lib)(/|$)|/$", each)}
        self._path = _path_pattern(folders, self._sources)
        deep = _either(each for each in folders if each.count("/") > 1)
        home = _either(f"{each}/" for each in folders if Path(each) == Path.home())
        self._known = re.compile(os.fsencode(rf"(?:(?:{deep})(?![\w-])|{home})[!#-&*-;=?-~]*"))

        users = {os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")}
        with contextlib.suppress(KeyError):  # in a container, a user may have no name
            users.add(pwd.getpwuid(os.getuid()).pw_name)
        users |= {user[1] for path in paths if (user := re.match("/home/([^/]+)", path))}
        hosts = {socket.gethostname(), os.environ.get("HOSTNAME", "")}
        hosts |= {host.partition(".")[0] for host in hosts}
        self._stand_ins = dict.fromkeys(hosts, "HOST") | dict.fromkeys(users, "USER")
        # A short one, such as root or vm, may well be a part of the program's own names.
        short = _either(name for name in self._stand_ins if 0 < len(name) < 5)
        long = _either(name for name in self._stand_ins if len(name) >= 5)
        self._name = re.compile(
            rf"(?<![A-Za-z0-9])(?:{long})(?![A-Za-z0-9])|\b(?:{short})\b(?!\.[ch]|->)"
        )
        values = [*secrets, *(v for k, v in os.environ.items() if is_secret(k, v) and v[:1] != "/")]
        self._secret = re.compile(_either(v for v in values if len(v) >= SHORTEST_SECRET))

    def _short_path(self, text: str) -> str:
        if (bare := text.rstrip(".!?]}")) != text:  # which ends the sentence
            return self._short_path(bare) + text[len(bare) :]
        if text in self._sources:
            return self._sources[text]
        if _EVERYWHERE.match(text):
            return text
        path = Path(os.path.normpath(text))
        # The compiler may have spelt it otherwise, or have worked on a copy of the tree.
        alike = (name for name in self._sources.values() if f"/{path}".endswith(f"/{name}"))
        if name := max(alike, key=len, default=None):
            return name
        is_source = path.suffix in (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp")
        if is_source and path.is_relative_to(self._root) and not is_shared(self._root):
            return str(path.relative_to(self._root))
        is_folder = is_shared(path) or path == self._root or os.path.isdir(path)
        return "DIR" if is_folder else self._names(path.name)

    def _names(self, text: str) -> str:
        return self._name.sub(lambda name: self._stand_ins[name[0]], text)

    def paths(self, text: str) -> str:
        """Cleans stacks and source, whose words are the project's own."""
        return self._path.sub(lambda m: self._short_path(m[0]), self._secret.sub(REDACTED, text))

    def words(self, text: str) -> str:
        """Cleans what a program or its user wrote, which may hold names and secrets too."""

        def without_value(match: re.Match[str]) -> str:
            name, sign, value = match.groups()
            is_prose = ":" in sign and not re.search(r"(?i)passw|secret|_", name)  # bad token: x
            if is_secret(name.replace("-", "_"), "") and not is_prose:
                return f"{name}{sign}{REDACTED}"
            return name + sign + _ASSIGNMENT.sub(without_value, value[:200]) + value[200:]

        parts = _ASSERTION.split(self.paths(text))
        for index in range(0, len(parts), 2):  # the others are source
            part = re.sub(r"(?i)\bbearer \S+", REDACTED, parts[index])
            part = re.sub(r"(?<=://)[^/\s]*@", "", _ASSIGNMENT.sub(without_value, part))
            part = re.sub(r"[\w.-]+", lambda w: REDACTED if is_secret("", w[0]) else w[0], part)
            parts[index] = self._names(part)
        return "".join(parts)

    def report(self, text: str, *, with_output: bool = True) -> str:
        """Cleans a sanitizer's report, and leaves out the frames of our own code."""
        stacks, *output = _LAST_OUTPUT.split(text, maxsplit=1)
        lines, left_out = [], 0
        for line in stacks.split("\n"):
            if frame := _FRAME_NUMBER.fullmatch(line):
                left_out *= frame[2] != "0"
                if _OUR_FRAME.search(line):
                    left_out += 1
                    continue
                line = f"{frame[1]}{int(frame[2]) - left_out}{frame[3]}"
            lines.append(line)
        return self.paths("\n".join(lines)) + self.words("".join(output)) * with_output

    def masked(self, data: bytes) -> bytes:
        """Overwrites the known local paths and secrets in binary data, which keeps its length."""
        for pattern in (self._known, re.compile(os.fsencode(self._secret.pattern))):
            data = pattern.sub(lambda found: b"x" * len(found[0]), data)
        return data
