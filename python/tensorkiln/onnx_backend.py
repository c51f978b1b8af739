"""ONNX's Backend API. This module, unlike the rest of the package, needs `onnx`.

A model is compiled as it is. Only if Kiln raises `NeedsSpecialization`, for want of an input's
value (axes that are fed, say) or shape, does `run` compile it for the feeds.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from tensorkiln import Error, Runner
from tensorkiln._specialize import Specializer

__all__ = [
    "Backend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class PreparedModel(base.BackendRep):
    """A model that is ready to run. `options` are those of `tensorkiln.compile`."""

    def __init__(self, model: onnx.ModelProto, *, threads: int = 0, **options: Any) -> None:
        graph = model.graph
        constants = {tensor.name for tensor in graph.initializer}
        constants |= {sparse.values.name for sparse in graph.sparse_initializer}
        constants |= set(options.get("frozen_inputs") or ())
        self._inputs = [value for value in graph.input if value.name not in constants]
        self._output_names = [value.name for value in graph.output]
        self._outputs_type = base.namedtupledict("Outputs", self._output_names)
        self._specializer = Specializer(
            model.SerializeToString(),
            lambda package: Runner(package, threads=threads, plugins=options.get("plugins")),
            **options,
        )

    @property
    def specialized(self) -> bool:
        """Whether the model is compiled again whenever certain feeds change."""
        return self._specializer.general is None

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or one array."""
        outputs = self._specializer.run(self._by_name(inputs), Runner.run)
        return self._outputs_type(*(outputs[name] for name in self._output_names))

    def _by_name(self, inputs: Any) -> Mapping[str, Any]:
        if isinstance(inputs, Mapping):
            return inputs
        values = [inputs] if isinstance(inputs, np.ndarray | np.generic) else list(inputs)
        if len(values) > len(self._inputs):
            raise Error(f"the model has {len(self._inputs)} inputs, but {len(values)} were given")
        return {value.name: fed for value, fed in zip(self._inputs, values, strict=False)}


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
