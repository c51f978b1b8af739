"""ONNX's Backend API. This module, unlike the rest of the package, needs `onnx`.

A model is compiled as it is. Only if Kiln refuses it for want of an input's value (axes that are
fed, say) or of an input's rank does compiling wait for `run`, which then specializes on the feeds.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from tensorkiln import Error, Runner, compile

__all__ = [
    "Backend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_FREEZE_ADVICE = re.compile(r"freeze ('.*') \(--freeze NAME=FILE\)$", re.DOTALL)


@dataclass(frozen=True)
class _Needs:
    """The inputs whose values, and whose shapes, the compiler has asked for."""

    values: frozenset[str] = frozenset()
    shapes: frozenset[str] = frozenset()


class PreparedModel(base.BackendRep):
    """A model that is ready to run. `options` are those of `tensorkiln.compile`."""

    def __init__(self, model: onnx.ModelProto, threads: int = 0, **options: Any) -> None:
        graph = model.graph
        constants = {tensor.name for tensor in graph.initializer}
        constants |= {sparse.values.name for sparse in graph.sparse_initializer}
        self._frozen = dict(options.pop("frozen_inputs", None) or {})
        self._shapes = dict(options.pop("input_shapes", None) or {})
        constants |= self._frozen.keys()
        self._inputs = [value for value in graph.input if value.name not in constants]
        self._output_names = [value.name for value in graph.output]
        self._outputs_type = base.namedtupledict("Outputs", self._output_names)
        self._model = model.SerializeToString()
        self._threads = threads
        self._options = options
        self._needs = _Needs()
        # The newest runner, with the fed values and shapes that it was compiled for.
        self._latest: tuple[object, Runner] | None = None
        try:
            self._runner_for_needs({}, self._needs)
        except Error as error:
            self._needs = self._needs_after(error, self._needs)

    @property
    def specialized(self) -> bool:
        """Whether the model is compiled again whenever certain feeds change."""
        return self._needs != _Needs()

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or one array."""
        feeds = self._by_name(inputs)
        while True:
            needs = self._needs
            try:
                runner = self._runner_for_needs(feeds, needs)
                break
            except Error as error:
                self._needs = self._needs_after(error, needs)
        outputs = runner.run({k: v for k, v in feeds.items() if k not in needs.values})
        return self._outputs_type(*(outputs[name] for name in self._output_names))

    def _by_name(self, inputs: Any) -> Mapping[str, Any]:
        if isinstance(inputs, Mapping):
            return inputs
        values = [inputs] if isinstance(inputs, np.ndarray | np.generic) else list(inputs)
        if len(values) > len(self._inputs):
            raise Error(f"the model has {len(self._inputs)} inputs, but {len(values)} were given")
        return {value.name: fed for value, fed in zip(self._inputs, values, strict=False)}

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
            latest = self._latest = (key, Runner(package, threads=self._threads))
        return latest[1]

    def _needs_after(self, error: Error, needs: _Needs) -> _Needs:
        """Follows the advice in the compiler's error. Raises the error if that is no help."""
        values, shapes = needs.values, needs.shapes
        if advice := _FREEZE_ADVICE.search(str(error)):
            values |= {value.name for value in self._inputs if f"'{value.name}'" in advice[1]}
        elif "--shape" in str(error):
            shapes |= {value.name for value in self._inputs if _lacks_rank(value.type)}
        if _Needs(values, shapes) == needs:
            raise error
        return _Needs(values, shapes)


def _fingerprint(array: np.ndarray[Any, Any]) -> object:
    return array.dtype, array.shape, array.tolist() if array.dtype.hasobject else array.tobytes()


def _lacks_rank(type_: onnx.TypeProto) -> bool:
    if type_.HasField("optional_type"):
        return _lacks_rank(type_.optional_type.elem_type)
    return type_.HasField("tensor_type") and not type_.tensor_type.HasField("shape")


def _describe(name: str, value: Any) -> onnx.ValueInfoProto:
    is_sequence = isinstance(value, list)
    arrays = [np.asarray(item) for item in (value if is_sequence else [value])]
    if not arrays:
        raise Error(f"input '{name}' is an empty sequence, so its element type is unknown")
    dtype = np.dtype(object) if arrays[0].dtype.kind in "SUT" else arrays[0].dtype
    element = helper.np_dtype_to_tensor_dtype(dtype.newbyteorder("="))
    if is_sequence:
        return helper.make_tensor_sequence_value_info(name, element, [None] * arrays[0].ndim)
    return helper.make_tensor_value_info(name, element, arrays[0].shape)


class Backend(base.Backend):
    """Keyword arguments are `threads` and those of `tensorkiln.compile`, such as `backend`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":", maxsplit=1)[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise Error(f"the device '{device}' is not supported; use 'CPU'")
        # ONNX's test runner passes its tolerances on to the backend.
        options = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        return PreparedModel(model, **options)

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, at `opset_version` or else at the newest version of its domain."""
        if not isinstance(inputs, Mapping):
            names = [name for name in node.input if name]
            if len(inputs) != len(names):
                raise Error(f"the node has {len(names)} inputs, but {len(inputs)} were given")
            inputs = dict(zip(names, inputs, strict=True))
        newest = {
            "": onnx.defs.onnx_opset_version(),
            "ai.onnx.ml": onnx.defs.onnx_ml_opset_version(),
        }
        opsets = {node.domain: kwargs.pop("opset_version", newest.get(node.domain, 1))}
        graph = helper.make_graph(
            [node],
            node.op_type,
            [_describe(name, value) for name, value in inputs.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        imports = [helper.make_opsetid(*opset) for opset in (newest | opsets).items()]
        model = helper.make_model(graph, opset_imports=imports)
        return cls.run_model(model, inputs, device, **kwargs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
