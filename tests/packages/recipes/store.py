"""What recipes store their models through."""

from pathlib import Path

import tensorkiln as tk
from sheet import Sheet
from stored import example_plugin, package_files, write_record

PLUGIN = example_plugin(Path(tk.__file__).parents[2])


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
