"""The `kiln` command, as a user meets it."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import samples
import tensorkiln as tk
from endings import snapshot
from harness import assert_same, make_model, node, random, run_onnxruntime

LEFT, RIGHT = random(2, 3), random(2, 3, seed=1)
INPUTS = ("--input", "left=left.npy", "--input", "right=right.npy")


@pytest.fixture(autouse=True)
def files(kiln):
    onnx.save(samples.difference(), "model.onnx")
    tk.compile("model.onnx").save("model.kiln")
    np.save("left.npy", LEFT)
    np.save("right.npy", RIGHT)


@pytest.fixture
def refused(kiln):
    """Runs a command that must fail, say all of `words`, and change no file."""

    def run(*arguments, words, status=1):
        before = snapshot()
        message = kiln(*arguments, status=status)
        assert [word for word in words if word not in message] == [], message
        assert snapshot() == before

    return run


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_compile_then_run(kiln, backend):
    kiln("compile", samples.DIGITS, "-o", "digits.kiln", "--backend", backend, "--favor-size")
    sample = f"image={samples.DIGITS_SAMPLE}"
    printed = kiln("run", "--input", sample, "digits.kiln", "--output-dir", "a/b", "--threads", 2)
    assert printed == "probabilities  float32[1, 10]  a/b/probabilities.npy\n"
    expected = run_onnxruntime(onnx.load(samples.DIGITS), {"image": np.load(samples.DIGITS_SAMPLE)})
    assert_same(np.load("a/b/probabilities.npy"), expected["probabilities"])
    assert (
        json.loads(kiln("inspect", "digits.kiln", "--json"))["partitions"][0]["backend"] == backend
    )


def test_compile_options(kiln, refused):
    kiln("compile", "model.onnx", "-o", "fixed.kiln", "--dim", "rows=5")
    assert tk.Package.load("fixed.kiln").inputs[0].shape == (5, 3)

    onnx.save(samples.identity(("float32", None)), "unranked.onnx")
    refused("compile", "unranked.onnx", "-o", "out.kiln", words=["'x'", "--shape"])
    kiln("run", "unranked.onnx", "--shape", "x=?,3", "--input", "x=left.npy")
    assert_same(np.load("y.npy"), LEFT)

    onnx.save(samples.fed_axes(), "sum.onnx")
    np.save("axes.npy", np.int64([1]))
    refused("compile", "sum.onnx", "-o", "out.kiln", words=["'axes'", "--freeze"])
    kiln("run", "sum.onnx", "--freeze", "axes=axes.npy", "--input", "x=left.npy")
    assert_same(np.load("y.npy"), LEFT.sum(1))


def test_names_and_paths_with_equals_signs(kiln):
    onnx.save(make_model([node("Neg", "a=b", "y")], {"a=b": LEFT}, "y"), "equals.onnx")
    np.save("c=d.npy", LEFT)
    kiln("run", "equals.onnx", "--input", "a=b=c=d.npy")
    assert_same(np.load("y.npy"), -LEFT)


def test_sequences(kiln):
    onnx.save(samples.identity([LEFT]), "sequence.onnx")
    kiln("run", "sequence.onnx", "--input", "x=left.npy", "--input", "x=right.npy")
    assert_same([np.load("y.0.npy"), np.load("y.1.npy")], [LEFT, RIGHT])


def test_maps(kiln):
    zip_map = node("ZipMap", "x", "y", domain="ai.onnx.ml", classlabels_strings=["a", "b", "c"])
    onnx.save(make_model([zip_map], {"x": LEFT}, "y"), "zip.onnx")
    kiln("run", "zip.onnx", "--input", "x=left.npy")
    assert np.load("y.keys.npy").tolist() == ["a", "b", "c"]
    assert_same(np.load("y.values.npy"), LEFT)


def test_trace(kiln):
    kiln("run", "model.kiln", *INPUTS, "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert events.pop()["args"] == {"name": "device cpu"}
    layers = json.loads(kiln("inspect", "model.kiln", "--json"))["layers"]
    assert [event["cat"] for event in events] == [layer["kernel"] for layer in layers] != []
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)


def test_inspect(kiln):
    report = json.loads(kiln("inspect", "model.kiln", "--json"))
    assert report == json.loads(kiln("inspect", "model.onnx", "--json"))
    assert [(a["name"], a["dtype"], a["shape"]) for a in report["inputs"]] == [
        ("left", "float32", ["rows", 3]),
        ("right", "float32", ["rows", 3]),
    ]
    assert [anchor["name"] for anchor in report["outputs"]] == ["minus", "joined"]
    assert report["partitions"][0].keys() >= {"name", "device", "backend", "memory_bytes"}
    listing = kiln("inspect", "model.kiln")
    assert "main     input      left    float32[rows, 3]  main:in:0\n" in listing


@pytest.mark.parametrize("model", ["model.kiln", "model.onnx"])
def test_bench(kiln, model):
    report = json.loads(
        kiln("bench", model, "--dim", "rows=4", "--runs", 9, "--threads", 1, "--json")
    )
    assert (report["runs"], report["threads"]) == (9, 1)
    assert [anchor["shape"] for anchor in report["inputs"]] == [[4, 3], [4, 3]]
    latencies = [report["latency_ms"][key] for key in ("min", "p50", "p90", "p99", "max")]
    assert latencies == sorted(latencies)
    assert report["runs_per_second"] == pytest.approx(1000 / report["latency_ms"]["mean"])
    assert report["memory_bytes"]["peak_resident"] > 0
    assert report["layers"][0]["median_ms"] >= 0


def test_bench_sizes_made_up_inputs_to_fit_given_ones(kiln):
    assert "right: float32[2, 3]" in kiln("bench", "model.kiln", *INPUTS[:2], "--seconds", 0)
    assert "right: float32[1, 3]" in kiln("bench", "model.kiln", "--seconds", 0)


def test_verify(kiln):
    # Four of them survive only with their channels last.
    assert "All 7 tensors agree" in kiln("verify", samples.DIGITS, "--dim", "batch=3")
    assert "All 2 tensors agree" in kiln("verify", "model.onnx", *INPUTS, "--tolerance", 0)


def test_operator_page_is_current(kiln):
    table = kiln("operators")
    assert "| ai.onnx | Conv | 1 |\n" in table
    assert (samples.ROOT / "docs/operators.md").read_text().endswith(table), "run 'make docs'"


def test_help_and_version(kiln):
    assert kiln("--version") == f"kiln {tk.__version__}\n"
    assert "--freeze" in kiln("compile", "--help")


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("", "compile"),
        ("melt model.onnx", "no command 'melt'"),
        ("profile model.onnx -o p.yaml --loss y", "--loss"),
        ("weights model.onnx", "--output"),
        ("compile -o out.kiln", "MODEL"),
        ("compile model.onnx extra.onnx -o out.kiln", "extra.onnx"),
        ("compile model.onnx -o out.kiln --fast", "--fast"),
        ("compile model.onnx -o out.kiln --backend tpu", "tpu"),
        ("compile model.onnx -o out.kiln --dim rows", "rows"),
        ("compile model.onnx -o out.kiln --dim rows=-2", "-2"),
        ("compile model.onnx -o out.kiln --dim rows=1 --dim rows=2", "twice"),
        ("compile model.onnx -o out.kiln --shape x=1,,2", "--shape"),
        ("run model.kiln --input left.npy", "left.npy"),
        ("run model.kiln --threads -1", "--threads"),
        ("bench model.kiln --runs 0", "--runs"),
    ],
)
def test_wrong_usage(refused, line, word):
    refused(*line.split(), words=[word], status=2)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("compile absent.onnx -o out.kiln", ["absent.onnx", "No such file"]),
        ("compile /dev -o out.kiln", ["folder has no ONNX file"]),
        ("compile model.kiln -o out.kiln", ["model.kiln", "package"]),
        ("compile model.onnx -o ./model.onnx", ["overwrite"]),
        ("compile model.onnx -o absent/out.kiln", ["absent/out.kiln", "No such file"]),
        ("compile model.onnx -o model.kiln --dim row=1", ["'row'", "'rows'"]),
        ("inspect model.kiln --dot model.kiln", ["overwrite"]),
        ("run model.kiln --trace ./model.kiln", ["overwrite"]),
        ("inspect absent.kiln", ["absent.kiln", "No such file"]),
        ("inspect model.kiln --backend cpu", ["compiled already"]),
        ("bench model.kiln --dim row=1", ["'row'", "'rows'"]),
    ],
)
def test_failures(refused, line, words):
    refused(*line.split(), words=words)


@pytest.mark.parametrize("word", samples.NOT_MODELS)
def test_what_is_not_a_model_is_named(refused, word):
    Path("bad.onnx").write_bytes(samples.NOT_MODELS[word])
    refused("compile", "bad.onnx", "-o", "model.kiln", words=["bad.onnx", word])


def test_every_unsupported_operator_is_listed(refused):
    onnx.save(samples.unsupported(), "bad.onnx")
    words = ["Frobnicate", "first", "21", "Twiddle", "second", "com.example"]
    refused("compile", "bad.onnx", "-o", "out.kiln", words=words)


def test_damaged_package(refused):
    whole = Path("model.kiln").read_bytes()
    Path("short.kiln").write_bytes(whole[: len(whole) // 2])
    refused("run", "short.kiln", *INPUTS, words=["short.kiln", "truncated"])


@pytest.mark.parametrize(
    ("assignment", "array", "words"),
    [
        ("rihgt=bad.npy", RIGHT, ["'rihgt'", "'left'", "'right'"]),
        ("left=bad.npy", RIGHT, ["'left'", "twice"]),
        ("right=absent.npy", RIGHT, ["'right'", "absent.npy", "No such file"]),
        ("right=bad.npy", RIGHT.astype(np.int32), ["'right'", "float32", "int32"]),
        ("right=bad.npy", random(2, 7), ["'right'", "3", "7"]),
        ("right=bad.npy", random(5, 3), ["'left'", "'right'", "2", "5"]),
    ],
)
def test_bad_inputs(refused, assignment, array, words):
    np.save("bad.npy", array)
    arguments = (*INPUTS[:2], "--input", assignment, "--output-dir", "out", "--trace", "trace.json")
    refused("run", "model.kiln", *arguments, words=words)


def test_no_output_appears_unless_all_can(refused):
    arguments = ("run", "model.kiln", *INPUTS)
    refused(*arguments, "--output-dir", "a/b", "--trace", "absent/t.json", words=["absent/t.json"])
    refused(*arguments, "--output-dir", "left.npy", words=["left.npy", "folder"])
    Path("joined.npy").mkdir()
    refused(*arguments, words=["joined.npy", "folder"])
