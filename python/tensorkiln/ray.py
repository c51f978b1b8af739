"""Runs packages on a Ray cluster, which does the scheduling, the transport and the restarts.

It needs the extra `tensorkiln[ray]`. A package travels through Ray's object store, so the machines
need no shared files, but plugins must be installed on each.
"""

from __future__ import annotations

import json
import tempfile
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import ray

from tensorkiln import _core
from tensorkiln._runner import Runner

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from numpy.typing import NDArray
    from ray.data import Dataset
    from ray.serve import Application
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.types import Receive, Scope, Send

    _Source = _core.Package | str | PathLike[str] | Sequence[str | PathLike[str]]

__all__ = ["PartitionedRunner", "application", "predict"]


def predict(
    dataset: Dataset,
    package: _Source,
    *,
    batch_size: int = 32,
    workers: int = 1,
    threads: int = 1,
    runner_options: Mapping[str, Any] | None = None,
    **map_options: Any,
) -> Dataset:
    """Runs the model on each row, and replaces the columns of its inputs by those of its outputs.

    Each input and output has the batch as its first axis. Other columns are kept. If a worker dies,
    Ray gives its rows to another.

    Args:
        threads: The cores that each of the `workers` reserves and uses.
        runner_options: For each worker's `Runner`, such as `plugins`.
        map_options: For `Dataset.map_batches`.
    """
    whole = _load(package)
    return dataset.map_batches(
        _BatchWorker,
        fn_constructor_args=(_Shipment(whole, threads, runner_options),),
        batch_size=batch_size,
        batch_format="numpy",
        compute=ray.data.ActorPoolStrategy(size=workers),
        **{"num_cpus": threads, "num_gpus": _gpus_of(whole), **map_options},
    )


def application(
    package: _Source,
    *,
    threads: int = 1,
    runner_options: Mapping[str, Any] | None = None,
    api_key: str | None = None,
    **deployment_options: Any,
) -> Application:
    """A deployment for `serve.run`.

    Its handle has `run(feeds)`. Over HTTP it has the routes of `kiln serve`, and on any other path
    takes and gives a JSON object of nested lists by name. The model is named after its file, or
    "model" if it has none.

    Args:
        threads: The cores that each replica reserves and uses.
        runner_options: For each replica's `Runner`, such as `batching`.
        api_key: What HTTP clients must send as a bearer token.
        deployment_options: For `serve.deployment`, such as `num_replicas`.
    """
    from ray import serve

    from tensorkiln.serve import Limits
    from tensorkiln.serve._application import name_of

    whole = _load(package)
    options = {"name": "kiln", "max_ongoing_requests": Limits().max_requests, **deployment_options}
    options["ray_actor_options"] = {
        "num_cpus": threads,
        "num_gpus": _gpus_of(whole),
        **options.get("ray_actor_options", {}),
    }
    name = name_of(package) if isinstance(package, str | PathLike) else "model"
    deployment = serve.deployment(**options)(_Server)
    return deployment.bind(_Shipment(whole, threads, runner_options), name, api_key)


class PartitionedRunner:
    """Runs each partition of a package in an actor that loads only its own weights.

    Each actor reserves its partition's memory, so Ray spreads them over as many machines as they
    need. Values go from actor to actor, and successive requests overlap.
    """

    def __init__(
        self,
        package: _Source,
        *,
        threads: int = 1,
        runner_options: Mapping[str, Any] | None = None,
        timeout: float | None = 300,
        **actor_options: Any,
    ) -> None:
        """Waits until every actor has loaded its partition.

        Args:
            threads: The cores that each actor reserves and uses.
            runner_options: For each actor's `Runner`, such as `plugins`.
            timeout: How many seconds the cluster has to find room.
            actor_options: For `ray.remote`.
        """
        whole = _load(package)
        self._inputs = [anchor.name for anchor in whole.inputs]
        self._outputs = [anchor.name for anchor in whole.outputs]
        self._stages: list[tuple[Any, list[str], list[str]]] = []
        # An actor that restarts needs its package to be in the object store still.
        self._shipments: list[_Shipment] = []
        for partition in whole.partitions:
            if partition.copy_of is not None:
                continue
            part = whole.extract_partition(partition.name)
            options = {
                "num_cpus": threads,
                "num_gpus": _gpus_of(part),
                "memory": partition.memory_bytes,
                "max_restarts": -1,
                "max_task_retries": -1,
                **actor_options,
            }
            self._shipments.append(_Shipment(part, threads, runner_options))
            actor = ray.remote(**options)(_Stage).remote(self._shipments[-1])
            inputs, outputs = ([a.name for a in anchors] for anchors in (part.inputs, part.outputs))
            self._stages.append((actor, inputs, outputs))
        try:
            self.nodes: list[str] = ray.get(
                [actor.node.remote() for actor, _, _ in self._stages], timeout=timeout
            )
            """The id of the node that each partition started on."""
        except ray.exceptions.GetTimeoutError:
            self.close()
            sizes = ", ".join(f"'{p.name}' needs {p.memory_bytes} bytes" for p in whole.partitions)
            raise _core.Error(f"the cluster found no room within {timeout} s: {sizes}") from None

    def submit(self, feeds: Mapping[str, Any]) -> dict[str, ray.ObjectRef[Any]]:
        """Starts a request, and gives a reference to each output."""
        if not self._stages:
            raise _core.Error("the runner is closed")
        if set(feeds) != set(self._inputs):
            raise _core.Error(f"the inputs are {sorted(feeds)}, but the model's are {self._inputs}")
        values = {name: ray.put(value) for name, value in feeds.items()}
        for actor, inputs, outputs in self._stages:
            # The extra result makes Ray return a list, however many outputs there are.
            call = actor.run.options(num_returns=len(outputs) + 1)
            values.update(zip(outputs, call.remote(*map(values.get, inputs)), strict=False))
        return {name: values[name] for name in self._outputs}

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """Gives the outputs by name. Arrays may be read-only views of the object store."""
        references = self.submit(feeds)
        return dict(zip(references, ray.get(list(references.values())), strict=True))

    def close(self) -> None:
        """Ends the actors."""
        while self._stages:
            ray.kill(self._stages.pop()[0])
        self._shipments.clear()


