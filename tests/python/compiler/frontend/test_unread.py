"""An attribute or an input that Kiln does not read is an error, and a known one never is."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorkiln as tk
from harness import assert_op_refused, assert_refused, check, check_op, const, op_model, random
from onnx.backend.test.loader import load_model_tests

X = random(2, 3)


def test_an_unknown_attribute():
    assert_op_refused("LeakyRelu", [X], "does not know attribute 'Alpha'", Alpha=0.5)


def test_an_attribute_of_another_opset():
    assert_op_refused(
        "ReduceSum", [X], "attribute 'axes' of this operator at opset 13", opset=13, axes=[0]
    )


def test_an_attribute_that_is_given_twice():
    model, _ = op_model("LeakyRelu", [X], alpha=0.5)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("alpha", 0.1))
    assert_refused(model, "'alpha' is given twice")


def test_an_unknown_input():
    assert_op_refused("Relu", [X, X], r"does not know input 1 \('x1'\)")
    assert_op_refused("Clip", [X, const(0, np.float32)], "does not know input 1", opset=10)
    assert_op_refused("ScatterND", [X, const([[0]]), X[:1], X], "does not know input 3")


def test_what_is_harmless():
    check_op("Relu", [X], np.maximum(X, 0), opset=1, consumed_inputs=[0])
    check_op("Relu", [X, None], np.maximum(X, 0), __note="of a tool")


def with_defaults(model):
    """Writes out each attribute that has a default. Returns whether any was missing."""
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    added = False
    for node in model.graph.node:
        given = {attribute.name for attribute in node.attribute}
        schema = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain)
        for name, attribute in schema.attributes.items():
            if name not in given and attribute.default_value.type:
                node.attribute.append(attribute.default_value)
                added = True
    return added


def test_every_default_may_be_written_out():
    refusals, count = set(), 0
    for case in load_model_tests(kind="node"):
        model = onnx.load(Path(case.model_dir) / "model.onnx")
        if len(model.graph.node) > 1 or not with_defaults(model):
            continue
        count += 1
        try:
            tk.compile(model, backend="reference")
        except tk.Error as error:
            refusals |= {str(error)} if "does not know" in str(error) else set()
    assert count > 400
    assert refusals == set()


@pytest.mark.parametrize(
    ("op_type", "domain"), [("Gelu", "com.microsoft"), ("Binarizer", "ai.onnx.ml")]
)
def test_a_domain_may_be_missing_from_the_opsets(op_type, domain):
    model, feeds = op_model(op_type, [X], domain=domain)
    expected = tk.Runner(tk.compile(model)).run(feeds)
    kept = [opset for opset in model.opset_import if opset.domain != domain]
    model.ClearField("opset_import")
    model.opset_import.extend(kept)
    check(model, feeds, expected)


@pytest.mark.parametrize(
    ("op_type", "domain", "advice"),
    [
        ("Conv", "com.microsoft.nchwc", "ORT_ENABLE_EXTENDED"),
        ("NhwcMaxPool", "com.microsoft", "ORT_ENABLE_EXTENDED"),
        ("BeamSearch", "com.microsoft", "export the encoder and the decoder"),
    ],
)
def test_onnx_runtimes_own_files_get_advice(op_type, domain, advice):
    assert_op_refused(op_type, [X], advice, domain=domain)
