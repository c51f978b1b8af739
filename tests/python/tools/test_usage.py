"""What the command does to spare a newcomer's typing."""

import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import samples
from PIL import Image


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("complie", "compile"), ("benchmark", "bench"), ("Run", "run"), ("insp", "inspect")],
)
def test_a_mistyped_command_suggests_one(kiln, typed, meant):
    assert f"did you mean '{meant}'?" in kiln(typed, status=2)


def test_an_unlike_word_suggests_none(kiln):
    assert "did you mean" not in kiln("frobnicate", status=2)


@pytest.mark.parametrize("command", ["compile", "run", "bench", "inspect", "verify", "tune"])
def test_help_has_groups_and_an_example(kiln, command):
    text = kiln(command, "--help")
    places = [
        text.lower().index(f"\n{word}") for word in ("options", "sizes", "quantization", "example")
    ]
    assert places == sorted(places)
    assert f"kiln {command} model." in text


def test_compile_names_its_output_and_says_so_on_a_terminal(kiln, build_folder):
    reader, terminal = pty.openpty()
    command = [build_folder / "bin" / "kiln", "compile", samples.DIGITS]
    subprocess.run(command, stderr=terminal, check=True)
    assert os.read(reader, 1000).startswith(b"Wrote digits.kiln (")
    os.close(reader), os.close(terminal)
    assert Path("digits.kiln").exists()


@pytest.mark.parametrize("file", ["a.npy", "rate=1.npy"])
def test_an_only_input_needs_no_name(kiln, file):
    onnx.save(samples.identity(("int64", [2])), "echo.onnx")
    np.save(file, [4, 5])
    kiln("run", "echo.onnx", "--input", file)
    assert np.load("y.npy").tolist() == [4, 5]
    onnx.save(samples.difference(), "two.onnx")
    assert "has 2 inputs; give NAME=FILE" in kiln("run", "two.onnx", "--input", file, status=2)


def test_run_crops_an_image_to_fit(kiln):
    onnx.save(samples.identity(("uint8", [5, 5, 3])), "echo.onnx")
    pixels = np.zeros((8, 40, 3), np.uint8)
    pixels[:, 10:30] = 200
    Image.fromarray(pixels).save("wide.png")
    kiln("run", "echo.onnx", "--input", "wide.png")
    assert (np.load("y.npy") == 200).all()
    kiln("run", "echo.onnx", "--input", "wide.png", "--image-fit", "stretch")
    assert np.load("y.npy")[0, 0, 0] < 100
