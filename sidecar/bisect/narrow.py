"""Narrows a range of commits down with `git bisect run`."""

import subprocess

from sidecar.bisect.git import Git, GitError
from sidecar.bisect.walk import Judge, Verdict

# Git runs this for each commit. It has us judge that, and exits with the status that we send.
_ASKING = "sidecar: which verdict?"
_STEP = f'echo "{_ASKING}"; read -r status || exit 255; exit "$status"'
_OLD, _NEW, _SKIP = 0, 1, 125


def narrow(git: Git, old: str, new: str, judge: Judge) -> list[str]:
    """Returns the commits that may be the first with the verdict of `new`, the newest first.

    `old` is an ancestor of `new` with the other verdict. Several remain if some were skipped.
    """

    def status_of(commit: str) -> int:
        verdict = judge(commit)
        if verdict is judge(new) and not git.is_ancestor(old, commit):
            # A branch from before the bug came in is clean, and has not fixed anything.
            fork = git.ask("merge-base", old, commit)
            if verdict is Verdict.GOOD and (not fork or judge(fork) is Verdict.GOOD):
                return _OLD
            if verdict is Verdict.GOOD and fork and judge(fork) is Verdict.SKIP:
                return _SKIP
        return _SKIP if verdict is Verdict.SKIP else _NEW if verdict is judge(new) else _OLD

    if len(between := git.commits(new, f"^{old}")) == 1:
        return between
    git.run("update-ref", "--no-deref", "HEAD", new)
    git.run("bisect", "start", "--no-checkout", "--term-old=old", "--term-new=new", new, old, "--")
    said = []
    with subprocess.Popen(
        git.command("bisect", "run", "sh", "-c", _STEP),
        env=git.environment,
        stdin=subprocess.PIPE,  # whose end, whatever ends us, ends git too
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        assert process.stdin and process.stdout
        for line in process.stdout:
            said.append(line)
            if line == f"{_ASKING}\n":
                print(
                    status_of(git.run("rev-parse", "BISECT_HEAD")), file=process.stdin, flush=True
                )
    if process.returncode and not any("only 'skip'ped commits left" in line for line in said):
        raise GitError(f"git bisect failed: {' '.join(''.join(said[-3:]).split())}")
    return git.commits("--topo-order", "refs/bisect/new", "--not", "--glob=refs/bisect/old-*")
