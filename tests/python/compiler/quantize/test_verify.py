"""What `kiln verify` says of a model in a lower precision."""

import re
import subprocess

import numpy as np
import onnx
import pytest
import tensorkiln as tk
from harness import const, random
from sheet import Sheet, conv, weights


def picture(seed):
    return random(1, 3, 16, 16, low=0, seed=seed)


@pytest.fixture
def verify(kiln):
    """On a network whose fourth convolution reads one channel that dwarfs the others."""
    add = Sheet()
    x = add("Relu", conv(add, picture(0), 32, 3, 3, 3, pads=[1] * 4))
    for layer in range(6):
        gains = np.ones((32, 1, 1), np.float32)
        gains[0] = 30 if layer == 2 else 1
        filter_ = const(weights(32, 32, 3, 3, seed=layer).value * 2 / gains)
        x = add("Mul", add("Abs", x), const(gains))
        x = add("Conv", x, filter_, pads=[1] * 4, name=f"layer{layer}")
    onnx.save(add.model(), "model.onnx")
    for name, scale in (("good", 1), ("bytes", 255), ("faint", 0.1)):
        feeds = [{"x0": picture(seed) * scale} for seed in range(1, 5)]
        tk.profile("model.onnx", feeds).save(f"{name}.yaml")
    np.save("x.npy", picture(0))
    return lambda *flags, status=0: kiln("verify", "model.onnx", *flags, status=status)


def error_in(report):
    return float(re.search(r"Error against float\n\S+ +(\S+)", report)[1])


def test_a_good_model_passes_and_its_worst_layer_is_named(verify):
    report = verify("--profile", "good.yaml", "--input", "x.npy")
    assert "tensors agree with the reference" in report
    assert re.search(r"Error alone\nlayer2 +Conv", report)
    assert report.endswith("within the budget of 0.15.\n")
    floats, integers = (
        next(
            iter(
                tk.Runner(tk.compile("model.onnx", profile=profile))
                .run({"x0": picture(0)})
                .values()
            )
        )
        for profile in (None, "good.yaml")
    )
    assert error_in(report) == pytest.approx(
        np.linalg.norm(integers - floats) / np.linalg.norm(floats), 1e-2
    )


def failure(build_folder, *flags):
    command = [build_folder / "bin" / "kiln", "verify", "model.onnx", "--input", "x.npy", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "Error against float" in result.stdout
    return result.stderr


@pytest.mark.parametrize("profile", ["bytes.yaml", "faint.yaml"])
@pytest.mark.usefixtures("verify")
def test_a_profile_at_the_wrong_scale_fails_with_a_hint(build_folder, profile):
    assert "input 'x0' lies far from the profile's range" in failure(
        build_folder, "--profile", profile
    )


@pytest.mark.usefixtures("verify")
def test_the_budget_can_be_set(build_folder):
    message = failure(build_folder, "--profile", "good.yaml", "--max-error", "0.001")
    assert "the budget is 0.001" in message
    assert "far from" not in message


@pytest.mark.parametrize("profile", ["good.yaml", "bytes.yaml"])
def test_inputs_that_are_made_up_follow_the_profile(verify, profile):
    assert "the inputs were made up" in verify("--profile", profile)


@pytest.mark.parametrize(
    ("flags", "budget"),
    [
        (("--compute-type", "bfloat16"), 0.1),
        (("--weight-type", "float16"), 0.02),
        (("--weight-type", "int8"), 0.15),
    ],
)
def test_the_default_budget_suits_the_precision(verify, flags, budget):
    report = verify(*flags, "--input", "x.npy")
    assert 0 < error_in(report) < budget
    assert f"budget of {budget}." in report


def test_a_float_model_has_no_budget(verify):
    assert "budget" not in verify()
    assert "needs quantization options or a compute type" in verify("--max-error", 1, status=1)
