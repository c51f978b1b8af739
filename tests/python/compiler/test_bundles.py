"""`kiln bundle`, and `model-compiler`: each bundle is linked statically, and run."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import samples
import tensorkiln as tk
from bundles import Program, call
from encoders import Encoder, sentences
from harness import assert_same, const, make_graph, make_model, node, random
from profiled import convolutions, pictures
from sheet import Sheet, conv, weights
from stored import package_files, read_record


@pytest.fixture
def bundle(kiln):
    def make(model, *flags, status=0):
        onnx.save(model, "net.onnx")
        return kiln("bundle", "net.onnx", "-o", "out", *flags, status=status)

    return make


def assert_as_package(package, feeds, **tolerances):
    program = Program("out")
    assert_same(
        program.run(feeds), tk.Runner(package).run(feeds), **tolerances or {"rtol": 0, "atol": 0}
    )
    assert (program.allocations, program.threads_started) == (0, 0)
    return program


def inverted_residual():
    add = Sheet()
    x = add("Relu", conv(add, random(1, 3, 64, 64), 16, 3, 3, 3, strides=[2, 2]))
    wide = add("HardSwish", conv(add, x, 64, 16, 1, 1))
    narrow = conv(
        add, add("Relu", conv(add, wide, 64, 1, 3, 3, group=64, pads=[1] * 4)), 16, 64, 1, 1
    )
    pooled = add("Flatten", add("GlobalAveragePool", add("Add", narrow, x)))
    add("MatMul", pooled, weights(16, 10))
    return add


def test_a_mobile_network_is_small_and_exports_only_its_own_names(bundle):
    sheet = inverted_residual()
    bundle(sheet.model())
    program = assert_as_package(tk.compile(sheet.model()), sheet.feeds)
    assert program.path.stat().st_size < 2 * 2**20
    exported = call("nm", "--extern-only", "--defined-only", "-j", "out/net.o").split()
    assert exported == ["net", "net_config", "net_error", "net_set_threads"]
    sections = call("readelf", "-SW", "out/net.o")
    assert [word in sections for word in ("multiply_tile", "softmax", "winograd_input")] == [
        1,
        0,
        0,
    ]
    assert not {"open", "open64", "fopen", "openat"} & {*call("nm", "-uj", "out/net.o").split()}

    alone = program.run(sheet.feeds)
    assert_same(program.run(sheet.feeds, threads=3, runs=5), alone, rtol=0, atol=0)
    assert (program.allocations, program.threads_started) == (0, 2)


def test_int8(bundle):
    model, feeds = convolutions(2), pictures(1, 2)[0]
    tk.profile(model, [feeds]).save("p.yaml")
    bundle(model, "--profile", "p.yaml")
    assert_as_package(tk.compile(model, profile="p.yaml"), feeds)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--backend reference",
        "--compute-type bfloat16",
        "--activations dynamic",
        "--weight-type int4",
        "--weight-type int4 --activations dynamic",
    ],
)
def test_a_transformer_from_its_package(kiln, flags):
    onnx.save(Encoder(shape=(2, 9)).giving(), "m.onnx")
    kiln("compile", "m.onnx", "-o", "net.kiln", *flags.split())
    kiln("bundle", "net.kiln", "-o", "out")
    assert_as_package("net.kiln", sentences("111110000", "1" * 9))


@pytest.mark.parametrize("options", [{"favor_size": True}, {"compute_type": "bfloat16"}], ids=str)
def test_what_a_package_computes_as_it_loads_is_stored(kiln, options, monkeypatch):
    add = Sheet()
    conv(add, random(1, 32, 24, 24), 32, 32, 3, 3, pads=[1] * 4)
    conv(add, random(1, 64, 8, 8), 32, 64, 3, 3, pads=[1] * 4)
    tk.compile(add.model(), **options).save("net.kiln")
    assert "load" in [program.role for program in tk.Package.load("net.kiln").programs]
    kiln("bundle", "net.kiln", "-o", "out")
    assert_as_package("net.kiln", add.feeds, atol=0.02)
    monkeypatch.setenv("KILN_CPU", "scalar")
    assert_as_package("net.kiln", add.feeds, atol=0.02)


def test_outputs_that_are_inputs_constants_repeats_and_branches(bundle):
    branches = {
        "then_branch": make_graph([node("Sin", "x", "a")], {}, "a"),
        "else_branch": make_graph([node("Identity", "x", "b")], {}, "b"),
    }
    nodes = [node("If", "flag", "chosen", **branches), node("Slice", "x zero zero", "nothing")]
    nodes += [
        node("Identity", *pair) for pair in [("x", "same"), ("w", "fixed"), ("chosen", "again")]
    ]
    feeds = {"x": random(3, 5), "flag": np.array(True)}
    model = make_model(
        nodes, feeds, "chosen same fixed again nothing", {"w": random(7), "zero": [0]}
    )
    bundle(model)
    for flag in (True, False):
        assert_as_package(tk.compile(model), feeds | {"flag": np.array(flag)})


STORED = """
    bags-uint8 block-weights bfloat16-chains filters image-layers integer-layers integer-weights
    line-filters masks-and-views recurrent-cpu transformer-cpu
