# mypy: disable-error-code="import-not-found", allow-subclassing-any
"""A model ready for export, and PyTorch's two exporters."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

#: Names of the dynamic axes, by position.
Axes = dict[int, str]

BATCH: Axes = {0: "batch"}
TOKENS: Axes = {0: "batch", 1: "sequence"}


@dataclass(frozen=True)
class Recipe:
    """`forward` takes the inputs and returns the outputs as flat tuples, in the order given.

    Dynamic axes of the example inputs must be at least 2: the dynamo exporter fixes 0 and 1.
    """

    model: torch.nn.Module
    forward: Callable[..., tuple[torch.Tensor, ...]]
    inputs: dict[str, tuple[torch.Tensor, Axes]]
    outputs: dict[str, Axes]


class _Flattened(torch.nn.Module):
    """Makes a recipe a module, so that the exporters see its weights as parameters."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.model = recipe.model
        self._forward = recipe.forward

    # One list rather than *inputs, which the dynamo exporter's shape guards cannot name.
    def forward(self, inputs: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        return self._forward(*inputs)


def export(recipe: Recipe, path: Path, *, dynamo: bool) -> None:
    """Writes `path`. The dynamo exporter puts the weights in a second file beside it."""
    input_axes = {name: axes for name, (_, axes) in recipe.inputs.items()}
    options: dict[str, Any]
    if dynamo:
        options = {"opset_version": 18, "dynamic_shapes": (list(input_axes.values()),)}
    else:
        options = {"opset_version": 17, "dynamic_axes": input_axes | recipe.outputs}
    with torch.no_grad():
        torch.onnx.export(
            _Flattened(recipe).eval(),
            ([example for example, _ in recipe.inputs.values()],),
            str(path),
            input_names=list(recipe.inputs),
            output_names=list(recipe.outputs),
            dynamo=dynamo,
            **options,
        )
