"""One version of one served model."""

from __future__ import annotations

import asyncio
import logging
from typing import TYPE_CHECKING, Any

from tensorkiln import _core
from tensorkiln._compile import compile
from tensorkiln._generator import Generator
from tensorkiln._runner import Runner
from tensorkiln._serving import Batching

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from pathlib import Path

    from tensorkiln._reading import Paths

log = logging.getLogger("tensorkiln")

TOKEN_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}


def open_package(path: Path, plugins: Paths | None) -> _core.Package:
    if not path.is_dir():
        is_package = _core.is_package_file(path)
        return _core.Package.load(path) if is_package else compile(path, plugins=plugins)
    inputs = {each[0] for each in _core.read_model_info(path)[1]}
    if "attention_mask" in inputs and inputs <= TOKEN_INPUTS:
        try:
            return compile(path, padding_mask="attention_mask", plugins=plugins)
        except _core.Error as error:
            log.warning("padding will be computed: %s", error)
    return compile(path, plugins=plugins)


class Model:
    def __init__(
        self,
        name: str,
        package: _core.Package,
        options: Mapping[str, Any],
        version: str = "1",
        max_batch_size: int = 0,
    ) -> None:
        """`options` are the runner's. With a `max_batch_size`, requests may have no more rows."""
        self.name, self.version, self.max_batch_size = name, version, max_batch_size
        self.package = package
        self.skips_padding = any(anchor.is_padding_mask for anchor in package.inputs)
        self.rows = self.prompt_tokens = self.generated_tokens = 0
        self._options = {"shares_cores": True, **options}
        self._parts: dict[object, Any] = {}
        if self.skips_padding:
            # Batches form by themselves while the runner is busy, so no request need wait.
            self._options.setdefault("batching", Batching(0, timeout=0))
        try:
            self.runner = Runner(package, **self._options)
        except _core.Error as error:
            if not self._options.pop("batching", None):
                raise
            self.runner = Runner(package, **self._options)
            log.warning("model '%s': %s", name, error)
        self.batching: Batching | None = self._options.get("batching")

    def part(self, make: Callable[[Model], Any]) -> Any:
        """Makes something for this model once. It must not refer to the model."""
        if make not in self._parts:
            try:
                self._parts[make] = make(self)
            except _core.Error as error:
                self._parts[make] = str(error)
        if isinstance(self._parts[make], str):
            prefix = f"model '{self.name}': "
            raise _core.Error(prefix + self._parts[make].removeprefix(prefix))
        return self._parts[make]

    def new_generator(self) -> Generator:
        names = self._options.keys() & {"threads", "plugins", "shares_cores"}
        return Generator(self.package, **{name: self._options[name] for name in names})

    def run(
        self, feeds: Mapping[str, Any], timeout: float | None = None
    ) -> asyncio.Future[dict[str, Any]]:
        """Cancelling the future cancels the run."""
        return asyncio.wrap_future(self.runner.run_async(feeds, timeout=timeout))
