"""Installs the build, then builds the C++ examples against it as an outside project would."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
import samples
from harness import assert_same, run_onnxruntime


def call(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def examples(build_folder, tmp_path_factory):
    prefix, folder = tmp_path_factory.mktemp("prefix"), tmp_path_factory.mktemp("examples")
    call("cmake", "--install", build_folder, "--prefix", prefix)
    call(prefix / "bin" / "kiln", "compile", samples.DIGITS, "-o", folder / "digits.kiln")
    source = samples.ROOT / "examples" / "cpp"
    call("cmake", "-S", source, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", folder)
    (folder / "prefix").symlink_to(prefix)
    return folder


def test_run_model(examples, tmp_path):
    expected = run_onnxruntime(onnx.load(samples.DIGITS), {"image": np.load(samples.DIGITS_SAMPLE)})
    for model in (samples.DIGITS, examples / "digits.kiln"):
        call(examples / "run_model", model, tmp_path, samples.DIGITS_SAMPLE)
        assert_same(np.load(tmp_path / "output_0.npy"), expected["probabilities"])
        (tmp_path / "output_0.npy").unlink()


def test_runtime_alone(examples):
    assert call(examples / "classify_digit", examples / "digits.kiln") == "7\n"


def test_the_runtime_links_statically(examples, tmp_path):
    source, prefix = samples.ROOT / "examples/cpp", f"-DCMAKE_PREFIX_PATH={examples / 'prefix'}"
    call(
        "cmake", "-S", source, "-B", tmp_path, "-GNinja", prefix, "-DCMAKE_EXE_LINKER_FLAGS=-static"
    )
    call("cmake", "--build", tmp_path, "--target", "classify_digit")
    assert "INTERP" not in call("readelf", "--segments", tmp_path / "classify_digit")
    assert call(tmp_path / "classify_digit", examples / "digits.kiln") == "7\n"


def test_the_installed_model_compiler_makes_a_bundle(examples, tmp_path):
    glow = "-backend=CPU", f"-model={samples.DIGITS}", "-onnx-define-symbol=batch,1"
    call(examples / "prefix/bin/model-compiler", *glow, f"-emit-bundle={tmp_path}")
    source, main = samples.ROOT / "examples/bundle/classify_digit.c", tmp_path / "main.o"
    call(
        "cc", "-std=c99", "-Wall", "-Wpedantic", "-Werror", "-c", "-I", tmp_path, source, "-o", main
    )
    call("c++", main, tmp_path / "digits.o", "-static", "-o", tmp_path / "main")
    assert call(tmp_path / "main") == "7\n"


def test_batched_requests(examples):
    digits, summary = call(examples / "serve_digits", examples / "digits.kiln").splitlines()
    assert digits == "1" * 32
    assert summary.startswith("32 requests in ")


def test_scale_and_add(examples, tmp_path):
    scripts, program = samples.ROOT / "examples" / "scale_and_add", tmp_path / "program.kiln"
    call(sys.executable, scripts / "make_package.py", tmp_path)
    expected = [f"{way}: 12.0 26.0" for way in ("blocking", "asynchronous", "callbacks")]
    assert call(examples / "scale_and_add", program).splitlines() == expected
    assert call(sys.executable, scripts / "run.py", program).splitlines() == expected


@pytest.mark.parametrize(
    ("variables", "flags", "package"),
    [
        ({"CXX": "no-such-compiler"}, [], "g++"),
        ({}, ["-DKILN_FMT_INCLUDE=/nowhere/include"], "libfmt-dev"),
        ({}, ["-DKILN_PYTHON=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON"], "python3-dev"),
    ],
)
def test_a_missing_dependency_comes_with_its_command(variables, flags, package, tmp_path):
    command = ["cmake", "-S", samples.ROOT, "-B", tmp_path, "-G", "Ninja", *flags]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert result.returncode != 0
    assert package in result.stderr.partition("sudo apt-get install")[2].split()


def test_layer_check_finds_a_forbidden_include(tmp_path):
    (tmp_path / "src/runtime/core").mkdir(parents=True)
    (tmp_path / "src/runtime/core/a.cc").write_text(
        '#include "common/base/dim.h"\n#include "compiler/ir/graph.h"\n'
    )
    command = [sys.executable, samples.ROOT / "scripts" / "check_layers.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert (
        result.stderr
        == f"{tmp_path}/src/runtime/core/a.cc:2: runtime/core may not include compiler/ir/graph.h\n"
    )
