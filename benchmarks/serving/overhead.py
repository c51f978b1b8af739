# mypy: disable-error-code="import-untyped"
"""The cost of a call: one run of a model that has one small node, from Python and from C++."""

import argparse
import json
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from benchmarks import report, timing
from benchmarks.answers import require_close
from benchmarks.common import BenchmarkError
from benchmarks.engines import kiln, ort
from benchmarks.zoo import cache

_CALLS_PER_SAMPLE = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--command", default="kiln", help="the kiln program, which times C++")
    parser.add_argument("--seconds", type=float, default=4.0)


def run(args: argparse.Namespace) -> bool:
    import tensorkiln as tk

    if (command := shutil.which(args.command)) is None:
        raise BenchmarkError(f"'{args.command}' is not a program; give kiln's path with --command")
    with cache.scratch() as folder:
        path = write_relu(folder / "relu.onnx")
        peer = ort.open_session(path, ort.session_options(1))
        session = tk.InferenceSession(path)
        runner = tk.Runner(kiln.compile_model(path))
        bench = subprocess.run([command, "bench", path, "--json"], capture_output=True, text=True)
    if bench.returncode != 0:
        raise BenchmarkError(bench.stderr)

    feeds = {"x": np.array([[-1, 2, -3, 4]], np.float32)}
    require_close(runner.run(feeds), ort.runner(peer)(feeds))
    calls: dict[str, Callable[[], object]] = {
        "Python, ONNX Runtime": lambda: peer.run(None, feeds),
        "Python, tk.InferenceSession": lambda: session.run(None, feeds),
        "Python, tk.Runner": lambda: runner.run(feeds),
    }
    best = timing.best_times({name: _repeated(call) for name, call in calls.items()}, args.seconds)
    times = {name: seconds / _CALLS_PER_SAMPLE for name, seconds in best.items()}
    times["C++, kiln::Runner (median)"] = json.loads(bench.stdout)["latency_ms"]["p50"] / 1e3

    print(f"{report.processor()}\n")
    rows = [[name, f"{seconds * 1e6:.2f}"] for name, seconds in times.items()]
    print(report.table(["Caller", "Microseconds"], rows))
    return True


def _repeated(call: Callable[[], object]) -> Callable[[], None]:
    def repeat() -> None:
        for _ in range(_CALLS_PER_SAMPLE):
            call()

    return repeat


def write_relu(path: Path) -> Path:
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    opsets = [helper.make_opsetid("", 21)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path
