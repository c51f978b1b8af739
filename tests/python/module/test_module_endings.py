"""In Python, a full disk, Ctrl-C and exhausted memory are exceptions, and objects stay usable."""

import os
import re
import resource
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import long_jobs
import numpy as np
import onnx
import pytest
import tensorkiln as tk
from endings import FOREVER, limited, make_threads_costly, obey_permissions, snapshot
from harness import make_model, node, random
from partitioning import cpus

X = random(64, 64)
ZERO = np.float32([[0]])


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def savers():
    """Each writes the file "a", or that and "b"."""
    model = long_jobs.product()
    package, trace = tk.compile(model), tk.Trace()
    tk.Runner(package, trace=trace).run({"x": X})
    profile = tk.profile(model, [{"x": X}])
    trainer = tk.Runner(tk.compile(model, training=tk.Training("small", ["w"], tk.SGD(0.1))))
    return {
        "package": lambda: package.save("a"),
        "package and weights": lambda: package.save("a", weights_file="b"),
        "profile": lambda: profile.save("a"),
        "checkpoint": lambda: trainer.save_checkpoint("a"),
        "trace": lambda: trace.save("a"),
    }


SAVED = ["package", "package and weights", "profile", "checkpoint", "trace"]


@pytest.mark.parametrize("kind", SAVED)
def test_a_full_disk(savers, kind):
    savers[kind]()
    whole = snapshot()
    for path in whole:
        path.write_text("earlier")
    earlier = snapshot()
    with (
        limited(resource.RLIMIT_FSIZE, max(map(len, whole.values())) - 1),
        pytest.raises(tk.Error, match=r"cannot write '[ab]': File too large"),
    ):
        savers[kind]()
    assert snapshot() == earlier
    savers[kind]()
    assert snapshot() == whole


@pytest.mark.parametrize("kind", SAVED)
def test_a_read_only_folder(savers, kind):
    Path("a").write_text("earlier")
    os.chmod(".", 0o555)
    # Capabilities are a thread's own, so the rest of the process keeps them.
    with (
        ThreadPoolExecutor(1, initializer=obey_permissions) as thread,
        pytest.raises(tk.Error, match=r"cannot write 'a': Permission denied"),
    ):
        thread.submit(savers[kind]).result()
    assert snapshot() == {Path("a"): b"earlier"}


@contextmanager
def ctrl_c():
    """Raises KeyboardInterrupt only if handlers run twice within one call of the extension.

    A call that is deaf to signals lets them run once, as it returns, or never returns at all.
    """
    places = []

    def handle(number, frame):
        places.append((frame, frame.f_lasti))
        if places[-2:] == [places[-1]] * 2:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def turns(count):
    return {"x": ZERO, "turns": np.int64(count)}


@pytest.mark.parametrize("options", [{}, {"devices": cpus(2), "dims": {"n": 1}}], ids=str)
def test_ctrl_c_in_compiling(options):
    model = long_jobs.folding(5000).SerializeToString()
    with ctrl_c():
        tk.compile(model, **options)


@pytest.mark.parametrize("options", [{}, {"devices": cpus(1), "dims": {"n": 1}}], ids=str)
def test_ctrl_c_in_a_run(options):
    runner = tk.Runner(tk.compile(long_jobs.counting(), **options))
    with ctrl_c():
        runner.run(turns(FOREVER))
    assert runner.run(turns(3))["y"] == 3


def test_ctrl_c_in_a_batched_run():
    runner = tk.Runner(tk.compile(long_jobs.counting()), batching=tk.Batching("n"))
    with ctrl_c():
        runner.run(turns(FOREVER))
    assert runner.run(turns(3))["y"] == 3


def test_ctrl_c_leaves_a_streams_state():
    stream = tk.Runner(tk.compile(long_jobs.counting())).stream({"y": "x"}, {"x": ZERO})
    stream.run({"turns": np.int64(2)})
    with ctrl_c():
        stream.run({"turns": np.int64(FOREVER)})
    stream.run({"turns": np.int64(3)})
    assert stream.state()["x"] == 5


def test_ctrl_c_in_a_session():
    session = tk.Session(tk.compile(long_jobs.counting()))
    x, count, y = session.input_queue("x"), session.input_queue("turns"), session.output_queue("y")
    with ctrl_c():
        session.run("main")  # It waits for its inputs.
    for value in (FOREVER, 3):
        x.push(ZERO)
        count.push(np.int64(value))
    with ctrl_c():
        session.run("main")
    assert session.run("main")
    assert y.pop() == 3


