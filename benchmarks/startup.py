"""Time from process start to first result, and peak memory."""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import options, probes, report
from benchmarks.common import MIB, progress
from benchmarks.engines import kiln, ort
from benchmarks.zoo import cache
from benchmarks.zoo.catalog import MODELS

_SIZES = {"resnet50": (1,), "mobilenetv2": (1,), "minilm": (1, 128)}

_Sample = dict[str, float]


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "--models", _SIZES)
    options.add_selection(parser, "--engines", ("kiln", "onnxruntime"))
    parser.add_argument("--threads", type=options.count, default=2, help="default: 2")
    parser.add_argument("--rounds", type=options.count, default=7, help="default: 7")
    parser.add_argument("--kiln", metavar="PROGRAM", help="the command (default: kiln, on PATH)")


def run(args: argparse.Namespace) -> bool:
    rows = []
    for name in args.models:
        progress(name)
        with cache.scratch() as folder:
            contenders = _prepare(name, folder, args)
            rounds = [
                {label: start() for label, start in contenders.items()}
                for _ in range(args.rounds + 1)
            ][1:]  # The first round only warms the page cache.
        rows += [[name, label, *_summary([r[label] for r in rounds])] for label in contenders]

    print(
        f"{report.processor()}. Best of {args.rounds} starts, {report.threads(args.threads)}, "
        "warm page cache. The command's time includes writing its outputs and exiting.\n"
    )
    header = ["Model", "Engine", "To first result, ms", "After import numpy, ms", "Peak, MiB"]
    print(report.table(header, rows, text_columns=2))
    return True


def _prepare(name: str, folder: Path, args: argparse.Namespace) -> dict[str, Callable[[], _Sample]]:
    """Does each engine's work ahead of time, and returns the ways to start it."""
    model = MODELS[name].fetch()
    inputs = probes.save_feeds(MODELS[name].feeds(*_SIZES[name]), folder)

    def from_python(engine: str, path: Path) -> Callable[[], _Sample]:
        return partial(probes.measure_script, "first_result", engine, path, args.threads, *inputs)

    contenders = {}
    if "kiln" in args.engines:
        package = folder / "model.kiln"
        kiln.compile_model(model).save(str(package))
        contenders["Kiln"] = from_python("kiln", package)
        if program := args.kiln or shutil.which("kiln"):
            command = [program, "run", package, "--threads", args.threads, "--output-dir", folder]
            command += [word for item in inputs for word in ("--input", item)]
            contenders["`kiln run`"] = partial(probes.measure_command, *command)
        else:
            progress("  skipping `kiln run`: it is not on PATH, and --kiln is not given")
    if "onnxruntime" in args.engines:
        prepacked = folder / "prepacked.onnx"
        ort.save_prepacked(model, prepacked)
        contenders["ONNX Runtime, default"] = from_python("onnxruntime", model)
        contenders["ONNX Runtime, prepacked"] = from_python("onnxruntime-prepacked", prepacked)
    return contenders


def _summary(samples: list[_Sample]) -> list[str]:
    def best(start: str, end: str) -> str:
        return report.milliseconds(min(sample[end] - sample[start] for sample in samples))

    peak = f"{max(sample['peak_bytes'] for sample in samples) / MIB:.0f}"
    if "answered" not in samples[0]:
        return [best("started", "exited"), "-", peak]
    return [best("started", "answered"), best("numpy_imported", "answered"), peak]
