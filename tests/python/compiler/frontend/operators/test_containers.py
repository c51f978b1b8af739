"""Sequences and optionals, both where the compiler can follow them and where only a run can."""

import numpy as np
import pytest
from harness import (
    assert_op_refused,
    assert_refused,
    check,
    check_op,
    const,
    make_graph,
    make_model,
    node,
    random,
)
from onnx import TensorProto, helper

X = random(5, 3)
ITEMS = [random(2, 3), random(0, 3), random(4, 3)]
WORDS = np.array([["a" * 40, "b"], ["", "d" * 40]], dtype=object)


@pytest.mark.parametrize("position", [-3, -1, 0, 2])
def test_positions_known_only_at_run_time(position):
    index = np.array(position, np.int32)
    check_op("SequenceAt", [ITEMS, index], ITEMS[position])
    check_op("SequenceErase", [ITEMS, index], [x for x in ITEMS if x is not ITEMS[position]])
    check_op("SequenceInsert", [ITEMS, X, index], [*ITEMS[:position], X, *ITEMS[position:]])


def test_positions_out_of_range():
    assert_op_refused("SequenceAt", [ITEMS, np.array(3)], "position 3 .* 3 tensors")
    assert_op_refused("SequenceErase", [ITEMS, np.array(-4)], "position -4")
    assert_op_refused("SequenceInsert", [ITEMS, X, np.array(4)], "position 4")
    assert_op_refused("SequenceInsert", [ITEMS, np.int64([[1]])], "cannot hold int64")


def test_two_insertions_into_one_sequence_stay_apart():
    nodes = [node("SequenceInsert", "s a", "y"), node("SequenceInsert", "s b", "z")]
    feeds = {"s": ITEMS, "a": X, "b": -X}
    check(make_model(nodes, feeds, "y z"), feeds, ([*ITEMS, X], [*ITEMS, -X]))


def test_mixed_ranks_need_a_known_position():
    nodes = [node("SequenceConstruct", "a b", "s"), node("SequenceAt", "s i", "y")]
    feeds = {"a": X, "b": X[0]}
    check(make_model(nodes, feeds, "y", {"i": np.array(-1)}), feeds, X[0])
    assert_refused(make_model(nodes, feeds | {"i": np.array(0)}, "y"), "one known rank")


def test_a_sequence_that_belies_its_declared_shape():
    declared = helper.make_sequence_type_proto(
        helper.make_tensor_type_proto(TensorProto.FLOAT, [2, 3])
    )
    model = make_model([node("SequenceAt", "s i", "y")], {"s": declared, "i": np.array(0)}, "y")
    assert_refused(model, r"\[4, 3\].*\[2, 3\]", {"s": ITEMS, "i": np.array(2)})
    assert_refused(model, r"\[3\].*\[2, 3\]", {"s": [X[0]], "i": np.array(0)})


@pytest.mark.parametrize("dynamic", [(), True])
def test_split(dynamic):
    check_op("SplitToSequence", [X], list(X.T), axis=-1, keepdims=0, dynamic=dynamic)
    check_op("SplitToSequence", [X, np.array(2)], [X[:2], X[2:4], X[4:]], dynamic=dynamic)
    check_op("SplitToSequence", [X, np.int32([1, 0, 4])], [X[:1], X[:0], X[1:]], dynamic=dynamic)
    check_op("SplitToSequence", [X[:0], const(2)], [], dynamic=dynamic)
    assert_op_refused("SplitToSequence", [X, np.array(0)], "length of a piece", dynamic=dynamic)
    assert_op_refused("SplitToSequence", [X, np.int64([1, 1])], "pieces", dynamic=dynamic)
    assert_op_refused("SplitToSequence", [X, np.int64([6, -1])], "piece", dynamic=dynamic)


@pytest.mark.parametrize("chunk", [1, 2])
@pytest.mark.parametrize("is_constant", [True, False])
def test_an_item_of_a_split(chunk, is_constant):
    nodes = [node("SplitToSequence", "x chunk", "s"), node("SequenceAt", "s i", "y")]
    pieces = [X[start : start + chunk] for start in range(0, len(X), chunk)]
    for position in (0, 2, -1, len(pieces)):
        index = {"i": np.array(position)}
        feeds = {"x": X} | ({} if is_constant else index)
        constants = {"chunk": np.array(chunk)} | (index if is_constant else {})
        model = make_model(nodes, feeds, "y", constants, dynamic=True)
        if position < len(pieces):
            check(model, feeds, pieces[position])
        else:
            assert_refused(model, "SequenceAt", feeds)


