"""Files exactly as a release wrote them, and its own answers. Their README says what they hold."""

import json
import platform
import re
import shutil
import tarfile
from pathlib import Path

import pytest

RELEASED = Path(__file__).parent.parent / "released" / "1f4b62e"
MADE_IN = "/tmp/campaign"
BUILDS = ("-w", "t.asan", "-w", "t.msan")
# What the same check of the same input cannot change, whatever the machine.
LASTING = ("state", "function", "line", "found_by", "returned_at")


def recorded(name, moved=None, to=None):
    text = (RELEASED / f"{name}.json").read_text()
    return json.loads(text.replace(moved, json.dumps(str(to))[1:-1]) if moved else text)


def as_far_as(known, answer):
    """`answer` without the fields that have been added since `known` was recorded."""
    if isinstance(known, dict) and isinstance(answer, dict):
        return {key: as_far_as(known[key], answer[key]) for key in known if key in answer}
    if isinstance(known, list) and isinstance(answer, list):
        return [*map(as_far_as, known, answer), *answer[len(known) :]]
    return answer


def by_function(bugs):
    assert len({bug["function"] for bug in bugs}) == len(bugs)
    return {bug["function"]: bug for bug in bugs}


def compile_into(shell, programs, *kinds):
    for kind in kinds:
        name = "t" if kind == "plain" else f"t.{kind}"
        shutil.copy(programs.build(RELEASED / "target.c", kind), shell.folder / name)


@pytest.fixture
def old_bugs(shell):
    """Unpacks the campaign. Paths into OUT move with it; those of builds and sources do not."""
    with tarfile.open(RELEASED / "campaign.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(shell.folder)
    # Here the ended fuzzers' pids may be those of another test's fuzzers.
    for name in ("main", "second"):
        stats = shell.out / name / "fuzzer_stats"
        stats.write_text(re.sub(r"(fuzzer_pid *: )\d+", r"\g<1>0", stats.read_text()))
    return recorded("bugs", f"{MADE_IN}/out", shell.out)


def test_bugs_gives_the_recorded_answer(shell, old_bugs):
    assert as_far_as(old_bugs, shell.json("bugs", "out")) == old_bugs
    assert {bug["state"] for bug in old_bugs} == {"open", "muted", "fixed", "flaky"}
    for bug in old_bugs:
        for path in (bug["input"], bug["smallest_input"], *bug["reports"], *bug["crash_files"]):
            assert Path(path).is_file()
    assert "timeout" in shell.sidecar("bugs", "out").stdout


def test_status_gives_the_recorded_answer(shell, old_bugs):
    status = recorded("status", f"{MADE_IN}/out", shell.out)
    assert as_far_as(status, shell.json("status", "out")) == status


@pytest.mark.parametrize("form", ["html", "markdown"])
def test_a_report_shows_every_bug_with_its_stored_source(shell, old_bugs, form):
    shell.sidecar("report", "out", "--format", form, "-o", "report")
    text = (shell.folder / "report").read_text()
    for bug in old_bugs:
        assert bug["id"] in text and f"target.c:{bug['line']}" in text
    assert "pair[2] = 1;" in text


def test_a_sarif_report_holds_the_bugs_that_are_not_fixed(shell, old_bugs):
    shell.sidecar("report", "out", "--format", "sarif", "-o", "report")
    (run,) = json.loads((shell.folder / "report").read_text())["runs"]
    suppressed = {
        fingerprint: bool(result.get("suppressions"))
        for result in run["results"]
        for fingerprint in result["partialFingerprints"].values()
    }
    unfixed = [bug for bug in old_bugs if bug["state"] != "fixed"]
    assert suppressed == {bug["id"]: bug["state"] == "muted" for bug in unfixed}


def test_unmute_opens_that_bug_alone(shell, old_bugs):
    muted = by_function(old_bugs)["muted"]
    shell.sidecar("unmute", "out", muted["id"])
    states = {bug["id"]: bug["state"] for bug in shell.json("bugs", "out")}
    assert states == {bug["id"]: bug["state"] for bug in old_bugs} | {muted["id"]: "open"}


def test_attach_keeps_every_bug_and_does_the_work_that_was_owed(shell, programs, old_bugs):
    compile_into(shell, programs, "plain", "asan", "msan")
    shell.sidecar("attach", "out", *BUILDS, "--once")

    bugs, before = by_function(shell.json("bugs", "out")), by_function(old_bugs)
    expected = by_function(recorded("bugs-after-attach"))
    assert bugs.keys() == expected.keys() == {*before, "waiting"}
    for function, bug in bugs.items():
        for field in ("id", *LASTING):
            assert bug[field] == expected[function][field], (function, field)
    for function, old in before.items():
        assert (bugs[function]["id"], bugs[function]["found_at"]) == (old["id"], old["found_at"])
        # These builds are other files than the campaign's, so the saved inputs ran again.
        assert (bugs[function]["count"] > old["count"]) == (old["state"] in ("open", "muted"))

    # No fuzzer saved the new bug's input, so it can only have come from the store.
    saved = {file.read_bytes() for file in shell.out.glob("*/queue/id:*")}
    assert saved and Path(bugs["waiting"]["input"]).read_bytes() not in saved
    status, old = shell.json("status", "out"), recorded("status")
    assert old["backlog"] and (status["backlog"], status["warnings"]) == (0, [])
    assert status["executions"] == old["executions"] and status["checked"] > old["checked"]
    assert [build["name"] for build in status["builds"]] == ["asan", "msan"]


def test_check_finds_the_recorded_bugs_in_the_recording(shell, programs, old_bugs):
    compile_into(shell, programs, "asan", "msan")
    bugs = shell.json("check", *BUILDS, "recording", status=1)
    assert {bug["id"]: bug["function"] for bug in bugs} == recorded("check")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="trace builds need x86-64")
def test_the_configuration_file_gives_the_recorded_settings(shell, programs):
    compile_into(shell, programs, "plain", "asan", "msan", "trace", "taint")
    shell.files("corpus")
    shutil.copy(shutil.which("true"), shell.folder / "tell")
    file = shutil.copy(RELEASED / "every-key.toml", shell.files("etc"))
    settings = recorded("settings", MADE_IN, shell.folder)
    answer = json.loads(shell.sidecar("attach", "--config", file, "--dry-run").stdout)
    assert as_far_as(settings, answer) == settings
