"""Training packages, against optimizers written in NumPy."""

import numpy as np
import onnx
import pytest
import tensorkiln as tk
from harness import BACKENDS, assert_refused, assert_same, make_model, node, random

OPTIMIZERS = [
    tk.SGD(0.05),
    tk.SGD(0.05, momentum=0.9, weight_decay=0.1),
    tk.SGD(0.05, momentum=0.5, nesterov=True),
    tk.Adagrad(0.1),
    tk.Adagrad(0.1, weight_decay=0.1, epsilon=0.01),
    tk.Adam(0.1),
    tk.Adam(0.1, beta1=0.5, beta2=0.9, epsilon=0.01, weight_decay=0.1),
    tk.Adam(0.1, weight_decay=0.1, decoupled_weight_decay=True),
]


class Follower:
    """One weight, following its gradients in float64."""

    def __init__(self, optimizer, value):
        self.optimizer = optimizer
        self.value = value.astype(np.float64)
        self.mean = self.square = self.steps = 0

    def step(self, g):
        o = self.optimizer
        self.steps += 1
        if getattr(o, "decoupled_weight_decay", False):
            self.value *= 1 - o.learning_rate * o.weight_decay
        else:
            g = g + o.weight_decay * self.value
        if isinstance(o, tk.SGD):
            self.mean = o.momentum * self.mean + g
            move = g + o.momentum * self.mean if o.nesterov else self.mean
        elif isinstance(o, tk.Adagrad):
            self.square = self.square + g * g
            move = g / (np.sqrt(self.square) + o.epsilon)
        else:
            self.mean = o.beta1 * self.mean + (1 - o.beta1) * g
            self.square = o.beta2 * self.square + (1 - o.beta2) * g * g
            root = np.sqrt(self.square / (1 - o.beta2**self.steps))
            move = self.mean / (1 - o.beta1**self.steps) / (root + o.epsilon)
        self.value -= o.learning_rate * move


def embedding_model(rows=9, width=5, dropout=False):
    """loss = sum(table[i] * table[j] * gain). It also shows its weights."""
    nodes = [
        node("Gather", "table i", "left"),
        node("Gather", "table j", "right"),
        node("Mul", "left right", "pairs"),
        node("Dropout", "pairs ratio is_training", "kept", seed=3),
        node("Mul", "kept gain", "scores"),
        node("ReduceSum", "scores", "loss", keepdims=0),
        node("Identity", "table", "table_now"),
        node("Mul", "gain one", "gain_now"),
    ]
    weights = {"table": random(rows, width), "gain": random(width)}
    settings = {"one": np.float32(1), "ratio": np.float32(0.5), "is_training": np.array(dropout)}
    inputs = {"i": ("int64", ["n"]), "j": ("int32", ["n"])}
    return make_model(nodes, inputs, "loss table_now gain_now", weights | settings), weights


def batch(seed, rows=9, count=6):
    i, j = random(2, count, dtype=np.int64, low=-rows, high=rows, seed=seed)
    return {"i": i, "j": j.astype(np.int32)}


def trainer(model, optimizer, backend="cpu", **options):
    training = tk.Training("loss", ["table", "gain"], optimizer, **options)
    return tk.compile(model, backend=backend, training=training)


def check_steps(optimizer, backend, rows=9, width=5, count=6, unit_rows=()):
    model, weights = embedding_model(rows, width)
    runner = tk.Runner(trainer(model, optimizer, backend, unit_rows=unit_rows), threads=2)
    table, gain = (Follower(optimizer, value) for value in weights.values())
    for step in range(5):
        feeds = batch(step, rows, 0 if step == 2 else count)
        left, right = table.value[feeds["i"]], table.value[feeds["j"]]
        outputs = runner.run(feeds)
        for name, follower in [("table_now", table), ("gain_now", gain)]:
            expected = follower.value.astype(np.float32)
            assert_same(outputs[name], expected, atol=1e-4, label=f"{name} before step {step}")
        to_table = np.zeros_like(table.value)
        np.add.at(to_table, feeds["i"], right * gain.value)
        np.add.at(to_table, feeds["j"], left * gain.value)
        table.step(to_table)
        gain.step((left * right).sum(0))
        if unit_rows:
            table.value /= np.linalg.norm(table.value, axis=1, keepdims=True)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_optimizer(optimizer, backend):
    check_steps(optimizer, backend)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("optimizer", [tk.SGD(0.05), tk.Adam(0.1, epsilon=0.01)])
