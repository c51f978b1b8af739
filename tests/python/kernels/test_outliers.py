"""A NaN, an infinity or a huge value must reach only the results that it reaches in the model."""

import os

import harness
import numpy as np
import pytest
import tensorkiln as tk
from harness import assert_same, check, check_op, const, make_model, node, op_model, random, run
from random_graphs import random_feeds, random_graph

OUTLIERS = [np.nan, np.inf, -np.inf, -9999, 1e8, np.finfo(np.float32).min]
GRAPHS_PER_CASE = 50
CASES = int(os.environ.get("KILN_RANDOM_CASES", "12"))


@pytest.fixture
def on_the_gpu_too(gpu, monkeypatch):
    monkeypatch.setattr(harness, "checked_backends", (*harness.BACKENDS, gpu))


def with_values(feeds, places, values):
    changed = {name: array.copy() for name, array in feeds.items()}
    for (name, place), value in zip(places, values, strict=True):
        changed[name][place] = value
    return changed


def check_reach(reference, optimized, feeds, places, values):
    """Compares the results that neither these values nor NaN in their places change.

    Returns how many that is, among the outputs that they do reach.
    """
    spoiled = with_values(feeds, places, values)
    clean, actual = reference.run(feeds), optimized.run(spoiled)
    probes = [
        reference.run(spoiled),
        reference.run(with_values(feeds, places, [np.nan] * len(values))),
    ]
    compared = 0
    for name, expected in clean.items():
        if any(probe[name].shape != expected.shape for probe in probes):
            continue
        unreached = (probes[0][name] == expected) & (probes[1][name] == expected)
        allowed = 1e-4 * np.abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(
            actual[name][unreached], expected[unreached], rtol=0, atol=allowed, err_msg=name
        )
        compared += 0 if unreached.all() else unreached.sum()
    return compared


def runners(model, threads=1):
    reference = tk.Runner(tk.compile(model, backend="reference"), threads=1)
    return reference, tk.Runner(tk.compile(model), threads=threads)


