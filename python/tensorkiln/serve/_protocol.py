"""The routes of the Open Inference Protocol, with Triton's extensions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from starlette.responses import Response

from tensorkiln._core import __version__
from tensorkiln.serve import _inference
from tensorkiln.serve._requests import Endpoint, Limits, body_of, member, only, read_json, reply
from tensorkiln.serve._tensors import config_type, datatype, dims_of

if TYPE_CHECKING:
    from starlette.requests import Request

    from tensorkiln._core import Anchor
    from tensorkiln.serve._catalog import Catalog
    from tensorkiln.serve._model import Model

_EXTENSIONS = ["binary_tensor_data", "model_configuration", "model_repository", "statistics"]
_INDEX = {"ready": member("boolean", default=False)}
# Triton's parameters would let a client send a model of its own.
_LOAD = {"parameters": only({})}
_UNLOAD = {"parameters": only({}, {"unload_dependents": False}, {"unload_dependents": True})}


class Protocol:
    def __init__(self, catalog: Catalog, limits: Limits) -> None:
        self._catalog, self._limits = catalog, limits

    def endpoints(self) -> list[Endpoint]:
        stored = "/v2/repository/models/{name}"
        endpoints = [
            Endpoint("GET", "/v2", "The server's name and extensions", self._server),
            Endpoint("GET", "/health", "Whether the server answers", self._healthy),
            Endpoint("GET", "/v2/health/live", "Whether the server answers", self._healthy),
            Endpoint("GET", "/v2/health/ready", "Whether the server answers", self._healthy),
            Endpoint("GET", "/v2/models/stats", "Every model's statistics", self._statistics),
            Endpoint("POST", "/v2/repository/index", "Lists the models", self._index, _INDEX),
            Endpoint("POST", f"{stored}/load", "Reads a model's folder again", self._load),
            Endpoint("POST", f"{stored}/unload", "Stops serving a model", self._unload),
        ]
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            endpoints += [
                Endpoint("POST", f"{model}/infer", "Runs a model", self._infer, _inference.REQUEST),
                Endpoint("GET", model, "A model's inputs and outputs", self._metadata),
                Endpoint("GET", f"{model}/ready", "Whether a model is loaded", self._ready),
                Endpoint("GET", f"{model}/config", "A model's configuration", self._config),
                Endpoint("GET", f"{model}/stats", "A model's statistics", self._statistics),
            ]
        return endpoints

    def _model(self, request: Request) -> Model:
        names = request.path_params
        return self._catalog.find(request, names["name"], names.get("version"))

    async def _server(self, _: Request) -> Response:
        return reply({"name": "kiln", "version": __version__, "extensions": _EXTENSIONS})

    async def _healthy(self, _: Request) -> Response:
        return Response()

    async def _ready(self, request: Request) -> Response:
        self._model(request)
        return Response()

    async def _infer(self, request: Request) -> Response:
        return await _inference.infer(request, self._model(request), self._limits)

    async def _metadata(self, request: Request) -> Response:
        def describe(anchors: list[Anchor]) -> list[dict[str, Any]]:
            return [{"name": a.name, "datatype": datatype(a), "shape": dims_of(a)} for a in anchors]

        model = self._model(request)
        return reply(
            {
                "name": model.name,
                "versions": [each.version for each in self._catalog.versions(model.name)],
                "platform": "kiln",
                "inputs": describe(model.runner.inputs),
                "outputs": describe(model.package.outputs),
            }
        )

    async def _config(self, request: Request) -> Response:
        def describe(anchor: Anchor) -> dict[str, Any]:
            dims = dims_of(anchor)[1 if model.max_batch_size else 0 :]
            return {"name": anchor.name, "data_type": config_type(anchor), "dims": dims}

        model = self._model(request)
        config = {
            "name": model.name,
            "platform": "kiln",
            "backend": "kiln",
            "max_batch_size": model.max_batch_size,
            "input": [describe(each) | {"optional": each.optional} for each in model.runner.inputs],
            "output": [describe(each) for each in model.package.outputs],
        }
        if model.batching:
            delay = round(model.batching.timeout * 1e6)
            config["dynamic_batching"] = {"max_queue_delay_microseconds": delay}
        return reply(config)

    async def _statistics(self, request: Request) -> Response:
        models = list(self._catalog)
        if names := request.path_params:
            found = self._model(request)
            models = [found] if "version" in names else self._catalog.versions(found.name)
        return reply({"model_stats": [_statistics_of(model) for model in models]})

    async def _index(self, request: Request) -> Response:
        models = [{"name": m.name, "version": m.version, "state": "READY"} for m in self._catalog]
        if not read_json(body_of(request), _INDEX)["ready"]:
            models += [{"name": n, "state": "UNAVAILABLE"} for n in self._catalog.unloaded_names()]
        return reply(models)

    async def _load(self, request: Request) -> Response:
        read_json(body_of(request), _LOAD)
        await self._catalog.load(request.path_params["name"])
        return Response()

    async def _unload(self, request: Request) -> Response:
        read_json(body_of(request), _UNLOAD)
        await self._catalog.unload(request.path_params["name"])
        return Response()


def _statistics_of(model: Model) -> dict[str, Any]:
    def timed(count: int, mean_seconds: float = 0) -> dict[str, int]:
        return {"count": count, "ns": round(count * mean_seconds * 1e9)}

    counts = model.runner.statistics()
    done, whole, waiting = counts.completed, counts.latency.mean, counts.queue_time.mean
    return {
        "name": model.name,
        "version": model.version,
        "inference_count": model.rows,
        "execution_count": counts.runs,
        "inference_stats": {
            "success": timed(done, whole),
            "fail": timed(counts.failed + counts.refused + counts.expired + counts.cancelled),
            "queue": timed(done, waiting),
            "compute_input": timed(done),
            "compute_infer": timed(done, max(whole - waiting, 0)),
            "compute_output": timed(done),
            "cache_hit": timed(0),
            "cache_miss": timed(0),
        },
    }
