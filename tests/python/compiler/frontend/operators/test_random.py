import numpy as np
import pytest
import tensorkiln as tk
from harness import BACKENDS, assert_op_refused, const, make_model, node, op_model, run

COUNT = 40_000


def draw(op_type, inputs, **attributes):
    return run(*op_model(op_type, inputs, seed=1.0, **attributes))["y0"]


def test_uniform_and_normal_have_their_distributions():
    x = draw("RandomUniform", [], shape=[COUNT], low=2.0, high=4.0)
    assert x.dtype == np.float32
    np.testing.assert_allclose(np.quantile(x, [0, 0.25, 0.5, 1]), [2, 2.5, 3, 4], atol=0.02)
    x = draw("RandomNormalLike", [np.zeros(COUNT + 1)], mean=1.0, scale=2.0, dynamic=True)
    assert x.dtype == np.float64
    np.testing.assert_allclose(np.quantile(x, [0.0228, 0.5, 0.8413]), [-3, 1, 3], atol=0.1)
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 0.02


def test_bernoulli_and_multinomial_follow_their_probabilities():
    p = np.float32([0, 0.3, 1])
    means = draw("Bernoulli", [np.tile(p, (COUNT, 1))]).mean(0)
    assert means.tolist() == [0, pytest.approx(0.3, abs=0.01), 1]
    logits = np.float32([[500, -np.inf, 500 + np.log(3), -np.inf]])
    counts = np.bincount(draw("Multinomial", [logits], sample_size=COUNT)[0], minlength=4)
    assert (counts / COUNT).tolist() == [
        pytest.approx(0.25, abs=0.01),
        0,
        pytest.approx(0.75, abs=0.01),
        0,
    ]
    assert_op_refused("Multinomial", [np.float32([[np.nan, 0]])], "not a distribution")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_seed_repeats_its_stream_and_nothing_else_repeats(backend):
    nodes = [node("RandomUniform", "", name, shape=[8]) for name in "ab"]
    nodes.append(node("RandomUniform", "", "seeded", shape=[8], seed=3.0))
    package = tk.compile(make_model(nodes, {}, "a b seeded"), backend=backend)
    runner = tk.Runner(package)
    first, second, fresh = runner.run({}), runner.run({}), tk.Runner(package).run({})
    np.testing.assert_array_equal(first["seeded"], fresh["seeded"])
    unlike = [first["a"], first["b"], second["a"], fresh["a"], first["seeded"], second["seeded"]]
    assert len({x.tobytes() for x in unlike}) == len(unlike)


@pytest.mark.parametrize("mark", [const, np.array])
def test_dropout_drops_only_in_training(mark):
    x = np.full(COUNT, 3, np.float32)

    def dropout(training):
        inputs = [x, mark(np.float32(0.25)), mark(training)]
        return run(*op_model("Dropout", inputs, outputs=2, seed=1)).values()

    y, mask = dropout(True)
    assert mask.mean() == pytest.approx(0.75, abs=0.01)
    np.testing.assert_allclose(y, mask * 4.0, rtol=1e-6)
    y, mask = dropout(False)
    assert mask.all()
    np.testing.assert_array_equal(y, x)
