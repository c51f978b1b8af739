"""Each rule against finite differences in float64, and then the cpu backend against that."""

import re
from pathlib import Path

import numpy as np
import pytest
import tensorkiln as tk
from gradient_cases import DECOMPOSED, FUNCTIONS, RULES, Case, conv
from harness import Const, assert_same, const, node, op_model, random, run, value_info
from onnx import TensorProto, numpy_helper

SOURCES = Path(__file__).parents[4] / "src"
STEP = 2.0**-18

# A plugin's gradient is its own, and is tested with the plugins.
RULES_TESTED_ELSEWHERE = {"Custom"}


def in_type(value, dtype):
    if isinstance(value, Const):
        return const(in_type(value.value, dtype))
    return value.astype(dtype) if value is not None and value.dtype.kind == "f" else value


def loss_model(case, dtype=np.float64, dynamic=False):
    """The case's node, whose float results are weighed at random and summed into "loss"."""
    inputs = [in_type(value, dtype) for value in case.inputs]
    model, feeds = op_model(case.op_type, inputs, dynamic=dynamic, **case.options)
    graph = model.graph
    terms = []
    for name, value in run(model, feeds, "reference").items():
        if value.dtype.kind != "f":
            continue
        weights = random(*value.shape, dtype=np.float64, seed=len(terms) + 7)
        graph.initializer.append(numpy_helper.from_array(weights, f"{name}_weights"))
        graph.node.extend(
            [
                node("Cast", name, f"{name}_wide", to=TensorProto.DOUBLE),
                node("Mul", f"{name}_wide {name}_weights", f"{name}_weighed"),
                node("ReduceSum", f"{name}_weighed", f"{name}_sum", keepdims=0),
            ]
        )
        terms.append(f"{name}_sum")
    graph.node.append(node("Sum", terms, "loss"))
    graph.output.append(value_info("loss", None))
    return model, feeds


def gradients(model, feeds, backend):
    wrt = [name for name, value in feeds.items() if value.dtype.kind == "f"]
    outputs = run(model, feeds, backend, gradients=tk.Gradients(of="loss", wrt=wrt))
    return {name: outputs[f"{name}.grad"] for name in wrt}


def finite_differences(model, feeds, name):
    runner = tk.Runner(tk.compile(model, backend="reference"), threads=1)

    def loss_at(index, step):
        moved = feeds[name].copy()
        moved[index] += step
        return runner.run(feeds | {name: moved})["loss"]

    slopes = np.zeros(feeds[name].shape)
    for index in np.ndindex(slopes.shape):
        slopes[index] = (loss_at(index, STEP) - loss_at(index, -STEP)) / (2 * STEP)
    return slopes


def each_case(*tables):
    return [
        pytest.param(case, id=f"{key}-{case.op_type}-{i}")
        for table in tables
        for key, cases in table.items()
        for i, case in enumerate(cases)
    ]


@pytest.mark.parametrize("case", each_case(FUNCTIONS, RULES, DECOMPOSED))
def test_rule(case):
    model, feeds = loss_model(case)
    exact = gradients(model, feeds, "reference")
    for name, gradient in exact.items():
        expected = finite_differences(model, feeds, name)
        assert_same(gradient, expected, rtol=1e-6, atol=1e-7, label=name)
    if case.dynamic:
        symbolic = gradients(*loss_model(case, dynamic=True), "reference")
        assert_same(symbolic, exact, label="symbolic sizes")

    rounded = {name: gradient.astype(np.float32) for name, gradient in exact.items()}
    # The filter of a tuned convolution has a fixed shape.
    for dynamic in ((), "x0", True) if case.dynamic else ((),):
        tuned = gradients(*loss_model(case, np.float32, dynamic), "cpu")
        assert_same(tuned, rounded, label=f"cpu, dynamic={dynamic}")


def test_every_rule_has_a_case():
    text = "".join(path.read_text() for path in (SOURCES / "compiler/autodiff").glob("*.cc"))
    assert set(re.findall(r"\brule<(\w+),", text)) - RULES_TESTED_ELSEWHERE == RULES.keys()


def test_every_float_function_has_a_case():
    text = (SOURCES / "common/op_defs/elementwise_program.h").read_text()
    others = [
        "Not",
        "IsNan",
        "And",
        "Or",
        "Xor",
        "ShiftLeft",
        "ShiftRight",
        "Equal",
        "Less",
        "LessEqual",
    ]
    assert set(re.findall(r"^  k(\w+) = ", text, re.MULTILINE)) - set(others) == FUNCTIONS.keys()


@pytest.mark.parametrize("name", [*RULES, *DECOMPOSED])
def test_cases_reach_their_op(name, capfd, monkeypatch):
    model, _ = loss_model((RULES | DECOMPOSED)[name][0])
    graph = model.graph
    del graph.node[1:], graph.output[-1]
    monkeypatch.setenv("KILN_PRINT_PASSES", "1")
    tk.compile(model, backend="reference")
    op = re.sub(r"(?<=.)([A-Z])", r"_\1", name.replace("MatMul", "Matmul")).lower()
    assert re.search(rf"= {op}\b", capfd.readouterr().err)


@pytest.mark.parametrize(
    "case",
    [
        conv((3, 24, 17, 19), (20, 24, 3, 3), pads=[1] * 4),
        conv((4, 3, 31, 30), (17, 3, 5, 5), strides=[2, 1]),
        conv((2, 70, 9, 9), (10, 35, 3, 3), group=2),
        conv((3, 19, 20, 21), (19, 1, 3, 3), group=19, pads=[1] * 4),
        conv((0, 2, 4, 4), (3, 2, 3, 3)),
    ],
)
def test_convolutions_of_several_blocks(case):
    model, feeds = loss_model(case, np.float32)
    package = tk.compile(model, gradients=tk.Gradients(of="loss", wrt=["x0", "x1"]))
    outputs = tk.Runner(package, threads=1).run(feeds)
    for name, expected in gradients(*loss_model(case), "reference").items():
        assert_same(outputs[f"{name}.grad"], expected.astype(np.float32), atol=1e-4, label=name)
    assert_same(tk.Runner(package, threads=3).run(feeds), outputs, rtol=0, atol=0)


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
def test_pools_of_many_channels_with_ties(op_type):
    image = np.round(random(3, 37, 9, 8, dtype=np.float64) * 2)
    case = Case(op_type, [image], {"kernel_shape": [3, 3], "strides": [2, 1], "pads": [1] * 4})
    model, feeds = loss_model(case, np.float32)
    assert_same(gradients(model, feeds, "cpu"), gradients(model, feeds, "reference"))


@pytest.mark.parametrize("name", ["Conv", "Pool", "MatMul", "Attention", "LayerNorm", "Gather"])
@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_float16(name, backend):
    case = RULES[name][0]
    exact = gradients(*loss_model(case), "reference")
    expected = {key: value.astype(np.float16) for key, value in exact.items()}
    assert_same(gradients(*loss_model(case, np.float16), backend), expected, atol=1e-2)
