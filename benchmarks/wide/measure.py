# mypy: disable-error-code="import-untyped"
"""Checks one model's answers, then times it beside its peers."""

import json
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import onnxruntime

from benchmarks.answers import require_close
from benchmarks.common import progress
from benchmarks.engines import Workload, kiln, openvino, ort
from benchmarks.timing import best_times
from benchmarks.wide.inputs import draw

#: Deep networks with random weights magnify rounding errors more than trained ones do.
TOLERANCE = 1e-3


@dataclass
class Result:
    name: str
    #: Best times, by number of threads and then by engine. OpenVINO refuses some models.
    seconds: dict[int, dict[str, float]] = field(default_factory=dict)
    #: Why Kiln was not timed.
    failure: str | None = None

    def speedup(self, threads: int) -> float:
        """Over the faster peer."""
        peers = dict(self.seconds[threads])
        ours = peers.pop("kiln")
        return min(peers.values()) / ours


def measure(folder: Path, thread_counts: list[int], seconds: float) -> Result:
    progress(folder.name)
    path, result = folder / "model.onnx", Result(folder.name)
    specs = json.loads((folder / "inputs.json").read_text())
    examples = [draw(spec, seed) for seed, spec in enumerate(specs)]
    options = ort.session_options(1)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = list(map(ort.runner(ort.open_session(path, options)), examples))
    load_openvino = openvino.settings(Workload(path, examples[0], {}, None))["static shapes"]
    try:
        package = kiln.compile_model(path)
        for feeds, outputs in zip(examples, expected, strict=True):
            require_close(kiln.load(package, thread_counts[-1])(feeds), outputs, TOLERANCE)
    except Exception as error:  # A refusal and a wrong answer are both recorded.
        result.failure = str(error)
        return result

    for threads in thread_counts:
        engines = {"kiln": kiln.load(package, threads), "onnxruntime": ort.load(path, threads)}
        try:
            run = load_openvino(threads)
            run(examples[0])
            engines["openvino"] = run
        except RuntimeError:
            progress("  OpenVINO refuses it")
        calls = {name: partial(run, examples[0]) for name, run in engines.items()}
        result.seconds[threads] = best_times(calls, seconds, min_rounds=3)
    return result
