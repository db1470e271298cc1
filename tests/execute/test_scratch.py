"""What a target leaves in its working directory goes, and nothing else does."""

import os

from sidecar.execute.scratch import remove


def test_a_deep_and_unreadable_tree_is_removed_without_following_links(tmp_path, monkeypatch):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").touch(0o400)
    (top := tmp_path / "scratch").mkdir()
    monkeypatch.chdir(top)
    for _ in range(2500):
        os.mkdir("d")
        os.chdir("d")
    os.symlink(outside, "link")
    os.chdir(tmp_path)
    (top / "d").chmod(0)
    remove(top)
    assert not top.exists() and (outside / "kept").stat().st_mode & 0o777 == 0o400
