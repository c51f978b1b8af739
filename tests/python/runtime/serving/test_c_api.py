"""Installs the build, then builds and runs tests/c and examples/c against it."""

import subprocess

import numpy as np
import samples
import tensorkiln as tk


def call(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_c_programs(build_folder, tmp_path):
    prefix, folder = tmp_path / "prefix", tmp_path / "build"
    call("cmake", "--install", build_folder, "--prefix", prefix)
    source = samples.ROOT / "tests" / "c"
    call("cmake", "-S", source, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", folder)

    models = {
        "difference": samples.difference(),
        "strings": samples.identity(("string", [2])),
        "sequence": samples.identity([np.zeros(2, np.float32)]),
    }
    models["difference"].metadata_props.add(key="author", value="the tests")
    for name, model in (models | {"digits": samples.DIGITS}).items():
        tk.compile(model).save(tmp_path / name)
    call(folder / "c_api_test", *(tmp_path / name for name in models), tk.__version__)
    assert call(folder / "example" / "classify_digit_c", tmp_path / "digits") == "7\n"
