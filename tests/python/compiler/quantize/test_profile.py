"""`tk.profile`, and the file that a profile is saved in."""

import _thread
import itertools
import threading
import weakref

import numpy as np
import onnx
import pytest
import samples
import tensorkiln as tk
import yaml
from harness import make_model, node, random, run_onnxruntime
from profiled import convolutions, pictures

IDENTITY = samples.identity(("float32", ["n"]))


def profile_of(*arrays, **options):
    feeds = [{"x": np.asarray(array, np.float32)} for array in arrays]
    return tk.profile(IDENTITY, feeds, **options)


def test_every_tensor_of_the_model_has_its_true_statistics():
    model, feeds = convolutions(), pictures(3, batch=2)
    profile = tk.profile(model, iter(feeds), bins=16)
    names = [step.output[0] for step in model.graph.node]
    assert sorted(profile.tensors) == sorted(["x", *names])
    assert profile.runs == 3

    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[:-1])
    everything = {"x": np.concatenate([feed["x"] for feed in feeds])}
    for name, values in (everything | run_onnxruntime(model, everything)).items():
        tensor = profile.tensors[name]
        assert (tensor.min, tensor.max) == pytest.approx((values.min(), values.max()), abs=1e-4)
        assert tensor.zeros == np.sum(values == 0)
        assert sum(tensor.histogram) + tensor.zeros == values.size
        counts, _ = np.histogram(values[values != 0], 16, (values.min(), values.max()))
        assert tensor.histogram == pytest.approx(counts, abs=2 + values.size / 1000)
        if name in ("x", "relu", "flat"):
            others = tuple(axis for axis in range(values.ndim) if axis != 1)
            assert tensor.mean_axis == 1
            assert tensor.means == pytest.approx(values.mean(others), abs=1e-4)


def test_order_batching_and_threads_change_nothing():
    values = np.random.default_rng(0).standard_normal(300_000) * np.geomspace(1e-3, 1e3, 300_000)
    parts = np.array_split(values, 7)
    whole = profile_of(values, threads=2).tensors["x"]
    for arrays in (parts, parts[::-1]):
        tensor = profile_of(*arrays, threads=1).tensors["x"]
        assert (tensor.min, tensor.max, tensor.histogram) == (whole.min, whole.max, whole.histogram)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], (0, 0, 0, 0, 0)),
        ([0, -0.0], (0, 0, 0, 2, 0)),
        ([3, 3], (3, 3, 2, 0, 0)),
        ([-np.inf, 0, -2, 1], (-2, 1, 2, 1, 1)),
        ([-np.inf], (0, 0, 0, 0, 1)),
        ([-3.4e38, 3.4e38, 1e-45], (-3.4e38, 3.4e38, 3, 0, 0)),
        ([1e-45, 3e-40], (1e-45, 3e-40, 2, 0, 0)),
    ],
)
def test_extreme_values(values, expected, tmp_path):
    profile = profile_of(values)
    tensor = profile.tensors["x"]
    assert (tensor.min, tensor.max) == tuple(np.float32(expected[:2]))
    assert (sum(tensor.histogram), tensor.zeros, tensor.non_finite) == expected[2:]
    profile.save(tmp_path / "p.yaml")
    assert tk.Profile.load(tmp_path / "p.yaml") == profile


def test_half_floats_are_profiled_and_integers_are_not():
    feeds = [{"x": np.array([-1, 2], np.float16)}]
    assert tk.profile(samples.identity(("float16", [2])), feeds).tensors["y"].max == 2
    feeds = [{"x": np.array([-1, 2], np.int64)}]
    assert tk.profile(samples.identity(("int64", [2])), feeds).tensors == {}


def test_feeds_are_not_kept():
    alive = []

    def feeds():
        for seed in range(5):
            assert sum(array() is not None for array in alive) <= 1
            array = random(4, seed=seed)
            alive.append(weakref.ref(array))
            yield {"x": array}

    assert tk.profile(IDENTITY, feeds()).runs == 5


def test_ctrl_c_stops_an_endless_data_set():
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        tk.profile(IDENTITY, itertools.repeat({"x": random(4)}))


def test_progress(capsys):
    profile_of([1], [2], progress=True)
    assert "2/2" in capsys.readouterr().err
    profile_of([1], [2])
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("feeds", "pattern"),
    [
        ([], "at least one"),
        ({"x": random(2)}, "not one dict"),
        ([random(2)], r"feeds\[0\]: expected a dict"),
        ([{"x": random(2)}, {}], r"feeds\[1\]: input 'x' is missing"),
        ([{"x": random(2), "z": random(2)}], "no input 'z'"),
        ([{"x": np.zeros(2)}], "float64"),
        ([{"x": np.float32([1, np.nan])}], "'x' holds NaN at element 1"),
        ([{"x": np.float32([np.inf])}], "'x' holds infinity"),
    ],
)
def test_bad_feeds(feeds, pattern):
    with pytest.raises(tk.Error, match=pattern):
        tk.profile(IDENTITY, feeds)


