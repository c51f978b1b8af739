"""`kiln profile`, its data sets, and Glow's name for it."""

import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import samples
import tensorkiln as tk
from harness import random
from PIL import Image

LEFT = [random(2, 3, seed=seed) for seed in range(3)]
RIGHT = [random(2, 3, seed=seed) for seed in range(3, 6)]
BOTH = ("left,rawbin,dir,left", "right,npy,dir,right")


def as_text(array):
    return ", ".join(map(repr, array.ravel().tolist())) + ","


@pytest.fixture(autouse=True)
def files(kiln):
    onnx.save(samples.difference(), "model.onnx")
    for folder in ("left", "right", "text"):
        os.mkdir(folder)
    # Bytewise order, which is neither that of numbers nor that of a dictionary.
    for name, left, right in zip(("10", "9", "B"), LEFT, RIGHT, strict=True):
        left.tofile(f"left/{name}.bin")
        Path(f"text/{name}.txt").write_text(as_text(left))
        np.save(f"right/{'_' + name if name == 'B' else name}.npy", right)


@pytest.fixture
def profiled(kiln):
    def run(*datasets, flags=(), status=0):
        words = [word for dataset in datasets for word in ("--input-dataset", dataset)]
        printed = kiln("profile", "model.onnx", "-o", "p.yaml", *words, *flags, status=status)
        return printed if status else tk.Profile.load("p.yaml")

    return run


@pytest.fixture
def refused(profiled):
    """Checks that profiling fails, says all of `words`, and leaves the earlier profile alone."""

    def run(*datasets, words, flags=(), status=1):
        Path("p.yaml").write_text("earlier")
        before = set(os.listdir())
        message = profiled(*datasets, flags=flags, status=status)
        assert [word for word in words if word not in message] == [], message
        assert (Path("p.yaml").read_text(), set(os.listdir())) == ("earlier", before)

    return run


def expected(**options):
    feeds = [{"left": left, "right": right} for left, right in zip(LEFT, RIGHT, strict=True)]
    return tk.profile("model.onnx", feeds, **options)


@pytest.mark.parametrize("left", ["left,rawbin,dir,left", "left,rawtxt,dir,text"])
def test_folders(profiled, left):
    for litter in (".DS_Store", "._9.bin", "Thumbs.db"):
        Path(left.split(",")[-1], litter).write_bytes(b"\0\1")
    os.mkdir("right/nested")
    assert profiled(left, BOTH[1]) == expected()


@pytest.mark.parametrize(
    "listing",
    [
        "10.bin\n9.bin\nB.bin\n",
        "10.bin,7,\n9.bin 3\nB.bin\t'tis a label, with more",
        "\ufeff10.bin\r\n9.bin\r\n\r\n  B.bin  \r\n,,\r\n",
        "10.bin\r9.bin\rB.bin",
        "10.bin;7\n9.bin;3\nB.bin;1\n",
        '"10.bin",1\n"with space, too.bin" 2\n\'B.bin\'\n',
    ],
    ids=["clean", "labels", "windows", "cr", "semicolons", "quotes"],
)
def test_lists(profiled, listing):
    LEFT[1].tofile("left/with space, too.bin")
    Path("list.txt").write_bytes(listing.encode())
    assert profiled("left,rawbin,file,list.txt,left", BOTH[1]) == expected()


def test_listed_paths_start_from_the_current_folder(profiled):
    Path("text/list").write_text(f"left/10.bin\n./left/9.bin\n{Path('left/B.bin').resolve()}\n")
    assert profiled("left,rawbin,file,text/list", BOTH[1]) == expected()


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.rstrip(","),
        lambda text: "\ufeff" + text.replace(", ", ",\r\n") + "\r\n\r\n",
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(" 0", " +0").replace(",", "E0 ,"),
    ],
    ids=["unended", "windows", "no-commas", "semicolons", "signs"],
)
def test_text_as_people_save_it(profiled, change):
    Path("text/9.txt").write_bytes(change(as_text(LEFT[1])).encode())
    assert profiled("left,rawtxt,dir,text", BOTH[1]) == expected()


