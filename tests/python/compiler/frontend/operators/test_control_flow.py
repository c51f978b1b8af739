"""If, Loop and Scan, with sizes that change and branches that differ."""

import numpy as np
import pytest
import tensorkiln as tk
from harness import assert_refused, check, make_graph, make_model, node, random

X = random(3, 4)
TRUE, FALSE = np.array(True), np.array(False)
CONSTANTS = {"zero": np.int64([0]), "one": np.int64([1]), "minus_one": np.int64([-1])}


def graph(nodes, inputs, outputs):
    return make_graph(nodes, dict.fromkeys(inputs.split()), outputs)


def branch(op_type, inputs, **attributes):
    return graph([node(op_type, inputs, "result", **attributes)], "", "result")


def conditional(condition, outputs, then_branch, else_branch):
    return node("If", condition, outputs, then_branch=then_branch, else_branch=else_branch)


def squeeze_if_possible(x, y):
    """What PyTorch exports for `x.squeeze(0)`."""
    return [
        node("Shape", x, f"{y}_size", end=1),
        node("Equal", f"{y}_size one", f"{y}_is_one"),
        conditional(f"{y}_is_one", y, branch("Squeeze", f"{x} zero"), branch("Identity", x)),
    ]


def model_of(nodes, feeds, outputs="y", dynamic=True, **arguments):
    return make_model(nodes, feeds, outputs, CONSTANTS, dynamic=dynamic, **arguments)


def output_shapes(model):
    return [list(anchor.shape) for anchor in tk.compile(model).outputs]


def test_branches_give_different_sizes():
    nodes = [
        conditional("c", "t", branch("Concat", "x x", axis=0), branch("Neg", "x")),
        node("Relu", "t", "y"),
    ]
    model = model_of(nodes, {"x": X, "c": TRUE}, dynamic=())
    check(model, {"x": X, "c": TRUE}, np.maximum(np.vstack([X, X]), 0))
    check(model, {"x": X, "c": FALSE}, np.maximum(-X, 0))
    assert output_shapes(model)[0][1] == 4


def test_a_branch_keeps_its_demands_to_itself():
    feeds = {"a": X, "b": X, "c": TRUE}
    model = model_of([conditional("c", "y", branch("MatMul", "a b"), branch("Neg", "a"))], feeds)
    check(model, feeds | {"c": FALSE}, -X)
    check(model, feeds | {"b": X.T}, X @ X.T)
    assert_refused(model, "MatMul", feeds)


def test_a_constant_condition_ignores_the_other_branch():
    nodes = [conditional("c", "y", branch("Neg", "x"), branch("Unsqueeze", "x axes"))]
    feeds = {"x": X, "axes": np.int64([0])}
    check(make_model(nodes, feeds, "y", {"c": TRUE}), feeds, -X)


def test_a_branch_that_cannot_type_check_fails_when_taken():
    nodes = [conditional("c", "y", branch("Neg", "x"), branch("MatMul", "x x"))]
    model = model_of(nodes, {"x": X, "c": TRUE}, dynamic=())
    check(model, {"x": X, "c": TRUE}, -X)
    assert_refused(model, "else_branch cannot run.*MatMul", {"x": X, "c": FALSE})


def flatten_through_shape(x):
    """Needs the rank of `x` for as long as its shape is in use."""
    return [
        node("Shape", x, "shape"),
        node("Exp", x, "e"),
        node("Reshape", "e minus_one", "flat"),
        node("Neg", "flat", "negated"),
        node("Reshape", "negated shape", "back"),
        node("Reshape", "back minus_one", "y"),
    ]


