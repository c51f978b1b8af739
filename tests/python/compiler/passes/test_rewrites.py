"""Each rewrite fires where it should, stays away where it must, and keeps the answers."""

import numpy as np
import pytest
import tensorkiln as tk
from harness import check, make_model, node, random, run
from onnx import TensorProto

F = np.float32
IMAGE = random(2, 8, 9, 9)
TOKENS = random(2, 5, 8)
LOWEST = np.finfo(F).min


def kernels_of(nodes, feeds, constants=None, outputs="y", **options):
    """Checks both backends against ONNX Runtime, and lists the kernels that `cpu` runs."""
    model = make_model(nodes, feeds, outputs, constants, **options)
    check(model, feeds)
    return [layer.kernel for layer in tk.compile(model).layers]


def conv(x, y, weights="w", **attributes):
    return node("Conv", [x, weights], y, **attributes)


def test_batch_norm_residual_and_clamp_join_the_convolution():
    vectors = {name: random(8, low=0.5, seed=i) for i, name in enumerate(["g", "b", "m", "v"])}
    nodes = [
        conv("x", "a"),
        conv("a", "c", "w3", pads=[1] * 4),
        node("BatchNormalization", "c g b m v", "n"),
        node("Add", "a n", "s"),
        node("Relu", "s", "y"),
    ]
    constants = vectors | {"w": random(8, 8, 1, 1), "w3": random(8, 8, 3, 3)}
    expected = ["transpose", "cpu.conv", "cpu.conv", "transpose"]
    assert kernels_of(nodes, {"x": IMAGE}, constants) == expected


def test_batch_norm_and_relu_join_a_transposed_convolution():
    vectors = {name: random(8, low=0.5, seed=i) for i, name in enumerate(["g", "b", "m", "v"])}
    nodes = [
        node("ConvTranspose", "x w", "c", strides=[2, 2]),
        node("BatchNormalization", "c g b m v", "n"),
        node("Relu", "n", "r"),
        conv("r", "y"),
    ]
    constants = vectors | {"w": random(8, 8, 2, 2)}
    assert set(kernels_of(nodes, {"x": IMAGE}, constants)) == {"transpose", "cpu.conv"}


ATAN2 = [
    node("Div", "b a", "slope"),
    node("Atan", "slope", "angle"),
    node("Greater", "b zero", "is_up"),
    node("Add", "angle turn", "upper"),
    node("Sub", "angle turn", "lower"),
    node("Where", "is_up upper lower", "turned"),
    node("Less", "a zero", "is_left"),
    node("Where", "is_left turned angle", "y"),
]


@pytest.mark.parametrize(("turn", "at_origin"), [(np.pi, 0), (3, np.nan)])
def test_an_exported_atan2_is_zero_at_the_origin(turn, at_origin):
    feeds = {"a": F([0, 1, -1, -2, 3, 0, 0, 1, np.nan]), "b": F([0, 2, 2, -1, -1, 1, -1, 0, 0])}
    model = make_model(ATAN2, feeds, "y", {"zero": F(0), "turn": F(turn)})
    expected = run(model, feeds, backend="reference")["y"].copy()
    expected[0] = at_origin
    np.testing.assert_allclose(run(model, feeds)["y"], expected, rtol=1e-6)


def test_the_phase_of_a_negative_mean_is_plus_pi():
    nodes = [
        node("DFT", "x", "spectrum", onesided=1),
        node("Gather", "spectrum real", "a", axis=-1),
        node("Gather", "spectrum imaginary", "b", axis=-1),
        *ATAN2,
    ]
    feeds = {"x": random(3, 20, 1) - 2}
    constants = {"real": np.array(0), "imaginary": np.array(1), "zero": F(0), "turn": F(np.pi)}
    phases = run(make_model(nodes, feeds, "y", constants), feeds)["y"]
    np.testing.assert_allclose(phases, np.angle(np.fft.rfft(feeds["x"][..., 0])), atol=1e-4)
    np.testing.assert_allclose(phases[:, 0], np.pi)


def test_layout_survives_pools_concats_and_channel_shuffles():
    nodes = [
        conv("x", "a"),
        node("MaxPool", "a", "p", kernel_shape=[3, 3], pads=[1] * 4),
        node("Concat", "a p", "c", axis=1),
        node("Reshape", "c split", "s"),
        node("Transpose", "s", "t", perm=[0, 2, 1, 3, 4]),
        node("Reshape", "t joined", "j"),
        conv("j", "d", "w2"),
        node("GlobalAveragePool", "d", "y"),
    ]
    constants = {
        "w": random(8, 8, 1, 1),
        "w2": random(4, 16, 1, 1),
        "split": [2, 2, 8, 9, 9],
        "joined": [2, 16, 9, 9],
    }
    # One for the input, and one that is the shuffle itself.
    assert kernels_of(nodes, {"x": IMAGE}, constants).count("transpose") == 2