def _load(source: _Source) -> _core.Package:
    return source if isinstance(source, _core.Package) else _core.Package.load(source)


def _gpus_of(package: _core.Package) -> int:
    hosts = _core.host_backends()
    return len({part.device for part in package.partitions if part.backend not in hosts})


class _Shipment:
    """A package in the object store, and how to run it."""

    def __init__(
        self, package: _core.Package, threads: int, options: Mapping[str, Any] | None
    ) -> None:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "package.kiln"
            # A worker sees only the GPUs that it reserved, and numbers them from 0.
            package.on_gpus(range(_gpus_of(package))).save(file)
            self._contents = ray.put(np.asarray(np.memmap(file, np.uint8, "r")))
        self.options = {"threads": threads, **(options or {})}

    def load(self) -> _core.Package:
        # The package's mapping outlives the file's name.
        with tempfile.NamedTemporaryFile(suffix=".kiln") as file:
            file.write(ray.get(self._contents).data)
            file.flush()
            return _core.Package.load(file.name)

    def open(self) -> Runner:
        return Runner(self.load(), **self.options)


class _BatchWorker:
    def __init__(self, shipment: _Shipment) -> None:
        self._runner = shipment.open()
        self._inputs = {anchor.name for anchor in self._runner.inputs}

    def __call__(self, batch: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        feeds = {name: column for name, column in batch.items() if name in self._inputs}
        kept = {name: column for name, column in batch.items() if name not in self._inputs}
        outputs = self._runner.run(feeds)
        rows = len(next(iter(batch.values())))
        for name, output in outputs.items():
            if name in kept:
                raise _core.Error(f"output '{name}' would overwrite the column of that name")
            if np.shape(output)[:1] != (rows,):
                raise _core.Error(f"output '{name}' has shape {np.shape(output)} for {rows} rows")
        return kept | outputs


class _Server:
    def __init__(self, shipment: _Shipment, name: str, api_key: str | None) -> None:
        from tensorkiln.serve import Limits
        from tensorkiln.serve._application import PARTS, routed
        from tensorkiln.serve._catalog import Catalog
        from tensorkiln.serve._model import Model

        self._model = Model(name, shipment.load(), shipment.options)
        self._dtypes = {anchor.name: anchor.dtype for anchor in self._model.runner.inputs}
        catalog = Catalog([self._model], None, PARTS)
        self._application = routed(catalog, Limits(), api_key, True, self._run_lists)

    async def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        return await self._model.run(feeds)

    async def __call__(self, request: Request) -> Response:
        from starlette.responses import Response

        application = self._application

        # Ray calls a response as an application of its own.
        class Mounted(Response):
            async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
                await application(request.scope, request.receive, send)

        return Mounted()

    async def _run_lists(self, request: Request) -> Response:
        from starlette.responses import Response

        from tensorkiln.serve._requests import body_of

        try:
            body = json.loads(body_of(request))
            if not isinstance(body, dict):
                raise _core.Error("the body must be a JSON object of inputs by name")
            feeds = {name: self._array(name, body[name]) for name in body}
        except (ValueError, RecursionError) as error:
            raise _core.Error(str(error)) from None
        text = json.dumps(await self.run(feeds), default=np.ndarray.tolist)
        return Response(text, media_type="application/json")

    def _array(self, name: str, lists: object) -> NDArray[Any]:
        """Numbers take the input's type if that changes none, but for rounding a float."""
        given = np.asarray(lists)
        dtype = self._dtypes.get(name, "string")
        if dtype == "string" or given.dtype.kind not in "biuf":
            return given
        converted = given.astype(dtype)
        if converted.dtype.kind != "f" and not np.array_equal(converted, given):
            raise _core.Error(f"input '{name}' has a number that is not a value of {dtype}")
        return converted


class _Stage:
    def __init__(self, shipment: _Shipment) -> None:
        self._runner = shipment.open()
        self._inputs = [anchor.name for anchor in self._runner.inputs]

    def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    def run(self, *inputs: Any) -> list[Any]:
        return [*self._runner.run(dict(zip(self._inputs, inputs, strict=True))).values(), None]
