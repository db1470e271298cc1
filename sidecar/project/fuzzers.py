"""Chooses the fuzzers' commands for a harness, and the settings of its daemon."""

import contextlib
import functools
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from sidecar.execute.environment import OPTIONS
from sidecar.launch.fuzzer import UNATTENDED, Launch, plan
from sidecar.launch.target import target_from
from sidecar.model.build import Driver
from sidecar.model.campaign import Campaign
from sidecar.model.settings import Settings
from sidecar.project.harnesses import Harness
from sidecar.toolchain.flavours import FLAVOURS

# Ours, whatever NAME.options says. With -fork, no crash, hang or bad seed ends libFuzzer.
_GO_ON = {"ignore_crashes": 1, "ignore_timeouts": 1, "ignore_ooms": 1, "runs": -1, "jobs": 0}
SLOW_SEED = "results in a timeout"  # afl-fuzz's words, as it gives up


@dataclass(frozen=True)
class Fuzzer:
    launch: Launch
    directory: Path
    variables: Mapping[str, str]
    log: Path


@functools.cache
def _fit_for_shell(path: Path) -> str:
    """Returns a name for a path that needs no quotes, as libFuzzer's -fork gives a shell none."""
    if shlex.quote(str(path)) == str(path) or not path.exists():
        return str(path)
    return f"/proc/{os.getpid()}/fd/{os.open(path, os.O_PATH)}"


def fuzzers_for(
    harness: Harness, campaign: Campaign, cores: int, *, has_slow_seed: bool
) -> list[Fuzzer]:
    options, program = harness.options, str(harness.program)
    # A harness may read files that lie beside it. Other programs may write some.
    directory = campaign.home / "work" if harness.driver is Driver.OWN else harness.program.parent
    directory.mkdir(exist_ok=True)
    variables = dict(os.environ) | options.variables
    for name in OPTIONS & options.variables.keys() & os.environ.keys():
        variables[name] += f":{os.environ[name]}"
    dictionary = [campaign.dictionary] * campaign.dictionary.exists()

    commands: dict[str, list[object]] = {}
    if harness.driver is Driver.LIBFUZZER:
        for folder in (corpus := campaign.out / "corpus", artifacts := campaign.out / "artifacts"):
            folder.mkdir(exist_ok=True)
        flags: dict[str, object] = {"timeout": 10, **options.flags, **_GO_ON, "fork": cores}
        flags |= {"max_total_time": 0, "artifact_prefix": f"{artifacts}/"}
        words = [f"-{key}={value}" for key, value in flags.items()]
        words += (f"-dict={each}" for each in dictionary)
        commands["libfuzzer"] = [program, *words, corpus, campaign.seeds]
    else:
        # afl-fuzz refuses most options for sanitizers, unless they are for the target alone.
        stated = [f"{name}='{variables.pop(name)}'" for name in sorted(OPTIONS & {*variables})]
        if stated := [*filter(None, [variables.get("AFL_TARGET_ENV")]), *stated]:
            variables["AFL_TARGET_ENV"] = " ".join(stated)
        variables |= UNATTENDED | {"AFL_IMPORT_FIRST": "1"}
        variables.setdefault("AFL_SYNC_TIME", "1")  # in minutes, of which a turn has few
        values = {"-G": options.number("max_len"), "-t": 1000 * has_slow_seed}
        common: list[object] = ["-i", campaign.seeds, "-o", campaign.out]
        common += (word for pair in values.items() if pair[1] for word in pair)
        common += (word for each in dictionary for word in ("-x", each))
        args = target_from(harness.args, Path.cwd(), {}).args  # with the user's paths absolute
        for name in ("default", *(f"core{number}" for number in range(2, cores + 1))):
            commands[name] = ["afl-fuzz", "-S", name, *common, "--", program, *args]

    fuzzers = []
    for name, command in commands.items():
        with contextlib.chdir(directory):
            launch = plan(list(map(str, command)), campaign.out, variables)
        if harness.driver is Driver.OWN:
            launch = launch.with_snapshots()
        elif harness.driver is Driver.LIBFUZZER and (target := launch.target):
            own = {name: variables[name] for name in OPTIONS & options.variables.keys()}
            launch = replace(launch, target=replace(target, stated={**target.stated, **own}))
            out = _fit_for_shell(campaign.out)
            words = [word.replace(f"{campaign.out}/", f"{out}/") for word in launch.words[1:]]
            launch = replace(launch, words=[_fit_for_shell(harness.program), *words])
            if temporary := variables.get("TMPDIR"):
                variables["TMPDIR"] = _fit_for_shell(Path(temporary))
        fuzzers.append(Fuzzer(launch, directory, variables, campaign.home / f"{name}.log"))
    return fuzzers


def settings_for(harness: Harness, launch: Launch, flags: Mapping[str, object]) -> Settings:
    """Returns the settings that NAME.options asks for, under the user's `flags`."""
    builds, number = harness.builds, harness.options.number
    own: dict[str, object] = {kind: path for kind, path in builds.items() if FLAVOURS[kind].steers}
    checking = [path for kind, path in builds.items() if kind not in own]
    if seconds := number("timeout"):
        own["timeout"] = min(seconds, 3600) * 1000
    if (megabytes := number("rss_limit_mb")) is not None:
        own["memory"] = min(max(megabytes or 1 << 30, 16), 1 << 30)  # 0 is no limit
    if number("detect_leaks") == 0:
        own["leaks"] = "off"
    places = {"corpus": launch.corpus, "artifact_prefix": launch.artifact_prefix}
    return Settings.model_validate(
        {**own, **flags, **places, "out": launch.out, "builds": checking}
    )
