"""Restates how a build was run, so that it can be run so on another machine."""

import itertools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from sidecar.execute import options
from sidecar.execute.environment import OPTIONS, is_secret
from sidecar.model.crash import Evidence
from sidecar.model.target import LIBRARY_PATH, PRELOAD, Target
from sidecar.oracles import ORACLES
from sidecar.oracles.base import LEAK
from sidecar.oracles.ubsan import ORACLE as UBSAN
from sidecar.report.scrub import REDACTED, SHORTEST_SECRET, Scrubber, is_shared

_MAX_FILES, _MAX_BYTES = 200, 16 << 20  # of what one argument names
_OF_THIS_MACHINE = ("external_symbolizer_path", "coverage_dir")
_OPTION = re.compile(r"-[^=/]*=|-[A-Za-z](?=/)|@(?=/)|")  # what may stand before a path


@dataclass
class Call:
    """A run in a folder that holds only `files` and the input."""

    input_name: str
    args: list[str] = field(default_factory=list)
    uses_stdin: bool = False
    variables: dict[str, str] = field(default_factory=dict)
    options: dict[str, str] = field(default_factory=dict)  # by their variable
    files: dict[str, bytes] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # files that could not be handed on
    notes: list[str] = field(default_factory=list)  # how else it differs from the real run

    @property
    def input_path(self) -> str:
        return f"./{self.input_name}"


def secret_arguments(args: tuple[str, ...]) -> list[str]:
    """Returns the values of options such as --password."""
    pairs = [*itertools.pairwise(args), *(word.partition("=")[::2] for word in args)]
    return [
        value
        for name, value in pairs
        if name.startswith("-") and "=" not in name and is_secret(name.replace("-", "_"), "")
        if len(value) >= SHORTEST_SECRET and not value.startswith(("-", "/", "@@"))
    ]


def named_paths(evidence: Evidence) -> list[str]:
    """Returns what may be a path in the build's command, variables and options."""
    target = evidence.target or Target()
    words = [*evidence.command, *target.stated.values(), target.plain or "", target.directory or ""]
    texts = [*evidence.options.values(), *(target.stated.get(name, "") for name in OPTIONS)]
    words += (value for text in texts for value in options.parse(text).values())
    values = [_split(word)[1] for word in words]
    pieces = (piece for value in values for piece in re.split("[=,:;]", value))
    return [each for each in (*pieces, *filter(os.path.exists, values)) if os.path.isabs(each)]


def _split(word: str) -> tuple[str, str]:
    option = _OPTION.match(word)
    assert option
    return option[0], word[option.end() :]


def portable_call(evidence: Evidence, scrubber: Scrubber, *, is_harness: bool) -> Call:
    """Reads the files that the run's arguments, variables and options name."""
    target = evidence.target or Target()
    name = evidence.input_file or scrubber.words(Path(target.input_name).name)
    call = Call(name)
    carrier = _Carrier(call, scrubber, [Path(evidence.command[0]), Path(target.directory or "/")])

    words = list(evidence.command[1:])
    if is_harness:  # whichever main the reader links takes a file
        words = [target.mark if word == "/dev/stdin" else word for word in words]
    by_name = any(target.mark in word for word in words)
    call.uses_stdin = is_harness or not (by_name or evidence.input_file)
    call.args = [call.input_path.join(map(carrier.word, word.split(target.mark))) for word in words]

    for variable, value in target.stated.items():
        if variable == PRELOAD and value:
            libraries = ", ".join(map(os.path.basename, re.findall("[^: ]+", value)))
            call.notes.append(scrubber.words(f"The run had {libraries} in {PRELOAD}."))
        elif variable not in (*OPTIONS, LIBRARY_PATH) and re.fullmatch(r"(?a)[^\W\d]\w*", variable):
            call.variables[variable] = carrier.word(value)
    if target.withheld:
        call.notes.append("The run had a variable that looked secret, which is left out.")
    if any(REDACTED in word for word in call.args):
        call.notes.append(f"An argument that looked secret is replaced by {REDACTED}.")

    # The reader's build may have other sanitizers than ours, and each reads its own variable.
    stated = options.parse(":".join(evidence.options.values()))
    for oracle in ORACLES.values():
        usual = options.parse(options.for_replay(target.stated, [oracle])[oracle.variable])
        # The last variable to be read wins, so no default may stand against a value of the run's.
        values = {key: stated.get(key, value) for key, value in usual.items()}
        values |= options.parse(evidence.options.get(oracle.variable, ""))
        values = {k: carrier.word(v) for k, v in values.items() if k not in _OF_THIS_MACHINE}
        values["detect_leaks"] = str(int(evidence.kind == LEAK))
        if evidence.kind == LEAK:
            values["fast_unwind_on_malloc"] = "0"
        if oracle is UBSAN:
            values |= UBSAN.forced
        call.options[oracle.variable] = options.join(values)
    return call