def test_the_fingerprint_ignores_sizes_and_storage_but_not_weights(tmp_path):
    fingerprint = tk.profile(convolutions(), pictures(1)).model
    # Saved profiles hold it, so no release may compute another.
    assert fingerprint == "d639a3cf3c338e68"
    assert tk.profile(convolutions(batch=4), pictures(1, batch=4)).model == fingerprint
    onnx.save(convolutions(), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert tk.profile(tmp_path / "m.onnx", pictures(1), dims={"batch": 1}).model == fingerprint
    assert tk.profile(convolutions(seed=9), pictures(1)).model != fingerprint


NAMES = [
    "null",
    "~",
    "1e3",
    "yes",
    "a: b",
    "- #c",
    "'\"\\",
    " x ",
    "two\nlines\t",
    "名前😀",
    "k" * 2000,
]


def test_any_name_survives_the_file(tmp_path):
    names = [*NAMES, "\0\x1b\x85\ufffe", "BYTES"]
    nodes = [onnx.helper.make_node("Neg", [a], [b]) for a, b in itertools.pairwise(["x", *names])]
    model = make_model([*nodes, node("Abs", "BYTES", "y")], {"x": ("float32", [2])}, "y")
    serialized = model.SerializeToString().replace(b"BYTES", b"\xff\xc0abc")
    profile = tk.profile(serialized, [{"x": np.float32([1e-5, 1e20])}], bins=2)
    assert set(profile.tensors) == {"x", "y", *names[:-1], "\udcff\udcc0abc"}
    profile.save(tmp_path / "p.yaml")
    assert tk.Profile.load(tmp_path / "p.yaml") == profile

    entries = yaml.safe_load((tmp_path / "p.yaml").read_bytes())["tensors"]
    assert set(NAMES) < {entry["name"] for entry in entries}
    assert all(isinstance(entry["min"], float) for entry in entries)


CLEAN = """\
kiln_profile: 1
model: "0123456789abcdef"
runs: 2
float_layers:
  - "first"
tensors:
  - name: "x"
    min: -1.5
    max: 2
    histogram: [3, 4]
"""


def load_text(text, folder):
    (folder / "p.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return tk.Profile.load(folder / "p.yaml")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        "\n\n" + CLEAN.replace("\n", "  \n\n"),
        CLEAN.rstrip(),
        "# Mine.\n---\n" + CLEAN + "...\n",
        CLEAN.replace("4]", "4,]"),
        yaml.safe_dump(yaml.safe_load(CLEAN)),
    ],
    ids=["crlf", "cr", "bom", "utf-16", "blanks", "unended", "markers", "comma", "pyyaml"],
)
def test_files_as_people_save_them(text, tmp_path):
    profile = load_text(text, tmp_path)
    assert profile == load_text(CLEAN, tmp_path)
    assert (profile.float_layers, profile.tensors["x"].histogram) == (["first"], [3, 4])


GLOW = """\
---
GlowToolsVersion: 'demo'
...
---
GraphPreLowerHash: 0x1F2E3D4C5B6A7988
...
---
- NodeOutputName: 'fc1__1:0'
  Min: -1.5
  Max: 2.25
  Histogram: [ 3, 40,
               18, 1 ]
...
"""


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        (GLOW, "Glow's internal names.*`kiln profile MODEL.onnx --input-dataset"),
        (GLOW[GLOW.index("- Node") :], "Glow's internal names"),
        ("", "not a profile"),
        ("- a\n- b\n", "not a profile"),
        (CLEAN[:-3], "line 10: it is not valid YAML"),
        (CLEAN.replace("profile: 1", "profile: 2"), "version 2.*upgrade"),
        (CLEAN.replace("float_layers", "float_layer"), "line 4: unknown key 'float_layer'"),
        (CLEAN.replace("-1.5", "3"), "line 7: tensors: the min of 'x'"),
        (CLEAN.replace("-1.5", "-1,5"), "line 8: min: expected a finite number"),
        (CLEAN.replace("-1.5", ".nan"), "line 8: min: expected a finite number"),
        (CLEAN.replace("[3,", "[-3,"), "line 10: histogram: expected a count"),
        (CLEAN.replace("    max: 2\n", ""), "line 7: tensors: this entry lacks the key 'max'"),
        (CLEAN + "    max: 3\n", "line 11: max: it is given twice"),
        (CLEAN + CLEAN[CLEAN.index("  - name") :], "line 11: tensors: tensor 'x' has two entries"),
        (CLEAN + "---\n" + CLEAN, "one YAML document"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files(text, pattern, tmp_path):
    with pytest.raises(tk.Error, match="p.yaml: .*" + pattern):
        load_text(text, tmp_path)
