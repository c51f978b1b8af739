"""A GPU as a device: its errors, its cache of kernels, its clock, and requests on many threads."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorkiln as tk
from harness import assert_same, make_model, node, op_model, random, run

TABLE = random(10, 6)
HOSTILE = '*/ "; }\n#error injected'


def lookup(name="lookup"):
    nodes = [node("Gather", "table ids", "y", name=name)]
    return make_model(nodes, {"ids": ("int64", ["n"])}, "y", {"table": TABLE})


def spread():
    """One byte to as many as `n` is long, squared."""
    nodes = [
        node("Shape", "n", "a"),
        node("Concat", "a a", "b", axis=0),
        node("Expand", "x b", "y"),
    ]
    return make_model(nodes, {"x": ("int32", []), "n": ("bool", ["n"])}, "y")


@pytest.mark.parametrize("bad", [10, -11, 2**40])
def test_a_bad_index_is_the_same_error_as_on_the_cpu(gpu, bad):
    messages = []
    for backend in ("cpu", gpu):
        runner = tk.Runner(tk.compile(lookup(), backend=backend))
        with pytest.raises(tk.Error, match=f"'lookup'.*index {bad} is out of range") as raised:
            runner.run({"ids": np.int64([0, bad, 3])})
        messages.append(str(raised.value))
        assert_same(runner.run({"ids": np.int64([9, -10])})["y"], TABLE[[9, 0]])
    assert messages[0] == messages[1]


def test_each_thread_gets_its_own_answers_and_errors(gpu):
    runner = tk.Runner(tk.compile(lookup(), backend=gpu))

    def request(i):
        ids = np.arange(1 + i % 40) % 10
        if i % 3 > 0:
            return assert_same(runner.run({"ids": ids})["y"], TABLE[ids])
        with pytest.raises(tk.Error, match=f"index {100 + i} "):
            runner.run({"ids": np.append(ids, 100 + i)})
        return None

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(request, range(200)))


def test_replaceable_weights_are_uploaded_by_the_load_program(gpu):
    package = tk.compile(lookup(), backend=gpu, replaceable=["table"])
    assert [program.role for program in package.programs] == ["load", "main"]
    assert_same(tk.Runner(package).run({"ids": np.int64([4])})["y"], TABLE[[4]])


@pytest.mark.parametrize("replaceable", [[], ["table"]])
def test_an_output_may_be_an_input_or_a_weight(gpu, replaceable):
    nodes = [
        node("Identity", "x", "same"),
        node("Identity", "table", "kept"),
        node("Flatten", "x", "flat", axis=0),
    ]
    model = make_model(nodes, {"x": ("float32", ["n", 2])}, "same kept flat", {"table": TABLE})
    runner = tk.Runner(tk.compile(model, backend=gpu, replaceable=replaceable))
    for x in (random(3, 2), random(0, 2), random(5, 2)):
        outputs = runner.run({"x": x})
        assert_same(outputs, {"same": x, "kept": TABLE, "flat": x.reshape(1, x.size)})
        outputs["kept"][:] = 0


def test_strings_pass_through(gpu):
    words = np.array(["a", "bc"], object)
    nodes = [node("Identity", "x", "same"), node("Identity", "words", "kept")]
    model = make_model(nodes, {"x": words}, "same kept", {"words": words[::-1]})
    assert_same(run(model, {"x": words}, gpu), {"same": words, "kept": words[::-1]})


def test_a_node_that_the_gpu_lacks_runs_on_the_cpu(gpu, kiln, tmp_path):
    nodes = [node("Gather", "table ids", "rows"), node("Det", "rows", "y")]
    model = make_model(nodes, {"ids": ("int64", [6])}, "y", {"table": TABLE})
    package = tk.compile(model, backend=gpu)
    assert [partition.backend for partition in package.partitions] == [gpu, "cpu"]
    assert_same(tk.Runner(package).run({"ids": np.arange(6)})["y"], np.linalg.det(TABLE[:6]))
    package.save(tmp_path / "model.kiln")
    assert "no kernel for det" in kiln("inspect", "model.kiln")


def test_a_package_moves_to_other_gpus(gpu):
    devices = [{"name": "second", "backendName": gpu, "deviceID": 41}]
    package = tk.Package.from_bytes(
        tk.compile(lookup(), devices=devices, max_dims={"n": 9}).to_bytes()
    )
    with pytest.raises(tk.Error, match="41"):
        tk.Runner(package)
    moved = tk.Package.from_bytes(package.on_gpus([0]).to_bytes())
    assert_same(tk.Runner(moved).run({"ids": np.int64([4])})["y"], TABLE[[4]])
    with pytest.raises(tk.Error, match="needs 1 GPUs"):
        package.on_gpus([])


def test_both_apis_get_the_same_instructions_and_compiling_needs_neither():
    opencl, cuda = (tk.compile(lookup(), backend=backend).layers for backend in ("opencl", "cuda"))
    assert [layer.kernel for layer in opencl] == [layer.kernel for layer in cuda] == ["gather"]


def test_a_tensor_past_32_bit_indices_is_refused(gpu):
    with pytest.raises(tk.Error, match=r"out of memory|count up to"):
        run(spread(), {"x": np.array(1, np.int32), "n": np.zeros(50_000, bool)}, gpu)


def test_a_trace_has_the_devices_times(gpu):
    trace = tk.Trace()
    session = tk.Session(tk.compile(lookup(), backend=gpu), trace=trace)
    session.bind_inputs(tk.AnchorFilter.by_name("ids"), lambda _: np.arange(100_000) % 10)
    session.bind_empty(tk.AnchorFilter.by_name("y"))
    with trace.span("request"):
        session.run("main")
    events = {event["name"]: event for event in json.loads(trace.json())["traceEvents"]}
    outer, inner = events["request"], events["lookup"]
    assert outer["ts"] < inner["ts"] < inner["ts"] + inner["dur"] < outer["ts"] + outer["dur"]


RUN_LOOKUPS = "print([runner.run({'ids': np.arange(n)})['y'].shape[0] for n in (1, 9, 0)])"


def test_kernels_are_cached_on_disk_and_hold_no_names(gpu, in_process, tmp_path):
    package = tk.compile(lookup(HOSTILE), backend=gpu)
    assert in_process(package, RUN_LOOKUPS) == "[1, 9, 0]\n"
    (file,) = (tmp_path / "cache").iterdir()
    whole, inode = file.read_bytes(), file.stat().st_ino
    assert b"KERNEL(gather)" in whole
    assert b"injected" not in whole

    assert in_process(package, RUN_LOOKUPS) == "[1, 9, 0]\n"
    assert file.stat().st_ino == inode

    file.write_bytes(whole[:-100])
    assert in_process(package, RUN_LOOKUPS) == "[1, 9, 0]\n"
    assert file.read_bytes() != whole[:-100]
    assert in_process(package, RUN_LOOKUPS, KILN_KERNEL_CACHE=str(file / "x")) == "[1, 9, 0]\n"


def test_a_forked_child_is_told_and_does_not_hang(gpu, in_process):
    code = (
        f"if os.fork() == 0:\n    try: {RUN_LOOKUPS}\n    except tk.Error as error: print(error)\n"
    )
    code += "    sys.stdout.flush(); os._exit(0)\nos.wait()"
    assert "opened before it forked" in in_process(tk.compile(lookup(), backend=gpu), code)


def test_without_an_opencl_driver(in_process, kiln, tmp_path, monkeypatch):
    (tmp_path / "none").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "none"))
    assert "no OpenCL driver is installed" in in_process(tk.compile(lookup(), backend="opencl"))
    assert in_process(tk.compile(lookup()), RUN_LOOKUPS) == "[1, 9, 0]\n"
    assert "opencl" not in kiln("devices")


def test_without_a_cuda_driver(in_process):
    if any(device.backend == "cuda" for device in tk.DeviceManager().devices):
        pytest.skip("this machine has a CUDA device")
    message = in_process(tk.compile(lookup(), backend="cuda"))
    assert "no NVIDIA driver is installed" in message or "finds no GPU" in message


def test_without_an_opencl_device(pocl, in_process):
    package = tk.compile(lookup(), backend="opencl")
    assert "finds no device" in in_process(package, POCL_DEVICES="none")


def test_a_failed_build_gives_the_compilers_log(pocl, in_process):
    package = tk.compile(lookup(), backend="opencl")
    message = in_process(package, POCL_EXTRA_BUILD_FLAGS="-Dfirst_index=+")
    assert "node 'lookup' (Gather): OpenCL could not build the kernel kiln_gather" in message
    assert "expected identifier" in message


def test_pocls_optimizer_keeps_attention_right(pocl, in_process, tmp_path):
    """The other tests build without it, and this is the kernel that it has miscompiled."""
    inputs = [random(1, 2, 70, 20), random(1, 2, 150, 20), random(1, 2, 150, 8)]
    model, feeds = op_model("Attention", inputs, opset=23)
    file = tmp_path / "tensors.npz"
    np.savez(file, **feeds)
    code = f"np.savez({str(file)!r}, **runner.run(dict(np.load({str(file)!r}))))"
    assert in_process(tk.compile(model, backend="opencl"), code, POCL_EXTRA_BUILD_FLAGS="") == ""
    assert_same(dict(np.load(file)), run(model, feeds, "reference"))


@pytest.mark.parametrize("limit", ["64", "16"])
def test_kernels_fit_a_device_with_small_work_groups(pocl, in_process, tmp_path, limit):
    nodes = [
        node("MatMul", "x w", "a"),
        node("Softmax", "a", "b"),
        node("Transpose", "b", "c", perm=[0, 1, 3, 2]),
        node("Attention", "c c c", "y"),
    ]
    feeds = {"x": random(1, 2, 40, 20)}
    model = make_model(nodes, feeds, "y b", {"w": 4 * random(20, 70)}, opset=23)
    file = tmp_path / "tensors.npz"
    np.savez(file, **feeds)
    code = f"np.savez({str(file)!r}, **runner.run(dict(np.load({str(file)!r}))))"
    package = tk.compile(model, backend="opencl")
    assert in_process(package, code, POCL_MAX_WORK_GROUP_SIZE=limit) == ""
    assert_same(dict(np.load(file)), run(model, feeds, "reference"))


def run_spread(n):
    return f"runner.run({{'x': np.array(7, np.int32), 'n': np.zeros({n}, bool)}})['y']"


def exhaust_and_recover(n):
    attempt = f"try: {run_spread(n)}\nexcept tk.Error as error: print(error)"
    return f"{attempt}\nprint({run_spread(2)}.shape)"


def test_exhausted_memory_is_an_error_that_a_runner_survives(pocl, in_process):
    package = tk.compile(spread(), backend="opencl")
    printed = in_process(package, exhaust_and_recover(20_000), POCL_MEMORY_LIMIT="1")
    assert "is out of memory: it has no block of 1600000000 bytes" in printed
    assert printed.endswith("(2, 2)\n")


def test_the_command_lists_devices_and_runs_on_them(gpu, kiln, tmp_path):
    assert [line.split()[0] for line in kiln("devices").splitlines()[1:]] == [
        device.name for device in tk.DeviceManager().devices
    ]
    assert f"{gpu}:0" in kiln("devices")
    (tmp_path / "model.onnx").write_bytes(lookup().SerializeToString())
    np.save(tmp_path / "ids.npy", np.int64([1, 2]))
    kiln("verify", "model.onnx", "--backend", gpu, "--input", "ids=ids.npy")


def test_cuda_on_a_mock_driver_builds_copies_and_launches(mock_cuda, in_process):
    """The mock runs no kernel, so only a result that needs none has its true value."""
    nodes = [node("Gather", "table ids", "y"), node("Identity", "ids", "same")]
    model = make_model(nodes, {"ids": ("int64", ["n"])}, "y same", {"table": TABLE})
    code = (
        "outputs = runner.run({'ids': np.int64([3, 1])})\n"
        "print(outputs['y'].shape, outputs['same'], tk.DeviceManager().devices[1].description)\n"
        "session = tk.Session(sys.argv[1], trace=(trace := tk.Trace()))\n"
        "session.bind_inputs(tk.AnchorFilter.by_name('ids'), lambda _: np.int64([0]))\n"
        "session.bind_empty(tk.AnchorFilter.unassigned())\n"
        "print(session.run('main'), 'gather' in trace.json())"
    )
    for _ in ("built", "cached"):
        printed = in_process(tk.compile(model, backend="cuda"), code, **mock_cuda)
        assert printed.startswith("(2, 6) [3 1] Mock GPU (sm_80"), printed
        assert printed.endswith("True True\n"), printed


def test_the_nvrtc_that_suits_the_driver_is_found_among_pips_packages(mock_cuda, in_process):
    package = tk.compile(lookup(), backend="cuda")
    old_driver = mock_cuda | {"MOCK_CUDA_VERSION": "10000"}
    printed = in_process(package, RUN_LOOKUPS, **old_driver)
    assert "a driver for CUDA 10.0 cannot use NVRTC" in printed
    assert "tensorkiln[cuda]" in printed
    packages = f"{os.environ['PYTHONPATH']}:{mock_cuda['LD_LIBRARY_PATH'].split(':')[0]}"
    assert in_process(package, RUN_LOOKUPS, **old_driver, PYTHONPATH=packages) == "[1, 9, 0]\n"


def test_cuda_errors_on_a_mock_driver(mock_cuda, in_process):
    package = tk.compile(spread(), backend="cuda")
    assert "finds no GPU" in in_process(package, **mock_cuda, CUDA_VISIBLE_DEVICES="")
    printed = in_process(package, exhaust_and_recover(2400), **mock_cuda)
    assert "device cuda:0 (Mock GPU) is out of memory" in printed
    assert printed.endswith("(2, 2)\n")
