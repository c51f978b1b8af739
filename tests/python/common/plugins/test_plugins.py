"""Plugins, through the C interface: probe.c says what its operators do."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import samples
import tensorkiln as tk
from harness import BACKENDS, assert_same, make_graph, make_model, node, random
from tensorkiln import onnx_backend

X = random(5)
F = np.float32


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Builds probe.c with some of its macros set."""

    def run(**macros):
        library = tmp_path_factory.mktemp("plugin") / "libprobe.so"
        flags = ["-std=c99", "-Wall", "-Wpedantic", "-Wno-unused", "-Werror", "-shared", "-fPIC"]
        flags += [f"-D{name}={value}" for name, value in macros.items()]
        source = Path(__file__).with_name("probe.c")
        command = [os.environ.get("CC", "cc"), *flags, "-I", samples.ROOT / "include", source]
        subprocess.run([*command, "-o", library], check=True)
        return library

    return run


@pytest.fixture(scope="module")
def probe(build):
    return build()


def one_node(op_type="Scale", inputs="x", outputs="y", opset=1, specs=None, **attributes):
    specs = specs or {name: ("float32", [f"{name}_length"]) for name in inputs.split()}
    nodes = [node(op_type, inputs, outputs, domain="test", name="probed", **attributes)]
    return make_model(nodes, specs, outputs, opset={"test": opset})


def run(model, feeds, plugin, **options):
    package = tk.compile(model, plugins=[plugin], **options)
    return tk.Runner(package, threads=3, plugins=[plugin]).run(feeds)


@pytest.mark.parametrize("backend", BACKENDS)
def test_operands_and_defaults(probe, backend):
    x, bias = random(1000), random(1000, seed=1)
    model = one_node(inputs="x b", outputs="y s", factor=0.5)
    outputs = run(model, {"x": x, "b": bias}, probe, backend=backend)
    assert_same(outputs, {"y": x / 2 + bias, "s": x * x})
    assert_same(run(one_node(), {"x": x}, probe, backend=backend), {"y": x * 3})


@pytest.mark.parametrize(("opset", "version"), [(1, 1), (2, 1), (3, 3), (40, 3)])
def test_the_opset_picks_the_version(probe, opset, version):
    assert_same(run(one_node(opset=opset), {"x": X}, probe)["y"], X * 3 * version)


def test_every_kind_of_attribute_and_size_survives_the_package_file(probe, tmp_path):
    model = one_node("Digest", int=100, floats=[0.25, 0.5], strings=["ab", "", "cde"])
    tk.compile(model, plugins=[probe]).save(tmp_path / "a.kiln")
    runner = tk.Runner(tmp_path / "a.kiln", plugins=[probe])
    for n, size in [(0, 1), (2, 3), (3, 4), (9, 6)]:
        assert_same(runner.run({"x": random(n)})["y"], np.full(size, 135.75, F))
    with pytest.raises(tk.Error, match=r"'probed'.*the length and its limit.*10"):
        runner.run({"x": random(10)})


def test_in_a_branch_and_on_constants(probe):
    def branch(factor):
        return make_graph([node("Scale", "x", "out", domain="test", factor=factor)], {}, "out")

    nodes = [
        node("Scale", "w", "tripled", domain="test"),
        node("Reshape", "tripled shape", "matrix"),
        node("If", "flag", "chosen", then_branch=branch(2.0), else_branch=branch(-1.0)),
        node("MatMul", "chosen matrix", "y"),
    ]
    constants = {"w": random(10), "shape": [5, 2]}
    for flag, factor in [(True, 2), (False, -1)]:
        feeds = {"x": X, "flag": np.array(flag)}
        outputs = run(make_model(nodes, feeds, "y", constants), feeds, probe)
        assert_same(outputs["y"], X * factor @ (constants["w"] * 3).reshape(5, 2))


def test_a_package_names_its_plugins_and_loads_none(probe):
    package = tk.compile(one_node(), plugins=[probe, probe])
    assert package.plugins == ["probe"]
    with pytest.raises(tk.Error, match=r"Scale \(domain test, version 1\) from plugin 'probe'"):
        tk.Runner(package)
    with pytest.raises(tk.Error, match=r"(?s)Scale \(domain test.*--plugin"):
        tk.compile(one_node())
    assert tk.compile(samples.DIGITS, plugins=[probe]).plugins == []


def test_the_command(probe, kiln):
    onnx.save(one_node(), "m.onnx")
    np.save("x.npy", X)
    kiln("compile", "m.onnx", "-o", "m.kiln", "--plugin", probe)
    assert json.loads(kiln("inspect", "m.kiln", "--json"))["plugins"] == ["probe"]
    assert "plugin 'probe'" in kiln("run", "m.kiln", "--input", "x=x.npy", status=1)
    for model in ("m.onnx", "m.kiln"):
        kiln("run", "--plugin", probe, model, "--input", "x=x.npy", "--output-dir", model + ".out")
        assert_same(np.load(f"{model}.out/y.npy"), X * 3)
    assert "probe" in kiln("inspect", "m.onnx", "--plugin", probe)
    kiln("verify", "m.onnx", "--plugin", probe, "--dim", "x_length=4")
    kiln("bench", "m.kiln", "--plugin", probe, "--dim", "x_length=4", "--seconds", "0.01")


def test_profiles_and_sessions_take_plugins(probe):
    profile = tk.profile(one_node(), [{"x": X}], plugins=probe)
    package = tk.compile(one_node(), plugins=probe, profile=profile)
    assert_same(tk.Runner(package, plugins=probe).run({"x": X})["y"], X * 3, atol=0.05)
    tk.Session(package, plugins=[probe])
    with pytest.raises(tk.Error, match="from plugin 'probe'"):
        tk.Session(package)


