"""Random small graphs must answer alike optimized on `cpu` as unoptimized on `reference`."""

import os

import numpy as np
import pytest
import tensorkiln as tk
from random_graphs import random_feeds, random_graph

GRAPHS_PER_CASE = 50
CASES = int(os.environ.get("KILN_RANDOM_CASES", "12"))


def check_graph(seed, folder):
    b, model = random_graph(seed)
    package = tk.compile(model)
    if seed % 5 == 0:
        package.save(folder / f"{seed}.kiln")
        package = tk.Package.load(folder / f"{seed}.kiln")
    reference = tk.Runner(tk.compile(model, backend="reference"), threads=1)
    optimized = tk.Runner(package, threads=1 + seed // 2 % 2)
    for _ in range(3):
        feeds = random_feeds(b)
        actual = optimized.run(feeds)
        for name, expected in reference.run(feeds).items():
            assert actual[name].shape == expected.shape, name
            allowed = 1e-4 * np.abs(expected[np.isfinite(expected)]).max(initial=1)
            np.testing.assert_allclose(actual[name], expected, rtol=0, atol=allowed, err_msg=name)


@pytest.mark.parametrize("case", range(CASES))
def test_optimizing_keeps_the_answers(case, tmp_path):
    for seed in range(case * GRAPHS_PER_CASE, (case + 1) * GRAPHS_PER_CASE):
        try:
            check_graph(seed, tmp_path)
        except Exception as error:
            error.add_note(f"in random_graph({seed})")
            raise
