"""Random graphs on random devices must give the unpartitioned answers, within every limit."""

import os
import random
from collections import Counter

import numpy as np
import pytest
import tensorkiln as tk
from partitioning import predicted, run_apart
from random_graphs import random_feeds, random_graph

GRAPHS_PER_CASE = 40
CASES = int(os.environ.get("KILN_RANDOM_CASES", "4"))
LARGEST = 6


def random_devices(draw, model, whole_bytes):
    """Each way of drawing forces cuts: by memory, by support, by time, or anywhere at all."""
    count = draw.randint(2, 4)
    devices = [{"name": f"d{i}", "backendName": "CPU"} for i in range(count)]
    file = {"devices": devices, "contexts": draw.choice([1, 1, 2])}
    way = draw.choice(["memory", "support", "balanced", "user", "user"])
    if way == "memory":
        for device in devices:
            device["memory"] = 256 + int(whole_bytes * file["contexts"] * draw.uniform(0.5, 1.1))
        file["flow"] = draw.choice(["auto", "support", "memory", "balanced", "tables"])
    elif way == "support":
        kinds = sorted({each.op_type for each in model.graph.node})
        for device in devices[:-1]:
            device["nonSupportedNodes"] = draw.sample(kinds, (len(kinds) + 1) // 2)
            device["backendName"] = draw.choice(["CPU", "Interpreter"])
    elif way == "balanced":
        for device in devices:
            device |= {"peakCompute": 1e3, "inputCountMax": draw.choice([0, 8])}
        file |= {"flow": "balanced", "stages": draw.randint(2, count), "saturate": True}
    else:
        file["partitions"] = [{"name": "rest"}]
        for i, each in enumerate(model.graph.node):
            if i == 0 or draw.random() < 0.4:
                file["partitions"].append({"name": f"p{i}", "nodes": []})
            file["partitions"][-1]["nodes"].append(each.output[0] or each.output[-1])
    return file


def check_graph(seed, folder):
    """Returns how it went."""
    b, model = random_graph(seed)
    axes = {size for _, shape in b.inputs.values() for size in shape if isinstance(size, str)}
    max_dims = dict.fromkeys(axes, LARGEST)
    whole = tk.compile(model, devices=[{"name": "d", "backendName": "CPU"}], max_dims=max_dims)
    devices = random_devices(random.Random(seed), model, whole.partitions[0].memory_bytes)
    try:
        package = tk.compile(model, devices=devices, max_dims=max_dims, jobs=1 + seed % 3)
    except tk.Error as error:
        if "does not fit the devices" not in str(error):
            raise
        return "too large"
    package.save(folder / "model.kiln")
    package = tk.Package.load(folder / "model.kiln")
    reference = tk.Runner(tk.compile(model, backend="reference"), threads=1)
    runner = tk.Runner(package, threads=1)
    limits = {p.device: p.placement.memory_limit or np.inf for p in package.partitions}
    for turn in range(3):
        feeds = random_feeds(b, (LARGEST,)) if turn == 0 else random_feeds(b)
        try:
            actual = run_apart(package, feeds) if turn == 2 else runner.run(feeds)
        except tk.Error as error:
            if "a size that the run found was larger than planned" not in str(error):
                raise
            return "outgrown"
        for name, expected in reference.run(feeds).items():
            assert actual[name].shape == expected.shape, name
            allowed = 1e-4 * np.abs(expected[np.isfinite(expected)]).max(initial=1)
            np.testing.assert_allclose(actual[name], expected, rtol=0, atol=allowed, err_msg=name)
    for usage in runner.device_usage():
        assert max(usage.peak_bytes, predicted(package)[usage.device]) <= limits[usage.device]
    return "cut" if len(package.partitions) > 1 else "whole"


@pytest.mark.parametrize("case", range(CASES))
def test_partitioning_keeps_the_answers_and_the_limits(case, tmp_path):
    outcomes = Counter()
    for seed in range(case * GRAPHS_PER_CASE, (case + 1) * GRAPHS_PER_CASE):
        try:
            outcomes[check_graph(seed, tmp_path)] += 1
        except Exception as error:
            error.add_note(f"in random_graph({seed})")
            raise
    assert outcomes["cut"] >= GRAPHS_PER_CASE // 2, outcomes