def test_a_gradient_gets_only_what_it_asks_for(probe):
    model = one_node(inputs="x b", outputs="y s")
    feeds = {"x": X, "b": X}
    outputs = run(model, feeds, probe, gradients=tk.Gradients(of="y", wrt=["x"]))
    assert_same(outputs["x.grad"], np.full(5, 3, F))


@pytest.mark.parametrize(
    ("model", "of", "wrt", "message"),
    [
        (one_node("Digest", int=1), "y", "x", r"node 'probed' \(Digest\).*no gradient"),
        (one_node(inputs="x b"), "y", "b", r"node 'probed' \(Scale\).*no gradient"),
        (one_node(outputs="y s"), "s", "x", r"'probed'.*no gradient through the output 'square'"),
    ],
)
def test_missing_gradients(probe, model, of, wrt, message):
    with pytest.raises(tk.Error, match=message):
        tk.compile(model, plugins=[probe], gradients=tk.Gradients(of=of, wrt=[wrt]))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (one_node(specs={"x": ("int32", [2])}), "input 'x' is int32, but must be float32"),
        (one_node(inputs=""), "input 'x' is missing"),
        (one_node(inputs="x b c"), "3 inputs, but the operator takes 2"),
        (one_node(outputs="y s t"), "does not give output 2"),
        (one_node(inputs="x b", specs={"x": X, "b": X[:2]}), r"\[5\] and float32\[2\].*lengths"),
        (one_node(facter=1.0), "no attribute 'facter', only 'factor'"),
        (one_node(factor="big"), "attribute 'factor' must be a float"),
        (one_node("Digest"), "attribute 'int' is missing"),
        (one_node(fault=b"a\0b"), "zero byte"),
        (one_node(fault="axis"), "shape rule of plugin 'probe'.*axis 5"),
        (one_node(fault="unset"), "does not set output 'square'"),
        (one_node(fault="type"), "output 'y' is int8, but must be float32"),
        (one_node(fault="early tensor"), "only for kernels"),
    ],
)
def test_nodes_that_are_refused(probe, model, message):
    with pytest.raises(tk.Error, match=f"node 'probed'.*{message}"):
        tk.compile(model, plugins=[probe])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("status", "status 7"),
        ("nested", "inside a parallel task"),
        ("attribute", "'undeclared'"),
    ],
)
def test_kernels_that_fail(probe, fault, message):
    with pytest.raises(tk.Error, match=rf"node 'probed' \(Scale\).*plugin 'probe'.*{message}"):
        run(one_node(fault=fault), {"x": X}, probe)


def test_a_runner_outlives_a_failed_task(probe):
    runner = tk.Runner(tk.compile(one_node(), plugins=[probe]), threads=3, plugins=[probe])
    with pytest.raises(tk.Error, match="kernel of plugin 'probe' failed: x is too large"):
        runner.run({"x": np.arange(5000, dtype=F)})
    assert_same(runner.run({"x": X})["y"], X * 3)


@pytest.mark.parametrize(
    ("macros", "message"),
    [
        ({"INTERFACE": 99}, r"libprobe\.so.*version 99 of the plugin interface.*has version 1"),
        ({"INTERFACE": 0}, "version 0 of the plugin interface"),
        ({"kiln_plugin_entry": "other"}, r"libprobe\.so.*does not export kiln_plugin_entry"),
        ({"SCALE_KERNEL": "NULL"}, r"Scale \(domain test, version 3\): it has no kernel"),
        ({"SCALE_NAME": "NULL"}, "lacks a domain or a name"),
        ({"FLOATS": 1 << 8}, "'x' allows the element type 8"),
        ({"DOMAIN_NAME": '"ai.onnx"', "SCALE_NAME": '"Relu"'}, "'probe'.*Relu.*built in"),
    ],
)
def test_plugins_that_are_refused(build, macros, message):
    with pytest.raises(tk.Error, match=message):
        tk.compile(one_node(), plugins=[build(**macros)])


def test_files_that_are_not_plugins(tmp_path):
    (tmp_path / "text.so").write_text("not a library")
    cases = {"none.so": "No such file", "text.so": "cannot be loaded", "": "not a file"}
    for name, cause in cases.items():
        with pytest.raises(tk.Error, match=f"plugin '{tmp_path / name}'.*{cause}"):
            tk.compile(one_node(), plugins=[tmp_path / name])


def test_two_plugins_with_one_operator(build, probe):
    twin = build()
    with pytest.raises(tk.Error, match=f"Scale.*defined twice.*'{probe}'.*'{twin}'"):
        tk.compile(one_node(), plugins=[probe, twin])


def test_a_plugin_that_has_changed_since_compiling(build, probe):
    package = tk.compile(one_node(), plugins=[probe])
    with pytest.raises(tk.Error, match=r"plugin 'probe'.*is float32, but must be float64"):
        tk.Runner(package, plugins=[build(FLOATS=1 << 11)])


def test_every_way_to_run_a_model_takes_plugins(probe, tmp_path):
    model = one_node(factor=3.0)
    package = tk.compile(model, plugins=probe)
    package.save(tmp_path / "model.kiln")
    options = tk.SessionOptions()
    options.register_custom_ops_library(str(probe))
    for source in (model.SerializeToString(), tmp_path / "model.kiln"):
        assert_same(tk.InferenceSession(source, options).run(None, {"x": X}), [3 * X])
    assert_same(onnx_backend.run_model(model, [X], plugins=[probe])[0], 3 * X)

    session = tk.Session(package, plugins=str(probe))
    x, y = session.input_queue("x"), session.output_queue("y")
    x.push(X)
    session.run("main")
    assert_same(y.pop(), 3 * X)
    assert tk.quantizable_layers(model, plugins=probe) == []
