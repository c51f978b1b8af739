"""Makes random small graphs.

A graph grows one step at a time. Each step draws its operands from all the values so far, so values
are shared. A size is an integer, the name of a dynamic axis, or a name for a size that only a run
can tell; any of them may be 0 or 1.
"""

import numpy as np
from harness import make_model

from . import dynamic_steps, steps
from .builder import Builder

STEPS = steps.STEPS + dynamic_steps.STEPS


def random_graph(seed):
    """A model and its builder. Even seeds keep to the steps that fusions are made of."""
    b = Builder(seed, STEPS if seed % 2 else steps.STEPS)
    if b.random.random() < 0.5:
        sizes = [1, 3, 4, 9, 16]
        image = [b.random.choice([*sizes, "n", "m"]) for _ in range(b.random.randint(1, 2))]
        b.input([b.size(), b.random.choice(sizes), *image])
    else:
        b.input([b.size() for _ in range(b.random.randint(1, 4))])
    b.grow(steps.unary(b, b.values[0]), b.random.randint(3, 14))
    used = {name for each in b.nodes for name in each.input}
    results = [v.name for v in b.values if v.name[0] == "v"]
    outputs = [name for name in results if name not in used or b.random.random() < 0.1]
    return b, make_model(b.nodes, b.inputs, outputs, b.constants)


def random_feeds(b, sizes=(0, 1, 2, 3, 6)):
    bound = {name: b.random.choice(sizes) for name in "nm"}
    return {
        name: b.numbers.uniform(-1, 1, [bound.get(s, s) for s in shape]).astype(np.float32)
        for name, (_, shape) in b.inputs.items()
    }
