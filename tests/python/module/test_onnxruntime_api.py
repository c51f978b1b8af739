"""ONNX Runtime's API beyond plain runs. Each name works, or the manual lists it as different."""

import copy
import json
import pickle
import re

import numpy as np
import onnx
import onnxruntime
import pytest
import samples
import tensorkiln as tk
from harness import assert_same, make_model, node, random
from onnxruntime.capi import onnxruntime_pybind11_state as their_errors
from tensorkiln.transformers.io_binding_helper import TypeHelper

X, W = random(2, 300), random(300, seed=1)
MODEL = make_model([node("Add", "x w", "y")], {"x": X}, "y", {"w": W})
onnx.helper.set_model_props(MODEL, {"alphabet": "aé窯\n"})
BYTES = MODEL.SerializeToString()


@pytest.fixture(params=[onnxruntime, tk], ids=["onnxruntime", "tensorkiln"])
def ort(request):
    return request.param


def test_every_name_is_present_or_listed():
    listed = set(re.findall(r"\w+", (samples.ROOT / "docs/migrating.md").read_text()))
    classes = ("InferenceSession", "SessionOptions", "RunOptions", "OrtValue", "IOBinding")
    ours = {name: getattr(tk, name) for name in classes}
    ours |= {"SessionOptions": tk.SessionOptions(), "RunOptions": tk.RunOptions()}
    pairs = [(onnxruntime, tk), *((getattr(onnxruntime, name), ours[name]) for name in classes)]
    missing = {
        name
        for theirs, mine in pairs
        for name in dir(theirs)
        if not (name.startswith("_") or hasattr(mine, name))
        and not isinstance(getattr(theirs, name), type(onnx))
    }
    assert missing - listed == set()
    errors = {
        name
        for name, value in vars(their_errors).items()
        if isinstance(value, type) and issubclass(value, Exception)
    }
    assert errors <= set(tk.capi.onnxruntime_pybind11_state.__all__)


def test_exception_types(ort, tmp_path):
    errors = ort.capi.onnxruntime_pybind11_state
    with pytest.raises(errors.NoSuchFile):
        ort.InferenceSession(str(tmp_path / "absent.onnx"))
    with pytest.raises(errors.InvalidProtobuf):
        ort.InferenceSession(b"not a model")
    with pytest.raises(errors.InvalidGraph):
        ort.InferenceSession(
            make_model([node("Nope", "x", "y")], {"x": X}, "y").SerializeToString()
        )
    session = ort.InferenceSession(BYTES)
    with pytest.raises(ValueError, match="x"):
        session.run(None, {})
    for names, x in [(None, X.astype(np.float64)), (None, X[:, :2]), (["z"], X)]:
        with pytest.raises(errors.InvalidArgument):
            session.run(names, {"x": x})
    options = ort.RunOptions()
    options.terminate = True
    with pytest.raises(errors.Fail):
        session.run(None, {"x": X}, options)


def test_a_value_is_an_array(ort):
    value = ort.OrtValue.ortvalue_from_numpy(X)
    assert_same(np.asarray(value), X)
    assert_same(np.asarray(value, np.float64), X.astype(np.float64))
    assert np.from_dlpack(value).ctypes.data == X.ctypes.data
    assert_same(ort.OrtValue.from_dlpack(X).numpy(), X)
    assert (value.element_type(), value.tensor_size_in_bytes()) == (1, X.nbytes)
    halves = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.zeros(2, np.uint16), 16)
    assert halves.data_type() == "tensor(bfloat16)"


def test_an_added_initializer_replaces_the_models(ort):
    options, other = ort.SessionOptions(), W * 2
    value = ort.OrtValue.ortvalue_from_numpy(other)
    options.add_initializer("w", value)
    assert_same(ort.InferenceSession(BYTES, options).run(None, {"x": X}), [X + other])


def test_external_initializers_need_no_file(ort, tmp_path):
    onnx.save(copy.deepcopy(MODEL), tmp_path / "m.onnx", save_as_external_data=True, location="w")
    (tmp_path / "w").unlink()
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(W)
    options.add_external_initializers(["w"], [value])
    session = ort.InferenceSession((tmp_path / "m.onnx").read_bytes(), options)
    assert_same(session.run(None, {"x": X}), [X + W])


@pytest.mark.parametrize(
    ("initializers", "pattern"),
    [({"v": W}, "no initializer 'v'"), ({"w": X}, r"float32\[300\], but its new value is")],
)
def test_an_initializer_must_fit(initializers, pattern):
    with pytest.raises(tk.Error, match=pattern):
        tk.compile(MODEL, initializers=initializers)


def test_a_seed_repeats_the_results(monkeypatch):
    monkeypatch.setattr("tensorkiln._ort_session.process_options", options := {})
    monkeypatch.setattr("tensorkiln._ort_options.process_options", options)
    nodes = [node("RandomNormalLike", "x", name) for name in "ab"]
    model = make_model(nodes, {"x": X}, "a b").SerializeToString()

    def draws(seed):
        tk.set_seed(seed)
        session = tk.InferenceSession(model)
        return np.array([session.run(None, {"x": X}) for _ in range(2)]).reshape(4, -1)

    assert_same(draws(1), draws(1))
    assert len(np.unique(np.vstack([draws(1), draws(2)]), axis=0)) == 8


def test_the_profiles_format(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = ort.InferenceSession(BYTES, options)
    session.run(None, {"x": X})
    with open(session.end_profiling()) as file:
        events = json.load(file)
    (add,) = [event for event in events if event["cat"] == "Node"]
    assert add["name"].endswith("_kernel_time")
    assert add["args"]["op_name"] == "Add"
    assert [event["cat"] for event in events if event["name"] == "model_run"] == ["Session"]


def test_a_session_cannot_be_pickled_or_copied(ort):
    for duplicate in (pickle.dumps, copy.deepcopy):
        with pytest.raises(TypeError):
            duplicate(ort.InferenceSession(BYTES))


def test_a_package_travels_as_bytes_with_its_metadata(tmp_path):
    package = tk.compile(MODEL)
    package.save(tmp_path / "m.kiln")
    data = package.to_bytes()
    assert data == (tmp_path / "m.kiln").read_bytes()
    for each in (tk.Package.from_bytes(memoryview(data)), pickle.loads(pickle.dumps(package))):
        assert each.metadata == {"alphabet": "aé窯\n"}
        assert_same(tk.Runner(each).run({"x": X})["y"], X + W)
    assert tk.InferenceSession(data).get_modelmeta() == tk.InferenceSession(BYTES).get_modelmeta()
    for damaged, pattern in [
        (data[:-1], "truncated"),
        (data[:-1] + b"\1", "damaged"),
        (b"", "empty"),
    ]:
        with pytest.raises(tk.Error, match=pattern):
            tk.Package.from_bytes(damaged)


def test_a_session_takes_the_options_of_compile():
    session = tk.InferenceSession(BYTES, initializers={"w": W * 3})
    assert_same(session.run(None, {"x": X}), [X + W * 3])
    with pytest.warns(UserWarning, match="no option 'quantise'"):
        tk.InferenceSession(BYTES, quantise=None)
    with pytest.raises(tk.Error, match="compiled already, so 'favor_size'"):
        tk.InferenceSession(tk.compile(MODEL).to_bytes(), favor_size=True)


def test_type_helper():
    assert TypeHelper.get_io_numpy_type_map(tk.InferenceSession(BYTES)) == dict.fromkeys(
        "xy", np.float32
    )
    with pytest.raises(ValueError, match="no tensor of numbers"):
        TypeHelper.ort_type_to_numpy_type("seq(tensor(float))")
