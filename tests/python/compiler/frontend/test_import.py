"""A model's structure: operators, opsets, functions, node order, and the options for its inputs."""

import numpy as np
import pytest
import tensorkiln as tk
from harness import assert_refused, check, make_graph, make_model, node, random, run
from onnx import AttributeProto, helper

X = random(2, 3)
FREEZE = r"\(--freeze NAME=FILE\)$"


def relu_model(shape=X.shape, **arguments):
    return make_model([node("Relu", "x", "y")], {"x": ("float32", shape)}, "y", **arguments)


def function(name, inputs, outputs, nodes, opset=21, **arguments):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function(
        "local", name, inputs.split(), outputs.split(), nodes, opsets, **arguments
    )


def call(name, inputs, outputs, **attributes):
    return node(name, inputs, outputs, domain="local", **attributes)


def referring(target, name, reference):
    target.attribute.add(name=name, ref_attr_name=reference, type=AttributeProto.FLOAT)
    return target


def test_one_message_lists_every_unsupported_operator():
    branch = make_graph([node("InBranch", "x", "b", name="deep")], {}, "b")
    nodes = [node("Many", "x", f"m{i}", domain="acme") for i in range(10)]
    nodes += [node("If", "c", "y", then_branch=branch, else_branch=branch), call("F", "x", "z")]
    functions = [function("F", "a", "b", [node("InFunction", "a", "b", name="inner")], opset=17)]
    with pytest.raises(tk.Error) as error:
        tk.compile(make_model(nodes, {"x": X, "c": np.array(True)}, "y", functions=functions))
    assert str(error.value).splitlines()[1:] == [
        "  InBranch (domain ai.onnx, opset 21): nodes 'deep', 'deep'",
        "  InFunction (domain ai.onnx, opset 17): node 'F/inner'",
        "  Many (domain acme, opset 1): nodes 'm0', 'm1', 'm2' and 7 more",
        "if a plugin defines one, pass its library with --plugin or plugins=",
    ]


def test_opsets_out_of_range():
    assert_refused(relu_model(opset=28), "opset 28 of ai.onnx.* 27")
    model = make_model([node("SequenceEmpty", "", "y")], {}, "y", opset=10)
    assert_refused(model, r"SequenceEmpty \(domain ai.onnx, opset 10\)")


def test_nodes_may_come_in_any_order():
    branch = make_graph([node("Abs", "n", "b")], {}, "b")
    nodes = [node("If", "c", "y", then_branch=branch, else_branch=branch), node("Neg", "x", "n")]
    feeds = {"x": X, "c": np.array(True)}
    check(make_model(nodes, feeds, "y"), feeds, np.abs(X))


@pytest.mark.parametrize(
    ("nodes", "pattern"),
    [
        ([node("Add", "x t", "y"), node("Neg", "y", "t")], "cycle"),
        ([node("Neg", "x", "y"), node("Abs", "x", "y")], "more than one node defines .*'y'"),
        ([node("Add", "x ghost", "y", name="sum")], r"node 'sum' \(Add\).*'ghost'"),
        ([node("Neg", "x", "t")], "defines the tensor 'y'"),
        ([node("Add", "x", "y")], "input 1 is missing"),
        ([node("Neg", "x", "y extra")], "does not give output 1"),
        ([node("Softmax", "x", "y", axis="last")], "'axis' must be an integer"),
    ],
)
def test_malformed_graphs(nodes, pattern):
    assert_refused(make_model(nodes, {"x": X}, "y"), pattern)


def test_declared_output_types_are_not_trusted():
    model = make_model([node("Neg", "x", "y")], {"x": X}, {"y": ("int32", [7])})
    check(model, {"x": X}, -X)


def test_function_attributes_pass_through_calls():
    leaky = referring(node("LeakyRelu", "a", "b"), "alpha", "slope")
    functions = [
        function(
            "Inner", "a", "b", [leaky], attribute_protos=[helper.make_attribute("slope", 0.5)]
        ),
        function(
            "Outer", "a", "b", [referring(call("Inner", "a", "b"), "slope", "s")], attributes=["s"]
        ),
    ]
    nodes = [call("Outer", "x", "given", s=0.25), call("Outer", "x", "default")]
    model = make_model(nodes, {"x": X}, "given default", functions=functions)
    check(model, {"x": X}, (np.maximum(X, X / 4), np.maximum(X, X / 2)))


def test_function_overloads_opsets_and_missing_inputs():
    functions = [
        function("F", "a", "b", [node("Unsqueeze", "a", "b", axes=[0])], opset=11),
        function("F", "a low high", "b", [node("Clip", "a low high", "b")], overload="clip"),
    ]
    nodes = [call("F", "x", "y"), call("F", "x zero", "z", overload="clip")]
    model = make_model(nodes, {"x": X}, "y z", {"zero": np.float32(0)}, functions=functions)
    check(model, {"x": X}, (X[None], np.maximum(X, 0)))


def chain_of_functions(depth, calls):
    functions = [function("F0", "t0", "t1", [node("Neg", "t0", "t1")])]
    for level in range(1, depth):
        nodes = [call(f"F{level - 1}", f"t{i}", f"t{i + 1}") for i in range(calls)]
        functions.append(function(f"F{level}", "t0", f"t{calls}", nodes))
    return make_model([call(f"F{depth - 1}", "x", "y")], {"x": X}, "y", functions=functions)


