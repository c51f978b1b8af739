"""Builds small ONNX models, and compares what the backends make of them with the right answer.

check_op("Add", [a, b], a + b)                       # one node, against an array
check_op("Softmax", [x], opset=11, axis=1)           # against ONNX Runtime
check_op("Squeeze", [x, const([0])], x[0], dynamic=True)

model = make_model([node("Relu", "x", "y")], {"x": ("float32", ["n", 3])}, "y")
check(model, {"x": x}, {"y": np.maximum(x, 0)})
assert_refused(model, "input 'x'", {"x": x.T})
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
import tensorkiln as tk
from onnx import helper, numpy_helper

BACKENDS = ("reference", "cpu")
# What `check` and `assert_refused` try. For operators/, conftest.py adds a GPU's backend.
checked_backends = BACKENDS
DEFAULT_OPSET = 21
OTHER_OPSETS = {"ai.onnx.ml": 3}

# The default (rtol, atol) for each float type. Other types must match exactly.
TOLERANCES = {
    "float64": (1e-9, 1e-12),
    "float32": (1e-4, 1e-5),
    "float16": (4e-3, 1e-3),
    "bfloat16": (2e-2, 1e-2),
}


@dataclass
class Const:
    value: np.ndarray


def const(value, dtype=None):
    """Marks an input of `check_op` or `op_model` as an initializer."""
    return Const(np.asarray(value, dtype))


def random(*shape, dtype=np.float32, low=-1, high=1, seed=0):
    """Uniform in [low, high). The same arguments always give the same array."""
    generator = np.random.default_rng([seed, *shape])
    draw = generator.integers if np.dtype(dtype).kind in "iu" else generator.uniform
    return np.asarray(draw(low, high, shape)).astype(dtype)


def _names(names):
    return names.split() if isinstance(names, str) else list(names)


def node(op_type, inputs, outputs, **attributes):
    """Names are a list, or one string with spaces between them. Attributes may be arrays."""
    attributes = {
        key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        for key, value in attributes.items()
    }
    return helper.make_node(op_type, _names(inputs), _names(outputs), **attributes)


def _element_type(dtype):
    dtype = np.dtype(object if isinstance(dtype, str) and dtype == "string" else dtype)
    return helper.np_dtype_to_tensor_dtype(np.dtype(object) if dtype.kind in "SU" else dtype)


def value_info(name, spec, dynamic=False):
    """`spec` is an example array or list of arrays, (dtype, shape), a TypeProto, or None.

    With `dynamic`, each axis of an example array gets a symbolic size of its own.
    """
    if spec is None:
        return helper.make_empty_tensor_value_info(name)
    if isinstance(spec, onnx.TypeProto):
        return helper.make_value_info(name, spec)
    if isinstance(spec, tuple):
        return helper.make_tensor_value_info(name, _element_type(spec[0]), spec[1])
    if isinstance(spec, list):
        shape = [None] * spec[0].ndim
        return helper.make_tensor_sequence_value_info(name, _element_type(spec[0].dtype), shape)
    shape = [f"{name}_{axis}" for axis in range(spec.ndim)] if dynamic else spec.shape
    return helper.make_tensor_value_info(name, _element_type(spec.dtype), shape)


def make_graph(nodes, inputs, outputs, constants=None, dynamic=()):
    """`inputs` maps names to specs (see `value_info`); `outputs` does too, or is only names.

    `dynamic` is True, or the names of the inputs whose sizes are to be symbolic.
    """
    if not isinstance(outputs, Mapping):
        outputs = dict.fromkeys(_names(outputs))
    dynamic = inputs if dynamic is True else _names(dynamic or ())
    return helper.make_graph(
        nodes,
        "test",
        [value_info(name, spec, name in dynamic) for name, spec in inputs.items()],
        [value_info(name, spec) for name, spec in outputs.items()],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )


def make_model(
    nodes, inputs, outputs, constants=None, *, opset=DEFAULT_OPSET, dynamic=(), functions=()
):
    """Arguments are those of `make_graph`. `opset` is a version, or versions by domain."""
    opsets = {n.domain: OTHER_OPSETS.get(n.domain, 1) for n in nodes} | {"": DEFAULT_OPSET}
    opsets |= opset if isinstance(opset, Mapping) else {"": opset}
    return helper.make_model(
        make_graph(nodes, inputs, outputs, constants, dynamic),
        opset_imports=[helper.make_opsetid(*item) for item in opsets.items()],
        functions=functions,
        ir_version=11,
    )


def op_model(op_type, inputs, *, outputs=1, opset=None, domain="", dynamic=(), **attributes):
    """A model of one node, and its feeds. An input is an array, a `const`, or None if left out.

    Inputs are called x0, x1... and outputs y0, y1... `opset` is the version of `domain`.
    """
    named = {f"x{i}": value for i, value in enumerate(inputs) if value is not None}
    constants = {name: v.value for name, v in named.items() if isinstance(v, Const)}
    feeds = {name: v for name, v in named.items() if name not in constants}
    input_names = [f"x{i}" if value is not None else "" for i, value in enumerate(inputs)]
    output_names = [f"y{i}" for i in range(outputs)]
    nodes = [node(op_type, input_names, output_names, domain=domain, **attributes)]
    opsets = {} if opset is None else {domain: opset}
    return make_model(nodes, feeds, output_names, constants, opset=opsets, dynamic=dynamic), feeds


def run(model, feeds, backend="cpu", **options):
    """Compiles and runs once. `options` are those of `tensorkiln.compile`."""
    return tk.Runner(tk.compile(model, backend=backend, **options), threads=1).run(feeds)


def run_onnxruntime(model, feeds):
    """The outputs by name, with ONNX Runtime's optimizer off."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def assert_same(actual, expected, *, rtol=None, atol=None, label="output"):
    """Compares arrays (type, shape and elements), or lists or dicts of them, or None."""
    if expected is None:
        assert actual is None, label
    elif isinstance(expected, list | dict):
        assert type(actual) is type(expected), label
        assert len(actual) == len(expected), label
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(actual[key], expected[key], rtol=rtol, atol=atol, label=f"{label}[{key!r}]")
    elif type(expected) is float:
        assert_same(np.float32(actual), np.float32(expected), rtol=rtol, atol=atol, label=label)
    else:
        _assert_same_array(np.asarray(actual), np.asarray(expected), rtol, atol, label)


