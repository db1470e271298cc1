"""Runs one-core trials side by side, each on a core of its own."""

import multiprocessing
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from sidecar.bindings.cpu import usable_cores

Key = TypeVar("Key", bound=tuple[Hashable, ...])
Value = TypeVar("Value")

_work: Callable[..., Any]  # these two are set in each process of the pool
_core: int


def _start(work: Callable[..., Any], free: "multiprocessing.SimpleQueue[int]") -> None:
    global _work, _core
    _work, _core = work, free.get()


def _call(key: tuple[Hashable, ...]) -> Any:
    return _work(_core, *key)


def side_by_side(work: Callable[..., Value], keys: Iterable[Key]) -> dict[Key, Value]:
    """Calls `work(core, *key)` for each key, in order, with the index of a core that is free."""
    context, cores, keys = multiprocessing.get_context("fork"), int(usable_cores()) or 1, list(keys)
    free = context.SimpleQueue()
    for core in range(cores):
        free.put(core)
    with ProcessPoolExecutor(cores, context, _start, (work, free)) as pool:
        return dict(zip(keys, pool.map(_call, keys), strict=True))
