"""The operators of ai.onnx.ml, but for trees."""

import numpy as np
import pytest
from harness import assert_op_refused, check, check_op, const, make_model, node, random
from onnx import TensorProto, helper

ML = "ai.onnx.ml"
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]


def floats(count, seed=0, **bounds):
    return random(count, seed=seed, **bounds).tolist()


def check_ml(op_type, x, expected=None, **arguments):
    check_op(op_type, [x], expected, domain=ML, dynamic=True, **arguments)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
def test_linear_classifier(transform):
    model = {"coefficients": floats(12), "intercepts": floats(3), "post_transform": transform}
    check_ml("LinearClassifier", random(9, 4), outputs=2, classlabels_strings=list("abc"), **model)


def test_linear_classifier_with_one_score_for_two_classes():
    model = {"coefficients": floats(4), "intercepts": [0.1], "classlabels_ints": [5, 7]}
    check_ml("LinearClassifier", random(9, 4), outputs=2, **model)


def test_linear_regressor():
    x = random(5, 3, dtype="f")
    check_ml("LinearRegressor", x, coefficients=floats(6), intercepts=floats(2), targets=2)
    x = np.float32([[0.01], [0.3], [0.8]])
    check_ml("LinearRegressor", x, coefficients=[1.0], post_transform="PROBIT")


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("probabilities", [False, True])
def test_svm_classifier(kernel, classes, probabilities):
    counts = [2, 3, 1, 2][:classes]
    pairs = classes * (classes - 1) // 2
    model = {
        "kernel_type": kernel,
        "kernel_params": [0.5, 0.25, 3.0],
        "vectors_per_class": counts,
        "support_vectors": floats(sum(counts) * 5),
        "coefficients": floats(sum(counts) * (classes - 1)),
        "rho": floats(pairs, low=-0.1, high=0.1),
        "classlabels_ints": list(range(10, 10 + classes)),
    }
    if probabilities:
        model |= {"prob_a": floats(pairs, low=-3, high=-1), "prob_b": floats(pairs, seed=1)}
    check_ml("SVMClassifier", random(30, 5), outputs=2, **model)


@pytest.mark.parametrize("one_class", [0, 1])
def test_svm_regressor_on_features_far_from_zero(one_class):
    model = {"kernel_type": "RBF", "kernel_params": [0.5, 0.0, 0.0], "rho": [0.1], "n_supports": 4}
    model |= {"support_vectors": floats(12, low=999, high=1001), "coefficients": floats(4)}
    check_ml("SVMRegressor", random(9, 3, low=999, high=1001), one_class=one_class, **model)


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(norm):
    check_ml("Normalizer", np.float32([[-3, 1], [-1, -2], [0, 0]]), norm=norm)
    check_ml("Normalizer", np.int64([3, -4]), norm=norm)


def test_scaler_and_imputer():
    check_ml("Scaler", np.int64([[1, 2], [3, 4]]), offset=[1.0, 0.5], scale=[2.0, 3.0])
    x = np.float32([[np.nan, 1], [2, np.nan]])
    check_ml("Imputer", x, imputed_value_floats=[7.0, 8.0], replaced_value_float=np.nan)
    check_ml("Imputer", np.int64([[-1, 4]]), imputed_value_int64s=[9], replaced_value_int64=-1)


def test_encoders():
    words = np.array([["b", "?"], ["a", "b"]], object)
    check_ml("LabelEncoder", words, opset=1, classes_strings=["a", "b"], default_int64=9)
    check_ml("LabelEncoder", np.int64([1, 5, -1]), opset=1, classes_strings=["a", "b"])
    check_ml("CategoryMapper", words, cats_strings=["a", "b"], cats_int64s=[4, 2])
    check_ml("CategoryMapper", np.int64([2, 3]), cats_strings=["a", "b"], cats_int64s=[4, 2])
    check_ml("OneHotEncoder", words, cats_strings=["a", "b"])
    check_ml("OneHotEncoder", np.float32([4.5, 2, 0]), cats_int64s=[2, 4])


def test_float_keys_match_nan_and_either_zero_and_the_last_wins():
    table = {"keys_floats": [np.nan, 0.0, 0.1, 0.1], "values_int64s": [1, 2, 3, 4]}
    x = np.float32([-np.nan, -0.0, 0.1, 5])
    check_ml("LabelEncoder", x, np.int64([1, 2, 4, -1]), opset=4, **table)


def test_selecting_and_joining_features():
    check_op("ArrayFeatureExtractor", [random(5), const([[3], [0]])], domain=ML)
    inputs = [random(2, 3), random(2, 1), random(2, 4)]
    check_op("FeatureVectorizer", inputs, domain=ML, inputdimensions=[3, 2, 1], dynamic=True)


@pytest.mark.parametrize("rows", [0, 3])
def test_zip_map(rows):
    x = random(rows, 2)
    expected = [dict(zip("ab", row, strict=True)) for row in x.tolist()]
    check_ml("ZipMap", x, expected, classlabels_strings=["a", "b"])


def check_map(op_type, key_type, entries, expected, **attributes):
    values = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    inputs = {"x": helper.make_map_type_proto(key_type, values)}
    model = make_model([node(op_type, "x", "y", domain=ML, **attributes)], inputs, "y")
    check(model, {"x": entries}, expected)


def test_maps_become_rows():
    entries = {"c": 8.0, "a": 4.0, "unknown": 1.0}
    expected = np.float32([[4, 0, 8]])
    check_map(
        "DictVectorizer", TensorProto.STRING, entries, expected, string_vocabulary=list("abc")
    )
    entries = {3: 1.5, 0: 2.5}
    check_map("CastMap", TensorProto.INT64, entries, np.int64([[2, 1]]), cast_to="TO_INT64")
    expected = np.float32([[2.5, 0, 0, 1.5]])
    check_map("CastMap", TensorProto.INT64, entries, expected, map_form="SPARSE", max_map=4)


@pytest.mark.parametrize(
    ("op_type", "attributes", "message"),
    [
        ("OneHotEncoder", {"cats_int64s": [1], "zeros": 0}, "'2' is not a known category"),
        ("LabelEncoder", {"keys_strings": ["a"], "values_int64s": [1]}, "not of the input's type"),
        ("LabelEncoder", {"keys_floats": [1.0], "values_int64s": [1, 2]}, "1 keys, but 2 values"),
        ("LinearRegressor", {"coefficients": [1.0] * 3, "targets": 2}, "do not make 2 rows"),
        ("Scaler", {"offset": [1.0] * 3}, "offsets and of features"),
        ("ZipMap", {"classlabels_int64s": [1]}, "labels and of columns"),
    ],
)
def test_bad_models_and_inputs_are_refused(op_type, attributes, message):
    assert_op_refused(op_type, [np.float32([[1, 2]])], message, domain=ML, **attributes)
