"""Reads the bugs and the status in an OUT, which holds one campaign or one for each harness."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sidecar.cli.store import opened
from sidecar.daemon.status import gaps, read_status
from sidecar.model.campaign import Campaign, Harnesses
from sidecar.model.causes import Correction, Join, as_causes, join_across, latest
from sidecar.model.crash import Bug
from sidecar.model.errors import SetupError
from sidecar.project.record import FuzzRecord, read_fuzz_record
from sidecar.report.harnesses import as_one, combined_status, same_bugs
from sidecar.store.catalog import Catalog, choose_bug
from sidecar.store.causes import Causes
from sidecar.store.facts import Json
from sidecar.store.identity import Identities


class Findings:
    """The catalogs are by harness, or under "" for a campaign by itself."""

    def __init__(self, out: Path, catalogs: dict[str, Catalog]) -> None:
        self.out, self.catalogs = out, catalogs

    @functools.cached_property
    def _possible_ids(self) -> dict[str, dict[str, set[str]]]:
        return {name: Identities(c.database).possible_ids() for name, c in self.catalogs.items()}

    @functools.cached_property
    def _groups(self) -> list[list[Bug]]:
        if single := self.catalogs.get(""):
            return [[bug] for bug in single.bugs()]
        return same_bugs(
            (replace(bug, harnesses=(name,)), self._possible_ids[name][bug.id])
            for name, catalog in self.catalogs.items()
            for bug in catalog.bugs()
        )

    @functools.cached_property
    def corrections(self) -> dict[str, Correction]:
        return latest(*(Causes(each.database).corrections() for each in self.catalogs.values()))

    @functools.cached_property
    def _all(self) -> list[Bug]:
        """One bug for each group, with the cause that all campaigns agree on."""
        bugs = list(map(as_one, self._groups))
        if "" in self.catalogs:
            return bugs
        pairs = list(zip(bugs, self._groups, strict=True))
        ids = {each.id: bug.id for bug, group in pairs for each in group}
        said = {
            bug.id: [Join(ids[b.cause], b.why or "") if b.cause in ids else None for b in group]
            for bug, group in pairs
        }
        corrections = {
            ids.get(bug, bug): Correction(at, cause and ids.get(cause, cause))
            for bug, (at, cause) in self.corrections.items()
        }
        joins = join_across(said, corrections)
        alone = {"cause": None, "why": None}
        return [replace(b, **(joins[b.id]._asdict() if b.id in joins else alone)) for b in bugs]

    def bugs(self) -> list[Bug]:
        """Returns each cause once, with its symptoms, oldest first."""
        return as_causes(self._all)

    def entries(self, given: str) -> list[Bug]:
        """Finds a bug by the start of any id that it has. Returns its entry in each campaign."""
        return self._groups[self._choose(given)]

    def _choose(self, given: str) -> int:
        return choose_bug([[bug.id for bug in group] for group in self._groups], given, self.out)

    def entries_of(self, bug: Bug) -> list[Bug]:
        lead = bug.id, bug.harnesses[:1]
        return next(g for g in self._groups if any((b.id, b.harnesses) == lead for b in g))

    def bug(self, given: str) -> Bug:
        """Finds a cause, with its symptoms, or a symptom."""
        bug = self._all[self._choose(given)]
        return as_causes([bug, *(each for each in self._all if each.cause == bug.id)])[0]

    def catalog_of(self, bug: Bug) -> Catalog:
        return self.catalogs["".join(bug.harnesses[:1])]

    def ids_of(self, bug: Bug) -> set[str]:
        """Returns the ids that another campaign may give the bug or its symptoms."""
        entries = [entry for member in bug.members for entry in self.entries_of(member)]
        possible = (self._possible_ids["".join(each.harnesses)][each.id] for each in entries)
        return {each.id for each in entries}.union(*possible)

    def status(self) -> Json:
        each = {name: read_status(c.database, c.campaign) for name, c in self.catalogs.items()}
        if "" in each:
            return each[""]
        status = combined_status(self.out, each, self.bugs())
        unchecked = (f"In the last run, {gap}." for gap in self._unchecked)
        return status | {"warnings": [*unchecked, *status["warnings"]]}

    def gaps(self) -> list[str]:
        """Says what has gone unchecked."""
        status = self.status()
        return [*self._unchecked, *gaps(status, drained=status["running"])]

    @functools.cached_property
    def _unchecked(self) -> list[str]:
        return (read_fuzz_record(Harnesses(self.out)) or FuzzRecord()).unchecked

    def source_root(self, bugs: Sequence[Bug]) -> Path:
        """Returns the repository of the bugs' files, or else the folder that stands for it."""
        homes = (Harnesses(self.out), Harnesses(self.out.parent))
        records = (read_fuzz_record(home) for home in homes)
        folders = [*(Path(each.source) for each in records if each and each.source), Path.cwd()]
        files = [Path(bug.file) for bug in bugs if bug.file and os.path.isabs(bug.file)]
        roots = [_repository_of(folder) or folder for folder in folders]
        holding = [root for root in roots if any(file.is_relative_to(root) for file in files)]
        repositories = filter(None, (*map(_repository_of, holding), *map(_repository_of, files)))
        return next(repositories, [*holding, *roots][0])


def _repository_of(path: Path) -> Path | None:
    return next((each for each in (path, *path.parents) if os.path.exists(each / ".git")), None)


@contextlib.contextmanager
def findings_in(out: Path, *, trusted: bool = False) -> Iterator[Findings]:
    """Reads each campaign as of one moment, or a check that ends meanwhile would be nowhere."""
    home = Harnesses(Campaign.at(out).out)
    folders = {name: campaign.out for name, campaign in home.campaigns().items()}
    if home.file.is_file() and not folders:
        raise SetupError(f"No harness has run in {out} yet. Start one with `sidecar fuzz`.")
    with contextlib.ExitStack() as stack:
        catalogs = {}
        for name, folder in (folders or {"": out}).items():
            database, campaign = stack.enter_context(opened(folder, trusted=trusted))
            stack.enter_context(database.transaction(writing=False))
            catalogs[name] = Catalog(database, campaign)
        yield Findings(home.out, catalogs)


def status_and_bugs(out: Path, *, trusted: bool = False) -> tuple[Json, list[Bug]]:
    with findings_in(out, trusted=trusted) as found:
        return found.status(), found.bugs()


def locate(out: Path, given: str) -> tuple[Path, str]:
    """Returns the campaign that shows a bug best, and the bug's id there."""
    if not Harnesses(out).file.is_file():
        return out, given
    with findings_in(out) as found:
        bug = found.bug(given)
        return found.catalog_of(bug).campaign.out, bug.id