def test_unit_rows_of_a_table_that_threads_share(optimizer, backend):
    check_steps(optimizer, backend, rows=300, width=131, count=500, unit_rows=["table"])


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_only_optimizers_that_move_every_row_make_a_dense_gradient(optimizer):
    layers = trainer(embedding_model()[0], optimizer).layers
    is_sparse = optimizer in (tk.SGD(0.05), tk.Adagrad(0.1))
    assert any(layer.kernel == "scatter_nd" for layer in layers) != is_sparse


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_gradient_or_an_assigned_value_may_be_another_weight(backend):
    a, b = random(4), random(4, seed=1)
    nodes = [node("Mul", "a b", "loss"), *(node("Identity", n, f"{n}_now") for n in "abc")]
    model = make_model(nodes, {}, "loss a_now b_now c_now", {"a": a, "b": b, "c": a * 0})
    training = tk.Training("loss", ["a", "b"], tk.SGD(0.5), assign={"c": "a_now"})
    runner = tk.Runner(tk.compile(model, backend=backend, training=training))
    assert_same(runner.run({}), {"loss": a * b, "a_now": a, "b_now": b, "c_now": a * 0})
    after = runner.run({})
    assert_same([after[f"{n}_now"] for n in "abc"], [a - b / 2, b - a / 2, a])


@pytest.mark.parametrize("optimizer", OPTIMIZERS[1::2])
def test_a_checkpoint_resumes_exactly(optimizer, tmp_path):
    package = trainer(embedding_model(dropout=True)[0], optimizer, unit_rows=["table"])
    package.save(tmp_path / "train.kiln")
    runner = tk.Runner(package, threads=1)
    for step in range(3):
        runner.run(batch(step))
    runner.save_checkpoint(tmp_path / "checkpoint.kiln")
    resumed = tk.Runner([tmp_path / "train.kiln", tmp_path / "checkpoint.kiln"], threads=2)
    for step in range(3, 7):
        assert_same(resumed.run(batch(step)), runner.run(batch(step)), rtol=0, atol=0)


def test_seeded_dropout_differs_from_step_to_step():
    runner = tk.Runner(trainer(embedding_model(dropout=True)[0], tk.SGD(0)))
    assert len({float(runner.run(batch(0))["loss"]) for _ in range(4)}) == 4


def test_an_inference_package_takes_the_checkpoint(tmp_path):
    model, _ = embedding_model()
    runner = tk.Runner(trainer(model, tk.Adam(0.1)))
    runner.run(batch(0))
    runner.save_checkpoint(tmp_path / "checkpoint.kiln")
    tk.compile(model, replaceable="all").save(tmp_path / "infer.kiln")
    inference = tk.Runner([tmp_path / "infer.kiln", tmp_path / "checkpoint.kiln"])
    assert_same(inference.run(batch(1)), runner.run(batch(1)))


