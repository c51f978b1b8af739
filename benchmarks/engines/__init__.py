"""Kiln and its peers behind one interface. Kiln and OpenVINO are imported on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import Tensors

#: Runs a loaded model. The outputs are valid only until the next call.
Run = Callable[[Tensors], Tensors]

#: The ways to load a model, by a label for the report. Each takes the number of threads.
Settings = dict[str, Callable[[int], Run]]


@dataclass(frozen=True)
class Transformer:
    """What ONNX Runtime's transformer optimizer needs to be told about a model."""

    family: str
    heads: int
    hidden_size: int


@dataclass(frozen=True)
class Workload:
    path: Path
    feeds: Tensors
    #: The value that the feeds give to each of the model's named sizes.
    sizes: dict[str, int]
    transformer: Transformer | None
