# mypy: disable-error-code="import-not-found"
"""Check models on a GPU against ONNX Runtime's answers, and time them beside Kiln on the CPU."""

import argparse
import time
from functools import partial

from benchmarks import answers, options, reference, report, timing
from benchmarks.common import BenchmarkError, progress
from benchmarks.engines import kiln
from benchmarks.zoo.catalog import MODELS, Model

_MODELS = ("resnet18", "resnet50", "mobilenetv2", "minilm")


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "--models", _MODELS)
    parser.add_argument("--backend", choices=("cuda", "opencl"), default="cuda")
    parser.add_argument("--seconds", type=float, default=3, help="to spend timing each model")


def run(args: argparse.Namespace) -> bool:
    import tensorkiln

    try:
        rows = [_measure(MODELS[name], args.backend, args.seconds) for name in args.models]
    except tensorkiln.Error as error:
        raise BenchmarkError(str(error)) from error
    (device,) = tensorkiln.DeviceManager(visible=[f"{args.backend}:0"]).devices
    print(f"{device.name}: {device.description}\ncpu: {report.processor()}\n")
    header = ("Model", "Runs on", "Error", "Load, ms", f"{args.backend}, ms", "cpu, ms")
    print(report.table(header, rows, text_columns=2))
    return True


def _measure(model: Model, backend: str, seconds: float) -> list[str]:
    """Times include the copies of the inputs and outputs."""
    import tensorkiln

    progress(f"measuring {model.name}")
    path, feeds = model.fetch(), model.feeds(*model.sizes[0])
    package = tensorkiln.compile(str(path), backend=backend)
    start = time.perf_counter()
    on_gpu = kiln.load(package, threads=0)
    load_seconds = time.perf_counter() - start
    error = answers.require_close(on_gpu(feeds), reference.evaluate(path, feeds).outputs)

    on_cpu = kiln.load(kiln.compile_model(path), threads=0)
    contenders = {"gpu": partial(on_gpu, feeds), "cpu": partial(on_cpu, feeds)}
    best = timing.best_times(contenders, seconds, min_rounds=1)
    devices = ", ".join(sorted({partition.backend for partition in package.partitions}))
    times = map(report.milliseconds, (load_seconds, best["gpu"], best["cpu"]))
    return [model.name, devices, f"{error:.0e}", *times]
