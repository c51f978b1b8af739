"""The models in tests/cases, against their stored answers."""

from pathlib import Path

import onnx
import pytest
import tensorkiln as tk
from harness import assert_same, check
from onnx import numpy_helper

CASES = Path(__file__).parents[2] / "cases"
DATA_SETS = sorted(CASES.glob("*/test_data_set_*"))


def stored(folder, role):
    tensors = (onnx.load_tensor(path) for path in folder.glob(f"{role}_*.pb"))
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


@pytest.mark.parametrize("data", DATA_SETS, ids=lambda data: str(data.relative_to(CASES)))
def test_case(data):
    expected = stored(data, "output")
    assert expected
    model, feeds = data.parent / "model.onnx", stored(data, "input")
    if (data.parent / "specialize").exists():
        outputs = tk.InferenceSession(model).run(list(expected), feeds)
        assert_same(outputs, list(expected.values()))
    else:
        check(onnx.load(model), feeds, expected)


def test_every_model_has_data():
    assert DATA_SETS
    assert {data.parent for data in DATA_SETS} == {m.parent for m in CASES.glob("*/model.onnx")}
