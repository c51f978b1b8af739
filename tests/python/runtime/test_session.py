"""Sessions, their queues, and the device manager."""

import gc
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorkiln as tk
from harness import assert_same, make_model, node, random

Filter = tk.AnchorFilter
WEIGHTS = np.float32([2, 3])
MODEL = make_model(
    [node("Mul", "a weights", "scaled"), node("Add", "scaled b", "y")],
    {"a": WEIGHTS, "b": WEIGHTS},
    "y",
    {"weights": WEIGHTS},
)
PACKAGE = tk.compile(MODEL, replaceable="all")
MAIN = Filter.by_flow("main")


def loaded(package=PACKAGE):
    """A session whose outputs go to a list."""
    session, outputs = tk.Session(package, threads=1), []
    session.bind_outputs(MAIN, lambda _, value: outputs.append(value))
    assert session.run_flow("load")
    return session, outputs


@pytest.mark.parametrize(
    ("anchors", "count"),
    [
        (Filter.all(), 4),
        (Filter.by_program("load"), 1),
        (Filter.by_flow("save"), 0),
        (Filter.by_name("a") | Filter.by_name("main:out:0"), 2),
        (MAIN & Filter.unassigned(), 2),
        (~MAIN | ~Filter.unassigned(), 2),
    ],
)
def test_filters_combine(anchors, count):
    assert loaded()[0].bind_empty(anchors) == count


def test_user_empty_and_skipped_bindings():
    session, outputs = loaded()
    with pytest.raises(tk.Error, match="nothing bound to input 'a', input 'b'"):
        session.run("main")
    assert session.bind_inputs(Filter.by_name("a"), lambda _: np.float32([1, 2])) == 1
    session.bind_empty(Filter.unassigned())
    assert session.run("load")
    assert session.run("main")
    assert_same(outputs, [np.float32([2, 6])])
    session.skip(Filter.by_name("y"))
    with pytest.raises(tk.Error, match="nothing bound to output 'y'"):
        session.run("main")


def test_the_load_program_can_run_again_with_other_weights():
    session = tk.Session(PACKAGE)
    session.bind_empty(MAIN)
    with pytest.raises(tk.Error, match="run the load program first"):
        session.run("main")
    session, outputs = loaded()
    session.bind_inputs(Filter.all(), lambda _: np.float32([5, 7]))
    for program in ("main", "load", "main"):
        session.run(program)
    assert_same(outputs, [np.float32([15, 28]), np.float32([30, 56])])
    assert session.run_flow("save")
    with pytest.raises(tk.Error, match="no program 'save'"):
        session.run("save")


def test_a_failing_callback_ends_only_its_run():
    session, outputs = loaded()
    session.bind_inputs(MAIN, lambda _: 1 // 0)
    with pytest.raises(ZeroDivisionError):
        session.run("main")
    session.bind_inputs(MAIN, lambda _: random(3))
    with pytest.raises(tk.Error, match=r"input 'a' has shape \[3\]"):
        session.run("main")
    session.bind_inputs(MAIN, lambda _: WEIGHTS)
    session.run("main")
    assert_same(outputs, [np.float32([6, 12])])


def test_feeds_supply_repeated_steps_until_they_run_out():
    a, b = random(5, 2), random(5, 2, seed=1)
    package = tk.compile(MODEL, repeats=2)
    assert {anchor.repeats for anchor in package.anchors} == {2}
    feeds = [tk.Blob.of_feed("a", a), tk.Blob.of_feed("b", b)]
    session, outputs = loaded(tk.Package.from_blobs(package.blobs() + feeds))
    assert [session.run("main") for _ in range(3)] == [True, True, False]
    assert_same(np.stack(outputs), a * WEIGHTS + b)


def serve(session):
    while session.run("main"):
        pass


def test_queues_carry_values_in_order():
    session, _ = loaded()
    a, b, y = (
        session.input_queue("a", 2),
        session.input_queue("b", 2),
        session.output_queue("y", 99),
    )
    values = random(50, 2)
    with ThreadPoolExecutor(1) as thread:
        server = thread.submit(serve, session)
        for value in values:
            with pytest.raises(tk.Error, match="input 'a' has type"):
                a.push(np.zeros(2))
            a.push(value)
            b.push(-value)
        a.close()
        server.result()
    y.close()
    assert_same(np.stack(list(y)), values * WEIGHTS - values)


def test_queues_time_out_and_stop_wakes_a_waiting_run():
    session, _ = loaded()
    a, _, y = session.input_queue("a", 1), session.input_queue("b"), session.output_queue("y")
    a.push(WEIGHTS)
    with pytest.raises(tk.Error, match="full"):
        a.push(WEIGHTS, timeout=0.01)
    with pytest.raises(tk.Error, match="empty"):
        y.pop(timeout=0)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(session.run, "main")
        a.push(WEIGHTS)
        session.stop()
        assert waiting.result() is False
    with pytest.raises(tk.Error, match="closed"):
        a.push(WEIGHTS)
    with pytest.raises(tk.Error, match="no input 'y'"):
        session.input_queue("y")


def test_a_callback_that_refers_to_its_session_does_not_keep_it_alive():
    class Owner:
        def __init__(self):
            self.session = tk.Session(PACKAGE)
            self.session.bind_outputs(MAIN, lambda *_: self)

    owner = weakref.ref(Owner())
    gc.collect()
    assert owner() is None


def test_the_manager_hands_a_device_to_one_holder_at_a_time():
    manager = tk.DeviceManager(visible=["cpu"])
    assert [(device.name, device.backend) for device in manager.devices] == [("cpu", "cpu")]
    session = tk.Session(PACKAGE, devices=manager.acquire(PACKAGE))
    assert manager.free_devices == []
    for timeout in (0, 0.01):
        with pytest.raises(tk.Error, match="in use"):
            manager.acquire(PACKAGE, timeout)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(manager.acquire, PACKAGE, None)
        del session
        assert waiting.result().devices["cpu"].name == "cpu"
    with pytest.raises(tk.Error, match="no device 'tpu'; the devices are cpu"):
        tk.DeviceManager(visible=["tpu"])


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_the_host_can_be_several_devices():
    manager = tk.DeviceManager(visible=["cpu:0", "cpu:1"], host_devices=2)
    leases = [manager.acquire(PACKAGE), manager.acquire(tk.compile(MODEL, backend="reference"))]
    assert [lease.devices["cpu"].name for lease in leases] == ["cpu:0", "cpu:1"]


def test_a_device_keeps_the_threads_that_its_file_gives_it():
    x = random(256, 256)
    model = make_model([node("MatMul", "x x", "y")], {"x": x}, "y")
    package = tk.compile(model, devices=[{"name": "one", "backendName": "CPU", "threads": 1}])
    before = set(os.listdir("/proc/self/task"))
    session = tk.Session(package, threads=8)
    session.bind_empty(MAIN)
    session.run("main")
    # The one that serves the device does all its work.
    assert len(set(os.listdir("/proc/self/task")) - before) == 1
