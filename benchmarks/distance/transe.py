"""Trains TransE with the example's default settings, in Kiln and in PyTorch."""

import argparse
import json
import subprocess
import time
from pathlib import Path

from benchmarks import options, report
from benchmarks.common import REPOSITORY, BenchmarkError, progress
from benchmarks.timing import wait_until_quiet
from benchmarks.zoo.environment import export_python
from examples.transe.model import TransE
from examples.transe.task import Batches, Scores, Settings
from examples.transe.triples import DataError, Graph, read_graph


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a small graph's triples, such as Kinships")
    parser.add_argument("--threads", type=options.count, default=2)
    parser.add_argument("--epochs", type=options.count, default=Settings().epochs)
    parser.add_argument("--rounds", type=options.count, default=2, help="trainings by each side")


def run(args: argparse.Namespace) -> bool:
    try:
        graph = read_graph(args.folder)
    except DataError as error:
        raise BenchmarkError(str(error)) from None
    ours, theirs = [], []
    for number in range(1, args.rounds + 1):
        progress(f"round {number} of {args.rounds}")
        ours.append(_train_in_kiln(graph, args))
        wait_until_quiet()
        theirs.append(_train_in_pytorch(args))

    best = [min(runs, key=lambda result: result[1]) for runs in (ours, theirs)]
    rows = [
        [name, f"{s.mrr:.3f}", f"{s.hits_at_10:.3f}", f"{took:.1f}", f"{best[1][1] / took:.2f}x"]
        for name, took, s in best
    ]
    print(f"{report.processor()}, {report.threads(args.threads)}, {args.epochs} epochs\n")
    print(report.table(["Engine", "Test MRR", "Hits@10", "Training, s", "Speedup"], rows))
    return True


def _train_in_kiln(graph: Graph, args: argparse.Namespace) -> tuple[str, float, Scores]:
    """The time includes compiling."""
    settings = Settings(epochs=args.epochs)
    start = time.perf_counter()
    model = TransE(graph, settings, args.threads)
    batches = Batches(graph, settings)
    for _ in range(settings.epochs):
        for batch in batches:
            model.step(batch)
    return "Kiln", time.perf_counter() - start, model.evaluate("test")


def _train_in_pytorch(args: argparse.Namespace) -> tuple[str, float, Scores]:
    command = [export_python(), "-m", "benchmarks.distance.torch_transe"]
    command += [args.folder.resolve(), args.threads, args.epochs]
    peer = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, cwd=REPOSITORY)
    if peer.returncode != 0:
        raise BenchmarkError("the training in PyTorch failed")
    reply = json.loads(peer.stdout)
    return f"PyTorch {reply['version']}", reply["seconds"], Scores(**reply["scores"])
