# mypy: disable-error-code="import-not-found, import-untyped"
"""Labeled data, as inputs for the zoo's models. benchmarks/README.md describes the folder."""

import argparse
import csv
import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.common import Tensors
from benchmarks.zoo.sources import Published

_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))

#: The name of each image model's input, and its mean and standard deviation.
_IMAGE_MODELS = {
    "resnet18": ("image", _IMAGENET),
    "resnet50": ("image", _IMAGENET),
    "mobilenetv2": ("image", _IMAGENET),
    "efficientnet_b0": ("image", _IMAGENET),
    "vit": ("pixel_values", ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))),
}

_TOKENIZERS = {
    "minilm": "Xenova/all-MiniLM-L6-v2",
    "distilbert": "distilbert/distilbert-base-uncased",
    "gpt2": "openai-community/gpt2",
}

_CALIBRATION_RUNS = 100
#: For large models whose speed is measured, but not their accuracy.
_FEWER_RUNS = {"vit": 8, "gpt2": 8}

_IMAGE_LIST = "imagenet/{}.txt"
_SST2 = "sst2/stsa.binary.dev"
_STSB = "stsb/stsb-en-dev.csv"


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Data, help="a folder that holds imagenet, sst2 and stsb")


def takes_images(model: str) -> bool:
    return model in _IMAGE_MODELS


class Data:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def digest(self) -> str:
        """Tells one folder's lists from another's, in the names of cached results."""
        names = (_IMAGE_LIST.format("calibrate"), _IMAGE_LIST.format("evaluate"), _SST2, _STSB)
        content = b"".join((self._folder / name).read_bytes() for name in names)
        return hashlib.sha256(content).hexdigest()[:8]

    def images(self, split: str) -> list[tuple[Path, int]]:
        listing = self._folder / _IMAGE_LIST.format(split)
        rows = (line.split() for line in listing.read_text().splitlines())
        return [(listing.parent / file, int(label)) for file, label in rows]

    def reviews(self) -> list[tuple[str, int]]:
        lines = (self._folder / _SST2).read_text(encoding="utf-8").splitlines()
        rows = (line.replace("-lrb-", "(").replace("-rrb-", ")").split(" ", 1) for line in lines)
        return [(text, int(label)) for label, text in rows]

    def pairs(self) -> list[tuple[str, str, float]]:
        with (self._folder / _STSB).open(newline="", encoding="utf-8") as file:
            return [(first, second, float(score)) for first, second, score in csv.reader(file)]

    def calibration(self, model: str) -> Iterator[Tensors]:
        """No model is calibrated on data that scores it: each text model gets the other's."""
        runs = _FEWER_RUNS.get(model, _CALIBRATION_RUNS)
        if takes_images(model):
            return image_feeds(model, (file for file, _ in self.images("calibrate")[:runs]))
        texts = [row[0] for row in (self.pairs() if model == "distilbert" else self.reviews())]
        return text_feeds(model, texts[:: max(len(texts) // runs, 1)][:runs])


def image_feeds(model: str, files: Iterable[Path]) -> Iterator[Tensors]:
    name, (mean, stddev) = _IMAGE_MODELS[model]
    for file in files:
        with Image.open(file) as image:
            pixels = (np.asarray(image.convert("RGB")) / 255 - mean) / stddev
        yield {name: np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}


def text_feeds(model: str, texts: Iterable[str]) -> Iterator[Tensors]:
    """One text at a time, with no padding."""
    for text in texts:
        ids = np.array([_tokenizer(model).encode(text).ids], np.int64)
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        yield feeds | {"token_type_ids": np.zeros_like(ids)} if model == "minilm" else feeds


@cache
def _tokenizer(model: str) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(Published(_TOKENIZERS[model], "tokenizer.json").download())
    tokenizer.padding = None
    return tokenizer.compile()
