"""The flows, the memory model, and what crosses a cut."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorkiln as tk
from harness import assert_same, make_model, node, random, run
from partitioning import KIB, check_partitioned, cpus, layers, predicted, run_apart

X = {"x": random(3, 64)}
UP_TO_3 = {"max_dims": {"n": 3}}


def nodes_by_partition(package, kiln):
    package.save("model.kiln")
    report = json.loads(kiln("inspect", "model.kiln", "--json"))
    nodes = [[] for _ in report["partitions"]]
    for layer in report["layers"]:
        nodes[layer["partition"]].append(layer["node"])
    return nodes


def each_apart(model):
    """A device file that makes a partition of each node."""
    names = [each.output[0] for each in model.graph.node]
    return {"devices": cpus(2), "partitions": [{"name": n, "nodes": [n]} for n in names]}


def test_a_model_that_fits_one_device_stays_whole():
    package = check_partitioned(layers(), X, cpus(4, "1MiB"), **UP_TO_3)
    assert [(p.name, p.device) for p in package.partitions] == [("main", "d0")]


@pytest.mark.parametrize("flow", ["support", "memory", "auto"])
def test_cuts_for_memory_keep_fusions_whole(flow, kiln):
    file = {"devices": cpus(2, "40KiB"), "flow": flow}
    package = check_partitioned(layers(), X, file, **UP_TO_3)
    assert nodes_by_partition(package, kiln) == [["fc0", "fc1"], ["fc2", "fc3"]]
    assert package.partitions[1].forecast.reason == "'d0' has no room for node 'fc2' (MatMul)"


def test_balancing_gives_a_faster_device_more(kiln):
    devices = [cpus(1, peakCompute="1MFLOPS")[0], cpus(1, name="e", peakCompute="3MFLOPS")[0]]
    package = check_partitioned(layers(8), X, {"devices": devices, "flow": "balanced"}, **UP_TO_3)
    counts = map(len, nodes_by_partition(package, kiln))
    assert dict(zip((p.device for p in package.partitions), counts, strict=True)) == {
        "d": 2,
        "e": 6,
    }


def test_balancing_prices_transfers():
    file = {"devices": cpus(2, peakCompute="1MFLOPS", peakPCIeBw="1kB/s"), "flow": "balanced"}
    wide = make_model(
        [node("MatMul", "x u", "h"), node("MatMul", "h v", "y")],
        {"x": ("float32", [1, 2])},
        "y",
        {"u": random(2, 512), "v": random(512, 2)},
    )
    assert len(tk.compile(wide, devices=file).partitions) == 1
    file["devices"][0]["peakPCIeBw"] = "1GB/s"
    assert len(tk.compile(wide, devices=file).partitions) == 2


def test_sram_hints_change_the_predicted_time():
    def seconds(hints):
        file = {"devices": cpus(1, peakDramBw="1MB/s"), "partitions": [{"name": "main", **hints}]}
        return tk.compile(layers(2), devices=file).partitions[0].forecast.seconds

    hinted = seconds({"hints": {"SRAMPrioritization": ["w0"]}})
    assert hinted == pytest.approx(seconds({}) / 2, rel=0.01)


def test_nodes_that_no_device_supports_are_all_named():
    with pytest.raises(tk.Error, match=r"(?s)no device can run.*'relu0'.*rules that kind.*'relu3'"):
        tk.compile(layers(), devices=cpus(2, supportedNodes="MatMul"))


def test_the_gpu_leaves_to_the_host_what_it_lacks(gpu):
    nodes = [node("Relu", "x", "r"), node("NonZero", "r", "at"), node("Neg", "at", "y")]
    model = make_model(nodes, X, "y", dynamic=True)
    package = tk.compile(model, backend=gpu)
    assert [p.backend for p in package.partitions] == [gpu, "cpu", gpu]
    assert f"'{gpu}' cannot run node 'at' (NonZero): " in package.partitions[1].forecast.reason
    assert_same(tk.Runner(package).run(X), run(model, X))


def test_a_gpu_takes_replaceable_weights_one_at_a_time(gpu):
    """Had it to hold all three both as given and as loaded, only two would fit."""
    devices = [{"name": "gpu", "backendName": gpu, "memory": "68KiB"}, *cpus(1)]
    package = check_partitioned(layers(5), X, devices, replaceable="all", **UP_TO_3)
    assert [p.forecast.weight_bytes // KIB for p in package.partitions] == [48, 32]


def test_memory_counts_contexts_and_replicas():
    def memory(contexts, replicas):
        parts = [{"name": "main", "replicationCount": replicas}]
        file = {"devices": cpus(1), "contexts": contexts, "partitions": parts}
        return tk.compile(layers(), devices=file, **UP_TO_3).partitions[0].memory_bytes

    # An input, an output and two slots of activations.
    assert memory(1, 1) == 64 * KIB + 4 * X["x"].nbytes
    assert memory(2, 3) == 64 * KIB + 6 * 4 * X["x"].nbytes


def test_a_short_estimate_is_cut_again():
    """The estimate knows nothing of the replicas that the first partition is to have."""
    parts = [{"name": "part0", "replicationCount": 8}]
    file = {"devices": cpus(3, "40KiB"), "flow": "support", "partitions": parts}
    package = check_partitioned(layers(), X, file, **UP_TO_3)
    assert [p.forecast.weight_bytes // KIB for p in package.partitions] == [16, 32, 16]


def test_winograd_is_given_up_where_memory_is_short():
    x, w = random(1, 32, 16, 16), random(32, 32, 3, 3) / 16
    model = make_model([node("Conv", "x w", "y", pads=[1] * 4)], {"x": x}, "y", {"w": w})

    def weights(devices):
        return check_partitioned(model, {"x": x}, devices).partitions[0].forecast.weight_bytes

    assert weights(cpus(1, "4MiB")) > w.nbytes
    assert weights(cpus(1, w.nbytes + 4 * x.nbytes + KIB)) == w.nbytes
    assert weights(cpus(1, "4MiB", options={"favorSize": True})) == w.nbytes


def test_inputs_count_against_the_limit():
    feeds = {name: random(4, seed=i) for i, name in enumerate("abcd")}
    nodes = [node("Concat", pair, pair[0] * 2, axis=0) for pair in ("a b", "c d")]
    model = make_model([*nodes, node("Concat", "aa cc", "y", axis=0)], feeds, "y")
    assert len(check_partitioned(model, feeds, cpus(3, inputCountMax=2)).partitions) == 3
    with pytest.raises(tk.Error, match=r"'aa' \(Concat\) needs 2 inputs, but 'd0' has 1 left"):
        tk.compile(model, devices=cpus(3, inputCountMax=1))


def test_what_cannot_fit_is_named():
    with pytest.raises(
        tk.Error, match=r"node 'fc0' \(MatMul\) needs 16.5 KiB .* any device has .* 12.0 KiB .* 'e'"
    ):
        tk.compile(layers(rows=1), devices=cpus(8, "10KiB") + cpus(1, "12KiB", name="e"))
    with pytest.raises(tk.Error, match=r"node 'fc2' \(MatMul\) needs .* has left is"):
        tk.compile(layers(rows=1), devices=cpus(2, "20KiB"))
    with pytest.raises(tk.Error, match=r"'d' would need .* for 'all' \(the device file, line 11"):
        file = {"devices": cpus(1, "20KiB"), "partitions": [{"name": "all", "device": "d"}]}
        tk.compile(layers(rows=1), devices=file)


def test_bounds_are_needed_and_enforced():
    with pytest.raises(tk.Error, match="axis 0 of input 'x' needs a bound; pass --max-dim 'n=N'"):
        tk.compile(layers(), devices=cpus(2, "40KiB"))
    with pytest.raises(tk.Error, match=r"--max-dim names 'm', .* the dynamic axes are 'n'"):
        tk.compile(layers(), max_dims={"m": 2})
    for devices in (None, cpus(2, "40KiB")):
        runner = tk.Runner(tk.compile(layers(), devices=devices, max_dims={"x:0": 2}))
        with pytest.raises(tk.Error, match="'x:0' and its --max-dim are 3 and 2"):
            runner.run(X)
        assert runner.run({"x": X["x"][:2]})["relu3"].shape == (2, 64)


def test_bounds_set_the_planned_memory_without_devices():
    package = tk.compile(layers(), **UP_TO_3)
    assert package.partitions[0].memory_bytes == 64 * KIB + 3 * X["x"].nbytes


def test_a_size_that_a_run_finds_cannot_overrun_a_device():
    model = make_model([node("Expand", "x to", "y")], {"x": random(1), "to": np.array([1])}, "y")
    small, large = ({"x": random(1), "to": np.array([n])} for n in (8, 1000))
    runner = tk.Runner(tk.compile(model, devices=cpus(1, "1KiB")))
    with pytest.raises(tk.Error, match=r"took device 'd' to \d+ bytes, beyond its 1024"):
        runner.run(large)
    assert runner.run(small)["y"].shape == (8,)
    bounded = tk.compile(model, devices=cpus(1, "8KiB"), max_dims={"y": 1000})
    assert bounded.partitions[0].forecast.output_bytes == 4000


def test_sizes_cross_cuts():
    """'again' mentions sizes that are no axis of its operand, and the slice's may be negative."""
    nodes = [
        node("Shape", "x", "shape"),
        node("Reshape", "x minus_one", "flat"),
        node("Exp", "flat", "exp"),
        node("Reshape", "exp shape", "again"),
        node("Slice", "exp start end", "piece"),
        node("Neg", "piece", "negated"),
        node("Greater", "x zero", "mask"),
        node("NonZero", "mask", "at"),
        node("Shape", "at", "found"),
        node("ConstantOfShape", "found", "zeros"),
    ]
    constants = {"minus_one": [-1], "end": [-1], "zero": np.float32(0)}
    spec = {"x": ("float32", ["a", "b"]), "start": ("int64", [1])}
    model = make_model(nodes, spec, "again negated zeros shape x", constants)
    for shape, start in (((2, 5), -4), ((3, 1), 1), ((0, 2), 0)):
        feeds = {"x": random(*shape), "start": np.array([start])}
        package = tk.compile(model, devices=each_apart(model))
        assert len(package.partitions) > 6
        assert_same(tk.Runner(package).run(feeds), run(model, feeds, "reference"))
        assert_same(run_apart(package, feeds), run(model, feeds, "reference"))


