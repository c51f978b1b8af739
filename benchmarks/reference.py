# mypy: disable-error-code="import-untyped"
"""Runs a model exactly as written, to learn its answer and how much arithmetic it asks for."""

import json
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import onnxruntime

from benchmarks.common import Tensors
from benchmarks.engines import ort
from benchmarks.zoo import cache


@dataclass(frozen=True)
class Reference:
    outputs: Tensors
    #: Two for each multiply-add of Conv, MatMul and Gemm done directly. An engine that uses
    #: Winograd does fewer, and so can pass 100% of the processor's peak.
    gflop: float
    #: The value that the feeds give to each of the model's named sizes.
    sizes: dict[str, int]


def evaluate(path: Path, feeds: Tensors) -> Reference:
    """Uses ONNX Runtime without graph optimizations; its profiler records each node's shapes."""
    with cache.scratch() as folder:
        options = ort.session_options(1)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")  # Hides their shapes.
        options.enable_profiling = True
        options.profile_file_prefix = str(folder / "profile")
        session = ort.open_session(path, options)
        outputs = ort.runner(session)(feeds)
        events = json.loads(Path(session.end_profiling()).read_text())

    nodes = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    sizes = {
        symbol: size
        for value in session.get_inputs()
        for symbol, size in zip(value.shape, feeds[value.name].shape, strict=True)
        if isinstance(symbol, str)
    }
    return Reference(outputs, 2e-9 * sum(map(_multiply_adds, nodes)), sizes)


def _multiply_adds(node: dict[str, Any]) -> int:
    def shape(side: str, index: int) -> list[int]:
        (found,) = node[f"{side}_type_shape"][index].values()  # Keyed by the element type.
        return list(found)

    match node["op_name"]:
        case "Conv":
            return prod(shape("output", 0)) * prod(shape("input", 1)[1:])
        case "MatMul":
            return prod(shape("output", 0)) * shape("input", 0)[-1]
        case "Gemm":
            return prod(shape("input", 0)) * shape("output", 0)[1]
        case _:
            return 0
