"""Serves `sidecar status` to Prometheus. Each request reads the store for itself, in a thread of
its own, so no scraper can hold up the daemon."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import structlog
from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sidecar.daemon.status import read_status
from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.model.text import printable
from sidecar.store.database import Database

# By their fields in `status --json`. A name that ends in _total is a counter.
_OF_CAMPAIGN = {
    "executions": ("executions_total", "Executions that the taps saw"),
    "patterns": ("patterns", "Distinct patterns"),
    "backlog": ("backlog", "Owed inputs on the build that is furthest behind"),
    "backlog_cpu_seconds": ("backlog_cpu_seconds", "CPU time that the owed checks need"),
    "lost": ("lost", "New patterns that a full ring dropped, and that have not come again"),
    "refused": ("refused_total", "New patterns that found the owed log full"),
    "oversize": ("oversize_total", "Inputs past the size limits"),
    "shed": ("shed_total", "Spare work that was not done"),
}
_OF_BUILD = {
    "checks": ("build_checks_total", "Inputs checked"),
    "cpu_seconds": ("build_cpu_seconds_total", "CPU time of the checks"),
    "backlog": ("build_backlog", "Owed inputs"),
    "timeouts": ("build_timeouts_total", "Checks that ran out of time"),
    "out_of_memory": ("build_out_of_memory_total", "Checks that ran out of memory"),
    "suspects": ("build_suspects", "Owed inputs that ran long, and wait for the whole time"),
    "doubt": ("build_in_doubt", "1 if its checks may prove nothing"),
    "suspended": ("build_suspended", "1 if the build is suspended"),
}
_OF_FUZZER = {
    "executions": ("fuzzer_executions_total", "Executions that its tap saw"),
    "running": ("fuzzer_running", "1 if the fuzzer runs"),
    "tapped": ("fuzzer_tapped", "1 if the fuzzer is tapped"),
}

log = structlog.get_logger()


def _family(name: str, text: str, label: str | None, values: Mapping[str, Any]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"sidecar_{name}", text, labels=[label] if label else [])
    for key, value in values.items():
        number = value if isinstance(value, int | float) else bool(value)
        family.add_metric([printable(key)] if label else [], number)
    return family


class _StatusCollector(Collector):
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign

    def collect(self) -> Iterator[Metric]:
        with contextlib.closing(
            Database(self._campaign.store, create=False, trusted=True)
        ) as store:
            status = read_status(store, self._campaign)
        for field, (name, text) in _OF_CAMPAIGN.items():
            yield _family(name, text, None, {"": status[field]})
        for label, table in (("build", _OF_BUILD), ("fuzzer", _OF_FUZZER)):
            for field, (name, text) in table.items():
                yield _family(name, text, label, {e["name"]: e[field] for e in status[f"{label}s"]})
        yield _family("bugs", "Bugs", "state", status["bugs_by_state"])
        yield _family(
            "warnings", "Warnings in `sidecar status`", None, {"": len(status["warnings"])}
        )


class MetricsServer:
    def __init__(self, campaign: Campaign, host: str, port: int) -> None:
        registry = CollectorRegistry()
        registry.register(_StatusCollector(campaign))
        ProcessCollector(registry=registry)
        try:
            self._server, _ = start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            raise SetupError(
                f"Metrics cannot be served on {host}:{port} ({error}). Choose another address."
            ) from error
        self._server.RequestHandlerClass.timeout = 30  # type: ignore[attr-defined]
        log.info("serving metrics", host=host, port=self._server.server_port)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