def test_size_checks_survive_cuts():
    nodes = [node("Relu", "a", "p"), node("Relu", "b", "q"), node("MatMul", "p q", "y")]
    model = make_model(nodes, {"a": random(2, 3), "b": random(3, 2)}, "y", dynamic=True)
    package = tk.compile(model, devices=each_apart(model))
    feeds = {"a": random(2, 3), "b": random(3, 2)}
    with pytest.raises(tk.Error, match=r"node 'y' \(MatMul\): the inner sizes .* 3 and 4"):
        tk.Runner(package).run(feeds | {"b": random(4, 2)})
    with pytest.raises(tk.Error, match="the given and the expected size of 'p' must be equal"):
        tk.Runner(package.extract_partition("y")).run(feeds | {"p": random(1, 3), "q": feeds["b"]})


def test_sequences_and_strings_cross_cuts():
    nodes = [
        node("SequenceConstruct", "s s", "both"),
        node("ConcatFromSequence", "both", "y", axis=0),
    ]
    feeds = {"s": np.array(["a", "bc"], object)}
    model = make_model(nodes, feeds, "y both")
    assert len(check_partitioned(model, feeds, each_apart(model)).partitions) == 2


def test_logical_devices_patterns_and_the_rest():
    parts = [
        {"name": "tail", "backendName": "CPU", "logicalIDs": [0]},
        {"name": "head", "nodes": ["fc0", "relu*"], "logicalIDs": [0]},
        {
            "name": "middle",
            "nodes": "relu1, fc1, fc2, relu2",
            "backendName": "CPU",
            "logicalIDs": [1, 2],
        },
        {"name": "end", "nodes": "relu3", "device": "slow", "hints": {"executionUnits": 2}},
    ]
    devices = [{"name": "slow", "backendName": "Interpreter"}, *cpus(3)]
    package = check_partitioned(layers(), X, {"devices": devices, "partitions": parts}, **UP_TO_3)
    assert [(p.name, p.device, p.copy_of) for p in package.partitions] == [
        ("head", "d0", None),
        ("middle", "d1", None),
        ("tail", "d0", None),
        ("end", "slow", None),
        ("middle@d2", "d2", 1),
    ]
    assert package.partitions[3].placement.execution_units == 2


