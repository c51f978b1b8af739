"""MiniLM on shuffled batches of STS-B sentences, with its padding skipped and computed."""

import argparse
import random
from functools import partial

import numpy as np

from benchmarks import options, report, timing
from benchmarks.answers import require_close
from benchmarks.common import Tensors
from benchmarks.engines import Run, Transformer, kiln, ort
from benchmarks.int8 import data
from benchmarks.zoo.catalog import MODELS

_BATCHES, _ROWS = 6, 32
_SKIPPING = "Kiln, padding_mask"


def configure(parser: argparse.ArgumentParser) -> None:
    data.add_argument(parser)
    parser.add_argument("--threads", type=options.count, nargs="+", default=[1, 2], metavar="N")
    parser.add_argument("--seconds", type=float, default=8, help="for each row (default: 8)")


def run(args: argparse.Namespace) -> bool:
    path = MODELS["minilm"].fetch()
    texts = [text for pair in args.data.pairs() for text in pair[:2]]
    rows = list(data.text_feeds("minilm", random.Random(0).sample(texts, _BATCHES * _ROWS)))
    shuffled = [_padded(rows[start : start + _ROWS]) for start in range(0, len(rows), _ROWS)]
    full = [x | {"attention_mask": np.ones_like(x["attention_mask"])} for x in shuffled[:2]]
    skipping = kiln.compile_model(path, padding_mask="attention_mask")
    plain = kiln.compile_model(path)

    table = []
    for threads in args.threads:
        engines = {
            _SKIPPING: kiln.load(skipping, threads),
            "Kiln": kiln.load(plain, threads),
            "ONNX Runtime": ort.load(path, threads),
            "With its optimizer": ort.load(ort.fused(path, Transformer("bert", 12, 384)), threads),
        }
        for batches in (shuffled, full):
            for feeds in batches:
                is_real = feeds["attention_mask"][..., None]
                expected = {n: x * (is_real > 0) for n, x in engines["ONNX Runtime"](feeds).items()}
                require_close(engines[_SKIPPING](feeds), expected)
            calls = {name: partial(_run_all, each, batches) for name, each in engines.items()}
            best = timing.best_times(calls, args.seconds)
            masks = np.concatenate([feeds["attention_mask"].ravel() for feeds in batches])
            own = best.pop(_SKIPPING)
            table.append(
                [str(threads), f"{1 - masks.mean():.0%}", report.milliseconds(own / len(batches))]
                + [f"{seconds / own:.2f}x" for seconds in best.values()]
            )
    print(f"{report.processor()}. Kiln {kiln.version()}, ONNX Runtime {ort.version()}.\n")
    print(report.table(["Threads", "Padding", "ms a batch", *(f"vs {n}" for n in best)], table, 2))
    return True


def _padded(rows: list[Tensors]) -> Tensors:
    length = max(row["input_ids"].size for row in rows)
    return {
        name: np.stack([np.pad(row[name][0], (0, length - row[name].size)) for row in rows])
        for name in rows[0]
    }


def _run_all(engine: Run, batches: list[Tensors]) -> None:
    for feeds in batches:
        engine(feeds)
