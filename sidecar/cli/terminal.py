"""Printing. Foreign text reaches the terminal only through `plain`, and never as markup."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.console import Console
from rich.text import Text

from sidecar.model.text import printable


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 1000  # no wrapping into a pipe or a file
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def plain(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style)


def say(message: str) -> None:
    print(f"sidecar: {printable(message)}", file=sys.stderr, flush=True)


def print_line(text: str) -> None:
    print(printable(text), flush=True)


def print_bold(text: str) -> None:
    console().print(plain(text, "bold"))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def shown(path: Path) -> str:
    """Returns the path, relative to the working directory if it lies inside."""
    with contextlib.suppress(ValueError, OSError):
        return str(path.relative_to(Path.cwd()))
    return str(path)


@contextlib.contextmanager
def spinner(text: str) -> Iterator[Callable[[str], None]]:
    """Shows a spinner, on a terminal only. Yields a function that changes its text."""
    screen = console(stderr=True)
    if not screen.is_terminal:
        yield lambda _: None
        return
    with screen.status(text) as status:
        yield lambda new: status.update(Text(new))


@contextlib.contextmanager
def progress(text: str) -> Iterator[Callable[[str], None]]:
    """Shows a spinner, or without a terminal a plain line now and then: soon, and ever more
    rarely. Yields a function that changes the text."""
    if console(stderr=True).is_terminal:
        with spinner(text) as tell:
            yield tell
        return
    say(text)
    pause = 1.0
    due = time.monotonic() + pause

    def tell_now_and_then(new: str) -> None:
        nonlocal due, pause
        if time.monotonic() >= due:
            say(new)
            pause = min(2 * pause, 15)
            due = time.monotonic() + pause

    yield tell_now_and_then