def test_ctrl_c_between_training_steps():
    training = tk.Training("small", ["w"], tk.SGD(0))
    session = tk.Session(tk.compile(long_jobs.product(), training=training, repeats=2**31 - 1))
    session.bind_empty(tk.AnchorFilter.all())
    session.run_flow("load")
    with ctrl_c():
        session.run("main")
    assert session.run_flow("save")


def test_ctrl_c_in_profiling_and_tuning():
    onnx.save(long_jobs.counting(), "model.onnx")
    profile = tk.profile("model.onnx", [turns(1)])
    with ctrl_c():
        tk.profile("model.onnx", [turns(FOREVER)])
    with ctrl_c():
        tk.tune("model.onnx", [turns(FOREVER)], profile=profile, max_error=1)


def in_new_process(script, prepare=None):
    """A fresh heap and no spare thread stacks make a limit on memory bite where it is meant to."""
    prelude = f"""
        import sys
        sys.path.insert(0, {str(Path(__file__).parents[1])!r})
        import numpy as np, tensorkiln as tk
        from endings import MIB, spare_memory

        def attempt(work):
            try:
                work()
            except (tk.Error, MemoryError) as error:
                print(type(error).__name__, error)
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(prelude) + textwrap.dedent(script)],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=prepare,
        capture_output=True,
        text=True,
    )
    assert (done.stderr, done.returncode) == ("", 0)
    return done.stdout.splitlines()


def test_exhausted_memory():
    onnx.save(long_jobs.expanding(), "model.onnx")
    tk.compile("model.onnx", devices=cpus(1)).save("placed.kiln")
    printed = in_new_process("""
        def feeds(size):
            return {"x": np.float32(1), "size": np.int64([size])}

        runner = tk.Runner(tk.compile("model.onnx"), threads=2)
        placed = tk.Runner("placed.kiln", threads=2)
        calls = [runner.run, lambda inputs: runner.run_async(inputs).result(), placed.run]
        for call in calls:
            assert call(feeds(4))["y"] == 4
            with spare_memory(64 * MIB):
                attempt(lambda: call(feeds(2**28)))
            assert call(feeds(5))["y"] == 5
        with spare_memory(64 * MIB):
            attempt(lambda: tk.profile("model.onnx", [feeds(2**28)], threads=1))
    """)
    assert len(printed) == 4
    assert all("out of memory" in line for line in printed), printed


def test_memory_exhausted_to_the_last_byte():
    onnx.save(long_jobs.hoarding(), "model.onnx")
    printed = in_new_process("""
        def feeds(turns):
            return {"x": np.float32([0]), "turns": np.int64(turns)}

        runner = tk.Runner(tk.compile("model.onnx"), threads=1)
        for call in (runner.run, lambda inputs: runner.run_async(inputs).result()):
            assert call(feeds(2))["y"] == 3
            with spare_memory(2 * MIB):
                attempt(lambda: call(feeds(2**62)))
            assert call(feeds(3))["y"] == 4
    """)
    assert ["memory" in line.lower() for line in printed] == [True, True]


def test_compiling_and_saving_in_any_amount_of_memory():
    nodes = [node("Transpose", "w", "t"), node("MatMul", "x t", "y")]
    model = make_model(nodes, {"x": ("float32", [1, 1024])}, "y", {"w": random(1024, 1024)})
    onnx.save(model, "model.onnx")
    tk.compile("model.onnx").save("whole")
    printed = in_new_process("""
        import os
        for spare in range(1, 64):
            with spare_memory(spare * MIB):
                attempt(lambda: tk.compile("model.onnx").save("out"))
            if sorted(os.listdir()) != ["model.onnx", "whole"]:
                break
    """)
    assert printed
    assert [line for line in printed if not re.search("(?i)memory|cannot start", line)] == []
    assert Path("out").read_bytes() == Path("whole").read_bytes()


def test_threads_that_cannot_start():
    model = long_jobs.product()
    onnx.save(model, "model.onnx")
    tk.compile(model, devices=cpus(1), max_dims={"n": 4096}).save("placed.kiln")
    script = """
        import concurrent.futures
        feeds = {"x": np.zeros((4096, 64), np.float32)}
        package = tk.compile("model.onnx")
        pooled, queued = tk.Runner(package, threads=2), tk.Runner(package, threads=1)
        for call in [
            lambda: pooled.run(feeds),
            lambda: queued.run_async(feeds).result(),
            lambda: tk.Runner("placed.kiln", threads=1).run(feeds),
        ]:
            with spare_memory(256 * MIB):
                attempt(call)
            assert call()["small"] == 0
    """
    printed = in_new_process(script, make_threads_costly)
    assert len(printed) == 3
    assert all("cannot start" in line for line in printed), printed