def test_text_for_integers(profiled, refused):
    cast = onnx.helper.make_node("Cast", ["a,b"], ["y"], to=onnx.TensorProto.FLOAT)
    onnx.save(samples.make_model([cast], {"a,b": ("int8", [3])}, "y"), "model.onnx")
    Path("list").write_text("numbers")
    Path("numbers").write_text("-128, 2.0, 127")
    tensor = profiled("a,b,rawtxt,file,list").tensors["y"]
    assert (tensor.min, tensor.max) == (-128, 127)
    Path("numbers").write_text("1, 2,\n128")
    refused("a,b,rawtxt,file,list", words=["numbers: line 2", "fits int8", "'128'"])


@pytest.mark.parametrize(
    ("flags", "size", "box"),
    [
        ((), (15, 10), (2, 0, 12, 10)),
        (("--image-resize", 14), (21, 14), (5, 2, 15, 12)),
        (("--image-resize", 60), (90, 60), (40, 25, 50, 35)),
        (("--image-fit", "stretch"), (10, 10), (0, 0, 10, 10)),
    ],
)
def test_images_are_resized_as_pillow_does(profiled, flags, size, box):
    # A product with each pixel in a column of its own, so that the means give the image back.
    nodes = [samples.node("Flatten", "x", "flat"), samples.node("MatMul", "flat w", "y")]
    inputs = {"x": ("float32", [1, 3, 10, 10])}
    onnx.save(samples.make_model(nodes, inputs, "y", {"w": random(300, 2)}), "model.onnx")
    os.mkdir("images")
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 45, 3), np.uint8))
    image.save("images/photo", "PNG")
    flags += ("--image-white", 255, "--image-mean", "1,20,100", "--image-std", 2, "--image-bgr")
    means = profiled("x,image,dir,images", flags=flags).tensors["flat"].means
    pixels = np.asarray(image.resize(size, Image.Resampling.BILINEAR).crop(box))
    wanted = ((pixels - [1, 20, 100]) / 2).transpose(2, 0, 1)[::-1]
    assert means == pytest.approx(wanted.ravel(), abs=0.51)


def test_images_that_do_not_fit(refused):
    onnx.save(samples.identity(("float32", [1, 3, 10, 10])), "model.onnx")
    os.mkdir("images")
    Image.new("RGB", (20, 20)).save("images/a.png")
    refused("x,image,dir,images", flags=("--image-fit", "exact"), words=["a.png", "20", "10"])
    refused("x,image,dir,images", flags=("--image-resize", 8), words=["a.png", "8 pixels", "10"])
    refused("x,image,dir,left", words=["10.bin", "PNG or JPEG"])


def test_wrong_inputs(refused):
    refused(BOTH[0], words=["model.onnx", "'right' has no data set"])
    refused(*BOTH, "up,rawtxt,dir,text", words=["text", "no input 'up'", "'left', 'right'"])
    refused(*BOTH, "left,rawtxt,dir,text", words=["'left' has two data sets"])
    os.remove("right/9.npy")
    refused(*BOTH, words=["equally long", "left has 3", "right has 2"])


@pytest.mark.parametrize(
    ("dataset", "problem"),
    [
        ("left,rawbin,dir", "too few"),
        (",rawbin,dir,left", "empty field"),
        ("left,rawbin,dir,left,more", "too many"),
        ("left,csv,dir,left", "rawbin, rawtxt, npy, image"),
        ("left,rawbin,folder,left", "file, dir"),
    ],
)
def test_wrong_usage(refused, dataset, problem):
    refused(dataset, BOTH[1], words=[problem], status=2)


