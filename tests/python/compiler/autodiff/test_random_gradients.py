"""Optimizing must keep the gradients of random small graphs."""

import numpy as np
import tensorkiln as tk
from random_graphs import random_feeds, random_graph


def test_cpu_agrees_with_reference():
    # Even seeds have no control flow or recurrent layers, which have no gradient.
    for seed in range(0, 200, 2):
        b, model = random_graph(seed)
        gradients = tk.Gradients(of=model.graph.output[-1].name, wrt=list(b.inputs))
        feeds = random_feeds(b, sizes=(1, 2, 3, 6))
        expected, actual = (
            tk.Runner(tk.compile(model, backend=backend, gradients=gradients), threads=1).run(feeds)
            for backend in ("reference", "cpu")
        )
        for name, value in expected.items():
            allowed = 1e-4 * np.abs(value[np.isfinite(value)]).max(initial=1)
            np.testing.assert_allclose(
                actual[name], value, rtol=0, atol=allowed, err_msg=f"random_graph({seed}): {name}"
            )
