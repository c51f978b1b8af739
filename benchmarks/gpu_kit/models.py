# mypy: disable-error-code="import-not-found,import-untyped"
"""Models with random weights, so that nothing is downloaded."""

from collections.abc import Callable
from typing import Any

#: A module that gives one tensor, and its one argument.
Workload = tuple[Any, Any]


def _vision(name: str) -> Callable[[int], Workload]:
    def make(batch: int) -> Workload:
        import torch
        import torchvision

        module, images = torchvision.models.get_model(name), torch.randn(batch, 3, 224, 224)
        # With their initial statistics, batch norms let the activations vanish or explode.
        for layer in module.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        with torch.no_grad():
            module(torch.randn(2, 3, 224, 224))
        return module.eval(), images

    return make


def _minilm(batch: int) -> Workload:
    import torch
    import transformers

    class Encoder(torch.nn.Module):  # type: ignore[misc,unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
            config = transformers.BertConfig(**sizes, attn_implementation="eager")
            self.bert = transformers.BertModel(config)

        def forward(self, ids: Any) -> Any:
            return self.bert(input_ids=ids).last_hidden_state

    return Encoder().eval(), torch.randint(1000, 2000, (batch, 128))


MODELS: dict[str, Callable[[int], Workload]] = {
    "resnet18": _vision("resnet18"),
    "resnet50": _vision("resnet50"),
    "mobilenetv2": _vision("mobilenet_v2"),
    "minilm": _minilm,
}
