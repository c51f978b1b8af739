"""Dynamic batching. A long timeout and `close` make the batches the same on every run."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import samples
import tensorkiln as tk
from harness import assert_same, make_model, node, random
from hypothesis import given, settings
from hypothesis import strategies as st
from serving import (
    ENDLESS,
    PATIENCE,
    count,
    counter,
    ids,
    looked_up,
    lookup,
    runner_for,
    wait_until,
)

DYNAMIC = tk.compile(lookup())
FIXED = tk.compile(lookup(), dims={"batch": 3})


def send(package, requests, axis="batch", **batching):
    """The finished futures, and how many runs they took."""
    with tk.Runner(
        package, threads=1, batching=tk.Batching(axis, timeout=PATIENCE, **batching)
    ) as runner:
        futures = [runner.run_async(feeds) for feeds in requests]
    return futures, runner.statistics().runs


def runs_for(package, shapes, **batching):
    requests = [ids(*shape, seed) for seed, shape in enumerate(shapes)]
    futures, runs = send(package, requests, **batching)
    for feeds, future in zip(requests, futures, strict=True):
        assert_same(future.result(), looked_up(feeds))
    return runs


def test_requests_share_runs():
    assert runs_for(DYNAMIC, [(1, 5)] * 12, max_size=4) == 3


def test_large_request_is_split_and_its_rest_is_joined():
    assert runs_for(DYNAMIC, [(10, 5), (2, 5)], max_size=4) == 3


def test_requests_are_grouped_by_shape():
    assert runs_for(DYNAMIC, [(1, 20), (1, 21)] * 3) == 2


def test_declared_padding_joins_similar_lengths():
    assert runs_for(DYNAMIC, [(1, 20), (1, 21)] * 3, padding={"ids": 0}) == 1
    assert runs_for(DYNAMIC, [(1, 2), (1, 21)] * 3, padding={"ids": 0}) == 2


def test_the_declared_value_is_what_pads():
    (short, _), _ = send(DYNAMIC, [ids(1, 20), ids(1, 22)], padding={"ids": 7})
    assert short.result()["sums"] == ids(1, 20)["ids"].sum() + 2 * 7


@pytest.mark.parametrize("axis", ["batch", 0])
def test_fixed_batch_takes_any_number_of_rows(axis):
    assert runs_for(FIXED, [(1, 5)], axis=axis) == 1
    assert runs_for(FIXED, [(7, 5), (1, 5), (1, 5)], axis=axis) == 3


def test_fixed_batch_is_filled_with_valid_rows():
    model = make_model([node("Div", "six x", "y")], {"x": ("int64", [4])}, "y", {"six": 6})
    (future,), _ = send(tk.compile(model), [{"x": np.array([2])}], axis=0)
    assert future.result()["y"].tolist() == [3]


@settings(max_examples=60, deadline=None)
@given(
    st.sampled_from([DYNAMIC, FIXED]),
    st.lists(st.tuples(st.integers(1, 8), st.sampled_from([0, 1, 14, 15, 16])), max_size=12),
    st.integers(1, 3),
    st.sampled_from([{}, {"ids": 0}]),
)
def test_any_mix_gets_its_own_answers(package, shapes, max_size, padding):
    runs_for(package, shapes, max_size=max_size, padding=padding)


def test_no_rows():
    assert runs_for(DYNAMIC, [(0, 5), (1, 5)]) == 2


def test_inner_batch_axis_with_strings():
    package = tk.compile(samples.identity(("string", [2, "batch", "width"])))
    words = np.array([f"word number {i}" for i in range(2 * 7 * 3)], object).reshape(2, 7, 3)
    parts = [words[:, :5], words[:, 5:6], words[:, 6:]]
    futures, runs = send(package, [{"x": part} for part in parts], max_size=4)
    assert_same([future.result()["y"] for future in futures], parts)
    assert runs == 2


def test_inputs_with_no_batch_axis_must_agree():
    requests = [count(turns, start) for start in range(3) for turns in (1, 5)]
    futures, runs = send(tk.compile(counter()), requests)
    assert [future.result()["y"] for future in futures] == [1, 5, 2, 6, 3, 7]
    assert runs == 2


def test_padding_hides_no_mismatch():
    spec = ("float32", ["batch", "length"])
    model = make_model([node("Add", "a b", "y")], {"a": spec, "b": spec}, "y")
    requests = [{"a": random(1, 20), "b": random(1, length)} for length in (20, 19)]
    (good, bad), _ = send(tk.compile(model), requests, padding={"a": 0, "b": 0})
    assert_same(good.result()["y"], 2 * random(1, 20))
    assert "19" in str(bad.exception())


def test_bad_request_does_not_harm_its_batch():
    large = ids(9, 2)
    large["ids"][5, 0] = 77
    requests = [ids(1, 2), {"ids": np.array([[0, 99]])}, {"ids": np.zeros(2)}, ids(2, 2), large]
    futures, _ = send(DYNAMIC, requests, max_size=4)
    for good in (0, 3):
        assert_same(futures[good].result(), looked_up(requests[good]))
    for bad, word in ((1, "99"), (2, "float64"), (4, "77")):
        assert word in str(futures[bad].exception())


def test_inputs_must_have_the_same_rows():
    feeds = {"left": random(2, 3), "right": random(1, 3)}
    (future,), _ = send(tk.compile(samples.difference()), [feeds], axis="rows")
    assert "'right' has a batch of 1" in str(future.exception())


def test_blocking_callers_share_runs():
    runner = tk.Runner(
        DYNAMIC, threads=1, batching=tk.Batching("batch", max_size=4, timeout=PATIENCE)
    )
    requests = [ids(1, 3, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(runner.run, requests)), list(map(looked_up, requests)))
    assert runner.statistics().runs == 1


def test_a_lone_request_leaves_at_the_timeout_or_in_time_for_its_deadline():
    for wait, timeout in ((0.001, None), (10**6, 1.5)):
        runner = tk.Runner(DYNAMIC, threads=1, batching=tk.Batching("batch", timeout=wait))
        assert_same(runner.run(ids(1, 3), timeout=timeout), looked_up(ids(1, 3)))


def test_a_batch_stops_once_nobody_wants_it():
    runner = runner_for(counter(), batching=tk.Batching("batch", max_size=2, timeout=PATIENCE))
    first, second = runner.run_async(ENDLESS), runner.run_async(ENDLESS)
    wait_until(lambda: runner.statistics().runs == 1)
    first.cancel()
    assert not second.done()
    second.cancel()
    wait_until(lambda: first.cancelled() and second.cancelled())


@pytest.mark.parametrize(
    ("package", "batching", "pattern"),
    [
        (DYNAMIC, tk.Batching("bacth"), "no input has an axis 'bacth'"),
        (DYNAMIC, tk.Batching(5), "no input has an axis 5"),
        (DYNAMIC, tk.Batching("length"), "output 'sums' has no batch axis"),
        (DYNAMIC, tk.Batching("batch", max_size=-1), "max_size"),
        (DYNAMIC, tk.Batching("batch", timeout=-1), "timeout"),
        (DYNAMIC, tk.Batching("batch", padding={"idz": 0}), "'idz'"),
        (DYNAMIC, tk.Batching("batch", padding={"ids": 0.5}), "cannot hold the padding 0.5"),
        (FIXED, tk.Batching("batch", max_size=4), "fixed at 3"),
        (tk.compile(lookup(), dims={"batch": 4}), tk.Batching("batch"), "give its position"),
    ],
)
def test_what_cannot_be_batched_is_named(package, batching, pattern):
    with pytest.raises(tk.Error, match=pattern):
        tk.Runner(package, batching=batching)


def test_padding_is_used_only_where_an_output_has_its_inputs_length():
    constants = {"start": [0], "end": [21], "axis": [1]}
    spec = ("float32", ["batch", "length"])
    model = make_model([node("Slice", "x start end axis", "y")], {"x": spec}, "y", constants)
    requests = [{"x": random(1, length)} for length in (20, 21, 22, 23)]
    futures, runs = send(tk.compile(model), requests, padding={"x": 0})
    assert_same([f.result()["y"] for f in futures], [feeds["x"][:, :21] for feeds in requests])
    assert runs == 3


def test_padding_is_refused_where_it_could_never_be_trimmed():
    inputs = {name: ("float32", ["batch", name]) for name in "ab"}
    model = make_model([node("Concat", "a b", "y", axis=1)], inputs, "y")
    with pytest.raises(tk.Error, match="axis 1 of output 'y'"):
        runner_for(model, batching=tk.Batching("batch", padding={"a": 0, "b": 0}))
