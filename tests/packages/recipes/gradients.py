"""The kernels of gradients, optimizers and plugins."""

import numpy as np
import tensorkiln as tk
from harness import make_model, node, random

from recipes.store import PLUGIN


def backward(store):
    nodes = [
        node("Conv", "x w", "sums", pads=[1, 1, 1, 1]),
        node("Relu", "sums", "features"),
        node("MaxPool", "features", "peaks", kernel_shape=[2, 2]),
        node("AveragePool", "peaks", "pooled", kernel_shape=[2, 2]),
        node("Flatten", "pooled", "rows", axis=2),
        node("CDist", "rows b", "far", metric="euclidean", domain="com.microsoft"),
        node("MinkowskiDistance", "rows b", "further", p=3.0, domain="com.example"),
        node("Mul", "far further", "both"),
        node("ReduceMean", "both", "loss", keepdims=0),
    ]
    feeds = {"x": random(1, 3, 4, 4), "w": random(5, 3, 3, 3), "b": random(2, 4)}
    gradients = tk.Gradients("loss", ["x", "w", "b"])
    store(
        "backward", make_model(nodes, feeds, "loss"), feeds, gradients=gradients, plugins=[PLUGIN]
    )


def optimizers(store):
    nodes = [
        node("Gather", "table i", "rows"),
        node("MatMul", "rows w", "p"),
        node("ReduceSumSquare", "p", "loss", keepdims=0),
        node("Add", "seen loss", "more"),
    ]
    weights = {"table": random(6, 4), "w": random(4, 2), "seen": np.float32(0)}
    feeds = {"i": np.int64([1, 4, 1])}
    model = make_model(nodes, feeds, "loss p w more", weights)
    for name, optimizer in {
        "sgd": tk.SGD(0.1, momentum=0.5, weight_decay=0.1, nesterov=True),
        "adagrad": tk.Adagrad(0.1),
        "adamw": tk.Adam(0.1, weight_decay=0.1, decoupled_weight_decay=True),
    }.items():
        training = tk.Training(
            "loss",
            ["table", "w"],
            optimizer=optimizer,
            unit_rows=["table"],
            assign={"seen": "more"},
        )
        store(name, model, feeds, training=training)
