"""Scores of int8 and bfloat16 models on labeled data, against fp32 and ONNX Runtime's int8."""

import argparse
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import options, report
from benchmarks.common import Tensors, progress
from benchmarks.engines import Run, kiln, ort
from benchmarks.int8 import data as datasets
from benchmarks.int8 import models
from benchmarks.int8.data import Data, image_feeds, text_feeds
from benchmarks.zoo import cache
from benchmarks.zoo.catalog import MODELS


def _percent_right(run: Run, feeds: Iterable[Tensors], labels: Iterable[int]) -> float:
    pairs = zip(feeds, labels, strict=True)
    return 100 * float(np.mean([run(feed)["logits"].argmax() == label for feed, label in pairs]))


def _imagenet(model: str, data: Data, run: Run) -> float:
    files, labels = zip(*data.images("evaluate"), strict=True)
    return _percent_right(run, image_feeds(model, files), labels)


def _sst2(model: str, data: Data, run: Run) -> float:
    texts, labels = zip(*data.reviews(), strict=True)
    return _percent_right(run, text_feeds(model, texts), labels)


def _ranks(values: Iterable[float]) -> NDArray[Any]:
    """Equal values share the mean of their ranks."""
    _, groups, counts = np.unique(list(values), return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[groups])


def _stsb(model: str, data: Data, run: Run) -> float:
    def embed(texts: Iterable[str]) -> NDArray[Any]:
        states = (run(feed)["last_hidden_state"][0] for feed in text_feeds(model, texts))
        means = np.array([state.mean(axis=0) for state in states], np.float64)
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True))

    first, second, scores = zip(*data.pairs(), strict=True)
    cosines = (embed(first) * embed(second)).sum(axis=1)
    return float(np.corrcoef(_ranks(cosines), _ranks(scores))[0, 1])


@dataclass(frozen=True)
class _Task:
    title: str
    score: Callable[[str, Data, Run], float]
    decimals: int


_TASKS = {
    "resnet50": _Task("ResNet-50, top-1 in %", _imagenet, 2),
    "resnet18": _Task("ResNet-18, top-1 in %", _imagenet, 2),
    "mobilenetv2": _Task("MobileNetV2, top-1 in %", _imagenet, 2),
    "efficientnet_b0": _Task("EfficientNet-B0, top-1 in %", _imagenet, 2),
    "distilbert": _Task("DistilBERT, SST-2 in %", _sst2, 2),
    "minilm": _Task("MiniLM-L6, STS-B Spearman", _stsb, 4),
}


def configure(parser: argparse.ArgumentParser) -> None:
    datasets.add_argument(parser)
    options.add_selection(parser, "--models", _TASKS)
    options.add_selection(parser, "--engines", ("kiln", "onnxruntime"))
    parser.add_argument("--threads", type=options.count, default=2, help="default: 2")


def run(args: argparse.Namespace) -> bool:
    rows = []
    for model in args.models:
        task = _TASKS[model]
        progress(task.title)
        scores = {"fp32": _ort_score(model, "fp32", MODELS[model].fetch(), args)}
        if "kiln" in args.engines:
            with cache.scratch() as folder:
                package = models.kiln_package(model, args.data, folder)
                scores["Kiln int8"] = task.score(model, args.data, kiln.load(package, args.threads))
            halves = kiln.compile_model(MODELS[model].fetch(), compute_type="bfloat16")
            scores["Kiln bfloat16"] = task.score(model, args.data, kiln.load(halves, args.threads))
        if "onnxruntime" in args.engines:
            for label, path in models.ort_models(model, args.data).items():
                scores[f"ONNX Runtime, {label}"] = _ort_score(model, label, path, args)
        for label, score in scores.items():
            change = "" if label == "fp32" else f"{score - scores['fp32']:+.{task.decimals}f}"
            rows.append([task.title, label, f"{score:.{task.decimals}f}", change])

    print(f"{report.processor()}. The fp32 scores are ONNX Runtime's.\n")
    print(report.table(["Task", "Engine", "Score", "Change"], rows, text_columns=2))
    return True


def _ort_score(model: str, label: str, path: Path, args: argparse.Namespace) -> float:
    def measure(folder: Path) -> None:
        score = _TASKS[model].score(model, args.data, ort.load(path, args.threads))
        (folder / "score.json").write_text(json.dumps(score))

    name = f"score-{models.ort_name(label)}"
    return float(
        json.loads((models.cached(model, name, args.data, measure) / "score.json").read_text())
    )
