"""Reads a harness's NAME.options and finds its dictionary, both as OSS-Fuzz has them."""

import configparser
from dataclasses import dataclass, field
from pathlib import Path

from sidecar.model.errors import SetupError
from sidecar.oracles import ORACLES

_NUMBERS = ("max_len", "timeout", "rss_limit_mb", "detect_leaks")


@dataclass(frozen=True)
class Options:
    flags: dict[str, str] = field(default_factory=dict)  # libFuzzer's, less `dict`
    variables: dict[str, str] = field(default_factory=dict)  # the sanitizers' options among them
    dictionary: Path | None = None

    def number(self, flag: str) -> int | None:
        assert flag in _NUMBERS
        return int(self.flags[flag]) if flag in self.flags else None


def read_options(program: Path) -> Options:
    file = program.with_name(f"{program.name}.options")
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, inline_comment_prefixes=("#", ";")
    )
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    if file.exists():
        lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        try:
            parser.read_file(map(str.strip, lines))  # or an indented key would continue a value
        except configparser.ParsingError as error:
            number = getattr(error, "lineno", None) or error.errors[0][0]
            raise SetupError(
                f"{file}, line {number}: write KEY = VALUE, under a section such as [libfuzzer], "
                "in UTF-8."
            ) from error
    sections = {name.strip().lower(): dict(parser[name]) for name in parser.sections()}
    flags, variables = sections.get("libfuzzer", {}), sections.get("env", {})
    for flag, value in flags.items():
        if flag in _NUMBERS and not (value.isascii() and value.isdigit()):
            raise SetupError(f"{file}: {flag} cannot be {value}. Write a whole number.")
    for name, oracle in ORACLES.items():
        if own := sections.get(name):
            variables[oracle.variable] = ":".join(f"{key}={value}" for key, value in own.items())

    named = flags.pop("dict", None)
    dictionary = program.parent / (named or f"{program.name}.dict")
    if named and not dictionary.is_file():  # as it lay in the source tree, maybe
        dictionary = program.parent / Path(named).name
        if not dictionary.is_file():
            raise SetupError(f"{file} names the dictionary {named}. Put that beside it.")
    return Options(flags, variables, dictionary if dictionary.is_file() else None)
