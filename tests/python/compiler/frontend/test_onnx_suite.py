"""The conformance cases that ship in the `onnx` package, on both backends."""

from pathlib import Path

import onnx
import pytest
from harness import BACKENDS
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner as SuiteRunner
from tensorkiln import Error, onnx_backend

KINDS = ("node", "simple", "pytorch-converted", "pytorch-operator")
CASES = sorted(
    (case for kind in KINDS for case in load_model_tests(kind=kind)), key=lambda case: case.name
)

RANDOM_STREAM = pytest.mark.xfail(
    reason="the stored answer comes from NumPy's random stream, which ONNX does not specify",
    raises=AssertionError,
    strict=True,
)
IMAGE_DECODER = pytest.mark.xfail(reason="ImageDecoder is unsupported", raises=Error, strict=True)

CORNERS = pytest.mark.xfail(
    reason="the answer aligns corners with a fractional size, unlike PyTorch and ONNX Runtime",
    raises=AssertionError,
    strict=True,
)

EXPECTED_FAILURES = {
    "test_resize_downsample_scales_cubic_align_corners": CORNERS,
    "test_resize_downsample_scales_linear_align_corners": CORNERS,
    "test_bernoulli": RANDOM_STREAM,
    "test_bernoulli_double": RANDOM_STREAM,
    "test_bernoulli_double_expanded": RANDOM_STREAM,
    "test_bernoulli_expanded": RANDOM_STREAM,
    "test_bernoulli_seed": RANDOM_STREAM,
    "test_bernoulli_seed_expanded": RANDOM_STREAM,
    "test_training_dropout": RANDOM_STREAM,
    "test_training_dropout_default": RANDOM_STREAM,
    "test_training_dropout_default_mask": RANDOM_STREAM,
    "test_training_dropout_mask": RANDOM_STREAM,
    "test_image_decoder_decode_bmp_rgb": IMAGE_DECODER,
    "test_image_decoder_decode_jpeg2k_rgb": IMAGE_DECODER,
    "test_image_decoder_decode_jpeg_bgr": IMAGE_DECODER,
    "test_image_decoder_decode_jpeg_grayscale": IMAGE_DECODER,
    "test_image_decoder_decode_jpeg_rgb": IMAGE_DECODER,
    "test_image_decoder_decode_png_rgb": IMAGE_DECODER,
    "test_image_decoder_decode_pnm_rgb": IMAGE_DECODER,
    "test_image_decoder_decode_tiff_rgb": IMAGE_DECODER,
    "test_image_decoder_decode_webp_rgb": IMAGE_DECODER,
}


def load_value(path, type_):
    data = path.read_bytes()
    if type_.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if type_.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


def load_values(folder, role, declared):
    count = len(list(folder.glob(f"{role}_*.pb")))
    return [load_value(folder / f"{role}_{i}.pb", declared[i].type) for i in range(count)]


def seed_random_nodes(model):
    """Unseeded, a Bernoulli case would now and then match its ten stored bits by chance."""
    for node in model.graph.node:
        is_seeded = any(attribute.name == "seed" for attribute in node.attribute)
        if node.op_type in ("Bernoulli", "RandomUniformLike") and not is_seeded:
            node.attribute.append(onnx.helper.make_attribute("seed", 0.0))


def assert_similar(actual, expected, case):
    """The suite's own comparison, for each array. It does not check a sequence's length itself."""
    if isinstance(expected, list):
        assert isinstance(actual, list)
        assert len(actual) == len(expected)
        for got, wanted in zip(actual, expected, strict=True):
            assert_similar(got, wanted, case)
    elif expected is None:
        assert actual is None
    else:
        SuiteRunner.assert_similar_outputs([expected], [actual], rtol=case.rtol, atol=case.atol)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "case",
    [
        pytest.param(c, id=c.name.removeprefix("test_"), marks=EXPECTED_FAILURES.get(c.name, ()))
        for c in CASES
    ],
)
def test_case(case, backend, record_property):
    folder = Path(case.model_dir)
    model = onnx.load(folder / "model.onnx")
    seed_random_nodes(model)
    prepared = onnx_backend.prepare(model, backend=backend, threads=1)
    data_sets = sorted(folder.glob("test_data_set_*"))
    assert data_sets
    for data in data_sets:
        outputs = prepared.run(load_values(data, "input", model.graph.input))
        assert_similar(list(outputs), load_values(data, "output", model.graph.output), case)
    record_property("suite_backend", backend)
    record_property("specialized", prepared.specialized)


def test_every_case_was_found():
    assert len(CASES) == 1905
    assert EXPECTED_FAILURES.keys() <= {case.name for case in CASES}
