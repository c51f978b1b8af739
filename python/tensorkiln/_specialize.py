"""Runs models that Kiln can compile, or run, only once it knows more about their inputs."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from tensorkiln._compile import compile
from tensorkiln._core import Error, ModelSnapshot, NeedsSpecialization, Package
from tensorkiln._runner import Runner

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class _Needs:
    """All that `NeedsSpecialization` has asked for so far."""

    values: frozenset[str] = frozenset()
    shapes: frozenset[str] = frozenset()
    ignore_axis_names: bool = False

    def after(self, error: NeedsSpecialization, feeds: Mapping[str, Any]) -> "_Needs":
        """Raises the error if it asks for nothing new."""
        shapes: Collection[str] = error.shapes
        if not (error.values or error.shapes or error.ignore_axis_names):
            shapes = [name for name, value in feeds.items() if not isinstance(value, list | dict)]
        needs = _Needs(
            self.values.union(error.values),
            self.shapes.union(shapes),
            self.ignore_axis_names or error.ignore_axis_names,
        )
        if needs == self:
            raise error
        return needs


class Specializer:
    """Compiles a model as it is and, where that will not do, for the feeds of a run."""

    def __init__(
        self, model: ModelSnapshot | bytes, load: Callable[[Package], Runner], **options: Any
    ) -> None:
        """`options` are those of `compile`."""
        self._model = model
        self._load = load
        self._frozen = dict(options.pop("frozen_inputs", None) or {})
        self._shapes = dict(options.pop("input_shapes", None) or {})
        # What every run needs.
        self._needs = _Needs(ignore_axis_names=options.pop("ignore_axis_names", False))
        self._options = options
        # The newest runner for each set of needs, with the values and shapes that it is for.
        self._runners: dict[_Needs, tuple[object, Runner]] = {}

        #: The runner for the model as it is, if that compiles.
        self.general: Runner | None = None
        try:
            self.general = self._runner_for({}, self._needs)
        except NeedsSpecialization as error:
            self._needs = self._needs.after(error, {})

    def run(
        self,
        feeds: Mapping[str, Any],
        call: Callable[[Runner, Mapping[str, Any]], _Result],
        constants: Collection[str] = (),
    ) -> _Result:
        """Gives `call` a runner and the feeds that it takes. Those in `constants` are frozen."""
        needs = replace(self._needs, values=self._needs.values.union(constants))
        while True:
            runner = None
            try:
                runner = self._runner_for(feeds, needs)
                return call(runner, {k: v for k, v in feeds.items() if k not in needs.values})
            except NeedsSpecialization as error:
                # What the compiler asks of the model as it is, it would ask for any feeds.
                is_general = runner is None and needs == self._needs
                needs = needs.after(error, feeds)
                if is_general:
                    self._needs = needs

    def _runner_for(self, feeds: Mapping[str, Any], needs: _Needs) -> Runner:
        if missing := sorted((needs.values | needs.shapes) - feeds.keys()):
            raise Error(f"input '{missing[0]}' is missing")
        values = {name: np.asarray(feeds[name]) for name in needs.values}
        shapes = {name: _shape(feeds[name]) for name in needs.shapes - needs.values}
        key = (shapes, {name: _fingerprint(value) for name, value in values.items()})

        newest = self._runners.get(needs)
        if newest is None or newest[0] != key:
            package = compile(
                self._model,
                frozen_inputs=self._frozen | values,
                input_shapes=self._shapes | shapes,
                ignore_axis_names=needs.ignore_axis_names,
                **{"for_generation": False, **self._options},
            )
            newest = self._runners[needs] = (key, self._load(package))
        return newest[1]


def _shape(value: Any) -> tuple[int | None, ...]:
    """Of a tensor. Of a sequence, only the rank of its tensors."""
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return (None,) * value[0].ndim
    return tuple(np.shape(value))


def _fingerprint(array: np.ndarray[Any, Any]) -> object:
    return array.dtype, array.shape, array.tolist() if array.dtype.hasobject else array.tobytes()
