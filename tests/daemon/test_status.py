"""The status is of one moment, whatever the daemon stores while it is read."""

import contextlib

import pytest

from sidecar.daemon.status import read_status
from sidecar.model.build import BuildRecord
from sidecar.model.campaign import Campaign
from sidecar.model.work import Input, Lane
from sidecar.store.database import Database
from sidecar.store.owed import OwedLog
from sidecar.store.progress import Progress

pytestmark = pytest.mark.quick


def test_a_pattern_is_never_counted_without_its_owed_check(tmp_path):
    campaign = Campaign.at(tmp_path)
    campaign.store.parent.mkdir(parents=True)
    with (
        contextlib.closing(Database(campaign.store, create=True)) as daemon,
        contextlib.closing(Database(campaign.store, create=False)) as reader,
    ):
        Progress(daemon).put_build(BuildRecord("asan", "t.asan", active=True))
        execute = reader.execute

        def after_a_new_pattern(*question):
            with daemon.transaction():
                daemon.count("patterns", 1)
                OwedLog(daemon).append(Lane.SAVED, [Input(b"x", "queue")])
            return execute(*question)

        reader.execute = after_a_new_pattern
        status = read_status(reader, campaign)
        assert 0 < status["patterns"] == status["backlog"] < Progress(daemon).patterns()
