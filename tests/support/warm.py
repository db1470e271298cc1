"""Forks real daemons from a process that has done the slow part of their start-up: the imports,
and reading the builds that are its arguments.

It reads one JSON object for each daemon, and answers with its pid and later its exit status. The
daemon kills itself outright at the `countdown`-th step in one of the files `places`, counted from
when it enters the function `after`. A step is a return, or the start or end of a call into C.
"""

import functools
import gc
import json
import os
import signal
import sys
import threading
from pathlib import Path

import sidecar.cli.commands.attach
import sidecar.cli.main
from sidecar.execute import builds


def _arm(places, after, countdown):
    armed = not after

    def count(frame, event, _):
        nonlocal armed, countdown
        armed = armed or frame.f_code.co_qualname == after
        if armed and event != "call" and frame.f_code.co_filename.endswith(places):
            countdown -= 1
            if not countdown:
                os.kill(os.getpid(), signal.SIGKILL)

    threading.setprofile(count)
    sys.setprofile(count)


def _become_daemon(words, log, places=(), after=None, countdown=0):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
    os.dup2(1, 2)
    sys.argv = ["sidecar", *words]
    if places:
        _arm(tuple(places), after, countdown)
    sidecar.cli.main.main()


if __name__ == "__main__":
    builds.Elf = functools.cache(builds.Elf)
    builds.inspect_binary = functools.cache(builds.inspect_binary)
    for path in sys.argv[1:]:
        builds.runtime_addresses(builds.inspect_build(Path(path)))
    gc.freeze()
    for line in sys.stdin:
        if not (pid := os.fork()):
            _become_daemon(**json.loads(line))
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
