"""Which sightings of a known fault are confirmed."""

from collections import Counter

from sidecar.check.known import Known, Way
from sidecar.model.crash import Fault, Report, Signature
from sidecar.model.work import Input
from sidecar.triage.crash import TriagedCrash


def test_a_new_direct_caller_is_confirmed_however_many_ways_the_others_have():
    report = Report("asan", "SEGV", "", (), "")
    crash = TriagedCrash(report, Signature("memory", "1", None, "f", None, None))
    known = Known(Fault(crash.signature, report, Input(b"", ""), 1, 1, "low", ""), 0, Counter())

    def is_confirmed(*callers):
        return known.sight(crash, Way(callers, crash.key), is_first=True)

    assert sum(is_confirmed("a+1", f"main+{line}") for line in range(200)) == 32
    assert [is_confirmed("b+1", "main+1") for _ in range(2)] == [True, False]
