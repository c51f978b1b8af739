"""Embedding bags: what is recognized as one, and that it gives the unoptimized graph's answer."""

import numpy as np
import pytest
import tensorkiln as tk
from harness import assert_same, check, make_graph, make_model, node, random, run

ROWS = 50


def kernels(model, **options):
    return [layer.kernel for layer in tk.compile(model, **options).layers]


def bags_of_one_length(width, reduce="ReduceSum", weighted=False, indices=("n", "k"), axis=-2):
    nodes = [node("Gather", "table i", "rows")]
    inputs = {"i": ("int32", list(indices))}
    if weighted:
        inputs["w"] = ("float32", list(indices))
        nodes += [node("Unsqueeze", "w last", "column"), node("Mul", "column rows", "scaled")]
    nodes.append(node(reduce, [nodes[-1].output[0], "axis"], "y", keepdims=0))
    constants = {"table": random(ROWS, width), "axis": np.array([axis]), "last": np.array([-1])}
    return make_model(nodes, inputs, "y", constants)


def ragged_bags(width, reduce="ReduceSum", weighted=False, step=1):
    """The loop that PyTorch exports for `nn.EmbeddingBag`."""
    steps = [
        node("Gather", "starts turn", "start"),
        node("Gather", "ends turn", "end"),
        node("Unsqueeze", "start zero", "from"),
        node("Unsqueeze", "end zero", "to"),
        node("Slice", "i from to zero step", "bag"),
        node("Gather", "table bag", "rows"),
    ]
    inputs = {"i": ("int64", ["count"]), "offsets": ("int64", ["bags"])}
    if weighted:
        inputs["w"] = ("float32", ["count"])
        steps += [
            node("Slice", "w from to zero step", "some"),
            node("Unsqueeze", "some one", "column"),
            node("Mul", "rows column", "scaled"),
        ]
    steps += [
        node(reduce, [steps[-1].output[0], "zero"], "total", keepdims=0),
        node("Identity", "true", "again"),
    ]
    body = make_graph(steps, {"turn": ("int64", []), "go": ("bool", [])}, "again total")
    nodes = [
        node("Shape", "i", "count"),
        node("Concat", "offsets count", "starts", axis=0),
        node("Slice", "starts one far", "ends"),
        node("Size", "ends", "bags"),
        node("Loop", "bags true", "y", body=body),
    ]
    constants = {"zero": [0], "one": [1], "far": [2**63 - 1], "step": [step], "true": True}
    constants = {name: np.array(value) for name, value in constants.items()}
    return make_model(nodes, inputs, "y", constants | {"table": random(ROWS, width)})


def feeds_for(shape, weighted, dtype=np.int32):
    feeds = {"i": random(*shape, dtype=dtype, low=-ROWS, high=ROWS)}
    return feeds | ({"w": random(*shape)} if weighted else {})


def check_against_reference(model, feeds, **options):
    expected = run(model, feeds, "reference", **options)
    assert_same(run(model, feeds, **options), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("reduce", ["ReduceSum", "ReduceMean"])
@pytest.mark.parametrize("shape", [(7,), (5, 9), (2, 3, 4)])
def test_gather_and_reduce(shape, reduce, weighted):
    model = bags_of_one_length(19, reduce, weighted, shape)
    assert kernels(model) == ["embedding_bag"]
    check(model, feeds_for(shape, weighted), atol=1e-5)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (300, 40)])
def test_sizes_given_at_run_time(shape):
    check_against_reference(bags_of_one_length(64), feeds_for(shape, False))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("reduce", ["ReduceSum", "ReduceMean"])
@pytest.mark.parametrize("offsets", [[0, 2, 2, 7], [3], [], [5, 1, -3, 40]])
def test_pytorchs_loop(offsets, reduce, weighted):
    model = ragged_bags(6, reduce, weighted)
    for replaceable in ([], "all"):
        assert "embedding_bag" in kernels(model, replaceable=replaceable)
    feeds = feeds_for((11,), weighted, np.int64) | {"offsets": np.array(offsets, np.int64)}
    check_against_reference(model, feeds)


def test_other_reductions_and_loops_are_left_alone():
    for model in [
        bags_of_one_length(4, axis=0),
        bags_of_one_length(4, "ReduceMax"),
        ragged_bags(4, step=2),
        ragged_bags(4, "ReduceMax"),
    ]:
        assert "embedding_bag" not in kernels(model)


@pytest.mark.parametrize("index", [ROWS, -ROWS - 1])
def test_an_index_out_of_range_is_an_error(index):
    with pytest.raises(tk.Error, match=f"index {index} is out of range for an axis of size {ROWS}"):
        run(bags_of_one_length(4), {"i": np.array([[0, index]], np.int32)})


@pytest.mark.parametrize("width", [5, 64, 71])
@pytest.mark.parametrize(
    "storage",
    [{"tables": "uint8"}, {"tables": "uint4"}, {"weights": "float16"}, {"weights": "bfloat16"}],
)
def test_narrow_tables(storage, width):
    options = {"quantize": tk.QuantizeOptions(**storage)}
    ragged = feeds_for((11,), True, np.int64) | {"offsets": np.array([0, 4, 4, 9])}
    for model, feeds in [
        (bags_of_one_length(width, weighted=True, indices=(3, 8)), feeds_for((3, 8), True)),
        (ragged_bags(width, weighted=True), ragged),
    ]:
        assert "embedding_bag" in kernels(model, **options)
        check_against_reference(model, feeds, **options)


def test_a_table_of_four_bits_takes_half_a_byte_for_each_element():
    table = random(1000, 64)
    model = make_model([node("Gather", "t i", "y")], {"i": ("int64", ["n", 2])}, "y", {"t": table})
    options = {"quantize": tk.QuantizeOptions(tables="uint4")}
    (stored,) = (blob for blob in tk.compile(model, **options).blobs() if blob.kind == "tensor")
    assert stored.tensor().shape == (1000, 32 + 8)
    check_against_reference(model, {"i": np.array([[0, 999], [-1, 5]])}, **options)
