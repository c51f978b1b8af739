"""Checks of Kiln's answers. Each returns what it found, or raises saying what is wrong."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import tensorkiln as tk
from onnx import numpy_helper
from PIL import Image

from benchmarks import probes
from benchmarks.answers import require_close, require_same_bits
from benchmarks.common import MIB, BenchmarkError, Tensors
from benchmarks.engines import Run, kiln, ort
from benchmarks.zoo import inputs
from benchmarks.zoo.catalog import Model

_GREEDY_TOKENS = 50
_PROMPT = (464, 3139, 286, 4881, 318)  # "The capital of France is"
_MAX_COMPILE_MEMORY = 1.5  # Times the size of the weights.
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)


class Subject:
    """A zoo model under test. All of its checks use the one package that `compiles` saves."""

    def __init__(self, model: Model, folder: Path) -> None:
        self.model = model
        self.package = folder / "model.kiln"
        self.compile_peak_bytes = 0.0

    @cached_property
    def kiln(self) -> Run:
        return kiln.load(self.package, threads=2)

    @cached_property
    def reference(self) -> Run:
        return ort.load(self.model.fetch(), threads=1)


def compiles(subject: Subject) -> str:
    found = probes.measure_script("compile_model", subject.model.fetch(), subject.package)
    subject.compile_peak_bytes = found["peak_bytes"]
    return f"{found['seconds']:.1f} s, {found['peak_bytes'] / MIB:.0f} MiB at the peak"


def matches_reference(subject: Subject, sizes: tuple[int, ...]) -> str:
    feeds = subject.model.feeds(*sizes)
    tolerance = subject.model.tolerance
    error = require_close(subject.kiln(feeds), subject.reference(feeds), tolerance)
    return f"error {error:.1e}, {tolerance:.0e} allowed"


def same_bits_on_any_threads(subject: Subject) -> str:
    single = kiln.load(subject.package, threads=1)
    for sizes in subject.model.sizes:
        feeds = subject.model.feeds(*sizes)
        require_same_bits(single(feeds), subject.kiln(feeds))
    return "the same bits"


def second_checkpoint(subject: Subject) -> str:
    """A package with replaceable weights gives the answers of a model whose weights all differ."""
    model = onnx.load(subject.model.fetch())
    generator = np.random.default_rng(0)
    for initializer in model.graph.initializer:
        value = numpy_helper.to_array(initializer)
        if value.dtype == np.float32 and value.ndim > 0:
            changed = value * generator.uniform(0.7, 1.3, value.shape).astype(np.float32)
            initializer.CopyFrom(numpy_helper.from_array(changed, initializer.name))
    second = subject.package.with_name("second.onnx")
    onnx.save(model, second)

    program = tk.compile(subject.model.fetch(), replaceable="all").blobs()
    weights = [tk.Blob.of_tensor(name, value) for name, value in tk.read_weights(second).items()]
    runner = tk.Runner(tk.Package.from_blobs(program + weights))
    feeds = subject.model.feeds(*subject.model.sizes[0])
    error = require_close(runner.run(feeds), ort.load(second, threads=1)(feeds))
    return f"error {error:.1e}, with {len(weights)} weights given"


def padded_batches(subject: Subject) -> str:
    """For BERT: batches match the reference, and padding does not change a sentence's answer."""
    shapes = ((2, 2), (5, 7), (16, 33), (2, 512), (4, 64))
    worst = 0.0
    for shape in shapes:
        feeds = inputs.bert(*shape)
        batched = subject.kiln(feeds)
        length = int(feeds["attention_mask"][-1].sum())
        alone = subject.kiln({name: array[-1:, :length] for name, array in feeds.items()})
        worst = max(
            worst,
            require_close(batched, subject.reference(feeds)),
            require_close({name: array[-1:, :length] for name, array in batched.items()}, alone),
        )
    return f"error {worst:.1e} over {len(shapes)} shapes"


def greedy_tokens(subject: Subject) -> str:
    """For GPT-2 with past keys and values. Each engine is fed its own earlier outputs."""
    pairs = zip(_generate(subject.kiln), _generate(subject.reference), strict=True)
    for position, (token, expected) in enumerate(pairs):
        if token != expected:
            raise BenchmarkError(f"token {position} is {token}, not {expected}")
    return f"the same {_GREEDY_TOKENS}"


def _generate(run: Run) -> Iterator[int]:
    feeds = inputs.gpt2_past(batch=1, length=len(_PROMPT), past=0)
    feeds["input_ids"] = np.array([_PROMPT], np.int64)
    for position in range(len(_PROMPT), len(_PROMPT) + _GREEDY_TOKENS):
        outputs = run(feeds)
        token = int(outputs.pop("logits")[0, -1].argmax())
        yield token
        feeds = {name.replace("present", "past"): array for name, array in outputs.items()}
        feeds["input_ids"] = np.array([[token]], np.int64)
        feeds["position_ids"] = np.array([[position]], np.int64)
        feeds["attention_mask"] = np.ones((1, position + 1), np.int64)


def top1_agreement(subject: Subject, listing: Path) -> str:
    """Each line of `listing` starts with an image's path, relative to the listing's folder."""
    files = [line.split()[0] for line in listing.read_text().splitlines() if line.strip()]
    if not files:
        raise BenchmarkError(f"{listing} lists no images")
    differing = []
    for file in files:
        feeds = _read_image(listing.parent / file)
        if subject.kiln(feeds)["logits"].argmax() != subject.reference(feeds)["logits"].argmax():
            differing.append(file)
    if differing:
        raise BenchmarkError(f"{len(differing)} of {len(files)} differ, first {differing[0]}")
    return f"the same class for all {len(files)} images"


def _read_image(path: Path) -> Tensors:
    with Image.open(path) as image:
        pixels = np.asarray(image.convert("RGB").resize((224, 224)), np.float32) / 255
    normalized = (pixels - _IMAGENET_MEAN) / _IMAGENET_STD
    return {"image": np.ascontiguousarray(normalized.transpose(2, 0, 1)[None])}


def compile_memory(subject: Subject) -> str:
    """For a model with external data. Pages of mapped files count, as they do in `top`."""
    weights = subject.model.fetch().with_suffix(".onnx.data").stat().st_size
    ratio = subject.compile_peak_bytes / weights
    summary = f"{ratio:.2f}x its {weights / MIB:.0f} MiB of weights"
    if ratio >= _MAX_COMPILE_MEMORY:
        raise BenchmarkError(f"{summary}; the limit is {_MAX_COMPILE_MEMORY}x")
    return summary
