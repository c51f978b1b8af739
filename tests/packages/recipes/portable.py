"""The portable kernels, with each value of their enums."""

import numpy as np
import tensorkiln as tk
from harness import const, make_graph, node, random
from onnx import TensorProto, helper
from sheet import Sheet

ML = {"domain": "ai.onnx.ml"}
MICROSOFT = {"domain": "com.microsoft"}
FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64

UNARY = """Neg Abs Sign Floor Ceil Round Exp Elu Sin Cos Tan Atan Sinh Cosh Tanh Asinh Erf Sigmoid
    Softplus Swish HardSwish Gelu LeakyRelu"""


def _integers(*shape, low=0, high=3, dtype=np.int64, seed=0):
    return random(*shape, dtype=dtype, low=low, high=high, seed=seed)


def _elementwise():
    add = Sheet(opset=24)
    x, y = add.input(random(2, 6, low=-4, high=4)), add.input(random(6, low=0.3, high=0.9))
    for op_type in UNARY.split():
        add(op_type, x)
    add("Gelu", x, approximate="tanh")
    for op_type in ("Sqrt", "Log", "Asin", "Acos", "Atanh"):
        add(op_type, y)
    add("Acosh", random(6, low=1, high=3))
    add("IsNaN", np.float32([1, np.nan]))
    add("Pow", y, x)
    for op_type in ("Add", "Sub", "Mul", "Div", "Max", "Min"):
        add(op_type, x, y)
    i, j = add.input(np.int32([-7, 7, 3, 2])), add.input(np.int32([3, -3, 3, 5]))
    for op_type in ("Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal", "Less", "LessOrEqual"):
        add(op_type, i, j)
    add("Mod", i, j, fmod=1)
    add("BitwiseNot", i)
    for direction in ("LEFT", "RIGHT"):
        add("BitShift", np.uint8([5, 48]), np.uint8([1, 2]), direction=direction)
    add("Where", add("Less", x, y), x, y)
    return add


def elementwise(store):
    for backend in ("reference", "cpu", "opencl"):
        store(f"elementwise-{backend}", _elementwise(), backend=backend)


def element_types(store):
    add = Sheet(opset=26)
    x = add.input(np.float32([0.3, 1.7, 3.3, 6.1, 11.9, 100.3, 257.3, 1000.1, 70001.2, -1.2]))
    for name, code in TensorProto.DataType.items():
        if name not in ("UNDEFINED", "COMPLEX64", "COMPLEX128") and code <= TensorProto.INT2:
            add("Cast", add("Cast", x, to=code), to=FLOAT)
    for mode in ("down", "nearest"):
        add("Cast", add("Cast", x, to=TensorProto.FLOAT8E8M0, round_mode=mode), to=FLOAT)
    add("Cast", add("Cast", x, to=TensorProto.FLOAT8E5M2, saturate=0), to=FLOAT)
    add("BitCast", x, to=TensorProto.INT32)
    for dtype in (np.complex64, np.complex128):
        add("Transpose", (random(2, 3) * (1 + 2j)).astype(dtype))
    store("element-types", add, backend="reference")


def movement(store):
    add = Sheet(dynamic=True)
    x = add.input(random(3, 4))
    add("Transpose", x)
    add("Expand", random(3, 1), const([2, 3, 4]))
    add("Tile", x, const([2, 1]))
    add("Slice", x, const([-1, 1]), const([0, 3]), const([0, 1]), const([-1, 1]))
    add("Slice", x, np.int64([-3]), np.int64([3]), const([1]))
    add("Concat", x, random(2, 4), axis=0)
    add("Add", x, random(3, 1))
    for mode in ("constant", "edge", "reflect", "wrap"):
        add("Pad", x, const([1, 2, 0, 1]), const(7, np.float32), mode=mode)
    add("Gather", x, np.int64([2, -1]), axis=1)
    add("GatherElements", x, _integers(3, 2), axis=1)
    add("GatherND", x, const(_integers(3, 1)), batch_dims=1)
    for reduction in ("none", "add", "mul", "max", "min"):
        add("ScatterElements", x, np.int64([[0, 2, 1, 1]]), random(1, 4), reduction=reduction)
    add("ScatterND", x, const([[2]]), random(1, 4), reduction="add")
    add("NonZero", _integers(3, 4, high=2))
    add("ArgMin", _integers(3, 6), axis=1, select_last_index=1)
    add("TopK", x, const([2]), outputs=2, largest=0)
    add("Unique", _integers(9), outputs=4, sorted=0)
    add("Shape", x)
    add("Range", const(0), add("Size", x), const(1))
    add("LayerNormalization", x, random(3, 4))
    store("movement", add, backend="reference")


