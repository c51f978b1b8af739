"""Compiling, saving, loading and running from Python."""

import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import onnx
import pytest
import samples
import tensorkiln as tk
from harness import assert_refused, assert_same, make_model, node, random, run, run_onnxruntime

LEFT, RIGHT = random(2, 3), random(2, 3, seed=1)


@pytest.mark.parametrize(
    "read", [str, lambda path: path, lambda path: path.read_bytes(), onnx.load]
)
def test_compiles_each_form_of_model(read):
    feeds = {"image": np.load(samples.DIGITS_SAMPLE)}
    expected = run_onnxruntime(onnx.load(samples.DIGITS), feeds)
    assert_same(tk.Runner(tk.compile(read(samples.DIGITS))).run(feeds), expected)


def test_saved_package_runs_from_each_form_of_path(tmp_path):
    path = tmp_path / "model.kiln"
    tk.compile(samples.difference()).save(path)
    for source in (path, str(path), [path], tk.Package.load(path)):
        outputs = tk.Runner(source, threads=2).run({"left": LEFT, "right": RIGHT})
        assert_same(outputs["minus"], LEFT - RIGHT)


def test_second_compile_gives_the_same_bytes(tmp_path):
    for name in "ab":
        tk.compile(samples.DIGITS).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_anchors():
    package = tk.compile(samples.difference())
    assert [(a.name, a.kind, a.dtype, a.shape, a.optional) for a in package.inputs] == [
        ("left", "tensor", "float32", ("rows", 3), False),
        ("right", "tensor", "float32", ("rows", 3), False),
    ]
    assert [(a.name, a.shape[1]) for a in package.outputs] == [("minus", 3), ("joined", 6)]
    assert "name='left'" in repr(package.inputs[0])
    runner = tk.Runner(package, threads=2)
    assert (runner.threads, runner.package.inputs[1].name) == (2, "right")


def test_descriptions_print_their_contents():
    package = tk.compile(samples.difference())
    assert (
        repr(package.programs)
        == "[Program(name='main', role='main', inputs=[0, 1], outputs=[2, 3])]"
    )
    (partition,) = package.partitions
    described = [package, *package.layers, partition, partition.placement, partition.forecast]
    for each in [*described, *package.blobs()]:
        assert re.fullmatch(rf"{type(each).__name__}\(\w+=.+\)", repr(each))
    assert package.layers[0].inputs == ["left", "right"]


def test_outputs_keep_the_models_order():
    feeds = MappingProxyType({"right": RIGHT, "left": LEFT})
    assert list(run(samples.difference(), feeds)) == ["minus", "joined"]


def test_dims_fix_an_axis():
    assert tk.compile(samples.difference(), dims={"rows": np.int64(5)}).inputs[0].shape == (5, 3)
    assert_refused(samples.difference(), "'row'", dims={"row": 5})
    assert_refused(samples.difference(), "64 bits", dims={"rows": 2**64})


def test_input_shapes_give_a_rank():
    model = samples.identity(("float32", None))
    assert_refused(model, "'x'.*--shape")
    assert_same(run(model, {"x": LEFT}, input_shapes={"x": [None, 3]})["y"], LEFT)


def test_frozen_input_is_copied():
    right = RIGHT.copy()
    runner = tk.Runner(tk.compile(samples.difference(), frozen_inputs={"right": right}))
    right[:] = 0
    assert_same(runner.run({"left": LEFT})["minus"], LEFT - RIGHT)


def test_threads_share_a_runner():
    runner = tk.Runner(tk.compile(samples.difference()), threads=2)

    def work(seed):
        left, right = random(seed % 7, 3, seed=seed), random(seed % 7, 3)
        assert_same(runner.run({"left": left, "right": right})["minus"], left - right)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(200)))


def test_run_releases_the_gil():
    x = random(256, 256)
    runner = tk.Runner(tk.compile(make_model([node("MatMul", "x x", "y")], {"x": x}, "y")))
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: (go.wait(), ran.set()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now the other thread runs only if this one lets go.
    try:
        other.start()
        go.set()
        assert any(runner.run({"x": x}) and ran.is_set() for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_import_needs_only_numpy():
    script = (
        "import sys, numpy; before = set(sys.modules); import tensorkiln;"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before}"
        " - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "tensorkiln\n"


def test_names_need_not_be_utf8():
    model = make_model([node("Neg", "in?", "out?")], {"in?": LEFT}, "out?").SerializeToString()
    runner = tk.Runner(tk.compile(model.replace(b"in?", b"in\xff").replace(b"out?", b"out\xfe")))
    assert runner.package.inputs[0].name == "in\udcff"
    assert_same(runner.run({"in\udcff": LEFT}), {"out\udcfe": -LEFT})
    with pytest.raises(tk.Error, match=r"in\\xff"):
        runner.run({})


@pytest.mark.parametrize(
    ("feeds", "pattern"),
    [
        ({"left": LEFT}, "'right'"),
        ({"left": LEFT, "rihgt": RIGHT}, "'rihgt'.*'left'.*'right'"),
        ({"left": LEFT, "right": RIGHT, "extra": RIGHT}, "'extra'"),
        ({"left": LEFT, "right": RIGHT, 0: RIGHT}, "must be strings"),
        ({"left": LEFT, "right": RIGHT.astype(np.float64)}, "(?=.*float32)(?=.*float64).*'right'"),
        ({"left": LEFT, "right": RIGHT.tolist()}, "(?=.*float64).*'right'"),
        ({"left": LEFT, "right": [[1], [1, 2]]}, "'right'.*list"),
        ({"left": LEFT, "right": np.zeros(2, "M8[s]")}, "'right'.*datetime64"),
        ({"left": LEFT, "right": None}, "'right'"),
        ({"left": LEFT, "right": random(2, 4)}, "(?=.*3)(?=.*4).*'right'"),
        ({"left": LEFT, "right": random(6)}, "'right'"),
        ({"left": LEFT, "right": random(5, 3)}, "(?=.*'left')(?=.*'right')(?=.*2)(?=.*5)"),
        ([LEFT, RIGHT], "dict.*list"),
    ],
)
def test_bad_feeds_are_named(feeds, pattern):
    assert_refused(samples.difference(), pattern, feeds)


@pytest.mark.parametrize("word", samples.NOT_MODELS)
def test_what_is_not_a_model_is_named(word):
    assert_refused(samples.NOT_MODELS[word], word)


def test_bad_files_are_named(tmp_path):
    for load in (tk.compile, tk.Runner, tk.Package.load):
        with pytest.raises(tk.Error, match=r"absent.*No such file"):
            load(tmp_path / "absent")
        with pytest.raises(TypeError, match="expected a path"):
            load(3)
    with pytest.raises(tk.Error, match=r"digits\.onnx.*compile it first"):
        tk.Runner(samples.DIGITS)
    with pytest.raises(tk.Error, match=r"absent.*No such file"):
        tk.compile(samples.DIGITS).save(tmp_path / "absent" / "model.kiln")


def test_bad_options_are_named():
    with pytest.raises(tk.Error, match="'tpu'"):
        tk.compile(samples.DIGITS, backend="tpu")
    with pytest.raises(tk.Error, match="threads"):
        tk.Runner(tk.compile(samples.DIGITS), threads=-1)
