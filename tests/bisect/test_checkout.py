"""The private worktree and `git bisect run`, on real repositories but without builds."""

import pytest
from support.histories import History

from sidecar.bisect.checkout import Checkout, files_in
from sidecar.bisect.narrow import narrow
from sidecar.bisect.walk import Verdict


@pytest.fixture
def history(tmp_path):
    return History(tmp_path)


def checkout_of(history):
    scratch = history.folder.parent / "scratch"
    return Checkout(history.folder, {history.folder: scratch / "tree"}, scratch)


def files_of(checkout):
    top = checkout.git.folder
    return {str(path.relative_to(top)): path.read_text() for path in files_in(top)}


def test_a_commit_gets_its_submodule_and_the_untracked_files_but_no_object(history, tmp_path):
    library = History(tmp_path, "library")
    library.commit("One", {"lib.c": "one"})
    history.git("-c", "protocol.file.allow=always", "submodule", "add", library.folder, "vendor")
    first = history.commit("Begin", {"Makefile": "old", "gone.c": "then"})
    (history.folder / "vendor/lib.c").write_text("two")
    history.git("-C", "vendor", "commit", "-am", "Two")
    history.git("add", "vendor")
    second = history.commit("Go on", {"Makefile": "new", "gone.c": None, "later.c": "later"})
    for name in ("harness.c", "gone.c", "later.o"):
        (history.folder / name).write_text("untracked")
    history.run("ar", "r", "liblater.a", "later.o")

    checkout = checkout_of(history)
    checkout.prepare(second, history.folder, [])
    assert files_of(checkout)["vendor/lib.c"] == "two"
    checkout.prepare(first, history.folder, [history.folder / "Makefile"])
    files = files_of(checkout)
    del files[".gitmodules"]
    assert files == {
        "Makefile": "new",
        "gone.c": "then",
        "harness.c": "untracked",
        "vendor/lib.c": "one",
    }


def test_a_branch_from_before_the_bug_is_not_taken_for_its_fix(history):
    history.commit("Begin")
    history.git("branch", "side")
    bad = [history.commit("Bug")]
    history.git("switch", "side")
    for number in range(6):
        history.commit(f"Aside {number}")
    history.git("switch", "main")
    history.git("merge", "--no-edit", "side")
    bad.append(history.git("rev-parse", "HEAD"))
    fix, tip = history.commit("Fix"), history.commit("Later")

    def judge(commit):
        return Verdict.BAD if commit in bad else Verdict.GOOD

    assert narrow(checkout_of(history).git, bad[0], tip, judge) == [fix]