def test_runners_do_not_share_their_weights():
    model, weights = embedding_model()
    package = trainer(model, tk.SGD(0.1))
    for _ in range(2):
        assert_same(tk.Runner(package).run(batch(0))["table_now"], weights["table"], atol=0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_rate_as_an_input_and_refused_requests(backend, tmp_path):
    model, _ = embedding_model(dropout=True)
    fixed = tk.Runner(trainer(model, tk.Adam(0.125), backend))
    runner = tk.Runner(trainer(model, tk.Adam("rate"), backend))
    for step in range(3):
        good = batch(step) | {"rate": np.float32(0.125)}
        for change, message in [
            ({"rate": np.float32("nan")}, "the learning rate must be finite"),
            ({"rate": np.float32(-1)}, "the learning rate must be finite"),
            ({"j": good["j"] + 100}, "out of range"),
            ({"j": good["j"][1:]}, "'n'"),
        ]:
            with pytest.raises(tk.Error, match=message):
                runner.run(good | change)
        assert_same(runner.run(good), fixed.run(batch(step)), rtol=0, atol=0)


def test_running_statistics():
    nodes = [node("BatchNormalization", "x g b mean var", "loss new_mean new_var", training_mode=1)]
    ones = np.ones(3, np.float32)
    x = random(8, 3)
    weights = {"g": ones, "b": ones, "mean": ones, "var": ones}
    model = make_model(nodes, {"x": x}, "loss new_mean new_var", weights)
    training = tk.Training("loss", ["g", "b"], assign={"mean": "new_mean", "var": "new_var"})
    runner = tk.Runner(tk.compile(model, training=training))
    runner.run({"x": x})
    assert_same(runner.run({"x": x})["new_mean"], 0.81 + 0.19 * x.mean(0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loss": "cost"}, "no output 'cost'"),
        ({"weights": []}, "no weights are named"),
        ({"weights": ["i"]}, "no initializer 'i'"),
        ({"weights": ["gain", "gain"]}, "'gain' is named twice"),
        ({"weights": ["one"]}, "the loss has no gradient with respect to 'one'"),
        ({"weights": ["is_training"]}, "'is_training' must be float32, but is bool"),
        ({"unit_rows": ["table"]}, "'table' is listed in unit_rows, but is not trained"),
        ({"unit_rows": ["gain"]}, r"'gain' is listed in unit_rows, but is float32\[5\]"),
        ({"assign": {"gain": "gain_now"}}, "'gain' is named twice"),
        ({"assign": {"table": "gain_now"}}, "cannot take the value of 'gain_now'"),
        ({"optimizer": tk.SGD(-1)}, "learning_rate must be finite and not negative"),
        ({"optimizer": tk.SGD(None)}, "'learning_rate' must be a number, not None"),
        ({"optimizer": tk.SGD("i")}, "has a tensor named 'i'"),
        ({"optimizer": tk.SGD(nesterov=True)}, "nesterov needs a momentum"),
        ({"optimizer": tk.Adam(beta2=1)}, "beta2 must be at least 0 and below 1"),
        ({"optimizer": tk.Adagrad(epsilon=0)}, "epsilon must be positive"),
        ({"optimizer": "adam"}, "optimizer must be a tensorkiln.SGD or"),
    ],
)
def test_bad_requests(arguments, message):
    training = tk.Training(**{"loss": "loss", "weights": ["gain"]} | arguments)
    assert_refused(embedding_model()[0], message, training=training)


def test_a_gpu_backend_is_refused():
    with pytest.raises(tk.Error, match="training runs only on the host's processor"):
        trainer(embedding_model()[0], tk.SGD(), "opencl")


def test_command(kiln):
    model, _ = embedding_model()
    onnx.save(model, "model.onnx")
    command = [
        "compile",
        "model.onnx",
        "-o",
        "train.kiln",
        "--loss",
        "loss",
        "--train",
        "table",
        "--train",
        "gain",
    ]
    settings = "adam,learning_rate=rate,beta1=0.5,weight_decay=0.1,decoupled_weight_decay=true"
    kiln(*command, "--optimizer", settings, "--unit-rows", "table", "--assign", "one=loss")
    adam = tk.Adam("rate", beta1=0.5, weight_decay=0.1, decoupled_weight_decay=True)
    runners = [
        tk.Runner("train.kiln"),
        tk.Runner(trainer(model, adam, unit_rows=["table"], assign={"one": "loss"})),
    ]
    for step in range(3):
        feeds = batch(step) | {"rate": np.float32(0.1)}
        assert_same(runners[0].run(feeds), runners[1].run(feeds), rtol=0, atol=0)

    for bad, message in [
        ("lion", "there is no optimizer 'lion'"),
        ("sgd,beta1=0.9", "there is no setting 'beta1'"),
        ("sgd,nesterov=1", "must be true or false"),
        ("sgd,learning_rate=0.1x", "0.1x"),
    ]:
        assert message in kiln(*command, "--optimizer", bad, status=2)
    assert "--loss" in kiln(*command[:4], "--train", "gain", status=2)
