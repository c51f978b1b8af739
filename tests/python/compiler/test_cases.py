"""The models in tests/cases, against their stored answers."""

from pathlib import Path

import harness
import onnx
import pytest
import tensorkiln as tk
from harness import assert_same, run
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
    for backend in harness.checked_backends:
        # A GPU has no branches, so it too may need the model compiled for the feeds.
        if (data.parent / "specialize").exists() or backend not in harness.BACKENDS:
            outputs = tk.InferenceSession(model, backend=backend).run(list(expected), feeds)
        else:
            results = run(onnx.load(model), feeds, backend)
            outputs = [results[name] for name in expected]
        assert_same(outputs, list(expected.values()), label=backend)


def test_every_model_has_data():
    assert DATA_SETS
    assert {data.parent for data in DATA_SETS} == {m.parent for m in CASES.glob("*/model.onnx")}
