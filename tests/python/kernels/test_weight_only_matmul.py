"""Products whose weights stay narrow in memory, against the same graph on the reference backend."""

import pytest
import tensorkiln as tk
from harness import assert_same, make_model, node, random, run

STORAGES = [
    {"weights": "float16"},
    {"weights": "bfloat16"},
    {"weights": "int8"},
    {"weights": "int4"},
    {"weights": "int4", "block_size": 9},
]


def layer(k, n):
    nodes = [node("MatMul", "x w", "p"), node("Add", "p b", "q"), node("Relu", "q", "y")]
    return make_model(nodes, {"x": ("float32", ["m", k])}, "y", {"w": random(k, n), "b": random(n)})


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(("k", "n"), [(70, 67), (1100, 130)])
def test_each_storage(storage, k, n):
    options = {"quantize": tk.QuantizeOptions(**storage)}
    package = tk.compile(layer(k, n), **options)
    assert [each.kernel for each in package.layers] == ["cpu.narrow_matmul"]
    assert [program.role for program in package.programs] == ["main"]
    for m in (0, 1, 2, 101):
        feeds = {"x": random(m, k)}
        alone, shared = (tk.Runner(package, threads=threads).run(feeds) for threads in (1, 3))
        assert_same(alone, run(layer(k, n), feeds, "reference", **options), rtol=1e-5, atol=1e-4)
        assert_same(shared, alone, rtol=0, atol=0)


@pytest.mark.parametrize(("weights", "bits"), [("float16", 16), ("int8", 8.1), ("int4", 5.3)])
def test_sizes(weights, bits):
    package = tk.compile(layer(1024, 256), quantize=tk.QuantizeOptions(weights=weights))
    largest = max(blob.tensor().nbytes for blob in package.blobs() if blob.kind == "tensor")
    assert largest * 8 <= bits * 1024 * 256
