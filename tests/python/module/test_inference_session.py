"""The same code must work with either module as `ort`."""

import queue
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
import samples
import tensorkiln as tk
from harness import assert_same, make_model, node, random
from onnx import TensorProto, helper
from serving import ENDLESS, PATIENCE, count, counter

LEFT, RIGHT = random(2, 3), random(2, 3, seed=1)
FEEDS = {"left": LEFT, "right": RIGHT}
DIFFERENCE = samples.difference().SerializeToString()


@pytest.fixture(params=[onnxruntime, tk], ids=["onnxruntime", "tensorkiln"])
def ort(request):
    return request.param


def test_ordinary_use(ort):
    ort.set_default_logger_severity(3)
    ort.disable_telemetry_events()
    assert ort.get_device() == "CPU"
    assert "CPUExecutionProvider" in ort.get_available_providers()
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(DIFFERENCE, options, providers=[("CPUExecutionProvider", {})])
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert session.get_session_options().intra_op_num_threads == 1

    joined = np.hstack([LEFT, RIGHT])
    assert_same(session.run(None, FEEDS), [LEFT - RIGHT, joined])
    assert_same(session.run([], FEEDS), [LEFT - RIGHT, joined])
    assert_same(session.run(["joined", "minus"], FEEDS), [joined, LEFT - RIGHT])
    assert_same(
        session.run(["minus"], {"left": [[1, 2, 3]], "right": RIGHT[:1]})[0][0, 2], 3 - RIGHT[0, 2]
    )
    with pytest.raises(Exception, match="minsu"):
        session.run(["minsu"], FEEDS)


def described(session):
    groups = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    meta = session.get_modelmeta()
    names = ("producer_name", "graph_name", "graph_description", "domain", "description", "version")
    return (
        [[(arg.name, arg.type, arg.shape) for arg in group] for group in groups],
        [getattr(meta, name) for name in (*names, "custom_metadata_map")],
    )


def varied_model():
    tensor = helper.make_tensor_type_proto(TensorProto.DOUBLE, [2])
    inputs = {
        "x": ("float32", ["batch", None, 3]),
        "words": ("string", []),
        "list": helper.make_sequence_type_proto(tensor),
        "bias": ("float32", [3]),
        "scores": ("float32", ["batch", 2]),
    }
    nodes = [
        node("Add", "x bias", "y"),
        node("Identity", "words", "same"),
        node("SequenceLength", "list", "length"),
        node("ZipMap", "scores", "maps", domain="ai.onnx.ml", classlabels_int64s=[4, 5]),
    ]
    outputs = {"y": ("float32", ["batch", None, 3]), "same": None, "length": None, "maps": None}
    model = make_model(nodes, inputs, outputs, {"bias": random(3)})
    model.producer_name, model.doc_string, model.model_version = "tests", "Größe", 7
    helper.set_model_props(model, {"names": "{0: 'cat'}", "stride": "32"})
    return model


@pytest.mark.parametrize("make", [varied_model, lambda: onnx.load(samples.DIGITS)])
def test_descriptions_are_the_same(make, tmp_path):
    onnx.save(make(), tmp_path / "model.onnx")
    ours, theirs = (
        module.InferenceSession(tmp_path / "model.onnx") for module in (tk, onnxruntime)
    )
    assert described(ours) == described(theirs)


def test_dimension_override(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("rows", 2)
    options.add_free_dimension_override_by_name("absent", 9)
    assert ort.InferenceSession(DIFFERENCE, options).get_inputs()[0].shape == [2, 3]


def test_fed_initializer(ort):
    model = make_model([node("Sub", "left right", "y")], FEEDS, "y", {"right": RIGHT})
    session = ort.InferenceSession(model.SerializeToString())
    for right in (None, LEFT, -LEFT, None):
        feeds = {"left": LEFT} | ({} if right is None else {"right": right})
        assert_same(session.run(None, feeds), [LEFT - feeds.get("right", RIGHT)])


def test_fed_axes_and_ranks(ort):
    session = ort.InferenceSession(samples.fed_axes().SerializeToString())
    for axis in (0, 1):
        assert_same(session.run(None, {"x": LEFT, "axes": [axis]}), [LEFT.sum(axis)])
    session = ort.InferenceSession(samples.identity(("float32", None)).SerializeToString())
    for x in (LEFT, LEFT[0]):
        assert_same(session.run(None, {"x": x}), [x])


def test_values_and_bindings(ort):
    session = ort.InferenceSession(DIFFERENCE)
    values = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in FEEDS.items()}
    (minus,) = session.run_with_ort_values(["minus"], values)
    assert (minus.shape(), minus.data_type(), minus.device_name()) == (
        [2, 3],
        "tensor(float)",
        "cpu",
    )
    assert_same(minus.numpy(), LEFT - RIGHT)

    memory = np.zeros_like(LEFT)
    binding = session.io_binding()
    binding.bind_cpu_input("left", LEFT)
    binding.bind_input("right", "cpu", 0, np.float32, [2, 3], RIGHT.ctypes.data)
    binding.bind_output("joined")
    binding.bind_output("minus", "cpu", 0, np.float32, [2, 3], memory.ctypes.data)
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [np.hstack([LEFT, RIGHT]), LEFT - RIGHT])
    assert_same(memory, LEFT - RIGHT)


def test_run_async(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session, ended = ort.InferenceSession(DIFFERENCE, options), queue.Queue()
    session.run_async(["minus"], FEEDS, lambda *arguments: ended.put(arguments), "mine")
    outputs, user_data, error = ended.get(timeout=PATIENCE)
    assert_same(outputs, [LEFT - RIGHT])
    assert (user_data, error) == ("mine", "")


def test_terminate():
    session, options = tk.InferenceSession(counter().SerializeToString()), tk.RunOptions()
    threading.Timer(0.01, setattr, (options, "terminate", True)).start()
    with pytest.raises(tk.Cancelled):
        session.run(None, ENDLESS, options)
    options.terminate = False
    assert session.run(None, count(2), options) == [2]


def test_missing_provider_is_a_warning(ort):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        ort.InferenceSession(
            DIFFERENCE, providers=["CUDAExecutionProvider", "CPUExecutionProvider"]
        )


def test_a_package_opens_too(tmp_path):
    tk.compile(DIFFERENCE).save(tmp_path / "model.kiln")
    session = tk.InferenceSession(str(tmp_path / "model.kiln"))
    assert session.get_inputs()[0] == tk.NodeArg("left", "tensor(float)", ["rows", 3])
    assert_same(session.run(["minus"], FEEDS), [LEFT - RIGHT])


@pytest.mark.parametrize("word", samples.NOT_MODELS)
def test_what_is_not_a_model_is_named(word, tmp_path):
    (tmp_path / "model").write_bytes(samples.NOT_MODELS[word])
    for source in (tmp_path / "model", samples.NOT_MODELS[word]):
        with pytest.raises(tk.Error, match=word):
            tk.InferenceSession(source)
