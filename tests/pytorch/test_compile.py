"""`compile` takes models straight from PyTorch. `make test-clients` runs these."""

import numpy as np
import pytest
import tensorkiln as tk
import torch


class Scorer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 3)

    def forward(self, x, shift):
        return self.layer(x).softmax(-1) + shift


MODULE = Scorer().eval()
EXAMPLE = (torch.randn(4, 8), torch.randn(3))
BATCH = {"x": {0: torch.export.Dim("batch")}, "shift": None}


def check(package, batch):
    x, shift = torch.randn(batch, 8), torch.randn(3)
    (y,) = tk.Runner(package).run({"x": x, "shift": shift}).values()
    np.testing.assert_allclose(y, MODULE(x, shift).detach(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("example", [EXAMPLE, {"x": EXAMPLE[0], "shift": EXAMPLE[1]}])
def test_a_module_with_a_dynamic_batch(example):
    check(tk.compile(MODULE, example_inputs=example, dynamic_shapes=BATCH), 7)


def test_one_tensor_is_one_argument():
    assert tk.compile(MODULE.layer, example_inputs=EXAMPLE[0]).inputs[0].shape == (4, 8)


def test_programs_that_are_exported_already():
    program = torch.export.export(MODULE, EXAMPLE, dynamic_shapes=BATCH)
    check(tk.compile(program), 7)
    check(tk.compile(torch.onnx.export(MODULE, EXAMPLE, dynamo=True)), 4)
    with pytest.raises(tk.Error, match="do not apply"):
        tk.compile(program, example_inputs=EXAMPLE)


def test_a_module_needs_an_example():
    with pytest.raises(tk.Error, match="needs example_inputs"):
        tk.compile(MODULE)
