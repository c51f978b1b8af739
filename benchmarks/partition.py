"""Partition real models, and measure their memory, their pipelining and the planner's speed."""

import argparse
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import tensorkiln as tk

from benchmarks import options, report
from benchmarks.answers import require_close
from benchmarks.common import MIB, BenchmarkError, Tensors, progress
from benchmarks.timing import best_times
from benchmarks.zoo import cache, dlrm, inputs, synthetic
from benchmarks.zoo.catalog import MODELS

_REQUESTS = 48
_NODES = 10_000


def _cpus(name: str, count: int, memory: str) -> dict[str, Any]:
    return {"name": name, "backendName": "CPU", "count": count, "memory": memory}


_GPU_AND_HOST = [
    {"name": "gpu", "backendName": "OpenCL", "memory": "64MiB"},
    {"name": "host", "backendName": "CPU", "memory": "2GiB"},
]


@dataclass(frozen=True)
class _Case:
    model: str
    devices: list[dict[str, Any]]
    max_dims: dict[str, int]
    feeds: Tensors


def _resnet(devices: list[dict[str, Any]]) -> _Case:
    return _Case("resnet50", devices, {"image:0": 1}, inputs.image(1))


def _minilm(devices: list[dict[str, Any]]) -> _Case:
    return _Case("minilm", devices, {"batch_size": 1, "sequence_length": 128}, inputs.bert(1, 128))


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "--parts", _PARTS)


def run(args: argparse.Namespace) -> bool:
    print(f"{report.processor()}. Kiln {tk.__version__}.")
    for name in args.parts:
        progress(f"measuring: {name}")
        print(f"\n{_PARTS[name]()}", flush=True)
    return True


def _rows(case: _Case) -> list[list[str]]:
    """One for each device. Raises if an answer differs or a limit is broken."""
    path = MODELS[case.model].fetch()
    expected = tk.Runner(tk.compile(path)).run(case.feeds)
    package = tk.compile(path, devices=case.devices, max_dims=case.max_dims)
    runner = tk.Runner(package)
    # Several at once, so that copies of a partition get their turn.
    requests = 32 if any(each.copy_of is not None for each in package.partitions) else 1
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(runner.run, [case.feeds] * requests))
    error = max(require_close(each, expected) for each in answers)

    parts = Counter(each.device for each in package.partitions)
    limits = {each.device: each.placement.memory_limit for each in package.partitions}
    rows = []
    for usage in runner.device_usage():
        predicted = sum(p.memory_bytes for p in package.partitions if p.device == usage.device)
        if usage.peak_bytes > limits[usage.device]:
            raise BenchmarkError(f"{case.model}: '{usage.device}' went beyond its memory")
        sizes = [f"{n / MIB:.1f}" for n in (limits[usage.device], predicted, usage.peak_bytes)]
        gap = f"{usage.peak_bytes / predicted - 1:+.1%}"
        rows.append(
            [case.model, usage.device, str(parts[usage.device]), *sizes, gap, f"{error:.0e}"]
        )
    return rows


def _memory_table(*cases: _Case) -> str:
    header = [
        "Model",
        "Device",
        "Partitions",
        "Limit, MiB",
        "Predicted",
        "Measured",
        "Gap",
        "Error",
    ]
    return report.table(header, [row for case in cases for row in _rows(case)], text_columns=2)


def _memory() -> str:
    mixed = [_cpus("large", 1, "52MiB"), _cpus("small", 3, "20MiB")]
    return _memory_table(_resnet([_cpus("cpu", 4, "48MiB")]), _minilm(mixed))


def _opencl() -> str:
    return _memory_table(_resnet(_GPU_AND_HOST), _minilm(_GPU_AND_HOST))


def _tables() -> str:
    devices = [_cpus("cpu", 4, "1.5GiB")]
    return _memory_table(_Case("dlrm", devices, {"batch": 128}, dlrm.feeds(128)))


def _pipeline() -> str:
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        raise BenchmarkError("pipelining needs two cores")
    one = {"name": "core", "backendName": "CPU", "cores": cores[:1]}
    two = one | {"cores": cores, "count": 2}
    files: dict[str, Any] = {
        "One one-core device": {"devices": [one]},
        "Two, pipelined": {"devices": [two], "flow": "balanced"},
        "Two, each with a copy": {"devices": [two], "saturate": True},
    }
    path, feeds = MODELS["resnet50"].fetch(), inputs.image(1)
    runners = {label: tk.Runner(tk.compile(path, devices=file)) for label, file in files.items()}
    with ThreadPoolExecutor(4) as pool:

        def serve(runner: tk.Runner) -> None:
            list(pool.map(runner.run, [feeds] * _REQUESTS))

        best = best_times({label: partial(serve, each) for label, each in runners.items()}, 12, 3)
    rows = [
        [label, f"{_REQUESTS / seconds:.1f}", f"{best['One one-core device'] / seconds:.2f}x"]
        for label, seconds in best.items()
    ]
    return report.table(["ResNet-50", "Requests a second", "Speedup"], rows)


def _planning() -> str:
    """Times whole compiles on one thread, which bound the time of the partitioning in them."""
    devices = [_cpus("cpu", 8, "512KiB")]
    files: dict[str, Any] = {"not partitioned": None}
    files |= {
        flow: {"devices": devices, "flow": flow} for flow in ("support", "memory", "balanced")
    }
    rows = []
    with cache.scratch() as folder:
        synthetic.write_residual_chain(folder / "model.onnx", _NODES)
        for flow, file in files.items():
            times = []
            for _ in range(3):
                start = time.perf_counter()
                package = tk.compile(
                    folder / "model.onnx", devices=file, max_dims={"batch": 8}, jobs=1
                )
                times.append(time.perf_counter() - start)
            rows.append([flow, str(len(package.partitions)), report.milliseconds(min(times))])
    return report.table([f"{_NODES:,} nodes", "Partitions", "Whole compile, ms"], rows)


_PARTS = {
    "memory": _memory,
    "opencl": _opencl,
    "tables": _tables,
    "pipeline": _pipeline,
    "planning": _planning,
}
