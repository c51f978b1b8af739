"""Kiln as a plugin of an unmodified ONNX Runtime."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import samples
import tensorkiln as tk
from bundles import call
from encoders import Encoder, sentences
from harness import assert_same, const, make_model, node, random, run, run_onnxruntime
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from profiled import convolutions, pictures
from serving import count, counter, ids, lookup
from sheet import Sheet
from tensorkiln import ort_provider

KILN = ort_provider.get_ep_name()


@pytest.fixture(scope="module", autouse=True)
def registered():
    ort.register_execution_provider_library("kiln", ort_provider.get_library_path())
    yield
    ort.unregister_execution_provider_library("kiln")


def session_of(model, profiling=None, **options):
    settings = ort.SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = 4, 1
    if profiling:
        settings.enable_profiling, settings.profile_file_prefix = True, str(profiling / "events")
    settings.add_provider_for_devices(
        [d for d in ort.get_ep_devices() if d.ep_name == KILN], options
    )
    source = model if isinstance(model, Path) else model.SerializeToString()
    return ort.InferenceSession(source, settings, enable_fallback=False)


def outputs_of(session, feeds):
    return dict(zip((x.name for x in session.get_outputs()), session.run(None, feeds), strict=True))


@pytest.fixture
def steps(tmp_path):
    """Checks the answers, and lists what ran: "Kiln", or one of ONNX Runtime's operators."""

    def check(model, feeds):
        session = session_of(model, tmp_path)
        assert_same(outputs_of(session, feeds), run_onnxruntime(model, feeds), rtol=1e-3, atol=1e-4)
        events = json.loads(Path(session.end_profiling()).read_text())
        nodes = [event["args"] for event in events if event["cat"] == "Node"]
        return ["Kiln" if x["provider"] == KILN else x["op_name"] for x in nodes]

    return check


