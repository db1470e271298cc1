"""From a source tree to its bugs, with `sidecar build` and `sidecar fuzz`."""

import json
import shutil
import signal
import zipfile

import pytest
from support.trees import BUG, KEY, source_tree, state_of
from support.waiting import wait_for

from sidecar.daemon.lock import holder
from sidecar.model.campaign import Campaign


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    tree = source_tree(tmp_path_factory.mktemp("built"))
    with zipfile.ZipFile(tree.folder / "fuzz/keyed_seed_corpus.zip", "w") as archive:
        archive.writestr("seed", KEY + BUG)
    (tree.folder / "fuzz/whole.options").write_text("[libfuzzer]\nmax_len=9\n[asan]\nredzone=32\n")
    (tree.folder / "fuzz/whole.dict").write_text('"R."\n')
    tree.run("git", "init", "-q")
    tree.run("make", "lib/record.o", "CFLAGS=-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION")  # stale
    tree.sidecar("build", "-o", "../b", "--", "make")
    return tree


@pytest.fixture
def builds(built):
    return built.folder.parent / "b"


def test_two_harnesses_list_their_bug_once_and_a_baseline_outlasts_a_move(shell, built, builds):
    shell.files("seeds/whole", BUG)
    words = ["-o", "out", "--time", "4", "--cores", "1", "-i", "seeds"]
    assert "1 new bug." in shell.sidecar("fuzz", builds, *words, status=1).stdout
    (bug,) = shell.json("bugs", "out")
    assert sorted(bug["harnesses"]) == ["keyed", "whole"] and bug["function"] == "read_record"
    status = shell.json("status", "out")
    assert status["bugs"] == 1 and [each["bugs"] for each in status["harnesses"]] == [1, 1]
    assert status.keys() >= shell.json("status", "out/whole").keys() and not status["running"]
    assert "keyed/asan" in shell.sidecar("status", "out").stdout
    assert "redzone=32" in shell.json("bugs", "out/whole")[0]["reproduce"]
    command = (shell.out / "whole/default/fuzzer_setup").read_text()
    assert "'-G' '9'" in command and "'-x'" in command

    (result,) = json.loads(shell.sidecar("report", "out", "--format", "sarif").stdout)["runs"][0][
        "results"
    ]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "lib/record.c"
    assert result["partialFingerprints"]["primaryLocationLineHash"] == bug["id"]
    assert "1 bug in" in shell.sidecar("report", "out", "--format", "html").stdout
    shell.sidecar("repro", "out", bug["id"], status=1)
    shell.sidecar("mute", "out", bug["id"])
    assert [shell.json("bugs", f"out/{name}")[0]["state"] for name in bug["harnesses"]] == [
        "muted"
    ] * 2

    shell.sidecar("baseline", "out", "-o", "known")
    line = f"{bug['id']}  lib/record.c  read_record  heap-buffer-overflow"
    assert (shell.folder / "known").read_text().splitlines()[1:] == [line]
    (shell.folder / "more").write_text("0123456789  # not found again")
    for _ in range(2):
        shell.sidecar("baseline", "out", "-o", "more", "--add")
    assert (shell.folder / "more").read_text() == f"0123456789  # not found again\n{line}\n"
    moved = source_tree(shell.folder, "else where")
    source = moved.folder / "lib/record.c"
    source.write_text("\n\n" + source.read_text().replace("  int unused", "\n\n  int unused"))
    moved.sidecar("build", "--engine", "libfuzzer", "--without", "msan", "--", "make", "whole")
    words = ["-o", "out", "--time", "2", "--cores", "1", "-i", "../seeds", "--baseline", "../known"]
    assert "No new bug; 1 known" in moved.sidecar("fuzz", "sidecar-build", *words).stdout


def test_a_plain_main_gets_snapshots_and_resumes_with_new_seeds(shell, builds):
    before = state_of(builds)
    words = ["fuzz", builds, "-o", "out", "--cores", "1"]
    fuzzing = shell.start("sidecar", *words, "--", "-v", "@@")
    shell.out = shell.out / "tool"
    shell.wait_for_bugs("read_record")  # from no seed at all
    assert "is using" in shell.refuses(*words)
    assert fuzzing.stop() == 1
    first = shell.status()
    assert [each["engine"] for each in first["fuzzers"]] == ["snapshot"]
    assert state_of(builds) == before and not (shell.folder / "litter").exists()

    shell.files("seeds", b"late")
    fuzzing = shell.start("sidecar", *words, "-i", "seeds", "--", "-v", "@@")
    shell.wait_for_status(lambda now: now["executions"] > first["executions"])
    wait_for(lambda: (shell.out / "default/.synced/sidecar").exists(), "the import of the seed")
    fuzzing.stop(signal.SIGTERM)
    assert not any(each["running"] for each in shell.status()["fuzzers"])
    assert holder(Campaign.at(shell.out)) is None and len(shell.bugs()) == 1


def test_no_fuzzer_outlives_a_kill(shell, builds):
    fuzzing = shell.start("sidecar", "fuzz", builds, "whole", "-o", "out", "--cores", "2")
    shell.out = shell.out / "whole"
    shell.wait_for_status(lambda now: [each["running"] for each in now["fuzzers"]] == [True] * 2)
    fuzzing.stop(signal.SIGKILL)
    shell.wait_for_status(lambda now: not any(each["running"] for each in (now, *now["fuzzers"])))


def test_checks_that_could_not_be_done_give_4(shell, builds):
    for kind in ("fuzz", "asan", "msan"):
        (shell.folder / "b" / kind).mkdir(parents=True)
    for name in ("fuzz/keyed", "asan/keyed", "fuzz/whole", "fuzz/tool", "asan/tool"):
        shutil.copy(builds / name, shell.folder / "b" / name)
    words = ["--time", "2", "--cores", "1"]
    said = shell.sidecar("fuzz", "b", "-o", "out", *words, status=4).stdout
    assert "keyed has no msan build" in said and "whole has no sanitizer build" in said
    for command in ("bugs", "status"):
        assert "whole has no sanitizer build" in shell.sidecar(command, "out").stdout

    (shell.folder / "b/msan").rmdir()
    assert "No new bug." in shell.sidecar("fuzz", "b", "keyed", "-o", "out", *words).stdout
    done = shell.sidecar("fuzz", "b", "tool", "-o", "out", *words, status=4)  # without its file
    assert "tool: asan is" in done.stdout


def test_wrong_use_is_told_before_anything_is_made(shell, builds):
    (shell.folder / "known").write_text("nonsense\n")
    for words, said in [
        (["nowhere"], "`sidecar build`"),
        ([builds, "whol"], "Did you mean whole?"),
        ([builds, "whole", "--", "@@"], "takes no arguments"),
        ([builds, "--baseline", "known"], "known, line 1"),
        ([builds, "-i", "absent"], "absent"),
        ([builds, "--timeout", "1"], "--timeout"),
    ]:
        assert said in shell.refuses("fuzz", "-o", "out", *words)
    assert not shell.out.exists()
    assert "is in use" in shell.refuses("fuzz", builds, "-o", ".")
