"""`sidecar bisect` on real repositories and builds."""

import contextlib
import signal

import pytest
from support.histories import HARNESS, MAKEFILE, History, parser
from support.trees import state_of
from support.waiting import wait_for

OWN_BUILD = "clang-19 -g -fsanitize=address,fuzzer *.c -o whole.asan"
SUBJECT = "Read <b>one</b> `more` \x1b[31mbyte"


@pytest.fixture
def history(tmp_path):
    with contextlib.closing(History(tmp_path)) as history:
        yield history


def test_the_recorded_command_finds_both_commits_and_leaves_the_checkout_alone(history, tmp_path):
    old = {"function": "final"}
    history.commit("Begin", {"lib/Makefile": MAKEFILE, "lib/old.c": parser(bug=False, **old)})
    culprit = history.commit(SUBJECT, {"lib/old.c": parser(bug=True, **old)})
    history.commit("Rename", {"lib/old.c": None, "lib/new.c": parser(bug=True, above="\n\n")})
    (history.folder / "lib/harness.c").write_text(HARNESS)  # which is never committed
    builds = tmp_path / "builds"
    how = ("-o", builds, "--engine", "libfuzzer", "--without", "msan")
    history.run("env", "-C", "lib", "sidecar", "build", *how, "--", "make")
    bug = history.find_bug(builds / "asan/whole")
    fix = history.commit("Mend", {"lib/new.c": parser(bug=False)})
    hook = history.folder / ".git/hooks/post-checkout"
    hook.write_text(f"#!/bin/sh\ntouch '{history.folder}/hooked'\n")
    hook.chmod(0o755)
    before = state_of(history.folder)
    env = {"GIT_DIR": f"{history.folder}/.git", "GIT_WORK_TREE": str(history.folder)}

    answer = history.json("bisect", history.out, bug[:4], env=env)
    assert (answer["direction"], answer["commit"]) == ("fixed", fix)
    said = history.sidecar("bisect", history.out, bug, "--bad", "HEAD^", env=env)
    assert f"by {culprit[:12]} Read" in said.stdout and "\x1b" not in said.stdout + said.stderr
    assert state_of(history.folder) == before

    (stored,) = history.bugs()
    assert stored["bisect"]["introduced"]["commits"][0]["subject"] == SUBJECT
    assert stored["bisect"]["fixed"]["commit"] == fix
    assert f"Fixed:       by {fix[:12]} Mend" in history.sidecar("bugs", history.out, bug).stdout
    assert f"`` by {culprit[:12]} Read <b>" in history.sidecar("report", history.out).stdout
    page = history.sidecar("report", history.out, "--format", "html").stdout
    assert f"by {culprit[:12]} Read &lt;b&gt;" in page


def test_a_broken_build_and_another_crash_leave_candidates(history):
    history.commit("Begin", {"harness.c": HARNESS, "parse.c": parser(bug=False)})
    crash = parser(bug=False, before="size += copy[size * 2];")
    hidden = history.commit("Crash elsewhere", {"parse.c": crash})
    broken = history.commit("Break", {"parse.c": "#error on purpose\n"})
    last = history.commit("Go on", {"parse.c": parser(bug=True)})
    history.run("sh", "-c", OWN_BUILD)
    bug = history.find_bug("./whole.asan")
    assert "after `--`" in history.refuses("bisect", history.out, bug)

    answer = history.json("bisect", history.out, bug, "--", OWN_BUILD, status=4)
    assert (answer["outcome"], answer["commit"]) == ("candidates", None)
    assert [each["hash"] for each in answer["commits"]] == [last, broken, hidden]
    reasons = {each["hash"]: each["reason"] for each in answer["skipped"]}
    assert "on purpose" in reasons[broken] and "another bug" in reasons[hidden]
    assert history.bugs()[0]["bisect"]["introduced"]["commits"] == answer["commits"]


def test_a_bug_of_the_working_tree_is_told_so_and_a_signal_leaves_nothing(history, tmp_path):
    history.commit("Begin", {"harness.c": HARNESS, "parse.c": parser(bug=False)})
    (history.folder / "parse.c").write_text(parser(bug=True))
    history.run("sh", "-c", OWN_BUILD)
    bug = history.find_bug("./whole.asan")
    (scratch := tmp_path / "tmp").mkdir()
    env, mark = {"TMPDIR": str(scratch)}, tmp_path / "pid"

    stuck = f"echo $$ >{mark}.new && mv {mark}.new {mark} && exec sleep 300"
    process = history.start("sidecar", "bisect", history.out, bug, "--", stuck, env=env)
    wait_for(mark.exists, "the build")
    assert process.stop(signal.SIGTERM) == 130
    history.run("sh", "-c", f"kill -0 {mark.read_text()}", status=1)
    assert not any(scratch.iterdir()) and history.bugs()[0]["bisect"]["introduced"] is None

    answer = history.json("bisect", history.out, bug, "--", OWN_BUILD, env=env)
    assert (answer["direction"], answer["outcome"]) == ("introduced", "uncommitted")
    assert not any(scratch.iterdir())
