"""Reads the command after `sidecar run --`, and says how to start it tapped."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sidecar.bindings.drain import MODES
from sidecar.bindings.files import TAP, installed_file
from sidecar.launch import snapshots
from sidecar.launch.afl_command import AflCommand
from sidecar.launch.instances import is_reserved
from sidecar.launch.libfuzzer import LibFuzzerCommand
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.model.target import Target

# So that afl-fuzz runs on a laptop or in CI as it is, with its output in a file.
UNATTENDED = {
    "AFL_AUTORESUME": "1",
    "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES": "1",
    "AFL_NO_AFFINITY": "1",
    "AFL_NO_UI": "1",
    "AFL_SKIP_CPUFREQ": "1",
}

_MUTATORS = "AFL_CUSTOM_MUTATOR_LIBRARY"
_MOPT_REFUSAL = b"MOpt and custom mutator are mutually exclusive"  # 5.02c has no such rule
_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|make|perl|env|timeout|nice|taskset")

_UNSEEN_AFL = "afl-fuzz has not loaded it, or /dev/shm has no room. Run `sidecar doctor`."
_UNSEEN_SCRIPT = (
    f"The script must pass on {_MUTATORS} and the SIDECAR_ variables, and a libFuzzer binary must "
    "be linked by sidecar-cc."
)
_UNSEEN_LIBFUZZER = (
    "It wraps libFuzzer's calls of LLVMFuzzerTestOneInput, and so misses a callback that your own "
    "main gives to LLVMFuzzerRunDriver. Let libFuzzer's main call the harness, and set up in "
    "LLVMFuzzerInitialize; or define LLVMFuzzerTestOneInput in another file than that main."
)


@dataclass(frozen=True)
class Launch:
    words: list[str]
    out: Path
    target: Target | None = None  # None for a script, whose fuzzers will tell
    builds: Sequence[str] = ()  # lifted out of the command
    needs_mutator: bool = True
    if_unseen: str | None = None  # what to say if the tap sees no execution; None without a tap
    corpus: Sequence[Path] = ()
    artifact_prefix: str | None = None
    warnings: list[str] = field(default_factory=list)
    snapshot: bool = False  # for the fuzzed binary
    snapshot_obstacle: str | None = None

    def with_snapshots(self) -> "Launch":
        if not self.snapshot_obstacle:
            return replace(self, snapshot=True)
        warning = f"The fuzzed binary runs without snapshots: {self.snapshot_obstacle}."
        return replace(self, warnings=[*self.warnings, warning])


def tap_variables(
    campaign: Campaign, environment: Mapping[str, str], *, needs_mutator: bool, dial: str | None
) -> dict[str, str]:
    """Returns the variables that make fuzzers publish to `campaign`."""
    tap = installed_file(TAP)
    variables = {"SIDECAR_CAMPAIGN": campaign.id, "SIDECAR_TAP": tap}
    if needs_mutator:
        if re.search("[;:,]", tap):
            raise SetupError(
                f"afl-fuzz cannot load {tap}, as it splits the path at `;`, `:` and `,`. "
                "Install fuzz-sidecar in a folder without them."
            )
        # Last, so that it sees what the user's own libraries make of each input.
        theirs = re.split("[;:,]", environment.get(_MUTATORS, ""))
        kept = (library for library in theirs if library and os.path.basename(library) != TAP)
        variables[_MUTATORS] = ";".join((*kept, tap))
    if dial:
        variables["SIDECAR_DIAL"] = dial
    return variables


def fuzzer_environment(
    launch: Launch, environment: Mapping[str, str], dial: str | None
) -> dict[str, str]:
    tapped = dict(environment)
    # Releases without -w take the name for a typing error, and pause to say so.
    if mode := tapped.pop("AFL_SAN_ABSTRACTION", None):
        tapped["SIDECAR_PATTERN"] = mode
    campaign = Campaign.at(launch.out)
    if launch.snapshot:
        tapped |= snapshots.snapshot_variables(campaign, tapped)
    else:  # it may be another campaign's, from `sidecar env`
        tapped.pop(snapshots.VARIABLE, None)
    return tapped | tap_variables(campaign, tapped, needs_mutator=launch.needs_mutator, dial=dial)


def _content(program: str) -> bytes:
    path = shutil.which(program)
    try:
        return Path(path).read_bytes() if path and os.path.isfile(path) else b""
    except OSError:
        return b""


def _require_program(program: str, what: str) -> None:
    if shutil.which(program):
        return
    if os.path.isfile(program) and os.sep in program:
        raise SetupError(f"The {what} {program} is not executable. Run: chmod +x {program}")
    remedy = "Check the command after `--`."
    if program == "afl-fuzz":
        remedy = "Install AFL++; on Debian: apt-get install afl++"
    elif os.path.isfile(program):
        remedy = f"Write ./{program}."
    raise SetupError(f"The {what} {program} was not found. {remedy}")


def plan(words: Sequence[str], out: Path | None, environment: Mapping[str, str]) -> Launch:
    if not words:
        raise SetupError(
            "No fuzzer command was given. Put it after `--`, as in: "
            "-- afl-fuzz -i seeds -o out -- ./target @@"
        )
    _require_program(words[0], "fuzzer")
    if (mode := environment.get("AFL_SAN_ABSTRACTION")) and mode not in MODES:
        raise SetupError(f"AFL_SAN_ABSTRACTION is {mode}. Set it to one of {', '.join(MODES)}.")
    # The fuzzer may stand behind a launcher, such as taskset or timeout.
    for index, word in enumerate(words):
        content = _content(word)
        if _is_afl_fuzz(words[index:], content):
            return _plan_afl(words[:index], words[index:], out, content, environment)
        if content.startswith(b"\x7fELF") and b"ERROR: libFuzzer: " in content:
            return _plan_libfuzzer(words[:index], words[index:], out, content, environment)
    is_script = _content(words[0]).startswith(b"#!") or _INTERPRETER.fullmatch(Path(words[0]).name)
    if not is_script:
        raise SetupError(
            f"{words[0]} is neither afl-fuzz nor a libFuzzer binary. "
            "Put the whole fuzzer command after `--`."
        )
    if not out:
        raise SetupError(
            f"The output directory of {words[0]} is not known. Give it with -o, before `--`."
        )
    return Launch(list(words), out, if_unseen=_UNSEEN_SCRIPT)


def _is_afl_fuzz(words: Sequence[str], content: bytes) -> bool:
    """Recognises afl-fuzz or a wrapper. A script of that name may instead bring its own options."""
    if content.startswith(b"\x7fELF"):
        return b"AFL_AUTORESUME" in content and b"fuzzer_stats" in content
    named = bool(content) and os.path.basename(words[0]).startswith("afl-fuzz")
    return words[0] == "afl-fuzz" or (named and AflCommand.parse(words).has("i"))


def _plan_afl(
    launcher: Sequence[str],
    words: Sequence[str],
    out: Path | None,
    content: bytes,
    environment: Mapping[str, str],
) -> Launch:
    patched = b"sidecar_afl_patched_v1" in content
    _require_program(words[0], "fuzzer")
    command = AflCommand.parse(words)
    if out and not command.value("o"):
        command = command.setting("o", str(out))
    seeds, their_out = command.value("i"), command.value("o")
    if not their_out or not seeds:
        flag = "-i SEEDS" if their_out else "-o OUT"
        raise SetupError(f"The afl-fuzz command has no {flag}. Add it.")
    if out and Campaign.at(out) != Campaign.at(their_out):
        raise SetupError(f"afl-fuzz's -o {their_out} is not the campaign {out}. Leave one out.")
    resuming = seeds == "-" or "AFL_AUTORESUME" in environment
    if not resuming and not os.path.isdir(seeds):
        raise SetupError(
            f"The seed folder {seeds} does not exist. Make it, with at least one input."
        )
    if not command.target:
        raise SetupError("The afl-fuzz command names no target. End it with: -- ./target @@")
    if not (command.has("X") or command.has("Y")):  # Nyx takes a folder
        _require_program(command.target[0], "target")
    if is_reserved(command.instance):
        raise SetupError(
            f"The instance name {command.instance} is one of ours. "
            "Choose one that does not begin with `sidecar`."
        )
    if command.uses_mopt and not patched and _MOPT_REFUSAL in content:
        raise SetupError(
            "This afl-fuzz refuses MOpt (-L) together with a custom mutator, which our tap is. "
            "Use `-L -1`, which runs MOpt beside the usual stages, or an afl-fuzz built after "
            "`sidecar patch`."
        )
    warnings = []
    if command.has("n"):
        warnings.append("With -n there is no coverage map, so only saved inputs are checked.")
    target = command.as_target(Path.cwd(), environment)
    return Launch(
        words=[*launcher, *command.without("w").words()],
        out=Path(command.value("o") or ""),
        target=target,
        builds=command.values("w"),
        needs_mutator=not patched,
        if_unseen=None if command.has("n") else _UNSEEN_AFL,
        warnings=warnings,
        snapshot_obstacle=snapshots.obstacle(command, target.plain),
    )


def _plan_libfuzzer(
    launcher: Sequence[str],
    words: Sequence[str],
    out: Path | None,
    content: bytes,
    environment: Mapping[str, str],
) -> Launch:
    if not out:
        raise SetupError(
            "libFuzzer has no output directory of its own. Give one with -o, before `--`."
        )
    command, tapped = LibFuzzerCommand.parse(words[1:]), b"SIDECAR_TAP" in content
    flags, paths = command.flags, command.paths
    if missing := [path for path in paths if not os.path.exists(path)]:
        raise SetupError(f"The corpus folder {missing[0]} does not exist. Make it first.")
    corpus = [Path(path).resolve() for path in paths if os.path.isdir(path)]
    relink = "Link it with `sidecar-cc -fsanitize=fuzzer`"
    if not tapped and not corpus:
        raise SetupError(
            f"{words[0]} has no tap and no corpus folder to follow. {relink}, or give it a folder."
        )
    untapped = f"{words[0]} has no tap, so only its corpus is checked. {relink} to check more."
    return Launch(
        words=[*launcher, *words],
        out=out,
        target=command.as_target(words[0], Path.cwd(), environment),
        if_unseen=_UNSEEN_LIBFUZZER if tapped else None,
        needs_mutator=False,
        corpus=corpus,
        artifact_prefix=os.path.join(os.getcwd(), flags.get("artifact_prefix", "")),
        warnings=[] if tapped else [untapped],
        snapshot_obstacle="libFuzzer does not fork for each input",
    )
