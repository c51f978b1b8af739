import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import tensorkiln

pytest.register_assert_rewrite("harness")
os.environ["KILN_VERIFY_PASSES"] = "1"
# PoCL then compiles each kernel once, and not again for each kind of grid.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
# A shell's background jobs ignore Ctrl-C, and so would the tests of it and their children.
signal.signal(signal.SIGINT, signal.default_int_handler)

OPERATOR_TESTS = Path(__file__).parent / "compiler/frontend/operators"


def pytest_addoption(parser):
    parser.addoption("--gpu", choices=["opencl", "cuda"], default="opencl", help="the GPU backend")
    parser.addoption(
        "--gpu-everywhere",
        action="store_true",
        help="check every model on it, not only the operators', and let PoCL optimize",
    )


def pytest_configure(config):
    if not config.getoption("--gpu-everywhere"):
        # PoCL's optimizer takes up to ten times as long as the rest of a build.
        os.environ.setdefault("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")
        # Kiln's cache cannot see that flag, and would hand the slow kernels to other programs.
        os.environ["KILN_KERNEL_CACHE"] = ""


@pytest.fixture(scope="session")
def gpu(request):
    """The name of the backend under test."""
    return request.config.getoption("--gpu")


@pytest.fixture(autouse=True)
def check_on_the_gpu_too(request, gpu, monkeypatch):
    import harness

    if request.config.getoption("--gpu-everywhere") or request.path.parent == OPERATOR_TESTS:
        monkeypatch.setattr(harness, "checked_backends", (*harness.BACKENDS, gpu))


@pytest.fixture(scope="session")
def build_folder():
    """The build tree that the module was imported from."""
    folder = Path(tensorkiln.__file__).parents[2]
    assert (folder / "bin" / "kiln").exists(), "set PYTHONPATH to the build tree's python folder"
    return folder


@pytest.fixture
def kiln(build_folder, tmp_path, monkeypatch):
    """Runs the command, and checks its status. It and the test work in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        command = [build_folder / "bin" / "kiln", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert result.returncode == status, result.stderr
        assert (result.stdout if status else result.stderr) == ""
        return result.stderr if status else result.stdout

    return run


def pytest_terminal_summary(terminalreporter):
    """Prints the counts that docs/operators.md gives for ONNX's suite."""
    passed, specialized = Counter(), Counter()
    for report in terminalreporter.stats.get("passed", []):
        properties = dict(report.user_properties)
        if backend := properties.get("suite_backend"):
            passed[backend] += 1
            specialized[backend] += properties["specialized"]
    for backend, count in passed.items():
        terminalreporter.write_line(
            f"ONNX suite on {backend}: {count} passed, {specialized[backend]} of them specialized"
        )
