"""The kinds of file that `kiln run` reads and writes."""

import io
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import samples
from harness import assert_same, make_model, node, random
from PIL import ExifTags, Image, ImageOps

X = random(2, 3, 4, low=0, high=100)
PIXELS = random(5, 6, 3, dtype=np.uint8, low=0, high=256)


@pytest.fixture
def echo(kiln):
    """Passes a file through a model of one input. Gives the array, or with `status` the error."""

    def run(spec, file, *options, status=0):
        onnx.save(samples.identity(spec), "echo.onnx")
        printed = kiln("run", "echo.onnx", "--input", f"x={file}", *options, status=status)
        if status:
            assert f"input 'x': {file}: " in printed
        return printed if status else np.load("y.npy")

    return run


def npy_bytes(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


@pytest.mark.parametrize("code", "?bhilBHILefdFD")
def test_npy_in_every_order(echo, code):
    x = X.astype(code)
    for stored in (x, np.asfortranarray(x), x.astype(f">{code}"), x.astype(f">{code}", order="F")):
        np.save("x.npy", stored)
        assert_same(echo(x, "x.npy"), x, rtol=0, atol=0)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("x", [np.array(1.5), np.arange(3), np.zeros((2, 0, 3))])
def test_npy_versions_and_small_shapes(echo, x, version):
    Path("x.npy").write_bytes(npy_bytes(x, version))
    assert_same(echo(x, "x.npy"), x)


def test_npy_strings(echo):
    x = np.array([["", "naïve"], ["窯🔥", "\udcff"]])
    for stored in (x, x.astype(">U9", order="F"), np.char.encode(x, "utf-8", "surrogateescape")):
        np.save("x.npy", stored)
        assert_same(echo(x, "x.npy"), x)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4])
def test_npy_of_types_that_numpy_lacks(echo, dtype):
    x = np.array([-2, 0, 3]).astype(dtype)
    np.save("x.npy", x)
    assert_same(echo(x, "x.npy").view(dtype), x)


GOOD = npy_bytes(X)
BAD_NPY = [
    (b"", "empty"),
    (b"1, 2, 3", "not a .npy"),
    (b"PK\3\4", ".npz"),
    (GOOD[:7], "truncated"),
    (GOOD[:40], "truncated"),
    (GOOD[:-1], "truncated"),
    (GOOD + b"\0", "96 bytes of data, but the file has 97"),
    (GOOD.replace(b"NUMPY\1", b"NUMPY\7"), "version 7"),
    (GOOD.replace(b"shape", b"shope"), "malformed"),
    (GOOD.replace(b"}", b" "), "malformed"),
    (GOOD.replace(b"(2, ", b"(-2,"), "-2"),
    (GOOD.replace(b"4), }" + b" " * 18, b"4611686018427387904), }"), "4611686018427387904"),
    (npy_bytes(np.array(["a"], object)), "pickled"),
    (npy_bytes(np.zeros(1, "i4,f4")), "records"),
    (npy_bytes(np.zeros(1, "M8[s]")), "M8"),
    (npy_bytes(np.zeros(1, "V4")), "opaque"),
]


@pytest.mark.parametrize(("contents", "words"), BAD_NPY, ids=[words for _, words in BAD_NPY])
def test_bad_npy(echo, contents, words):
    Path("x.npy").write_bytes(contents)
    assert words in echo(X, "x.npy", status=1)


def test_protobuf(echo):
    onnx.save_tensor(onnx.numpy_helper.from_array(X), "x.pb")
    assert_same(echo(X, "x.pb"), X)
    Path("short.pb").write_bytes(Path("x.pb").read_bytes()[:-1])
    echo(X, "short.pb", status=1)


def test_raw(echo):
    X.tofile("x.raw")
    assert_same(echo(X, "x.raw"), X)
    assert_same(echo(("float32", [2, "n", 4]), "x.raw"), X)
    assert "100 bytes of data, but the file has 96" in echo(("float32", [25]), "x.raw", status=1)
    assert "20 bytes, but the file has 96" in echo(("float32", ["n", 5]), "x.raw", status=1)
    assert "both 'm' and 'n'" in echo(("float32", ["m", "n"]), "x.raw", status=1)
    X.tofile("x.csv")
    assert ".npy, .pb, .raw" in echo(X, "x.csv", status=1)


def test_image_layouts(echo):
    Image.fromarray(PIXELS).save("x.PNG")
    planes = PIXELS.transpose(2, 0, 1)
    assert_same(echo(("uint8", ["n", "h", "w", 3]), "x.PNG"), PIXELS[None])
    assert_same(echo(("uint8", [3, 5, 6]), "x.PNG"), planes)
    assert_same(echo(("float32", [1, 3, 5, 6]), "x.PNG"), planes[None] / np.float32(255))
    Image.fromarray(PIXELS[..., 0]).save("gray.png")
    assert_same(echo(("uint8", [1, 1, 5, 6]), "gray.png"), planes[None, :1])


def test_image_normalization(echo):
    Image.fromarray(PIXELS).save("x.png")
    options = ("--image-white", 255, "--image-mean", "1,2,3", "--image-std", 4)
    expected = (PIXELS - np.float32([1, 2, 3])) / 4
    assert_same(echo(("float32", [5, 6, 3]), "x.png", *options), expected)


def test_jpeg(echo):
    Image.new("RGB", (16, 8), (200, 100, 50)).save("x.jpg", quality=95)
    assert_same(echo(("uint8", [8, 16, 3]), "x.jpg"), np.array(Image.open("x.jpg")), atol=2)


@pytest.mark.parametrize("file", ["x.png", "x.jpg"])
def test_bad_images(echo, file):
    Image.fromarray(random(64, 64, 3, dtype=np.uint8, low=0, high=256)).save(file)
    spec = ("float32", [1, 3, "h", "w"])
    exact = (("uint8", [64, 9, 3]), file, "--image-fit", "exact")
    assert "64 pixels wide, but the input takes 9" in echo(*exact, status=1)
    assert "channels" in echo(("float32", [1, 10]), file, status=1)
    assert "int64" in echo(("int64", [64, 64, 3]), file, status=1)
    assert "2 means" in echo(spec, file, "--image-mean", "1,2", status=1)
    Path(file).write_bytes(Path(file).read_bytes()[:-500])
    assert "not a whole" in echo(spec, file, status=1)


@pytest.mark.parametrize("file", ["x.jpg", "x.png"])
@pytest.mark.parametrize("orientation", range(10))
def test_a_photograph_is_turned_upright(echo, orientation, file):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(PIXELS).save(file, exif=exif, quality=100, subsampling=0)
    with Image.open(file) as image:
        upright = np.asarray(ImageOps.exif_transpose(image))
    # Decoders of JPEG differ by rounding.
    assert_same(echo(("uint8", ["h", "w", 3]), file), upright, atol=3 if file == "x.jpg" else 0)


def test_a_deep_image_keeps_its_bits(echo, kiln):
    depth = np.arange(30, dtype=np.uint16).reshape(5, 6) * 2203 + 1
    Image.fromarray(depth).save("x.png")
    assert_same(echo(("uint16", [1, 5, 6]), "x.png"), depth[None])
    assert_same(
        echo(("float32", [1, 5, 6]), "x.png"), np.float32(depth[None] / 65535), rtol=0, atol=0
    )
    onnx.save(
        make_model([node("Identity", "x", "y")], {"x": ("uint8", [1, 5, 6])}, "y"), "bytes.onnx"
    )
    assert "16 bits" in kiln("run", "bytes.onnx", "--input", "x=x.png", status=1)