def test_wrong_sources(refused):
    refused("left,rawbin,dir,absent", BOTH[1], words=["absent", "No such"])
    refused("left,rawbin,file,absent", BOTH[1], words=["absent", "No such"])
    refused("left,rawbin,file,left", BOTH[1], words=["left", "not a folder"])
    for content, words in [
        (b"\n", ["list", "found none"]),
        (b"left/9.bin\r\n\r\nleft/8.bin", ["list: line 3", "left/8.bin"]),
        ("left/9.bin".encode("utf-16"), ["list", "UTF-16"]),
    ]:
        Path("list").write_bytes(content)
        refused("left,rawbin,file,list", BOTH[1], words=words)


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("left/B.bin", b"\0" * 20, ["24 bytes", "has 20"]),
        ("left/B.bin", b"", ["24 bytes", "has 0"]),
        ("left/B.bin", np.float32([0, 0, 0, 0, np.nan, 0]).tobytes(), ["'left'", "NaN", "finite"]),
        ("text/B.txt", b"1,2,3,4,5,6,7", ["6 numbers", "has 7"]),
        ("text/B.txt", b"1,2,3,4,5,nan", ["'left'", "NaN"]),
        ("text/B.txt", b"1,2,3,\n4,,5,6", ["line 2", "two commas"]),
        ("text/B.txt", b",1,2,3\n4,5,6", ["line 1", "before the comma"]),
        ("text/B.txt", b"1,2,3\n,4,5,6", ["line 2", "before the comma"]),
        ("text/B.txt", b"1,5;2,5;3,5", ["line 1", "decimal points", "'1,5'"]),
        ("text/B.txt", b"1;2;3\n4;;5;6", ["line 2", "two semicolons"]),
        ("text/B.txt", "1,2,3,4,5,6".encode("utf-16"), ["UTF-16"]),
    ],
)
def test_wrong_files(refused, file, content, words):
    Path(file).write_bytes(content)
    left = BOTH[0] if file.endswith(".bin") else "left,rawtxt,dir,text"
    refused(left, BOTH[1], flags=("--dim", "rows=2"), words=[file, *words])


def test_wrong_files_for_a_dynamic_axis(refused):
    np.save("right/9.npy", np.zeros((2, 4), np.float32))
    refused(*BOTH, words=["right/9.npy", "'right'", "3", "4"])
    Path("left/10.bin").write_bytes(b"")
    refused(*BOTH, words=["left/10.bin", "empty"])
    Path("left/10.bin").write_bytes(b"\0" * 20)
    refused(*BOTH, words=["left/10.bin", "12 bytes", "has 20"])


def test_the_output_is_checked_first(kiln):
    assert "overwrite 'model.onnx'" in kiln("profile", "model.onnx", "-o", "model.onnx", status=1)
    assert "absent/p.yaml" in kiln("profile", "model.onnx", "-o", "absent/p.yaml", status=1)


def test_a_terminal_gets_a_progress_bar(build_folder):
    screen, terminal = pty.openpty()
    command = [build_folder / "bin" / "kiln", "profile", "model.onnx", "-o", "p.yaml"]
    subprocess.run([*command, *(f"--input-dataset={d}" for d in BOTH)], stderr=terminal, check=True)
    assert b"] 3/3" in os.read(screen, 10_000)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize(
    "flags",
    [
        "-model=model.onnx -onnx-define-symbol=rows,2 -num-histogram-bins=10 -dump-profile=p.yaml",
        "--model model.onnx --num-histogram-bins 10 --dump-profile p.yaml -backend=Interpreter",
        "-m model.onnx -model-input=left,float,[2,3] -model-input right -num-histogram-bins 10 "
        "-dump-profile p.yaml -do-not-lower-nodes-for-profiling=Convolution",
    ],
)
def test_glows_model_profiler(build_folder, flags):
    os.symlink(build_folder / "bin" / "model-profiler", "linked")
    datasets = [f"-input-dataset={BOTH[0]}", "-input-dataset", BOTH[1]]
    subprocess.run(["./linked", *flags.split(), *datasets], check=True, capture_output=True)
    assert tk.Profile.load("p.yaml") == expected(bins=10)


def test_glows_inputs_must_be_the_models(refused):
    refused(*BOTH, flags=["-model-input=up"], words=["no input 'up'"])
    refused(*BOTH, flags=["-model-input=left,int32,[2,3]"], words=["float32", "int32"])
    refused(*BOTH, flags=["-model-input=left,float,[2,4]"], words=["'left'", "[2, 4]"])
