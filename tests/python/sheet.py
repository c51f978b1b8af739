"""Builds a model from calls, with no names to invent."""

import math

import tensorkiln as tk
from harness import Const, assert_same, check, const, make_model, node, random, run


class Sheet:
    """A model of many small cases. Each result that no node reads is an output."""

    def __init__(self, opset=23, dynamic=False):
        self.opset, self.dynamic = opset, dynamic
        self.nodes, self.feeds, self.types, self.constants = [], {}, {}, {}

    def input(self, value, type_=None):
        name = f"x{len(self.feeds)}"
        self.feeds[name], self.types[name] = value, value if type_ is None else type_
        return name

    def __call__(self, op_type, *inputs, outputs=1, **attributes):
        """An input is a name, an array to feed, a `const`, or None if it is left out."""
        names = [f"{op_type}{len(self.nodes)}.{i}" for i in range(outputs)]
        self.nodes.append(node(op_type, [self._name(x) for x in inputs], names, **attributes))
        return names[0] if outputs == 1 else names

    def model(self):
        read = {name for each in self.nodes for name in each.input}
        outputs = [name for each in self.nodes for name in each.output if name not in read]
        return make_model(
            self.nodes, self.types, outputs, self.constants, opset=self.opset, dynamic=self.dynamic
        )

    def _name(self, value):
        if isinstance(value, Const):
            name = f"w{len(self.constants)}"
            self.constants[name] = value.value
            return name
        return "" if value is None else value if isinstance(value, str) else self.input(value)

    def kernels(self, **options):
        """Checks the backends against ONNX Runtime, and lists the kernels that `cpu` runs."""
        model = self.model()
        check(model, self.feeds, **options)
        return [layer.kernel for layer in tk.compile(model).layers]

    def assert_as_reference(self, **tolerances):
        """The cpu backend, on one thread and on three, must give what the reference does."""
        model = self.model()
        expected = run(model, self.feeds, "reference")
        package = tk.compile(model)
        for threads in (1, 3):
            assert_same(tk.Runner(package, threads=threads).run(self.feeds), expected, **tolerances)


def weights(*shape, seed=0):
    """Constants that keep a layer's results about as large as its inputs."""
    return const(random(*shape, seed=seed) / math.sqrt(math.prod(shape[1:])))


def conv(add, x, *shape, seed=0, **attributes):
    """A convolution with a bias, by a filter of that shape."""
    return add("Conv", x, weights(*shape, seed=seed), weights(shape[0], seed=seed), **attributes)
