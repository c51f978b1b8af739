"""Inputs as `inputs.json` describes them: a list of sets, of which the first is timed."""

from typing import TypedDict

import numpy as np

from benchmarks.common import Tensors


class Spec(TypedDict):
    shape: list[int]
    dtype: str
    #: Elements are uniform from the first bound up to the second.
    range: list[float]


Specs = dict[str, Spec]


def floats(*shape: int, low: float = -1, high: float = 1) -> Specs:
    return {"x": Spec(shape=list(shape), dtype="float32", range=[low, high])}


def image(height: int, width: int | None = None, *, batch: int = 1, low: float = -1) -> Specs:
    return floats(batch, 3, height, width or height, low=low)


def tokens(batch: int, length: int) -> Specs:
    return {"x": Spec(shape=[batch, length], dtype="int64", range=[5, 8000])}


def draw(specs: Specs, seed: int = 0) -> Tensors:
    random = np.random.RandomState(seed)
    return {
        name: random.uniform(spec["range"][0], spec["range"][1], spec["shape"]).astype(
            spec["dtype"]
        )
        for name, spec in specs.items()
    }
