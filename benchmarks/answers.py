"""Compares an engine's outputs with the reference's."""

import numpy as np

from benchmarks.common import BenchmarkError, Tensors

#: The error allowed in each output, as a share of that output's largest magnitude.
TOLERANCE = 1e-4


def require_close(actual: Tensors, expected: Tensors, tolerance: float = TOLERANCE) -> float:
    """Returns the largest relative error, or raises naming the first output that is wrong."""
    worst = 0.0
    for name, want in expected.items():
        if name not in actual:
            raise BenchmarkError(f"output '{name}' is missing")
        got = actual[name]
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            raise BenchmarkError(
                f"output '{name}' is {got.dtype}{list(got.shape)}, "
                f"not {want.dtype}{list(want.shape)}"
            )
        scale = float(np.abs(want).max(initial=0)) or 1.0
        error = float(np.abs(got - want).max(initial=0)) / scale
        if not error <= tolerance:  # Written this way round so that a NaN fails.
            raise BenchmarkError(f"output '{name}' is off by {error:.1e} of its largest value")
        worst = max(worst, error)
    return worst


def rms_error(actual: Tensors, expected: Tensors) -> float:
    """The worst output's root mean square error, over the root mean square of the answer."""
    norm = np.linalg.norm
    return max(float(norm(actual[name] - e) / (norm(e) or 1)) for name, e in expected.items())


def require_same_bits(first: Tensors, second: Tensors) -> None:
    for name, array in first.items():
        if array.tobytes() != second[name].tobytes():
            raise BenchmarkError(f"output '{name}' differs")