def test_zero_padding_joins_a_convolution_and_other_padding_does_not():
    nodes = [node("Pad", "x pads fill", "p"), conv("p", "y")]
    constants = {"pads": [0, 0, 1, 2, 0, 0, 0, 1], "w": random(4, 8, 3, 3)}
    assert "pad" not in kernels_of(nodes, {"x": IMAGE}, constants | {"fill": F(0)})
    assert "pad" in kernels_of(nodes, {"x": IMAGE}, constants | {"fill": F(1)})


def test_an_inverted_residual_is_one_instruction():
    nodes = [
        conv("x", "a", "stem"),
        conv("a", "e", "expand"),
        node("HardSwish", "e", "h"),
        conv("h", "d", "depthwise", group=24, pads=[1] * 4),
        node("Relu", "d", "r"),
        conv("r", "p", "project"),
        node("Add", "p a", "y"),
    ]
    constants = {
        "stem": random(8, 8, 1, 1),
        "expand": random(24, 8, 1, 1),
        "depthwise": random(24, 1, 3, 3),
        "project": random(8, 24, 1, 1),
    }
    assert kernels_of(nodes, {"x": IMAGE}, constants)[1:-1] == ["cpu.conv", "cpu.conv_chain"]


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("side", "instructions"), [(9, 3), (90, 1)])
def test_only_large_images_draw_more_layers_into_a_chain(pool, side, instructions):
    nodes = [
        conv("x", "a", "stem", pads=[1] * 4),
        node("Relu", "a", "r"),
        conv("r", "p", "mix"),
        conv("p", "d", "depthwise", group=24, pads=[1] * 4),
        node(pool, "d", "y", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    ]
    constants = {
        "stem": random(16, 3, 3, 3),
        "mix": random(24, 16, 1, 1),
        "depthwise": random(24, 1, 3, 3),
    }
    kernels = kernels_of(nodes, {"x": random(2, 3, side, side)}, constants)
    assert len(kernels) - kernels.count("transpose") == instructions


@pytest.mark.parametrize(("axis", "is_fused"), [(1, True), (2, False)])
def test_convolutions_write_their_channels_into_a_concat(axis, is_fused):
    nodes = [
        conv("x", "a"),
        conv("a", "b", "w3", pads=[1] * 4),
        node("Add", "b a", "s"),
        node("Sigmoid", "s", "g"),
        conv("a", "d", "depthwise", group=20, pads=[1] * 4),
        conv("d", "p", "project"),
        node("Concat", "g a p", "y", axis=axis),
    ]
    constants = {
        "w": random(20, 8, 1, 1),
        "w3": random(20, 20, 3, 3) / 8,
        "depthwise": random(20, 1, 3, 3),
        "project": random(20, 20, 1, 1),
    }
    kernels = kernels_of(nodes, {"x": IMAGE}, constants)
    assert (kernels[1:-1] == ["cpu.conv", "cpu.conv_concat"]) == is_fused


def test_tile_and_add_become_a_broadcast():
    nodes = [node("Tile", "row repeats", "t"), node("Add", "x t", "y")]
    feeds = {"x": TOKENS, "row": random(1, 5, 8)}
    assert kernels_of(nodes, feeds, {"repeats": [2, 1, 1]}) == ["cpu.elementwise"]


def test_shape_chains_and_repeated_work_vanish():
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape first", "batch"),
        node("Concat", "batch rest", "target", axis=0),
        node("Softmax", "x", "a"),
        node("Softmax", "x", "b"),
        node("Exp", "x", "unused"),
        node("Add", "a b", "sum"),
        node("Reshape", "sum target", "y"),
    ]
    kernels = kernels_of(nodes, {"x": TOKENS}, {"first": [0], "rest": [-1]}, dynamic=True)
    assert kernels == ["softmax", "cpu.elementwise"]


GELUS = {
    "erf": [
        node("Div", "p root2", "a"),
        node("Erf", "a", "b"),
        node("Add", "b one", "c"),
        node("Mul", "p c", "d"),
        node("Mul", "d half", "y"),
    ],
    "tanh": [
        node("Mul", "half p", "h"),
        node("Pow", "p three", "a"),
        node("Mul", "a cubic", "b"),
        node("Add", "p b", "c"),
        node("Mul", "c slope", "d"),
        node("Tanh", "d", "e"),
        node("Add", "e one", "f"),
        node("Mul", "h f", "y"),
    ],
}
NUMBERS = {
    "root2": 2**0.5,
    "one": 1,
    "half": 0.5,
    "three": 3,
    "cubic": 0.044715,
    "slope": 0.7978846,
}


