"""The flags of `kiln compile` that quantize, in Kiln's spelling and in Glow's."""

import os
import pty
import subprocess
from pathlib import Path

import onnx
import pytest
import tensorkiln as tk
from profiled import convolutions, pictures


@pytest.fixture(autouse=True)
def files(kiln):
    onnx.save(convolutions(), "model.onnx")
    tk.profile("model.onnx", pictures(4)).save("p.yaml")


def compiled(profile="p.yaml", **options):
    tk.compile("model.onnx", profile=profile, quantize=tk.QuantizeOptions(**options)).save("a.kiln")
    return Path("a.kiln").read_bytes()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--schema symmetric-with-uint8", {"schema": "symmetric_with_uint8"}),
        (
            "-quantization-schema=symmetric_with_power2_scale",
            {"schema": "symmetric_with_power2_scale"},
        ),
        ("--quantization-precision Int16", {"precision": "int16"}),
        ("-quantization-precision-bias Int8", {"bias_precision": "int8"}),
        ("--quantization-calibration=KL", {"calibration": "kl"}),
        (
            "-quantization-calibration none -enable-channelwise -enable-rowwise",
            {"calibration": "min_max"},
        ),
        (
            "--calibration percentile --percentile 99",
            {"calibration": "percentile", "percentile": 99},
        ),
        ("-enable-channelwise=false", {"per_channel": False}),
        ("--no-bias-correction", {"correct_bias": False}),
        ("--activations dynamic", {"activations": "dynamic"}),
        ("-keep-original-precision-for-nodes=FullyConnected,Add", {"float_kinds": ["Gemm", "Add"]}),
        ("--float-kinds Conv", {"float_kinds": ["Convolution"]}),
        ("--float-layer second --float-layer head", {"float_layers": ["second", "head"]}),
    ],
)
def test_flags_with_a_profile(kiln, flags, options):
    kiln("compile", "model.onnx", "-load-profile=p.yaml", "-o", "out.kiln", *flags.split())
    assert Path("out.kiln").read_bytes() == compiled(**options)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("-convert-to-fp16", {"weights": "float16"}),
        ("--convert-to-fp16 -fp16-format bfloat16", {"weights": "bfloat16"}),
        ("-convert-to-fp16=0 -backend=CPU", {}),
        ("--weight-type int4 --block-size 16", {"weights": "int4", "block_size": 16}),
    ],
)
def test_flags_without_one(kiln, flags, options):
    kiln("compile", "-model=model.onnx", "-o", "out.kiln", *flags.split())
    assert Path("out.kiln").read_bytes() == compiled(None, **options)


def test_a_terminal_is_told_which_layers_stay_in_float(build_folder):
    screen, terminal = pty.openpty()
    flags = ["--profile", "p.yaml", "--float-layer", "second"]
    subprocess.run([build_folder / "bin/kiln", "compile", "model.onnx", *flags], stderr=terminal)
    text = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert "2 of 3" in text
    assert "second" in text


def test_a_profile_suits_any_batch_size():
    fixed = tk.profile(convolutions(batch=1), pictures(4))
    assert fixed == tk.profile("model.onnx", pictures(4), dims={"batch": 1})
    assert fixed.tensors.keys() == tk.Profile.load("p.yaml").tensors.keys()
    strict = tk.QuantizeOptions(assert_all_quantized=True)
    for model in (convolutions(), convolutions(batch=8)):
        tk.compile(model, profile=fixed, quantize=strict)


def test_refusals(kiln):
    def refusal(*flags, model="model.onnx", status=1):
        message = kiln("compile", model, "-o", "out.kiln", *flags, status=status)
        assert not Path("out.kiln").exists()
        return message

    assert "int8, int16" in refusal("-quantization-precision=Int4", status=2)
    assert "absent.yaml" in refusal("--profile", "absent.yaml")
    onnx.save(convolutions(seed=9), "other.onnx")
    assert "for another model" in refusal("--profile", "p.yaml", model="other.onnx")
    Path("gap.yaml").write_text(Path("p.yaml").read_text().replace('"relu"', '"renamed"'))
    assert "'relu'" in refusal("--profile", "gap.yaml")
    Path("glow.yaml").write_text("---\nGlowToolsVersion: 'demo'\n...\n")
    assert "`kiln profile MODEL.onnx" in refusal("-load-profile", "glow.yaml")
