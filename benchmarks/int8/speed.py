"""Latency in int8 at batch 1, against the peers and against fp32, and the size of each package."""

import argparse
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks import options, reference, report
from benchmarks.answers import rms_error
from benchmarks.common import MIB, BenchmarkError, Tensors, progress
from benchmarks.engines import Settings, Workload, kiln, openvino, ort
from benchmarks.int8 import data as datasets
from benchmarks.int8 import models
from benchmarks.int8.data import Data
from benchmarks.speed.suite import CASES
from benchmarks.timing import best_times
from benchmarks.zoo import cache
from benchmarks.zoo.catalog import MODELS

#: The cases on which the peers are timed too.
_WITH_PEERS = ("resnet50", "mobilenetv2", "minilm-128")

_INT8, _FP32 = "Kiln int8", "Kiln fp32"
_PEERS = ("ONNX Runtime fp32", "ONNX Runtime int8", "OpenVINO int8")

#: An answer this far from fp32's is not a rounded one but a wrong one.
_WRONG = 0.5


@dataclass(frozen=True)
class _Contender:
    call: Callable[[], Tensors]
    settings: str
    #: Against the fp32 answer, as a ratio of root mean squares.
    error: float


@dataclass(frozen=True)
class _Result:
    title: str
    threads: int
    seconds: dict[str, float]
    settings: dict[str, str]
    errors: dict[str, float]
    package_bytes: int
    model_bytes: int

    def gain(self, engine: str) -> float:
        return self.seconds[engine] / self.seconds[_INT8]


def configure(parser: argparse.ArgumentParser) -> None:
    datasets.add_argument(parser)
    options.add_selection(parser, "--cases", CASES)
    parser.add_argument("--threads", type=options.count, nargs="+", default=[1, 2], metavar="N")
    parser.add_argument("--seconds", type=float, default=2, help="for each row (default: 2)")
    parser.add_argument("--no-peers", action="store_true", help="time only Kiln")


def run(args: argparse.Namespace) -> bool:
    results = []
    for name in args.cases:
        with cache.scratch() as folder:
            results += _measure(name, args, folder)
    print(f"{report.processor()}. Best times in ms; in brackets, how much faster Kiln's int8 is.")
    for threads in args.threads:
        if rows := [r for r in results if r.threads == threads and _PEERS[0] in r.seconds]:
            print(f"\n### Against the peers, {report.threads(threads)}\n\n{_peer_table(rows)}")
    print(f"\n### Against Kiln's fp32\n\n{_suite_table(results)}")
    return True


def _measure(name: str, args: argparse.Namespace, folder: Path) -> list[_Result]:
    case = CASES[name]
    path, feeds = MODELS[case.model].fetch(), MODELS[case.model].feeds(*case.sizes)
    if datasets.takes_images(case.model):  # Noise would leave the calibrated ranges.
        feeds = next(datasets.image_feeds(case.model, [args.data.images("evaluate")[0][0]]))
    expected = reference.evaluate(path, feeds)
    workload = Workload(path, feeds, expected.sizes, case.transformer)
    package = models.kiln_package(case.model, args.data, folder)
    int8: Settings = {"defaults": partial(kiln.load, package)}
    engines = {_INT8: int8, _FP32: kiln.settings(workload)}
    if name in _WITH_PEERS and not args.no_peers:
        engines |= _peers(case.model, args.data, workload)

    results = []
    for threads in args.threads:
        progress(f"{case.title}, {report.threads(threads)}")
        chosen = {e: _fastest(s, threads, feeds, expected.outputs) for e, s in engines.items()}
        if not chosen[_INT8].error < _WRONG:
            raise BenchmarkError(f"{case.title}: the error in int8 is {chosen[_INT8].error:.2f}")
        seconds = best_times({e: c.call for e, c in chosen.items()}, args.seconds, min_rounds=3)
        settings = {engine: contender.settings for engine, contender in chosen.items()}
        errors = {engine: contender.error for engine, contender in chosen.items()}
        sizes = package.stat().st_size, path.stat().st_size
        results.append(_Result(case.title, threads, seconds, settings, errors, *sizes))
    return results


def _peers(model: str, data: Data, workload: Workload) -> dict[str, Settings]:
    ort_int8 = {
        label: ort.settings(replace(workload, path=path, transformer=None))["static shapes"]
        for label, path in models.ort_models(model, data).items()
    }
    openvino_int8 = openvino.settings(replace(workload, path=models.openvino_model(model, data)))
    return dict(zip(_PEERS, (ort.settings(workload), ort_int8, openvino_int8), strict=True))


def _fastest(settings: Settings, threads: int, feeds: Tensors, expected: Tensors) -> _Contender:
    """The winner of a short heat, however far off its answer is. The report gives the error."""
    calls = {label: partial(load(threads), feeds) for label, load in settings.items()}
    heat = best_times(calls, 0, min_rounds=2) if len(calls) > 1 else dict.fromkeys(calls, 0.0)
    label = min(heat, key=heat.__getitem__)
    return _Contender(calls[label], label, rms_error(calls[label](), expected))


def _time(result: _Result, engine: str) -> str:
    time = report.milliseconds(result.seconds[engine])
    return time if engine == _INT8 else f"{time} ({result.gain(engine):.2f}x)"


def _peer_table(results: list[_Result]) -> str:
    others = (_FP32, *_PEERS)
    rows = [[r.title, *(_time(r, engine) for engine in (_INT8, *others))] for r in results]
    means = (statistics.geometric_mean(r.gain(engine) for r in results) for engine in others)
    rows.append(["Geometric mean", "", *(f"{mean:.2f}x" for mean in means)])
    notes = (
        f"- {r.title}: "
        + "; ".join(
            f"{e} ({r.settings[e]}) errs by {r.errors[e]:.1%}" for e in (_INT8, *_PEERS[1:])
        )
        for r in results
    )
    return "\n".join((report.table(["Model", _INT8, *others], rows), "", *notes))


def _suite_table(results: list[_Result]) -> str:
    header = ["Model", "Threads", _INT8, _FP32, "Error", "Package, MiB", "Of the ONNX file"]
    rows = [
        [
            r.title,
            str(r.threads),
            _time(r, _INT8),
            _time(r, _FP32),
            f"{r.errors[_INT8]:.1%}",
            f"{r.package_bytes / MIB:.1f}",
            f"{r.package_bytes / r.model_bytes:.1%}",
        ]
        for r in results
    ]
    return report.table(header, rows)