def arithmetic(store):
    add = Sheet(opset=27)
    x = add.input(random(3, 4))
    for op_type in ("ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"):
        add(op_type, x, const([1]))
    add("CumSum", x, const(1), exclusive=1, reverse=1)
    add("CumProd", x, const(0))
    add("Det", random(2, 3, 3))
    add("MatMul", x, random(2, 4, 2))
    add("DFT", add("DFT", random(2, 8, 1), onesided=1), inverse=1)
    for metric in ("cityblock", "euclidean", "sqeuclidean"):
        add("CDist", x, random(2, 4), metric=metric, **MICROSOFT)
    scale, zero = const([0.01, 0.02, 0.03, 0.04], np.float32), const([0, 1, 2, 3], np.int8)
    add("DequantizeLinear", add("QuantizeLinear", x, scale, zero), scale, zero)
    add("QuantizeLinear", x, const(random(3, 2, low=0.01, high=0.02)), block_size=2)
    for op_type in ("RandomUniformLike", "RandomNormalLike"):
        add(op_type, x, seed=3.0)
    add("Multinomial", x, sample_size=5, seed=3.0)
    for phase in ("instant", "begin", "end"):
        add("Trace", x, label="note", phase=phase, domain="ai.kiln")
    q, k, v, decay = (random(1, 3, 4, seed=seed) for seed in range(4))
    add("LinearAttention", q, k, v, None, decay, random(1, 3, 2), q_num_heads=2, kv_num_heads=2)
    store("arithmetic", add, backend="reference")


def images(store):
    add = Sheet()
    x = add.input(random(1, 2, 5, 6))
    window = {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1], "strides": [2, 1]}
    add("Conv", x, random(4, 1, 2, 3), group=2, dilations=[1, 2], **window)
    add("MaxPool", x, outputs=2, ceil_mode=1, storage_order=1, **window)
    add("LpPool", x, **window)
    for counts in (0, 1):
        add("AveragePool", x, count_include_pad=counts, **window)
    add("Col2Im", random(1, 4, 6), const([3, 4]), const([2, 2]))
    scales, sizes = const([1, 1, 1, 1.7], np.float32), const([1, 2, 3, 9])
    for mapping in ("half_pixel", "half_pixel_symmetric", "asymmetric", "tf_half_pixel_for_nn"):
        add("Resize", x, None, scales, mode="linear", coordinate_transformation_mode=mapping)
    for mapping in ("align_corners", "pytorch_half_pixel"):
        mapped = {"coordinate_transformation_mode": mapping}
        add("Resize", x, None, None, const([1, 2, 1, 9]), mode="cubic", **mapped)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 5.0}
    add("Resize", x, const([0, 0, 0.2, 0.1, 1, 1, 1.3, 0.8], np.float32), None, sizes, **crop)
    add("Resize", x, None, None, sizes, mode="cubic", antialias=1, exclude_outside=1)
    for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"):
        add("Resize", x, None, None, const([1, 2, 5, 3]), nearest_mode=rounding)
    add("Upsample", x, const([1, 1, 0.6, 1.5], np.float32))
    grid = add.input(random(1, 2, 4, 2, low=-1.6, high=1.6))
    for padding, corners in (("zeros", 0), ("border", 0), ("reflection", 0), ("reflection", 1)):
        add("GridSample", x, grid, padding_mode=padding, align_corners=corners)
    bins = {"output_height": 2, "output_width": 2}
    for mode in ("avg", "max"):
        add("RoiAlign", x, np.float32([[0.5, 1, 4, 3.5]]), np.int64([0]), mode=mode, **bins)
    add("MaxRoiPool", x, np.float32([[0, 1, 1, 4, 3]]), pooled_shape=[2, 2])
    boxes, limits = random(1, 8, 4, low=0.3), (const([4]), const([0.3], np.float32))
    add("NonMaxSuppression", boxes, random(1, 2, 8), *limits, center_point_box=1)
    store("images", add, backend="reference")


def recurrent(store):
    add = Sheet()
    x = add.input(random(3, 2, 2, low=-2, high=2))
    names = """Sigmoid Tanh Relu Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Elu
        Softsign Softplus"""
    weights = [add.input(random(1, 3, size)) for size in (2, 3)]
    for name in names.split():
        add("RNN", x, *weights, activations=[name], activation_alpha=[0.4], activation_beta=[0.3])
    lengths = np.int32([3, 2])
    gru = (random(1, 9, 2), random(1, 9, 3), random(1, 18), lengths)
    add("GRU", x, *gru, linear_before_reset=1, direction="reverse", clip=0.9)
    lstm = (random(1, 12, 2), random(1, 12, 3), random(1, 24), lengths, None, None, random(1, 9))
    add("LSTM", x, *lstm, outputs=3, input_forget=1)
    store("recurrent", add, backend="reference")


def _body(nodes, inputs, outputs):
    return make_graph(nodes, dict.fromkeys(inputs.split()), outputs)