def test_concat():
    check_op("ConcatFromSequence", [ITEMS], np.vstack(ITEMS), axis=0)
    check_op("ConcatFromSequence", [[X, X[:, :1]]], np.hstack([X, X[:, :1]]), axis=-1)
    check_op("ConcatFromSequence", [[X, -X]], np.stack([X, -X], -1), axis=-1, new_axis=1)
    assert_op_refused("ConcatFromSequence", [ITEMS], "cannot join", axis=1)
    model = make_model([node("ConcatFromSequence", "s", "y", axis=0)], {"s": ITEMS}, "y")
    assert_refused(model, "is empty", {"s": []})


def test_strings_outlive_their_sequence():
    nodes = [
        node("SplitToSequence", "x", "s", axis=1),
        node("SequenceErase", "s i", "rest"),
        node("ConcatFromSequence", "rest", "y", axis=0),
        node("SequenceAt", "rest i", "z"),
    ]
    feeds = {"x": WORDS, "i": np.array(0)}
    check(make_model(nodes, feeds, "y z"), feeds, (WORDS[:, 1:], WORDS[:, 1:]))


def test_a_loop_builds_a_sequence_from_nothing():
    body = [node("Add", "a x", "b"), node("SequenceInsert", "s b", "longer")]
    body = make_graph(body, dict.fromkeys(["i", "go", "a", "s"]), "go b longer")
    nodes = [
        node("SequenceEmpty", "", "empty", dtype=TensorProto.INT64),
        node("Loop", ["n", "", "x", "empty"], "last all", body=body),
        node("ConcatFromSequence", "all", "y", axis=0, new_axis=1),
    ]
    feeds = {"x": np.int64([1, 2]), "n": np.array(20_000)}
    check(make_model(nodes, feeds, "y"), feeds, np.arange(2, 20_002)[:, None] * feeds["x"])


def test_sequence_map():
    body = make_graph(
        [node("Add", "p q", "r"), node("Shape", "r", "n")], dict.fromkeys("pq"), "r n"
    )
    model = make_model(
        [node("SequenceMap", "a b", "y z", body=body)], {"a": ITEMS, "b": ITEMS}, "y z"
    )
    check(
        model,
        {"a": ITEMS, "b": ITEMS},
        ([2 * x for x in ITEMS], [np.int64(x.shape) for x in ITEMS]),
    )
    check(model, {"a": [], "b": []}, ([], []))
    assert_refused(model, "differ in length", {"a": ITEMS[:2], "b": ITEMS})


OPTIONAL = helper.make_optional_type_proto(
    helper.make_tensor_type_proto(TensorProto.FLOAT, [None, 3])
)


def test_an_optional_input_with_a_fallback():
    branches = {
        "then_branch": make_graph([node("OptionalGetElement", "o", "given")], {}, "given"),
        "else_branch": make_graph([node("Neg", "x", "fallback")], {}, "fallback"),
    }
    nodes = [node("OptionalHasElement", "o", "c"), node("If", "c", "y", **branches)]
    model = make_model(nodes, {"x": X, "o": OPTIONAL}, "y")
    check(model, {"x": X, "o": X[:2]}, X[:2])
    check(model, {"x": X}, -X)


def test_an_empty_optional_has_no_element():
    model = make_model([node("OptionalGetElement", "o", "y")], {"o": OPTIONAL}, "y")
    assert_refused(model, "holds nothing", {})


def test_tensor_operators_refuse_sequences():
    for op_type in ("Shape", "Size", "Relu", "Flatten"):
        assert_op_refused(op_type, [ITEMS], "sequence")


@pytest.mark.parametrize(
    ("taker", "wrap", "good", "bad"),
    [
        (node("SequenceAt", "s zero", "x"), helper.make_sequence_type_proto, [X], [X.T]),
        (node("ConcatFromSequence", "s", "x", axis=0), helper.make_sequence_type_proto, [X], [X.T]),
        (node("OptionalGetElement", "s", "x"), helper.make_optional_type_proto, X, X.T),
    ],
)
def test_a_declared_shape_is_checked_even_if_only_the_shape_is_read(taker, wrap, good, bad):
    declared = wrap(helper.make_tensor_type_proto(TensorProto.FLOAT, X.shape))
    model = make_model([taker, node("Shape", "x", "y", start=1)], {"s": declared}, "y", {"zero": 0})
    check(model, {"s": good}, np.int64([3]))
    assert_refused(model, r"\[3, 5\]", {"s": bad})
