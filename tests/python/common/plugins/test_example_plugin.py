"""Builds examples/plugin against an installed Kiln, as an outside project would."""

import subprocess

import numpy as np
import pytest
import samples
import tensorkiln as tk
from harness import assert_same, make_model, node, random


@pytest.fixture(scope="module")
def minkowski(build_folder, tmp_path_factory):
    prefix, folder = tmp_path_factory.mktemp("prefix"), tmp_path_factory.mktemp("minkowski")
    source = samples.ROOT / "examples" / "plugin"
    for arguments in (
        ["--install", build_folder, "--prefix", prefix],
        ["-S", source, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}"],
        ["--build", folder],
    ):
        subprocess.run(["cmake", *arguments], check=True)
    return folder / "libminkowski.so"


def weighted_distances(dtype="float64", b_dtype=None, b_shape=("n", "k"), **attributes):
    nodes = [
        node("MinkowskiDistance", "a b", "d", domain="com.example", **attributes),
        node("Mul", "d g", "y"),
    ]
    inputs = {"a": (dtype, ["m", "k"]), "b": (b_dtype or dtype, b_shape), "g": (dtype, ["m", "n"])}
    return make_model(nodes, inputs, "d y")


def distances(a, b, p):
    return np.linalg.norm(a[:, None] - b, p, axis=2)


def test_the_default_is_euclidean(minkowski):
    feeds = {"a": random(3, 5), "b": random(4, 5), "g": random(3, 4)}
    package = tk.compile(weighted_distances("float32"), plugins=[minkowski])
    outputs = tk.Runner(package, plugins=[minkowski]).run(feeds)
    assert_same(outputs["d"], distances(feeds["a"], feeds["b"], 2))


@pytest.mark.parametrize("wrt", [["a", "b"], ["b"]])
def test_its_gradient_agrees_with_finite_differences(minkowski, wrt):
    shapes = {"a": (3, 5), "b": (4, 5), "g": (3, 4)}
    feeds = {name: random(*shape, dtype=np.float64) for name, shape in shapes.items()}
    gradients = tk.Gradients(of="y", wrt=wrt)
    package = tk.compile(weighted_distances(p=3.0), plugins=[minkowski], gradients=gradients)
    outputs = tk.Runner(package, threads=2, plugins=[minkowski]).run(feeds)

    def loss(name, change):
        moved = feeds | {name: feeds[name] + change.reshape(shapes[name])}
        return (distances(moved["a"], moved["b"], 3) * moved["g"]).sum()

    for name in wrt:
        steps = np.eye(feeds[name].size) * 1e-6
        slopes = np.array([(loss(name, step) - loss(name, -step)) / 2e-6 for step in steps])
        assert_same(outputs[f"{name}.grad"], slopes.reshape(shapes[name]), rtol=1e-6, atol=1e-8)


def test_its_cost_reaches_the_partitioner(minkowski):
    devices = [{"name": "host", "backendName": "CPU", "peakCompute": "1GFLOPS"}]
    dims = {"m": 100, "n": 200, "k": 500}
    package = tk.compile(weighted_distances(), plugins=[minkowski], devices=devices, dims=dims)
    assert package.partitions[0].forecast.seconds == pytest.approx(
        20 * 100 * 200 * 500 / 1e9, rel=0.01
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"p": 0.5}, "p must be finite and at least 1"),
        ({"b_shape": [4]}, r"float64\[m, k\] and float64\[4\]: A and B must be matrices"),
        ({"b_dtype": "float32"}, "'B' is float32, but must be float64, as the first input is"),
    ],
)
def test_its_refusals(minkowski, arguments, message):
    with pytest.raises(tk.Error, match=message):
        tk.compile(weighted_distances(**arguments), plugins=[minkowski])
