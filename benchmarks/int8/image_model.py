# mypy: disable-error-code="import-not-found, import-untyped"
"""Any model of one RGB image in int8, against OpenVINO with NNCF and against Kiln's fp32."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import options, report
from benchmarks.answers import rms_error
from benchmarks.common import Tensors
from benchmarks.engines import Workload, kiln, openvino
from benchmarks.int8 import data as datasets
from benchmarks.timing import best_times
from benchmarks.zoo import cache

_CALIBRATION_RUNS = 32


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="an ONNX file")
    datasets.add_argument(parser)
    parser.add_argument("--size", type=options.count, nargs=2, required=True, metavar=("H", "W"))
    parser.add_argument("--threads", type=options.count, nargs="+", default=[1, 2], metavar="N")
    parser.add_argument("--seconds", type=float, default=3, help="for each row (default: 3)")


def run(args: argparse.Namespace) -> bool:
    import tensorkiln

    floats = kiln.compile_model(args.model)
    files = [file for file, _ in args.data.images("calibrate")[: _CALIBRATION_RUNS + 1]]
    timed, *feeds = (_feed(floats.inputs[0].name, file, args.size) for file in files)
    integers = kiln.compile_model(args.model, profile=tensorkiln.profile(args.model, feeds))
    rows = []
    with cache.scratch() as folder:
        openvino.quantize(args.model, feeds, folder / "model.xml", is_transformer=False)
        peer = Workload(folder / "model.xml", timed, {}, None)
        for threads in args.threads:
            runs = {
                "Kiln int8": kiln.load(integers, threads),
                "Kiln fp32": kiln.load(floats, threads),
                "OpenVINO int8, as installed": openvino.settings(peer, in_fp32=False)[
                    "static shapes"
                ](threads),
                "OpenVINO int8, with fp32": openvino.settings(peer)["static shapes"](threads),
            }
            seconds = best_times(
                {name: partial(run, timed) for name, run in runs.items()}, args.seconds
            )
            expected = runs["Kiln fp32"](timed)
            for name, time in seconds.items():
                gain, error = time / seconds["Kiln int8"], rms_error(runs[name](timed), expected)
                rows.append(
                    [name, str(threads), report.milliseconds(time), f"{gain:.2f}x", f"{error:.3f}"]
                )
    print(f"{report.processor()}. OpenVINO {openvino.version()}.\n")
    print(report.table(["Engine", "Threads", "ms", "Kiln's int8 is", "Error"], rows))
    return True


def _feed(name: str, file: Path, size: list[int]) -> Tensors:
    """Pixels run from -1 to 1."""
    with Image.open(file) as image:
        pixels = np.asarray(image.convert("RGB").resize((size[1], size[0]))) / 127.5 - 1
    return {name: np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}
