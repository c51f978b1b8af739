# mypy: disable-error-code="import-not-found, misc"
"""Runs in PyTorch's environment: exports each model named on standard input, and times a turn."""

import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.gradients.cases import LEARNING_RATE, STEPS
from benchmarks.timing import best_times, wait_until_quiet


class Cnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 32, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(32, 64, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(64, 64, 3, padding=1, groups=64),
            nn.SiLU(),
            nn.Conv2d(64, 128, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.AvgPool2d(2),
            nn.Flatten(),
            nn.Linear(128 * 4 * 4, 10),
        )

    def batch(self) -> tuple[Tensor, Tensor]:
        return torch.randn(32, 3, 32, 32), torch.randint(10, (32,))

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.layers(x), labels)


class Transformer(nn.Module):
    """An embedding, one causal block with its norms first, and a classifier for each token."""

    WORDS, WIDTH, HEADS = 256, 256, 4

    def __init__(self) -> None:
        super().__init__()
        width = self.WIDTH
        self.embed = nn.Embedding(self.WORDS, width)
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.classify = nn.Linear(width, self.WORDS)

    def batch(self) -> tuple[Tensor, Tensor]:
        return torch.randint(self.WORDS, (8, 128)), torch.randint(self.WORDS, (8, 128))

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        x = self.embed(tokens)
        heads = (tokens.shape[0], tokens.shape[1], self.HEADS, self.WIDTH // self.HEADS)
        q, k, v = (part.view(heads).transpose(1, 2) for part in self.qkv(x).split(self.WIDTH, 2))
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        x = x + self.mlp(x)
        return functional.cross_entropy(self.classify(x).flatten(0, 1), labels.flatten())


def export(name: str, folder: Path) -> Callable[[], float]:
    """Writes the model, a batch, its gradients and its losses in training. Gives the step."""
    torch.manual_seed(0)
    model = Cnn() if name == "cnn" else Transformer()
    with torch.no_grad():
        # The exporter merges weights that are equal, as the norms' are at first.
        for weight in model.parameters():
            weight += 0.01 * torch.randn_like(weight)
    x, labels = model.batch()
    torch.onnx.export(
        model,
        (x, labels),
        folder / "model.onnx",
        input_names=["x", "labels"],
        output_names=["loss"],
        dynamic_axes={"x": {0: "batch"}, "labels": {0: "batch"}},
        do_constant_folding=False,
        dynamo=False,
    )
    np.savez(folder / "batch.npz", x=x.numpy(), labels=labels.numpy())
    names, weights = zip(*model.named_parameters(), strict=True)
    gradients = torch.autograd.grad(model(x, labels), weights)
    arrays = {name: gradient.numpy() for name, gradient in zip(names, gradients, strict=True)}
    np.savez(folder / "gradients.npz", **arrays)

    optimizer = torch.optim.Adam(weights, LEARNING_RATE, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        loss = model(x, labels)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    np.save(folder / "losses.npy", [step() for _ in range(STEPS)])
    return step


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(int(sys.argv[1]))
    folder = Path(sys.argv[2])
    steps: dict[str, Callable[[], float]] = {}
    for name in map(str.strip, sys.stdin):
        if name not in steps:
            steps[name] = export(name, folder)
        seconds = best_times({"torch": steps[name]}, 0, min_rounds=1)["torch"]
        wait_until_quiet()
        print(json.dumps({"seconds": seconds, "version": torch.__version__}), flush=True)


if __name__ == "__main__":
    main()
