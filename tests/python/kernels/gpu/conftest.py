import os
import subprocess
import sys

import pytest
import tensorkiln as tk


@pytest.fixture
def in_process(tmp_path):
    """Runs Python with `runner` made from a package, in a process with its own drivers and cache.

    Gives what it printed, or the message of the `Error` that ended it.
    """

    def start(package, code="", **environment):
        package.save(tmp_path / "model.kiln")
        script = (
            "import os, sys, numpy as np, tensorkiln as tk\n"
            "sys.excepthook = lambda kind, error, _: print(kind.__name__, error)\n"
            f"runner = tk.Runner(sys.argv[1])\n{code}"
        )
        environment = os.environ | {"KILN_KERNEL_CACHE": str(tmp_path / "cache")} | environment
        command = [sys.executable, "-c", script, tmp_path / "model.kiln"]
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=120
        )
        assert result.returncode in (0, 1), result.stderr
        return result.stdout

    return start


@pytest.fixture
def pocl(gpu):
    if gpu != "opencl" or not any(
        device.name == "opencl:0" and "pocl" in device.description.lower()
        for device in tk.DeviceManager().devices
    ):
        pytest.skip("needs PoCL's switches, and so PoCL as the first OpenCL device")


@pytest.fixture
def mock_cuda(build_folder):
    """The environment in which tests/cuda_mock is the NVIDIA driver."""
    folder = build_folder / "tests" / "cuda_mock"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("the mock CUDA driver needs the CUDA toolkit")
    return {"LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")}
