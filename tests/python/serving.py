"""Models and tools for the tests of the runner."""

import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager

import numpy as np
import tensorkiln as tk
from harness import make_graph, make_model, node, random

PATIENCE = 60  # Seconds. Only a failing test waits this long.
TABLE = random(10, 4)


def lookup(batch="batch"):
    """rows = TABLE[ids], and sums over the length. An id past the table fails in the run itself."""
    nodes = [node("Gather", "table ids", "rows"), node("ReduceSum", "ids axes", "sums", keepdims=0)]
    inputs = {"ids": ("int64", [batch, "length"])}
    return make_model(nodes, inputs, "rows sums", {"table": TABLE, "axes": np.array([1])})


def ids(rows, length, seed=0):
    return {"ids": random(rows, length, dtype=np.int64, low=0, high=len(TABLE), seed=seed)}


def looked_up(feeds):
    return {"rows": TABLE[feeds["ids"]], "sums": feeds["ids"].sum(axis=1)}


def counter():
    """y = x + turns, by a loop that adds 1 on each turn."""
    body = make_graph(
        [node("Identity", "go", "go_on"), node("Add", "sum one", "more")],
        {"turn": ("int64", []), "go": ("bool", []), "sum": ("float32", None)},
        "go_on more",
    )
    loop = node("Loop", ["turns", "", "x"], "y", body=body)
    inputs = {"x": ("float32", ["batch"]), "turns": ("int64", [])}
    return make_model([loop], inputs, "y", {"one": np.float32(1)})


def count(turns, start=0):
    return {"x": np.array([start], np.float32), "turns": np.array(turns)}


ENDLESS = count(2**62)


def wait_until(condition):
    pause = threading.Event()
    for _ in range(PATIENCE * 1000):
        if condition():
            return
        pause.wait(0.001)
    raise AssertionError("the condition never came true")


@contextmanager
def busy(runner):
    """Keeps one worker of a `counter` runner occupied."""
    runs = runner.statistics().runs
    future = runner.run_async(ENDLESS)
    wait_until(lambda: runner.statistics().runs > runs)
    try:
        yield future
    finally:
        future.cancel()
        wait_until(future.done)


def run_script(body, *arguments):
    """Runs Python in a fresh process, which must end cleanly and in silence. Gives its output."""
    script = "import os, sys, threading\nimport numpy as np\nimport tensorkiln as tk\n"
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c"]
    command += [script + textwrap.dedent(body), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout


def runner_for(model, **options):
    return tk.Runner(tk.compile(model), threads=1, **options)
