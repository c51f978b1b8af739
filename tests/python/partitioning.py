"""What the tests of partitioning share."""

from collections import Counter

import numpy as np
import tensorkiln as tk
from harness import assert_same, make_model, node, random, run

KIB = 1024


def cpus(count, memory=None, **keys):
    device = {"name": "d", "backendName": "CPU", "count": count, **keys}
    return [device if memory is None else device | {"memory": memory}]


def layers(count=4, width=64, rows="n"):
    """Nodes fc0, relu0, fc1... Each product of the default width has 16 KiB of weights."""
    nodes, constants, last = [], {}, "x"
    for i in range(count):
        constants[f"w{i}"] = random(width, width, seed=i) / 4
        nodes += [node("MatMul", [last, f"w{i}"], f"fc{i}"), node("Relu", f"fc{i}", f"relu{i}")]
        last = f"relu{i}"
    return make_model(nodes, {"x": ("float32", [rows, width])}, last, constants)


def predicted(package):
    """Bytes by device."""
    totals = Counter()
    for partition in package.partitions:
        totals[partition.device] += partition.memory_bytes
    return totals


def run_apart(package, feeds):
    """Runs each partition as a package of its own."""
    values = dict(feeds)
    for partition in package.partitions:
        if partition.copy_of is None:
            part = package.extract_partition(partition.name)
            values |= tk.Runner(part, threads=1).run({a.name: values[a.name] for a in part.inputs})
    return {anchor.name: values[anchor.name] for anchor in package.outputs}


def check_partitioned(model, feeds, devices, **options):
    """The answers must be the unpartitioned ones, within every limit. Returns the package."""
    package = tk.compile(model, devices=devices, **options)
    runner = tk.Runner(package, threads=1)
    expected = run(model, feeds, "reference")
    assert_same(runner.run(feeds), expected)
    assert_same(run_apart(package, feeds), expected)
    limits = {p.device: p.placement.memory_limit or np.inf for p in package.partitions}
    for usage in runner.device_usage():
        assert usage.peak_bytes <= predicted(package)[usage.device] <= limits[usage.device]
    return package
