"""Spare work in a real daemon."""

import itertools

from support.checking import LIBFUZZER
from support.commands import AS_IF_IDLE
from support.tap import Tap
from support.waiting import wait_for

from sidecar.model.campaign import Campaign


def test_status_tells_how_much_of_the_sample_owed_work_would_have_missed(shell, programs):
    build = programs.build("faults.c", "asan-only", *LIBFUZZER)
    shell.start(*AS_IF_IDLE, "attach", "out", "-w", build, "--publish", "all")
    serials = itertools.count()
    with Tap(Campaign.at(shell.out)) as tap:

        def run_until(first_byte, condition):
            def step():
                for serial in itertools.islice(serials, 3000):
                    tap.run(b"%s%d" % (first_byte if serial % 16 == 0 else b".", serial), [1])
                return (now := shell.status()) and condition(now) and now

            return wait_for(step, "the sample")

        assert run_until(b"H", lambda now: now["sample_crashes"])["sample_missed"] == 0
        status = run_until(b"S", lambda now: now["sample_missed"])
    assert 0 < status["sample_missed"] < 1 and status["builds"][0]["spare_checks"]
    assert "from bugs that no new pattern showed" in shell.sidecar("status", "out").stdout
