"""Files that are not what they should be, tensors in every encoding, and external data."""

import io
import os
import resource
import zipfile

import ml_dtypes
import numpy as np
import pytest
import tensorkiln as tk
from harness import assert_refused, assert_same, check, make_model, node, random, run
from onnx import TensorProto, helper, numpy_helper

WEIGHTS = random(64, 64)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 16384\n"


def weights_model():
    return make_model([node("Add", "x w", "y")], {"x": WEIGHTS}, "y", {"w": WEIGHTS})


def tensor_model(tensor):
    """Gives out the initializer `tensor`, which is dense or sparse and named "w"."""
    model = make_model([node("Identity", "w", "y")], {}, "y")
    is_dense = isinstance(tensor, TensorProto)
    (model.graph.initializer if is_dense else model.graph.sparse_initializer).append(tensor)
    return model


def zip_archive():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("model/data.pkl", b"weights")
    return data.getvalue()


@pytest.mark.parametrize(
    ("contents", "pattern"),
    [
        (b"", "is empty"),
        (LFS_POINTER, "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html></html>", "HTML page"),
        (zip_archive(), "zip archive"),
        (b"Entry not found", "not an ONNX model"),
        (weights_model().SerializeToString()[:5000], "truncated.* 5000 bytes"),
        (weights_model().SerializeToString()[:-6], "truncated"),
    ],
    ids=["empty", "lfs", "html", "zip", "text", "cut_in_weights", "cut_before_opsets"],
)
def test_other_files_are_named(tmp_path, contents, pattern):
    (tmp_path / "model.onnx").write_bytes(contents)
    assert_refused(tmp_path / "model.onnx", f"model.onnx.*{pattern}")
    assert_refused(contents, pattern)


def test_paths_that_hold_no_model(tmp_path):
    tk.compile(weights_model()).save(tmp_path / "model.kiln")
    os.mkfifo(tmp_path / "pipe")
    assert_refused(tmp_path / "model.kiln", "Kiln package")
    assert_refused(tmp_path, "the folder has no ONNX file")
    assert_refused(tmp_path / "pipe", "not a regular file")
    assert_refused(tmp_path / "absent.onnx", "absent.onnx.*No such file")


def test_damaged_models_never_crash():
    nodes = [node("Gemm", "x w", "t", transB=1), node("Concat", "t x", "y", axis=0)]
    model = make_model(nodes, {"x": ("float32", ["n", 2])}, "y", {"w": random(2, 2)})
    data = model.SerializeToString()
    for end in range(len(data)):
        with pytest.raises(tk.Error):
            tk.compile(data[:end])
    refused = 0
    for place in range(len(data)):
        for byte in (0x00, 0x7F, 0xFF):
            try:
                tk.compile(data[:place] + bytes([byte]) + data[place + 1 :])
            except tk.Error:
                refused += 1
    assert refused > len(data)


def test_a_failed_save_leaves_nothing(tmp_path):
    package = tk.compile(weights_model())
    with pytest.raises(tk.Error, match=r"cannot write .*No such file"):
        package.save(tmp_path / "absent" / "model.kiln")
    with pytest.raises(tk.Error, match="a folder"):
        package.save(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))  # Acts as a full disk does.
    try:
        with pytest.raises(tk.Error, match=r"cannot write .*too large"):
            package.save(tmp_path / "model.kiln")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())
    for _ in range(2):
        package.save(tmp_path / "model.kiln")
    assert [path.name for path in tmp_path.iterdir()] == ["model.kiln"]


@pytest.mark.parametrize("raw", [True, False], ids=["raw", "typed"])
@pytest.mark.parametrize(
    "dtype",
    [
        *["float16", "float32", "float64", "complex64", "complex128", "bool"],
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (2, 4, 8, 16, 32, 64)),
        *["bfloat16", "float8_e4m3fn", "float8_e5m2fnuz", "float4_e2m1fn"],
    ],
)
def test_every_storage_field(dtype, raw):
    values = np.array([1, 0, -1, -2, 1]).astype(getattr(ml_dtypes, dtype, dtype))
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = (
        numpy_helper.from_array(values, "w") if raw else helper.make_tensor("w", code, [5], values)
    )
    assert_same(run(tensor_model(tensor), {})["y"], values, rtol=0, atol=0)


def test_any_nonzero_byte_is_true():
    tensor = TensorProto(name="w", data_type=TensorProto.BOOL, dims=[3], raw_data=b"\x00\x02\xff")
    assert run(tensor_model(tensor), {})["y"].view(np.uint8).tolist() == [0, 1, 1]


