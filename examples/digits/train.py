# mypy: disable-error-code="import-not-found,import-untyped"
"""Trains the small digit classifier, and writes `digits.onnx` and `sample.npy` beside this file."""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

FOLDER = Path(__file__).parent
SEED = 0
EPOCHS = 20
BATCH_SIZE = 64

# Drawn for this example, not taken from the data set. Ink runs from 0 (".") to 9.
SAMPLE = """
. . 6 9 9 5 . .
. 3 8 2 4 9 1 .
. . . . 5 8 . .
. . . 6 9 4 . .
. . . 1 5 9 3 .
. . . . . 7 6 .
. 3 7 2 3 9 4 .
. . 6 9 9 6 . .
"""


def build() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

    return nn.Sequential(*block(1, 16), *block(16, 32), nn.Flatten(), nn.Linear(32 * 2 * 2, 10))


def train(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    model.train()
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH_SIZE):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
        schedule.step()
    model.eval()


def export(model: nn.Module, example: torch.Tensor) -> None:
    torch.onnx.export(
        nn.Sequential(*model, nn.Softmax(dim=1)).eval(),
        (example,),
        FOLDER / "digits.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        do_constant_folding=False,  # Leaves BatchNorm in the file, for the compiler to fold.
        dynamo=False,
    )


def main() -> None:
    torch.manual_seed(SEED)
    torch.set_num_threads(1)  # The order of sums, and so the weights, depend on the thread count.

    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    parts = train_test_split(
        images, digits.target, test_size=0.2, stratify=digits.target, random_state=SEED
    )
    train_images, test_images, train_labels, test_labels = map(torch.from_numpy, parts)

    model = build()
    train(model, train_images, train_labels)
    correct = int((model(test_images).argmax(1) == test_labels).sum())
    print(f"held out: {correct} of {len(test_labels)} right ({correct / len(test_labels):.1%})")

    ink = np.array(SAMPLE.replace(".", "0").split(), np.float32)
    sample = ink.reshape(1, 1, 8, 8) / np.float32(9)
    np.save(FOLDER / "sample.npy", sample)
    export(model, torch.from_numpy(sample))


if __name__ == "__main__":
    main()