def recommender(tables, rows):
    nodes, spec = [], {}
    constants = {"axis": [1], "w": random(16 * tables, 4)}
    for i in range(tables):
        constants[f"t{i}"], spec[f"i{i}"] = random(rows, 16, seed=i), ("int64", ["n", 5])
        nodes.append(node("Gather", f"t{i} i{i}", f"rows{i}"))
        nodes.append(node("ReduceSum", f"rows{i} axis", f"bag{i}", keepdims=0))
    nodes.append(node("Concat", [f"bag{i}" for i in range(tables)], "all", axis=1))
    nodes.append(node("MatMul", "all w", "y"))
    feeds = {
        name: random(3, 5, dtype=np.int64, low=-rows, high=rows, seed=i)
        for i, name in enumerate(spec)
    }
    return make_model(nodes, spec, "y", constants), feeds


def test_tables_are_spread_and_the_dense_part_is_copied():
    package = check_partitioned(*recommender(6, 1024), cpus(3, "160KiB"), **UP_TO_3)
    lookups = [p for p in package.partitions if p.forecast.reason.startswith("lookups")]
    assert [p.forecast.weight_bytes for p in lookups] == [128 * KIB] * 3
    assert {p.device for p in package.partitions if p not in lookups} == {"d0", "d1", "d2"}


