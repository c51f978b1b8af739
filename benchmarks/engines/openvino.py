"""OpenVINO's CPU device."""

import importlib
import sys
from typing import Any

from benchmarks.common import Tensors
from benchmarks.engines import Run, Settings, Workload


def module() -> Any:
    # Merely importing openvino sends an event. If its telemetry package cannot be imported, it
    # falls back on a stub; a None in sys.modules arranges that without touching any user setting.
    modules: dict[str, Any] = sys.modules
    modules["openvino_telemetry"] = None
    return importlib.import_module("openvino")


def version() -> str:
    return str(module().get_version()).partition("-")[0]


def settings(workload: Workload) -> Settings:
    found: Settings = {"static shapes": lambda threads: _load(workload, threads, static=True)}
    if workload.transformer is not None:  # It chooses other attention kernels for dynamic shapes.
        found["dynamic shapes"] = lambda threads: _load(workload, threads, static=False)
    return found


def _load(workload: Workload, threads: int, *, static: bool) -> Run:
    core = module().Core()
    model = core.read_model(workload.path)
    if static:
        model.reshape({name: list(array.shape) for name, array in workload.feeds.items()})
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bf16 where the processor has it.
    }
    compiled = core.compile_model(model, "CPU", config)
    request = compiled.create_infer_request()
    names = [(name, index) for index, port in enumerate(compiled.outputs) for name in port.names]

    def run(feeds: Tensors) -> Tensors:
        results = request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()
        return {name: results[index] for name, index in names}

    return run
