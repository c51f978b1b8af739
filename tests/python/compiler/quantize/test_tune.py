"""`tk.tune` and `kiln tune`."""

import _thread
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorkiln as tk
from harness import make_model, node, random, run

WIDTH = 64
FEEDS = [{"x": random(16, WIDTH, seed=seed)} for seed in range(10)]


def chain(outliers):
    """Five products. Before each of `outliers`, one column is scaled up by that much, and its row
    of the weights down, so that the other columns lose their precision in int8.
    """
    nodes, constants, x = [], {}, "x"
    for layer in range(5):
        gains = np.ones(WIDTH, np.float32)
        gains[0] = outliers.get(layer, 1)
        weights = np.linalg.qr(random(WIDTH, WIDTH, seed=layer))[0] / gains[:, None]
        constants |= {f"g{layer}": gains, f"w{layer}": weights.astype(np.float32)}
        nodes += [
            node("Sin", x, f"s{layer}"),
            node("Mul", f"s{layer} g{layer}", f"in{layer}"),
            node("MatMul", f"in{layer} w{layer}", x := f"out{layer}", name=f"layer{layer}"),
        ]
    return make_model(nodes, {"x": ("float32", ["rows", WIDTH])}, x, constants)


MODEL = chain({1: 30, 3: 100})
EXPECTED = np.concatenate([run(MODEL, feed)["out4"] for feed in FEEDS])
LABELS = EXPECTED.argmax(axis=1).reshape(len(FEEDS), -1)


@pytest.fixture(scope="module")
def profile():
    return tk.profile(MODEL, FEEDS)


def weight_bytes(package):
    """Stands in for a clock, on which narrower weights are faster."""
    return sum(blob.byte_size for blob in package.blobs() if blob.kind == "tensor")


def tune(model, feeds, **options):
    return tk.tune(model, feeds, **{"compute_type": "float32", "timer": weight_bytes} | options)


def outputs_of(package):
    runner = tk.Runner(package)
    return np.concatenate([runner.run(feed)["out4"] for feed in FEEDS])


def error_of(package):
    return np.linalg.norm(outputs_of(package) - EXPECTED) / np.linalg.norm(EXPECTED)


def inverted_residual(activation):
    """The depthwise layer scales down one channel, which is far larger than the others."""
    gains = np.ones((WIDTH, 1, 1, 1), np.float32)
    gains[0] = 100
    constants = {
        "expand": random(WIDTH, WIDTH, 1, 1, seed=1) * gains / 8,
        "taps": random(WIDTH, 1, 3, 3, seed=2) / gains,
        "project": random(WIDTH, WIDTH, 1, 1, seed=3),
    }
    nodes = [
        node("Conv", "x expand", "wide", name="expand"),
        node(activation, "wide", "active"),
        node("Conv", "active taps", "mixed", name="depthwise", group=WIDTH),
        node("Conv", "mixed project", "y", name="project"),
    ]
    model = make_model(nodes, {"x": ("float32", [1, WIDTH, 32, 32])}, "y", constants)
    feeds = [{"x": random(1, WIDTH, 32, 32, seed=seed)} for seed in range(3)]
    return model, feeds, tk.profile(model, feeds)


def test_a_layer_is_blamed_though_alone_it_would_be_faster_in_float():
    model, feeds, profile = inverted_residual("Relu")
    tuning = tune(model, feeds, profile=profile, max_error=0.05)
    assert tuning.layers[0].name == "depthwise"
    assert tuning.layers[0].harm == pytest.approx(tuning.untuned.error, 0.2)
    assert tuning.profile.float_layers == ["depthwise"]


@pytest.mark.parametrize("activation", ["HardSwish", "Gelu"])
def test_depthwise_layers_after_a_dip_need_no_tuning(activation):
    model, feeds, profile = inverted_residual(activation)
    reasons = [layer.reason for layer in tk.quantizable_layers(model, profile=profile)]
    assert reasons == ["", "it is depthwise, and follows SiLU, GELU or hard swish", ""]
    tuning = tune(model, feeds, profile=profile, max_error=0.05)
    assert (tuning.profile.float_layers, tuning.tuned) == (["depthwise"], tuning.untuned)