def _assert_same_array(actual, expected, rtol, atol, label):
    assert actual.shape == expected.shape, f"{label}: shape {actual.shape}, not {expected.shape}"
    if expected.dtype.kind in "OU":
        assert actual.tolist() == expected.tolist(), label
        return
    assert actual.dtype == expected.dtype, f"{label}: type {actual.dtype}, not {expected.dtype}"
    default_rtol, default_atol = TOLERANCES.get(expected.dtype.name, (0, 0))
    rtol = default_rtol if rtol is None else rtol
    atol = default_atol if atol is None else atol
    if expected.dtype.kind in "iubc" and not (rtol or atol):
        np.testing.assert_array_equal(actual, expected, err_msg=label)
    else:
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(
            actual.astype(wide), expected.astype(wide), rtol=rtol, atol=atol, err_msg=label
        )


def check(model, feeds, expected=None, *, rtol=None, atol=None, **options):
    """Each backend must give `expected`, or else what ONNX Runtime gives.

    `expected` is a dict by name, a tuple in the model's order, or the only output.
    """
    if expected is None:
        expected = run_onnxruntime(model, feeds)
    elif not isinstance(expected, Mapping):
        values = expected if isinstance(expected, tuple) else (expected,)
        expected = dict(zip((value.name for value in model.graph.output), values, strict=True))
    for backend in checked_backends:
        outputs = run(model, feeds, backend, **options)
        for name, value in expected.items():
            assert_same(outputs[name], value, rtol=rtol, atol=atol, label=f"{backend}: {name}")


def check_op(op_type, inputs, expected=None, *, rtol=None, atol=None, **arguments):
    """`check` of an `op_model`. A tuple as `expected` sets the number of outputs."""
    if isinstance(expected, tuple):
        arguments.setdefault("outputs", len(expected))
    check(*op_model(op_type, inputs, **arguments), expected, rtol=rtol, atol=atol)


def assert_refused(model, pattern, feeds=None, **options):
    """Each backend must raise a matching `Error` in compiling or, given feeds, in running."""
    for backend in checked_backends:
        with pytest.raises(tk.Error, match=pattern):
            if feeds is None:
                tk.compile(model, backend=backend, **options)
            else:
                run(model, feeds, backend, **options)


def assert_op_refused(op_type, inputs, pattern, **arguments):
    """`assert_refused` of an `op_model`."""
    model, feeds = op_model(op_type, inputs, **arguments)
    assert_refused(model, pattern, feeds)
