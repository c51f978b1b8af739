"""Small models and data that the tests of profiling and tuning share."""

import numpy as np
from harness import make_model, node, random


def convolutions(batch="batch", seed=0):
    """A residual block with BatchNorm, and a classifier."""
    nodes = [
        node("Conv", "x w1", "conv", name="first", pads=[1] * 4),
        node("BatchNormalization", "conv gain shift mean variance", "normal"),
        node("Relu", "normal", "relu"),
        node("Conv", "relu w2", "branch", name="second", pads=[1] * 4),
        node("Add", "branch relu", "sum"),
        node("Identity", "sum", "same"),
        node("GlobalAveragePool", "same", "pooled"),
        node("Flatten", "pooled", "flat"),
        node("Gemm", "flat w3", "y", name="head"),
    ]
    constants = {
        "w1": random(32, 3, 3, 3, seed=seed),
        "w2": random(32, 32, 3, 3, seed=1) / 8,
        "w3": random(32, 10, seed=2),
        "gain": random(32, low=0.5, high=1, seed=3),
        "shift": random(32, seed=4),
        "mean": random(32, seed=5),
        "variance": random(32, low=1, high=2, seed=6),
    }
    return make_model(nodes, {"x": ("float32", [batch, 3, 8, 8])}, "y", constants)


def pictures(count, batch=1):
    images = random(count * batch, 3, 8, 8, seed=7)
    return [{"x": part} for part in np.split(images, count)]
