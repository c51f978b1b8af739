"""Asynchronous calls, the queue, deadlines, cancellation, closing and statistics."""

import asyncio
import gc
import subprocess
import sys
import threading
import weakref
from concurrent.futures import CancelledError, Future, wait

import numpy as np
import pytest
import samples
import tensorkiln as tk
from harness import assert_same
from serving import (
    ENDLESS,
    PATIENCE,
    busy,
    count,
    counter,
    ids,
    looked_up,
    lookup,
    runner_for,
    wait_until,
)


def test_futures_get_their_own_answers():
    runner = runner_for(lookup(), replicas=3)
    requests = [ids(1 + seed % 3, 1 + seed % 5, seed) for seed in range(200)]
    futures = [runner.run_async(feeds) for feeds in requests]
    assert isinstance(futures[0], Future)
    for feeds, future in zip(requests, futures, strict=True):
        assert_same(future.result(PATIENCE), looked_up(feeds))


@pytest.mark.parametrize(
    ("feeds", "pattern"),
    [({}, "'ids' is missing"), ({"ids": np.ones((1, 1))}, "float64"), ({"ids": [[99]]}, "99")],
)
def test_bad_input_goes_to_the_future(feeds, pattern):
    future = runner_for(lookup()).run_async(feeds)
    with pytest.raises(tk.Error, match=pattern):
        future.result(PATIENCE)


def test_a_request_keeps_its_inputs_only_until_it_ends():
    runner = runner_for(counter())
    with busy(runner):
        feeds = count(3, start=4)
        array = weakref.ref(feeds["x"])
        future = runner.run_async(feeds)
        del feeds
        gc.collect()
        assert array() is not None
    assert future.result(PATIENCE)["y"] == 7
    assert array() is None


def test_full_queue_refuses():
    runner = runner_for(counter(), queue_size=2)
    with busy(runner):
        futures = [runner.run_async(count(turns)) for turns in (1, 2)]
        with pytest.raises(tk.QueueFull, match="2 requests"):
            runner.run_async(count(3))
        assert (runner.statistics().waiting, runner.statistics().refused) == (2, 1)
        assert runner.run(count(4))["y"] == 4  # A blocking call needs no place in it.
    assert [future.result(PATIENCE)["y"] for future in futures] == [1, 2]


def test_replicas_run_side_by_side():
    runner = runner_for(counter(), replicas=2)
    with busy(runner):
        assert runner.run_async(count(5)).result(PATIENCE)["y"] == 5


def test_deadline_stops_a_run():
    runner = runner_for(counter())
    with pytest.raises(tk.DeadlineExceeded):
        runner.run(ENDLESS, timeout=0.01)
    assert isinstance(
        runner.run_async(ENDLESS, timeout=0.01).exception(PATIENCE), tk.DeadlineExceeded
    )
    assert runner.run(count(2), timeout=float("inf"))["y"] == 2
    assert runner.statistics().expired == 2


def test_deadline_passes_in_the_queue():
    runner = runner_for(counter())
    with busy(runner):
        patient = runner.run_async(count(1), timeout=PATIENCE)
        for timeout in (0.01, 0, -1):
            error = runner.run_async(count(1), timeout=timeout).exception(PATIENCE)
            assert isinstance(error, tk.DeadlineExceeded)
    assert patient.result(PATIENCE)["y"] == 1


def test_cancel():
    runner = runner_for(counter())
    with busy(runner) as running:
        waiting = runner.run_async(count(1))
        assert waiting.cancel()
        assert runner.statistics().waiting == 0
    assert not wait([running, waiting], PATIENCE).not_done
    for future in (running, waiting):
        with pytest.raises(CancelledError):
            future.result()
    done = runner.run_async(count(1))
    assert (done.result(PATIENCE)["y"], done.cancel()) == (1, False)
    assert runner.statistics().cancelled == 2


def test_cancelling_a_task_stops_its_run():
    runner = runner_for(counter())

    async def give_up():
        await asyncio.wait_for(asyncio.wrap_future(runner.run_async(ENDLESS)), 0.01)

    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(give_up())
    wait_until(lambda: runner.statistics().cancelled == 1)


def test_close_finishes_what_was_accepted():
    with runner_for(counter()) as runner:
        futures = [runner.run_async(count(turns)) for turns in range(50)]
    assert [future.result(0)["y"] for future in futures] == list(range(50))
    for call in (runner.run, runner.run_async):
        with pytest.raises(tk.Cancelled, match="closed"):
            call(count(1))


def test_close_can_cancel():
    runner = runner_for(counter())
    with busy(runner) as running:
        waiting = runner.run_async(count(1))
        runner.close(cancel=True)
        assert all(isinstance(future.exception(0), tk.Cancelled) for future in (running, waiting))


def test_callbacks_may_throw_submit_and_close(caplog):
    runner = runner_for(counter())
    later, closed = [], threading.Event()
    with busy(runner):
        future = runner.run_async(count(1))
        future.add_done_callback(lambda _: 1 / 0)
        future.add_done_callback(lambda _: later.append(runner.run_async(count(2))))
        future.add_done_callback(lambda _: (runner.close(), closed.set()))
    assert closed.wait(PATIENCE)
    assert later[0].result(PATIENCE)["y"] == 2
    assert "ZeroDivisionError" in caplog.text


def test_statistics():
    runner = runner_for(lookup())
    assert runner.statistics().latency == tk.Latency(mean=0, p50=0, p90=0, p99=0, max=0)
    for _ in range(10):
        runner.run(ids(1, 2))
    runner.run_async(ids(1, 2)).result(PATIENCE)
    with pytest.raises(tk.Error):
        runner.run({"ids": [[99]]})
    statistics = runner.statistics()
    assert (statistics.completed, statistics.failed, statistics.runs) == (11, 1, 12)
    latency = statistics.latency
    assert 0 < latency.p50 <= latency.p90 <= latency.p99 <= latency.max
    assert 0 < statistics.queue_time.max <= latency.max


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"replicas": 0}, "replicas"),
        ({"replicas": 2**40}, "replicas"),
        ({"queue_size": 0}, "queue_size"),
    ],
)
def test_bad_options_are_named(options, pattern):
    with pytest.raises(tk.Error, match=pattern):
        runner_for(lookup(), **options)


@pytest.mark.parametrize("timeout", [float("nan"), "soon"])
def test_bad_timeout_is_named(timeout):
    with pytest.raises(tk.Error, match="seconds"):
        runner_for(lookup()).run(ids(1, 1), timeout=timeout)


def test_example(tmp_path):
    tk.compile(samples.DIGITS).save(tmp_path / "digits.kiln")
    script = samples.DIGITS.with_name("serve.py")
    command = [sys.executable, script, tmp_path / "digits.kiln", samples.DIGITS_SAMPLE]
    outputs = runner_for(samples.DIGITS).run({"image": np.load(samples.DIGITS_SAMPLE)})
    digits, summary = subprocess.check_output(command, text=True).splitlines()
    assert digits == str(outputs["probabilities"].argmax()) * 32
    assert summary.startswith("32 requests in ")
