"""Printing. Foreign text reaches the terminal only through `plain`, and never as markup."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.console import Console
from rich.text import Text

from sidecar.model.text import printable


def console(*, stderr: bool = False) -> Console:
    """Into a pipe or a file, lines are not wrapped."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 1000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def plain(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style)


def say(message: str) -> None:
    print(f"sidecar: {printable(message)}", file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def shown(path: Path) -> str:
    """Relative to the working directory, if it lies inside."""
    with contextlib.suppress(ValueError, OSError):
        return str(path.relative_to(Path.cwd()))
    return str(path)


@contextlib.contextmanager
def spinner(text: str) -> Iterator[Callable[[str], None]]:
    """Gives a function that changes the text. Only a terminal shows it."""
    screen = console(stderr=True)
    if not screen.is_terminal:
        yield lambda _: None
        return
    with screen.status(text) as status:
        yield status.update
