"""Kiln loses no file, and a package does not depend on the files that it came from."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorkiln as tk
from harness import assert_same, make_model, node, random

X = random(1, 64)


def product(seed=0, op_type="Relu", size=64):
    nodes = [node("MatMul", "x w", "t"), node(op_type, "t", "y")]
    return make_model(nodes, {"x": X}, "y", {"w": random(64, size, seed=seed)})


@pytest.fixture
def files(kiln):
    onnx.save(product(), "m.onnx", save_as_external_data=True, location="m.data")
    os.mkdir("data")
    for path in ("x.npy", "y.npy", "data/0.npy"):
        np.save(path, X)
    Path("list.txt").write_text("x.npy\n")
    Path("devices.yaml").write_text("- {name: d, backendName: CPU}\n")
    os.symlink("m.data", "link")
    kiln("compile", "m.onnx", "-o", "m.kiln")
    kiln("profile", "m.onnx", "--input-dataset", "x,npy,dir,data", "-o", "p.yaml")
    return lambda: {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "compile m.onnx -o m.data",
        "compile m.onnx -o link",
        "compile m.onnx -o new.kiln --weights-file m.data",
        "compile m.onnx --profile p.yaml -o p.yaml",
        "compile m.onnx --devices devices.yaml -o devices.yaml",
        "compile m.onnx --freeze x=x.npy -o x.npy",
        "weights m.onnx -o m.data",
        "run m.kiln --input x=y.npy",
        "run m.kiln --input x=x.npy --trace x.npy",
        "run m.onnx --input x=x.npy --trace m.data",
        "inspect m.onnx --dot m.data",
        "profile m.onnx --input-dataset x,npy,dir,data -o data/0.npy",
        "profile m.onnx --input-dataset x,npy,dir,data -o m.data",
        "profile m.onnx --input-dataset x,npy,file,list.txt -o x.npy",
        "tune m.onnx --profile p.yaml --input-dataset x,npy,dir,data --max-error 1 -o data/0.npy",
        "tune m.onnx --profile p.yaml --input-dataset x,npy,dir,data --max-error 1 -o p.yaml",
    ],
)
def test_no_command_writes_over_what_it_reads(command, kiln, files):
    before = files()
    assert "would overwrite" in kiln(*command.split(), status=1)
    assert files() == before


def test_two_outputs_need_two_files(kiln, files):
    before = files()
    assert "both" in kiln("run", "m.kiln", "--input", "x=x.npy", "--trace", "y.npy", status=1)
    assert files() == before


def test_a_program_may_save_over_what_it_loaded(tmp_path):
    tk.compile(product()).save(tmp_path / "m.kiln")
    tk.Package.load(tmp_path / "m.kiln").save(tmp_path / "m.kiln")
    assert tk.Runner(tmp_path / "m.kiln").run({"x": X})["y"].shape == (1, 64)


@pytest.mark.parametrize("size", [64, 20_000])
@pytest.mark.parametrize("replaceable", [(), "all"])
@pytest.mark.parametrize("damage", ["copy", "truncate"])
def test_a_loaded_package_outlives_its_files(damage, replaceable, size, tmp_path):
    live, other = ([tmp_path / f"{name}.{i}" for i in range(2)] for name in ("live", "other"))
    for seed, (program, weights) in enumerate((live, other)):
        tk.compile(product(seed, size=size), replaceable=replaceable).save(
            program, weights_file=weights
        )
    package = tk.Package.load(live)
    runner = tk.Runner(package)
    expected = runner.run({"x": X})
    for source, target in zip(other, live, strict=True):
        shutil.copyfile(source, target) if damage == "copy" else os.truncate(target, 0)
    for each in (runner, tk.Runner(package)):
        assert_same(each.run({"x": X}), expected, rtol=0, atol=0)


def test_pages_are_shared_only_on_request(tmp_path, monkeypatch):
    path = tmp_path / "m.kiln"
    tk.compile(product()).save(path)

    def is_mapped(load, **options):
        loaded = load(path, **options)
        return loaded is not None and str(path) in Path("/proc/self/maps").read_text()

    for load in (tk.Package.load, tk.read_blobs):
        assert not is_mapped(load)
        assert is_mapped(load, share_pages=True)
    monkeypatch.setenv("KILN_SHARE_PAGES", "1")
    assert is_mapped(tk.Runner)
    monkeypatch.setenv("KILN_SHARE_PAGES", "yes")
    with pytest.raises(tk.Error, match="must be 0 or 1"):
        tk.Runner(path)


@pytest.mark.parametrize("replaceable", [(), "all"])
def test_the_halves_of_two_saves_do_not_load_together(replaceable, tmp_path):
    for name, model in (("old", product(0, "Relu")), ("new", product(1, "Tanh"))):
        package = tk.compile(model, replaceable=replaceable)
        package.save(tmp_path / f"{name}.kiln", weights_file=tmp_path / f"{name}.weights")
    for program, weights in (("old", "new"), ("new", "old")):
        with pytest.raises(tk.Error, match=r"saved with another program|is missing"):
            tk.Package.load([tmp_path / f"{program}.kiln", tmp_path / f"{weights}.weights"])


def test_retrained_weights_still_replace_a_programs_own(tmp_path):
    def save(name, model, **options):
        package = tk.compile(model, replaceable="all", **options)
        package.save(tmp_path / f"{name}.kiln", weights_file=tmp_path / f"{name}.weights")
        return tk.Runner(package).run({"x": X})

    save("first", product(0))
    retrained = save("retrained", product(1))
    save("elsewhere", product(1), backend="reference")
    for weights in (["retrained"], ["first", "elsewhere"]):
        paths = [tmp_path / "first.kiln", *(tmp_path / f"{name}.weights" for name in weights)]
        assert_same(tk.Runner(paths).run({"x": X}), retrained)
