"""What recipes build models with, and store them through."""

from pathlib import Path

import tensorkiln as tk
from harness import Const, make_model, node
from stored import example_plugin, package_files, write_record

PLUGIN = example_plugin(Path(tk.__file__).parents[2])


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


class Store:
    """Writes package NAME as NAME.0.kiln, NAME.1.kiln..., and its record as NAME.npz."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, name, model, feeds=None, **options):
        if isinstance(model, Sheet):
            model, feeds = model.model(), model.feeds
        tk.compile(model, **options).save(self.folder / f"{name}.0.kiln")
        self.record(name, feeds)

    def record(self, name, feeds):
        path = self.folder / f"{name}.npz"
        runner = tk.Runner(package_files(path), plugins=[PLUGIN])
        runs = 2 if any(program.role == "save" for program in runner.package.programs) else 1
        write_record(path, feeds, [runner.run(feeds) for _ in range(runs)][-1], runs)
