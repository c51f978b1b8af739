"""Models and files that the tests of the module, the command and the C++ package share."""

import io
import zipfile
from pathlib import Path

from harness import make_model, node

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
DIGITS_SAMPLE = DIGITS.with_name("sample.npy")


def identity(spec):
    """y = x"""
    return make_model([node("Identity", "x", "y")], {"x": spec}, "y")


def difference():
    """Two inputs that share a dynamic axis, and two outputs that are not in alphabetical order."""
    nodes = [node("Sub", "left right", "minus"), node("Concat", "left right", "joined", axis=1)]
    spec = ("float32", ["rows", 3])
    return make_model(nodes, {"left": spec, "right": spec}, "minus joined")


def fed_axes():
    """Its output's rank depends on the value of the input 'axes'."""
    nodes = [node("ReduceSum", "x axes", "y", keepdims=0)]
    return make_model(nodes, {"x": ("float32", [2, 3]), "axes": ("int64", [1])}, "y")


def unsupported():
    nodes = [node("Relu", "x", "a"), node("Frobnicate", "x a", "b", name="first")]
    nodes.append(node("Twiddle", "b", "y", name="second", domain="com.example"))
    return make_model(nodes, {"x": ("float32", [2])}, "y")


def _zip_archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("archive/data.pkl", "weights")
    return buffer.getvalue()


# What people mistake for a model, by a word that the error must use.
NOT_MODELS = {
    "LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 9\n" % (b"0" * 64),
    "HTML": b"<!DOCTYPE html>\n<html><body>Not found</body></html>\n",
    "zip": _zip_archive(),
    "empty": b"",
    "truncated": DIGITS.read_bytes()[:10_000],
}
