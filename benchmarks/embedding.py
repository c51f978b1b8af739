"""Time a DLRM-shaped model, whose embedding bags wait on memory, against ONNX Runtime."""

import argparse
from collections.abc import Callable
from functools import partial

import tensorkiln as tk

from benchmarks import report
from benchmarks.answers import require_close
from benchmarks.common import Tensors
from benchmarks.engines import ort
from benchmarks.timing import best_times
from benchmarks.zoo import dlrm
from benchmarks.zoo.catalog import MODELS

_BATCH = 128
#: Each reads 16 MiB of rows, so that together they leave nothing in the caches for the next turn.
_REQUESTS = 16


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", type=float, default=6, help="for each number of threads")


def run(args: argparse.Namespace) -> bool:
    path = MODELS["dlrm"].fetch()
    package = tk.compile(path)
    requests = [dlrm.feeds(_BATCH, seed) for seed in range(_REQUESTS)]

    def serve(engine: Callable[[Tensors], Tensors]) -> None:
        for feeds in requests:
            engine(feeds)

    rows = []
    for threads in (1, 2):
        ours, theirs = tk.Runner(package, threads=threads).run, ort.load(path, threads)
        require_close(ours(requests[0]), theirs(requests[0]))
        best = best_times(
            {"ours": partial(serve, ours), "theirs": partial(serve, theirs)}, args.seconds
        )
        times = [report.milliseconds(seconds / _REQUESTS) for seconds in best.values()]
        rows.append([report.threads(threads), *times, f"{best['theirs'] / best['ours']:.2f}x"])
    print(report.table([f"DLRM, batch {_BATCH}", "Kiln, ms", "ONNX Runtime, ms", "Ratio"], rows))
    return True