def test_a_table_that_fits_no_device_is_split_by_rows():
    model, feeds = recommender(1, 4096)
    feeds["i0"][0] = [0, 4095, -4096, 1365, 1364]
    package = check_partitioned(model, feeds, cpus(4, "100KiB"), **UP_TO_3)
    assert len(predicted(package)) >= 3
    for index in (4096, -4097):
        with pytest.raises(tk.Error, match=str(index)):
            tk.Runner(package).run({"i0": np.full((1, 5), index)})
    with pytest.raises(tk.Error, match=r"with table 't0' needs 25\d.\d KiB .* is 100.0 KiB"):
        tk.compile(model, devices=cpus(2, "100KiB"), **UP_TO_3)
    with pytest.raises(tk.Error, match="a replaceable table is never split"):
        tk.compile(model, devices=cpus(4, "100KiB"), replaceable="t0", **UP_TO_3)


def test_a_plain_gather_is_split_by_rows_too():
    feeds = {"i": np.array([[0, 4095, -4096], [1365, 1364, -1]], np.int32)}
    model = make_model([node("Gather", "t i", "y")], feeds, "y", {"t": random(4096, 16)})
    runner = tk.Runner(check_partitioned(model, feeds, cpus(4, "100KiB")))
    for index in (4096, -4097):
        with pytest.raises(tk.Error, match=str(index)):
            runner.run({"i": np.full((2, 3), index, np.int32)})


def test_queued_requests_share_out_copies():
    file = {"devices": cpus(4, "40KiB"), "saturate": True}
    package = tk.compile(layers(), devices=file, **UP_TO_3)
    assert [p.name for p in package.partitions] == ["part0", "part1", "part0@d2", "part1@d3"]
    runner = tk.Runner(package)
    requests = [{"x": random(3, 64, seed=seed)} for seed in range(40)]
    whole = tk.Runner(tk.compile(layers()))
    for feeds, future in [(each, runner.run_async(each)) for each in requests]:
        assert_same(future.result(), whole.run(feeds))
    assert sum(usage.runs for usage in runner.device_usage()) == 2 * len(requests)
    with pytest.raises(tk.Error, match="replicas would overrun the memory"):
        tk.Runner(package, replicas=2)


@pytest.mark.parametrize("flow", ["support", "memory", "balanced", "tables"])
def test_replaceable_weights_work_with_each_flow(flow):
    file = {"devices": cpus(4, "40KiB"), "flow": flow, "saturate": True}
    package = check_partitioned(layers(), X, file, replaceable="all", **UP_TO_3)
    assert sum(p.forecast.weight_bytes for p in package.partitions if p.copy_of is None) == 64 * KIB
    first = package.extract_partition("part0")
    assert 0 < len([a for a in first.anchors if a.name.startswith("w")]) < 4


def test_training_needs_one_device():
    training = tk.Training("relu3", ["w0", "w3"])
    whole = tk.Runner(tk.compile(layers(), training=training))
    placed = tk.Runner(tk.compile(layers(), training=training, devices=cpus(2)))
    for _ in range(2):
        assert_same(placed.run(X), whole.run(X))
    with pytest.raises(tk.Error, match="a package that trains must lie whole on one device"):
        file = {"devices": cpus(2, peakCompute=1e3), "flow": "balanced"}
        tk.compile(layers(), training=training, devices=file)


def test_the_package_does_not_depend_on_jobs(tmp_path):
    for jobs in (1, 4):
        package = tk.compile(layers(8), devices=cpus(4, "40KiB"), jobs=jobs, **UP_TO_3)
        package.save(tmp_path / f"{jobs}.kiln")
    assert (tmp_path / "1.kiln").read_bytes() == (tmp_path / "4.kiln").read_bytes()


def test_the_command(kiln):
    onnx.save(layers(), "model.onnx")
    Path("d.yaml").write_text("- {name: d, backendName: CPU, memory: 40KiB, count: 2}")
    flags = ("--devices", "d.yaml", "--max-dim", "n=3", "--jobs", 2)
    kiln("compile", "model.onnx", "-o", "model.kiln", *flags)
    table = kiln("inspect", "model.kiln", "--dot", "model.dot")
    assert "part1: 'd0' has no room for node 'fc2' (MatMul)" in table
    assert Path("model.dot").read_text().count("subgraph cluster_") == 2
    assert "part1 on d1 (cpu)" in Path("model.dot").read_text()
    second = json.loads(kiln("inspect", "model.kiln", "--json"))["partitions"][1]
    assert (second["device"], second["input_bytes"], second["memory_limit"]) == ("d1", 768, 40960)
    assert second["predicted_ms"] > 0
    kiln("verify", "model.onnx", *flags)
    assert "Measured" in kiln("bench", "model.kiln", "--runs", 1)
    assert "cannot be chosen as well" in kiln(
        "inspect", "model.onnx", *flags, "--backend", "reference", status=1
    )
