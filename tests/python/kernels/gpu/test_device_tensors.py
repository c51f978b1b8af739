"""Tensors that stay on a GPU: as inputs and outputs, through DLPack, and in ONNX Runtime's API."""

import numpy as np
import pytest
import tensorkiln as tk
from harness import assert_same, make_model, node, random

X = random(3, 4)
DOUBLE = make_model([node("Add", "x x", "y")], {"x": ("float32", ["n", 4])}, "y")
SAME = make_model([node("Identity", "x", "y")], {"x": ("float32", ["n"])}, "y")


class Foreign:
    """Another library's tensor, of which Kiln sees only DLPack."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


@pytest.fixture
def device(gpu):
    return f"{gpu}:0"


def test_a_tensor_goes_to_the_device_and_back(device):
    for values in (X, X[:0], np.array(True), X.astype(np.float16), np.arange(5)):
        tensor = tk.DeviceTensor(values, device)
        assert (tensor.device, tensor.dtype, tensor.shape) == (device, values.dtype, values.shape)
        assert_same(tensor.numpy(), values)
        assert_same(np.asarray(tk.DeviceTensor.from_dlpack(Foreign(tensor))), values)


def test_dlpack_shares_memory_and_keeps_it_alive(device):
    tensor = tk.DeviceTensor(X, device)
    view = tk.DeviceTensor.from_dlpack(Foreign(tensor))
    tensor.assign(-X)
    del tensor
    others = [tk.DeviceTensor(X, device) for _ in range(4)]
    assert_same([view.numpy(), others[3].numpy()], [-X, X])


@pytest.mark.parametrize("on_gpu", [True, False])
def test_inputs_and_outputs_lie_anywhere(gpu, device, on_gpu):
    runner = tk.Runner(tk.compile(DOUBLE, backend=gpu if on_gpu else "cpu"))
    x = tk.DeviceTensor(X, device)
    y = runner.run({"x": Foreign(x)}, device=device)["y"]
    z = runner.run_async({"x": y}, device=device).result()["y"]
    assert (y.device, z.device) == (device, device)
    assert_same(runner.run({"x": z})["y"], 8 * X)
    memory = Foreign(y)
    assert runner.run({"x": -X}, outputs={"y": memory})["y"] is memory
    assert_same([x.numpy(), y.numpy(), z.numpy()], [X, -2 * X, 4 * X])


def test_an_output_never_shares_an_inputs_memory(gpu, device):
    x = tk.DeviceTensor(X[0], device)
    y = tk.Runner(tk.compile(SAME, backend=gpu)).run({"x": x}, device=device)["y"]
    x.assign(X[1])
    assert_same(y.numpy(), X[0])


def test_mistakes(gpu, device):
    runner = tk.Runner(tk.compile(DOUBLE, backend=gpu))
    for message, attempt in {
        "'gpu' is not the name of a GPU": lambda: runner.run({"x": X}, device="gpu"),
        "input 'x'": lambda: runner.run({"x": tk.DeviceTensor(X.T, device)}),
        "output 'y'": lambda: runner.run({"x": X}, outputs={"y": tk.DeviceTensor(X[:2], device)}),
        "cannot hold strings": lambda: tk.DeviceTensor(np.array(["a"]), device),
        "not a tensor on a GPU": lambda: tk.DeviceTensor.from_dlpack(X),
        "its new values are": lambda: tk.DeviceTensor(X, device).assign(X[0]),
    }.items():
        with pytest.raises(tk.Error, match=message):
            attempt()


def test_a_binding_keeps_values_on_the_device(gpu):
    model = make_model([node("Add", "x x", "y"), node("Neg", "x", "z")], {"x": X}, "y z")
    session = tk.InferenceSession(model.SerializeToString(), backend=gpu)
    x = tk.OrtValue.ortvalue_from_numpy(X, gpu, 0)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("y", gpu)
    binding.bind_output("z")
    session.run_with_iobinding(binding)
    y, z = binding.get_outputs()
    assert (y.device_name(), z.device_name(), y.shape()) == (gpu, "cpu", [3, 4])
    assert_same(binding.copy_outputs_to_cpu(), [2 * X, -X])

    binding.bind_input("x", gpu, 0, np.float32, y.shape(), y.data_ptr())
    binding.bind_ortvalue_output("z", x)
    session.run_with_iobinding(binding)
    assert_same(x.numpy(), -2 * X)

    binding.bind_ortvalue_input("x", x)
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [-4 * X, 2 * X])
    assert_same(x.numpy(), 2 * X)


def test_pytorch_shares_tensors_both_ways(gpu):
    torch = pytest.importorskip("torch")
    if gpu != "cuda" or not torch.cuda.is_available():
        pytest.skip("PyTorch needs a CUDA device")
    runner = tk.Runner(tk.compile(DOUBLE, backend=gpu))
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1 << 22, 4, device="cuda")
        for _ in range(100):
            x += 1
        y = torch.from_dlpack(runner.run({"x": x}, device="cuda:0")["y"])
        assert bool((y == 200).all())


PRODUCER = """
import ctypes as c
cu, handles = c.CDLL("libcuda.so.1"), [c.c_void_p() for _ in range(3)]
context, own, event = handles
values = np.float32([1, 2])

