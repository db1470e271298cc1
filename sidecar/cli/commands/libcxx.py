"""Builds the libc++ for MSan builds."""

from pathlib import Path

import click

from sidecar.cli.options import libcxx_source_option
from sidecar.cli.terminal import print_line, say
from sidecar.project.libcxx import check_source, ensure


@click.command()
@libcxx_source_option
def libcxx(libcxx_source: Path | None) -> None:
    """Build and cache a libc++ that MSan can see into, and print where it is.

    sidecar-c++ then uses it for MSan builds. `sidecar build` does this by itself.
    """
    if libcxx_source:
        check_source(libcxx_source)
    print_line(str(ensure(libcxx_source, say)))