def check_graph(seed):
    b, model = random_graph(seed)
    feeds = random_feeds(b, sizes=(5, 9, 14))
    names = [name for name, array in feeds.items() if array.size]
    if not names or not model.graph.output:
        return 0
    reference, optimized = runners(model, threads=1 + seed // 2 % 2)
    compared = 0
    for value in OUTLIERS:
        chosen = b.random.choices(names, k=b.random.randint(1, 2))
        places = [(name, tuple(map(b.random.randrange, feeds[name].shape))) for name in chosen]
        compared += check_reach(reference, optimized, feeds, places, [value] * len(places))
    return compared


@pytest.mark.parametrize("case", range(CASES))
def test_random_graphs(case):
    compared = 0
    for seed in range(case * GRAPHS_PER_CASE, (case + 1) * GRAPHS_PER_CASE):
        try:
            compared += check_graph(seed)
        except Exception as error:
            error.add_note(f"in random_graph({seed})")
            raise
    assert compared > 1000


CONVOLUTIONS = {
    "winograd4": ("Conv", (1, 16, 30, 27), (16, 16, 3, 3), {"pads": [1, 1, 1, 1]}),
    "winograd2": ("Conv", (1, 32, 8, 8), (32, 32, 3, 3), {"pads": [1, 1, 1, 1]}),
    "pixel-folded": ("Conv", (2, 8, 12, 33), (3, 8, 3, 5), {}),
    "first-layer": ("Conv", (1, 3, 20, 40), (20, 3, 3, 3), {"strides": [2, 2]}),
    "depthwise": ("Conv", (1, 20, 14, 14), (20, 1, 5, 5), {"group": 20}),
    "grouped": ("Conv", (1, 8, 14, 14), (12, 2, 3, 3), {"group": 4}),
}


@pytest.mark.parametrize("value", OUTLIERS)
@pytest.mark.parametrize("channels", [slice(None), 1], ids=["pixel", "element"])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_no_data_pixel_stays_in_its_windows(name, channels, value):
    op_type, image, weights, attributes = CONVOLUTIONS[name]
    filters = const(random(*weights) / 8)
    model, feeds = op_model(op_type, [random(*image), filters], **attributes)
    places = [("x0", (0, channels, 5, 6))]
    assert check_reach(*runners(model), feeds, places, [value]) > 0


@pytest.mark.parametrize("value", [np.nan, np.inf, -9999, 1e8])
@pytest.mark.parametrize("strides", [[1, 1], [2, 2], [3, 2], [4, 5]])
@pytest.mark.parametrize("dilations", [[1, 1], [2, 3], [6, 2]])
def test_a_transposed_convolution_keeps_it_there_too(strides, dilations, value):
    x, weights = random(1, 16, 9, 9), random(16, 4, 3, 3) / 8
    x[0, :, 4, 4] = value
    inputs = [x, const(weights), const(random(4))]
    model, feeds = op_model("ConvTranspose", inputs, strides=strides, dilations=dilations)
    expected = harness.run_onnxruntime(model, feeds)["y0"]
    outside = np.ones(expected.shape[2:], bool)
    outside[
        np.ix_(*(4 * s + d * np.arange(3) for s, d in zip(strides, dilations, strict=True)))
    ] = 0
    for backend in harness.BACKENDS:
        assert_same(run(model, feeds, backend)["y0"][..., outside], expected[..., outside])


def test_an_outlier_among_zeros():
    x = np.zeros((1, 16, 16, 16), np.float32)
    x[0, :, 6, 6] = -9999
    y = run(*op_model("Conv", [x, const(random(16, 16, 3, 3))], pads=[1, 1, 1, 1]))["y0"]
    y[..., 5:8, 5:8] = 0
    assert not y.any()


@pytest.mark.usefixtures("on_the_gpu_too")
@pytest.mark.parametrize("value", OUTLIERS)
@pytest.mark.parametrize("fill", [-np.inf, np.finfo(np.float32).min, -1e4])
@pytest.mark.parametrize("queries", [1, 9])
def test_a_masked_key_is_hidden(queries, fill, value):
    nodes = [
        node("Transpose", "k", "kt", perm=[0, 1, 3, 2]),
        node("MatMul", "q kt", "scores"),
        node("Where", "padding fill scores", "masked"),
        node("Softmax", "masked", "weights"),
        node("MatMul", "weights v", "y"),
    ]
    feeds = {
        "q": random(1, 2, queries, 8),
        "k": random(1, 2, 6, 8),
        "v": random(1, 2, 6, 8, seed=1),
    }
    feeds["padding"] = np.arange(6) == 3
    model = make_model(nodes, feeds, "y", {"fill": np.float32(fill)})
    expected = run(model, feeds, "reference")
    feeds["k"][:, :, 3] = value
    check(model, feeds, expected)


@pytest.mark.usefixtures("on_the_gpu_too")
@pytest.mark.parametrize("value", [0.1, -7.3, 1234.567])
def test_a_norm_of_equal_values_gives_its_bias(value):
    gain, bias = const(random(390)), const(random(390, seed=1))
    rows = np.full((3, 390), value, np.float32)
    check_op("LayerNormalization", [rows, gain, bias], np.tile(bias.value, (3, 1)), epsilon=1e-12)
    image = np.full((1, 390, 7, 9), value, np.float32)
    planes = np.broadcast_to(bias.value[:, None, None], image.shape)
    check_op("InstanceNormalization", [image, gain, bias], planes, epsilon=1e-12)
    check_op("GroupNormalization", [image, gain, bias], planes, epsilon=1e-12, num_groups=3)


@pytest.mark.parametrize("axis", [0, 1])
def test_the_mean_of_equal_values_is_exact(axis):
    x = np.full((390, 391), 1234.567, np.float32)
    check_op("ReduceMean", [x, const([axis])], x.take([0], axis), rtol=0, atol=0)


@pytest.mark.parametrize("offset", [768, 49152, 3 * 2**22])
@pytest.mark.parametrize("has_bias", [False, True])
def test_rounding_by_an_offset_survives(offset, has_bias):
    nodes = [
        node("Gemm", ["x", "w", "b" if has_bias else ""], "z"),
        node("Add", "z offset", "raised"),
        node("Sub", "raised offset", "y"),
    ]
    # Sums of these are exact, in any order.
    x, w, b = (np.round(random(*shape) * 256) / 256 for shape in ((3, 8), (8, 5), (5,)))
    b = b / 256 * has_bias
    model = make_model(nodes, {"x": x}, "y", {"w": w, "b": b, "offset": np.float32(offset)})
    check(model, {"x": x}, x @ w + b + np.float32(offset) - np.float32(offset), rtol=0, atol=0)
