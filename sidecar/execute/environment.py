"""A check's environment, and the part of it that may be stored.

A check gets all of the fuzzer's variables while we know them. The store gets only those that the
program can be seen to name or that were stated for it, and none that looks like a secret.
"""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sidecar.bindings.elf import Elf
from sidecar.model.build import Build, file_stamp
from sidecar.model.target import LIBRARY_PATH, PRELOAD, Target
from sidecar.oracles import ORACLES

OPTIONS = frozenset(oracle.variable for oracle in ORACLES.values())

_OF_A_FUZZER = ("__AFL_", "SIDECAR_", "AFL_DUMP_MAP", "NOTIFY_SOCKET", "WATCHDOG_")
# Every login has its own, and the runtimes and afl-cc's code name many of them.
_OF_A_LOGIN = re.compile(
    r"_|PATH|HOME|(OLD)?PWD|SHELL|SHLVL|USER|LOGNAME|HOSTNAME|TERM|TMPDIR|DISPLAY|COLUMNS|LINES"
    r"|(XDG|SSH|DBUS|AFL)_.*|.*SAN_SYMBOLIZER_PATH|INVOCATION_ID|JOURNAL_STREAM"
)
_OF_THE_LOADER = (LIBRARY_PATH, PRELOAD, "GLIBC_TUNABLES", "POSIXLY_CORRECT", "TZ")
_FOR_LATER = re.compile(r"LANG|LC_\w+|PYTHONPATH")  # stored, but no part of a bug's evidence
_SECRET_NAME = re.compile(
    r"(?i)secret|passw|passphrase|credential|apikey|cookie|private|webhook"
    r"|(^|_)(\w*token|\w*keys?|pass|pwd?|pat|pin|auth(orization)?|creds?|session|dsn|jwt)(_|$)"
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]*@|-----BEGIN |(?i:\b(bearer |(password|passwd|secret|token)=))"
    r"|\b(gh[oprsu]_|github_pat_|glpat-|xox[a-z]-|sk-|AKIA|eyJ)[\w-]{12}"
)
# They replace the allocator or the string functions, and so would blind a sanitizer.
_RIVALS = re.compile(r"lib(dislocator|tokencap|compcov|jemalloc|tcmalloc|mimalloc)")


def variables_for(build: Build, target: Target) -> dict[str, str]:
    """Returns a check's variables, with the user's own sanitizer options.

    The fuzzer's options are left out: afl-fuzz wants ones that turn checks off.
    """
    theirs = {name: value for name, value in target.environment.items() if name not in OPTIONS}
    own = {name: value for name, value in os.environ.items() if name not in target.unset}
    merged = theirs | own | dict(target.stated)
    variables = {name: value for name, value in merged.items() if not name.startswith(_OF_A_FUZZER)}

    ours = [f if f.startswith("$") else os.path.abspath(f) for f in _folders(own)]
    # The fuzzer's folders may hold plain libraries of the same names as the build's own.
    more = [f for f in _folders({**theirs, **target.stated}) if f not in ours]
    if ours or more:
        folders = (*ours, *(build.run_path if more else ()), *more)
        variables[LIBRARY_PATH] = ":".join(dict.fromkeys(folders))
    if build.sanitizers and _RIVALS.search(preload := variables.get(PRELOAD, "")):
        files = re.findall("[^: ]+", preload)
        variables[PRELOAD] = ":".join(f for f in files if not _RIVALS.match(os.path.basename(f)))
    return variables


def _folders(variables: Mapping[str, str]) -> list[str]:
    return variables[LIBRARY_PATH].split(":") if variables.get(LIBRARY_PATH) else []


def is_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))


@functools.lru_cache(maxsize=256)
def _named_in(file: Path, _stamp: tuple[int, ...], names: tuple[str, ...]) -> list[str]:
    try:
        constants = Elf(file).constants
    except (OSError, ValueError):
        return []
    end = b"" if b"/rustc/" in constants else b"\0"  # Rust's strings have no terminator
    # A linker may store a name as the end of a longer string, but a short one would be in many.
    starts = {name: b"" if len(name) > 3 else b"\0" for name in names}
    return [name for name in names if starts[name] + os.fsencode(name) + end in constants]


def telling(variables: Mapping[str, str], files: Iterable[Path]) -> dict[str, str]:
    """Returns the variables that may change what a program does. `files` hold its code."""
    names = tuple(sorted(name for name in variables if not _OF_A_LOGIN.fullmatch(name)))
    named = {name for file in files for name in _named_in(file, file_stamp(file), names)}
    wanted = (*named, *_OF_THE_LOADER, *OPTIONS)
    return {name: variables[name] for name in names if name in wanted}


def for_evidence(build: Build, target: Target, files: Sequence[Path]) -> Target:
    """Returns the surroundings of a build's checks, whole in themselves and fit to be stored."""
    variables = variables_for(build, target)
    stated = {name: variables[name] for name in target.stated if name in variables}
    stated |= telling(variables, files)
    return _without_secrets(replace(target, environment={}, stated=stated, unset=(), withheld=()))


def for_campaign(target: Target, files: Sequence[Path]) -> Target:
    """Returns the fuzzer's surroundings, fit to be stored."""
    variables = {**os.environ, **target.environment}
    variables = {
        name: value for name, value in variables.items() if not name.startswith(_OF_A_FUZZER)
    }
    kept = {name: value for name, value in variables.items() if _FOR_LATER.fullmatch(name)}
    kept |= {k: v for k, v in telling(variables, files).items() if k not in OPTIONS}
    return _without_secrets(replace(target, environment=kept))


def _without_secrets(target: Target) -> Target:
    both = (*target.environment.items(), *target.stated.items())
    secrets = {name for name, value in both if is_secret(name, value)}
    return replace(
        target,
        environment={k: v for k, v in target.environment.items() if k not in secrets},
        stated={k: v for k, v in target.stated.items() if k not in secrets},
        withheld=tuple(sorted({*secrets, *target.withheld})),
    )
