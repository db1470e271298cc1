"""What `status` and `bugs` show with --broker."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
from pydantic import SecretStr
from rich.console import Group, RenderableType
from rich.text import Text

from sidecar.cli.terminal import console, plain, print_json, say
from sidecar.cli.views import bug_rows, funnel, left, right, shared_work, table_of, warnings, whole
from sidecar.fleet.address import Address
from sidecar.model.errors import SetupError
from sidecar.report.describe import labelled
from sidecar.store.facts import Json

if TYPE_CHECKING:
    from sidecar.fleet.view import View


def require_one(out: Path | None, broker: str | None, campaign: str | None) -> None:
    if out is None and broker is None:
        raise click.UsageError("Give OUT, or --broker for a whole fleet.")
    if campaign and broker is None:
        raise click.UsageError("--campaign chooses among those of a fleet, and needs --broker.")


@contextlib.contextmanager
def viewing(url: str, campaign: str | None) -> Iterator["View"]:
    address = Address(SecretStr(url))
    from sidecar.fleet.broker import Broker  # now that its library is known to be there
    from sidecar.fleet.view import View

    with contextlib.closing(Broker(address)) as broker, broker.talking():
        yield View(broker, campaign)


def fleet_screen(status: Json) -> Group:
    numbers = ("checked", "skipped", "backlog")
    boxes = table_of(left("box"), left("campaign"), whole("state"), *map(right, numbers))
    for box in status["boxes"]:
        state = "running" if box["running"] else "stopped"
        counts = (f"{box[key]:,}" for key in numbers)
        boxes.add_row(plain(box["name"]), plain(box["campaign"]), state, *counts)
    workers = table_of(left("worker"), left("builds"), right("jobs"), right("checks"))
    for each in status["workers"]:
        builds = plain(" ".join(dict.fromkeys(build["name"] for build in each["builds"])))
        workers.add_row(plain(each["name"]), builds, f"{each['jobs']}", f"{each['checks']:,}")
    parts: list[RenderableType] = [plain(status["broker"], "bold"), "", funnel(status)]
    parts += (shared_work(status), *warnings(status))
    parts += ("", boxes if status["boxes"] else "No box has joined.")
    parts += ("", workers if status["workers"] else Text("No workers.", "dim"))
    return Group(*parts)


def fleet_bug(every: Sequence[Json], given: str) -> list[Json]:
    """Finds a bug by the start of its id, in each campaign that has it."""
    found = [bug for bug in every if bug["id"].startswith(given.lower())]
    if len({bug["id"] for bug in found}) != 1:
        how_many = "more than one bug" if found else "no bug"
        raise SetupError(
            f"The fleet has {how_many} with the id {given}. `sidecar bugs --broker URL` lists them."
        )
    return found


def print_fleet_bugs(view: "View", bug_id: str | None, as_json: bool) -> None:
    found = view.bugs() if bug_id is None else view.every_bug()
    for warning in view.warnings:
        say(warning)
    if bug_id is not None:
        found = fleet_bug(found, bug_id)
    if as_json:
        print_json(found)
    elif bug_id is not None:
        bug = found[0]
        place = ":".join(str(part) for part in (bug["file"], bug["line"]) if part)
        lines = [
            ("Bug", f"{bug['id']}  {bug['kind']} in {bug['function']}"),
            ("What", bug["summary"]),
            ("Where", place or "unknown"),
            ("State", bug["state"]),
            *([("Symptom of", f"{bug['cause']}. {bug['why']}")] if bug["cause"] else []),
            *(("Symptom", f"{s['id']}  {s['kind']}. {s['why']}") for s in bug["symptoms"]),
            *(("Box", box) for each in found for box in each["boxes"]),
            ("Input", bug["input"]),
            *(("Report", report) for report in bug["reports"]),
        ]
        print(labelled(lines))
    elif found:
        console().print(bug_rows(found))
    else:
        print("No bugs so far.")
