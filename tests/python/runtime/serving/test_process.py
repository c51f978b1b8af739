"""What a runner costs its process, and how it meets `fork` and the interpreter's exit."""

import subprocess

import numpy as np
import pytest
import tensorkiln as tk
from harness import make_model, node, random
from serving import counter, run_script

WIDTH = 2048
WEIGHT_BYTES = 4 * WIDTH * WIDTH


@pytest.fixture(scope="module")
def product_model():
    inputs = {"x": ("float32", ["batch", WIDTH])}
    return make_model([node("MatMul", "x w", "y")], inputs, "y", {"w": random(WIDTH, WIDTH)})


@pytest.fixture(scope="module")
def product(product_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("product") / "product.kiln"
    tk.compile(product_model).save(path)
    return path


@pytest.fixture
def loop(tmp_path):
    tk.compile(counter()).save(tmp_path / "loop.kiln")
    return tmp_path / "loop.kiln"


@pytest.mark.parametrize("replaceable", [False, True])
def test_four_replicas_hold_one_copy_of_the_weights(product_model, tmp_path, replaceable):
    file = tmp_path / "product.kiln"
    tk.compile(product_model, replaceable=["w"] if replaceable else []).save(file)
    script = """
        import re
        def resident():
            return 1024 * int(re.search(r"VmRSS:\\s+(\\d+)", open("/proc/self/status").read())[1])
        from concurrent.futures import wait
        before = resident()
        runner = tk.Runner(sys.argv[1], threads=1, replicas=4)
        wait([runner.run_async({"x": np.ones((1, 2048), np.float32)}) for _ in range(64)])
        print(resident() - before)
    """
    # A replaceable weight is in memory as it is in the file, and once more in its packed form.
    copies = int(run_script(script, file)) / WEIGHT_BYTES
    assert 0.9 < copies < (2.5 if replaceable else 1.5)


def test_four_processes_can_hold_one_copy_of_the_weights(product, monkeypatch):
    monkeypatch.setenv("KILN_SHARE_PAGES", "1")
    # In a fresh process, whose memory the earlier tests have not shaped.
    script = """
        import multiprocessing, re
        def physical_bytes():
            "The anonymous memory, and this process's share of the package's pages."
            anonymous = mapped = 0
            for area in re.split(r"\\n(?=[0-9a-f]+-)", open("/proc/self/smaps").read()):
                anonymous += 1024 * int(re.search(r"Anonymous: +(\\d+)", area)[1])
                if area.partition("\\n")[0].endswith(sys.argv[1]):
                    mapped += 1024 * int(re.search(r"Pss: +(\\d+)", area)[1])
            return np.array([anonymous, mapped])
        def hold_weights():
            before = physical_bytes()
            runner = tk.Runner(sys.argv[1], threads=1)
            runner.run({"x": np.ones((1, 2048), np.float32)})
            barrier.wait()
            results.put(physical_bytes() - before)
            barrier.wait()
        context = multiprocessing.get_context("fork")
        barrier, results = context.Barrier(4), context.Queue()
        for _ in range(4):
            context.Process(target=hold_weights).start()
        print(*sum(results.get() for _ in range(4)))
    """
    anonymous, mapped = np.array(run_script(script, product).split(), int) / WEIGHT_BYTES
    assert 0.9 < mapped < 1.1
    assert anonymous < 0.5


def test_threads_start_when_needed_and_sleep_when_idle(product):
    script = """
        import time
        def others():
            return set(os.listdir("/proc/self/task")) - before
        def activity():
            return [open(f"/proc/self/task/{thread}/status").read().split("voluntary_ctxt", 1)[1]
                    for thread in sorted(others())]
        def all_asleep():
            return all("(sleeping)" in open(f"/proc/self/task/{t}/status").read() for t in others())

        before = set(os.listdir("/proc/self/task"))
        runner = tk.Runner(sys.argv[1], threads=2, replicas=2, batching=tk.Batching("batch"))
        assert not others()
        runner.run({"x": np.ones((64, 2048), np.float32)}, timeout=1000)
        assert others()
        while not all_asleep():
            time.sleep(0.01)
        time.sleep(0.05)
        switches = activity()
        time.sleep(0.3)
        assert all_asleep() and activity() == switches
        del runner
        while others():
            time.sleep(0.01)
    """
    run_script(script, product)


@pytest.mark.parametrize("batching", ["None", "tk.Batching('batch', timeout=0)"])
def test_forked_children_run_while_the_parent_is_busy(loop, batching):
    script = f"""
        runner = tk.Runner(sys.argv[1], threads=2, replicas=2, batching={batching})
        feeds = {{"x": np.zeros(1, np.float32), "turns": np.array(3)}}
        def check():
            assert runner.run(feeds)["y"] == 3
            assert runner.run_async(feeds, timeout=100).result()["y"] == 3
        def keep_busy():
            while not ended.is_set():
                check()
        check()
        runner.run_async(feeds | {{"turns": np.array(2**62)}})
        ended = threading.Event()
        threading.Thread(target=keep_busy).start()
        children = []
        for leave in [os._exit] * 7 + [sys.exit]:
            if (child := os.fork()) == 0:
                check()
                leave(0)
            children.append(child)
        ended.set()
        assert all(os.waitpid(child, 0)[1] == 0 for child in children)
    """
    run_script(script, loop)


def test_exit_with_requests_in_flight(loop):
    script = """
        from concurrent.futures import CancelledError
        runner = tk.Runner(sys.argv[1], replicas=2)
        feeds = {"x": np.zeros(1, np.float32), "turns": np.array(100)}
        def keep_calling(call):
            try:
                while True:
                    call()
            except (tk.Cancelled, CancelledError):
                pass
        for call in (lambda: runner.run(feeds), lambda: runner.run_async(feeds).exception()):
            threading.Thread(target=keep_calling, args=(call,), daemon=True).start()
        for _ in range(5):
            future = runner.run_async(feeds | {"turns": np.array(2**62)})
            # One write each, since callbacks run on several threads.
            future.add_done_callback(lambda future: os.write(1, b"%r\\n" % future.cancelled()))
    """
    assert run_script(script, loop) == "True\n" * 5


def test_whole_runtime_is_under_5_mb(build_folder, tmp_path):
    """That example is linked with every object of the runtime library, used or not."""
    program = build_folder / "bin" / "classify_digit"
    subprocess.run(["strip", "-o", tmp_path / "stripped", program], check=True)
    assert (tmp_path / "stripped").stat().st_size < 5_000_000
