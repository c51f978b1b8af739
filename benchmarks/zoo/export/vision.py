# mypy: disable-error-code="import-not-found"
"""Recipes for image models."""

import timm
import torch
import transformers

from benchmarks.zoo.export.recipe import BATCH, Recipe


def _classifier(model: torch.nn.Module) -> Recipe:
    return Recipe(
        model,
        lambda image: (model(image),),
        {"image": (torch.randn(2, 3, 224, 224), BATCH)},
        {"logits": BATCH},
    )


def timm_trained(repository: str) -> Recipe:
    return _classifier(timm.create_model(repository.removeprefix("timm/"), pretrained=True))


def timm_random(repository: str) -> Recipe:
    """The same architecture with seeded random weights.

    With initial BatchNorm statistics, activations shrink layer by layer into denormals, which
    would distort both timings and comparisons. Calibrating keeps them of order one.
    """
    model = timm.create_model(repository.removeprefix("timm/"), pretrained=False)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            torch.nn.init.uniform_(module.weight, 0.5, 1.0)
            torch.nn.init.normal_(module.bias, 0.5, 0.2)
    with torch.no_grad():
        model.train()(torch.randn(8, 3, 224, 224))
    return _classifier(model)


def vit(repository: str) -> Recipe:
    model = transformers.ViTForImageClassification.from_pretrained(repository)
    return Recipe(
        model,
        lambda pixels: (model(pixel_values=pixels).logits,),
        {"pixel_values": (torch.randn(2, 3, 224, 224), BATCH)},
        {"logits": BATCH},
    )


def detr(repository: str) -> Recipe:
    # The checkpoint holds the backbone too, so there is no need to fetch timm's first.
    model = transformers.DetrForObjectDetection.from_pretrained(
        repository, use_pretrained_backbone=False
    )

    def forward(pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = model(pixel_values=pixels)
        return result.logits, result.pred_boxes

    return Recipe(
        model,
        forward,
        {"pixel_values": (torch.randn(2, 3, 160, 192), {0: "batch", 2: "height", 3: "width"})},
        {"logits": BATCH, "pred_boxes": BATCH},
    )
