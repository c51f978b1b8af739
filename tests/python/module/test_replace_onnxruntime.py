"""Each script runs in a process of its own, since it changes what `onnxruntime` means."""

import subprocess
import sys
import textwrap

import onnx
import pytest
from harness import make_model, node, random

HIDE_ONNXRUNTIME = """
    import importlib.machinery, importlib.metadata
    find = importlib.machinery.PathFinder.find_spec
    importlib.machinery.PathFinder.find_spec = staticmethod(
        lambda name, *more: None if name == "onnxruntime" else find(name, *more)
    )
    importlib.metadata.MetadataPathFinder.find_distributions = classmethod(lambda *_: iter(()))
"""


@pytest.fixture
def script(tmp_path):
    inputs = {"x": ("float32", ["n", 128])}
    model = make_model([node("MatMul", "x w", "y")], inputs, "y", {"w": random(128, 128)})
    onnx.save(model, tmp_path / "model.onnx")

    def run(*parts):
        code = "import numpy as np, tensorkiln as tk\n" + "".join(map(textwrap.dedent, parts))
        command = [sys.executable, "-W", "error::UserWarning", "-c", code]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.split()

    return run


@pytest.mark.parametrize("prelude", ["", HIDE_ONNXRUNTIME], ids=["installed", "missing"])
def test_a_library_gets_kiln_with_the_options(script, prelude):
    program = """
        tk.replace_onnxruntime(quantize=tk.QuantizeOptions(activations="dynamic"))
        import importlib.metadata, importlib.util, onnxruntime
        assert importlib.util.find_spec("onnxruntime")
        print(onnxruntime.__version__, importlib.metadata.version("onnxruntime"))
        for session in (onnxruntime.InferenceSession, tk.InferenceSession):
            print(session("model.onnx")._runner.package.layers[-1].kernel)
    """
    assert script(prelude, program) == ["1.32.0", "1.32.0", "cpu.integer_matmul", "cpu.matmul"]


@pytest.mark.parametrize("prelude", ["", HIDE_ONNXRUNTIME], ids=["installed", "missing"])
@pytest.mark.parametrize(
    "swap", ["tk.replace_onnxruntime()", "import sys; sys.modules['onnxruntime'] = tk"]
)
def test_the_submodules_that_libraries_import(script, swap, prelude):
    program = """
        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
        assert InferenceSession is onnxruntime.InferenceSession
        session = InferenceSession("model.onnx")
        try:
            session.run(None, {"x": np.ones(3, np.float32)})
        except InvalidArgument:
            print(session._model_path)
    """
    assert script(prelude, swap, program) == ["model.onnx"]


def test_the_installed_tools_still_work(script):
    program = """
        tk.replace_onnxruntime()
        import onnxruntime
        from onnxruntime.capi._pybind_state import quantize_matmul_4bits
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail
        from onnxruntime.quantization import quantize_dynamic
        quantize_dynamic("model.onnx", "int8.onnx")
        session = onnxruntime.InferenceSession("int8.onnx")
        print(isinstance(session, tk.InferenceSession), issubclass(Fail, tk.Error))
    """
    assert script(program) == ["True", "True"]


def test_it_warns_when_it_comes_too_late(script):
    program = """
        import onnxruntime, pytest
        with pytest.warns(UserWarning, match="imported already"):
            tk.replace_onnxruntime()
        with pytest.raises(TypeError, match="'quantise' is not an option"):
            tk.replace_onnxruntime(quantise=None)
        from onnxruntime.capi._pybind_state import quantize_matmul_4bits
        from onnxruntime import InferenceSession
        print(issubclass(InferenceSession, tk.InferenceSession))
    """
    assert script(program) == ["True"]
