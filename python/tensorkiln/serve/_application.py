"""Puts the routes together."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from starlette.routing import Route, Router, request_response

from tensorkiln import _core
from tensorkiln.serve import _openapi
from tensorkiln.serve._answers import Writer
from tensorkiln.serve._catalog import Catalog
from tensorkiln.serve._completions import Completions, chat_template
from tensorkiln.serve._embeddings import Embeddings
from tensorkiln.serve._encoder import Embedder, Ranker
from tensorkiln.serve._gate import Gate
from tensorkiln.serve._metrics import Metrics
from tensorkiln.serve._model import Model, open_package
from tensorkiln.serve._protocol import Protocol
from tensorkiln.serve._repository import Repository
from tensorkiln.serve._requests import Endpoint, Limits, Refusal

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Mapping, Sequence

    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.types import ASGIApp

    _Source = _core.Package | str | os.PathLike[str]

#: What the routes for text need of a model.
PARTS = (Embedder, Ranker, Writer, chat_template)


def application(
    *models: str | os.PathLike[str],
    named: Mapping[str, _Source] | None = None,
    repository: str | os.PathLike[str] | None = None,
    api_key: str | None = None,
    any_host: bool = False,
    limits: Limits | None = None,
    **runner_options: Any,
) -> ASGIApp:
    """Loads the models, and gives the application that `kiln serve` runs.

    Args:
        models: Packages, ONNX files or folders. Each is named after its stem or its folder.
        named: More of them, by name.
        repository: The folder of a Triton model repository.
        api_key: What clients must send as a bearer token.
        any_host: With no key, it answers requests for hosts other than localhost too.
        runner_options: For each model's `Runner`.

    Raises:
        Error: A model cannot be loaded.
    """

    def load(name: str, source: _Source) -> Model:
        if not isinstance(source, _core.Package):
            source = open_package(Path(source), runner_options.get("plugins"))
        return Model(name, source, runner_options)

    sources = [*((name_of(path), path) for path in models), *(named or {}).items()]
    stored = None if repository is None else Repository(Path(repository), runner_options)
    catalog = Catalog([load(*source) for source in sources], stored, PARTS)
    return routed(catalog, limits or Limits(), api_key, any_host)


def name_of(model: str | os.PathLike[str]) -> str:
    path = Path(os.path.abspath(model))
    return os.fsencode(path.name if path.is_dir() else path.stem).decode(errors="replace")


def routed(
    catalog: Catalog,
    limits: Limits,
    api_key: str | None,
    any_host: bool,
    other_paths: Callable[[Request], Awaitable[Response]] | None = None,
) -> ASGIApp:
    metrics = Metrics(catalog)
    groups: Sequence[Embeddings | Completions | Protocol] = [
        group(catalog, limits) for group in (Embeddings, Completions, Protocol)
    ]
    endpoints = [endpoint for group in groups for endpoint in group.endpoints()]
    endpoints.append(Endpoint("GET", "/metrics", "Metrics for Prometheus", metrics.show))
    endpoints += _openapi.describing(list(endpoints), bool(api_key))
    routes = [Route(each.path, each.handle, methods=[each.method]) for each in endpoints]
    router = Router(routes, False, request_response(other_paths or _no_route))
    return Gate(router, metrics, limits, api_key, any_host)


async def _no_route(_: Request) -> Response:
    raise Refusal("there is no such route; /docs lists them", 404)
