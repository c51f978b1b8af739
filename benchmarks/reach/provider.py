# mypy: disable-error-code="import-untyped"
"""The nine cases through ONNX Runtime with Kiln as its provider, and through each engine alone."""

import argparse
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import onnxruntime

from benchmarks import options, report, timing
from benchmarks.answers import require_close
from benchmarks.common import progress
from benchmarks.engines import Run, kiln, ort
from benchmarks.speed.suite import CASES
from benchmarks.zoo.catalog import MODELS


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "--cases", CASES)
    parser.add_argument("--threads", type=options.count, nargs="+", default=[1, 2], metavar="N")
    parser.add_argument("--seconds", type=float, default=3, help="for each row (default: 3)")


def run(args: argparse.Namespace) -> bool:
    from tensorkiln import ort_provider

    onnxruntime.register_execution_provider_library("kiln", ort_provider.get_library_path())
    rows = {}
    for name in args.cases:
        case = CASES[name]
        progress(case.title)
        path, feeds = MODELS[case.model].fetch(), MODELS[case.model].feeds(*case.sizes)
        package = kiln.compile_model(path)
        ratios: dict[str, float] = {}
        for threads in args.threads:
            engines = {
                "": _through_provider(path, threads, ort_provider.get_ep_name()),
                "Kiln": kiln.load(package, threads),
                "ONNX Runtime": ort.load(path, threads),
            }
            require_close(engines[""](feeds), engines["ONNX Runtime"](feeds))
            best = timing.best_times(
                {n: partial(x, feeds) for n, x in engines.items()}, args.seconds
            )
            own = best.pop("")
            ratios |= {f"vs {n}, {report.threads(threads)}": x / own for n, x in best.items()}
        rows[case.title] = ratios
    rows["Geometric mean"] = {key: geometric_mean(x[key] for x in rows.values()) for key in ratios}
    cells = [[title, *(f"{x:.2f}x" for x in row.values())] for title, row in rows.items()]
    print(f"{report.processor()}. Kiln {kiln.version()}, ONNX Runtime {ort.version()}.\n")
    print(report.table(["Model", *ratios], cells))
    return True


def _through_provider(path: Path, threads: int, name: str) -> Run:
    settings = ort.session_options(threads)
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == name]
    settings.add_provider_for_devices(devices, {"threads": str(threads)})
    return ort.runner(onnxruntime.InferenceSession(str(path), settings, enable_fallback=False))
