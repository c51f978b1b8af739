"""See whether Kiln's time and memory grow any faster than its work."""

import argparse
import filecmp
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import options, probes, reference, report
from benchmarks.common import MIB, BenchmarkError, progress
from benchmarks.engines import kiln
from benchmarks.timing import best_times
from benchmarks.zoo import cache, inputs, synthetic
from benchmarks.zoo.catalog import MODELS

_COMPILE_ROUNDS = 3


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "--parts", _PARTS)
    parser.add_argument(
        "--runs", type=options.count, default=10_000, help="with changing shapes (default: 10000)"
    )


def run(args: argparse.Namespace) -> bool:
    print(f"{report.processor()}. Kiln {kiln.version()}.")
    for name in args.parts:
        progress(f"measuring: {name}")
        with cache.scratch() as folder:
            print(f"\n{_PARTS[name](folder, args)}", flush=True)
    return True


def _package(model: Path, folder: Path) -> Path:
    path = folder / "model.kiln"
    kiln.compile_model(model).save(str(path))
    return path


def _input_size(folder: Path, _: argparse.Namespace) -> str:
    model = MODELS["minilm"].fetch()
    package = _package(model, folder)
    cases = {f"{b} x {n}": inputs.bert(b, n) for b, n in ((1, 128), (10, 128), (1, 512))}
    for feeds in cases.values():
        feeds["attention_mask"][:] = 1  # Padding might let an engine skip work.
    work = {label: reference.evaluate(model, feeds).gflop for label, feeds in cases.items()}
    runner = kiln.load(package, threads=1)
    # Samples are equally long: on a shared machine a short one more often finds a quiet spell.
    calls = {label: round(max(work.values()) / gflop) for label, gflop in work.items()}

    def sample(label: str) -> None:
        for _ in range(calls[label]):
            runner(cases[label])

    best = best_times({label: partial(sample, label) for label in cases}, seconds=20)
    seconds = {label: best[label] / calls[label] for label in cases}

    base = next(iter(cases))
    rows = []
    for label, feeds in cases.items():
        files = probes.save_feeds(feeds, folder)
        peak = probes.measure_script("first_result", "kiln", package, 1, *files)["peak_bytes"]
        growth = [f"{values[label] / values[base]:.2f}x" for values in (work, seconds)]
        rows.append([label, *growth, report.milliseconds(seconds[label]), f"{peak / MIB:.0f}"])
    header = ["MiniLM on 1 thread, batch x tokens", "Work", "Time", "ms", "Process peak, MiB"]
    return report.table(header, rows)


def _compile_seconds(model: Path, package: Path) -> float:
    return probes.measure_script("compile_model", model, package)["seconds"]


def _graph_size(folder: Path, _: argparse.Namespace) -> str:
    models = {nodes: folder / f"chain{nodes}.onnx" for nodes in (1_000, 10_000)}
    for nodes, path in models.items():
        synthetic.write_residual_chain(path, nodes)
    rounds = [
        {nodes: _compile_seconds(path, folder / "chain.kiln") for nodes, path in models.items()}
        for _round in range(_COMPILE_ROUNDS)
    ]
    best = {nodes: min(times[nodes] for times in rounds) for nodes in models}
    base = min(models)
    rows = [
        [f"{nodes:,}", f"{nodes / base:.2f}x", f"{s / best[base]:.2f}x", report.milliseconds(s)]
        for nodes, s in best.items()
    ]
    return report.table(["Nodes compiled", "Work", "Time", "ms"], rows)


def _changing_shapes(folder: Path, args: argparse.Namespace) -> str:
    """MiniLM is realistic; the small chain can afford thousands of distinct shapes."""
    chain = folder / "chain.onnx"
    synthetic.write_residual_chain(chain, 20)
    rows_of_zeros = {"x": np.zeros((8192, synthetic.CHAIN_WIDTH), np.float32)}
    cases = (
        ("MiniLM, up to 2 x 24 tokens", MODELS["minilm"].fetch(), inputs.bert(2, 24), 2),
        ("20 nodes, up to 8,192 rows", chain, rows_of_zeros, 1),
    )
    rows = []
    for label, model, feeds, axes in cases:
        package, files = _package(model, folder), probes.save_feeds(feeds, folder)
        found = probes.measure_script("changing_shapes", package, args.runs, axes, *files)
        early, final = found["early_bytes"] / MIB, found["final_bytes"] / MIB
        rows.append([label, f"{early:.1f}", f"{final:.1f}", f"{final - early:+.1f}"])
    marks = [f"After {runs:,} runs" for runs in (args.runs // 10, args.runs)]
    return report.table(["Resident MiB, shapes changing", *marks, "Growth"], rows)


def _repeatability(folder: Path, _: argparse.Namespace) -> str:
    """Separate processes, so that anything that depends on addresses shows."""
    model = MODELS["resnet50"].fetch()
    first, *others = packages = [folder / f"{index}.kiln" for index in range(_COMPILE_ROUNDS)]
    seconds = min(_compile_seconds(model, package) for package in packages)
    summary = f"ResNet-50 compiles in {seconds:.2f} s to {first.stat().st_size / MIB:.0f} MiB"
    if not all(filecmp.cmp(first, other, shallow=False) for other in others):
        raise BenchmarkError(f"{summary}, but the bytes differ from one compile to the next")
    return f"{summary}, the same bytes each time."


_PARTS = {
    "inputs": _input_size,
    "nodes": _graph_size,
    "memory": _changing_shapes,
    "compile": _repeatability,
}
