"""Runs models that Kiln can compile only once it knows some inputs' values or ranks."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from tensorkiln._compile import compile
from tensorkiln._core import Error, Package
from tensorkiln._runner import Runner

_FREEZE_ADVICE = re.compile(r"freeze ('.*') \(--freeze NAME=FILE\)$", re.DOTALL)


@dataclass(frozen=True)
class _Needs:
    """The inputs whose values, and whose shapes, the compiler has asked for."""

    values: frozenset[str] = frozenset()
    shapes: frozenset[str] = frozenset()


class Specializer:
    """Compiles a model as it is, or failing that, for the feeds of each run."""

    def __init__(
        self,
        model: str | PathLike[str] | bytes,
        inputs: Collection[str],
        unranked: Collection[str],
        load: Callable[[Package], Runner],
        **options: Any,
    ) -> None:
        """`unranked` are the `inputs` that lack a rank. `options` are those of `compile`."""
        self._model = model
        self._inputs = inputs
        self._unranked = unranked
        self._load = load
        self._frozen = dict(options.pop("frozen_inputs", None) or {})
        self._shapes = dict(options.pop("input_shapes", None) or {})
        self._options = options
        self._needs = _Needs()
        # The newest runner, with the fed values and shapes that it was compiled for.
        self._latest: tuple[object, Runner] | None = None
        #: The runner for the model as it is, if that compiles.
        self.general: Runner | None = None
        try:
            self.general = self._runner_for_needs({}, self._needs)
        except Error as error:
            self._needs = self._needs_after(error, self._needs)

    def prepare(
        self, feeds: Mapping[str, Any], constants: Collection[str] = ()
    ) -> tuple[Runner, Mapping[str, Any]]:
        """A runner, and the feeds that it still takes. Those in `constants` are always frozen."""
        if self.general is not None and not constants:
            return self.general, feeds
        while True:
            needs = _Needs(self._needs.values.union(constants), self._needs.shapes)
            try:
                runner = self._runner_for_needs(feeds, needs)
            except Error as error:
                after = self._needs_after(error, needs)
                self._needs = _Needs(after.values.difference(constants), after.shapes)
            else:
                return runner, {k: v for k, v in feeds.items() if k not in needs.values}

    def _runner_for_needs(self, feeds: Mapping[str, Any], needs: _Needs) -> Runner:
        if missing := sorted((needs.values | needs.shapes) - feeds.keys()):
            raise Error(f"input '{missing[0]}' is missing")
        values = {name: np.asarray(feeds[name]) for name in needs.values}
        shapes = {name: np.shape(feeds[name]) for name in needs.shapes - needs.values}
        key = (shapes, {name: _fingerprint(value) for name, value in values.items()})
        latest = self._latest
        if latest is None or latest[0] != key:
            package = compile(
                self._model,
                frozen_inputs=self._frozen | values,
                input_shapes=self._shapes | shapes,
                **self._options,
            )
            latest = self._latest = (key, self._load(package))
        return latest[1]

    def _needs_after(self, error: Error, needs: _Needs) -> _Needs:
        """Follows the advice in the compiler's error. Raises the error if that is no help."""
        values, shapes = needs.values, needs.shapes
        if advice := _FREEZE_ADVICE.search(str(error)):
            values |= {name for name in self._inputs if f"'{name}'" in advice[1]}
        elif "--shape" in str(error):
            shapes = shapes.union(self._unranked)
        if _Needs(values, shapes) == needs:
            raise error
        return _Needs(values, shapes)


def _fingerprint(array: np.ndarray[Any, Any]) -> object:
    return array.dtype, array.shape, array.tolist() if array.dtype.hasobject else array.tobytes()