@pytest.mark.parametrize("form", GELUS)
@pytest.mark.parametrize("changed", [None, *NUMBERS])
def test_gelu_and_its_near_misses_end_in_the_product(form, changed):
    constants = {name: F(value + (name == changed)) for name, value in NUMBERS.items()}
    nodes = [node("MatMul", "x w", "p"), *GELUS[form]]
    kernels = kernels_of(nodes, {"x": TOKENS}, constants | {"w": random(8, 20)})
    assert kernels == ["cpu.matmul"] or changed


@pytest.mark.parametrize(("axis", "is_recognized"), [(-1, True), (1, False)])
def test_layer_norm_is_recognized_only_over_the_last_axis(axis, is_recognized):
    nodes = [
        node("ReduceMean", "x axes", "mean"),
        node("Sub", "x mean", "d"),
        node("Pow", "d two", "square"),
        node("ReduceMean", "square axes", "variance"),
        node("Add", "variance epsilon", "v"),
        node("Sqrt", "v", "deviation"),
        node("Div", "d deviation", "n"),
        node("Mul", "n gain", "g"),
        node("Add", "g bias", "y"),
    ]
    constants = {
        "axes": [axis],
        "two": F(2),
        "epsilon": F(1e-5),
        "gain": random(8),
        "bias": random(8, seed=1),
    }
    assert (kernels_of(nodes, {"x": TOKENS}, constants) == ["layer_norm"]) == is_recognized


def self_attention(masking):
    nodes = []
    for name, perm in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])]:
        nodes += [
            node("MatMul", f"x w{name}", f"{name}0"),
            node("Reshape", f"{name}0 heads", f"{name}1"),
            node("Transpose", f"{name}1", name, perm=perm),
        ]
    nodes += [
        node("MatMul", "q k", "raw"),
        node("Div", "raw two", "scaled"),
        masking,
        node("Softmax", "masked", "p"),
        node("MatMul", "p v", "o"),
        node("Transpose", "o", "y", perm=[0, 2, 1, 3]),
    ]
    weights = {f"w{name}": random(8, 8, seed=i) for i, name in enumerate("qkv")}
    return nodes, weights | {"heads": [0, 0, 2, 4], "two": F(2)}


def test_attention_reads_one_merged_product_in_place():
    nodes, constants = self_attention(node("Add", "scaled mask", "masked"))
    feeds = {"x": TOKENS, "mask": random(2, 1, 1, 5)}
    assert kernels_of(nodes, feeds, constants) == ["cpu.matmul", "cpu.attention"]


@pytest.mark.parametrize(("fill", "is_fused"), [(LOWEST, True), (-1e4, True), (-3, False)])
def test_a_row_that_where_masks_wholly_keeps_its_uniform_weights(fill, is_fused):
    nodes, constants = self_attention(node("Where", "keep scaled fill", "masked"))
    feeds = {"x": TOKENS, "keep": np.tri(5, k=-1, dtype=bool)}
    assert ("cpu.attention" in kernels_of(nodes, feeds, constants | {"fill": F(fill)})) == is_fused


def test_a_mask_that_enlarges_the_batch_is_not_fused():
    nodes, constants = self_attention(node("Add", "scaled mask", "masked"))
    feeds = {"x": TOKENS[:1], "mask": random(3, 1, 1, 5)}
    assert "cpu.attention" not in kernels_of(nodes, feeds, constants)


def test_half_floats_compute_in_float32_but_keep_the_models_own_roundings():
    nodes = [
        node("Cast", "x", "half", to=TensorProto.FLOAT16),
        node("MatMul", "half w", "p"),
        node("Relu", "p", "y"),
    ]
    feeds = {"x": F([[2049, -2048]])}
    model = make_model(nodes, feeds, "y", {"w": np.ones((2, 1), np.float16)})
    check(model, feeds, np.float16([[0]]))
    assert "cpu.matmul" in [layer.kernel for layer in tk.compile(model).layers]


def test_an_infinite_scale_stays_out_of_the_weights():
    nodes = [node("MatMul", "x w", "p"), node("Mul", "p scale", "y")]
    feeds = {"x": F([[1, 1]])}
    model = make_model(nodes, feeds, "y", {"w": F([[2], [-1]]), "scale": F(np.inf)})
    check(model, feeds, F([[np.inf]]))


