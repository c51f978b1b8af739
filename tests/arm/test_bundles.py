"""Bundles for aarch64, under qemu-user. `make test-arm` runs these."""

from pathlib import Path

import onnx
import pytest
import tensorkiln as tk
from bundles import Program, call
from encoders import Encoder, sentences
from harness import assert_same
from profiled import convolutions, pictures

COMMAND = Path(tk.__file__).parents[2] / "bin/kiln"
MODELS = {
    "image": (convolutions(1), pictures(1)[0]),
    "text": (Encoder(shape=(2, 9)).giving(), sentences("111110000", "1" * 9)),
}


@pytest.mark.parametrize(
    ("name", "flags", "error"),
    [
        ("image", "", 1e-4),
        ("image", "--profile p.yaml", 1e-3),
        ("text", "", 1e-3),
        ("text", "--compute-type bfloat16", 0.3),
    ],
)
def test_it_gives_the_packages_answers(name, flags, error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, feeds = MODELS[name]
    onnx.save(model, "net.onnx")
    tk.profile(model, [feeds]).save("p.yaml")
    call(COMMAND, "compile", "net.onnx", *flags.split())
    call(COMMAND, "bundle", "net.kiln", "-o", ".", "-target=aarch64-linux-gnu", "-mcpu=cortex-a53")
    for processor in ("cortex-a53", "max"):
        program = Program(tmp_path, "aarch64-linux-gnu-g++", ["qemu-aarch64", "-cpu", processor])
        assert_same(program.run(feeds, threads=2), tk.Runner("net.kiln").run(feeds), atol=error)