def test_function_expansion_is_limited():
    check(chain_of_functions(64, calls=1), {"x": X}, -X)
    assert_refused(chain_of_functions(65, calls=1), "more than 64 levels")
    assert_refused(chain_of_functions(60, calls=2), "more than 2000000 nodes")
    functions = [function("F", "a", "b", [call("F", "a", "b")])]
    assert_refused(
        make_model([call("F", "x", "y")], {"x": X}, "y", functions=functions), "'F' calls itself"
    )


def test_sizes_may_come_from_the_end_of_a_long_chain():
    there_and_back = [node("Unsqueeze", "t0 zero", "m"), node("Squeeze", "m", "t1")]
    functions = [function("F0", "t0 zero", "t1", there_and_back)]
    for level in range(1, 16):
        nodes = [call(f"F{level - 1}", f"t{i} zero", f"t{i + 1}") for i in range(2)]
        functions.append(function(f"F{level}", "t0 zero", "t2", nodes))
    nodes = [call("F15", "x zero", "shape"), node("ConstantOfShape", "shape", "y")]
    feeds = {"x": np.int64([2, 3])}
    model = make_model(nodes, feeds, "y", {"zero": [0]}, functions=functions)
    assert run(model, feeds)["y"].shape == (2, 3)


def test_a_gradient_in_a_function_is_refused_whatever_its_names():
    training = "ai.onnx.preview.training"
    gradient = node("Gradient", "a", "z", domain=training, xs=["x"], y="y")
    nodes = [call("F", "x", "y"), node("Neg", "y", "z")]
    functions = [function("F", "a", "z", [gradient])]
    model = make_model(nodes, {"x": X}, "z", opset={training: 1}, functions=functions)
    assert_refused(model, r"^[^/]*/z' \(Gradient\): it must lie in the model's own graph")


def test_subgraph_nesting_is_limited():
    # Python's protobuf cannot write a message this deep.
    def field(number, payload):
        size = len(payload)
        length = [size & 0x7F | 0x80, size >> 7 & 0x7F | 0x80, size >> 14]
        return bytes([number << 3 | 2, *length]) + payload

    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))
    assert_refused(b"\x08\x08" + field(7, graph), "more than 64 levels")


def test_rank_and_size_are_limited():
    assert_refused(relu_model([1] * 17), "input 'x'.*rank is 17")
    assert_refused(relu_model([1 << 60]), "input 'x'")
    assert_refused(relu_model([1 << 40, 1 << 40]), "input 'x'")


def test_dims_fix_axes_by_either_name():
    model = relu_model(["batch", -1])
    check(model, {"x": X}, np.maximum(X, 0), dims={"batch": 2, "x:1": 3})
    assert_refused(model, "input 'x'", {"x": X}, dims={"x:0": 5})
    assert_refused(model, "no dynamic axis named 'bach'; it has 'batch', 'x:1'", dims={"bach": 2})
    assert_refused(model, "two sizes", dims={"batch": 2, "x:0": 3})
    assert_refused(model, "-2", dims={"batch": -2})


@pytest.mark.parametrize("names", [["?", "k"], ["None", "k"], ["n", "n"]])
def test_a_shared_name_may_mean_nothing(names):
    inputs = {"a": ("float32", names), "b": ("float32", names)}
    check(make_model([node("Add", "a b", "y")], inputs, "y"), {"a": X, "b": X[:1]}, X + X[:1])


def test_an_input_with_no_rank():
    model = relu_model(None)
    assert_refused(model, "--shape x=")
    check(model, {"x": X}, np.maximum(X, 0), input_shapes={"x": [-1, 3]})
    assert_refused(model, "no input named 'z'; it has 'x'", input_shapes={"z": [1]})
    assert_refused(relu_model(), "does not fit", input_shapes={"x": [2]})


def test_freezing():
    axes = np.int64([1])
    nodes = [node("Add", "a b", "axes"), node("Unsqueeze", "x axes", "y")]
    model = make_model(nodes, {"x": X, "a": axes, "b": axes}, "y")
    assert_refused(model, f"freeze 'a', 'b' {FREEZE}")
    assert_refused(model, f"freeze 'b' {FREEZE}", frozen_inputs={"a": axes})
    check(model, {"x": X}, X[:, :, None], frozen_inputs={"a": axes, "b": axes})
    assert_refused(model, r"'a'.*int32\[1\].*int64\[1\]", frozen_inputs={"a": np.int32([1])})
    assert_refused(model, r"'a'.*int64\[2\].*int64\[1\]", frozen_inputs={"a": np.int64([1, 2])})
    assert_refused(model, "no input named 'c'", frozen_inputs={"c": axes})


def test_the_remedy_is_found_from_inside_a_branch():
    branch = make_graph([node("Unsqueeze", "x axes", "b")], {}, "b")
    nodes = [node("If", "c", "y", then_branch=branch, else_branch=branch)]
    model = make_model(nodes, {"x": X, "c": np.array(True), "axes": np.int64([0])}, "y")
    assert_refused(model, f"freeze 'axes' {FREEZE}")


def test_a_shape_of_unknown_length():
    model = make_model([node("Reshape", "x s", "y")], {"x": X, "s": ("int64", ["rank"])}, "y")
    assert_refused(model, rf"fix 'rank' \(--dim NAME=N\), or freeze 's' {FREEZE}")
    check(model, {"x": X, "s": np.int64([6])}, X.ravel(), dims={"rank": 1})


def test_an_initializer_that_is_listed_as_an_input():
    model = make_model([node("Add", "x w", "y")], {"x": X, "w": X}, "y", {"w": X})
    check(model, {"x": X}, 2 * X)
    check(model, {"x": X}, 4 * X, frozen_inputs={"w": 3 * X})