"""


@pytest.mark.parametrize("name", STORED.split())
def test_stored_packages_link_alone_and_allocate_nothing(kiln, name):
    record = samples.ROOT / "tests/packages/format1" / f"{name}.npz"
    kiln("bundle", *package_files(record), "-o", "out", "--name", "net")
    assert_as_package(package_files(record), read_record(record)[0])


def test_failures_are_statuses(bundle):
    add = Sheet()
    add("Gather", const(random(4, 2)), np.array([4]), name="lookup")
    bundle(add.model())
    program = Program("out")
    with pytest.raises(RuntimeError, match=r"node 'lookup' \(Gather\).* 4"):
        program.run(add.feeds)
    with pytest.raises(RuntimeError, match="threads must be from 1"):
        program.run(add.feeds, threads=0)
    Path("out/net.weights.bin").write_bytes(bytes(4096))
    with pytest.raises(RuntimeError, match="does not hold the weights"):
        program.run(add.feeds)


TWO_BUNDLES = """
#include <stdio.h>
#include "exp_model.h"
#include "B.h"

#define REGIONS(P) \\
  static GLOW_MEM_ALIGN(64) uint8_t tensors[P##_MUTABLE_MEM_SIZE], scratch[P##_ACTIVATIONS_MEM_SIZE]
#define AT(offset) *(float*)GLOW_GET_ADDR(tensors, offset)
static GLOW_MEM_ALIGN(64) uint8_t first[] = {
#include "exp_model.weights.txt"
}, second[] = {
#include "B.weights.txt"
};

int main(void) {
  {
    REGIONS(EXP_MODEL);
    AT(EXP_MODEL_gpu_0_data_2) = 2;
    if (exp_model(first, tensors, scratch) != GLOW_SUCCESS) return 1;
    printf("%g %g %g", AT(EXP_MODEL_A0), AT(EXP_MODEL_MEM_ALIGN_2), AT(EXP_MODEL_gpu_0_data));
  }
  REGIONS(B);
  AT(B_gpu_0_data_2) = 3;
  if (run_b(second, tensors + 1, scratch) == GLOW_SUCCESS || *exp_model_error()) return 1;
  if (run_b(second, tensors, scratch) != GLOW_SUCCESS) return 1;
  printf(" %g %s", AT(B_config.symbolTable[1].offset), B_config.symbolTable[0].name);
  return sizeof first != EXP_MODEL_CONSTANT_MEM_SIZE || B_config.numSymbols != 6;
}
"""


def test_two_bundles_with_awkward_names_in_one_c_program(kiln, build_folder):
    names = ["0", "MEM_ALIGN", "gpu_0_data", "config", '*/ "\n#error ??/ é\\']
    nodes = [node("Mul", ["gpu_0/data", f"w{i}"], [name]) for i, name in enumerate(names)]
    factors = {f"w{i}": np.float32(10 + i) for i in range(len(names))}
    onnx.save(make_model(nodes, {"gpu_0/data": ("float32", [1])}, names, factors), "exp.onnx")
    compiler = (
        build_folder / "bin/model-compiler",
        "-backend=CPU",
        "-model=exp.onnx",
        "-emit-bundle=.",
    )
    call(*compiler, "-model-input=gpu_0/data,float,[1]", "-relocation-model=pic")
    call(*compiler, "-network-name=B", "-main-entry-name", "run_b", "-bundle-api=static")
    call(*compiler, "-network-name=C", "-bundle-api", "dynamic")
    assert not Path("C.weights.txt").exists()
    Path("main.c").write_text(TWO_BUNDLES)
    call("cc", "-std=c99", "-Wall", "-Werror", "-c", "main.c")
    for linking in ("-static", "-pie"):
        call("c++", "main.o", "exp_model.o", "B.o", linking, "-o", "main")
        assert call("./main") == "20 22 24 30 gpu_0_data_2"
    call("c++", "-shared", "B.o", "-Wl,--no-undefined", "-o", "libb.so")


def counting():
    nodes = [node("NonZero", "x", "places", name="find"), node("ReduceSum", "places", "y")]
    return make_model(nodes, {"x": random(3)}, "y")


@pytest.mark.parametrize(
    ("model", "flags", "status", "message"),
    [
        (convolutions(), "", 1, "axis 0 of input 'x' is dynamic; give --dim batch=N"),
        (make_model([node("NonZero", "x", "y")], {"x": random(3)}, "y"), "", 1, "axis 1 of output"),
        (counting(), "", 1, "'find'"),
        (samples.identity(("string", [2])), "", 1, "input 'x' is not a tensor of numbers"),
        (convolutions(1), "--replaceable all", 1, "cannot be replaceable"),
        (convolutions(1), "--backend opencl", 1, "not on a GPU"),
        (convolutions(1), "--name 3d", 1, "not a C identifier"),
        (convolutions(1), "--entry malloc", 1, "is reserved"),
        (convolutions(1), "--entry net_error", 1, "one of the bundle's own"),
        (convolutions(1), "-model-input=x,int32,[1,3,8,8]", 1, "-model-input says int32"),
        (convolutions(1), "--favor-size", 2, "no effect on a bundle"),
        (convolutions(1), "-target=arm -mcpu=cortex-m7", 2, "no target 'arm'"),
        (convolutions(1), "-target=aarch64-none-elf", 2, "no target 'aarch64-none-elf'"),
        (convolutions(1), "-mcpu=cortex-m4", 2, "no target -mcpu=cortex-m4"),
        (convolutions(1), "-float-abi=soft", 2, "not one of hard"),
        (convolutions(1), "-mattr=+neon", 2, "mattr"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_write_nothing(bundle, model, flags, status, message):
    assert message in bundle(model, *flags.split(), status=status)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("compiler", "message"), [("no-such-c++", "needs the program"), ("c++ -fno-such", "failed")]
)
def test_a_compiler_that_fails_leaves_nothing(bundle, monkeypatch, tmp_path, compiler, message):
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert message in bundle(convolutions(1), status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["net.onnx"]