@pytest.mark.parametrize("rows", [1, 3])
def test_what_follows_is_compiled_for_each_rank(rows):
    model = model_of(squeeze_if_possible("x", "t") + flatten_through_shape("t"), {"x": X})
    check(model, {"x": X[:rows]}, -np.exp(X[:rows]).ravel())


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("outer", [TRUE, FALSE])
def test_ranks_differ_inside_another_branch(rows, outer):
    inner = graph(squeeze_if_possible("x", "s"), "", "s")
    nodes = [conditional("c", "t", inner, branch("Neg", "x")), *flatten_through_shape("t")]
    model = model_of(nodes, {"x": X, "c": TRUE})
    check(model, {"x": X[:rows], "c": outer}, -np.exp(X[:rows] if outer else -X[:rows]).ravel())


def test_a_chain_of_rank_changes_is_not_exponential():
    nodes = []
    for i in range(60):
        nodes += squeeze_if_possible(f"t{i}", f"s{i}")
        nodes += [node("Neg", f"s{i}", f"n{i}"), node("Flatten", f"n{i}", f"t{i + 1}", axis=-1)]
    model = model_of(nodes, {"t0": X}, "t60")
    check(model, {"t0": X}, X)
    check(model, {"t0": X[:1]}, X[:1])


def test_duplication_is_limited():
    nodes = []
    for i in range(40):
        nodes += [conditional(f"c{i}", f"s{i}", branch("Squeeze", "x zero"), branch("Neg", "x"))]
    nodes.append(node("Sum", ["x", *(f"s{i}" for i in range(40))], "y"))
    flags = {f"c{i}": TRUE for i in range(40)}
    assert_refused(model_of(nodes, {"x": X} | flags), "copies of each node")


def test_an_output_may_have_either_rank():
    model = model_of(squeeze_if_possible("x", "y"), {"x": X})
    check(model, {"x": X}, X)
    check(model, {"x": X[:1]}, X[0])
    check(model, {"x": X[:1]}, X[0], dims={"x_0": 1})


def loop(inputs, outputs, nodes, carried, results):
    return node("Loop", inputs, outputs, body=graph(nodes, f"i go {carried}", results))


@pytest.mark.parametrize("count", [-1, 0, 1, 4])
def test_a_carried_value_grows(count):
    nodes = [loop(["n", "", "x"], "y", [node("Concat", "a x", "b", axis=0)], "a", "go b")]
    feeds = {"x": X, "n": np.array(count)}
    model = model_of(nodes, feeds, dynamic=())
    check(model, feeds, np.tile(X, (max(count, 0) + 1, 1)))
    assert output_shapes(model)[0][1] == 4


@pytest.mark.parametrize("count", [0, 1, 2, 3])
def test_carried_values_change_places(count):
    nodes = [loop(["n", "", "p", "q", "r"], "u v w", [], "a b c", "go b c a")]
    values = [random(1, 2), random(1, 2, seed=1), random(3, 2)]
    feeds = dict(zip("pqr", values, strict=True)) | {"n": np.array(count)}
    expected = tuple(values[(i + count) % 3] for i in range(3))
    check(model_of(nodes, feeds, "u v w", dynamic=()), feeds, expected)


@pytest.mark.parametrize("start", [TRUE, FALSE])
def test_a_while_loop_stacks_its_outputs(start):
    body = [node("Add", "a a", "b"), node("Less", "b limit", "again")]
    nodes = [loop(["", "c", "x"], "y all steps", body, "a", "again b a i")]
    feeds = {"c": start, "x": np.int64([1]), "limit": np.int64([20])}
    steps = np.arange(5 if start else 0)
    expected = (np.int64([2 ** len(steps)]), 2 ** steps[:, None], steps)
    check(model_of(nodes, feeds, "y all steps", dynamic=()), feeds, expected)


def test_a_counted_loop_obeys_its_bodys_condition():
    nodes = [loop(["n", ""], "y", [node("Not", "go", "stop")], "", "stop i")]
    check(model_of(nodes, {"n": np.array(3)}), {"n": np.array(3)}, np.arange(1))


