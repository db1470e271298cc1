"""The daemon that `sidecar run` starts. Its orders come as JSON on standard input, and it answers
on standard output, with nothing once it is ready or else with what went wrong."""

import json
import os
import signal
import sys

import structlog

from sidecar import plugins
from sidecar.daemon import logs
from sidecar.daemon.lock import AlreadyRunning
from sidecar.daemon.wiring import started
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.model.settings import Settings
from sidecar.model.target import Target

log = structlog.get_logger()


def main() -> int:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # the client may have blocked some
    orders = json.load(sys.stdin)
    settings = Settings(**orders["settings"])
    logs.configure(Campaign.at(settings.out).log)
    try:
        target = Target.from_json(orders["target"])
        with started(settings, plugins, target, for_clients=True) as daemon:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os.dup2(1, 2)
            daemon.serve()
    except AlreadyRunning:
        return 0  # the client will find the other one
    except SetupError as error:
        log.error(str(error))
        sys.stdout.buffer.write(os.fsencode(str(error)))
        return 2
    except Exception:
        log.error("internal error", exc_info=True)
        raise
    return 0


if __name__ == "__main__":
    sys.exit(main())
