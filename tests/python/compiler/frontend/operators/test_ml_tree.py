import numpy as np
import pytest
import tensorkiln as tk
from harness import assert_op_refused, check_op, op_model, random

ML = "ai.onnx.ml"
ORDERINGS = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT"]
NODE_FIELDS = "treeids nodeids featureids modes values truenodeids falsenodeids"
NODE_FIELDS += " missing_value_tracks_true"
VOTE_FIELDS = "treeids nodeids ids weights"


def tables(nodes, votes, prefix):
    """Attributes from rows of `NODE_FIELDS` and of `VOTE_FIELDS`."""
    names = [f"nodes_{name}" for name in NODE_FIELDS.split()]
    names += [f"{prefix}_{name}" for name in VOTE_FIELDS.split()]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return {"domain": ML} | dict(zip(names, columns, strict=True))


def leaf(tree, node):
    return (tree, node, 0, "LEAF", 0.0, 0, 0, 0)


def forest(prefix, modes, targets_of_tree, trees=11):
    """Ragged trees over four features, with thresholds that the rows of `samples` can equal."""
    rng = np.random.default_rng(1)
    nodes, votes = [], []
    for tree in range(trees):
        count, node = 1, 0
        while node < count:
            if count > 30 or rng.random() < 0.25:
                nodes.append(leaf(tree, node))
                votes += [(tree, node, target, rng.normal()) for target in targets_of_tree(tree)]
            else:
                test = (int(rng.integers(4)), str(rng.choice(modes)), float(rng.integers(-2, 3)))
                nodes.append((tree, node, *test, count, count + 1, int(rng.integers(2))))
                count += 2
            node += 1
    return tables(nodes, votes, prefix)


def samples(rows, dtype=np.float32):
    values = np.array([-np.inf, -2, -1, -0.5, 0, 1, 1.5, 2, np.inf, np.nan], dtype)
    return values[random(rows, 4, dtype=int, low=0, high=len(values))]


def stump(low, high):
    nodes = [(0, 0, 0, "BRANCH_LEQ", 0.5, 1, 2, 0), leaf(0, 1), leaf(0, 2)]
    return tables(nodes, [(0, 1, 0, low), (0, 2, 0, high)], "class")


@pytest.mark.parametrize("rows", [1, 13, 300])
@pytest.mark.parametrize("modes", [ORDERINGS, [*ORDERINGS, "BRANCH_EQ"]])
def test_every_comparison_with_ties_infinities_and_nan(rows, modes):
    trees = forest("target", modes, lambda tree: [tree % 2])
    check_op("TreeEnsembleRegressor", [samples(rows)], n_targets=2, dynamic=True, **trees)


@pytest.mark.parametrize("function", ["AVERAGE", "SUM", "MIN", "MAX"])
def test_aggregation_of_several_votes(function):
    trees = forest("target", ORDERINGS, lambda tree: [tree % 2, 2])
    trees |= {"n_targets": 3, "aggregate_function": function, "base_values": [1.0, 2.0, 3.0]}
    check_op("TreeEnsembleRegressor", [samples(21, np.float64)], **trees)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("labels", [["a", "b"], ["a", "b", "c"]])
def test_classifier(transform, labels):
    if len(labels) == 2 and transform.startswith("SOFTMAX"):
        labels = [*labels, "c", "d"]
    classes = len(labels) if len(labels) > 2 else 1
    trees = forest("class", ORDERINGS, lambda tree: [tree % classes])
    trees |= {"classlabels_strings": labels, "base_values": [0.25] * classes}
    check_op("TreeEnsembleClassifier", [samples(20)], outputs=2, post_transform=transform, **trees)


def test_a_binary_forest_gives_probabilities():
    """As scikit-learn does. ONNX Runtime 1.26 negates the first column instead."""
    expected = (np.int64([5, 7]), np.float32([[0.8, 0.2], [0.3, 0.7]]))
    x = np.float32([[0], [1]])
    check_op("TreeEnsembleClassifier", [x], expected, classlabels_int64s=[5, 7], **stump(0.2, 0.7))


def test_positive_margins_still_pass_through_the_logistic():
    trees = stump(0.2, 0.7) | {"classlabels_int64s": [5, 7], "post_transform": "LOGISTIC"}
    # ONNX Runtime 1.32 labels the first row 5, although it gives 7 the higher probability.
    second = 1 / (1 + np.exp(-np.float32([[0.2], [0.7]])))
    expected = np.int64([7, 7]), np.hstack([1 - second, second])
    check_op("TreeEnsembleClassifier", [np.float32([[0], [1]])], expected, **trees)


def test_a_chain_of_categories_with_a_shared_child():
    nodes = [(0, i, 0, "BRANCH_EQ", float(2 * i), 4, i + 1, 0) for i in range(3)]
    nodes += [leaf(0, 3), (0, 4, 0, "BRANCH_NEQ", 2.0, 5, 3, 0), leaf(0, 5)]
    trees = tables(nodes, [(0, 3, 0, -1.0), (0, 5, 0, 1.0)], "target")
    x = np.float32([0, 1, 2, 3, 4, np.nan])[:, None]
    expected = np.float32([1, -1, -1, -1, 1, -1])[:, None]
    check_op("TreeEnsembleRegressor", [x], expected, n_targets=1, **trees)


def test_a_double_threshold_is_not_rounded_to_the_input():
    trees = tables(
        [(0, 0, 0, "BRANCH_LEQ", 0.0, 1, 2, 0), leaf(0, 1), leaf(0, 2)],
        [(0, 1, 0, 1.0), (0, 2, 0, 2.0)],
        "target",
    )
    trees |= {"nodes_values": None, "nodes_values_as_tensor": np.float64([0.1, 0, 0])}
    check_op("TreeEnsembleRegressor", [np.float32([[0.1]])], np.float32([[2]]), **trees)


def test_results_depend_on_neither_threads_nor_batch():
    trees = forest("target", ORDERINGS, lambda _: [0])
    model, feeds = op_model("TreeEnsembleRegressor", [samples(999)], dynamic=True, **trees)
    package = tk.compile(model)
    alone = tk.Runner(package, threads=1)
    whole = alone.run(feeds)["y0"]
    np.testing.assert_array_equal(tk.Runner(package, threads=3).run(feeds)["y0"], whole)
    for rows in (0, 3):
        np.testing.assert_array_equal(alone.run({"x0": feeds["x0"][:rows]})["y0"], whole[:rows])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "tree 0 has a cycle"),
        ({"nodes_falsenodeids": [9, 0, 0]}, "tree 0 has no node 9"),
        ({"nodes_nodeids": [0, 1, 1]}, "two nodes with the id 1"),
        ({"nodes_featureids": [1, 0, 0]}, "features that the trees read"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1 is out of range"),
        ({"class_ids": [0, 2]}, "target 2 is out of range"),
        ({"nodes_values": [0.5]}, "'nodes_values' must have 3 values"),
    ],
)
def test_damaged_trees_are_refused(change, message):
    trees = stump(0.2, 0.7) | {"classlabels_int64s": [0, 1]} | change
    assert_op_refused("TreeEnsembleClassifier", [random(2, 1)], message, outputs=2, **trees)
