"""Runs checks for the boxes of a fleet."""

import contextlib
import signal
import threading
from pathlib import Path
from typing import Any

import click

from sidecar.cli.options import WithTargetArguments, broker_option, path_option, worker_options
from sidecar.cli.settings import scratch_settings
from sidecar.daemon import logs
from sidecar.fleet.address import Address
from sidecar.model.errors import SetupError
from sidecar.plugins import engine_for


@click.command(cls=WithTargetArguments)
@broker_option
@path_option("--config FILE", "Take settings from this TOML file.")
@worker_options
def worker(config: Path | None, **flags: Any) -> None:
    """Lend this machine's cores to the boxes of a fleet that have the same builds.

    ARGS are the target's arguments, as the boxes have them. A harness needs none, and nor does a
    target that takes only its input.
    """
    with scratch_settings({**flags, "leaks": "queue"}, config) as settings:
        if not settings.broker:
            raise SetupError("A worker needs a broker. Name one, as in: --broker redis://host")
        address = Address(settings.broker)
        from sidecar.fleet.broker import Broker  # now that its library is known to be there
        from sidecar.fleet.worker import Worker

        logs.configure()
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:
                signal.signal(number, lambda *_: stopping.set())
        with contextlib.closing(Broker(address)) as broker:
            Worker(broker, settings, engine_for, stopping).serve()
