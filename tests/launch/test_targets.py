"""What is read from a fuzzer's command line and environment, and what of that is stored."""

from pathlib import Path

import pytest
from support.fakes import fake_build

from sidecar.execute.environment import for_campaign, is_secret, variables_for
from sidecar.launch.afl_command import AflCommand
from sidecar.launch.libfuzzer import LibFuzzerCommand
from sidecar.model.build import Driver
from sidecar.model.target import Target

pytestmark = pytest.mark.quick

HERE = Path("/nowhere")


def afl(line, **variables):
    return AflCommand.parse(f"afl-fuzz {line}".split()).as_target(HERE, variables)


@pytest.mark.parametrize("unknown", ["-r 5", "-r5", "-r -1", "-r", "-k true", "--new 5", "--new=5"])
@pytest.mark.parametrize("end", ["-- /bin/true @@", "/bin/true @@"])
def test_an_unknown_option_shifts_nothing_and_is_passed_on(unknown, end):
    command = AflCommand.parse(f"afl-fuzz -i in {unknown} -o out -e png -S two {end}".split())
    assert (command.value("o"), command.value("e"), command.instance) == ("out", "png", "two")
    assert command.target == ("/bin/true", "@@")
    assert f" {unknown} " in " ".join(command.words())


def test_an_unknown_flag_does_not_take_the_target():
    assert (
        AflCommand.parse(["afl-fuzz", "-i", "in", "-o", "out", "-r", "/bin/true", "@@"]).target[0]
        == "/bin/true"
    )


def test_afl_variables_reach_the_target():
    target = afl(
        "-G 16 -- ./t",
        AFL_PRELOAD="./a.so b.so",
        AFL_TARGET_ENV="A=1 B='two words' C=\"x=y\" LD_LIBRARY_PATH=lib",
        AFL_CRASH_EXITCODE="-1",
    )
    paths = {"LD_PRELOAD": "/nowhere/a.so:b.so", "LD_LIBRARY_PATH": "/nowhere/lib"}
    assert target.stated == {"A": "1", "B": "two words", "C": "x=y", **paths}
    assert (target.crash_status, target.max_length) == (255, 16)


def test_another_placeholder_stands_for_the_input_and_leaves_a_real_mark_alone():
    assert afl("-- ./t --in=%%", AFL_INPUT_PLACEHOLDER="%%").args == ("--in=@@",)
    assert afl("-- ./t @@", AFL_INPUT_PLACEHOLDER="%%").names_its_file
    target = afl("-- ./t a@@b %%", AFL_INPUT_PLACEHOLDER="%%")
    assert (target.args, target.mark) == (("a@@b", "%%"), "%%")


def test_a_harness_gets_what_is_not_for_libfuzzer():
    line = "-max_len=9 --mode=x corpus -own=1 -ignore_remaining_args=1 -max_len=3 word"
    command = LibFuzzerCommand.parse(line.split())
    target = command.as_target("/t", HERE, {})
    rest = ("-ignore_remaining_args=1", "-max_len=3", "word")
    assert (command.paths, target.max_length) == (["corpus"], 9)
    by_hand = fake_build(driver=Driver.LIBFUZZER).arguments(target)
    assert by_hand == target.args == ("--mode=x", "-own=1", "@@", *rest)


def test_whose_variable_wins(monkeypatch):
    for name in ("OURS", "STATED"):
        monkeypatch.setenv(name, "ours")
    monkeypatch.setenv("LD_LIBRARY_PATH", "/ours")
    theirs = dict.fromkeys(("THEIRS", "OURS", "STATED", "ASAN_OPTIONS"), "theirs")
    stated = {
        "STATED": "stated",
        "LD_LIBRARY_PATH": "/plain",
        "LD_PRELOAD": "/libdislocator.so:/a.so",
    }
    variables = variables_for(
        fake_build(run_path=("/own",)), Target(environment=theirs, stated=stated)
    )
    assert [variables.get(name) for name in theirs] == ["theirs", "ours", "stated", None]
    assert (variables["LD_LIBRARY_PATH"], variables["LD_PRELOAD"]) == ("/ours:/own:/plain", "/a.so")


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("AWS_SECRET_ACCESS_KEY", "x", True),
        ("GITHUB_TOKEN", "x", True),
        ("db_password", "x", True),
        ("DATABASE_URL", "postgres://user:word@host/db", True),
        ("HEADER", "Authorization: Bearer x", True),
        ("PARSER_DIALECT", "legacy", False),
        ("TOKENIZER_MODE", "strict", False),
        ("KEYBOARD", "us", False),
        ("LD_LIBRARY_PATH", "/opt/task-runner-library/lib", False),
    ],
)
def test_a_secret_is_known_by_its_name_or_its_value(name, value, secret):
    assert is_secret(name, value) == secret


def test_only_a_secrets_name_is_stored_and_nothing_that_the_program_does_not_name():
    target = Target(
        environment={"UNRELATED": "hunter2"}, stated={"MODE": "x", "API_TOKEN": "hunter2"}
    )
    stored = for_campaign(target, [])
    assert "hunter2" not in str(vars(stored))
    assert (stored.stated, stored.withheld) == ({"MODE": "x"}, ("API_TOKEN",))
