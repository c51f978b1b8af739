# mypy: disable-error-code="import-not-found,misc"
"""A model of one input, and how it is given weights and exported."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

from benchmarks.wide.inputs import Specs, draw

ANY_BATCH = {0: "batch"}
ANY_IMAGE = {0: "batch", 2: "height", 3: "width"}
ANY_LENGTH = {0: "batch", 1: "length"}

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


class Call(nn.Module):
    """A module and the way to call it."""

    def __init__(self, inner: nn.Module, call: Callable[[nn.Module, Tensor], Any]) -> None:
        super().__init__()
        self.inner, self.call = inner, call

    def forward(self, x: Tensor) -> Any:
        return self.call(self.inner, x)


@dataclass(frozen=True)
class Case:
    build: Callable[[], nn.Module]
    timed: Specs
    #: Other sizes, which check the dynamic axes.
    other: Specs | None = None
    #: The names of the input's dynamic axes.
    dynamic: Mapping[int, str] | None = None
    dynamo: bool = False
    outputs: Sequence[str] = ("y",)

    def write(self, folder: Path) -> None:
        torch.manual_seed(0)
        module = self.build()
        _liven(module, torch.from_numpy(np.concatenate([draw(self.timed, s)["x"] for s in (7, 8)])))
        options: dict[str, Any] = {"input_names": ["x"], "output_names": list(self.outputs)}
        if self.dynamo:
            # This exporter takes an axis of size 1 to be static.
            example = self.other or self.timed
            options |= {"dynamic_shapes": self.dynamic and (self.dynamic,), "external_data": False}
        else:
            example = self.timed
            options |= {"dynamic_axes": {"x": dict(self.dynamic or {})}, "opset_version": 17}
        x = torch.from_numpy(draw(example)["x"])
        torch.onnx.export(module, (x,), str(folder / "model.onnx"), dynamo=self.dynamo, **options)
        (folder / "inputs.json").write_text(json.dumps([s for s in (self.timed, self.other) if s]))


def from_timm(name: str) -> Callable[[], nn.Module]:
    return lambda: timm.create_model(name, pretrained=False, exportable=True)


def spread(module: nn.Module) -> nn.Module:
    """transformers starts some weights at zero and most very small, which makes top-k a tie."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
            nn.init.normal_(layer.weight, std=0.7 / layer.weight[0].numel() ** 0.5)
    return module


def output_of(module: nn.Module, field: str = "last_hidden_state") -> nn.Module:
    """One of the results of a model from transformers."""
    return Call(module, lambda inner, x: getattr(inner(x), field))


def text_encoder(module: nn.Module) -> nn.Module:
    def call(inner: nn.Module, x: Tensor) -> Tensor:
        return inner(input_ids=x, attention_mask=(x > 0).long()).last_hidden_state

    return Call(module, call)


def _liven(module: nn.Module, batch: Tensor) -> None:
    """Makes a new module look trained: no zero biases or gains, and fitting statistics."""
    norms = [layer for layer in module.modules() if isinstance(layer, _BATCH_NORMS)]
    with torch.no_grad():
        for vector in module.parameters():
            if vector.ndim == 1 and vector.abs().max() < 1e-4:
                vector.normal_(0, 0.05)
        for layer in module.modules():
            is_norm = isinstance(layer, (*_BATCH_NORMS, nn.LayerNorm, nn.GroupNorm))
            if is_norm and layer.weight is not None:
                layer.weight.uniform_(0.5, 1)
        module.eval()
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None
            norm.train()
        if norms:
            module(batch)
        for norm in norms:
            norm.running_var.clamp_(min=0.1 * float(norm.running_var.mean()) + 1e-3)
    module.eval()