def slices_of_x(count, end):
    body = [
        node("Unsqueeze", "i zero", "start"),
        node("Add", "start one", "next"),
        node("Slice", f"x {end} next", "rows"),
    ]
    nodes = [loop(["n", ""], "y", body, "", "go rows")]
    return make_model(nodes, {"x": X}, "y", CONSTANTS | {"n": np.array(count)})


def test_slices_at_the_iteration_are_static():
    model = slices_of_x(3, "start")
    check(model, {"x": X}, X[:, None])
    assert output_shapes(model) == [[3, 1, 4]]


def test_a_scan_output_must_keep_its_shape():
    assert_refused(slices_of_x(3, "zero"), r"\[1, 4\] at first and \[2, 4\]", {"x": X})


@pytest.mark.parametrize("count", [1, 3])
def test_the_first_iteration_may_change_a_rank(count):
    body = [node("Gather", "x i", "row"), node("Add", "a row", "b"), node("Identity", "b", "c")]
    nodes = [loop(["n", "", "start"], "y all", body, "a", "go b c")]
    feeds = {"x": X, "n": np.array(count), "start": np.array(0, np.float32)}
    model = model_of(nodes, feeds, "y all")
    check(model, feeds, (X[:count].sum(0), X[:count].cumsum(0)))
    assert_refused(model, "at least once", feeds | {"n": np.array(0)})


def test_later_iterations_must_keep_the_rank():
    nodes = [loop(["n", "", "x"], "y", [node("Unsqueeze", "a zero", "b")], "a", "go b")]
    assert_refused(model_of(nodes, {"x": X, "n": np.array(2)}), "keep its type and rank")


def test_nested_loops_read_outer_values_and_sizes():
    inner = [node("Add", "b x", "sum"), node("Reshape", "sum shape", "b2")]
    outer = [loop(["i", "", "a"], "a2", inner, "b", "go b2")]
    nodes = [node("Shape", "x", "shape"), loop(["n", "", "x"], "y", outer, "a", "go a2")]
    feeds = {"x": X, "n": np.array(4)}
    check(model_of(nodes, feeds), feeds, 7 * X)


RUNNING_SUM = graph(
    [node("Add", "state item", "sum"), node("Neg", "sum", "out")], "state item", "sum out"
)


@pytest.mark.parametrize("length", [0, 1, 5])
def test_scan_axes_and_directions(length):
    scan = node(
        "Scan",
        "s x",
        "total y",
        body=RUNNING_SUM,
        num_scan_inputs=1,
        scan_input_axes=[-1],
        scan_input_directions=[1],
        scan_output_axes=[1],
        scan_output_directions=[1],
    )
    s, x = random(3), random(3, length)
    model = model_of([scan], {"s": s, "x": ("float32", [3, "length"])}, "total y", dynamic=())
    check(model, {"s": s, "x": x}, (s + x.sum(1), -(s[:, None] + x[:, ::-1].cumsum(1))[:, ::-1]))


def test_scan_inputs_must_be_equally_long():
    body = graph([node("Add", "p q", "r")], "p q", "r")
    model = model_of([node("Scan", "a b", "y", body=body, num_scan_inputs=2)], {"a": X, "b": X})
    assert_refused(model, "lengths of the scan inputs", {"a": X, "b": X[:2]})


def test_scan_at_opset_8_has_a_length_for_each_sample():
    scan = node(
        "Scan", "lengths s x", "total y", body=RUNNING_SUM, num_scan_inputs=1, directions=[1]
    )
    s, x = random(2, 3), random(2, 4, 3)
    feeds = {"lengths": np.int64([4, 2]), "s": s, "x": x}
    y = np.zeros_like(x)
    for sample, length in enumerate(feeds["lengths"]):
        y[sample, :length] = -(s[sample] + x[sample, :length][::-1].cumsum(0))
    model = model_of([scan], feeds, "total y", opset=8)
    check(model, feeds, (-y[[0, 1], [3, 1]], y))
    assert_refused(model, "a sample's length", feeds | {"lengths": np.int64([5, 2])})
