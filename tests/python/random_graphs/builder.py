"""The graph under construction, and the values that steps can draw on."""

import contextlib
import itertools
import random as stdlib_random
from dataclasses import dataclass

import numpy as np
from harness import node

DYNAMIC_AXES = ("n", "m")


class NoSuchInput(Exception):
    """A step needs an input of a size that only a run can tell."""


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)


def is_fixed(*sizes):
    return all(isinstance(size, int) for size in sizes)


ABSENT = Value("", ())


class Builder:
    def __init__(self, seed, steps):
        self.steps, self.serials = steps, itertools.count()
        self.random = stdlib_random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants, self.values = [], {}, {}, []

    def size(self):
        return self.random.choice([1, 2, 3, 4, 5, 8, 17, "n", "m"] * 5 + [0])

    def unknown_size(self):
        return f"u{next(self.serials)}"

    def name(self):
        return f"v{next(self.serials)}"

    def grow(self, last, count):
        """Takes up to `count` steps, most of them from the newest value, and returns that."""
        for _ in range(count):
            x = last if self.random.random() < 0.75 else self.random.choice(self.values)
            if x.rank == 0 or np.prod([s if is_fixed(s) else 8 for s in x.shape]) >= 30_000:
                continue
            with contextlib.suppress(NoSuchInput):
                last = self.random.choice(self.steps)(self, x) or last
        return last

    def input(self, shape):
        if not all(is_fixed(size) or size in DYNAMIC_AXES for size in shape):
            raise NoSuchInput
        name = f"x{len(self.inputs)}"
        self.inputs[name] = ("float32", list(shape))
        self.values.append(Value(name, tuple(shape)))
        return self.values[-1]

    def constant(self, array, dtype=np.float32):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(array, dtype)
        return Value(name, self.constants[name].shape)

    def ints(self, values):
        return self.constant(values, np.int64)

    def weights(self, *shape, low=-1):
        return self.constant(self.numbers.uniform(low, 1, shape))

    def add(self, op_type, inputs, shape, *, shared=True, **attributes):
        result = Value(self.name(), tuple(shape))
        self.nodes.append(node(op_type, [x.name for x in inputs], result.name, **attributes))
        if shared:
            self.values.append(result)
        return result

    def operand(self, shape):
        """An earlier value, a constant or a new input of this shape."""
        earlier = [value for value in self.values if value.shape == tuple(shape)]
        if earlier and self.random.random() < 0.6:
            return self.random.choice(earlier)
        if is_fixed(*shape) and self.random.random() < 0.7:
            return self.weights(*shape)
        return self.input(shape)

    def broadcastable(self, shape):
        if self.random.random() < 0.4:
            return self.operand(shape)
        kept = shape[self.random.randint(0, len(shape)) :]
        return self.operand([self.random.choice([1, size]) for size in kept])

    def axis(self, x):
        return self.random.randrange(x.rank)


def replaced(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