def test_a_whole_model_is_one_node_for_any_shapes_and_threads(steps):
    model = Encoder().giving()
    assert steps(model, sentences("110", "111")) == ["Kiln"]
    session = session_of(model, threads="2")
    requests = [sentences("1" * (1 + i // 3), seed=i) for i in range(24)]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda feeds: outputs_of(session, feeds), requests))
    assert_same(found, [run(model, feeds) for feeds in requests], rtol=1e-3, atol=1e-4)


def test_a_node_that_kiln_lacks_is_left(steps):
    add = Sheet(opset=21)
    x = add("Sin", random(2, 6))
    sizes = add("Shape", x)
    other = add(
        "MurmurHash3", add("Cast", add("Mul", x, const(99, "f")), to=6), domain="com.microsoft"
    )
    add("Add", add("Reshape", add("Cast", other, to=1), sizes), add("Cos", x))
    assert steps(add.model(), add.feeds) == ["Kiln", "MurmurHash3", "Kiln"]


def test_a_node_that_kiln_refuses_is_left(steps):
    nodes = [
        node("Sin", "x", "a"),
        node("ReduceSum", "a axes", "b", keepdims=0),
        node("Cos", "x", "c"),
    ]
    feeds = {"x": random(2, 3), "axes": np.array([1])}
    assert steps(make_model(nodes, feeds, "b c"), feeds) == ["Kiln", "ReduceSum"]


def test_a_loop_stays_with_onnx_runtime_and_its_body_does_not(steps):
    model = counter()
    body = model.graph.node[0].attribute[0].g
    body.input[2].CopyFrom(helper.make_tensor_value_info("sum", onnx.TensorProto.FLOAT, ["batch"]))
    assert sorted(steps(model, count(2))) == ["Kiln", "Kiln", "Loop"]


def test_sizes_that_depend_on_data():
    session = session_of(make_model([node("NonZero", "x", "y")], {"x": random(3)}, "y"))
    for x in np.float32([[1, 0, 1], [0, 1, 0], [0, 0, 0]]):
        assert_same(session.run(None, {"x": x})[0], np.array(x.nonzero()))


@pytest.mark.parametrize(
    ("options", "own"),
    [
        ({"compute_type": "bfloat16"}, {"compute_type": "bfloat16"}),
        ({"weight_type": "int8"}, {"quantize": tk.QuantizeOptions(weights="int8")}),
        ({"profile": "p.yaml"}, {"profile": "p.yaml"}),
    ],
    ids=str,
)
def test_precision(options, own, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, feeds = convolutions(), pictures(1, 8)[0]
    onnx.save(model, "m.onnx")
    tk.profile(model, [feeds]).save("p.yaml")
    found, exact = session_of(Path("m.onnx"), **options).run(None, feeds)[0], run(model, feeds)["y"]
    error, own_error = (np.linalg.norm(y - exact) for y in (found, run(model, feeds, **own)["y"]))
    assert own_error / 2 < error < own_error * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thread": "2"}, "option 'thread'.* is not one of activations, "),
        ({"threads": "two"}, "option 'threads': 'two' is not a whole number"),
        ({"compute_type": "int8"}, "not one of bfloat16, float32"),
        ({"block_size": "16"}, "'block_size' has no effect"),
        ({"profile": "absent.yaml"}, "absent.yaml"),
        ({"profile": "p.yaml"}, "the profile is for another model"),
    ],
)
def test_a_bad_option_is_a_status(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tk.profile(convolutions(), pictures(1)).save("p.yaml")
    with pytest.raises(Exception, match=message):
        session_of(samples.DIGITS, **options)


def test_a_failed_run_is_a_status_and_harms_no_other():
    session = session_of(lookup())
    with pytest.raises(Exception, match=r"\(Gather\): index 99"):
        session.run(None, {"ids": np.array([[99]])})
    assert_same(outputs_of(session, ids(1, 1)), run(lookup(), ids(1, 1)))


HELD = """
import ctypes, sys, numpy as np, onnxruntime as ort
from tensorkiln import ort_provider

def resident():
    ctypes.CDLL(None).malloc_trim(0)
    return int(open("/proc/self/statm").read().split()[1]) * 4096

ort.register_execution_provider_library("kiln", ort_provider.get_library_path())
options = ort.SessionOptions()
options.add_provider_for_devices([d for d in ort.get_ep_devices() if "Kiln" in d.ep_name], {})
before = resident()
session = ort.InferenceSession(sys.argv[1], options)
session.run(None, {"x0": np.ones((1, 4096), np.float32)})
print(resident() - before)
"""


def test_weights_are_held_once(tmp_path):
    add = Sheet()
    add("MatMul", random(1, 4096), const(np.eye(4096, dtype=np.float32)))
    onnx.save(add.model(), tmp_path / "m.onnx")
    assert 1 < int(call(sys.executable, "-c", HELD, tmp_path / "m.onnx")) / 2**26 < 1.4


def test_the_example_in_c(build_folder, tmp_path):
    (library,) = Path(ort.__file__).with_name("capi").glob("libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(library)
    headers = build_folder / "onnxruntime/include/onnxruntime/core/session"
    source, program = samples.ROOT / "examples/provider/classify_digit.c", tmp_path / "main"
    call(
        "cc",
        "-Wall",
        "-Werror",
        "-I",
        headers,
        source,
        library,
        f"-Wl,-rpath,{tmp_path}",
        "-o",
        program,
    )
    assert call(program, ort_provider.get_library_path(), samples.DIGITS) == "7\n"


def test_onnxs_suite_loses_nothing():
    """Of the cases with plain tensors that ONNX Runtime passes alone, each passes with Kiln."""

    def passes(open_session):
        try:
            outputs = open_session().run(None, feeds)
            for found, wanted in zip(outputs, expected, strict=True):
                assert_same(found, wanted, rtol=max(case.rtol, 4e-3), atol=1e-5)
        except Exception:
            return False
        return True

    def read(role):
        files = sorted(Path(case.model_dir).glob(f"test_data_set_0/{role}_*.pb"))
        return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]

    quiet = ort.SessionOptions()
    quiet.log_severity_level, quiet.intra_op_num_threads = 4, 1
    passed, lost = 0, []
    for case in load_model_tests(kind="node"):
        path = Path(case.model_dir, "model.onnx")
        graph = onnx.load(path).graph
        is_random = any(word in case.name for word in ("bernoulli", "training_dropout"))
        if is_random or not all(
            x.type.HasField("tensor_type") for x in (*graph.input, *graph.output)
        ):
            continue
        feeds, expected = (
            dict(zip((x.name for x in graph.input), read("input"), strict=False)),
            read("output"),
        )
        if passes(lambda path=path: ort.InferenceSession(path, quiet)):
            passed += 1
            lost += [] if passes(lambda path=path: session_of(path, threads="1")) else [case.name]
    assert (lost, passed > 1000) == ([], True)