class _Carrier:
    """Copies what a word names into a call's files, and has the word name the copy."""

    def __init__(self, call: Call, scrubber: Scrubber, places: list[Path]) -> None:
        self._call, self._scrubber, self._places = call, scrubber, places
        self._names: dict[str, str] = {}

    def word(self, word: str) -> str:
        option, value = _split(word)
        is_one = os.path.isabs(value) and os.path.exists(value)
        if is_secret("", word) and not is_one:
            return self._scrubber.words(word)
        pieces = [value] if is_one else re.split("([=,:;](?=/[^/])|[,:;](?!//))", value)
        is_path = re.compile("/[^/]").match
        pieces = [self._path(p) if is_path(p) else self._scrubber.words(p) for p in pieces]
        return option + "".join(pieces)

    def _path(self, given: str) -> str:
        path = Path(given)
        if re.match("/dev/(?!shm/)|/proc/self/", given):
            return given
        top = Path(*path.parts[:2])
        if not os.path.exists(top) and not any(each.is_relative_to(top) for each in self._places):
            return given  # a pattern, or a path inside the input
        if given not in self._names:
            name = "folder" if is_shared(path) else self._scrubber.words(path.name)
            taken = {*self._names.values(), Path(self._call.input_name).parts[0]}
            numbered = (f"{number}-{name}" for number in itertools.count(2))
            free = next(each for each in itertools.chain([name], numbered) if each not in taken)
            self._names[given] = free
            if os.path.isdir(path):
                self._folder(path, free)
            elif os.path.exists(path):  # or else the program writes it
                self._file(path, free)
        return f"./{self._names[given]}{'/' * given.endswith('/')}"

    def _folder(self, path: Path, name: str) -> None:
        self._call.folders.append(name)
        if is_shared(path):
            return
        entries = list(itertools.islice(path.rglob("*"), _MAX_FILES + 1))
        files = [each for each in entries if each.is_file() and not each.is_symlink()]
        if len(entries) > _MAX_FILES or sum(each.stat().st_size for each in files) > _MAX_BYTES:
            self._call.notes.append(f"The folder {name} was too large to include, and is empty.")
            return
        for file in sorted(files):
            parts = file.relative_to(path).parts
            if not any(part.startswith(".") or part == "sidecar" for part in parts):
                self._file(file, "/".join((name, *map(self._scrubber.words, parts))), needed=False)

    def _file(self, path: Path, name: str, *, needed: bool = True) -> None:
        """Takes text without its paths and secrets, and other data only if it has none."""
        content = None
        if path.is_file() and os.access(path, os.R_OK) and path.stat().st_size <= _MAX_BYTES:
            data = path.read_bytes()
            if b"\0" in data:
                content = data if self._scrubber.masked(data) == data else None
            elif b"PRIVATE KEY-----" not in data:
                content = os.fsencode(self._scrubber.words(os.fsdecode(data)))
                if content != data:
                    self._call.notes.append(f"Local paths, names or secrets are cut from {name}.")
        if content is not None:
            self._call.files[name] = content
        elif needed:
            self._call.missing.append(name)
