"""Whose memory a run uses: DLPack, the caller's outputs, frozen inputs and streams."""

import numpy as np
import pytest
import samples
import tensorkiln as tk
from harness import assert_same, make_model, node, random
from serving import (
    ENDLESS,
    PATIENCE,
    TABLE,
    busy,
    count,
    counter,
    ids,
    looked_up,
    lookup,
    runner_for,
    wait_until,
)

LEFT, RIGHT = random(2, 3), random(2, 3, seed=1)
BATCHING = tk.Batching("rows", max_size=1)


class Foreign:
    """Another library's array, which offers nothing but DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "uint8", "bool", "complex64"])
def test_dlpack_inputs(dtype):
    x = random(4, 6, low=0, high=9).astype(dtype)
    fixed = x.copy()
    fixed.flags.writeable = False
    runner = runner_for(samples.identity((dtype, ["a", "b"])))
    for view in (x, fixed, x.T, x[1:, ::-2], x[:0]):
        assert_same(runner.run({"x": Foreign(view)})["y"], view)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_inputs_are_not_copied(wrap):
    runner = runner_for(counter())
    feeds = count(1)
    with busy(runner):
        future = runner.run_async(feeds | {"x": wrap(feeds["x"])})
        feeds["x"][0] = 40
    assert future.result(PATIENCE)["y"] == 41


def test_a_library_that_refuses_dlpack_is_quoted():
    class Guarded:
        def __dlpack__(self, **options):
            raise BufferError("detach it first")

    with pytest.raises(tk.Error, match=r"input 'x'.*detach it first"):
        runner_for(samples.identity(LEFT)).run({"x": Guarded()})


@pytest.mark.parametrize("batching", [None, BATCHING])
@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_outputs_in_the_callers_memory(batching, wrap):
    runner = runner_for(samples.difference(), batching=batching)
    for run in (runner.run, lambda *a, **k: runner.run_async(*a, **k).result(PATIENCE)):
        memory = np.zeros_like(LEFT)
        given = wrap(memory)
        outputs = run({"left": LEFT, "right": RIGHT}, outputs={"minus": given})
        assert outputs["minus"] is given
        assert_same([memory, outputs["joined"]], [LEFT - RIGHT, np.hstack([LEFT, RIGHT])])


@pytest.mark.parametrize("batching", [None, BATCHING])
@pytest.mark.parametrize(
    ("outputs", "pattern"),
    [
        ({"minsu": np.zeros_like(LEFT)}, "no output 'minsu'"),
        ({"minus": np.zeros((2, 3))}, "float64"),
        ({"minus": np.zeros((1, 3), np.float32)}, r"\[1, 3\]"),
        ({"minus": np.zeros((3, 2), np.float32).T}, "contiguous"),
        ({"minus": np.frombuffer(bytes(24), np.float32).reshape(2, 3)}, "writable"),
        ({"minus": [[0.0] * 3] * 2}, "array"),
    ],
)
def test_bad_output_memory_is_named(batching, outputs, pattern):
    runner = runner_for(samples.difference(), batching=batching)
    with pytest.raises(tk.Error, match=pattern):
        runner.run({"left": LEFT, "right": RIGHT}, outputs=outputs)


@pytest.mark.parametrize("batching", [None, BATCHING])
def test_an_output_may_replace_an_input_but_not_part_of_one(batching):
    runner = runner_for(samples.difference(), batching=batching)
    rows = np.vstack([LEFT, LEFT[:1]])
    feeds = {"left": rows[:2], "right": RIGHT}
    with pytest.raises(tk.Error, match="overlaps"):
        runner.run(feeds, outputs={"minus": rows[1:]})
    with pytest.raises(tk.Error, match="'joined' has shape"):
        runner.run(feeds, outputs={"minus": rows[:2], "joined": np.zeros((1, 6), np.float32)})
    assert_same(rows[:2], LEFT)
    outputs = runner.run(feeds, outputs={"minus": rows[:2]})
    assert_same([rows[:2], outputs["joined"]], [LEFT - RIGHT, np.hstack([LEFT, RIGHT])])


def test_frozen_input():
    left = LEFT.copy()
    runner = runner_for(samples.difference(), frozen_inputs={"left": left})
    left[:] = 0
    assert [anchor.name for anchor in runner.inputs] == ["right"]
    assert_same(runner.run({"right": RIGHT})["minus"], LEFT - RIGHT)
    assert_same(runner.run_async({"right": RIGHT}).result(PATIENCE)["minus"], LEFT - RIGHT)
    with pytest.raises(tk.Error, match="'left'"):
        runner.run({"left": LEFT, "right": RIGHT})
    with pytest.raises(tk.Error, match=r"'left'.*float64"):
        runner_for(samples.difference(), frozen_inputs={"left": np.zeros((2, 3))})


def test_frozen_input_with_batching():
    runner = runner_for(
        counter(), frozen_inputs={"turns": 3}, batching=tk.Batching("batch", max_size=2)
    )
    assert runner.run({"x": np.arange(5, dtype=np.float32)})["y"].tolist() == [3, 4, 5, 6, 7]


def test_frozen_input_replaces_only_a_replaceable_weight():
    package = tk.compile(lookup(), replaceable=["table"])
    runner = tk.Runner(package, replicas=2, frozen_inputs={"table": -TABLE})
    assert_same(runner.run(ids(2, 3))["rows"], -looked_up(ids(2, 3))["rows"])
    assert_same(tk.Runner(package).run(ids(2, 3)), looked_up(ids(2, 3)))
    with pytest.raises(tk.Error, match=r"'table'.*--replaceable"):
        runner_for(lookup(), frozen_inputs={"table": -TABLE})


def cache():
    """Appends x to a growing past, and gives the sum of it all."""
    nodes = [node("Concat", "past x", "present", axis=0), node("ReduceSum", "present", "sum")]
    inputs = {"x": ("float32", [1]), "past": ("float32", ["length"])}
    return make_model(nodes, inputs, "sum present")


def item(value):
    return {"x": np.array([value], np.float32)}


EMPTY = {"past": np.zeros(0, np.float32)}


def test_streams_have_their_own_state():
    runner = runner_for(cache())
    first = runner.stream({"present": "past"}, EMPTY)
    second = runner.stream({"present": "past"})
    assert_same(second.run(item(10) | EMPTY), {"sum": np.array([10], np.float32)})
    assert [first.run(item(value))["sum"] for value in (1, 2)] == [1, 3]
    branch = runner.stream({"present": "past"}, first.state())
    assert [stream.run(item(4))["sum"] for stream in (first, second, branch)] == [7, 14, 7]
    first.state()["past"][:] = 0
    assert first.state()["past"].tolist() == [1, 2, 4]
    assert first.run(item(5) | EMPTY)["sum"] == 5


def test_a_streams_requests_run_in_order():
    runner = runner_for(cache(), replicas=3)
    streams = [runner.stream({"present": "past"}, EMPTY) for _ in range(3)]
    futures = [stream.run_async(item(value)) for value in range(100) for stream in streams]
    for stream in streams:
        stream.run(item(100))
        assert stream.state()["past"].tolist() == list(range(101))
    assert futures[-1].result(PATIENCE)["sum"] == sum(range(100))


def step_with_callback(runner, stream, callback):
    """Has the runner's own thread call `callback` after one step."""
    with busy(runner):
        stream.run_async({"turns": 1}).add_done_callback(lambda _: callback())


