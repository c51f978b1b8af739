"""Prometheus metrics. Their labels are the server's own names, and never a client's text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from starlette.responses import Response

if TYPE_CHECKING:
    from collections.abc import Iterator

    from prometheus_client import Metric
    from starlette.requests import Request
    from starlette.types import Scope

    from tensorkiln.serve._catalog import Catalog

_SECONDS = [scale * 10.0**power for power in range(-3, 2) for scale in (1, 2.5, 5)]


class Metrics(Collector):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._registry = registry = CollectorRegistry()
        labels = ["route", "model"]
        self._requests = Counter(
            "kiln_requests", "Requests that have ended", [*labels, "status"], registry=registry
        )
        self._seconds = Histogram(
            "kiln_request_seconds", "Of successes", labels, buckets=_SECONDS, registry=registry
        )
        self.in_progress = Gauge("kiln_requests_in_progress", "With this one", registry=registry)
        ProcessCollector(registry=registry)
        registry.register(self)

    def count(self, scope: Scope, status: int, seconds: float) -> None:
        labels = getattr(scope.get("route"), "path", ""), scope.get("kiln.model", "")
        self._requests.labels(*labels, status).inc()
        if status == 200:
            self._seconds.labels(*labels).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        labels = ["model", "version"]
        runs = CounterMetricFamily("kiln_runs", "A batch is one run", labels=labels)
        waiting = GaugeMetricFamily("kiln_queue_size", "Requests that wait to run", labels=labels)
        read = CounterMetricFamily("kiln_prompt_tokens", "Tokens of texts given", labels=labels)
        made = CounterMetricFamily("kiln_generated_tokens", "Tokens made", labels=labels)
        for model in self._catalog:
            statistics, names = model.runner.statistics(), [model.name, model.version]
            runs.add_metric(names, statistics.runs)
            waiting.add_metric(names, statistics.waiting)
            read.add_metric(names, model.prompt_tokens)
            made.add_metric(names, model.generated_tokens)
        yield from (runs, waiting, read, made)

    async def show(self, request: Request) -> Response:
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), headers={"content-type": media_type})
