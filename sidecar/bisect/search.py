"""Finds the two ends of a bisection, and from them the answer."""

import glob
import time
from pathlib import Path

from sidecar.bisect.narrow import narrow
from sidecar.bisect.trials import SOURCE_SUFFIXES, WORKING_TREE, Trials
from sidecar.bisect.walk import Verdict, walk_back
from sidecar.model.bisection import Bisection, Commit, Direction, Outcome, Skipped
from sidecar.model.errors import SetupError
from sidecar.model.text import counted
from sidecar.report.describe import timestamp

GOOD, BAD, SKIP = Verdict.GOOD, Verdict.BAD, Verdict.SKIP

_SPARE_BUILDS, _SPARE_BUILDS_FOR_BAD = 12, 40
_EDITS_TRIED = 4


class NothingTestable(SetupError):
    """Every commit that was tried had to be skipped."""


class NeverShown(SetupError):
    """No commit that was tried shows the bug."""


class Search:
    """One bisection. A good commit runs clean and a bad one shows the bug, in both directions."""

    def __init__(self, trials: Trials) -> None:
        self._trials, self._judge, self._bug = trials, trials.judge, trials.bug
        self._git, self._original = trials.builder.checkout.git, trials.builder.checkout.original
        self._head = self._original.run("rev-parse", "HEAD")
        self._changed = self._original.changed_files()
        self._notes: list[str] = []

    def run(self, good: str | None, bad: str | None, direction: Direction | None) -> Bisection:
        """`good` and `bad` are the commits that the user has named, if any."""
        for commit, verdict in ((bad, BAD), (good, GOOD)):
            if commit and self._judge(commit) is not verdict:
                flag = f"--{verdict.value}"
                raise SetupError(
                    f"{flag} is {commit[:12]}, but it {self._said(commit)}. "
                    f"Give {flag} another commit, or leave it out."
                )
        if good and bad:
            return self._between(good, bad, direction)
        if bad and direction != "fixed":
            return self._introduced(bad)

        tip = self._newest_testable()
        if self._judge(tip) is BAD:
            if good:
                return self._between(good, tip, direction)
            if direction != "fixed":
                return self._introduced(tip)
            if self._changed and self._judge(WORKING_TREE) is GOOD:
                return self._uncommitted("fixed", tip)
            why = "so no commit has fixed it"
            if tip != self._head:
                why = f"and no later commit could be tested: HEAD {self._said(self._head)}"
            raise SetupError(
                f"{self._bug.id} still shows at {self._name(tip)}, {why}. "
                "Leave out --fixed, or give --good a commit that has the fix."
            )
        if bad:
            return self._between(tip, bad, "fixed")
        if self._changed and direction != "fixed" and self._judge(WORKING_TREE) is BAD:
            return self._uncommitted("introduced", tip)
        if direction == "introduced":
            bad = self._find_bad(tip, since=good)[0]
            return self._between(good, bad, direction) if good else self._introduced(bad)
        try:
            bad, clean = self._find_bad(good or tip)
        except NeverShown:
            if not good or good == tip:
                raise
            bad, clean = self._find_bad(tip, since=good)  # it came and went after `good`
        return self._narrow("fixed", bad, clean)

    def _said(self, commit: str) -> str:
        """Returns the verdict on a commit in words, to follow "it"."""
        words = {GOOD: "does not show the bug", BAD: "shows the bug"}
        return words.get(self._judge(commit)) or self._trials.done[commit].reason.rstrip(".")

    def _name(self, commit: str) -> str:
        return "HEAD" if commit == self._head else commit[:12]

    def _newest_testable(self) -> str:
        """Returns HEAD, or else an ancestor that is good or bad."""
        trials, head = self._trials, self._head
        paths = [self._original.folder / name for name in self._changed]
        steering = [
            path for path in paths if path.is_file() and path.suffix[1:] not in SOURCE_SUFFIXES
        ]
        # Such as the line in a Makefile that builds an untracked harness.
        if self._judge(head) is SKIP and steering and "build" in self._said(head).split(":")[0]:
            before, without = trials.kept, trials.done.pop(head)
            trials.kept = [*before, *steering]
            if self._judge(head) is SKIP:
                trials.kept, trials.done[head] = before, without
            else:
                names = ", ".join(path.name for path in steering)
                self._notes.append(f"Each commit was built with the uncommitted {names}.")
        line = self._git.commits("--first-parent", head)
        tip, _ = walk_back(line, self._judge, (BAD, GOOD), _SPARE_BUILDS // 2)
        if not tip:
            raise NothingTestable(f"No commit could be tested. HEAD {self._said(head)}.")
        while tip != head and (
            newer := walk_back(line[: line.index(tip)], self._judge, (BAD, GOOD), 0)[0]
        ):
            tip = newer
        if tip != head:
            self._notes.append(f"HEAD was skipped, as it {self._said(head)}.")
        return tip

    def _between(self, good: str, bad: str, direction: Direction | None) -> Bisection:
        is_fix = self._git.is_ancestor(bad, good)
        direction = direction or ("fixed" if is_fix else "introduced")
        old, new = (bad, good) if direction == "fixed" else (good, bad)
        fork = self._git.ask("merge-base", old, new)
        if not fork:
            raise SetupError(f"{old[:12]} and {new[:12]} share no history. Give other commits.")
        if self._judge(fork) is self._judge(old):
            return self._narrow(direction, fork, new)
        if direction == "introduced":  # the bug is older than the fork
            return self._introduced(fork if self._judge(fork) is BAD else new)
        raise SetupError(
            f"No fix lies between {self._name(bad)}, which shows the bug, and {self._name(good)}, "
            "which does not follow from it. Give --good a later commit, or leave out --fixed."
        )

    def _introduced(self, bad: str) -> Bisection:
        """Walks back from a commit that shows the bug."""
        line = self._git.commits("--first-parent", bad)
        good, oldest = walk_back(line, self._judge, (GOOD,), _SPARE_BUILDS)
        if good:
            return self._narrow("introduced", good, oldest)
        for merged in self._git.run("rev-parse", f"{oldest}^@").split()[1:]:
            if self._judge(merged) is BAD:
                return self._introduced(merged)

        file = Path(self._bug.file or "").resolve()
        is_lent = file.is_relative_to(self._original.folder) and file.is_file()
        if is_lent and file not in self._trials.builder.checkout.tracked:
            self._notes.append(f"No commit has {file.name}, and with it none runs clean.")
            return self._answer("introduced", "uncommitted", [])
        if older := line[line.index(oldest) + 1 :]:
            self._notes.append(
                f"It is the oldest commit that could be tested. Its parent {self._said(older[0])}. "
                "If older ones only lack the harness or the build script, name those with --keep."
            )
        elif "\nparent " in self._git.run("cat-file", "commit", oldest).partition("\n\n")[0]:
            self._notes.append(
                "The history of this shallow clone ends there. Run `git fetch --unshallow`."
            )
        else:
            self._notes.append("It is the first commit, so the bug has been there from the start.")
            return self._answer("introduced", "commit", [oldest])
        return self._answer("introduced", "oldest", [oldest])

    def _find_bad(self, clean: str, since: str | None = None) -> tuple[str, str]:
        """Returns an ancestor of a clean commit that shows the bug, and a clean one after it."""
        git, bug = self._git, self._bug
        line = git.commits("--date-order", clean, *([f"^{since}"] if since else [])) or [clean]
        # Steps that grow may pass over a bug that was soon fixed, so likely commits go first.
        earlier = bug.bisect.get("introduced")
        hints = [earlier["commits"][0]["hash"] if earlier and earlier["commits"] else None]
        hints.append(self._original.resolve(f"HEAD@{{{timestamp(bug.found_at)}}}"))
        if bug.file:  # the parents of the last commits to change its line, and then its file
            frames = (frame for each in bug.lead.stacks[:1] for frame in each.frames)
            text = next((dict(f.excerpt_lines).get(f.line or 0) for f in frames if f.own), None)
            file = f":(glob)**/{glob.escape(Path(bug.file).name)}"
            for words in [[f"-S{text.strip()}"], []] if text else [[]]:
                log = ("log", "--format=%P", f"-{_EDITS_TRIED}", *words, clean, "--", file)
                hints += (git.ask(*log) or "").split()
        within = set(line)
        for hint in hints:
            if hint and hint in within and self._judge(hint) is BAD:
                return hint, clean
        bad, nearest = walk_back(line, self._judge, (BAD,), _SPARE_BUILDS_FOR_BAD)
        if bad:
            return bad, nearest if git.is_ancestor(bad, nearest) else clean
        tried = [self._trials.done[each].verdict for each in line if each in self._trials.done]
        skipped = f", of which {tried.count(SKIP)} had to be skipped" * (SKIP in tried)
        shallow = "Run `git fetch --unshallow`, give" if self._is_shallow else "Give"
        raise NeverShown(
            f"{bug.id} does not show at {self._name(clean)}, nor at any commit that was tried "
            f"({len(tried)} of {len(line):,}{skipped}). {shallow} --bad one that shows it, or "
            "check that the command builds the program as it was built when the bug was found."
        )

    @property
    def _is_shallow(self) -> bool:
        return self._git.run("rev-parse", "--is-shallow-repository") == "true"

    def _narrow(self, direction: Direction, old: str, new: str) -> Bisection:
        commits = narrow(self._git, old, new, self._judge)
        return self._answer(direction, "commit" if len(commits) == 1 else "candidates", commits)

    def _uncommitted(self, direction: Direction, tip: str) -> Bisection:
        """Answers for a working tree that differs from `tip`, the newest commit that was told."""
        if skipped := self._git.commits(self._head, f"^{tip}"):
            self._notes.append(
                f"Or by one of the {counted(len(skipped), 'commit')} after {tip[:12]}, which is "
                "the newest that could be tested."
            )
        return self._answer(direction, "uncommitted", [])

    def _answer(self, direction: Direction, outcome: Outcome, commits: list[str]) -> Bisection:
        trials = self._trials
        if trials.is_flaky:
            self._notes.append(
                f"The bug is flaky, so a commit that was clean in {counted(trials.runs, 'run')} "
                "may have it too. Raise --tries to be surer."
            )
        return Bisection(
            direction=direction,
            outcome=outcome,
            commit=commits[0] if outcome == "commit" else None,
            commits=list(map(self.describe, commits)),
            notes=self._notes,
            tested=len(trials.done),
            skipped=[
                Skipped(hash=commit, reason=trial.reason)
                for commit, trial in trials.done.items()
                if trial.verdict is SKIP and commit != WORKING_TREE
            ],
            repository=str(trials.plan.repository),
            command=trials.plan.recipe.command,
            bisected_at=timestamp(time.time()),
        )

    def describe(self, commit: str) -> Commit:
        shown = self._git.run("log", "-1", "--format=%s%x00%an%x00%ct", commit, "--")
        subject, author, seconds = shown.split("\0")
        return Commit(
            hash=commit, subject=subject, author=author, date=timestamp(int(seconds or 0))
        )