def test_a_blocking_step_waits_for_the_callback_of_the_step_before():
    runner = runner_for(counter())
    stream = runner.stream({"y": "x"}, {"x": count(0)["x"]})
    events = []

    def linger():
        events.append("callback starts")
        wait_until(lambda: runner.statistics().waiting or "step returns" in events)
        events.append("callback ends")

    step_with_callback(runner, stream, linger)
    wait_until(lambda: events)
    stream.run({"turns": 1})
    events.append("step returns")
    assert events == ["callback starts", "callback ends", "step returns"]


def test_a_callback_may_take_its_streams_next_step():
    runner = runner_for(counter())
    stream = runner.stream({"y": "x"}, {"x": count(0)["x"]})
    step_with_callback(runner, stream, lambda: stream.run({"turns": 2}))
    wait_until(lambda: stream.state()["x"] == 3)


def test_a_failed_step_leaves_the_state():
    stream = runner_for(counter()).stream({"y": "x"}, {"x": count(0)["x"]})
    stream.run({"turns": 2})
    with pytest.raises(tk.DeadlineExceeded):
        stream.run({"turns": ENDLESS["turns"]}, timeout=0.01)
    stream.run({"turns": 3})
    assert stream.state()["x"] == 5


def test_bad_streams_are_named():
    runner = runner_for(cache())
    for arguments, pattern in (
        (({"presnet": "past"},), "no output 'presnet'"),
        (({"present": "psat"},), "no input 'psat'"),
        (({"present": "past", "sum": "past"},), "more than one output"),
        (({"present": "past"}, item(1)), "no output feeds"),
        (({"present": "past"}, {"past": np.zeros(1)}), "float64"),
    ):
        with pytest.raises(tk.Error, match=pattern):
            runner.stream(*arguments)
    with pytest.raises(tk.Error, match="cannot feed"):
        runner_for(lookup()).stream({"rows": "ids"})
    stream = runner.stream({"present": "past"})
    with pytest.raises(tk.Error, match="no state"):
        stream.run(item(1))
    with pytest.raises(tk.Error, match="stays in the stream"):
        stream.run(item(1) | EMPTY, outputs={"present": np.zeros(1, np.float32)})
