"""Latency and error in bfloat16, against OpenVINO at its own precision and against Kiln's fp32."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean, mean

from benchmarks import options, report
from benchmarks.answers import rms_error
from benchmarks.common import progress
from benchmarks.engines import Run, Workload, kiln, openvino, ort
from benchmarks.speed.suite import CASES
from benchmarks.timing import best_times
from benchmarks.wide.command import exported
from benchmarks.wide.inputs import draw
from benchmarks.zoo import cache
from benchmarks.zoo.catalog import MODELS

_HALVES, _FLOATS, _PEER = "Kiln bfloat16", "Kiln fp32", "OpenVINO"


@dataclass(frozen=True)
class _Result:
    title: str
    #: By number of threads, and then by engine. OpenVINO refuses some models.
    seconds: dict[int, dict[str, float]]
    errors: dict[str, float]
    #: The package's size over the ONNX file's.
    size: float

    def gain(self, threads: int, engine: str) -> float:
        return self.seconds[threads][engine] / self.seconds[threads][_HALVES]


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "--sets", ("cases", "architectures"))
    parser.add_argument("--models", nargs="+", default=[], metavar="NAME", help="default: all")
    parser.add_argument("--threads", type=options.count, nargs="+", default=[1, 2], metavar="N")
    parser.add_argument("--seconds", type=float, default=2, help="for each row (default: 2)")


def run(args: argparse.Namespace) -> bool:
    print(f"{report.processor()}. Kiln {kiln.version()}, OpenVINO {openvino.version()}.")
    for name in args.sets:
        workloads = (_cases if name == "cases" else _architectures)(args.models)
        if results := [_measure(title, workload, args) for title, workload in workloads]:
            print(f"\n### {name}\n\n{_table(results, args.threads)}", flush=True)
    return True


def _cases(names: list[str]) -> Iterator[tuple[str, Workload]]:
    for name, case in CASES.items():
        if not names or name in names:
            model = MODELS[case.model]
            yield (
                case.title,
                Workload(model.fetch(), model.feeds(*case.sizes), {}, case.transformer),
            )


def _architectures(names: list[str]) -> Iterator[tuple[str, Workload]]:
    for folder in exported("architectures", names):
        feeds = draw(json.loads((folder / "inputs.json").read_text())[0], 0)
        yield folder.name, Workload(folder / "model.onnx", feeds, {}, None)


def _measure(title: str, workload: Workload, args: argparse.Namespace) -> _Result:
    progress(title)
    expected = ort.load(workload.path, 1)(workload.feeds)
    packages = {
        _HALVES: kiln.compile_model(workload.path, compute_type="bfloat16"),
        _FLOATS: kiln.compile_model(workload.path),
    }
    seconds, errors = {}, {}
    for threads in args.threads:
        runs = {engine: kiln.load(package, threads) for engine, package in packages.items()}
        runs |= _fastest_peer(workload, threads)
        calls = {engine: partial(run, workload.feeds) for engine, run in runs.items()}
        for engine, call in calls.items():
            outputs = call()
            # A detector may find another number of objects.
            if all(outputs[name].shape == answer.shape for name, answer in expected.items()):
                errors[engine] = rms_error(outputs, expected)
        seconds[threads] = best_times(calls, args.seconds, min_rounds=3)
    with cache.scratch() as folder:
        packages[_HALVES].save(folder / "model.kiln")
        size = (folder / "model.kiln").stat().st_size
    source = sum(file.stat().st_size for file in workload.path.parent.glob("model.onnx*"))
    return _Result(title, seconds, errors, size / source)


def _fastest_peer(workload: Workload, threads: int) -> dict[str, Run]:
    try:
        runs = {
            label: load(threads)
            for label, load in openvino.settings(workload, in_fp32=False).items()
        }
        heat = best_times(
            {label: partial(run, workload.feeds) for label, run in runs.items()}, 0, 2
        )
    except RuntimeError:
        progress("  OpenVINO refuses it")
        return {}
    return {_PEER: runs[min(heat, key=heat.__getitem__)]}


def _table(results: list[_Result], counts: list[int]) -> str:
    def column(values: list[float | None], form: str, total: float | None) -> list[str]:
        return ["-" if value is None else form.format(value) for value in (*values, total)]

    first = [report.milliseconds(r.seconds[counts[0]][_HALVES]) for r in results]
    columns = {
        "Model": [*(r.title for r in results), "Mean"],
        f"{_HALVES}, ms": [*first, ""],
    }
    for engine in (_PEER, _FLOATS):
        for n in counts:
            gains = [r.gain(n, engine) if engine in r.seconds[n] else None for r in results]
            total = geometric_mean(filter(None, gains)) if any(gains) else None
            columns[f"vs {engine}, {report.threads(n)}"] = column(gains, "{:.2f}x", total)
    compared = [r for r in results if {_HALVES, _PEER} <= r.errors.keys()]
    for engine in (_HALVES, _PEER):
        total = mean(r.errors[engine] for r in compared) if compared else None
        columns[f"Error, {engine}"] = column(
            [r.errors.get(engine) for r in results], "{:.4f}", total
        )
    columns["Of the ONNX file"] = [*(f"{r.size:.0%}" for r in results), ""]
    table = report.table(list(columns), list(zip(*columns.values(), strict=True)))
    return f"{table}\n\nTimes are on {report.threads(counts[0])}. Means of ratios are geometric."