@pytest.mark.parametrize(
    ("budget", "kept"), [(1, []), (0.25, ["layer3"]), (0.05, ["layer3", "layer1"])]
)
def test_the_fewest_layers_stay_in_float(profile, budget, kept):
    tuning = tune(MODEL, iter(FEEDS), profile=profile, max_error=budget)
    assert [layer.name for layer in tuning.layers[:2]] == ["layer3", "layer1"]
    assert [layer.name for layer in tuning.layers if layer.keeps_float] == kept
    assert tuning.profile.float_layers == sorted(kept)
    assert tuning.untuned.error == pytest.approx(error_of(tk.compile(MODEL, profile=profile)), 1e-3)
    error = error_of(tk.compile(MODEL, profile=tuning.profile))
    assert tuning.tuned.error == pytest.approx(error, 1e-3)
    assert error <= budget
    if kept:
        fewer = tk.QuantizeOptions(float_layers=kept[:-1])
        assert error_of(tk.compile(MODEL, profile=profile, quantize=fewer)) > budget


def test_the_package_is_what_the_profile_compiles_to():
    tuning = tune(MODEL, FEEDS, max_error=0.05, compute_type="bfloat16")
    precisions = {layer.name: layer.precision for layer in tuning.layers}
    assert [precisions[f"layer{i}"] for i in range(5)] == ["int8", "bfloat16"] * 2 + ["int8"]
    assert (tuning.profile.compute_type, tuning.profile.bfloat16_layers) == (
        "bfloat16",
        ["layer1", "layer3"],
    )
    assert tuning.package.to_bytes() == tk.compile(MODEL, profile=tuning.profile).to_bytes()
    assert error_of(tuning.package) == pytest.approx(tuning.tuned.error, 1e-3)


def test_layers_leave_bfloat16_if_they_must(profile, tmp_path):
    whole = error_of(tk.compile(MODEL, compute_type="bfloat16"))
    tuning = tune(MODEL, FEEDS, profile=profile, max_error=0.7 * whole, compute_type="bfloat16")
    assert {layer.precision for layer in tuning.layers} == {"float32", "bfloat16"}
    tuning.profile.save(tmp_path / "tuned.yaml")
    assert tk.Profile.load(tmp_path / "tuned.yaml") == tuning.profile
    assert 0 < error_of(tk.compile(MODEL, profile=tmp_path / "tuned.yaml")) <= 0.7 * whole


def test_nothing_slower_than_float_is_chosen(profile):
    tuning = tune(
        MODEL,
        FEEDS,
        profile=profile,
        max_error=1,
        compute_type="bfloat16",
        timer=lambda package: 1 / weight_bytes(package),
    )
    assert (tuning.tuned.error, tuning.tuned.seconds) == (0, tuning.in_float.seconds)
    assert [layer.kernel for layer in tuning.package.layers] == [
        layer.kernel for layer in tk.compile(MODEL).layers
    ]
    assert error_of(tuning.package) == 0


def test_with_no_budget_it_reports_the_trade_offs(profile):
    tuning = tune(MODEL, FEEDS, profile=profile)
    assert tuning.package is None
    rows = tuning.trade_offs
    assert [row.title for row in rows] == ["Float", "Mixed", "Mixed", "Quantized"]
    assert [row.integer_layers for row in rows] == [0, 3, 4, 5]
    assert sorted(rows, key=lambda row: row.quality.error) == rows
    assert len(str(tuning).splitlines()) == 5


def test_a_budget_in_the_users_own_metric(profile):
    def agreement(outputs):
        return np.mean([each["out4"].argmax(axis=1) for each in outputs] == LABELS)

    tuning = tune(MODEL, FEEDS, profile=profile, metric=agreement, max_metric_drop=0.1)
    assert tuning.untuned.score < 0.9 <= tuning.tuned.score < tuning.in_float.score == 1
    runner = tk.Runner(tuning.package)
    assert agreement(map(runner.run, FEEDS)) == tuning.tuned.score
    with pytest.raises(ZeroDivisionError):
        tune(MODEL, FEEDS, profile=profile, metric=lambda _: 1 / 0)


def test_a_budget_for_top1(profile):
    tuning = tune(MODEL, FEEDS, profile=profile, labels=LABELS, max_top1_drop=10)
    assert tuning.in_float.top1 == 100
    assert tuning.untuned.top1 < 90 <= tuning.tuned.top1
    chosen = outputs_of(tk.compile(MODEL, profile=tuning.profile)).argmax(axis=1)
    assert tuning.tuned.top1 == pytest.approx(100 * np.mean(chosen == LABELS.ravel()))


def test_given_layers_stay_in_float_and_an_earlier_tuning_does_not_bind(profile):
    strict = tune(MODEL, FEEDS, profile=profile, max_error=1e-5).profile
    assert len(strict.float_layers) == 5
    given = tk.QuantizeOptions(float_layers=["layer0"])
    loose = tune(MODEL, FEEDS, profile=strict, max_error=1, quantize=given)
    assert (loose.profile.float_layers, len(loose.layers)) == (["layer0"], 4)