def test_an_addend_that_rounds_stays_apart_from_the_next():
    nodes = [node("MatMul", "x w", "p"), node("Add", "p large", "a"), node("Sub", "a large", "y")]
    feeds = {"x": F([[1.25, 2.5]])}
    model = make_model(nodes, feeds, "y", {"w": F([[1], [1]]), "large": F(3 * 2**22)})
    check(model, feeds, F([[4]]))


@pytest.mark.parametrize("token", [0, -1])
@pytest.mark.parametrize("outputs", ["first", "first sum"])
def test_only_the_token_that_is_read_is_computed(token, outputs):
    nodes, constants = self_attention(node("Add", "scaled mask", "masked"))
    nodes += [
        node("Reshape", "y merged", "joined"),
        node("LayerNormalization", "joined gain", "normal"),
        node("MatMul", "normal w", "dense"),
        node("Add", "dense joined", "sum"),
        node("Gather", "sum token", "first", axis=1),
    ]
    constants |= {"merged": [0, 0, 8], "gain": random(8), "w": random(8, 8, seed=9), "token": token}
    inputs = {"x": ("float32", [2, "n", 8]), "mask": ("float32", [2, 1, 1, "n"])}
    model = make_model(nodes, inputs, outputs, constants)
    check(model, {"x": TOKENS, "mask": random(2, 1, 1, 5)})
    attention = next(each for each in tk.compile(model).layers if each.kernel == "cpu.attention")
    assert attention.type == (
        "float32[2, 1, 2, 4]" if outputs == "first" else "float32[2, n, 2, 4]"
    )
    with pytest.raises(tk.Error):
        run(model, {"x": TOKENS[:, :0], "mask": random(2, 1, 1, 0)})


@pytest.mark.parametrize(
    ("x", "w", "scales"),
    [(1e30, 1e-20, [1e-30]), (1e30, 1e-20, [1e-10] * 3), (1e-30, 1e20, [1e10] * 3)],
)
def test_scales_do_not_take_the_weights_out_of_range(x, w, scales):
    nodes = [node("MatMul", "x w", "p0")]
    nodes += [node("Mul", f"p{i} s{i}", f"p{i + 1}") for i in range(len(scales))]
    constants = {"w": F([[w]])} | {f"s{i}": F(scale) for i, scale in enumerate(scales)}
    feeds = {"x": F([[x]])}
    model = make_model(nodes, feeds, f"p{len(scales)}", constants)
    check(model, feeds, F([[x * w * np.prod(scales)]]), atol=0)


def test_gemm_folds_only_a_moderate_alpha():
    feeds = {"x": F([[1e30]])}
    tiny = make_model([node("Gemm", "x w", "y", alpha=1e-30)], feeds, "y", {"w": F([[1e-20]])})
    check(tiny, feeds, F([[1e-20]]), atol=0)
    nodes = [node("Gemm", "x w b", "y", alpha=0.5, transB=1)]
    constants = {"w": random(4, 8), "b": random(4)}
    assert kernels_of(nodes, {"x": TOKENS[0]}, constants) == ["cpu.matmul"]


def test_a_dead_channel_does_not_stop_folding():
    nodes = [node("MatMul", "x w", "p"), node("Mul", "p scale", "y")]
    constants = {"w": random(8, 3), "scale": F([2, 1e-38, 0])}
    assert kernels_of(nodes, {"x": TOKENS}, constants) == ["cpu.matmul"]


def test_a_bias_stays_apart_from_an_addend_that_rounds():
    nodes = [
        node("Gemm", "x w bias", "p"),
        node("Add", "p large", "a"),
        node("Sub", "a large", "y"),
    ]
    feeds = {"x": F([[0.375]])}
    constants = {"w": F([[1]]), "bias": F([0.375]), "large": F(3 * 2**22)}
    check(make_model(nodes, feeds, "y", constants), feeds, F([[1]]))


def test_a_half_precision_scale_takes_in_no_factor():
    nodes = [
        node("DequantizeLinear", "q scale", "w"),
        node("Mul", "w factor", "small"),
        node("MatMul", "x small", "y"),
    ]
    constants = {"q": np.int8([[64]]), "scale": np.float16(2**-14), "factor": np.float16(2**-12)}
    feeds = {"x": np.float16([[1024]])}
    model = make_model(nodes, feeds, "y", constants)
    # Asking for gradients has the graph simplified before any backend widens it.
    gradients = tk.Gradients(of="y", wrt=["x"])
    check(model, feeds, {"y": np.float16([[2**-10]])}, atol=0, gradients=gradients)