def containers(store):
    add = Sheet()
    x, place = add.input(random(3, 2)), add.input(np.array(1))
    given = add.input([random(2, 2), random(1, 2)])
    made = add("SequenceInsert", add("SequenceConstruct", x, x), random(1, 2), place)
    add("SequenceErase", made, place)
    add("SequenceAt", given, place)
    add("SequenceLength", given)
    add("ConcatFromSequence", given, axis=0)
    add("SplitToSequence", x, keepdims=0)
    add("SequenceMap", given, body=_body([node("Neg", "item", "negated")], "item", "negated"))
    tensor = helper.make_tensor_type_proto(FLOAT, [2])
    optional = add.input(random(2), helper.make_optional_type_proto(tensor))
    add("OptionalHasElement", optional)
    add("OptionalGetElement", optional)
    add("Optional", x)
    add("Optional", type=tensor)
    flag, doubled = add.input(np.array(True)), node("Concat", [x, x], "doubled", axis=0)
    first = _body([doubled], "", "doubled")
    add("If", flag, then_branch=first, else_branch=_body([node("Neg", [x], "b")], "", "b"))
    broken = _body([node("MatMul", [x, x], "square")], "", "square")
    add("If", flag, then_branch=first, else_branch=broken)
    steps = [node("Add", ["sum", x], "next"), node("Neg", "sum", "each")]
    add("Loop", np.array(3), flag, x, outputs=2, body=_body(steps, "i go sum", "go next each"))
    store("containers", add, backend="reference")


def tabular(store):
    add = Sheet()
    x = add.input(random(6, 2))
    add("LabelEncoder", np.int64([5, 7, 9]), keys_int64s=[9, 5], values_floats=[0.5, 2.0], **ML)
    add("ZipMap", x, classlabels_int64s=[4, 8], **ML)
    map_type = helper.make_map_type_proto(INT64, helper.make_tensor_type_proto(FLOAT, []))
    mapping = add.input({3: 1.5, 1: 2.5}, map_type)
    add("DictVectorizer", mapping, int64_vocabulary=[1, 2, 3], **ML)
    add("CastMap", mapping, **ML)
    machine = {"coefficients": random(6).tolist(), "support_vectors": random(6, seed=1).tolist()}
    machine |= {"rho": [0.1, 0.2, 0.3], "prob_a": [-1.0, -2.0, -3.0], "prob_b": [0.1, 0.0, 0.2]}
    classes = {"classlabels_ints": [0, 1, 2], "vectors_per_class": [1, 1, 1]}
    add("SVMClassifier", x, outputs=2, **classes, **machine, **ML)
    # Three stumps, which test <=, < and equality.
    stumps = {
        "nodes_treeids": [0, 0, 0, 1, 1, 1, 2, 2, 2],
        "nodes_nodeids": [0, 1, 2] * 3,
        "nodes_featureids": [0] * 9,
        "nodes_modes": [m for t in ("LEQ", "LT", "EQ") for m in (f"BRANCH_{t}", "LEAF", "LEAF")],
        "nodes_values": [1.0] * 9,
        "nodes_truenodeids": [1, 0, 0] * 3,
        "nodes_falsenodeids": [2, 0, 0] * 3,
        "target_treeids": [0, 0, 1, 1, 2, 2],
        "target_nodeids": [1, 2] * 3,
        "target_ids": [0] * 6,
        "target_weights": [1.0, 2.0, 4.0, 8.0, 16.0, 32.0],
    }
    features = add.input(np.float32([[0], [1], [2]]))
    for function in ("SUM", "MIN", "MAX"):
        add("TreeEnsembleRegressor", features, aggregate_function=function, **stumps, **ML)
    store("tabular", add, backend="reference")


def text(store):
    add = Sheet()
    words = add.input(np.array(["The cat", "sat", "on a mat"], object))
    add("StringConcat", words, words)
    add("StringNormalizer", words, stopwords=["SAT"], case_change_action="UPPER")
    add("StringSplit", words, outputs=2, maxsplit=1)
    add("RegexFullMatch", words, pattern=".at")
    add("Tokenizer", words, separators=[" "], mincharnum=2, mark=1, pad_value="#", **MICROSOFT)
    pool = {"pool_int64s": [1, 2, 1, 2], "ngram_counts": [0, 2], "ngram_indexes": [0, 1, 2]}
    lengths = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 1}
    add("TfIdfVectorizer", _integers(2, 9), mode="TF", **pool, **lengths)
    store("text", add, backend="reference")


def assumptions(store):
    add = Sheet(opset=18, dynamic=True)
    add("Inverse", random(2, 3, 3), **MICROSOFT)
    add("Squeeze", random(1, 3))
    add("Softmax", random(3, 2), axis=0)
    named = ("float32", ["n", 3])
    add("Add", add.input(random(2, 3), named), add.input(random(2, 3, seed=1), named))
    add("AveragePool", random(1, 1, 4), kernel_shape=[2], strides=[2], count_include_pad=1)
    package = tk.compile(add.model(), backend="reference")
    package.save(
        store.folder / "assumptions.0.kiln", weights_file=store.folder / "assumptions.1.kiln"
    )
    store.record("assumptions", add.feeds)


def metadata(store):
    add = Sheet()
    add("Neg", random(2))
    model = add.model()
    model.producer_name, model.domain, model.doc_string, model.model_version = "a", "b", "c", 4
    model.graph.name, model.graph.doc_string = "e", "f"
    model.metadata_props.add(key="alphabet", value="xyz")
    store("metadata", model, add.feeds)
