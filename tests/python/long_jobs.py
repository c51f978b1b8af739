"""Small models that take as much time or memory as a test wants."""

import numpy as np
from harness import make_graph, make_model, node, random


def counting():
    """Adds 1 to each row of x, as many times as the input 'turns' says."""
    scalars = {"turn": ("int64", []), "go": ("bool", [])}
    body = make_graph(
        [node("Identity", "go", "again"), node("Add", "a one", "b")],
        scalars | {"a": ("float32", ["n", 1])},
        "again b",
        {"one": np.float32(1)},
    )
    inputs = {"x": ("float32", ["n", 1]), "turns": ("int64", [])}
    return make_model([node("Loop", ["turns", "", "x"], "y", body=body)], inputs, "y")


def folding(products, width=256):
    """Compiling it computes so many products of constants."""
    nodes = [node("MatMul", [f"w{i}", "w0"], [f"w{i + 1}"]) for i in range(products)]
    nodes.append(node("MatMul", ["x", f"w{products}"], "y"))
    constants = {"w0": np.eye(width, dtype=np.float32)}
    return make_model(nodes, {"x": ("float32", ["n", width])}, "y", constants)


def expanding():
    """y is the sum of x, repeated as often as the input 'size' says."""
    nodes = [node("Expand", "x size", "many"), node("CumSum", "many zero", "sums")]
    nodes.append(node("ReduceMax", "sums", "y", keepdims=0))
    inputs = {"x": ("float32", []), "size": ("int64", [1])}
    return make_model(nodes, inputs, "y", {"zero": np.int64(0)})


def product(width=64):
    """Its weights and its second output take far more room than its program and its first."""
    nodes = [node("MatMul", "x w", "large"), node("ReduceSum", "large", "small", keepdims=0)]
    inputs = {"x": ("float32", ["n", width])}
    return make_model(nodes, inputs, "small large", {"w": random(width, width)})


def hoarding():
    """Keeps a small tensor for each of 'turns', so that memory runs out to the last byte."""
    x = np.float32([0])
    nodes = [node("Identity", "go", "again"), node("SequenceInsert", "kept x", "more")]
    body = make_graph(nodes, {"turn": ("int64", []), "go": ("bool", []), "kept": [x]}, "again more")
    nodes = [
        node("SequenceConstruct", "x", "first"),
        node("Loop", ["turns", "", "first"], "all", body=body),
        node("SequenceLength", "all", "y"),
    ]
    return make_model(nodes, {"x": x, "turns": ("int64", [])}, "y")
