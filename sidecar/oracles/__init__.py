"""The sanitizers. Each module here but `base` describes one. Nothing else lists them.

sidecar-cc imports this package for each file that it compiles, so it imports little itself.
"""

import importlib
import os

from sidecar.oracles.base import NO_SANITIZER, Oracle

_FOUND: list[Oracle] = [
    importlib.import_module(f"{__name__}.{file[:-3]}").ORACLE
    for file in os.listdir(os.path.dirname(__file__))
    if file.endswith(".py") and not file.startswith(("_", ".", "base."))
]
ORACLES = {oracle.name: oracle for oracle in sorted(_FOUND, key=lambda oracle: oracle.rank)}


def oracle_named(name: str) -> Oracle:
    """Returns the sanitizer that made a report, which for the fuzzed binary's is none."""
    return ORACLES.get(name, NO_SANITIZER)
