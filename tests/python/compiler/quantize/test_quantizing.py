"""`compile` with a profile, with dynamic activations, and with narrow weights."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tensorkiln as tk
from harness import make_graph, make_model, node, random, run

CONV, MATMUL = "cpu.integer_conv", "cpu.integer_matmul"
Options = tk.QuantizeOptions
SCHEMAS = ["asymmetric", "symmetric", "symmetric_with_uint8", "symmetric_with_power2_scale"]


def weights(*shape, seed=0):
    depth = shape[0] if len(shape) == 2 else np.prod(shape[1:])
    return np.float32(np.random.default_rng(seed).normal(size=shape) / np.sqrt(depth))


def convnet():
    nodes = [
        node("Conv", "x w1", "a", name="stem", pads=[1] * 4),
        node("BatchNormalization", "a gain shift mean variance", "n"),
        node("Relu", "n", "r"),
        node("MaxPool", "r", "p", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "p w2 b", "d", name="depthwise", group=32, pads=[1] * 4),
        node("Conv", "d w3 b", "e", name="dense", pads=[1] * 4),
        node("Add", "e p", "s"),
        node("Relu", "s", "t"),
        node("Conv", "t w4 b", "u", name="main"),
        node("Conv", "t w5", "v", name="shortcut"),
        node("Add", "u v", "z"),
        node("GlobalAveragePool", "z", "g"),
        node("Flatten", "g", "f"),
        node("Gemm", "f w6", "y", name="head", transB=1),
    ]
    shapes = [(32, 3, 3, 3), (32, 1, 3, 3), (32, 32, 3, 3), (32, 32, 1, 1), (32, 32, 1, 1), (9, 32)]
    constants = {f"w{i}": weights(*shape, seed=i) for i, shape in enumerate(shapes, 1)}
    for i, name in enumerate(["gain", "shift", "mean", "variance", "b"]):
        constants[name] = random(32, low=0.5, seed=i)
    return make_model(nodes, {"x": ("float32", ["n", 3, 32, 32])}, "y", constants)


def transformer():
    nodes = [node("Gather", "table ids", "e", name="embed"), node("LayerNormalization", "e g", "x")]
    for name, perm in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])]:
        nodes += [
            node("MatMul", f"x w{name}", f"{name}0"),
            node("Add", f"{name}0 b", f"{name}1"),
            node("Reshape", f"{name}1 split", f"{name}2"),
            node("Transpose", f"{name}2", name, perm=perm),
        ]
    nodes += [
        node("MatMul", "q k", "scores"),
        node("Div", "scores root", "scaled"),
        node("Softmax", "scaled", "p"),
        node("MatMul", "p v", "heads"),
        node("Transpose", "heads", "moved", perm=[0, 2, 1, 3]),
        node("Reshape", "moved joined", "a"),
        node("MatMul", "a wu", "u"),
        node("Gelu", "u", "h"),
        node("MatMul", "h wd", "d"),
        node("Add", "d x", "y"),
    ]
    constants = {f"w{name}": weights(80, 80, seed=i) for i, name in enumerate("qkvud")}
    constants |= {"table": random(500, 80), "g": random(80, low=0.5), "b": random(80) / 4}
    constants |= {"split": [0, 0, 5, 16], "joined": [0, 0, 80], "root": np.float32(4)}
    return make_model(nodes, {"ids": ("int64", ["n", "length"])}, "y", constants)


class Case:
    def __init__(self, model, draw):
        self.model, self.feeds = model, draw(0)
        self.profile = tk.profile(model, [draw(seed) for seed in range(1, 9)], threads=1)
        self.exact = run(model, self.feeds)["y"]

    def compile(self, profiled=True, backend="cpu", **options):
        profile = self.profile if profiled else None
        return tk.compile(self.model, backend=backend, profile=profile, quantize=Options(**options))

    def kernels(self, **options):
        return [layer.kernel for layer in self.compile(**options).layers]

    def run(self, **options):
        return tk.Runner(self.compile(**options), threads=1).run(self.feeds)["y"]

    def error(self, **options):
        return relative_error(self.run(**options), self.exact)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def images():
    return Case(convnet(), lambda seed: {"x": random(2, 3, 32, 32, seed=seed)})


@pytest.fixture(scope="module")
def texts():
    return Case(
        transformer(), lambda seed: {"ids": random(2, 7, dtype=np.int64, high=500, seed=seed)}
    )


def saved_size(package, folder):
    package.save(folder / "sized.kiln")
    return (folder / "sized.kiln").stat().st_size


def test_a_convolutional_network_stays_in_bytes(images):
    layers = images.compile().layers
    expected = [CONV, "pool", CONV, CONV, CONV, CONV, "reduce", "quantize", MATMUL]
    assert [layer.kernel for layer in layers] == expected
    assert all(layer.type.startswith("uint8") for layer in layers[:5])


def test_a_transformer_keeps_its_fusions(texts):
    product = ["cpu.quantize_rows", MATMUL]
    expected = ["gather", "layer_norm", *product, "cpu.attention", *product, *product]
    assert texts.kernels() == texts.kernels(profiled=False, activations="dynamic") == expected
    expected = ["gather", "layer_norm", "quantize", MATMUL, "cpu.attention", "quantize"]
    assert texts.kernels(activations="static") == [*expected, MATMUL, MATMUL]


@pytest.mark.parametrize(
    "options",
    [
        *({"schema": schema} for schema in SCHEMAS),
        *({"calibration": calibration} for calibration in ["min_max", "kl", "percentile"]),
        {"per_channel": False},
        {"bias_precision": "int8"},
        {"bias_precision": "int16"},
        {"activations": "static"},
        {"activations": "dynamic"},
    ],
    ids=str,
)
def test_each_option_is_near_float_and_nearer_the_reference(images, texts, options):
    for case in (images, texts):
        result = case.run(**options)
        assert 1e-4 < relative_error(result, case.exact) < 0.05
        assert relative_error(result, case.run(backend="reference", **options)) < 0.004


@pytest.mark.parametrize("activations", ["static", "dynamic"])
def test_a_product_of_which_one_row_is_read_stays_in_integers(activations):
    nodes = [node("MatMul", "x w", "a"), node("MatMul", "x v", "b")]
    nodes += [node("Gather", "a first", "row", axis=1), node("Add", "row b", "y")]
    constants = {"w": weights(64, 64), "v": weights(64, 64, seed=1), "first": [0]}
    model = make_model(nodes, {"x": random(1, 5, 64)}, "y", constants)
    case = Case(model, lambda seed: {"x": random(1, 5, 64, seed=seed)})
    layers = case.compile(activations=activations).layers
    types = [layer.type for layer in layers if layer.kernel == MATMUL]
    assert sorted(types) == ["float32[1, 1, 64]", "float32[1, 5, 64]"]
    assert case.error(activations=activations) < 0.03


def test_layers_in_branches_take_dynamic_activations_and_narrow_weights():
    def branch(op_type, y):
        return make_graph([node(op_type, ["x", op_type], y)], {}, y)

    choice = node(
        "If", "c", "y", then_branch=branch("MatMul", "a"), else_branch=branch("Conv", "b")
    )
    constants = {"MatMul": weights(64, 64), "Conv": weights(8, 8, 1)}
    x = random(1, 8, 64)
    model = make_model([choice], {"c": np.array(True), "x": x}, "y", constants)
    for condition in (True, False):
        case = Case(model, lambda _, c=condition: {"c": np.array(c), "x": x})
        assert 1e-4 < case.error(weights="int8") < 0.03
    with pytest.raises(tk.Error, match="profiles do not cover loops and branches"):
        case.compile(assert_all_quantized=True)


def test_weights_on_the_left_are_reported():
    model = make_model([node("MatMul", "w x", "y")], {"x": random(8, 8)}, "y", {"w": weights(8, 8)})
    with pytest.raises(tk.Error, match="its weights are its first operand"):
        tk.compile(model, quantize=Options(activations="dynamic", assert_all_quantized=True))


def conv_chain(channels, activation):
    nodes = [node("Conv", "x w", "a", pads=[1] * 4), node(activation, "a", "b")]
    nodes.append(node("Conv", "b w", "y"))
    x = random(1, channels, 48, 48)
    model = make_model(nodes, {"x": x}, "y", {"w": weights(channels, channels, 3, 3) * 4})
    return Case(model, lambda seed: {"x": random(*x.shape, seed=seed)})


def test_narrow_layers_stay_in_float_unless_all_must_be_quantized():
    case = conv_chain(2, "Relu")
    assert CONV not in case.kernels()
    assert case.error() < 1e-5
    assert case.kernels(assert_all_quantized=True).count(CONV) == 2


@pytest.mark.parametrize("activation", ["HardSwish", "Gelu"])
def test_a_smooth_activation_between_convolutions_is_a_table(activation):
    case = conv_chain(16, activation)
    assert case.kernels() == ["transpose", "quantize", CONV, CONV, "transpose"]
    assert [layer.kernel for layer in case.compile(backend="reference").layers].count(
        "quantize"
    ) == 3
    assert case.error() < 0.05


def test_a_u_net_stays_in_bytes_from_its_first_layer_to_its_last():
    nodes = [
        node("Conv", "x w1", "a", pads=[1] * 4),
        node("Relu", "a", "skip"),
        node("MaxPool", "skip", "p", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "p w2", "c", pads=[1] * 4),
        node("ConvTranspose", "c w3 b", "t", strides=[2, 2]),
        node("Relu", "t", "up"),
        node("Concat", "skip up", "j", axis=1),
        node("Conv", "j w4", "y", pads=[1] * 4),
    ]
    shapes = [(32, 3, 3, 3), (32, 32, 3, 3), (32, 32, 2, 2), (32, 64, 3, 3)]
    constants = {f"w{i}": weights(*shape, seed=i) for i, shape in enumerate(shapes, 1)}
    feeds = {"x": random(1, 3, 16, 16)}
    model = make_model(nodes, feeds, "y", constants | {"b": random(32)})
    package = tk.compile(model, profile=tk.profile(model, [feeds]))
    assert [layer.kernel for layer in package.layers].count(CONV) == 4
    in_float = [layer.kernel for layer in package.layers if "float" in layer.type]
    assert in_float == [CONV, "transpose"]
    found, expected = tk.Runner(package).run(feeds)["y"], run(model, feeds)["y"]
    assert np.linalg.norm(found - expected) < 0.04 * np.linalg.norm(expected)


def test_a_float16_model_is_quantized():
    nodes = [node("Conv", "x w", "c"), node("Flatten", "c", "f"), node("MatMul", "f m", "y")]
    constants = {"w": np.float16(weights(32, 32, 3, 3)), "m": np.float16(weights(128, 40))}
    feeds = {"x": random(2, 32, 4, 4, dtype=np.float16)}
    model = make_model(nodes, feeds, "y", constants)
    package = tk.compile(model, profile=tk.profile(model, [feeds]))
    assert {CONV, MATMUL} <= {layer.kernel for layer in package.layers}
    found = tk.Runner(package).run(feeds)["y"]
    np.testing.assert_allclose(found, run(model, feeds)["y"], atol=0.05, strict=True)


def test_int16_is_far_more_accurate(images, texts):
    for case in (images, texts):
        assert 0 < case.error(precision="int16", calibration="min_max") < case.error() / 10


def test_bias_correction_removes_the_mean_error():
    model = make_model(
        [node("MatMul", "x w", "y")], {"x": ("float32", [256, 64])}, "y", {"w": weights(64, 64)}
    )
    case = Case(model, lambda seed: {"x": random(256, 64, low=3, high=4, seed=seed)})
    assert case.error() < case.error(correct_bias=False) / 3


def test_a_bias_survives_weights_that_are_zero():
    constants = {"w": weights(8, 3) * np.float32([1, 1e-12, 0]), "b": np.float32([1, 2, 3])}
    model = make_model([node("Gemm", "x w b", "y")], {"x": ("float32", [4, 8])}, "y", constants)
    case = Case(model, lambda seed: {"x": random(4, 8, seed=seed)})
    np.testing.assert_allclose(case.run()[:, 1:], [[2, 3]] * 4, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "error", "size"),
    [
        ({"weights": "float16"}, 0.001, 0.6),
        ({"weights": "bfloat16"}, 0.01, 0.6),
        ({"weights": "int8", "tables": "uint8"}, 0.02, 0.4),
        ({"weights": "int4", "tables": "uint4"}, 0.2, 0.4),
    ],
    ids=str,
)
def test_narrow_weights_need_no_profile_and_stay_narrow(
    images, texts, tmp_path, options, error, size
):
    for case in (images, texts):
        result = case.run(profiled=False, **options)
        assert 0 < relative_error(result, case.exact) < error
        reference = case.run(profiled=False, backend="reference", **options)
        assert relative_error(result, reference) < 1e-5
    narrow = saved_size(texts.compile(profiled=False, **options), tmp_path)
    assert narrow < size * texts.model.ByteSize()


@pytest.mark.parametrize(("tables", "steps"), [("uint8", 255), ("uint4", 15)])
def test_each_row_of_a_table_has_its_own_scale_and_offset(tables, steps):
    table = np.float32([[-1, 0.3, 0.71, 2], [5, 5, 5, 5], [100, 101.1, 130, 104.9]])
    feeds = {"ids": np.int64([2, 0, 1, -1])}
    model = make_model([node("Gather", "table ids", "y")], feeds, "y", {"table": table})
    low = table.min(axis=1, keepdims=True)
    scale = np.float32([[3 / steps], [1], [30 / steps]])
    expected = np.round((table - low) / scale) * scale + low
    actual = run(model, feeds, quantize=Options(tables=tables))["y"]
    np.testing.assert_allclose(actual, expected[feeds["ids"]], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "convolutions", "products"),
    [
        ({"float_layers": ["dense"]}, 4, 1),
        ({"float_kinds": ["Conv"]}, 0, 1),
        ({"float_kinds": ["Convolution"]}, 0, 1),
        ({"float_kinds": ["FullyConnected", "Div"]}, 5, 0),
    ],
)
def test_layers_stay_in_float_by_name_or_kind(images, options, convolutions, products):
    kernels = images.kernels(assert_all_quantized=True, **options)
    assert (kernels.count(CONV), kernels.count(MATMUL)) == (convolutions, products)


def test_float_layers_read_floats_and_get_no_winograd_weights(images, tmp_path):
    assert images.error(float_kinds=["Conv", "Gemm"]) < 1e-5
    grown = saved_size(images.compile(float_layers=["dense"]), tmp_path)
    assert grown - saved_size(images.compile(), tmp_path) < 4 * 32 * 32 * 9


def test_layers_are_listed_with_reasons(images):
    options = Options(float_layers=["main"])
    layers = tk.quantizable_layers(images.model, profile=images.profile, quantize=options)
    assert layers[0] == tk.QuantizableLayer(
        name="stem", kind="Conv", weight_count=32 * 27, reason=""
    )
    assert [(layer.name, layer.reason) for layer in layers[3:]] == [
        ("main", "it is in float_layers"),
        ("shortcut", ""),
        ("head", ""),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"float_layers": ["stme"]}, "'stme' .* no layer of that name"),
        ({"float_kinds": ["Convolve"]}, "'Convolve' .* neither an ONNX operator"),
        ({"precision": "int32"}, "'precision' must be int8 or int16, not int32"),
        ({"weights": "half"}, "'weights' must be the name of an element type, not 'half'"),
        ({"schema": "affine"}, "'schema' must be one of asymmetric, "),
        ({"weights": "int4", "block_size": 0}, "'block_size' cannot be 0"),
        ({"block_size": 16}, "'block_size' has no effect without int4 weights"),
        ({"profiled": False, "weights": "float16", "per_channel": False}, "'per_channel' has no"),
        ({"profiled": False, "float_layers": ["stem"]}, "nothing is to be quantized"),
        ({"percentile": float("nan")}, "'percentile' must be"),
        ({"percentile": 0.999}, "'percentile' must be above 50"),
        ({"percentile": 99}, "'percentile' has no effect unless 'calibration' is"),
        ({"profiled": False, "schema": "symmetric"}, "'schema' has no effect"),
        ({"profiled": False, "activations": "static"}, "need a profile"),
        (
            {"profiled": False, "activations": "dynamic", "assert_all_quantized": True},
            r"node 'stem' \(Conv\): there is no profile",
        ),
    ],
    ids=str,
)
def test_bad_options_are_refused(images, options, message):
    with pytest.raises(tk.Error, match=message):
        images.compile(**options)


def test_a_tensor_with_no_entry_is_reported(images, tmp_path):
    file = tmp_path / "profile.yaml"
    images.profile.save(file)
    text = file.read_text()
    assert text.count('"d"') == 1
    file.write_text(text.replace('"d"', '"other"'))
    with pytest.raises(tk.Error, match=r"node 'dense' \(Conv\): .* no entry for its input 'd'"):
        tk.compile(images.model, profile=file)
    tk.compile(images.model, profile=file, quantize=Options(float_layers=["dense"]))


def test_a_profile_for_another_model_is_refused(images, texts):
    with pytest.raises(tk.Error, match="another model"):
        tk.compile(images.model, profile=texts.profile)


def test_replaceable_weights_are_refused_unless_they_stay_in_float(images, texts):
    with pytest.raises(tk.Error, match=r"node 'dense' \(Conv\): its weights are replaceable"):
        tk.compile(images.model, profile=images.profile, replaceable=["w3"])
    with pytest.raises(tk.Error, match=r"node 'embed' .* is replaceable"):
        tk.compile(texts.model, quantize=Options(tables="uint8"), replaceable=["table"])
    options = Options(float_layers=["dense"])
    package = tk.compile(images.model, profile=images.profile, quantize=options, replaceable=["w3"])
    assert relative_error(tk.Runner(package).run(images.feeds)["y"], images.exact) < 0.05


def test_training_is_refused(images):
    with pytest.raises(tk.Error, match="trains or gives gradients cannot be quantized"):
        tk.compile(images.model, profile=images.profile, gradients=tk.Gradients("y", ["x"]))


def test_float16_refuses_a_weight_that_it_cannot_hold():
    model = make_model(
        [node("MatMul", "x w", "y")], {"x": random(1, 2)}, "y", {"w": np.eye(2, dtype="f") * 1e5}
    )
    with pytest.raises(tk.Error, match=r"node 'y' .* float16 cannot hold the weight 100000"):
        tk.compile(model, quantize=Options(weights="float16"))


def test_every_instruction_set_gives_the_same_bits(images, tmp_path):
    images.compile().save(tmp_path / "m.kiln")
    np.save(tmp_path / "x.npy", images.feeds["x"])
    script = (
        "import numpy, tensorkiln\n"
        "print(tensorkiln.Runner('m.kiln').run({'x': numpy.load('x.npy')})['y'].tobytes().hex())"
    )
    results = set()
    for name in (
        "scalar",
        "sse4",
        "avx2",
        "avx2-zen",
        "avx2-vnni",
        "avx512",
        "avx512-vnni",
        "amx",
        "neon",
    ):
        environment = os.environ | {"KILN_CPU": name}
        command = [sys.executable, "-c", script]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0 or "KILN_CPU" in done.stderr
        results.add(done.stdout.strip())
    assert results - {""} == {images.run().tobytes().hex()}