def test_a_generator_may_reuse_its_array(profile):
    def feeds():
        array = np.empty_like(FEEDS[0]["x"])
        for feed in FEEDS:
            array[:] = feed["x"]
            yield {"x": array}

    tunings = [tune(MODEL, each, profile=profile, max_error=1) for each in (feeds(), FEEDS)]
    assert tunings[0] == tunings[1]


def test_ctrl_c_stops_it(profile, monkeypatch):
    monkeypatch.setattr("tensorkiln._tune.ProgressBar.show", lambda *_: _thread.interrupt_main())
    with pytest.raises(KeyboardInterrupt):
        tk.tune(MODEL, FEEDS, profile=profile, max_error=1)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"max_metric_drop": 1}, "needs the metric"),
        ({"quantize": tk.QuantizeOptions(assert_all_quantized=True)}, "cannot assert"),
        ({"max_error": float("nan")}, "0 or more"),
        ({"max_top1_drop": 1}, "needs labels"),
        ({"labels": LABELS[1:]}, "144 labels, but .* 160 rows"),
        ({"labels": LABELS + WIDTH}, "classes are 0 to 63"),
        ({"labels": LABELS / 2}, "integers"),
        ({"feeds": []}, "at least one"),
        ({"feeds": [FEEDS[0], {"x": FEEDS[0]["x"] * np.nan}]}, r"feeds\[1\]: .*NaN"),
        ({"model": chain({})}, "another model"),
    ],
)
def test_bad_arguments(profile, options, pattern):
    with pytest.raises(tk.Error, match=pattern):
        tk.tune(**{"model": MODEL, "feeds": FEEDS, "profile": profile, "max_error": 1} | options)


@pytest.fixture
def command(kiln, profile):
    """Tunes on forty files of one row each, with `flags`."""
    onnx.save(MODEL, "model.onnx")
    profile.save("p.yaml")
    os.mkdir("data")
    for index, row in enumerate(np.concatenate([feed["x"] for feed in FEEDS])[:40]):
        row.tofile(f"data/{index:02}.bin")
    words = ("tune", "model.onnx", "--profile", "p.yaml", "--input-dataset", "x,rawbin,dir,data")
    return lambda *flags, status=0: kiln(*words, *flags, status=status)


def test_one_command_profiles_tunes_and_writes_the_package(command, kiln):
    words = ("tune", "model.onnx", "--input-dataset", "x,rawbin,dir,data")
    assert kiln(*words).splitlines()[-1].startswith("Quantized")
    assert not Path("model.kiln").exists()
    *_, tuned, _, wrote = kiln(*words, "--max-error", 0.05).splitlines()
    assert float(tuned.split()[5].removesuffix("x")) >= 1
    assert wrote == "Wrote model.kiln."
    assert error_of("model.kiln") <= 0.05


def test_the_command_prints_the_table_and_saves_a_profile(command, kiln):
    printed = command("--max-error", 0.05, "-o", "tuned.yaml")
    assert printed.splitlines()[1].split()[:3] == ["1", "layer3", "MatMul"]
    kiln("compile", "model.onnx", "--profile", "tuned.yaml", "-o", "tuned.kiln")
    assert error_of("tuned.kiln") <= 0.05


def test_labels_go_by_order_or_by_name(command):
    labels = LABELS.ravel()[:40]
    Path("plain").write_text("".join(f"{label}\n" for label in labels))
    named = [f"{index:02}.bin, {label}," for index, label in enumerate(labels)]
    Path("named").write_bytes(("\ufeff" + "\r\n".join(named[::-1])).encode())
    np.savetxt("floats", labels)
    for file in ("plain", "named", "floats"):
        rows = map(str.split, command("--labels", file, "--max-top1-drop", 5).splitlines())
        assert next(row for row in rows if row[:1] == ["Float"])[-1] == "100.00%"

    for text, problem in [
        ("\n".join(named[1:]), "one label for data/00.bin"),
        ("00.bin cat", "line 1: expected the number of a class"),
        ("1\n2.5", "line 2: expected the number of a class"),
        ("\n".join([*named, "00.bin 99"]), "line 41: data/00.bin has another label"),
        ("1\n2\n", "2 labels"),
    ]:
        Path("bad").write_text(text)
        assert problem in command("--labels", "bad", "--max-top1-drop", 5, status=1)


def test_the_command_refuses(command):
    assert "--max-error or --max-top1-drop" in command("-o", "tuned.kiln", status=2)
    assert "--labels" in command("--max-top1-drop", 1, status=2)
    np.full(WIDTH, np.nan, np.float32).tofile("data/07.bin")
    assert "data/07.bin: input 'x' holds NaN" in command("--max-error", 1, "-o", "p.yaml", status=1)
    assert tk.Profile.load("p.yaml").runs == len(FEEDS)
