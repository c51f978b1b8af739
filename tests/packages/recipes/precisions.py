"""Layers in bfloat16, and a profile that mixes precisions."""

import numpy as np
import tensorkiln as tk
from harness import const, random
from sheet import Sheet


def _small(*shape, seed=0):
    """-1, 0 or 1. Sums of a few are exact in bfloat16, so all processors agree on them."""
    return random(*shape, dtype=np.int8, low=-1, high=2, seed=seed).astype(np.float32)


def _bounded(add, x):
    return add("Clip", x, const(-2, np.float32), const(2, np.float32))


def bfloat16_layers(store):
    add = Sheet()
    rows = _bounded(add, add("MatMul", _small(5, 17), const(_small(17, 18))))
    add("MatMul", rows, const(_small(18, 3)))
    add("MatMul", _small(2, 5, 17), _small(2, 17, 3))
    image = _bounded(
        add, add("Conv", _small(1, 17, 5, 5), const(_small(16, 17, 2, 2)), strides=[2, 2])
    )
    add("Conv", image, const(_small(16, 16, 1, 1)))
    add("Conv", _small(1, 32, 16, 16), const(_small(32, 32, 3, 3)), pads=[1] * 4)
    add(
        "Attention",
        np.zeros((1, 1, 8, 16), np.float32),
        _small(1, 1, 8, 16),
        _small(1, 1, 8, 16, seed=1),
    )
    store("bfloat16-layers", add, compute_type="bfloat16")


def bfloat16_chains(store):
    add = Sheet()
    x = add.input(_small(1, 16, 4, 4))

    def block(seed):
        wide = add("Relu", add("Conv", x, const(_small(32, 16, 1, 1, seed=seed))))
        filtered = add("Conv", wide, const(_small(32, 1, 3, 3)), group=32, pads=[1] * 4)
        return add("Conv", _bounded(add, filtered), const(_small(16, 32, 1, 1)))

    block(0)
    add("Concat", block(1), x, axis=1)
    store("bfloat16-chains", add, compute_type="bfloat16")


def bfloat16_packing(store):
    add = Sheet()
    add("MatMul", _small(5, 17), const(_small(17, 18)))
    add("Conv", _small(1, 17, 3, 3), const(_small(16, 17, 2, 2)))
    add("ConvInteger", _small(1, 6, 3, 3).astype(np.int8), _small(4, 6, 2, 2).astype(np.int8))
    store("bfloat16-packing", add, compute_type="bfloat16", replaceable="all")


def profile_of_precisions(store):
    add = Sheet()
    add(
        "MatMul",
        add("Sin", add("MatMul", random(2, 32), const(random(32, 32)))),
        const(random(32, 32, seed=1)),
    )
    tuning = tk.tune(
        add.model(),
        [add.feeds],
        profile=tk.profile(add.model(), [add.feeds], bins=4),
        max_error=1,
        compute_type="bfloat16",
        quantize=tk.QuantizeOptions(float_layers=["MatMul0.0"]),
        timer=lambda package: (
            len(package.to_bytes()) + 1e6 * any("integer" in x.kernel for x in package.layers)
        ),
    )
    tuning.profile.save(store.folder / "profile-precisions.yaml")
