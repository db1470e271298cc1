"""One model of settings behind flags, the file and the defaults."""

import codecs
import json
import shutil

import pytest

from sidecar.cli.settings import settings_from
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings

CLEAN = """\
# Zoë's campaign
out = "out"
builds = ["t.asan", "/opt/t.msan"]
args = ["-d", "words", "@@"]
jobs = 3
on_new_bug = "./tell --to 'the team'"

[fuzzers]
main = "afl-fuzz -M main -i seeds -- ./t @@"
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "c.toml"


def load(file, content, **flags):
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return settings_from(flags, file)


def test_relative_paths_start_at_the_file_or_at_its_directory_key(file, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    for start, text in ((tmp_path, CLEAN), (work, f'directory = "work"\n{CLEAN}')):
        (start / "words").touch()
        settings = load(file, text)
        assert (settings.out, settings.builds[0]) == (start / "out", start / "t.asan")
        assert settings.args == ("-d", str(start / "words"), "@@")
        assert settings.on_new_bug == (str(start / "tell"), "--to", "the team")


def test_a_flag_wins_over_the_file_and_the_file_over_the_default(file, tmp_path, monkeypatch):
    monkeypatch.chdir("/usr")
    settings = load(file, CLEAN, jobs=5, builds=("./other",), timeout=None, suppress=())
    assert (settings.jobs, str(settings.builds[0])) == (5, "/usr/other")
    assert (settings.out, settings.timeout) == (tmp_path / "out", 2000)


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.rstrip().encode(),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        codecs.BOM_UTF8 * 2 + CLEAN.encode() + b"\x1a",
    ],
    ids=["mark", "mark, CRLF", "CR", "UTF-16", "cp1252", "no newline", "16-BE", "UTF-32", "^Z"],
)
def test_a_file_as_people_save_it_works_like_a_clean_one(file, saved):
    assert load(file, saved) == load(file, CLEAN)


def test_a_value_in_an_old_encoding_is_refused_and_not_changed(file):
    with pytest.raises(SetupError, match="out is not UTF-8"):
        load(file, "out = 'café'\nbuilds = 't'".encode("cp1252"))
    assert load(file, "out = 'caf\ufffd'\nbuilds = 't'").out.name == "caf\ufffd"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("timeuot = 5", "no key timeuot. Did you mean timeout?"),
        ("max-backlog = 5", "Did you mean max_backlog?"),
        ("w = 'x'", "Did you mean builds?"),
        ("no_spare = true", "Write spare = false"),
        ("fail_on_bug = true", "Give the flag --fail-on-bug"),
        ("xyzzy = 1", "The keys are"),
        ("[sidecar]\njobs = 1", "no table [sidecar]"),
        ("leaks = 'qeue'", "did you mean queue?"),
        ("jobs = 0", "jobs cannot be 0"),
        ("jobs = true", "jobs cannot be true: it should be a number"),
        ("timeout = '2s'", "without a unit"),
        ("spare = 'sometimes'", "true or false"),
        ("metrics = 'on'", "write a port"),
        ("suppress = ['png_*']", "function:GLOB"),
        ("on_new_bug = 'cat >> log'", "no shell"),
        ('on_new_bug = "it\'s"', "on_new_bug cannot be"),
        ("record = ''", "it is empty"),
        ("directory = 'absent'", "no folder"),
        ("[fuzzers]\n'a b' = 'afl-fuzz'", "fuzzers.a b"),
        ("[fuzzers]\njobs = 2", "above [fuzzers]"),
        ("record = all.rec", "Put quotes around"),
        ("spare = False", "true or false"),
        ("leaks = “off”", "straight quotes"),
        ("out = 'twice'", "line 3"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_remedy(file, line, expected):
    with pytest.raises(SetupError) as raised:
        load(file, f"out = 'out'\nbuilds = 't.asan'\n{line}\n")
    assert str(file) in str(raised.value) and expected in str(raised.value)


def test_a_misspelt_key_is_named_before_the_one_that_it_leaves_missing(file):
    with pytest.raises(SetupError, match=r"no key build\. Did you mean builds"):
        load(file, "out = 'out'\nbuild = 't.asan'")


@pytest.mark.parametrize(
    ("given", "address"),
    [
        (9464, ("127.0.0.1", 9464)),
        (":9464", ("127.0.0.1", 9464)),
        ("0.0.0.0:80", ("0.0.0.0", 80)),
        ("[::1]:80", ("::1", 80)),
        (None, None),
    ],
)
def test_metrics_are_off_or_on_loopback_unless_told_otherwise(given, address):
    assert Settings(out="out", builds=("t",), metrics=given).metrics_address == address


def test_a_dry_run_checks_the_builds_and_leaves_nothing(shell, programs):
    (shell.folder / "c.toml").write_text("out = 'out'\nbuilds = ['t.asan']\n")
    assert "t.asan does not exist" in shell.refuses("attach", "--config", "c.toml", "--dry-run")
    shutil.copy(programs.build("faults.c", "asan"), shell.folder / "t.asan")
    said = shell.sidecar("attach", "--config", "c.toml", "--dry-run", "--jobs", "7").stdout
    assert json.loads(said)["jobs"] == 7 and not shell.out.exists()
    assert "absent.toml cannot be read" in shell.refuses("attach", "--config", "absent.toml")
    assert "--config" in shell.refuses("attach")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("corpus = 'absent'", "c.toml, corpus:"),
        ("record = 'absent/all'", "c.toml, record:"),
        ("on_new_bug = './absent'", "c.toml, on_new_bug:"),
        (
            "fuzzers.a = 'A=1 afl-fuzz -i . -o other -- sh'",
            "c.toml, fuzzers.a: afl-fuzz's -o other",
        ),
    ],
)
def test_a_dry_run_refuses_what_could_not_start(shell, programs, line, expected):
    build = programs.build("faults.c", "asan")
    (shell.folder / "c.toml").write_text(f"out = 'out'\nbuilds = '{build}'\n{line}")
    assert expected in shell.refuses("attach", "--config", "c.toml", "--dry-run")
