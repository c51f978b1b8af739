"""Weights that ship apart from the program, and weights that can be replaced."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorkiln as tk
from harness import BACKENDS, assert_same, make_model, node, random, run_onnxruntime


def convnet(seed):
    nodes = [
        node("Conv", "x filter", "c", pads=[1, 1, 1, 1]),
        node("BatchNormalization", "c gain shift mean variance", "n"),
        node("Relu", "n", "r"),
        node("Resize", ["r", "", "scales"], "big"),
        node("GlobalAveragePool", "big", "p"),
        node("Flatten", "p", "f"),
        node("Gemm", "f dense bias", "g", transB=1),
        node("Mul", "g temperature", "y"),
    ]
    shapes = {"filter": (16, 16, 3, 3), "gain": (16,), "shift": (16,), "mean": (16,)}
    shapes |= {"dense": (1, 16), "bias": (1,)}
    weights = {
        name: random(*shape, seed=seed + i) for i, (name, shape) in enumerate(shapes.items())
    }
    weights["variance"] = random(16, low=0.5, high=2, seed=seed)
    fixed = {"scales": np.float32([1, 1, 2, 2]), "temperature": np.float32(3)}
    return make_model(nodes, {"x": ("float32", ["n", 16, 12, 12])}, "y", weights | fixed)


def text_model(seed):
    """One table is both looked up as it is and packed for a product, and is an output too."""
    nodes = [
        node("Gather", "table ids", "e"),
        node("LayerNormalization", "e gain", "n"),
        node("Transpose", "table", "t"),
        node("MatMul", "n t", "y"),
        node("Identity", "table", "copy"),
    ]
    weights = {"table": random(20, 8, seed=seed), "gain": random(8, seed=seed), "unused": random(2)}
    return make_model(nodes, {"ids": ("int64", ["n"])}, "y copy t", weights)


FEEDS = {convnet: {"x": random(2, 16, 12, 12)}, text_model: {"ids": np.array([3, 19, 0])}}


@pytest.fixture(autouse=True)
def files(kiln):
    onnx.save(convnet(0), "first.onnx")
    onnx.save(convnet(10), "second.onnx")


def check_answers(files, model):
    feeds = FEEDS[convnet]
    assert_same(tk.Runner(files).run(feeds), run_onnxruntime(model, feeds), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("make", FEEDS)
def test_a_second_checkpoint_needs_no_recompiling(make, backend):
    package = tk.compile(make(0), backend=backend, replaceable="all")
    onnx.save(make(10), "other.onnx")
    checkpoint = [tk.Blob.of_tensor(*item) for item in tk.read_weights("other.onnx").items()]
    for seed, blobs in [(0, []), (10, checkpoint)]:
        runner = tk.Runner(tk.Package.from_blobs(package.blobs() + blobs))
        for _ in range(2):
            outputs = runner.run(FEEDS[make])
            assert_same(outputs, run_onnxruntime(make(seed), FEEDS[make]), rtol=1e-4, atol=1e-4)
            for output in outputs.values():
                output.fill(0)


def test_the_load_program_does_all_the_folding_and_packing():
    kernels = [
        [layer.kernel for layer in tk.compile(convnet(0), replaceable=names).layers]
        for names in ([], "all")
    ]
    assert kernels[0] == kernels[1]


def test_weights_are_anchors_in_their_own_shape():
    package = tk.compile(text_model(0), replaceable=["table", "gain"])
    assert [program.role for program in package.programs] == ["load", "main"]
    table, gain, ids = package.anchors[:3]
    assert (table.name, table.shape, table.direction, table.programs) == (
        "table",
        (20, 8),
        "input",
        [0],
    )
    assert (table.stays_on_host, table.per_replica, ids.per_replica) == (True, False, True)
    assert gain.name == "gain"
    assert len({anchor.handle for anchor in package.anchors}) == len(package.anchors)
    assert not tk.compile(convnet(0), replaceable=["filter"]).anchors[0].stays_on_host


def test_the_command_ships_and_replaces_weights(kiln):
    kiln(
        "compile", "first.onnx", "-o", "p.kiln", "--replaceable", "all", "--weights-file", "w1.kiln"
    )
    kiln("weights", "second.onnx", "-o", "w2.kiln")
    check_answers(["p.kiln", "w1.kiln"], convnet(0))
    check_answers(["w2.kiln", "p.kiln"], convnet(10))
    check_answers(["p.kiln", "w2.kiln", "w1.kiln"], convnet(0))
    np.save("x.npy", FEEDS[convnet]["x"])
    kiln("run", "p.kiln", "w2.kiln", "--input", "x=x.npy")
    assert_same(np.load("y.npy"), tk.Runner(["p.kiln", "w2.kiln"]).run(FEEDS[convnet])["y"])
    assert "tensor 'filter' is missing; was a file left out?" in kiln("inspect", "p.kiln", status=1)
    assert "temperature" in kiln("inspect", "w2.kiln", "--blobs")
    assert "load     input      filter" in kiln("inspect", "p.kiln", "w1.kiln")


def test_compiled_in_weights_can_ship_apart_but_not_be_swapped(kiln):
    for name in ("first", "second"):
        kiln("compile", f"{name}.onnx", "-o", f"{name}.kiln", "--weights-file", f"{name}.weights")
    check_answers(["first.kiln", "first.weights"], convnet(0))
    for files in (["first.kiln"], ["first.weights"], ["first.kiln", "second.weights"]):
        with pytest.raises(tk.Error, match="is missing; was a file left out"):
            tk.Package.load(files)
    arguments = ("compile", "first.onnx", "-o", "same.kiln", "--weights-file", "./same.kiln")
    assert "a file of their own" in kiln(*arguments, status=1)


@pytest.mark.parametrize(
    ("replaceable", "name", "value", "message"),
    [
        ([], "dense", random(1, 16), "no replaceable weight 'dense'"),
        (["bias"], "dense", random(1, 16), "'dense' is compiled in"),
        ("all", "temperature", np.float32(4), "'temperature' is compiled in"),
        ("all", "dens", random(1, 16), "no replaceable weight 'dens'"),
        (
            "all",
            "dense",
            random(16, 1),
            r"float32\[16, 1\], but the package expects float32\[1, 16",
        ),
        ("all", "bias", np.zeros(1), "'bias' is float64"),
    ],
)
def test_overriding_any_other_weight_is_an_error(replaceable, name, value, message):
    blobs = tk.compile(convnet(0), replaceable=replaceable).blobs()
    with pytest.raises(tk.Error, match=message):
        tk.Package.from_blobs([*blobs, tk.Blob.of_tensor(name, value)])


@pytest.mark.parametrize("name", ["x", "filtre"])
def test_only_an_initializer_can_be_replaceable(name):
    with pytest.raises(tk.Error, match=f"no initializer '{name}'"):
        tk.compile(convnet(0), replaceable=[name])


def test_killing_a_compile_leaves_the_old_package_whole(kiln, build_folder):
    weights = {"w": np.ones((2048, 4096), np.float32)}
    onnx.save(
        make_model([node("MatMul", "x w", "y")], {"x": random(1, 2048)}, "y", weights), "big.onnx"
    )
    kiln("compile", "first.onnx", "-o", "out.kiln")
    old, before = Path("out.kiln").read_bytes(), set(os.listdir())
    command = [build_folder / "bin" / "kiln", "compile", "big.onnx", "-o", "out.kiln"]

    def is_writing(process):
        try:
            files = [os.readlink(link) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
        except OSError:
            return False
        return any(file.startswith(os.getcwd()) and "big.onnx" not in file for file in files)

    for _ in range(20):
        with subprocess.Popen(command) as process:
            while process.poll() is None and not is_writing(process):
                time.sleep(0.0005)
            process.send_signal(signal.SIGKILL)
        if Path("out.kiln").read_bytes() == old:
            break
        # The kill came too late, so the new package must be whole.
        tk.Package.load("out.kiln")
        Path("out.kiln").write_bytes(old)
    else:
        pytest.fail("no compile was killed in time")
    check_answers("out.kiln", convnet(0))
    assert set(os.listdir()) == before
