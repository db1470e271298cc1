"""A script that runs a user's AFL++ post-processors, in a process of its own. Internal.

It reads JSON: `libraries`, Python `modules`, and `inputs` in hex. For each input it answers with
what the chain makes of it, and whether a second pass leaves that alone. It imports nothing of ours,
so that it starts quickly.
"""

import ctypes
import importlib
import json
import os
import sys
from collections.abc import Callable

Step = Callable[[bytes], bytes]
_STATE = ctypes.create_string_buffer(16 << 20)  # stands in for afl-fuzz's, which few look into


def _from_library(path: str) -> Step:
    library, pointer = ctypes.CDLL(path, os.RTLD_LAZY), ctypes.c_void_p
    library.afl_custom_init.restype = pointer
    library.afl_custom_post_process.restype = ctypes.c_size_t
    own = pointer(library.afl_custom_init(_STATE, 0))

    def step(data: bytes) -> bytes:
        buffer, result = ctypes.create_string_buffer(data, len(data) + (1 << 20)), pointer()
        size = ctypes.c_size_t(len(data))
        made = library.afl_custom_post_process(own, buffer, size, ctypes.byref(result))
        return ctypes.string_at(result, made) if result and made else b""

    return step


def _from_module(name: str) -> Step:
    module = importlib.import_module(name)
    if not hasattr(module, "post_process"):
        return lambda data: data
    getattr(module, "init", lambda _: None)(0)
    return lambda data: bytes(module.post_process(bytearray(data)))


def main() -> None:
    orders, answer = json.load(sys.stdin), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a post-processor may print
    steps = [*map(_from_library, orders["libraries"]), *map(_from_module, orders["modules"])]

    def chain(data: bytes) -> bytes:
        for step in steps:
            data = step(data) if data else data
        return data

    once = [chain(bytes.fromhex(text)) for text in orders["inputs"]]
    with answer:
        json.dump([(data.hex(), chain(data) == data) for data in once], answer)


if __name__ == "__main__":
    main()
