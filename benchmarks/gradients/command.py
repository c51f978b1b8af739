"""Checks a small CNN's and a transformer block's gradients against PyTorch's, and times a step."""

import argparse
import json
import math
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorkiln as tk

from benchmarks import options, report
from benchmarks.common import REPOSITORY, BenchmarkError, progress
from benchmarks.gradients.cases import LEARNING_RATE, MODELS, STEPS
from benchmarks.timing import best_times, wait_until_quiet
from benchmarks.zoo.environment import export_python

#: Of a tensor's largest element.
_TOLERANCE = 1e-4


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "--models", MODELS)
    parser.add_argument("--threads", type=options.count, default=2)
    parser.add_argument("--rounds", type=options.count, default=5, help="turns for each side")


def run(args: argparse.Namespace) -> bool:
    rows = []
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        command = [str(export_python()), "-m", "benchmarks.gradients.torch_steps"]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [*command, str(args.threads), folder],
            stdin=pipe,
            stdout=pipe,
            text=True,
            cwd=REPOSITORY,
        ) as peer:
            for name in args.models:
                progress(name)
                version = _take_turn(peer, name)["version"]
                errors, step = _compare(Path(folder), args.threads)
                ours = theirs = math.inf
                for _ in range(args.rounds):
                    ours = min(ours, best_times({"kiln": step}, 0, min_rounds=1)["kiln"])
                    wait_until_quiet()
                    theirs = min(theirs, _take_turn(peer, name)["seconds"])
                worst = float(np.max([worst, *errors]))
                times = [*map(report.milliseconds, (ours, theirs)), f"{theirs / ours:.2f}x"]
                rows.append([name, *(f"{error:.1e}" for error in errors), *times])
    print(f"{report.processor()}, {report.threads(args.threads)}, PyTorch {version}\n")
    header = ["Model", "Gradient error", "Loss error", "Kiln, ms", "PyTorch, ms", "Speedup"]
    print(report.table(header, rows))
    return worst <= _TOLERANCE


def _compare(folder: Path, threads: int) -> tuple[list[float], Callable[[], object]]:
    """The largest errors of the gradients and of the losses in training, and Kiln's step."""
    model = folder / "model.onnx"
    batch = dict(np.load(folder / "batch.npz"))
    expected = dict(np.load(folder / "gradients.npz"))
    weights = list(expected)
    package = tk.compile(model, gradients=tk.Gradients(of="loss", wrt=weights))
    outputs = tk.Runner(package, threads=threads).run(batch)
    errors = [_error(outputs[f"{name}.grad"], expected[name]) for name in weights]

    package = tk.compile(model, training=tk.Training("loss", weights, tk.Adam(LEARNING_RATE)))
    step = partial(tk.Runner(package, threads=threads).run, batch)
    losses = [step()["loss"] for _ in range(STEPS)]
    return [float(np.max(errors)), _error(losses, np.load(folder / "losses.npy"))], step


def _error(actual: Any, expected: Any) -> float:
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def _take_turn(peer: "subprocess.Popen[str]", name: str) -> Any:
    assert peer.stdin and peer.stdout
    print(name, file=peer.stdin, flush=True)
    if not (line := peer.stdout.readline()):
        raise BenchmarkError("PyTorch's process ended early")
    return json.loads(line)
