"""OpenVINO's CPU device."""

import contextlib
import importlib
import logging
import sys
from functools import partial
from pathlib import Path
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


def settings(workload: Workload, *, in_fp32: bool = True) -> Settings:
    """Unless it is held to fp32, it computes in bfloat16 where the processor has that."""
    load = partial(_load, workload, in_fp32=in_fp32)
    found: Settings = {"static shapes": partial(load, static=True)}
    if workload.transformer is not None:  # It chooses other attention kernels for dynamic shapes.
        found["dynamic shapes"] = partial(load, static=False)
    return found


def quantize(path: Path, feeds: list[Tensors], destination: Path, *, is_transformer: bool) -> None:
    """NNCF's default post-training quantization."""
    runtime = module()  # First, which turns off NNCF's telemetry too.
    nncf = importlib.import_module("nncf")
    nncf.set_log_level(logging.ERROR)
    with contextlib.redirect_stdout(sys.stderr):  # Its progress bars.
        quantized = nncf.quantize(
            runtime.Core().read_model(path),
            nncf.Dataset(feeds),
            subset_size=len(feeds),
            model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
        )
    runtime.save_model(quantized, destination, compress_to_fp16=False)


def _load(workload: Workload, threads: int, *, static: bool, in_fp32: bool) -> Run:
    core = module().Core()
    model = core.read_model(workload.path)
    if static:
        model.reshape({name: list(array.shape) for name, array in workload.feeds.items()})
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
    }
    if in_fp32:
        config["INFERENCE_PRECISION_HINT"] = "f32"
    compiled = core.compile_model(model, "CPU", config)
    request = compiled.create_infer_request()
    names = [(name, index) for index, port in enumerate(compiled.outputs) for name in port.names]

    def run(feeds: Tensors) -> Tensors:
        results = request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()
        return {name: results[index] for name, index in names}

    return run
