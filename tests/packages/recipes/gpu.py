"""Kernels that only the GPU backends have."""

import numpy as np
import tensorkiln as tk
from harness import const, random
from sheet import Sheet, weights


def gpu_resampling(store):
    add = Sheet()
    x = add.input(random(1, 2, 4, 5))
    add("Resize", x, None, const([1, 1, 1.5, 0.7], np.float32), mode="linear")
    add("Resize", x, None, None, const([1, 2, 3, 9]), mode="nearest")
    crop = {"mode": "cubic", "coordinate_transformation_mode": "tf_crop_and_resize"}
    region = const([0, 0, 0.2, 0.1, 1, 1, 0.9, 1.3], np.float32)
    add("Resize", x, region, None, const([1, 2, 3, 4]), extrapolation_value=7.0, **crop)
    store("resampling-opencl", add, backend="opencl")


def gpu_blocks(store):
    add = Sheet()
    x = add.input(random(2, 64, dtype=np.int8, low=-127, high=128).astype(np.float32))
    add("Tanh", add("Add", add("MatMul", x, const(random(64, 18) / 500)), weights(18)))
    table = add("Identity", const(random(20, 64)))
    add("Gather", table, np.int64([3, 19]))
    add("MatMul", x, add("Transpose", table))
    options = tk.QuantizeOptions(weights="int4", activations="dynamic")
    store("block-weights-opencl", add, backend="opencl", quantize=options)
