"""An afl-fuzz command line, of any release from 4.04c on."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sidecar.launch.target import positive, target_from
from sidecar.model.target import Target

_TAKES_VALUE = "abBceEfFgGiIKlmMopPsStTVwx"
_TAKES_NONE = "ACdDhnNOQRuUWXYzZ"


@dataclass(frozen=True)
class AflCommand:
    program: str
    options: tuple[tuple[str, str | None], ...]  # letter and value, in order
    target: tuple[str, ...]

    @classmethod
    def parse(cls, words: Sequence[str]) -> "AflCommand":
        """Parses as getopt would, and leaves it to afl-fuzz to refuse bad options."""
        options: list[tuple[str, str | None]] = []
        rest = list(words[1:])
        while rest and rest[0].startswith("-") and rest[0] != "-":
            word = rest.pop(0)
            if word == "--":
                break
            if word.startswith("--"):
                options.append((word[1:], None if "=" in word else _value_of_unknown(rest)))
                continue
            for index, letter in enumerate(word[1:], 2):
                if letter == "L":  # newer releases take a value only in the same word
                    joined = word[index:]
                    apart = not joined and rest and re.fullmatch(r"-?\d+", rest[0])
                    options.append(("L", rest.pop(0)) if apart else (f"L{joined}", None))
                    break
                if letter in _TAKES_VALUE:
                    options.append((letter, word[index:] or (rest.pop(0) if rest else None)))
                    break
                if letter not in _TAKES_NONE:
                    joined = word[index:]
                    options.append((letter + joined, None if joined else _value_of_unknown(rest)))
                    break
                options.append((letter, None))
        return cls(words[0], tuple(options), tuple(rest))

    def words(self) -> list[str]:
        options = (word for letter, value in self.options for word in (f"-{letter}", value))
        return [self.program, *(word for word in options if word is not None), "--", *self.target]

    def values(self, letter: str) -> list[str]:
        return [value for each, value in self.options if each == letter and value is not None]

    def value(self, letter: str) -> str | None:
        return next(reversed(self.values(letter)), None)

    def has(self, letter: str) -> bool:
        return any(each == letter for each, _ in self.options)

    def without(self, letters: str) -> "AflCommand":
        return replace(self, options=tuple(o for o in self.options if o[0][0] not in letters))

    def setting(self, letter: str, value: str) -> "AflCommand":
        """Returns the command with an option changed in its place, or added."""
        options = self.options if self.has(letter) else (*self.options, (letter, value))
        return replace(self, options=tuple((o, value if o == letter else v) for o, v in options))

    @property
    def instance(self) -> str:
        return (self.value("M") or self.value("S") or "default").partition(":")[0]

    @property
    def uses_mopt(self) -> bool:
        """Whether MOpt replaces the usual stages. `-L -1` adds it, and allows a custom mutator."""
        spelled = (letter + (value or "") for letter, value in self.options)
        return any(word.startswith("L") and word != "L-1" for word in spelled)

    def max_length(self, variables: Mapping[str, str]) -> int | None:
        return positive(variables.get("AFL_INPUT_LEN_MAX") or self.value("G"))

    def as_target(self, cwd: Path, variables: Mapping[str, str]) -> Target:
        extension = self.value("e")
        name = f"input.{os.path.basename(extension)}" if extension else "input"
        program, *args = self.target
        target = target_from(
            args, cwd, variables, plain=program, file=self.value("f"), input_name=name
        )
        return replace(target, fuzzer="afl", max_length=self.max_length(variables))


def _value_of_unknown(rest: list[str]) -> str | None:
    """Takes the next word for the value of a newer release's option, unless it is the target."""
    if not rest or (rest[0].startswith("-") and not re.fullmatch(r"-\d+", rest[0])):
        return None
    more_options = any(word in ("--", "-i", "-o") for word in rest)
    return rest.pop(0) if more_options or not shutil.which(rest[0]) else None
