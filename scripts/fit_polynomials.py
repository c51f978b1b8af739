"""Prints the coefficients used in src/kernels/cpu/simd/math-inl.h, lowest power first."""

import math

import numpy as np

erf = np.vectorize(math.erf)
erfc = np.vectorize(math.erfc)


def fit(name, interval, terms, target, weight):
    """Minimizes the largest weight(x) * |p(x) - target(x)| over float32 coefficients.

    Lawson's reweighting finds the best real ones. The lowest is rounded, and the rest are fitted
    again to absorb its rounding error.
    """
    low, high = interval
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(1000) + 0.5) / 1000)
    powers = np.vander(x, terms, increasing=True) * weight(x)[:, None]
    residual = target(x) * weight(x)
    coefficients = []
    for first in range(terms):
        basis = powers[:, first:]
        emphasis = np.ones_like(x)
        for _ in range(100):
            root = np.sqrt(emphasis)
            solution = np.linalg.lstsq(basis * root[:, None], residual * root, rcond=None)[0]
            emphasis *= np.abs(basis @ solution - residual)
            emphasis /= emphasis.max()
        coefficients.append(np.float32(solution[0]))
        residual = residual - powers[:, first] * float(coefficients[-1])
    print(f"{name}: error {np.abs(residual).max():.1e}")
    print("  " + ", ".join(f"{c!s}f" for c in coefficients))


def normal_tail(a):
    return erfc(a / math.sqrt(2)) / 2


def main():
    reduced = (-0.3466, 0.3466)
    fit("exp", reduced, 5, lambda r: np.expm1(r) / r, lambda r: np.abs(r) / np.exp(r))
    fit("expm1", reduced, 5, lambda r: (np.expm1(r) - r) / r**2, np.abs)
    fit("exp2", (-0.5, 0.5), 5, lambda f: (2**f - 1) / f, lambda f: np.abs(f) / 2**f)
    fit("log", (-0.293, 0.4143), 8, lambda f: (np.log1p(f) - f) / f**2, np.abs)
    fit("log1p", (0, 1), 9, lambda u: (np.log1p(u) - u) / u**2, np.abs)
    fit(
        "sin",  # In the square of the argument, which rounding may take a little past pi / 2.
        (1e-4, (1.002 * math.pi / 2) ** 2),
        5,
        lambda s: (np.sin(np.sqrt(s)) / np.sqrt(s) - 1) / s,
        lambda s: s * np.sqrt(s) / np.sin(np.sqrt(s)),
    )
    fit("erf", (0, 4), 9, lambda a: np.log(erfc(a)) / a, lambda a: a * erfc(a) / erf(a))
    # GELU's error counts as absolute above 1, and as relative below.
    fit(
        "gelu",
        (0, 6),
        7,
        lambda a: np.log2(2 * normal_tail(a)) / a,
        lambda a: math.log(2) * a * normal_tail(a) * np.maximum(a, 1),
    )


if __name__ == "__main__":
    main()