def test_fields_may_be_packed_or_not():
    def field(number, payload):
        return bytes([number << 3 | 2, len(payload)]) + payload

    floats = b"".join(b"\x25" + np.float32(x).tobytes() for x in (1.5, -2))  # One field each.
    tensor = field(1, b"\x01\x02") + b"\x10\x01" + floats + field(8, b"w")  # Packed dims.
    model = make_model([node("Identity", "w", "y")], {}, "y")
    graph = model.graph.SerializeToString() + field(5, tensor)
    model.ClearField("graph")
    outputs = run(model.SerializeToString() + field(7, graph), {})
    assert_same(outputs["y"], np.float32([[1.5, -2]]))


def sparse_model(indices, shape):
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    return tensor_model(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), shape)
    )


def test_sparse_initializers():
    for indices in ([1, 5], [[0, 1], [1, 2]]):
        check(sparse_model(indices, [2, 3]), {}, np.float32([[0, 5, 0], [0, 0, 7]]))
    assert_refused(sparse_model([[0, 1], [0, 3]], [2, 3]), "'w'.*index 3 lies outside")
    assert_refused(sparse_model([0, 1], [1 << 20, 1 << 20]), "sparse tensors need more than")


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "holds 8 bytes.* needs 12"),
        ({"dims": [1 << 40]}, "holds 0 bytes"),
        ({"dims": [1 << 40, 1 << 40]}, ""),
        ({"dims": [-1]}, "negative"),
        ({"dims": [1] * 17, "raw_data": bytes(4)}, "rank is 17"),
        ({"data_type": 99}, "99 is not .* an element type"),
    ],
)
def test_bad_tensors(fields, pattern):
    tensor = TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT} | fields)
    assert_refused(tensor_model(tensor), f"tensor 'w'.*{pattern}")


def save_external(path, location, **entries):
    """Saves `weights_model` with a reference in place of its weights."""
    model = weights_model()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def assert_loads(path):
    assert_same(run(path, {"x": WEIGHTS})["y"], 2 * WEIGHTS)


@pytest.mark.parametrize("offset", [0, 3, 4096, (4 << 30) + 8])
def test_external_data_at_any_offset(tmp_path, offset):
    (tmp_path / "data").mkdir()
    with (tmp_path / "data" / "w.bin").open("wb") as file:
        file.seek(offset)
        file.write(WEIGHTS.tobytes())
    assert_loads(
        save_external(tmp_path / "m.onnx", "data/w.bin", offset=offset, length=WEIGHTS.nbytes)
    )


def test_external_data_in_a_hugging_face_cache(tmp_path):
    save_external(tmp_path / "blobs" / "aa", "model.onnx_data")
    (tmp_path / "blobs" / "bb").write_bytes(WEIGHTS.tobytes())
    snapshot = tmp_path / "snapshots" / "main" / "onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/aa")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/bb")
    assert_loads(snapshot / "model.onnx")


def test_external_data_stays_in_the_folder(tmp_path):
    outside = tmp_path / "model-other" / "w.bin"
    outside.parent.mkdir()
    outside.write_bytes(WEIGHTS.tobytes())
    path = tmp_path / "model" / "m.onnx"
    path.parent.mkdir()
    (path.parent / "file_link").symlink_to(outside)
    (path.parent / "folder_link").symlink_to(outside.parent)
    for location in (outside, "../model-other/w.bin", "file_link", "folder_link/w.bin"):
        assert_refused(save_external(path, location), "the model's folder")


@pytest.mark.parametrize(
    ("location", "entries", "pattern"),
    [
        ("absent.bin", {}, "'absent.bin'.*No such file"),
        ("pointer.bin", {}, "Git LFS pointer"),
        ("w.bin", {"offset": 4}, "truncated"),
        ("w.bin", {"offset": 2**64 - 4}, "truncated"),
        ("w.bin", {"offset": -4}, "not a number of bytes"),
        ("w.bin", {"length": 12}, "length is 12 bytes"),
    ],
)
def test_bad_external_data(tmp_path, location, entries, pattern):
    (tmp_path / "w.bin").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "pointer.bin").write_bytes(LFS_POINTER)
    assert_refused(
        save_external(tmp_path / "m.onnx", location, **entries), f"tensor 'w'.*{pattern}"
    )


def test_bytes_cannot_have_external_data(tmp_path):
    assert_refused(save_external(tmp_path / "m.onnx", "w.bin").read_bytes(), "'w.bin'.*by its path")
