"""The models that are served, by name and version."""

from __future__ import annotations

import asyncio
import contextlib
from typing import TYPE_CHECKING

from tensorkiln._core import Error
from tensorkiln.serve._requests import Refusal, shown

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from starlette.requests import Request

    from tensorkiln.serve._model import Model
    from tensorkiln.serve._repository import Repository


class Catalog:
    """A request keeps the model that it found, so replacing one drops no request."""

    def __init__(
        self,
        models: Sequence[Model],
        repository: Repository | None,
        parts: Sequence[Callable[[Model], object]],
    ) -> None:
        """Each model gets those of the `parts` that suit it as it loads."""
        self._repository, self._parts = repository, parts
        self._loading = asyncio.Lock()
        #: The versions ascend.
        self._versions: dict[str, list[Model]] = {}
        names = [model.name for model in models] + self._stored_names()
        for name in {name for name in names if names.count(name) > 1}:
            raise Error(f"two models are named '{name}'; rename the file or folder of one")
        for model in models:
            self._versions[model.name] = [self._prepared(model)]
        for name in self._stored_names():
            self._versions[name] = self._read(name)

    def __iter__(self) -> Iterator[Model]:
        return (model for versions in list(self._versions.values()) for model in versions)

    def versions(self, name: str) -> list[Model]:
        if name not in self._versions:
            known = ", ".join(f"'{each}'" for each in self._versions) or "none"
            raise Refusal(f"there is no model {shown(name)}; the server has {known}", 404)
        return self._versions[name]

    def find(self, request: Request, name: str | None, version: str | None = None) -> Model:
        """With no name, the only model. With no version, the latest."""
        if name is None and len(self._versions) != 1:
            raise Refusal("the request needs 'model'")
        versions = self.versions(next(iter(self._versions)) if name is None else name)
        request.scope["kiln.model"] = versions[0].name
        for model in reversed(versions):
            if version in (None, model.version):
                return model
        raise Refusal(f"model '{name}' has no version {shown(version)}", 404)

    def unloaded_names(self) -> list[str]:
        return [name for name in self._stored_names() if name not in self._versions]

    async def load(self, name: str) -> None:
        """If it fails, the versions that were loaded stay."""
        async with self._loading:
            self._require_stored(name)
            reading = asyncio.ensure_future(asyncio.to_thread(self._read, name))
            # A thread cannot be cancelled, and the lock must cover it.
            while not reading.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([reading])
            self._versions[name] = reading.result()

    async def unload(self, name: str) -> None:
        async with self._loading:
            self._require_stored(name)
            self._versions.pop(name, None)

    def _stored_names(self) -> list[str]:
        return self._repository.names() if self._repository else []

    def _require_stored(self, name: str) -> None:
        if name not in self._stored_names():
            raise Refusal(f"the server has no repository with a model {shown(name)}", 404)

    def _read(self, name: str) -> list[Model]:
        assert self._repository
        return [self._prepared(model) for model in self._repository.read(name)]

    def _prepared(self, model: Model) -> Model:
        for make in self._parts:
            with contextlib.suppress(Error):  # A request that needs the part gets the error.
                model.part(make)
        return model
