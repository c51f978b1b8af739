"""The package file, and the memory of the runner that loads it."""

import ctypes
import ctypes.util
import os
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import tensorkiln as tk
from harness import assert_same, make_model, node, random

WEIGHTS = random(3, 5)
MODEL = make_model(
    [node("MatMul", "x w", "p"), node("Softmax", "p", "s"), node("Transpose", "s", "y")],
    {"x": ("float32", ["n", 3])},
    "y",
    {"w": WEIGHTS},
)


def answer(x):
    powers = np.exp(x @ WEIGHTS)
    return (powers / powers.sum(1, keepdims=True)).T


@pytest.fixture
def saved(tmp_path):
    tk.compile(MODEL).save(tmp_path / "model.kiln")
    return tmp_path / "model.kiln"


def test_compiling_again_and_saving_again_give_the_same_bytes(saved, tmp_path):
    tk.compile(MODEL).save(tmp_path / "again.kiln")
    tk.Package.load(saved).save(tmp_path / "copy.kiln")
    assert (tmp_path / "again.kiln").read_bytes() == saved.read_bytes()
    assert (tmp_path / "copy.kiln").read_bytes() == saved.read_bytes()


def test_any_changed_byte_is_refused(saved):
    content = saved.read_bytes()
    with saved.open("r+b", buffering=0) as file:
        for position, byte in enumerate(content):
            file.seek(position)
            file.write(bytes([byte ^ 0x10]))
            with pytest.raises(tk.Error, match=r"model\.kiln: .*(damaged|not a Kiln package)"):
                tk.Package.load(saved)
            file.seek(position)
            file.write(bytes([byte]))


def test_any_cut_is_refused(saved):
    content = saved.read_bytes()
    for length in range(len(content) - 1, -1, -1):
        os.truncate(saved, length)
        with pytest.raises(tk.Error, match="truncated" if length else "empty"):
            tk.Package.load(saved)


def test_a_newer_format_is_refused(saved):
    checksum = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_64bits
    checksum.argtypes, checksum.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    content = bytearray(saved.read_bytes())
    (version,) = struct.unpack_from("<I", content, 8)
    struct.pack_into("<I", content, 8, version + 1)
    struct.pack_into("<Q", content, 56, checksum(bytes(content[:56]), 56))
    saved.write_bytes(content)
    with pytest.raises(tk.Error, match=rf"has format {version + 1}, .* up to {version}; upgrade"):
        tk.Package.load(saved)


def test_a_package_outlives_changes_to_its_model_file(tmp_path):
    table = random(2000, 16)
    path = tmp_path / "model.onnx"
    for padding in range(4):  # One of these leaves the weights aligned, and so mapped.
        name = "t" * (padding + 1)
        lookup = make_model(
            [node("Gather", [name, "i"], "y")], {"i": ("int64", [])}, "y", {name: table}
        )
        lookup.doc_string = " " * (padding + 1)
        onnx.save(lookup, path)
        runner = tk.Runner(tk.compile(path))
        path.write_bytes(bytes(path.stat().st_size))
        assert_same(runner.run({"i": np.array(1999)})["y"], table[1999])


def test_outputs_are_never_overwritten_as_shapes_change(saved):
    runner = tk.Runner(saved)
    inputs = [random(rows, 3, seed=i) for i, rows in enumerate([4, 4, 0, 100, 1, 4])]
    outputs = [runner.run({"x": x})["y"] for x in inputs]
    assert_same(outputs, [answer(x) for x in inputs])


def test_threads_share_one_runner(saved):
    runner = tk.Runner(saved, threads=2)
    inputs = [random(1 + i * 37 % 900, 3) for i in range(200)]
    with ThreadPoolExecutor(4) as clients:
        outputs = list(clients.map(lambda x: runner.run({"x": x})["y"], inputs))
    assert_same(outputs, [answer(x) for x in inputs])


def test_a_run_that_asks_for_too_much_memory_fails_and_the_next_works():
    nodes = [node("Expand", "x shape", "big"), node("ReduceSum", "big", "y", keepdims=0)]
    runner = tk.Runner(
        tk.compile(make_model(nodes, {"x": ("float32", []), "shape": ("int64", [2])}, "y"))
    )
    one = np.float32(1)
    for size, pattern in [(2**23, "out of memory"), (2**40, "too large|overflows")]:
        with pytest.raises(tk.Error, match=pattern):
            runner.run({"x": one, "shape": np.array([size, size])})
        assert runner.run({"x": one, "shape": np.array([2, 3])})["y"] == 6
