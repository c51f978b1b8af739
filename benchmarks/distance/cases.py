"""What both sides of the comparison compute."""

from dataclasses import dataclass

import numpy as np

from benchmarks.common import Tensors


@dataclass(frozen=True)
class Case:
    m: int
    n: int
    k: int
    order: int
    backward: bool

    def inputs(self) -> Tensors:
        generator = np.random.default_rng(0)
        shapes = {"a": (self.m, self.k), "b": (self.n, self.k), "g": (self.m, self.n)}
        names = "abg" if self.backward else "ab"
        return {name: generator.standard_normal(shapes[name], np.float32) for name in names}


def norms(results: list[np.ndarray]) -> list[float]:
    """Enough of the results to show that both sides computed the same."""
    return [float(np.linalg.norm(result.astype(np.float64))) for result in results]