def call(name, *arguments):
    cu.cuCtxPushCurrent_v2(context)
    assert getattr(cu, name)(*arguments) == 0
    cu.cuCtxPopCurrent_v2(c.byref(context))

cu.cuDevicePrimaryCtxRetain(c.byref(context), 0)
call("cuStreamCreate", c.byref(own), 1)
call("cuEventCreate", c.byref(event), 0)

class Producer:
    # Its values are still on their way, on a stream of its own.
    def __init__(self, orders):
        self.orders, self.tensor = orders, tk.DeviceTensor(np.float32([0, 0]), "cuda:0")
        self.address = tk.OrtValue(self.tensor).data_ptr()
        source = c.c_void_p(values.ctypes.data)
        call("cuMemcpyHtoDAsync_v2", c.c_void_p(self.address), source, c.c_size_t(8), own)
        self.__dlpack_device__ = self.tensor.__dlpack_device__

    def __dlpack__(self, stream):
        if self.orders:
            call("cuEventRecord", event, own)
            call("cuStreamWaitEvent", c.c_void_p(stream), event, 0)
        return self.tensor.__dlpack__()

ordered, careless = Producer(True), Producer(False)
print(runner.run({"x": careless})["y"], runner.run({"x": ordered})["y"])
print(tk.DeviceTensor.from_dlpack(Producer(True)).numpy())

session, late = tk.InferenceSession(sys.argv[1]), Producer(False)
binding = session.io_binding()
binding.bind_input("x", "cuda", 0, np.float32, [2], late.address)
binding.bind_output("y")
session.run_with_iobinding(binding)
print(*binding.copy_outputs_to_cpu())
"""


def test_kiln_waits_for_the_producers_stream(mock_cuda, in_process):
    printed = in_process(tk.compile(SAME, backend="cuda"), PRODUCER, **mock_cuda)
    assert printed == "[0. 0.] [1. 2.]\n[1. 2.]\n[1. 2.]\n"


PROVIDERS = f"""
import warnings
warnings.showwarning = lambda message, *_: print(message)
model, cuda = {SAME.SerializeToString()!r}, "CUDAExecutionProvider"
print(tk.get_device(), tk.get_available_providers(), tk.InferenceSession(model).get_providers())
session = tk.InferenceSession(model, providers=[(cuda, {{"device_id": "0", "gpu_mem_limit": 1}})])
print(session.get_provider_options(), session.run(None, {{"x": np.float32([3])}}))
session.set_providers(["CPUExecutionProvider", cuda])
print(session.get_providers())
session.set_providers([cuda], [{{"device_id": 5}}])
print(session.get_providers())
"""


PROFILE = f"""
import json
options = tk.SessionOptions()
options.enable_profiling, options.profile_file_prefix = True, sys.argv[1]
for provider in tk.get_available_providers():
    session = tk.InferenceSession({DOUBLE.SerializeToString()!r}, options, [provider])
    session.run(None, {{"x": np.ones((1, 4), np.float32)}})
    with open(session.end_profiling()) as file:
        print(*{{event["args"]["provider"] for event in json.load(file) if event["cat"] == "Node"}})
"""


def test_a_profile_names_the_provider_of_each_node(mock_cuda, in_process):
    printed = in_process(tk.compile(SAME), PROFILE, **mock_cuda)
    assert printed.split() == ["CUDAExecutionProvider", "CPUExecutionProvider"]


def test_the_cuda_provider_is_offered_where_there_is_a_device(mock_cuda, in_process):
    lines = in_process(tk.compile(SAME), PROVIDERS, **mock_cuda).splitlines()
    cpu, cuda = "'CPUExecutionProvider'", "'CUDAExecutionProvider'"
    assert lines[0] == f"GPU [{cuda}, {cpu}] [{cpu}]"
    assert "has no option 'gpu_mem_limit'" in lines[1]
    assert lines[2] == f"{{{cuda}: {{'device_id': '0'}}, {cpu}: {{}}}} [array([3.], dtype=float32)]"
    assert lines[3] == lines[5] == f"[{cpu}]"
    assert lines[4].startswith("the model runs on the CPU, since CUDA failed")
    without = in_process(tk.compile(SAME), PROVIDERS, **mock_cuda, CUDA_VISIBLE_DEVICES="")
    assert without.startswith(f"CPU [{cpu}] [{cpu}]\nthe provider {cuda} is not available")
