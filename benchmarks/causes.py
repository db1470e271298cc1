"""Listed entries against true causes, which are model-labelled and established by fixing each.

    python -m benchmarks.causes PROGRAM OUT     labels a campaign that exists

`labelling.py` has the method, and `stb_fixes/` the fixes. Whatever is in doubt counts against us:

- A bug that no fix explains adds no cause, and is a second cause in any entry that it shares.
- A bug that two causes reach makes its entry hold two, though no grouping could part them.
- Entries are divided by the causes of the bugs' first inputs. Causes that only later inputs show
  would lower the ratio without having an entry.
"""

import json
import subprocess
import sys
from pathlib import Path

import click

from benchmarks.bench import Bench
from benchmarks.fixing import PROGRAMS, FixedProgram
from benchmarks.labelling import Label, label_bugs
from benchmarks.targets import programs
from benchmarks.trial import Trial
from sidecar.model.errors import SetupError

Entry = list[Label]  # the listed bug, then its symptoms


def _entries(program: FixedProgram, out: Path) -> list[Entry]:
    command = [sys.executable, "-m", "sidecar", "bugs", str(out), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if not done.stdout:
        raise SetupError(f"The bugs of {out} could not be listed: {done.stderr.strip()}")
    entries = [[entry, *entry.get("symptoms", [])] for entry in json.loads(done.stdout)]
    labels = label_bugs(program, [bug for entry in entries for bug in entry], out)
    return [[labels[bug["id"]] for bug in entry] for entry in entries]


def _figures(entries: list[Entry]) -> dict[str, float]:
    bugs = [label for entry in entries for label in entry]
    firsts = {next(iter(label.causes)) for label in bugs if label.causes}
    held = [[set(label.causes) or {label.bug["id"]} for label in entry] for entry in entries]
    return {
        "bugs": len(bugs),
        "entries": len(entries),
        "causes": len({cause for label in bugs for cause in label.causes}),
        "causes of the bugs' first inputs": len(firsts),
        "entries for each of those": len(entries) / max(len(firsts), 1),
        "entries that hold two causes": sum(len(set.union(*each)) > 1 for each in held),
        "entries whose bugs share no cause": sum(not set.intersection(*each) for each in held),
        "bugs that two causes reach": sum(len(label.causes) > 1 for label in bugs),
        "bugs that no fix explains": sum(not label.causes for label in bugs),
    }


def _print(entry: Entry) -> None:
    for index, label in enumerate(entry):
        bug = label.bug
        place = f"{bug['function'] or '?'}:{bug['line'] or '?'}"
        causes = ", ".join(f"{cause} ({inputs})" for cause, inputs in label.causes.items())
        mark = "+" if index else " "
        print(f"  {mark} {bug['id']}  {bug['kind']:27} {place:38} {causes or 'UNEXPLAINED'}")
        for doubt in label.doubts:
            print(f"        {doubt}")


def measure(bench: Bench) -> None:
    for name in bench.targets or PROGRAMS:
        if name not in PROGRAMS:
            raise SetupError(f"{name} has no fixes. Choose from {', '.join(PROGRAMS)}.")
        target, trials = programs(bench.work)[name], []
        target.prepare("afl", "asan", "origins")
        with FixedProgram(bench.work, name) as program:
            for seed in bench.long_trials:
                with bench.scratch() as folder:
                    trial = Trial(bench, target, seed, ("-V", bench.seconds))
                    trial.ours(folder / "out", msan="origins")
                    entries = _entries(program, folder / "out")
                trials.append(_figures(entries))
                for entry in entries:
                    causes = {cause for label in entry for cause in label.causes}
                    if len(causes) > 1 or any(label.doubts for label in entry):
                        _print(entry)
        for what in trials[0]:
            bench.report(f"{name}: {what}", [figures[what] for figures in trials], ".3g")


@click.command()
@click.argument("name", metavar="PROGRAM", type=click.Choice(PROGRAMS))
@click.argument("out", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--work",
    type=click.Path(path_type=Path),
    default="build/benchmarks",
    show_default=True,
    help="Where builds are kept.",
)
def main(name: str, out: Path, work: Path) -> None:
    """Print each entry of the campaign OUT with its bugs and their model-labelled causes."""
    try:
        with FixedProgram(work.resolve(), name) as program:
            entries = _entries(program, out)
    except SetupError as error:
        raise click.ClickException(str(error)) from error
    print("Entries, with symptoms after a +, and each cause's count of labelled inputs:")
    for entry in entries:
        _print(entry)
    print("\nCauses, model-labelled:")
    for cause, what in program.causes.items():
        if shown := sum(any(cause in label.causes for label in entry) for entry in entries):
            print(f"  {cause:24} in {shown:2}  {what}")
    print()
    for what, value in _figures(entries).items():
        print(f"  {what:36} {value:.3g}")


if __name__ == "__main__":
    main()
